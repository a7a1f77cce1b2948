// Draws options, and builds from them both the application's models and the reference model's sequences.
import fc from 'fast-check';
import { Schema } from 'mongoose';
import { readOldText } from './old-values';

const sometimes = (...values) => fc.constantFrom(...values.map(() => undefined), ...values);

const FORMATS = ['template', 'function', 'function of doc'];

const CHOICES = {
  scope: sometimes(true),
  scopeDefault: sometimes(true),
  collation: sometimes(true),
  format: fc.constantFrom(undefined, ...FORMATS),
  alsoRead: sometimes(true),
  reset: sometimes('year', 'month'),
  yearStart: sometimes('04-01'),
  timeZone: sometimes('Asia/Tokyo'),
  settings: sometimes(true),
  tenantStart: fc.constantFrom(undefined, 'a number', 'digits', 'digits'),
  numberField: sometimes('seq'),
  periodField: sometimes('period'),
  when: sometimes(true),
  withoutUpdates: sometimes(true),
  explicit: sometimes('keep', 'overwrite', 'reject'),
  cache: sometimes(5),
  gapless: sometimes(true, 'auto'),
  step: sometimes(10, -1),
  sharedName: sometimes(true),
  discriminator: sometimes('inherits', 'has its own'),
  subdocuments: sometimes(true),
  secondSequence: sometimes(true),
  // Building an index takes longer than a program does.
  index: fc.constantFrom(...Array(7).fill(undefined), true),
};

const EXCLUSIVE = [['cache', 'gapless'], ['cache', 'settings'], ['cache', 'tenantStart'], FORMATS];

export function namesIn({ format, ...options }) {
  return [
    ...Object.keys(options).filter((name) => options[name] && name !== 'index'),
    ...(format ? [format] : []),
  ];
}

export function pairsOf(names) {
  return names
    .flatMap((one) => names.filter((other) => one < other).map((other) => [one, other]))
    .filter((pair) => !EXCLUSIVE.some((other) => pair.every((name) => other.includes(name))))
    .map((pair) => pair.join(' with '));
}

export const ALL_PAIRS = pairsOf([...namesIn({ ...CHOICES, format: undefined }), ...FORMATS]);

/** Adds what an option needs, and drops what it excludes. */
function allowed([drawn, prefersCache]) {
  const options = { ...drawn };
  if (options.cache && prefersCache) options.gapless = options.settings = undefined;
  if (options.gapless || options.settings) options.cache = undefined;
  if (options.scopeDefault && options.collation) options.scope = true;
  if (!options.scope) options.scopeDefault = options.collation = undefined;
  if (options.yearStart && options.timeZone) options.reset ??= 'year';
  if (!options.settings) options.tenantStart = undefined;
  // Old values are text, so the field must be.
  if (options.alsoRead && !options.settings) options.format ??= 'template';
  if (options.settings || options.format?.startsWith('function')) options.numberField = 'seq';
  if (options.settings || (options.reset && options.format !== 'template'))
    options.periodField = 'period';
  if (!options.settings && !options.reset) options.periodField = undefined;
  return Object.fromEntries(Object.entries(options).filter(([, value]) => value));
}

export const anyOptions = fc.tuple(fc.record(CHOICES), fc.boolean()).map(allowed);

const yearToken = ({ yearStart }) => (yearStart ? '{FY}' : '{YYYY}');

export const tenantSettings = (options) => [
  {},
  { format: '', reset: '' },
  { format: 'A-{seq}' },
  { format: `B-${yearToken(options)}-{seq}` },
  { reset: 'month' },
  { reset: 'year' },
  { format: 'N-{seq}', reset: 'never' },
  { format: 'M-{YYYY}{MM}-{seq:2}', reset: 'month' },
  { format: 'Y-{seq}', reset: 'year' },
];

/** A tenant's `start` as a form or a record gives it. */
export function spellStart(number, spelling) {
  return { 'a number': number, digits: String(number), blank: '', null: null }[spelling];
}

function formatFor(options, prefix, kind = options.format) {
  if (kind === 'function')
    return ({ number, period }) => `${prefix}/${period}/${number.toString(36)}`;
  // Documents and lines both have these two paths, and the steps edit them.
  if (kind === 'function of doc')
    return ({ number, doc, year, month, day }) =>
      [prefix, doc.status, doc.approval, year, month, day, number.toString(36)].join('/');
  const date = { year: `${yearToken(options)}-`, month: '{YYYY}{MM}-' }[options.reset] ?? '';
  return kind && `${prefix}-${date}{seq:3}`;
}

/** The reference model's view: for each kind of document, its sequences in order. */
export function sequencesFor(options) {
  const { reset, settings, periodField, gapless, step = 1 } = options;
  const [updates, explicit] = [!options.withoutUpdates, options.explicit ?? 'reject'];
  const main = {
    ...options,
    step,
    field: 'no',
    name: 'main',
    start: step < 0 ? 9000 : step,
    scope: options.scope && 'org',
    scopeDefault: options.scopeDefault && 'main',
    ignoresCase: options.collation,
    format: formatFor(options, 'INV'),
    isText: Boolean(options.format || settings),
    when: options.when && (({ status, approval }) => status !== 'draft' && approval !== 'pending'),
    updates,
    explicit,
  };
  const second = {
    ...{ updates, gapless, field: 'ref', name: 'second', start: 1, step: 1 },
    // With settings, backfill may give a document a period, and so move this number.
    scope: settings ? undefined : periodField,
    when: options.when && (({ no }) => (no ?? '') !== ''),
  };
  const others = [
    ...(options.secondSequence ? [second] : []),
    ...(options.subdocuments ? [{ ...main, name: 'lines', inLines: true }] : []),
  ];
  // Its values must differ from the base's, whose index covers them too.
  const credit = {
    ...main,
    name: 'credit',
    start: main.start + 20_000,
    format: formatFor(options, 'CN', main.isText ? (options.format ?? 'template') : undefined),
    settings: undefined,
    periodField: reset && periodField,
  };
  const byKind = {
    Item: [main, ...others],
    Kind: [options.discriminator === 'has its own' ? credit : main, ...others],
    Other: [{ ...main, format: formatFor(options, 'OT') }],
  };
  return (kind) => byKind[kind];
}

/** The application's view. `settingsOf(org)` reads a tenant's record. */
export async function modelsFor(options, { connection, plugin, settingsOf, id }) {
  const sequencesOf = sequencesFor(options);
  const optionsOf = (sequence) => {
    const { start, step, format, reset, yearStart, timeZone, when, cache, gapless } = sequence;
    const own = (path) => path && (sequence.inLines ? `lines.${path}` : path);
    const parents = (path) => path && (sequence.inLines ? `$parent.${path}` : path);
    return {
      ...{ start, step, format, reset, yearStart, timeZone, when, cache, gapless },
      field: own(sequence.field),
      numberField: own(sequence.numberField),
      periodField: own(sequence.periodField),
      scope: parents(sequence.scope),
      dateField: parents('at'),
      alsoRead: sequence.alsoRead && [readOldText],
      explicit: options.explicit,
      updates: options.withoutUpdates && false,
      settings: sequence.settings && ((scope) => settingsOf(Object.values(scope)[0] ?? null)),
      // The process remembers blocks and spellings by name.
      name: `${sequence.name} ${id}`,
      index: Boolean(options.index),
    };
  };
  const schemaOf = (sequences, schemaOptions = {}) => {
    const org = { type: String, ...(options.scopeDefault && { default: 'main' }) };
    const lines = { type: [new Schema({ status: String, approval: String })], default: undefined };
    const paths = {
      _id: Number,
      key: String,
      title: String,
      note: String,
      status: String,
      approval: String,
      at: Date,
      org,
    };
    const schema = new Schema(
      { ...paths, ...(sequences.some(({ inLines }) => inLines) && { lines }) },
      schemaOptions,
    );
    for (const sequence of sequences) schema.plugin(plugin, optionsOf(sequence));
    return schema;
  };
  const collated = options.collation && { collation: { locale: 'en', strength: 2 } };
  const compile = (kind) =>
    connection.model(
      kind,
      schemaOf(sequencesOf(kind), { ...collated }),
      `${kind}${options.collation ? ' collated' : ''}`,
    );
  const models = { Item: compile('Item'), ...(options.sharedName && { Other: compile('Other') }) };
  if (options.discriminator) {
    const own =
      options.discriminator === 'inherits'
        ? new Schema({ _id: Number })
        : schemaOf(sequencesOf('Kind').slice(0, 1));
    await models.Item.init();
    Object.assign(models, { Kind: models.Item.discriminator('Kind', own) });
  }
  await Promise.all(Object.values(models).map((Model) => Model.init()));
  return models;
}
