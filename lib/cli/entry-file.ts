/**
 * Reads the file of `import --from-file`. It is streamed, because it may list millions of counters,
 * and it is fed to the parser line by line, so that an error can name its line.
 */
import { createReadStream } from 'node:fs';
import type { Sequence } from '../model/sequence';
import type { ImportEntry } from '../routines/import-sources';
import { isPlainObject } from '../support/data';
import { valueAt } from '../support/paths';
import { exactJsonStream, InexactNumber } from './exact-json';
import { withBsonValues } from './extended-json';
import { firstLineOf } from './failure';
import { requireExactScope } from './where';

const FORMS =
  'Give an array of entries, or one on each line, as in {"scope":{"tenant":"north"},"period":"2026","last":41}.';

const JSON_FIX = `JSON has no comments, trailing commas, NaN or Infinity. ${FORMS}`;

/** A file of counters to import. It holds entries one after another, or an array of them. */
export class EntryFile {
  /** The line on which the latest entry ends. */
  #line = 1;

  constructor(
    private readonly sequence: Sequence,
    private readonly file: string,
  ) {}

  /** Makes an error that names the file and the line that was read last. */
  problem(text: string): Error {
    const name = this.file === '-' ? 'standard input' : `"${this.file}"`;
    return new Error(`line ${this.#line} of ${name}: ${text}`);
  }

  async *entries(): AsyncGenerator<ImportEntry> {
    const decoder = new TextDecoder('utf-8', { fatal: true });
    const parsed: unknown[] = [];
    let isEmpty = true;
    const parser = exactJsonStream(({ value, parent, stack }) => {
      isEmpty = false;
      const isItemOfOuterArray = stack.length === 1 && Array.isArray(parent);
      const isEntryOnItsOwn = stack.length === 0 && !Array.isArray(value);
      // Removing each item from the parser's array keeps a long array out of memory.
      if (isItemOfOuterArray) parsed.push(parent.pop());
      else if (isEntryOnItsOwn) parsed.push(value);
    });

    for await (const bytes of this.#lines()) {
      const text = this.#explained(
        () => decoder.decode(bytes, { stream: true }),
        'this is not UTF-8 text',
        'Save the file as UTF-8.',
      );
      this.#explained(() => parser.write(text), 'this is not Extended JSON', JSON_FIX);
      for (const json of parsed.splice(0)) yield this.#entryFrom(json);
    }
    this.#explained(
      () => parser.end(),
      'the file is cut off, so it is not Extended JSON',
      'The entries so far may be imported, and it is safe to import again.',
    );
    for (const json of parsed) yield this.#entryFrom(json);
    // Without this, a pipe whose first command has failed would look like a finished import.
    if (isEmpty) throw this.problem(`there is no entry. ${FORMS}`);
  }

  /** Yields the input line by line, and counts the lines. A long line may come in several parts. */
  async *#lines(): AsyncGenerator<Buffer> {
    const input: AsyncIterable<Buffer> =
      this.file === '-' ? process.stdin : createReadStream(this.file);
    for await (const chunk of input) {
      let start = 0;
      while (start < chunk.length) {
        const newline = chunk.indexOf('\n', start);
        const end = newline === -1 ? chunk.length : newline + 1;
        yield chunk.subarray(start, end);
        if (newline !== -1) this.#line++;
        start = end;
      }
    }
  }

  #entryFrom(json: unknown): ImportEntry {
    // An export from a collection has the ObjectId that each entry was stored under.
    if (isPlainObject(json) && valueAt(json, ['_id', '$oid'])) delete json._id;
    return this.#explained(
      () => {
        const entry = withBsonValues(this.sequence, json);
        requireExactScope(this.sequence, valueAt(entry, ['scope']));
        return entry as ImportEntry;
      },
      'this is not Extended JSON',
      JSON_FIX,
    );
  }

  /** Runs `work`, and turns its error into one that gives the line, the cause and the fix. */
  #explained<T>(work: () => T, cause: string, fix: string): T {
    try {
      return work();
    } catch (error) {
      if (error instanceof InexactNumber) throw this.problem(error.message);
      throw this.problem(`${cause} (${firstLineOf(error)}). ${fix}`);
    }
  }
}
