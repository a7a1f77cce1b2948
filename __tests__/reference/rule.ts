// What a write does to one stored number, from docs/explicit.md: the number and its scope stay,
// unless the call passes `explicit` or `renumber`.
//
// An outcome is an error code, or one of these:
// - 'stays': the field is as it was.
// - 'is carried': the number goes along into another scope.
// - 'draws': the place gets a generated number, or none while `when` is false.
// - 'changes': the write's own value is stored.
// - 'goes': the number is removed.
// - 'unspecified': the manual allows more than one result, so the write is not sent.

export const pathOf = ({ field, inLines }) => (inLines ? `lines.${field}` : field);

export const isErrorCode = (outcome) => /^[A-Z]/.test(outcome);

/** What the call's `renumber` means for one sequence: true, false or undefined. */
function renumberFor(sequence, renumber) {
  if (renumber === undefined || typeof renumber === 'boolean') return renumber;
  return [renumber].flat().includes(pathOf(sequence));
}

/** What the written `values` are to the number that `holder` has. */
function giftOf({ sequence, holder }, values) {
  if (sequence.field !== 'no') return 'nothing';
  if (values.no && values.no !== holder.no) return 'another value';
  if (values.seq && values.seq !== holder.seq) return 'another numberField';
  return 'no' in values && values.no === undefined ? 'an unset' : 'nothing';
}

/**
 * `write` has the call's options, the kind of call, and `inputs`, the scope and date that it gives.
 * `values` is what it gives this place. `after` is the place as the write would leave it.
 */
export function outcomeOf(model, place, after, values, write) {
  const { sequence, document, holder } = place;
  const renumber = renumberFor(sequence, write.renumber);
  const explicit = write.explicit ?? sequence.explicit;
  const gift = giftOf(place, values);
  const facts = {
    gift,
    explicit,
    givesScope: sequence.scope in write.inputs,
    changesScope: model.scopeOf(sequence, document) !== model.scopeOf(sequence, after.document),
  };

  if (!holder.issued?.[sequence.field]) return withoutNumber(after, facts, renumber, write);
  if (sequence.inLines && !sequence.updates && write.isUpdate)
    return facts.changesScope ? 'is carried' : 'stays';
  if (renumber) return whenRenumbering(model, place, after, facts, write);

  // 'keep' may fill an empty `numberField`, as that of an old value.
  if (gift === 'another numberField' && !holder.seq && explicit === 'keep') return 'unspecified';
  if (gift === 'another value' && explicit === 'keep') return 'changes';
  const isValueRefused = gift.startsWith('another') && explicit !== 'overwrite';
  const isScopeRefused = facts.changesScope && renumber === undefined;
  if (isValueRefused && isScopeRefused) return 'EXPLICIT_VALUE|SCOPE_CHANGED';
  if (isValueRefused) return 'EXPLICIT_VALUE';
  if (isScopeRefused) return 'SCOPE_CHANGED';
  if (facts.changesScope) return 'is carried';

  if (!asksToRemove(facts, write)) return 'stays';
  if (sequence.when && write.isBlind) return 'UNSUPPORTED';
  return sequence.when?.(after.holder) ? 'stays' : 'goes';
}

function asksToRemove({ gift, explicit, givesScope }, write) {
  if (gift !== 'an unset' || write.isWhole || givesScope || write.inputs.at) return false;
  // On a document, the plugin's own 'keep' is not enough.
  return (write.isSave ? write.explicit : explicit) === 'keep';
}

function withoutNumber({ sequence }, facts, renumber, write) {
  const { gift, explicit } = facts;
  if (gift === 'another numberField') return 'unspecified';
  // The value is ignored, but the manual doesn't say whether an old document then gets a number.
  if (renumber) return gift === 'another value' && !sequence.when ? 'unspecified' : 'stays';
  if (sequence.when && write.isBlind && asksToRemove(facts, write)) return 'UNSUPPORTED';
  if (gift !== 'another value') return 'stays';
  if (explicit === 'reject') return 'EXPLICIT_VALUE';
  if (explicit === 'keep') return 'changes';
  return sequence.when ? 'stays' : 'draws';
}

function whenRenumbering(model, place, after, { givesScope, changesScope }, write) {
  const { sequence, document } = place;
  const { at } = write.inputs;
  if (!changesScope) {
    if (at === null || (!at && !givesScope)) return 'stays';
    if (model.keyOf(sequence, after.document) === model.keyOfNumber(place)) return 'stays';
    // An earlier write took the date out of the number's period. Only an update query that gives
    // that date again plainly asks for its counter.
    const repeatsDate = !at || Number(at) === Number(document.at);
    if (repeatsDate && (!at || write.isSave || sequence.inLines)) return 'unspecified';
  }
  if (write.isBlind || (sequence.inLines && !write.isSave)) return 'UNSUPPORTED';
  return 'draws';
}
