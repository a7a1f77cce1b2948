/** A value, or a promise of it where I/O was needed. The usual case then makes no promise. */
export type Maybe<T> = T | Promise<T>;

/** An application may have replaced the global `Promise`. */
export function isPending<T>(value: Maybe<T>): value is Promise<T> {
  return typeof (value as Promise<T>).then === 'function';
}

export function andThen<T, R>(value: Maybe<T>, next: (value: T) => Maybe<R>): Maybe<R> {
  return isPending(value) ? value.then(next) : next(value);
}

/** `Promise.all`, but a failure waits for the rest, which may be using the caller's session. */
export async function settleAll<T>(values: readonly Maybe<T>[]): Promise<T[]> {
  return (await Promise.allSettled(values)).map((outcome) => {
    if (outcome.status === 'rejected') throw outcome.reason;
    return outcome.value;
  });
}
