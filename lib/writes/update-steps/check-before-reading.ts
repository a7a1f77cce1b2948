/**
 * The first look at an update or a replacement, before anything is read. What can be settled
 * without the stored document is settled here. `match-plan.ts` does the rest.
 * With the sequence `no` and default options:
 *
 *     updateOne  { title: 'a' }             names no number, and is sent as it is
 *     updateOne  { title: 'a', no: null }   loses the blank, and is sent
 *     updateOne  { no: 7 }                  needs its match, since 7 may be the stored value
 *     updateMany { no: 7 }                  is refused, since its matches are not read
 */
import { sequenceError, SequenceError } from '../../errors';
import { type Output, type Sequence } from '../../model/sequence';
import { modelForData } from '../../model/sequences';
import { lacksNumber } from '../../numbering/decide';
import { bringsOwnValue } from '../../numbering/explicit';
import { pathOfInput, valueIn, type Slot } from '../../numbering/slot';
import { slotsOf } from '../../numbering/walk';
import type { AnyModel } from '../../seams/types';
import { deleteValueAt, isContainer, valueAt } from '../../support/paths';
import { EditableUpdate, type Change } from '../../syntax/editable-update';
import { baseOf } from '../../syntax/filters';
import type { PathValue } from '../../syntax/update-values';
import { requireOwnTransaction } from '../../transactions/required';
import { isBlank } from '../../values/values';
import { helperRefusal, refusalOf, rulesFor } from '../common/apply-rule';
import type { DriverCall } from '../common/call';
import { helperOutcomeOf, outcomeOf, type Given } from '../common/rule';
import { isPosition } from '../common/stored-slots';
import type { Needs, QueryWrite, Replacement } from './query-write';
import { changesAt, mayReachNumbers, reachOf, type Edited } from './touched-numbers';

export interface Setting {
  /** The plugin can't tell which documents it will change, as in `updateMany`. */
  readonly isBlind: boolean;
  readonly isInBulk: boolean;
}

/** Refuses the write, or gives it without what the table ignores, and with what it still needs. */
export function screen(call: DriverCall, write: QueryWrite, setting: Setting): QueryWrite {
  try {
    if (write.replacement) return screenReplacement(call, write, write.replacement, setting);
    if (!write.update || !mayReachNumbers(call.model, write.update)) return write;
    return new Screening(call, write, setting).run();
  } catch (error) {
    if (!write.upsert || !setting.isBlind || !(error instanceof SequenceError)) throw error;
    // An upsert that matches nothing inserts one document, and that can be numbered.
    const one = screen(call, { ...write, many: false }, { isBlind: false, isInBulk: false });
    return { ...one, many: write.many, needs: { ...one.needs!, match: true, refusal: error } };
  }
}

function screenReplacement(
  call: DriverCall,
  write: QueryWrite,
  { body }: Replacement,
  { isBlind }: Setting,
): QueryWrite {
  const needs = noNeeds();
  for (const slot of slotsOf({ model: modelForData(call.model, body), data: body })) {
    const { sequence, position } = slot;
    const given = sequence.outputs.filter(({ leaf }) => !isBlank(valueAt(body, leaf)));
    if (position.length > 0) needs.match = true;
    if (position.length > 0 || sequence.path === '_id' || given.length === 0) continue;
    if (!isBlind) {
      needs.match = true;
      continue;
    }
    // Unless it changes, the replacement carries the stored value over.
    const rules = rulesFor(sequence, call);
    const outcome = isBlank(valueIn(slot)) ? undefined : outcomeOf('another value', rules);
    if (outcome === 'refused') throw refusalOf('another value', sequence, valueIn(slot));
    if (!outcome && rules.explicit !== 'overwrite') throw helperRefusal(sequence, given[0]);
    if (outcome === 'changes' && given.length < sequence.outputs.length)
      throw lacksHelpers(sequence);
    if (outcome === 'changes') needs.keptValues = needs.changesUnread = true;
    if (outcome === 'stays' && rules.explicit === 'overwrite') needs.overwritten.push(sequence);
    // Under 'keep', an immutable number is not carried.
    if (outcome === 'stays' && rules.explicit !== 'overwrite') needs.match = true;
  }
  return { ...write, needs };
}

class Screening {
  readonly #update: EditableUpdate;
  readonly #needs = noNeeds();
  readonly #unsets: PathValue[] = [];

  constructor(
    private readonly call: DriverCall,
    private readonly write: QueryWrite,
    private readonly setting: Setting,
  ) {
    this.#update = new EditableUpdate(write.update!);
  }

  run(): QueryWrite {
    const { call, write } = this;
    const { edited, written, computed } = reachOf(modelsMatchedBy(call.model, write), this.#update);
    for (const one of edited) this.#screenEdited(one);
    for (const { slot, change } of written) this.#screenWritten(slot, change);
    for (const sequence of computed) {
      const outcome = outcomeOf('another value', rulesFor(sequence, call));
      if (outcome === 'refused') throw refusalOf('another value', sequence);
      if (outcome === 'stays') throw computesAround(sequence);
    }
    return { ...write, update: this.#update.finish(this.#unsets), needs: this.#needs };
  }

  #screenEdited(edited: Edited): void {
    const { sequence, position } = edited;
    const { when, updates } = sequence.definition;
    if (when && updates && position.length > 0) this.#needs.subdocumentDrafts.push(sequence);
    const isNamed = sequence.outputs.map((output) => {
      const changes = edited.changesOf(output);
      const blanks = changes.filter(
        (change) =>
          change.kind === 'set' && edited.isDirect(change, output) && isBlank(change.value),
      );
      for (const change of blanks) change.remove();
      return changes.length > blanks.length;
    });
    if (!isNamed.includes(true)) return;
    if (this.setting.isBlind || edited.isOpaque) this.#settleUnread(edited);
    else this.#needs.match = true;
  }

  /** Applies the table to whatever number the documents have. */
  #settleUnread(edited: Edited): void {
    const { sequence } = edited;
    const rules = rulesFor(sequence, this.call);
    const given = this.#givenTo(edited);
    const outcome = outcomeOf(given, { ...rules, when: sequence.definition.when && false });
    if (given === 'move' && outcome !== 'stays')
      throw needsOne(sequence, `unsets "${sequence.path}" and may change its scope or period`);
    if (outcome === 'refused') throw refusalOf(given, sequence);
    if (outcome === 'stays') return this.#leaveStored(edited, given);
    this.#needs.changesUnread = true;
    if (outcome === 'changes') {
      const isWhole = sequence.outputs.every((output) => givesValue(edited, output));
      if (!isWhole) throw lacksHelpers(sequence);
      this.#needs.keptValues ||= !edited.isOpaque;
    } else if (sequence.definition.when) {
      throw needsOne(sequence, `unsets "${sequence.path}", which stays where "when" is true`);
    } else {
      for (const output of sequence.outputs) this.#unsets.push([edited.pathOf(output), undefined]);
    }
  }

  #givenTo(edited: Edited): Given {
    const { sequence, position } = edited;
    const [field] = sequence.outputs;
    if (givesValue(edited, field)) return 'another value';
    if (!edited.unsetsField) return 'nothing';
    const mayMove = sequence.inputs.some((input) =>
      changesAt(this.#update, pathOfInput(position, input)).some(
        ({ kind, value }) => input !== sequence.date || kind === 'computed' || !isBlank(value),
      ),
    );
    return mayMove ? 'move' : 'unset alone';
  }

  #leaveStored(edited: Edited, given: Given): void {
    const { sequence } = edited;
    const { explicit } = rulesFor(sequence, this.call);
    for (const output of sequence.outputs) {
      const isHelperAlone = given !== 'another value' && givesValue(edited, output);
      if (isHelperAlone && helperOutcomeOf(explicit, false) === 'refused')
        throw helperRefusal(sequence, output);
      for (const change of edited.changesOf(output)) {
        if (edited.isDirect(change, output)) {
          change.remove();
        } else if (edited.isOpaque) {
          throw computesAround(sequence);
        } else {
          if (isContainer(change.value))
            deleteValueAt(change.value, edited.pathOf(output).slice(change.path.length));
          this.#mayErase(sequence);
        }
      }
    }
    if (given === 'another value' && explicit === 'overwrite' && edited.position.length === 0)
      this.#needs.overwritten.push(sequence);
  }

  #screenWritten(slot: Slot, change: Change): void {
    const { call, write, setting } = this;
    const { sequence, position } = slot;
    const { explicit, isImmutable } = rulesFor(sequence, call);
    const isAdded = change.kind !== 'set';
    const isKept = explicit === 'keep' && !isBlank(valueIn(slot)) && (isAdded || !isImmutable);
    const item = valueAt(change.value, [position[change.path.length]]);
    if (change.kind === 'add to set' && !isKept && valueAt(item, ['_id']) === undefined) {
      throw unsupported(
        sequence,
        "$addToSet can't tell whether a subdocument without an _id is there already, once that has a number. Use { $push: … }.",
      );
    }
    if (isAdded) this.#needs.addsTo.push(change.path);
    if (!write.many && !(isAdded && setting.isInBulk)) {
      if (isAdded) requireOwnTransaction(sequence, call);
      this.#needs.match = true;
    } else if (isKept) {
      if (sequence.outputs.some(({ leaf }) => isBlank(valueAt(slot.container, leaf))))
        throw lacksHelpers(sequence);
      this.#needs.keptValues = true;
    } else if (!isBlank(valueIn(slot))) {
      throw explicit === 'reject'
        ? bringsOwnValue(sequence, valueIn(slot))
        : needsOwnNumbers(sequence);
    } else if (sequence.definition.updates && lacksNumber(slot)) {
      throw needsOwnNumbers(sequence);
    } else if (!isAdded) {
      if (position.some(isPosition) && valueAt(slot.container, ['_id']) === undefined) return;
      this.#mayErase(sequence);
    }
  }

  #mayErase(sequence: Sequence): void {
    this.#needs.match = true;
    this.#needs.mayErase.push(sequence);
  }
}

function noNeeds(): Needs {
  return {
    match: false,
    changesUnread: false,
    keptValues: false,
    mayErase: [],
    overwritten: [],
    subdocumentDrafts: [],
    addsTo: [],
  };
}

/** Through a base model, a write can meet any discriminator's documents, unless its filter names one. */
function modelsMatchedBy(model: AnyModel, { filter }: QueryWrite): AnyModel[] {
  if (!model.discriminators) return [model];
  const named = modelForData(model, baseOf(filter));
  return named === model ? [model, ...Object.values(model.discriminators)] : [named];
}

function givesValue(edited: Edited, output: Output): boolean {
  return edited
    .changesOf(output)
    .some(
      (change) =>
        edited.computes(change, output) ||
        !isBlank(valueAt(change.value, edited.pathOf(output).slice(change.path.length))),
    );
}

function unsupported({ name }: Sequence, problem: string): SequenceError {
  return sequenceError('UNSUPPORTED', name, problem);
}

/** `does` completes "this write …". */
export function needsOne(sequence: Sequence, does: string): SequenceError {
  return unsupported(
    sequence,
    `this write ${does}, and the plugin can't tell which documents or subdocuments it will change. Nothing was written. ` +
      `Send ${sequence.model.modelName}.updateOne({ _id }, update) for each, or load each and save() it.`,
  );
}

export function needsOwnNumbers(sequence: Sequence): SequenceError {
  return needsOne(sequence, `must give each subdocument its own "${sequence.path}"`);
}

function lacksHelpers(sequence: Sequence): SequenceError {
  const helpers = sequence.outputs.slice(1).map(({ path }) => `"${path}"`);
  return needsOne(sequence, `changes "${sequence.path}" without ${helpers.join(' and ')}`);
}

function computesAround(sequence: Sequence): SequenceError {
  return unsupported(
    sequence,
    `only the server knows what this update makes of the object around "${sequence.path}", so the number could be lost. ` +
      'Nothing was written. Set the paths inside that object one by one, or load the document and save() it.',
  );
}
