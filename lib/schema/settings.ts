/** One scope's own options. They come from outside, such as a tenant's record, so they are validated. */
import type { ClientSession } from 'mongoose';
import { sequenceError, SequenceError } from '../errors';
import { aShortFormat, OPTION_TABLE } from '../sequence/option-table';
import { redefine } from '../sequence/resolve-options';
import { scopeJson } from '../sequence/scope';
import { namedScope } from '../sequence/values';
import { getOrCreate } from '../support/batches';
import { isPlainObject, type Data } from '../support/data';
import { hiddenField } from '../support/hidden-field';
import { RecentMap } from '../support/recent-map';
import { oneOf, problemWithOptions, show } from '../support/rules';
import { within } from '../support/timers';
import type { Sequence } from './sequences';

const RULES = {
  format: aShortFormat,
  reset: oneOf('year', 'month', 'day', 'never'),
  timeZone: OPTION_TABLE.timeZone,
  yearStart: OPTION_TABLE.yearStart,
};

/** Scopes with equal settings share one sequence, so that they are drawn and read together. */
const variants = hiddenField<Sequence, RecentMap<string, Sequence>>();

export function hasSettings({ definition, declared }: Sequence): boolean {
  return definition.settings !== undefined && !declared;
}

/** The sequence as it is for this scope. It calls `settings` each time. */
export async function sequenceFor(
  sequence: Sequence,
  scope: readonly unknown[],
  session?: ClientSession,
): Promise<Sequence> {
  const { definition, name } = sequence;
  if (!hasSettings(sequence)) return sequence;
  const named = namedScope(definition, scope);
  const late = (): Error =>
    sequenceError(
      'TIMEOUT',
      name,
      `"settings" gave no answer for ${show(named)} within ${definition.timeoutMS} ms. Make it faster, or raise "timeoutMS".`,
    );
  const given: unknown = await within(
    definition.timeoutMS,
    late,
    Promise.resolve(definition.settings!(named, { session })),
  );
  const refuse = (problem: string): never => {
    throw sequenceError('INVALID_OPTION', name, `in the settings of ${show(named)}, ${problem}`);
  };
  const settings = tidy(given);
  const problem = problemWithOptions(settings, RULES);
  if (problem) refuse(problem);
  try {
    const known = getOrCreate(variants, sequence, () => new RecentMap(1000));
    return getOrCreate(known, JSON.stringify(settings, Object.keys(RULES)), () =>
      withSettings(sequence, Object(settings)),
    );
  } catch (error) {
    if (!(error instanceof SequenceError)) throw error;
    return refuse(error.message.replace(/^Sequence ".*?": /, ''));
  }
}

/** Settings often come as a subdocument, with its `_id` and with nulls. */
function tidy(given: unknown): unknown {
  const data = Object(given).toObject?.({ virtuals: false }) ?? given ?? {};
  if (!isPlainObject(data)) return data;
  return Object.fromEntries(
    Object.entries(data).filter(
      ([key, value]) => key !== '_id' && value !== null && value !== undefined,
    ),
  );
}

function withSettings(declared: Sequence, settings: Data): Sequence {
  const { format, alsoRead = [] } = declared.definition.options;
  // A scope may have used the plugin's own format before it had one.
  const earlier =
    settings.format && settings.format !== format && aShortFormat.accepts(format)
      ? [String(format)]
      : [];
  const changes = {
    ...settings,
    ...(settings.reset === 'never' && { reset: undefined }),
    alsoRead: [alsoRead, earlier].flat(),
  };
  return { ...declared, declared, definition: redefine(declared.definition, changes) };
}

/** Asks `settings` once for each scope of one write. */
export class SettingsOfWrite {
  #known?: Map<Sequence, Map<string, Promise<Sequence>>>;

  get(sequence: Sequence, scope: readonly unknown[], session?: ClientSession): Promise<Sequence> {
    const byScope = getOrCreate((this.#known ??= new Map()), sequence, () => new Map());
    return getOrCreate(byScope, scopeJson(scope), () => sequenceFor(sequence, scope, session));
  }
}
