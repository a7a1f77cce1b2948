/** How one model's writes are sent. `PLAIN_WRITER` is all there is for `{ field }`, and features wrap it. */
import type { Context } from '../core/numberer';
import type { Root, Slot } from '../core/slot';
import { slotsFor } from '../core/walk';
import { sequencesOf } from '../schema/sequences';
import { untyped, type AnyModel, type Untyped } from '../seams/types';
import type { Data } from '../support/data';
import type { Call } from './call';
import type { Edit } from './edits/edit';
import type { Write } from './upserts/write';

export interface Writer {
  /** Whether an update that can't insert may still need numbering. Otherwise it goes straight to the driver. */
  readonly seesUpdates: boolean;
  slots(root: Root): Slot[];
  /** Runs a bulk write or a query. */
  send<T>(call: Call, run: (call: Call) => Promise<T>): Promise<T>;
  /** Takes over a save that can be numbered only as it is sent. */
  defer?(slots: readonly Slot[], edit: Edit, context: Context): Promise<SaveSender> | undefined;
  /** Sees each update before it is planned. */
  inspect?(call: Call, write: Write, isInBulk: boolean): Write;
  /** Whether stored documents may need work after this update. */
  needsFollowUp?(model: AnyModel, write: Write): boolean;
  followUp?(call: Call, writes: readonly Write[], known: KnownTargets): Promise<FollowUp>;
}

export interface SaveSender {
  insertOne(call: Call, data: Data): Promise<unknown>;
  updateOne(call: Call, filter: Data, update: Data): Promise<unknown>;
}

/** What is known of the documents that some updates will change. */
export interface KnownTargets {
  /** The one document, where it has been read. */
  readonly match?: Data;
  /** The same call may insert one first. */
  readonly mayInsert?: boolean;
}

/** Work on stored documents that begins before some updates, and ends after them. */
export interface FollowUp {
  /** The update to send. */
  adjust(write: Write): Promise<Write>;
  /** Takes what the server answered. `returned` is an after-image to bring up to date. */
  finish(result: Untyped | null, returned?: Data): Promise<void>;
}

/** Adds one feature to a model's writer. */
export type WriterFeature = (inner: Writer) => Writer;

export const PLAIN_WRITER: Writer = {
  seesUpdates: false,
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
