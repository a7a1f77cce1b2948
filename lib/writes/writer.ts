/** How one model's writes are sent. `PLAIN_WRITER` is all there is for `{ field }`, and features wrap it. */
import type { Context } from '../core/context';
import type { Root, Slot } from '../core/slot';
import { slotsFor } from '../core/walk';
import { sequencesOf } from '../schema/sequences';
import { untyped, type AnyModel, type Untyped } from '../seams/types';
import type { Data } from '../support/data';
import type { Call } from './call';
import type { Edit } from './edits/edit';

export interface Writer {
  /** The top-level paths that have a number in them. */
  readonly numberedPaths: ReadonlySet<string>;
  slots(root: Root): Slot[];
  /** Runs a bulk write or a query. */
  send<T>(call: Call, run: (call: Call) => Promise<T>): Promise<T>;
  /** Takes over a save that can be numbered only as it is sent. */
  defer?(slots: readonly Slot[], edit: Edit, context: Context): Promise<SaveSender> | undefined;
}

export interface SaveSender {
  insertOne(call: Call, data: Data): Promise<unknown>;
  updateOne(call: Call, filter: Data, update: Data): Promise<unknown>;
}

/** Adds one feature to a model's writer. */
export type WriterFeature = (inner: Writer) => Writer;

export const PLAIN_WRITER: Writer = {
  numberedPaths: new Set(),
  slots: (root) => slotsFor(root, sequencesOf(root.model)),
  send: (call, run) => run(call),
};

const WRITER = Symbol.for('mongoose-nextval.writer');

export function setWriter(model: AnyModel, writer: Writer): void {
  untyped(model)[WRITER] = writer;
}

export function writerOf(model: AnyModel): Writer {
  return (model as Untyped)[WRITER] ?? PLAIN_WRITER;
}

export function slotsOf(root: Root): Slot[] {
  return writerOf(root.model).slots(root);
}
