// A pre-save hook that reads a number which is still to come.
import mongoose from 'mongoose';
import { autoIncrement } from '../../lib';
import { compile, connect, counters, schemaWith, stored } from '../support/database';
import { failure, warningsOf } from '../support/values';

const PATHS = { status: String, pdf: String, meta: { by: String }, lines: [{ text: String }] };
const isIssued = ({ status }) => status !== 'draft';

describe.each([
  ["save with gapless: 'auto'", { gapless: 'auto' }, (doc) => doc.save(), /transaction\(/],
  ['bulkSave', {}, (doc) => doc.constructor.bulkSave([doc]), /doc\.save\(\)/],
])('in %s, a later hook', (_, options, save, fix) => {
  const modelReading = (read, sequence = {}) =>
    compile(
      schemaWith({ field: 'no', numberField: 'seq', ...options, ...sequence }, PATHS).pre(
        'save',
        function () {
          this.pdf = `${read(this)}.pdf`;
        },
      ),
    );

  test.each([
    ['no', (doc) => doc.no],
    ['no', (doc) => doc.get('no')],
    ['no', (doc) => doc.seq],
    ['_id', (doc) => doc.id],
    ['meta.no', (doc) => doc.meta.no],
    ['lines.no', (doc) => doc.lines[0].no],
  ])('that reads %s fails the write (%#)', async (field, read) => {
    const Item = await modelReading(read, {
      field,
      numberField: field === 'no' ? 'seq' : undefined,
    });
    await expect(save(new Item({ lines: [{}] }))).rejects.toEqual(failure('UNSUPPORTED', fix));
    expect([await stored('pdf'), await counters()]).toEqual([[], {}]);
  });

  test('may copy the document', async () => {
    const Item = await modelReading(
      (doc) => doc.toObject({ getters: true }).no ?? doc.toJSON({ virtuals: true }).no,
    );
    await save(new Item());
    expect(await stored('no')).toEqual([1]);
  });

  test("may read a draft's and a stored number, but not one that the save draws or puts back", async () => {
    const Item = await modelReading((doc) => doc.no, { when: isIssued });
    const draft = new Item({ status: 'draft' });
    await save(draft);
    await expect(save(draft.set({ status: 'issued' }))).rejects.toEqual(failure('UNSUPPORTED'));
    await Item.updateOne({}, { status: 'issued' });
    await save((await Item.findOne()).set({ title: 'edited' }));
    await expect(save((await Item.findOne()).set({ no: null }))).rejects.toEqual(
      failure('UNSUPPORTED'),
    );
    expect([await stored('no'), await stored('pdf')]).toEqual([[1], ['1.pdf']]);
  });

  test('is the only one whose reads count', async () => {
    const schema = new mongoose.Schema(PATHS).pre('save', function () {
      this.pdf = this.no ? 'old' : 'new';
    });
    schema.plugin(autoIncrement, { field: 'no', ...options });
    schema.plugin(autoIncrement, { field: 'ref', ...options, when: (doc) => doc.no });
    const doc = new (await compile(schema))();
    await save(doc);
    expect([doc.no, doc.ref, await stored('pdf')]).toEqual([1, 1, ['new']]);
  });
});

describe('a global hook that sets an optional scope after the number was drawn', () => {
  async function modelWhoseHook(hook) {
    const base = new mongoose.Mongoose().plugin((schema) =>
      schema.pre('save', function () {
        this.org = 'north';
      }),
    );
    const schema = new base.Schema({ org: String }).plugin(autoIncrement, {
      field: 'no',
      scope: 'org',
    });
    return compile(schema.pre('save', hook), 'Item', await connect({}, base));
  }

  test('has it drawn again if no hook has read it', async () => {
    const Item = await modelWhoseHook(function () {});
    expect(await warningsOf(() => Item.create([{}, {}], { ordered: true }))).toEqual([]);
    expect([await stored('no'), await counters()]).toEqual([
      [1, 2],
      { 'items.no|{"org":"north"}': 2 },
    ]);
  });

  test('fails the save if a hook has copied it', async () => {
    const Item = await modelWhoseHook(function () {
      this.$locals.history = this.toObject();
    });
    await expect(Item.create({})).rejects.toEqual(failure('UNSUPPORTED'));
  });
});
