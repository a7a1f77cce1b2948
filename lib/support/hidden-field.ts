/** A constructor that returns its argument lets a subclass put a private field on any object. */
class Existing {
  constructor(container: object) {
    return container;
  }
}

export interface HiddenField<Owner, Value> {
  get(container: Owner): Value | undefined;
  set(container: Owner, value: Value): void;
}

/**
 * A WeakMap for what is kept for each document. A real one with that many short-lived keys is slow
 * to fill and to collect: it was most of what numbering added to a large `insertMany`.
 */
export function hiddenField<Owner extends object, Value>(): HiddenField<Owner, Value> {
  return class Field extends Existing {
    #value?: Value;

    static get(container: object): Value | undefined {
      return #value in container ? container.#value : undefined;
    }

    static set(container: object, value: Value): void {
      (#value in container ? container : new Field(container)).#value = value;
    }
  };
}
