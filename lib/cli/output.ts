import { once } from 'node:events';
import type { Sequence } from '../model/sequence';
import type { CounterName } from '../routines/list';
import { inBatches } from '../support/batches';
import { printable } from './escape';
import { toJson } from './extended-json';
import { COLUMNS } from './wrap';

export async function print(text: string): Promise<void> {
  if (!process.stdout.write(`${text}\n`)) await once(process.stdout, 'drain');
}

/** `widths` grows to fit, so that a table which is printed in parts keeps its columns. */
export function table(rows: readonly (readonly unknown[])[], widths: number[] = []): string {
  const cells = rows.map((row) => row.map((cell) => printable(String(cell))));
  for (const row of cells) {
    row.forEach((cell, column) => (widths[column] = Math.max(widths[column] ?? 0, cell.length)));
  }
  return cells
    .map((row) =>
      row
        .map((cell, column) => cell.padEnd(widths[column]))
        .join('  ')
        .trimEnd(),
    )
    .join('\n');
}

/** Empty for the one counter of a plain sequence. */
export function counterLabel(sequence: Sequence, { scope, period }: CounterName): string {
  return [Object.keys(scope).length > 0 && toJson(sequence, scope), period]
    .filter(Boolean)
    .join(' ');
}

/** A table of counts, each with as many examples as fit. One that doesn't fit beside its count gets its own line. */
export function countsTable(
  rows: readonly (readonly [label: string, count: unknown, examples?: readonly string[]])[],
): string {
  const heads = table(rows.map(([label, count]) => [label, count, '|']))
    .split('\n')
    .map((line) => line.slice(0, -1));
  const lines = rows.map(([, , examples = []], index) => {
    const withExamples = [3, 2, 1].map(
      (count) => `${heads[index]}such as ${examples.slice(0, count).join(', ')}`,
    );
    if (examples.length === 0) return heads[index].trimEnd();
    return (
      withExamples.find((line) => line.length <= COLUMNS) ??
      `${heads[index]}such as\n  ${examples[0]}`
    );
  });
  return lines.join('\n');
}

export function idExamples(sequence: Sequence, ids: readonly unknown[]): string[] {
  return ids.map((id) => `_id ${toJson(sequence, id)}`);
}

/**
 * Prints rows in parts, since there may be millions, and gives whether there were any. A row is
 * one line however long it is, so that grep and awk can read it.
 */
export async function printRows<Row>(
  sequence: Sequence,
  rows: AsyncIterable<Row>,
  columns: Record<string, (row: Row) => unknown> | 'json',
): Promise<boolean> {
  const widths: number[] = [];
  let isFirst = true;
  for await (const batch of inBatches(rows)) {
    if (columns === 'json') {
      await print((isFirst ? '[' : ',') + batch.map((row) => toJson(sequence, row)).join('\n,'));
    } else {
      const cells = batch.map((row) => Object.values(columns).map((cellOf) => cellOf(row)));
      await print(table(isFirst ? [Object.keys(columns), ...cells] : cells, widths));
    }
    isFirst = false;
  }
  if (columns === 'json') await print(isFirst ? '[]' : ']');
  return !isFirst;
}
