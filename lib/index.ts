export { counterModel } from './counter/model';
export { SequenceError } from './errors';
export { sequenceOf } from './handle/sequence-of';
export { autoIncrement } from './plugin/auto-increment';

export type { CounterDocument, CounterModel, IncrementOptions } from './counter/model';
export type { IncrementMessage } from './counter/monitoring';
export type { SequenceErrorCode } from './errors';
export type { SequenceHandle } from './handle/handle';
export type { ParsedValue } from './handle/parse';
export type { RestartOptions } from './handle/restart';
export type { AuditResult } from './maintenance/audit';
export type { BackfillOptions, BackfillResult } from './maintenance/backfill';
export type { CounterInfo } from './maintenance/counters';
export type { Gap, GapsOptions } from './maintenance/gaps';
export type { IdRange } from './maintenance/id-ranges';
export type { ImportResult } from './maintenance/import-counters';
export type { ImportOptions } from './maintenance/import-sources';
export type { RepairOptions, RepairResult } from './maintenance/repair';
export type { SeedOptions, SeedResult } from './maintenance/seed';
export type { Shape } from './maintenance/shapes';
export type { Where } from './maintenance/where';
export type {
  AutoIncrementOptions,
  FormatInput,
  SequenceSettings,
  SequenceValue,
} from './sequence/options';
