/**
 * Hides the differences between the driver's update methods, such as `updateOne` and
 * `findOneAndUpdate`, from the steps in `update.ts`.
 */
import type { mongo } from 'mongoose';
import { untyped } from '../../seams/types';
import type { Data } from '../../support/data';
import { isUnacknowledged, QUERY_METHODS, type DriverCall, type QueryMethod } from '../common/call';
import { toSend, type QueryWrite } from './query-write';

/** Sends a write through the method that the caller used, and reads that method's result. */
export class QuerySender {
  constructor(
    readonly call: DriverCall,
    private readonly method: QueryMethod,
  ) {}

  /** `findOneAndUpdate` and `findOneAndReplace` return a document, and the others a count. */
  get returnsDocument(): boolean {
    return this.method.startsWith('findOne');
  }

  /** Whether the result says which document was changed. */
  get returnsId(): boolean {
    const shown = this.call.options.projection?._id;
    return this.returnsDocument && (shown === undefined || shown === 1 || shown === true);
  }

  /** Whether the result is the document as the update left it. */
  get returnsUpdated(): boolean {
    return this.returnsDocument && this.call.options.returnDocument === 'after';
  }

  withoutUpsert(): QuerySender {
    const options = { ...this.call.options, upsert: false };
    return new QuerySender({ ...this.call, options }, this.method);
  }

  /** Sends the write with the caller's options. */
  send(write: QueryWrite, overrides?: Data): Promise<unknown> {
    const { filter, update, replacement } = toSend(write);
    const method = update ? QUERY_METHODS[this.method] : this.method;
    const options = { ...this.call.options, ...overrides };
    return untyped(this.call.collection)[method](filter, update ?? replacement, options);
  }

  /**
   * Sends the write so that it never inserts. The result says whether it matched, even under
   * `w: 0`.
   */
  sendAsUpdate(write: QueryWrite): Promise<unknown> {
    const acknowledged = isUnacknowledged(this.call) && { writeConcern: { w: 1 } };
    return this.send({ ...write, upsert: false }, { upsert: false, ...acknowledged });
  }

  hasMatched(result: unknown): boolean {
    if (this.returnsDocument) return this.documentIn(result) !== null;
    return (result as mongo.UpdateResult).matchedCount > 0;
  }

  documentIn(result: unknown): Data | null {
    const hasMetadata = this.call.options.includeResultMetadata;
    return (hasMetadata ? (result as mongo.ModifyResult).value : result) as Data | null;
  }
}
