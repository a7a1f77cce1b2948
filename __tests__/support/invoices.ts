import { collection, COUNTERS, modelWith } from './database';

/** The options of the invoice guide, apart from `settings` and `gapless`. */
export const INVOICE = {
  field: 'no',
  scope: 'org',
  format: 'INV-{YYYY}-{seq}',
  reset: 'year',
  dateField: 'at',
  numberField: 'seq',
  periodField: 'period',
};
export const INVOICE_PATHS = { key: String, org: String, at: Date, status: String };

/** `tenants` has each org's settings, and the test may change it. */
export function invoicesWith(tenants, options = {}, paths = {}, schemaOptions = {}) {
  return modelWith(
    { ...INVOICE, settings: ({ org }) => tenants[org], ...options },
    { ...INVOICE_PATHS, ...paths },
    schemaOptions,
  );
}

/** Creates an invoice for each date, and gives their numbers. */
export async function issue(Model, org, ...dates) {
  const numbers = [];
  for (const at of dates) numbers.push((await Model.create({ org, at })).no);
  return numbers;
}

export const dropCounters = () => collection(COUNTERS).deleteMany({});
