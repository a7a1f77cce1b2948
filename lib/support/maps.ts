/** Maps for caches, and for state that the plugin keeps about objects which are not its own. */

interface Store<K, V> {
  get(key: K): V | undefined;
  set(key: K, value: V): unknown;
}

/** Returns the value for the key. If there is none yet, it stores the result of `create` first. */
export function getOrCreate<K, V>(store: Store<K, V>, key: K, create: () => NoInfer<V>): V {
  let value = store.get(key);
  if (value === undefined) {
    value = create();
    store.set(key, value);
  }
  return value;
}

/** A map that keeps only the entries that were set most recently. */
export class RecentMap<Key, Value> extends Map<Key, Value> {
  constructor(private readonly limit: number) {
    super();
  }

  override set(key: Key, value: Value): this {
    // A Map keeps its keys in the order of insertion, so deleting first makes this key the newest.
    this.delete(key);
    if (this.size >= this.limit) {
      const [oldest] = this.keys();
      if (oldest !== undefined) this.delete(oldest);
    }
    return super.set(key, value);
  }
}

/**
 * This constructor returns its argument in place of a new object. JavaScript then adds the private
 * fields of a subclass to that argument, so `new Field(owner)` below gives `owner` a `#value`.
 */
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
 * Returns something that works like a WeakMap, but stores each value in a private field of its key.
 * No other code can see or copy that field.
 *
 * Use it for what is kept about each document. A real WeakMap with that many short-lived keys is
 * slow to fill and to collect: it was most of what numbering added to a large `insertMany`.
 */
export function hiddenField<Owner extends object, Value>(): HiddenField<Owner, Value> {
  return class Field extends Existing {
    #value?: Value;

    static get(owner: object): Value | undefined {
      return #value in owner ? owner.#value : undefined;
    }

    static set(owner: object, value: Value): void {
      const holder = #value in owner ? owner : new Field(owner);
      holder.#value = value;
    }
  };
}
