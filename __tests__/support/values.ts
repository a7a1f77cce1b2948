export function range(from, to) {
  return Array.from({ length: to - from + 1 }, (_, index) => from + index);
}

export function times(count, make) {
  return Array.from({ length: count }, (_, index) => make(index));
}

export function ascending(numbers) {
  return [...numbers].sort((a, b) => (a < b ? -1 : a > b ? 1 : 0));
}

export async function all(iterable) {
  const items = [];
  for await (const item of iterable) items.push(item);
  return items;
}

/** A promise that the test resolves, to put concurrent steps in an exact order. */
export function barrier() {
  let open;
  const opened = new Promise((resolve) => (open = resolve));
  return { open, opened };
}

/** Matches a SequenceError. Those for a client's mistake are Mongoose validation errors. */
export function failure(code, message = /./) {
  return expect.objectContaining({
    name: ['EXPLICIT_VALUE', 'SCOPE_CHANGED'].includes(code) ? 'ValidationError' : 'SequenceError',
    code,
    message: expect.stringMatching(message),
  });
}

/** What the call fails with, or undefined. */
export function errorOf(call) {
  return Promise.resolve(call).then(
    () => undefined,
    (error) => error,
  );
}

/** Settings for fast-check that make a run repeatable. */
export function seeded(numRuns) {
  return { seed: Number(process.env.SEED ?? 1), numRuns: numRuns * Number(process.env.RUNS ?? 1) };
}

/** The process warnings that `work` emits, as `{ code, message }`. */
export async function warningsOf(work) {
  const emit = jest.spyOn(process, 'emitWarning').mockImplementation(() => {});
  try {
    await work();
    return emit.mock.calls.map(([message, options]) => ({ code: options?.code, message }));
  } finally {
    emit.mockRestore();
  }
}

export function warning(code, message = /./) {
  return { code, message: expect.stringMatching(message) };
}
