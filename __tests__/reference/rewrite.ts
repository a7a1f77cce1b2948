// The step that sends a request to a stored document. It may give the number of the document or of
// its first line, the scope, the date and the status, with `explicit` and `renumber`.
import fc from 'fast-check';
import { Types } from 'mongoose';
import { BLIND_PATHS, EDIT_PATHS, REPLACE_PATHS, SAVE_PATHS } from '../support/edit-paths';
import { Refusal } from './model';
import { isErrorCode, outcomeOf, pathOf } from './rule';

const REWRITE_PATHS = {
  ...EDIT_PATHS,
  async 'the whole array'(Model, _id, change, options) {
    const { lines } = await Model.collection.findOne({ _id });
    const ofDocument = {};
    for (const [path, value] of Object.entries(change)) {
      if (path.startsWith('lines.0.')) lines[0][path.replace('lines.0.', '')] = value;
      else ofDocument[path] = value;
    }
    return EDIT_PATHS.updateOne(Model, _id, { ...ofDocument, lines }, options);
  },
};

const leftOut = (count) => Array(count).fill('nothing');

/** The parts of a request. `anyDate` draws the dates that documents have. */
export const requestParts = (anyDate) => ({
  path: fc.constantFrom(...Object.keys(REWRITE_PATHS)),
  inLine: fc.constantFrom(false, false, true),
  number: fc.constantFrom(
    ...leftOut(2),
    ...['null', "''", 'an unset', 'an unset', 'the stored value', 'the stored value'],
    ...['another value', 'another value', 'another numberField'],
  ),
  scope: fc.constantFrom(
    ...leftOut(5),
    ...['the same', 'in capitals', 'an unset', 'bolt', 'bolt', 'core', 'acme', 'main'],
  ),
  date: fc.oneof(fc.constant('nothing'), fc.constantFrom(...leftOut(2), null), anyDate),
  status: fc.constantFrom(...leftOut(4), 'issued', 'draft'),
  renumber: fc.constantFrom(
    ...[undefined, undefined, undefined, true, true, false, false],
    ...['the first field', 'the last field', 'a list of one', 'a list of all'],
  ),
});

function renumberOption(renumber, sequences) {
  const fields = sequences.map(pathOf);
  const named = {
    'the first field': fields[0],
    'the last field': fields.at(-1),
    'a list of one': [fields[0]],
    'a list of all': fields,
  };
  return named[renumber] ?? renumber;
}

/** The scope and the date that the request names. Undefined unsets a path. */
function inputsFor({ scope, date }, { org }) {
  const spelt = { 'the same': org, 'in capitals': org && org.toUpperCase(), 'an unset': undefined };
  return {
    ...(scope !== 'nothing' && { org: scope in spelt ? spelt[scope] : scope }),
    ...(date !== 'nothing' && { at: date }),
  };
}

const defined = (data) =>
  Object.fromEntries(Object.entries(data).filter(([, value]) => value !== undefined));

/** What the request gives the field, its `numberField` and its `periodField`. */
function valuesFor(
  model,
  { sequence, holder },
  target,
  gift,
  { position, status, isBlind, isWhole },
) {
  const { no, seq, period } = model.outputsAt(sequence, target, position, { ...holder, status });
  // The plugin reads the other two from the text where it can.
  const needsSeq = isBlind || typeof sequence.format === 'function';
  const needsPeriod = isBlind || period !== holder.period;
  const stored = { no: holder.no, ...(isWhole && { seq: holder.seq, period: holder.period }) };
  return {
    nothing: {},
    null: { no: null },
    "''": { no: '' },
    'an unset': { no: undefined },
    'the stored value': defined(stored),
    'another value': defined({ no, ...(needsSeq && { seq }), ...(needsPeriod && { period }) }),
    'another numberField': defined({ seq }),
  }[gift];
}

export function rewrite(world, step) {
  const { model, options } = world;
  const { nth, path, explicit } = step;
  world.lastRequest = undefined;
  const document = model.documents[nth % model.documents.length];
  if (!document) return;

  const isReplacement = path in REPLACE_PATHS;
  const isSave = path in SAVE_PATHS || path === 'overwrite';
  const kindOfCall = {
    isSave,
    isReplacement,
    isUpdate: !isSave && !isReplacement,
    isBlind: path in BLIND_PATHS,
    isWhole: isReplacement || path === 'the whole array',
  };
  const places = model.places([document]);
  const isLeftAlone = options.withoutUpdates && kindOfCall.isUpdate;
  const reachesLines = !kindOfCall.isBlind && !isLeftAlone && path !== 'a pipeline';
  const line = reachesLines && places.find(({ sequence }) => sequence.inLines);
  if (path === 'the whole array' && !line) return;
  const place = ((step.inLine || path === 'the whole array') && line) || places[0];

  const inputs = inputsFor(step, document);
  const target = { ...document, ...inputs, at: inputs.at ?? document.at };
  const position = model.top + 30;
  const status = step.status === 'nothing' ? place.holder.status : step.status;
  const values = valuesFor(model, place, target, step.number, { position, status, ...kindOfCall });
  if (step.status !== 'nothing') values.status = status;
  const renumber = renumberOption(step.renumber, model.sequencesOf(document.kind));
  world.lastRequest = { path, place, values, inputs, position, explicit, renumber, ...kindOfCall };
  return send(world, world.lastRequest);
}

/** The client got no answer, and sends the same request again. */
export function repeat(world) {
  return world.lastRequest && send(world, world.lastRequest);
}

/** Each place of the document, with its outcome and with what the request leaves of it. */
function verdictsFor(model, request) {
  const { document, holder: written } = request.place;
  const { org, at } = document;
  // A replacement gives the scope and the date even where it only repeats them.
  const inputs = { ...(request.isReplacement && { org, at }), ...request.inputs };
  return model.places([document]).map((place) => {
    const values = place.holder === written ? request.values : {};
    const after = {
      sequence: place.sequence,
      document: { ...document, ...inputs, at: inputs.at ?? at },
      holder: { ...place.holder, status: values.status ?? place.holder.status },
    };
    const outcome = outcomeOf(model, place, after, values, { ...request, inputs });
    const lacksPeriod = request.isBlind && place.sequence.periodField && !values.period;
    return {
      place,
      after,
      outcome: outcome === 'changes' && lacksPeriod ? 'UNSUPPORTED' : outcome,
    };
  });
}

/** Whether the write leads to a state that the reference model doesn't describe. */
function leavesTheModel(model, { place, after, outcome }, request) {
  const { sequence, document, holder } = place;
  const issued = holder.issued?.[sequence.field];
  // A write counts an unset path for its default, but the index and the routines take it for null.
  const unsetsScope = 'org' in request.inputs && request.inputs.org === undefined;
  if (sequence.scopeDefault && unsetsScope) return true;
  // The clock would give the period.
  if (request.inputs.at === null) return !issued || outcome !== 'stays';
  // `period` is the scope of `ref`, and here the plugin changes it, not the caller.
  const isScopeOfRef = model.sequencesOf(document.kind).some(({ scope }) => scope === 'period');
  if (isScopeOfRef && document.ref && holder === document && sequence.field === 'no') {
    const { period } = model.outputsAt(sequence, after.document, 1);
    const isRewritten = outcome === 'draws' || outcome === 'changes';
    const becomesDraft = outcome === 'draws' && sequence.when?.(after.holder) === false;
    if (outcome === 'goes' || becomesDraft || (isRewritten && period !== holder.period))
      return true;
  }
  if (!issued) return false;
  // After a change of settings, only the text tells which period a number is of.
  const namesSeries = Object.keys(request.inputs).length > 0 || request.renumber;
  if (namesSeries && !model.hasSettingsOf(issued, sequence, document)) return true;
  // Such a value is placed by `dateField`, so it may follow the date into another period.
  const followsDate = issued.isOld && !issued.showsPeriod && !holder.period;
  if (followsDate && 'at' in request.inputs && outcome !== 'draws') return true;
  if (outcome !== 'is carried') return false;
  if (!model.hasSettingsOf(issued, sequence, after.document)) return true;
  // The number may be taken in the other scope.
  const key = model.keyOfNumber({ sequence, document: after.document, holder });
  return model.positionsIn(key).includes(issued.position);
}

function send(world, request) {
  const { model, models } = world;
  const { path, values, inputs, explicit, renumber, isSave, isWhole } = request;
  const { document, sequence: written, holder } = request.place;
  const Model = models[document.kind];
  const verdicts = verdictsFor(model, request);
  if (verdicts.some(({ outcome }) => outcome === 'unspecified')) return;
  const codes = verdicts.map(({ outcome }) => outcome).filter(isErrorCode);
  if (codes.length === 0 && verdicts.some((one) => leavesTheModel(model, one, request))) return;

  const prefix = written.inLines ? 'lines.0.' : '';
  const change = {
    ...Object.fromEntries(Object.entries(values).map(([key, value]) => [prefix + key, value])),
    ...inputs,
    note: `rewrite ${world.nextId()}`,
  };
  const carried = verdicts.filter(({ outcome }) => outcome === 'is carried');
  // The manual asks for seed() after an update query has taken a number along.
  const toSeed = new Set(isSave ? [] : carried.map(({ place }) => place.sequence));
  const byId = { _id: document._id };

  return {
    async call() {
      // A lean insert stores lines without an _id, and then only its number tells a line from a new one.
      const isToldByNumber = values.no && values.no === holder.no && !renumber;
      if (written.inLines && isWhole && !isToldByNumber)
        await Model.collection.updateOne(
          { ...byId, 'lines.0._id': null },
          { $set: { 'lines.0._id': new Types.ObjectId() } },
        );
      await world.write((session) =>
        REWRITE_PATHS[path](Model, document._id, change, { ...session, explicit, renumber }),
      );
      for (const sequence of toSeed) await world.sequenceOf(Model, pathOf(sequence)).seed();
      // Later steps need a date.
      if (inputs.at === null) await Model.collection.updateOne(byId, { $set: { at: document.at } });
    },
    expects() {
      for (const { outcome } of verdicts) world.outcomes.add(outcome);
      if (codes.length > 0) throw new Refusal(codes.join('|'));
      Object.assign(document, inputs, { at: inputs.at ?? document.at });
      holder.status = values.status ?? holder.status;
      model.apply(verdicts, request);
      // Lines that are written whole are numbered as new ones are.
      // But overwrite() is a save, which leaves an old line as it is.
      const isWritten = (one) => path !== 'overwrite' || model.observed(one) !== undefined;
      const drawing = verdicts.filter(
        ({ place, outcome }) =>
          outcome === 'draws' || (isWhole && place.sequence.inLines && isWritten(place)),
      );
      const alsoDue = drawing.map(({ place }) => place);
      const editsLines = written.inLines && !isWhole && Object.keys(values).length > 0;
      if (isSave) model.save(document, { alsoDue });
      else model.update([document], { editsLines, alsoDue });
      for (const sequence of toSeed) model.seed(sequence);
    },
  };
}
