/** The public API of mongoose-nextval. Everything that is not exported here is internal. */
export { SequenceError } from './errors';
export { counterModel } from './handle/counter-model';
export { sequenceOf } from './handle/sequence-of';
export { autoIncrement } from './plugin/auto-increment';

export type { IncrementMessage } from './counter/monitoring';
export type { SequenceErrorCode } from './errors';
export type { CounterDocument, CounterModel, IncrementOptions } from './handle/counter-model';
export type { DocumentWhere, FormatOptions, RemoveOptions, SequenceHandle } from './handle/handle';
export type { ParsedValue } from './handle/parse';
export type {
  AlsoReadFunction,
  AlsoReadResult,
  AutoIncrementOptions,
  Explicit,
  FormatInput,
  SequenceSettings,
  SequenceValue,
} from './options/options';
export type { CallOptions } from './plugin/call-options';
export type { PeriodWhere, Where } from './routines/arguments';
export type { AuditResult } from './routines/audit';
export type { BackfillOptions, BackfillResult } from './routines/backfill';
export type { Gap, GapsOptions } from './routines/gaps';
export type { IdRange } from './routines/id-ranges';
export type { ImportResult } from './routines/import-counters';
export type { ImportEntriesOptions, ImportEntry, ImportOptions } from './routines/import-sources';
export type { IndexState } from './routines/index-state';
export type { CounterInfo } from './routines/list';
export type { RepairOptions, RepairResult } from './routines/repair';
export type { RestartOptions } from './routines/restart';
export type { SeedOptions, SeedResult } from './routines/seed';
export type { Shape } from './routines/shapes';
