/**
 * The `audit` command. It prints what the audit counted, with examples, and then what to run next.
 */
import { Option, type Command } from 'commander';
import { countersCollectionOf } from '../../counter/command';
import { countersNamed } from '../../counter/key';
import type { Sequence } from '../../model/sequence';
import { audit, type AuditResult } from '../../routines/audit';
import { indexesOf } from '../../routines/index-state';
import type { CounterName } from '../../routines/list';
import { defineCommand } from '../command';
import { printable, quoted } from '../escape';
import { toJson } from '../extended-json';
import { nextSteps } from '../next-steps';
import { counterLabel, countsTable, idExamples } from '../output';
import { suggestFormats } from '../suggest-format';
import { filterOf, requireMatch, whereFlags, type WhereFlags } from '../where';
import { continued, wrap } from '../wrap';

export function auditCommand(): Command {
  return defineCommand<WhereFlags & { strict?: boolean }>({
    name: 'audit',
    description: 'check the stored values and counters, and say what to run next',
    example: '--models models.js --model Invoice',
    flags: [
      ...whereFlags(),
      new Option(
        '--strict',
        'also exit 1 on lookalikes, unreadable values, due documents, gaps or a missing index',
      ),
    ],
    findsFormats: true,
    async run(sequence, flags) {
      await requireMatch(sequence, flags);
      const filter = filterOf(sequence, flags);
      const result = await audit(sequence, filter);
      if (hasFaults(result) || (flags.strict && isUntidy(result))) process.exitCode = 1;
      const indexes = await indexesOf(sequence);
      const sections = [
        describeCounts(sequence, result),
        describeShapes(sequence, result),
        result.samples.invalidSettings.map(({ message }) => wrap(printable(message))).join('\n'),
        nextSteps(sequence, {
          result,
          filter,
          isIndexMissing: indexes.isMissing,
          staleIndexes: indexes.stale,
          hasCounters: await hasCounters(sequence),
        }),
      ];
      return { result, text: sections.filter(Boolean).join('\n\n') };
    },
  });
}

/** These findings always make the command exit with 1. */
function hasFaults({ duplicates, behind, invalidSettings, index }: AuditResult): boolean {
  return duplicates + behind + invalidSettings > 0 || index === 'stale';
}

/** These findings make the command exit with 1 only under --strict. */
function isUntidy({ lookalikes, unreadable, due, gaps, index }: AuditResult): boolean {
  return lookalikes + unreadable + due + gaps > 0 || index === 'missing';
}

async function hasCounters(sequence: Sequence): Promise<boolean> {
  return (await countersCollectionOf(sequence).findOne(countersNamed(sequence.name))) !== null;
}

function describeCounts(sequence: Sequence, { samples, ...counts }: AuditResult): string {
  const located = (finding: string, counter: CounterName): string =>
    [finding, counterLabel(sequence, counter)].filter(Boolean).join(' in ');
  const duplicates = samples.duplicates.map((sample) =>
    located(toJson(sequence, sample.value), sample),
  );
  const lookalikes = samples.lookalikes.map((sample) => {
    const pair = sample.values.slice(0, 2).map((value) => toJson(sequence, value));
    return located(pair.join(' and '), sample);
  });
  // With only one counter, an example would repeat the count.
  const gaps = samples.gaps
    .filter((sample) => counterLabel(sequence, sample) !== '')
    .map((sample) => located(`${sample.missing} missing`, sample));
  const behind = samples.behind.map((sample) => {
    const counter = sample.last === null ? 'no counter' : `a counter at ${sample.last}`;
    return located(`${counter} with ${sample.highest} stored`, sample);
  });
  return countsTable([
    ['Total', counts.total],
    ['Unnumbered', counts.unnumbered, idExamples(sequence, samples.unnumbered)],
    ['Unreadable', counts.unreadable, idExamples(sequence, samples.unreadable)],
    ['Duplicates', counts.duplicates, duplicates],
    ['Gaps', counts.gaps, gaps],
    ['Counters behind', counts.behind, behind],
    ['Lookalikes', counts.lookalikes, lookalikes],
    ['Due for numbers', counts.due],
    ...(counts.unscoped > 0 ? [['Without a scope', counts.unscoped] as const] : []),
    ...(sequence.definition.settings
      ? [['Invalid settings', counts.invalidSettings] as const]
      : []),
  ]);
}

/** Lists the unreadable values by shape, which is their text with each digit shown as 9. */
function describeShapes(sequence: Sequence, { shapes }: AuditResult): string {
  const formats = suggestFormats(
    sequence,
    shapes.map(({ example }) => example),
  );
  const lines = shapes.map(({ shape, count, example }, index) => {
    const format = formats[index];
    const words = [
      `${count} like ${toJson(sequence, shape)},`,
      `such as ${toJson(sequence, example)}${format ? ':' : ''}`,
      ...(format ? [`--also-read ${quoted(format)}`] : []),
    ];
    // This wraps like a command, so that no value is split, but it needs no backslashes.
    return continued(words, '  ').replaceAll(' \\\n', '\n');
  });
  return lines.length > 0
    ? ['Unreadable values, with each digit shown as 9:', ...lines].join('\n')
    : '';
}
