import type { Sequence } from '../model/sequence';
import type { AuditResult } from '../routines/audit';
import { quoted } from './extended-json';
import { suggestFormats } from './suggest-format';
import { continued, wrap } from './wrap';

/** The flags of `audit` that other commands don't take, and the URI, which may hold a password. */
const AUDIT_ONLY = /^--(strict|json|uri|where|date|period)(=|$)/;

/** The commands to run after an audit, each with its reason. */
export function nextSteps(
  sequence: Sequence,
  result: AuditResult,
  { isMissing, stale, hasCounters }: { isMissing: boolean; stale: string[]; hasCounters: boolean },
): string {
  const { own, where } = flagsGiven();
  const command = (name: string, ...flags: string[]): string =>
    continued(['npx mongoose-nextval', name, ...own, ...flags], '    ');
  const { definition, path, containers, model } = sequence;
  const formats = [
    ...new Set(
      suggestFormats(
        sequence,
        result.shapes.map(({ example }) => example),
      ),
    ),
  ].filter((format) => format !== undefined);
  const created = ['createdAt', definition.dateField].find(
    (name) => name && model.schema.path(name),
  );
  const sort = created ? [`--sort ${quoted(created)}`] : [];
  const isWritable = path !== '_id' && containers.length === 0 && !definition.steps.cycle;
  const hasModels = own.some((flag) => /^--models\b/.test(flag));
  const type = own.some((flag) => /^--(models|type|format)\b/.test(flag))
    ? []
    : [`--type ${typeof result.samples.duplicates[0]?.value === 'string' ? 'string' : 'number'}`];
  const repair = (...flags: string[]): string =>
    hasModels
      ? command('repair', ...where, '--keep-old-in oldNumber', ...sort, ...flags)
      : continued(
          ['npx mongoose-nextval repair --models YOUR_FILE', '--keep-old-in oldNumber', ...flags],
          '    ',
        );
  const isAdopting = !hasCounters && result.total > result.unnumbered && !definition.steps.cycle;
  const draws = isWritable && result.duplicates + result.lookalikes + result.due > 0;
  const mayHaveOldWriters = isAdopting || draws || result.behind > 0;
  const steps: Step[] = [
    [
      formats.length > 0,
      'First read the unreadable values, or their numbers may be issued again. Check each format, leave out any that is no number of this series, and add the rest to "alsoRead" in the schema too.',
      command('audit', ...where, ...formats.map((format) => `--also-read ${quoted(format)}`)),
    ],
    [
      !hasModels && result.duplicates > 0,
      'First check the flags. Without the --scope or --reset that the schema has, good numbers look like duplicates.',
    ],
    [
      result.invalidSettings > 0,
      'Mend the settings above, and run audit again. Those scopes were not checked, and the commands below will skip them and fail.',
    ],
    [
      mayHaveOldWriters,
      'Stop the old writers, if any other code still makes these numbers. Do that before the last seed, and before any command below.',
    ],
    [
      mayHaveOldWriters,
      'If that code has counters of its own, import them now (see import --help). Seeding alone issues the numbers of deleted documents again.',
    ],
    [
      isAdopting ||
        result.behind > 0 ||
        (own.some((flag) => flag.startsWith('--also-read')) && !definition.steps.cycle),
      'Raise the counters past the stored values.',
      command('seed'),
    ],
    [
      isWritable && result.duplicates > 0,
      'Give duplicates new numbers. The first of each keeps its own.',
      repair(),
    ],
    [
      isWritable && result.lookalikes > 0,
      'Only if the lookalikes are mistakes, and not two good series, renumber them too.',
      repair('--lookalikes'),
    ],
    [
      isWritable && result.due > 0,
      'Number the documents that are due.',
      command('backfill', ...type, ...sort),
    ],
    [isMissing, 'Build the unique index.', command('index')],
    ...stale.map((name): Step => [
      true,
      'An index from earlier options refuses good numbers. Drop it in mongosh:',
      `    db.getCollection(${JSON.stringify(model.collection.collectionName)}).dropIndex(${JSON.stringify(name)})`,
    ]),
    [result.gaps > 0, 'List the missing numbers.', command('gaps', ...where)],
  ];
  const due = steps.filter(([applies]) => applies);
  if (due.length === 0) return 'Nothing needs doing.';
  // The other steps would run without the new formats, so they wait for the next audit.
  const shown = formats.length > 0 ? due.slice(0, 1) : due;
  const skip =
    formats.length > 0 && due.length > 1
      ? [
          `\n${wrap('If none of those values belongs to the series, go on without them:')}`,
          ...due.slice(1).map(describe),
        ]
      : [];
  const uri = process.argv.some((word) => /^--uri(=|$)/.test(word))
    ? ' (add your --uri to each)'
    : '';
  return [`Next${uri}:`, ...shown.map(describe), ...skip].join('\n');
}

type Step = [applies: unknown, reason: string, command?: string];

function describe([, reason, command]: Step): string {
  return [wrap(reason, '  '), command].filter(Boolean).join('\n');
}

/** This command's flags, each with its value, quoted for the shell. */
function flagsGiven(): { own: string[]; where: string[] } {
  const flags: string[] = [];
  for (const word of process.argv.slice(3)) {
    if (word.startsWith('--') || flags.length === 0) flags.push(quoted(word));
    else flags[flags.length - 1] += ` ${quoted(word)}`;
  }
  const nameOf = (flag: string): string => flag.replace(/^'/, '').split(' ')[0];
  return {
    own: flags.filter((flag) => !AUDIT_ONLY.test(nameOf(flag))),
    where: flags.filter((flag) => /^--(where|date|period)(=|$)/.test(nameOf(flag))),
  };
}
