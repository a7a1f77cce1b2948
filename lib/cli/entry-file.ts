import { createReadStream } from 'node:fs';
import { createInterface } from 'node:readline';
import type { Sequence } from '../model/sequence';
import type { ImportEntry } from '../routines/import-sources';
import { fromJson } from './extended-json';

/** Counters to import: an entry on each line, or the array that `list --json` prints. */
export class EntryFile {
  /** The line of the entry that was given last. */
  line = 0;

  constructor(
    private readonly sequence: Sequence,
    private readonly file: string,
  ) {}

  problem(text: string): Error {
    const name = this.file === '-' ? 'standard input' : `"${this.file}"`;
    return new Error(`${this.line > 0 ? `line ${this.line} of ` : ''}${name}: ${text}`);
  }

  async *entries(): AsyncGenerator<ImportEntry> {
    const input = this.file === '-' ? process.stdin : createReadStream(this.file);
    let state: 'empty' | 'lines' | 'in array' | 'ended' = 'empty';
    for await (const raw of createInterface({ input, crlfDelay: Infinity })) {
      this.line++;
      // This also takes off a byte order mark.
      const text = raw.trim();
      if (text === '') continue;
      const [opens, closes] = [text.startsWith('['), text.endsWith(']')];
      const items = text.slice(opens ? 1 : 0, closes ? -1 : undefined).trim();
      const parsed = this.#parse(items.replace(/^,|,$/g, ''));
      if (opens) state = 'in array';
      if (closes) state = 'ended';
      if (state === 'empty') state = 'lines';
      yield* parsed;
    }
    // So a pipe whose first command has failed doesn't look like a finished import.
    if (state === 'empty')
      throw this.problem('there is no entry. Give one on each line, or what list --json prints.');
    if (state === 'in array')
      throw this.problem(
        'the array is cut off here. The entries so far may be imported, and it is safe to import again.',
      );
  }

  #parse(items: string): ImportEntry[] {
    if (items.includes('\ufffd') || items.includes('\0'))
      throw this.problem('this is not UTF-8 text. Save the file as UTF-8.');
    try {
      return fromJson(this.sequence, `[${items}]`) as ImportEntry[];
    } catch {
      throw this.problem(
        'this is not Extended JSON. Write each entry on one line, as in {"scope":{"tenant":"north"},"period":"2026","last":41}.',
      );
    }
  }
}
