/**
 * Builds a sequence from `--collection`, `--field` and the option flags, for a command that runs
 * without the application's models. It makes up a schema, and applies the plugin to it.
 */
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
 * Connects, and returns the sequence that the flags describe. There is no real schema to catch a
 * misspelt path, so each path must occur in some document. The exception is a new field, which the
 * user confirms by giving `--type` or `--format`.
 */
export async function sequenceFromFlags(
  collection: string,
  flags: CommonFlags,
  needsValues: boolean,
): Promise<Sequence> {
  const { field } = flags;
  if (!field) throw new UsageError('--collection needs --field, the numbered path.');
  const options = { ...optionsFrom(flags), field };
  // Wrong options are reported before any connection is made.
  asUsage(() => resolveOptions(options, () => undefined));

  const connection = await connect(mongoose, flags.uri);
  const absence = await absenceOf(connection, collection);
  if (absence) throw new Error(absence);
  const sample = await connection.collection(collection).findOne({ [field]: { $exists: true } });
  const sequence = asUsage(() => compile(connection, collection, options, sample));

  const documents = collectionOf(sequence);
  const isEmpty = !sample && !(await documents.findOne());
  if (isEmpty) return sequence;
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

/** Compiles a model for the collection. `sample` is a stored document that has the field. */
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
  // Without --type or --format, the type 'number' counts as a guess, and seeding would then refuse
  // a highest number that is stored as text, such as '42'. That check is turned off here, because
  // only backfill writes values without a schema, and it insists on one of those flags itself.
  // `options` is copied by name because it is not enumerable, so the spread leaves it out.
  const { definition } = sequence;
  return {
    ...sequence,
    definition: { ...definition, options: definition.options, isTypeGuessed: false },
  };
}

/**
 * Makes a schema that declares the subdocuments on the way to the field. A path counts as a
 * subdocument if the sample has an array there. If the options use "$parent.", there must be a
 * subdocument, so the field's direct parent is the fallback.
 */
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
