interface Store<K, V> {
  get(key: K): V | undefined;
  set(key: K, value: V): unknown;
}

export function getOrCreate<K, V>(store: Store<K, V>, key: K, create: () => NoInfer<V>): V {
  let value = store.get(key);
  if (value === undefined) store.set(key, (value = create()));
  return value;
}

/** A map that keeps only the entries that were set most recently. */
export class RecentMap<Key, Value> extends Map<Key, Value> {
  constructor(private readonly limit: number) {
    super();
  }

  override set(key: Key, value: Value): this {
    this.delete(key);
    const [oldest] = this.size < this.limit ? [] : this.keys();
    if (oldest !== undefined) this.delete(oldest);
    return super.set(key, value);
  }
}

/** A constructor that returns its argument lets a subclass put a private field on any object. */
class Existing {
  constructor(owner: object) {
    return owner;
  }
}

export interface HiddenField<Owner, Value> {
  get(owner: Owner): Value | undefined;
  set(owner: Owner, value: Value): void;
}

/**
 * A WeakMap for what is kept for each document. A real one with that many short-lived keys is slow
 * to fill and to collect: it was most of what numbering added to a large `insertMany`.
 */
export function hiddenField<Owner extends object, Value>(): HiddenField<Owner, Value> {
  return class Field extends Existing {
    #value?: Value;

    static get(owner: object): Value | undefined {
      return #value in owner ? owner.#value : undefined;
    }

    static set(owner: object, value: Value): void {
      (#value in owner ? owner : new Field(owner)).#value = value;
    }
  };
}
