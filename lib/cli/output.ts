/** Prints the results of commands to stdout, as tables or as JSON. */
import { once } from 'node:events';
import type { Sequence } from '../model/sequence';
import type { CounterName } from '../routines/list';
import { inBatches } from '../support/batches';
import { printable } from './escape';
import { toJson } from './extended-json';
import { COLUMNS } from './wrap';

/**
 * Prints a line, and waits if the reader is slow, so that long output doesn't pile up in memory.
 */
export async function print(text: string): Promise<void> {
  if (!process.stdout.write(`${text}\n`)) await once(process.stdout, 'drain');
}

/**
 * Lines the cells up in columns. It widens `widths` to fit, so a caller that prints a table in
 * parts can pass the same array each time and keep the columns.
 */
export function table(rows: readonly (readonly unknown[])[], widths: number[] = []): string {
  const cells = rows.map((row) => row.map((cell) => printable(String(cell))));
  for (const row of cells) {
    for (const [column, cell] of row.entries()) {
      widths[column] = Math.max(widths[column] ?? 0, cell.length);
    }
  }
  const lines = cells.map((row) => {
    const padded = row.map((cell, column) => cell.padEnd(widths[column]));
    return padded.join('  ').trimEnd();
  });
  return lines.join('\n');
}

/** Names a counter by its scope and period. It is empty for a sequence that has neither. */
export function counterLabel(sequence: Sequence, { scope, period }: CounterName): string {
  const parts: string[] = [];
  if (Object.keys(scope).length > 0) parts.push(toJson(sequence, scope));
  if (period) parts.push(period);
  return parts.join(' ');
}

/** A table of labels and counts, with examples beside each count that has some. */
export function countsTable(
  rows: readonly (readonly [label: string, count: unknown, examples?: readonly string[]])[],
): string {
  // The examples must all start in the same column, but `table` trims the end of each line. So each
  // row gets a '|' as its last cell, which protects the spaces before it and is then removed.
  const starts = table(rows.map(([label, count]) => [label, count, '|']))
    .split('\n')
    .map((line) => line.slice(0, -1));
  return rows.map(([, , examples = []], index) => withExamples(starts[index], examples)).join('\n');
}

/**
 * Adds as many examples as fit on the line, up to three. If none fits, the first gets its own line.
 */
function withExamples(start: string, examples: readonly string[]): string {
  if (examples.length === 0) return start.trimEnd();
  for (const count of [3, 2, 1]) {
    const line = `${start}such as ${examples.slice(0, count).join(', ')}`;
    if (line.length <= COLUMNS) return line;
  }
  return `${start}such as\n  ${examples[0]}`;
}

/** Names documents by their `_id`, as examples for `countsTable`. */
export function idExamples(sequence: Sequence, ids: readonly unknown[]): string[] {
  return ids.map((id) => `_id ${toJson(sequence, id)}`);
}

/**
 * Prints rows in batches, because there may be millions, and returns whether there were any. A row
 * is one line however long it is, so that grep and awk can read it.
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
