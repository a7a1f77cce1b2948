// The steps of a program. Each gives a `call` to the application and what the reference model `expects` of it.
// A step that doesn't apply to the documents at hand gives nothing.
import fc from 'fast-check';
import { INSERT_PATHS } from '../support/insert-paths';
import { all } from '../support/values';
import { Refusal } from './model';
import { spellStart, tenantSettings } from './options';
import { repeat, requestParts, rewrite } from './rewrite';
import { pathOf } from './rule';
import { staleCopies, WRITERS } from './stale-copies';

// In Tokyo, the first is in 2026 and the third in April.
const DATES = ['2025-12-31T20:00Z', '2026-03-10', '2026-03-31T20:00Z', '2026-07-01'];
const at = fc.constantFrom(...DATES.map((date) => new Date(date)));
const org = fc.constantFrom('acme', 'acme', 'acme', 'Acme', 'main', undefined, null);
const status = fc.constantFrom('issued', 'draft');
const kind = fc.constantFrom('Item', 'Item', 'Kind', 'Other');
const writer = fc.constantFrom(...Object.keys(WRITERS));
const nth = fc.nat(20);
const step = (name, fields = {}) =>
  fc.record({ step: fc.constant(name), ...fields }, { noNullPrototype: true });
const explicit = fc.constantFrom(undefined, undefined, 'reject', 'overwrite', 'keep', 'keep');
const where = { org, at, inLines: fc.constantFrom(false, false, true) };
const row = fc.record(
  {
    org,
    at,
    status,
    lines: fc.array(status, { maxLength: 2 }),
    bringsValue: fc.constantFrom(...Array(7).fill(false), true),
    isOldText: fc.boolean(),
  },
  { noNullPrototype: true },
);
const insert = step('insert', {
  path: fc.constantFrom(...Object.keys(INSERT_PATHS)),
  kind,
  explicit,
  rows: fc.array(row, { minLength: 1, maxLength: 3 }),
});

const anyStep = fc.oneof(
  { weight: 8, arbitrary: insert },
  {
    weight: 4,
    arbitrary: step('edit', {
      nth,
      change: fc.constantFrom('note', 'issue', 'issue', 'add a line'),
      isProjected: fc.boolean(),
      inBulk: fc.boolean(),
    }),
  },
  {
    weight: 4,
    arbitrary: step('update', {
      nth,
      change: fc.constantFrom('note', 'issue', 'issue', 'push', 'replace'),
      method: fc.constantFrom('updateOne', 'findOneAndUpdate', 'updateMany', 'bulkWrite'),
    }),
  },
  {
    weight: 16,
    arbitrary: step('rewrite', { nth, explicit, isRepeated: fc.boolean(), ...requestParts(at) }),
  },
  step('staleCopies', {
    org,
    at,
    writers: fc.tuple(writer, writer),
    approvesFirst: fc.boolean(),
    inLine: fc.boolean(),
  }),
  { weight: 2, arbitrary: step('delete', { nth }) },
  { weight: 3, arbitrary: step('changeSettings', { org, nth }) },
  {
    weight: 2,
    arbitrary: step('changeStart', {
      org,
      position: fc.constantFrom(2, 4, 25),
      spelling: fc.constantFrom('a number', 'digits', 'digits', 'blank', 'blank', 'null'),
    }),
  },
  step('insertNatively', { org, at, status }),
  {
    weight: 3,
    arbitrary: step('insertOld', {
      org,
      at,
      status,
      issuedAt: at,
      periodIn: fc.constantFrom('the text', 'the text', 'periodField', 'dateField'),
    }),
  },
  step('dropCounters'),
  {
    weight: 3,
    arbitrary: step('handle', {
      ...where,
      status,
      method: fc.constantFrom(
        'next',
        'peek',
        'parse',
        'restart',
        'restart at the start',
        'remove',
        'importCounters',
      ),
    }),
  },
  {
    weight: 3,
    arbitrary: step('routine', {
      inLines: where.inLines,
      method: fc.constantFrom('seed', 'backfill', 'audit', 'audit', 'repair'),
    }),
  },
);

export const anyProgram = fc
  .array(anyStep, { minLength: 1, maxLength: 30, size: 'max' })
  .map((steps) => steps.flatMap((one) => (one.isRepeated ? [one, { step: 'repeat' }] : [one])));

const defined = (data) =>
  Object.fromEntries(Object.entries(data).filter(([, value]) => value !== undefined));
const pick = ({ model }, index) => model.documents[index % model.documents.length];
const baseOf = ({ models }, document) => models[document.kind === 'Other' ? 'Other' : 'Item'];
const hasLines = ({ options }, document) => options.subdocuments && document.kind !== 'Other';
const plainOf = ({ _id, org, at, status }) => defined({ _id, org, at, status });

export const STEPS = {
  rewrite,
  repeat,
  staleCopies,

  insert(world, { path, kind: wanted, rows, explicit }) {
    const { model, models, options } = world;
    const kind = models[wanted] ? wanted : 'Item';
    const [sequence] = model.sequencesOf(kind);
    const isBulk = /^(insertMany|bulk)/.test(path);
    const takesLines = hasLines(world, { kind }) && !/pipeline|filter/.test(path);
    const documents = rows.map(({ lines, bringsValue, isOldText, ...row }, index) => ({
      ...row,
      kind,
      _id: world.nextId(),
      lines: takesLines ? lines.map((status) => ({ status })) : undefined,
      own: bringsValue && model.top + 30 * (index + 1),
      bringsOldText: bringsValue && isOldText && options.alsoRead,
    }));
    const data = documents.map((document) => {
      const own = document.bringsOldText
        ? { no: model.oldValueAt(sequence, document, document.own) }
        : document.own && model.outputsAt(sequence, document, document.own);
      return defined({
        ...plainOf(document),
        title: 'new',
        lines: document.lines?.map((line) => ({ ...line })),
        no: own ? own.no : undefined,
        // A function's values can't be read back.
        seq: own && typeof sequence.format === 'function' ? own.seq : undefined,
        __t: kind === 'Kind' && /lean|skipValidation|replaceOne/.test(path) ? kind : undefined,
      });
    });
    const mustReserve = options.collation && /^bulkWrite, (update|replace)/.test(path);
    const groups = (items) => (isBulk ? [items] : items.map((item) => [item]));
    return {
      async call() {
        for (const group of groups(data))
          await world.write((session) =>
            INSERT_PATHS[path](
              models[kind],
              group.map((one) => ({ ...one })),
              { ...session, explicit },
            ),
          );
      },
      expects: () =>
        groups(documents).forEach((group) => model.insert(group, { mustReserve, explicit })),
    };
  },

  insertNatively({ model, models, ...world }, row) {
    const document = { ...row, kind: 'Item', _id: world.nextId() };
    return {
      call: async () => void (await models.Item.collection.insertOne(plainOf(document))),
      expects: () => void model.documents.push(document),
    };
  },

  /** An earlier system stores a value. It moves no counter, so only seeding can find it. */
  insertOld({ model, models, options, nextId }, { org, at, status, issuedAt, periodIn }) {
    if (!options.alsoRead) return;
    // Such a document counts for two scopes, the default and null. The model gives each one scope.
    if (options.scopeDefault && org === undefined) return;
    const sequences = model.sequencesOf('Item');
    const document = { org, at, status, kind: 'Item', _id: nextId() };
    const showsPeriod = periodIn === 'the text';
    // Where `period` is the scope of `ref`, backfill would move that number by filling it.
    const hasPeriodField =
      options.periodField &&
      (periodIn === 'periodField' || sequences.some(({ scope }) => scope === 'period'));
    model.putOld({ sequence: sequences[0], document }, model.top + 30, {
      at: showsPeriod || (hasPeriodField && !options.settings) ? issuedAt : at,
      showsPeriod,
    });
    document.issued.no.isNative = true;
    delete document.seq;
    if (!hasPeriodField) delete document.period;
    const data = defined({ ...plainOf(document), no: document.no, period: document.period });
    return {
      call: async () => void (await models.Item.collection.insertOne(data)),
      expects: () => void model.documents.push(document),
    };
  },

  edit(world, { nth, change, isProjected, inBulk }) {
    const { model } = world;
    const document = pick(world, nth);
    if (!document || (change === 'add a line' && !hasLines(world, document))) return;
    const projection = isProjected
      ? { note: 'note', issue: 'status', 'add a line': 'lines' }[change]
      : undefined;
    const note = `edit ${world.nextId()}`;
    const CHANGES = {
      note: [(doc) => doc.set({ note }), () => {}],
      issue: [
        (doc) =>
          [doc.set({ note }), ...(doc.lines ?? [])].forEach((one) => one.set({ status: 'issued' })),
        () =>
          [document, ...((!projection && document.lines) || [])].forEach(
            (one) => (one.status = 'issued'),
          ),
      ],
      'add a line': [
        (doc) =>
          doc.lines
            ? doc.lines.push({ status: 'issued' })
            : doc.set({ lines: [{ status: 'issued' }] }),
        () => (document.lines ??= [])[document.lines.push({ status: 'issued' }) - 1],
      ],
    };
    const Model = baseOf(world, document);
    return {
      call: () =>
        world.write(async (session) => {
          const doc = await Model.findById(document._id, projection);
          CHANGES[change][0](doc);
          await (inBulk ? Model.bulkSave([doc], session) : doc.save(session));
        }),
      expects: () =>
        model.save(document, {
          newLine: CHANGES[change][1](),
          hasLines: !projection || projection === 'lines',
        }),
    };
  },

  update(world, { nth, change, method }) {
    const { model, options } = world;
    const document = pick(world, nth);
    if (!document || (change === 'push' && !hasLines(world, document))) return;
    const Model = baseOf(world, document);
    const isMany = method === 'updateMany' && change === 'issue';
    const filter = isMany ? { status: 'draft' } : { _id: document._id };
    const update = {
      note: { note: `update ${world.nextId()}` },
      issue: { status: 'issued' },
      push: { $push: { lines: { status: 'issued' } } },
    }[change];
    const send = (session) => {
      if (change === 'replace')
        return world.models[document.kind].replaceOne(
          filter,
          { ...plainOf(document), note: 'replaced' },
          session,
        );
      return method === 'bulkWrite'
        ? Model.bulkWrite([{ updateOne: { filter, update } }], session)
        : Model[method](filter, update, session);
    };
    return {
      call: () => world.write(send),
      expects() {
        if (
          change === 'push' &&
          !options.withoutUpdates &&
          ['updateMany', 'bulkWrite'].includes(method)
        )
          throw new Refusal('UNSUPPORTED');
        const matched = isMany
          ? model.documents.filter((one) => baseOf(world, one) === Model && one.status === 'draft')
          : [document];
        const newLine = change === 'push' ? { status: 'issued' } : undefined;
        if (newLine) (document.lines ??= []).push(newLine);
        if (change === 'replace') {
          delete document.lines;
          delete document.approval;
        }
        if (change === 'issue') for (const one of matched) one.status = 'issued';
        model.update(matched, { newLine });
      },
    };
  },

  delete(world, { nth }) {
    const document = pick(world, nth);
    if (!document) return;
    return {
      call: async () => void (await baseOf(world, document).deleteOne({ _id: document._id })),
      expects: () => void world.model.documents.splice(world.model.documents.indexOf(document), 1),
    };
  },

  changeSettings({ model, options }, { org, nth }) {
    // A new calendar would place some numbers by their text, and others by the edited date.
    if (!options.settings || model.hasEditedDates() || model.hasOldPeriods()) return;
    const choices = tenantSettings(options);
    const tenant = model.scopeOf(model.sequencesOf('Item')[0], { org });
    return {
      call: () => {},
      expects: () => model.changeSettings(tenant, choices[nth % choices.length]),
    };
  },

  changeStart({ model, options }, { org, position, spelling }) {
    if (!options.tenantStart) return;
    const [sequence] = model.sequencesOf('Item');
    const start = spellStart(model.numberAt(sequence, position), spelling);
    return {
      call: () => {},
      expects: () => model.changeStart(sequence, model.scopeOf(sequence, { org }), start),
    };
  },

  dropCounters({ model, models, options, sequenceOf, counters }) {
    const handles = ['Item', ...(models.Kind ? ['Kind'] : [])].flatMap((kind) =>
      model.sequencesOf(kind).map((sequence) => sequenceOf(models[kind], pathOf(sequence))),
    );
    return {
      async call() {
        // This process holds blocks, which only the handle drops.
        for (const handle of options.cache ? handles : [])
          for (const { scope, period } of await all(handle.list()))
            await handle.remove({ scope, period });
        await counters.deleteMany({});
      },
      expects: () => model.dropCounters(),
    };
  },

  handle(world, { method, org = null, at, status, inLines }) {
    const { model, options } = world;
    const [sequence, handle] = handleOf(world, inLines);
    const place = { org, at, status };
    const scope = sequence.scope ? { [sequence.inLines ? '$parent.org' : 'org']: org } : {};
    const where = { scope, date: at };
    const ahead = model.top + 15;
    const withDoc = options.format === 'function of doc' ? { ...where, doc: { status } } : where;
    const period = model.periodAt(sequence, place);
    const isRefused = model.refusesRestart(sequence, place);
    const mayRestart = options.tenantStart && model.allowsRestart(sequence, place);
    if (method === 'restart at the start' && !isRefused && !mayRestart) return;
    if (method === 'parse' && !options.alsoRead) return;
    return {
      next: {
        call: () =>
          options.gapless
            ? handle.transaction((session) => handle.next({ ...withDoc, session }), where)
            : handle.next(withDoc),
        expects: (observed) =>
          model.valueAt(sequence, place, model.draw(sequence, place, observed)),
      },
      peek: {
        call: () => handle.peek(withDoc),
        expects: (observed) =>
          model.valueAt(sequence, place, model.nextPosition(sequence, place, observed)),
      },
      parse: {
        call: () => handle.parse(model.oldValueAt(sequence, place, ahead), { scope }),
        expects: () => ({ number: model.numberAt(sequence, ahead), period }),
      },
      restart: {
        call: () => handle.restart({ ...where, at: model.numberAt(sequence, ahead) }),
        expects: () => model.loseBlock(sequence, model.raise(sequence, place, ahead - 1)),
      },
      'restart at the start': {
        call: async () => void (await handle.restart(where)),
        expects() {
          if (isRefused) throw new Refusal('INVALID_ARGUMENT');
          model.restart(sequence, place);
        },
      },
      remove: {
        call: async () => void (await handle.remove(where)),
        expects: () => model.remove(sequence, place),
      },
      importCounters: {
        call() {
          return handle.importCounters({
            from: [{ scope, period, last: model.numberAt(sequence, ahead) }],
          });
        },
        expects: () => (
          model.loseBlock(sequence, model.raise(sequence, place, ahead)),
          { imported: 1 }
        ),
      },
    }[method];
  },

  routine(world, { method, inLines }) {
    const { model } = world;
    const [sequence, handle] = handleOf(world, inLines && ['seed', 'audit'].includes(method));
    return {
      seed: { call: () => handle.seed(), expects: () => (model.seed(sequence), { skipped: 0 }) },
      backfill: {
        call: () => handle.backfill(),
        expects: () => ({ numbered: model.backfill(sequence), done: true }),
      },
      audit: { call: () => handle.audit(), expects: () => model.audit(sequence) },
      repair: {
        call: () => handle.repair({ keepOldIn: 'old' }),
        expects: () => (model.seed(sequence), { renumbered: 0 }),
      },
    }[method];
  },
};

function handleOf({ model, models, sequenceOf }, inLines) {
  const sequences = model.sequencesOf('Item');
  const sequence = (inLines && sequences.find((one) => one.inLines)) || sequences[0];
  return [sequence, sequenceOf(models.Item, pathOf(sequence))];
}
