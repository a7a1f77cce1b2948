import { sequenceOf } from 'mongoose-nextval';
import { CreditNote, Invoice, Tenant } from './models';

export interface Call {
  tenant: string;
  id?: string;
  /** The query string's `q`. */
  text: string;
  /** The query string's `date`, or now. */
  date: Date;
  body: { total?: number; number?: string; invoice?: object; creditNote?: object };
}

const invoices = sequenceOf(Invoice, 'number');
const creditNotes = sequenceOf(CreditNote, 'number');

/** What number 1 of each series would look like. It saves nothing. */
async function examplesOf({ tenant, date, body: { invoice = {}, creditNote = {} } }: Call) {
  const where = { scope: { tenant }, date };
  return {
    invoice: await invoices.format(1, { ...where, settings: invoice }),
    creditNote: await creditNotes.format(1, { ...where, settings: creditNote }),
  };
}

/** Paths are below `/tenants/:tenant`. A result of null is a 404. */
export const routes: Record<string, (call: Call) => Promise<unknown>> = {
  // A form calls this as the tenant types. It fails on settings that are not valid.
  'POST /settings/example': examplesOf,

  async 'PUT /settings'(call) {
    const {
      tenant,
      date,
      body: { invoice = {}, creditNote = {} },
    } = call;
    await examplesOf(call);
    await Tenant.updateOne({ _id: tenant }, { invoice, creditNote }, { upsert: true });
    const where = { scope: { tenant }, date };
    return { invoice: await invoices.peek(where), creditNote: await creditNotes.peek(where) };
  },

  // The counters go last, so that a removal which stops halfway repeats no number.
  async 'DELETE /'({ tenant }) {
    await Promise.all([Invoice.deleteMany({ tenant }), CreditNote.deleteMany({ tenant })]);
    await Tenant.deleteOne({ _id: tenant });
    let counters = 0;
    for (const sequence of [invoices, creditNotes]) {
      for await (const { scope, period } of sequence.list({ scope: { tenant } }))
        counters += Number(await sequence.remove({ scope, period }));
    }
    return { counters };
  },

  // A client that sends a number is told that it can't choose one.
  'POST /invoices': ({ tenant, body: { total, number } }) =>
    Invoice.create({ tenant, total, number }),

  // A second click matches no draft, and gets the invoice that the first click issued.
  async 'POST /invoices/:id/issue'({ tenant, id, date }) {
    await Invoice.updateOne(
      { _id: id, tenant, status: 'draft' },
      { status: 'issued', issuedAt: date },
    );
    return Invoice.findOne({ _id: id, tenant });
  },

  async 'POST /invoices/:id/credit-notes'({ tenant, id, date, body: { total } }) {
    const invoice = await Invoice.findOne({ _id: id, tenant, status: { $ne: 'draft' } });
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
