import mongoose, { Schema, type Connection } from 'mongoose';
import { findSequence } from '../handle/sequence-of';
import { collectionOf, type Sequence } from '../model/sequence';
import { PARENT, type AutoIncrementOptions } from '../options/options';
import { resolveOptions } from '../options/resolve-options';
import { autoIncrement } from '../plugin/auto-increment';
import type { AnySchema } from '../seams/types';
import type { Data } from '../support/data';
import { ancestorsOf, valueAt } from '../support/paths';
import { absenceOf, connect } from './connect';
import { asUsage, UsageError, warn } from './failure';
import { optionsFrom, type CommonFlags } from './flags';

/**
 * A sequence that flags describe. No schema catches a misspelt path here, so the documents must.
 * `--type` or `--format` shows that a field which no document has yet is meant.
 */
export async function sequenceFromFlags(
  collection: string,
  flags: CommonFlags,
  needsValues: boolean,
): Promise<Sequence> {
  const { field } = flags;
  if (!field) throw new UsageError('--collection needs --field, the numbered path.');
  const options = { ...optionsFrom(flags), field };
  asUsage(() => resolveOptions(options, () => undefined));

  const connection = await connect(mongoose, flags.uri);
  const absence = await absenceOf(connection, collection);
  if (absence) throw new Error(absence);
  const sample = await connection.collection(collection).findOne({ [field]: { $exists: true } });
  const sequence = asUsage(() => compile(connection, collection, options, sample));

  const documents = collectionOf(sequence);
  if (!sample && !(await documents.findOne())) return sequence;
  const lacking = (path: string): string => `no document in "${collection}" has "${path}".`;
  for (const { path } of sequence.readPaths) {
    if (await documents.findOne({ [path]: { $exists: true } })) continue;
    throw new Error(`${lacking(path)} Check --scope and --date-field.`);
  }
  if (!sample && !options.type && !options.format) {
    const problem = `${lacking(field)} Check --field, or add --type if the field is new.`;
    if (needsValues) throw new Error(problem);
    warn(`warning: ${problem}`);
  }
  return sequence;
}

function compile(
  connection: Connection,
  collection: string,
  options: AutoIncrementOptions,
  sample: Data | null,
): Sequence {
  const readsParent = [options.scope, options.dateField]
    .flat()
    .some((path) => path?.startsWith(PARENT));
  const schema = schemaAround(options.field, sample, readsParent).plugin(autoIncrement, options);
  const sequence = findSequence(connection.model(collection, schema, collection), options.field);
  // A command that writes values asks for --type, so no other need fail without it.
  const { definition } = sequence;
  return {
    ...sequence,
    definition: { ...definition, options: definition.options, isTypeGuessed: false },
  };
}

/** Declares the subdocuments on the way to the field, as the sample shows them. */
function schemaAround(path: string, sample: unknown, readsParent: boolean): AnySchema {
  const schema: AnySchema = new Schema({}, { strict: false, _id: false });
  const ancestors = ancestorsOf(path);
  const storedAt = (ancestor: string): unknown => valueAt(sample, ancestor.split('.'));
  const container =
    ancestors.find((ancestor) => Array.isArray(storedAt(ancestor))) ??
    (readsParent ? ancestors.at(-1) : undefined);
  if (!container) return schema;
  const rest = path.slice(container.length + 1);
  const items = [storedAt(container)].flat();
  const item = items.find((candidate) => valueAt(candidate, [rest.split('.')[0]]) !== undefined);
  return schema.add({ [container]: [schemaAround(rest, item, false)] });
}
