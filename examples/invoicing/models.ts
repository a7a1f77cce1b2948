import mongoose, { type InferSchemaType } from 'mongoose';
import { autoIncrement, type AutoIncrementOptions } from 'mongoose-nextval';

const numbering = { format: String, yearStart: String, timeZone: String };

export const Tenant = mongoose.model(
  'Tenant',
  new mongoose.Schema({ _id: String, invoice: numbering, creditNote: numbering }),
);

/** Invoices and credit notes are numbered in the same way, each in a series of its own. */
function billingSchema(kind: 'invoice' | 'creditNote', format: string) {
  const schema = new mongoose.Schema({
    tenant: { type: String, required: true },
    total: { type: Number, required: true, min: 0 },
    status: { type: String, enum: ['draft', 'issued'], default: 'draft' },
    issuedAt: Date,
    corrects: String,
    number: String,
    seq: Number,
    year: String,
  });
  schema.index({ tenant: 1, year: 1, seq: 1 });
  schema.plugin(autoIncrement, {
    field: 'number',
    numberField: 'seq',
    periodField: 'year',
    scope: 'tenant',
    format,
    reset: 'year',
    dateField: 'issuedAt',
    settings: async ({ tenant }, { session }) =>
      (await Tenant.findById(tenant, null, { session }).lean())?.[kind],
    // This stays true if you add later states, such as 'paid'.
    when: ({ status }) => status !== 'draft',
    gapless: 'auto',
  } satisfies AutoIncrementOptions<InferSchemaType<typeof schema>>);
  return schema;
}

export const Invoice = mongoose.model('Invoice', billingSchema('invoice', 'INV-{YYYY}-{seq:5}'));
export const CreditNote = mongoose.model(
  'CreditNote',
  billingSchema('creditNote', 'CN-{YYYY}-{seq:5}'),
);
