// The pairs of models that differential.test.ts compares: one with the plugin, and one without.
import mongoose, { Schema } from 'mongoose';
import { autoIncrement } from '../../../lib';
import { compile, connect, db } from '../../support/database';

const isIssued = (doc) => doc.state === 'issued';
// A value that shows its scope can be checked even after its document has moved.
const BY_ORG = { field: 'no', scope: 'org', format: '{org}:{seq}' };
const IN_LINES = { field: 'lines.no', scope: '$parent._id', format: '{$parent._id}:{seq}' };

/** The sequences of each kind of model. The one on `byName` is declared on the child schema. */
export const KINDS = {
  plain: [{ field: 'no' }],
  scoped: [BY_ORG],
  nested: [{ field: 'meta.no', explicit: 'reject' }],
  drafts: [{ ...BY_ORG, when: isIssued, updates: false }],
  subdocuments: [IN_LINES, { field: 'receipt.no' }, { field: 'byName' }],
  settings: [
    {
      ...BY_ORG,
      numberField: 'seq',
      periodField: 'year',
      settings: ({ org }) => (org === 'b' ? { reset: 'year', format: '{org}:{FY}/{seq}' } : {}),
    },
  ],
  updates: [{ ...BY_ORG, when: isIssued, updates: true, numberField: 'seq' }],
  pushes: [{ ...IN_LINES, updates: true }],
  auto: [{ ...BY_ORG, when: isIssued, updates: true, gapless: 'auto' }],
  gapless: [{ ...BY_ORG, gapless: true }],
};

const COLLATION = { locale: 'en', strength: 2 };

function schemaOf(sequences, variant) {
  const child = () => new Schema({ text: String, total: Number, no: String });
  const [inMap, receipt] = [child(), child()];
  const schema = new Schema(
    {
      key: { type: String, ...(variant === 'unique key' && { unique: true, sparse: true }) },
      ...{ org: String, state: String, hits: Number, no: String, seq: Number, year: String },
      tags: [String],
      meta: { by: String, no: String },
      receipt,
      lines: [child()],
      byName: { type: Map, of: inMap },
    },
    variant === 'schema collation' ? { collation: COLLATION } : {},
  );
  for (const options of sequences) {
    if (options.field === 'byName') inMap.plugin(autoIncrement, { field: 'no' });
    else schema.plugin(autoIncrement, { index: false, ...options });
  }
  return schema;
}

/** Gives a function that makes each pair once. */
export async function modelPairs() {
  const [pairs, ignoring] = [
    new Map(),
    await connect({ ignoreUndefined: true, monitorCommands: false }),
  ];
  const usual = await connect({ monitorCommands: false });
  const modelOf = async (sequences, variant, name) => {
    if (variant === 'collection collation')
      await db.connection.createCollection(mongoose.pluralize()(name), { collation: COLLATION });
    const Model = await compile(
      schemaOf(sequences, variant),
      name,
      variant === 'ignoreUndefined' ? ignoring : usual,
    );
    return variant === 'discriminator'
      ? Model.discriminator(`${name}Kind`, new Schema({}), 'kind')
      : Model;
  };
  return async (kind, variant) => {
    const id = `${kind} ${variant}`;
    if (!pairs.has(id)) {
      const name = `m${pairs.size}`;
      pairs.set(id, [
        await modelOf(KINDS[kind], variant, `${name}numbered`),
        await modelOf([], variant, `${name}plain`),
      ]);
    }
    return pairs.get(id);
  };
}
