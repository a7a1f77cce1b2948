// A write that fails halfway through its numbering leaves no gap, even if its caller commits.
import { collection, counters, db, modelWith, stored } from '../support/database';
import { DOCUMENT_PATHS, INSERT_PATHS } from '../support/insert-paths';
import { failure, range } from '../support/values';

const GAPLESS = { field: 'no', gapless: true };

/** Runs a write that must fail, and then commits its transaction with one more document. */
function commitAfterFailure(Item, write, code, next = {}) {
  return db.connection.transaction(async (session) => {
    await expect(write({ session })).rejects.toEqual(failure(code));
    await new Item(next).save({ session });
  });
}

function refuse() {
  throw new Error('refused');
}

// A pipeline can't set a numbered array at all.
const PATHS = Object.entries(INSERT_PATHS).filter(([name]) => !name.includes('pipeline'));

describe.each(PATHS)('%s gives its gapless number back', (_, insert) => {
  const paths = { key: String, lines: [{ text: String }] };
  const ofLines = { field: 'lines.no', scope: '$parent.no' };
  const withLines = (Item) => (options) =>
    insert(Item, [{ title: 'a', lines: [{ text: 'a' }, { text: 'b' }] }], options);

  test('if a sequence that counts by it runs out', async () => {
    const Item = await modelWith([GAPLESS, { ...ofLines, end: 1 }], paths);
    await commitAfterFailure(Item, withLines(Item), 'EXHAUSTED');
    expect(await stored('no')).toEqual([1]);
  });

  test('if the settings of a sequence that counts by it are wrong', async () => {
    const Item = await modelWith(
      [GAPLESS, { ...ofLines, numberField: 'lines.seq', settings: () => ({ start: 'x' }) }],
      paths,
    );
    await commitAfterFailure(Item, withLines(Item), 'INVALID_OPTION');
    expect(await stored('no')).toEqual([1]);
  });
});

describe.each([2, 20])('a batch over %i scopes, of which one fails to seed', (scopes) => {
  const BATCH_PATHS = ['insertMany', 'insertMany, lean', 'bulkSave', 'bulkWrite'];

  test.each(BATCH_PATHS)('gives the numbers of the others back in %s', async (name) => {
    const Item = await modelWith(
      { ...GAPLESS, scope: 'org', format: 'A-{seq}', alsoRead: [refuse] },
      { org: Number },
    );
    await db.connection.transaction((session) => new Item({ org: 1 }).save({ session }));
    await collection().insertOne({ org: scopes, no: 'old' });
    const rows = range(1, scopes).map((org) => ({ org }));
    const write = (options) => DOCUMENT_PATHS[name](Item, rows, options);
    await commitAfterFailure(Item, write, 'INVALID_OPTION', { org: 1 });
    expect(await stored('no')).toEqual(['A-1', 'old', 'A-2']);
    expect(Object.values(await counters()).filter((last) => last > 0)).toEqual([2]);
  });
});
