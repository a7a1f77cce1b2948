// The step that writes a blank, another value or an unset into a stored document or its first line.
import { Types } from 'mongoose';
import { BLIND_PATHS, EDIT_PATHS, REPLACE_PATHS, SAVE_PATHS } from '../support/edit-paths';
import { Refusal } from './model';

export const GIFTS = [
  'null',
  "''",
  'the stored value',
  'another value',
  'another value',
  'another numberField',
  'an unset',
  'an unset and the scope',
  'an unset and another scope',
  'an unset and a date',
];

export const REWRITE_PATHS = {
  ...EDIT_PATHS,
  /** `change` is of the first line. */
  async 'the whole array'(Model, _id, change, options) {
    const { lines } = await Model.collection.findOne({ _id });
    for (const [path, value] of Object.entries(change))
      lines[0][path.replace('lines.0.', '')] = value;
    return Model.updateOne({ _id }, { lines }, options);
  },
};

/** The paths to write, and what the manual calls that. Nothing where the gift doesn't apply. */
function changeFor({ model, options }, place, { gives, at }, position, isBlind) {
  const { sequence, document, holder } = place;
  const isNumbered = Boolean(holder.issued?.no);
  const unset = { no: undefined };
  // Other numbers would move with the document, and might be taken there.
  const canMove = isNumbered && !options.subdocuments && !options.secondSequence;
  const beside = (inputs, isInput) => {
    const isOther =
      model.keyOf(sequence, { ...document, ...inputs }) !== model.keyOf(sequence, document);
    return [
      { ...unset, ...inputs },
      !isInput ? 'an unset' : isOther ? 'a move' : 'an unset in place',
    ];
  };
  const { no, seq, period } = model.outputsAt(sequence, document, position);
  const helpers = isBlind
    ? { seq, period }
    : { seq: typeof sequence.format === 'function' ? seq : undefined };
  const defined = Object.entries(helpers).filter(([, value]) => value !== undefined);
  return {
    null: [{ no: null }, 'nothing'],
    "''": [{ no: '' }, 'nothing'],
    'the stored value': isNumbered && !isBlind && [{ no: holder.no }, 'nothing'],
    'another value': [{ no, ...Object.fromEntries(defined) }, 'another value'],
    'another numberField': isNumbered && seq !== undefined && [{ seq }, 'another numberField'],
    'an unset': [unset, 'an unset'],
    'an unset and the scope':
      canMove && document.org && beside({ org: document.org }, sequence.scope),
    'an unset and another scope': canMove && beside({ org: 'bolt' }, sequence.scope),
    // After a change of settings, only the text tells which period a number is of.
    'an unset and a date': canMove && !sequence.settings && beside({ at }, true),
  }[gives];
}

export function rewrite(world, step) {
  const { model, models, options } = world;
  const { nth, path, explicit } = step;
  const document = model.documents[nth % model.documents.length];
  const inLine = step.inLine || path === 'the whole array';
  const [isBlind, isSave] = [path in BLIND_PATHS, path in SAVE_PATHS || path === 'overwrite'];
  const isWhole = path in REPLACE_PATHS || path === 'the whole array';
  const place =
    document &&
    model.places([document]).find(({ sequence }) => Boolean(sequence.inLines) === inLine);
  if (!place) return;
  const isLeftAlone = options.withoutUpdates && !isSave && !(path in REPLACE_PATHS);
  if (inLine && (isBlind || isLeftAlone || path === 'a pipeline')) return;

  const { sequence, holder } = place;
  const position = model.top + 30;
  const [change, gift] = changeFor(world, place, step, position, isBlind) || [];
  if (!change) return;
  const inputs = Object.fromEntries(
    Object.entries(change).filter(([key]) => key === 'org' || key === 'at'),
  );
  // Writing a document whole can't unset its number.
  const given = isWhole && 'no' in change && change.no === undefined ? 'nothing' : gift;
  const lacksPeriod = isBlind && sequence.periodField && !('period' in change);
  const outcome = model.outcomeOf(place, given, holder, { explicit, isBlind });
  const isRefused = /^[A-Z]/.test(outcome) || (outcome === 'changes' && lacksPeriod);
  // A number that stays while its document moves may be taken there.
  if (gift === 'a move' && outcome === 'stays') return;

  const paths = Object.entries(change).map(([key, value]) => [
    inLine ? `lines.0.${key}` : key,
    value,
  ]);
  const note = inLine ? {} : { note: `rewrite ${world.nextId()}` };
  return {
    call: async () => {
      // A lean insert stores lines without an _id, and then only its number tells a line from a new one.
      if (inLine && isWhole && step.gives !== 'the stored value')
        await models[document.kind].collection.updateOne(
          { _id: document._id, 'lines.0._id': null },
          { $set: { 'lines.0._id': new Types.ObjectId() } },
        );
      await world.write((session) =>
        REWRITE_PATHS[path](
          models[document.kind],
          document._id,
          { ...Object.fromEntries(paths), ...note },
          { ...session, explicit },
        ),
      );
    },
    expects() {
      if (isRefused) throw new Refusal(outcome === 'changes' ? 'UNSUPPORTED' : outcome);
      Object.assign(document, inputs);
      model.apply(outcome, place, position);
      // Lines that are written whole are numbered as new ones are.
      // But overwrite() is a save, which leaves an old line as it is.
      const isWritten = (one) => path !== 'overwrite' || model.observed(one) !== undefined;
      const lines = model.places([document]).filter((one) => one.sequence.inLines);
      if (isWhole) model.numberDue(lines.filter(isWritten));
      if (isSave) model.save(document);
      else model.update([document], { editsLines: inLine && !isWhole });
    },
  };
}
