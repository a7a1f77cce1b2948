/** The advice at the end of an audit: the commands to run next, each with its reason. */
import type { Sequence } from '../model/sequence';
import type { Filter } from '../routines/arguments';
import type { AuditResult } from '../routines/audit';
import { quoted } from './escape';
import { shellWord } from './extended-json';
import { suggestFormats } from './suggest-format';
import { documentsInScope } from './where';
import { continued, wrap } from './wrap';

/** What the advice depends on. */
export interface Findings {
  readonly result: AuditResult;
  /** The scopes and periods that were audited. */
  readonly filter: Filter;
  readonly hasCounters: boolean;
  readonly isIndexMissing: boolean;
  readonly staleIndexes: readonly string[];
}

interface Step {
  readonly applies: boolean;
  readonly reason: string;
  /** The command to run or the code to write, already indented. */
  readonly code?: string;
}

/** The flags that audit was run with, each with its value and quoted for the shell. */
interface GivenFlags {
  /** The flags that name the sequence, which every command takes. */
  readonly sequence: string[];
  /** The `--where` flag, if it was given. */
  readonly scope: string[];
  /** The `--period` or `--date` flag, if one was given. */
  readonly period: string[];
}

const INDENT = '    ';

const ALSO_READ_FUNCTION = `alsoRead: [
  (text) => {
    const match = /^OLD-(\\d+)$/.exec(text); // Your own pattern.
    return match ? { number: Number(match[1]) } : null;
  },
],`;

/** Returns the advice as text, ready to print. */
export function nextSteps(sequence: Sequence, findings: Findings): string {
  const given = flagsGiven();
  const reading = readingStep(sequence, findings.result, given);
  const others = mendingSteps(sequence, findings, given).filter(({ applies }) => applies);
  if (!reading.applies && others.length === 0) return 'Nothing needs doing.';

  const hasUri = process.argv.some((word) => /^--uri(=|$)/.test(word));
  const lines = [hasUri ? 'Next (add your --uri to each):' : 'Next:'];
  if (reading.applies) lines.push(describe(reading));
  // The other steps would run without the new formats, so they should wait for the next audit.
  if (reading.applies && others.length > 0)
    lines.push('', 'If none of those values belongs to the series, go on without them:');
  return [...lines, ...others.map(describe)].join('\n');
}

/** The step that makes the unreadable values readable, by adding their formats to `alsoRead`. */
function readingStep(sequence: Sequence, { shapes }: AuditResult, given: GivenFlags): Step {
  const why = 'First read the unreadable values, or their numbers may be issued again.';
  const examples = shapes.map(({ example }) => example);
  if (sequence.definition.formatter) {
    const returned = sequence.definition.reset ? '{ number, period }' : '{ number }';
    return {
      applies: examples.length > 0,
      reason: `${why} The format is a function, so add a function to "alsoRead" in the schema, and run audit again. It gets the stored text, and returns ${returned}, or null if the text is not its own:`,
      code: ALSO_READ_FUNCTION.replace(/^/gm, INDENT),
    };
  }
  const formats = suggestFormats(sequence, examples).filter((format) => format !== undefined);
  const alsoRead = [...new Set(formats)].map((format) => `--also-read ${quoted(format)}`);
  return {
    applies: alsoRead.length > 0,
    reason: `${why} Check each format, leave out any that is no number of this series, and add the rest to "alsoRead" in the schema too.`,
    code: commandLine('audit', given.sequence, given.scope, given.period, alsoRead),
  };
}

/** All the other steps, whether they apply or not, in the order in which they must be taken. */
function mendingSteps(sequence: Sequence, findings: Findings, given: GivenFlags): Step[] {
  const { result, filter } = findings;
  const { definition, path, containers, model } = sequence;
  const hasFlag = (name: string): boolean => given.sequence.some((flag) => nameOf(flag) === name);

  const canSeed = !definition.steps.cycle;
  const isWritable = canSeed && path !== '_id' && containers.length === 0;
  // Numbers without a counter were made by other code, which the plugin is now taking over from.
  const isAdopting = canSeed && !findings.hasCounters && result.total > result.unnumbered;
  const needsNewNumbers = isWritable && result.duplicates + result.lookalikes + result.due > 0;
  const mayHaveOldWriters = isAdopting || needsNewNumbers || result.behind > 0;

  const sort = sortFlags(sequence);
  const repair = [
    hasFlag('--models') ? given.sequence : ['--models YOUR_FILE'],
    given.scope,
    given.period,
    ['--keep-old-in oldNumber'],
    hasFlag('--models') ? sort : [],
  ].flat();
  const holdsText = typeof result.samples.duplicates[0]?.value === 'string';
  const knowsType = ['--models', '--type', '--format'].some(hasFlag);
  const type = knowsType ? [] : [`--type ${holdsText ? 'string' : 'number'}`];
  const collection = JSON.stringify(model.collection.collectionName);

  return [
    {
      applies: !hasFlag('--models') && result.duplicates > 0,
      reason:
        'First check the flags. Without the --scope or --reset that the schema has, good numbers look like duplicates.',
    },
    {
      applies: result.invalidSettings > 0,
      reason:
        'Mend the settings above, and run audit again. Those scopes were not checked, and the commands below will skip them and fail.',
    },
    {
      applies: mayHaveOldWriters,
      reason:
        'Stop the old writers, if any other code still makes these numbers. Do that before the last seed, and before any command below.',
    },
    {
      applies: mayHaveOldWriters,
      reason:
        'If that code has counters of its own, import them now (see import --help). Seeding alone issues the numbers of deleted documents again.',
    },
    {
      applies: isAdopting || result.behind > 0 || (canSeed && hasFlag('--also-read')),
      reason: 'Raise the counters past the stored values.',
      code: commandLine('seed', given.sequence, given.scope),
    },
    {
      applies: isWritable && result.duplicates > 0,
      reason: 'Give duplicates new numbers. The first of each keeps its own.',
      code: commandLine('repair', repair),
    },
    {
      applies: isWritable && result.lookalikes > 0,
      reason: 'Only if the lookalikes are mistakes, and not two good series, renumber them too.',
      code: commandLine('repair', repair, ['--lookalikes']),
    },
    {
      applies: isWritable && result.due > 0,
      reason:
        given.period.length > 0
          ? 'Number the documents that are due. This numbers those of other periods too.'
          : 'Number the documents that are due.',
      code: commandLine('backfill', given.sequence, filterFlags(sequence, filter), type, sort),
    },
    {
      applies: findings.isIndexMissing,
      reason:
        given.scope.length + given.period.length > 0
          ? 'Build the unique index. It covers the whole collection, so audit all of it first.'
          : 'Build the unique index.',
      code: commandLine('index', given.sequence),
    },
    ...findings.staleIndexes.map((name) => ({
      applies: true,
      reason: 'An index from earlier options refuses good numbers. Drop it in mongosh:',
      code: `${INDENT}db.getCollection(${collection}).dropIndex(${JSON.stringify(name)})`,
    })),
    {
      applies: result.gaps > 0,
      reason: 'List the missing numbers.',
      code: commandLine('gaps', given.sequence, given.scope, given.period),
    },
  ];
}

/** Suggests a `--sort`, so that the numbers follow the order in which the documents were made. */
function sortFlags({ definition, model }: Sequence): string[] {
  const path = ['createdAt', definition.dateField].find((name) => name && model.schema.path(name));
  return path ? [`--sort ${quoted(path)}`] : [];
}

/** `backfill` has no `--where`, so it gets the audited scope as a filter on the documents. */
function filterFlags(sequence: Sequence, filter: Filter): string[] {
  const conditions = sequence.scope.flatMap((readPath, index) => {
    const value = filter.scope[index];
    return value === undefined ? [] : [documentsInScope(readPath, value)];
  });
  if (conditions.length === 0) return [];
  const all = conditions.length === 1 ? conditions[0] : { $and: conditions };
  return [`--filter ${shellWord(sequence, all)}`];
}

function commandLine(name: string, ...flags: string[][]): string {
  return continued(['npx mongoose-nextval', name, ...flags.flat()], INDENT);
}

function describe({ reason, code }: Step): string {
  return [wrap(reason, '  '), code].filter(Boolean).join('\n');
}

/**
 * Reads this run's flags, to repeat them in the advice. `--uri` is left out, because it may hold a
 * password.
 */
function flagsGiven(): GivenFlags {
  const flags: string[] = [];
  for (const word of process.argv.slice(3)) {
    if (word.startsWith('--') || flags.length === 0) flags.push(quoted(word));
    else flags[flags.length - 1] += ` ${quoted(word)}`;
  }
  const notOfSequence = ['--strict', '--json', '--uri', '--where', '--date', '--period'];
  return {
    sequence: flags.filter((flag) => !notOfSequence.includes(nameOf(flag))),
    scope: flags.filter((flag) => nameOf(flag) === '--where'),
    period: flags.filter((flag) => ['--date', '--period'].includes(nameOf(flag))),
  };
}

/**
 * Returns the name in a flag's text, such as `--where`. The text may begin with a quote instead of
 * the name, because a flag that was typed with `=` is quoted as a whole: `'--where={"org":1}'`.
 */
function nameOf(flag: string): string {
  return /--[\w-]+/.exec(flag)?.[0] ?? '';
}
