import mongoose from 'mongoose';
import { sequenceOf } from 'mongoose-nextval';
import { CreditNote, Invoice, Tenant } from './models';

export interface Call {
  tenant: string;
  id?: string;
  /** The query string's `q`. */
  text: string;
  /** The query string's `date`, or now. */
  date: Date;
  body: { total?: number; invoice?: object; creditNote?: object };
}

const invoices = sequenceOf(Invoice, 'number');
const creditNotes = sequenceOf(CreditNote, 'number');

/** Paths are below `/tenants/:tenant`. A result of null is a 404. */
export const routes: Record<string, (call: Call) => Promise<unknown>> = {
  // The previews fail on settings that are not valid, and the transaction then undoes the change.
  'PUT /settings': ({ tenant, date, body: { invoice = {}, creditNote = {} } }) =>
    mongoose.connection.transaction(async (session) => {
      await Tenant.updateOne({ _id: tenant }, { invoice, creditNote }, { upsert: true, session });
      const where = { scope: { tenant }, date, session };
      return { invoice: await invoices.peek(where), creditNote: await creditNotes.peek(where) };
    }),

  'POST /invoices': ({ tenant, body: { total } }) => Invoice.create({ tenant, total }),

  // A second click matches no draft, and gets the invoice that the first click issued.
  async 'POST /invoices/:id/issue'({ tenant, id, date }) {
    await Invoice.updateOne(
      { _id: id, tenant, status: 'draft' },
      { status: 'issued', issuedAt: date },
    );
    return Invoice.findOne({ _id: id, tenant });
  },

  async 'POST /invoices/:id/credit-notes'({ tenant, id, date, body: { total } }) {
    const invoice = await Invoice.findOne({ _id: id, tenant, status: 'issued' });
    if (!invoice) return null;
    return CreditNote.create({
      tenant,
      total,
      corrects: invoice.number,
      status: 'issued',
      issuedAt: date,
    });
  },

  'GET /next-number': ({ tenant, date }) => invoices.peek({ scope: { tenant }, date }),

  async 'GET /search'({ tenant, text, date }) {
    const parsed = await invoices.parse(text, { scope: { tenant }, date });
    return parsed ? Invoice.find({ tenant, year: parsed.period, seq: Number(parsed.number) }) : [];
  },

  async 'GET /gaps'({ tenant }) {
    const gaps = [];
    for await (const { period, from, to } of invoices.gaps({ scope: { tenant }, from: 1 }))
      gaps.push({ period, from, to });
    return gaps;
  },
};
