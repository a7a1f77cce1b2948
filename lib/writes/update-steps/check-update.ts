/**
 * Checks an update that names a number, a scope path or a date, before anything is read.
 * `check-before-reading.ts` has examples.
 *
 * Each affected number ends in one of four ways. The update is refused. Or the change is taken out
 * of it. Or it gets a check for the server. Or it is marked as one whose match must be read. "The
 * rule" is that of `common/rule.ts`, which says what becomes of a stored number.
 */
import { allSequencesOf } from '../../model/all-sequences';
import { ANY_KEY, type ReadPath, type WrittenPath, type Sequence } from '../../model/sequence';
import { modelForData } from '../../model/sequences';
import { explicitFor, renumberFor } from '../../numbering/call-options';
import { lacksNumber, refuseArrayAround } from '../../numbering/decide';
import { bringsOwnValue, changesCompanion, givesAnotherNumber } from '../../numbering/refusals';
import { fullPathOf, valueIn, type Slot } from '../../numbering/slot';
import type { AnyModel } from '../../seams/types';
import type { Data } from '../../support/data';
import {
  deleteValueAt,
  isContainer,
  setValueAt,
  valueAt,
  type Segments,
} from '../../support/paths';
import { EditableUpdate, valueAfter, type Change } from '../../syntax/editable-update';
import { documentFromFilter, UNKNOWN } from '../../syntax/filters';
import type { PathValue } from '../../syntax/update-values';
import { restartInTransactionIfGapless } from '../../transactions/required';
import { isBlank } from '../../values/values';
import type { DriverCall } from '../common/call';
import { isImmutable, outcomeOf, type Given } from '../common/rule';
import { hasPeriods } from '../common/series-change';
import { isPosition } from '../common/stored-slots';
import { kindKeyOf } from '../common/ways-around';
import { kindChecksFor } from './kind-check';
import { noNeeds, type QueryWrite, type SendingMode } from './query-write';
import { scopeCheckFor, type GivenValue } from './scope-checks';
import { differsFrom } from './server-checks';
import { creationChecksFor, otherPlaceCheckFor } from './subdocument-checks';
import { isLeftAlone, isReplacedBy, numbersTouchedBy, type TouchedNumber } from './touched-numbers';
import {
  addsWithoutId,
  computesAround,
  lacksCompanions,
  needsSingleUpdates,
  needsOwnNumbers,
} from './unread-errors';

/** Collects the needs of one update, and edits a copy of it on the way. */
export class UpdateCheck {
  readonly #update: EditableUpdate;
  readonly #needs = noNeeds();
  readonly #unsets: PathValue[] = [];
  /** The subdocuments that the server would create, should a document lack them. */
  readonly #mayCreate: TouchedNumber[] = [];

  constructor(
    private readonly call: DriverCall,
    private readonly write: QueryWrite,
    update: Data | Data[],
    private readonly mode: SendingMode,
  ) {
    this.#update = new EditableUpdate(update);
  }

  /** Gives the edited write with its needs, or throws if it is refused. */
  run(): QueryWrite {
    const { call, write } = this;
    const models = modelsMatchedBy(call.model, write);
    const { touchedNumbers, wholeSubdocuments, computedSequences } = numbersTouchedBy(
      models,
      this.#update,
    );
    for (const touched of touchedNumbers) this.#checkTouched(touched);
    for (const { slot, change } of wholeSubdocuments) this.#checkWholeSubdocument(slot, change);
    for (const sequence of computedSequences) {
      const outcome = outcomeOf('another value', sequence, call);
      if (outcome === 'refused') throw givesAnotherNumber(sequence);
      if (outcome === 'stays') throw computesAround(sequence);
    }
    for (const sequence of allSequencesOf(models[0])) this.#checkParentPaths(sequence);
    this.#checkKind();
    this.#needs.checks.push(...creationChecksFor(call, write, this.#mayCreate, this.#update));
    return { ...write, update: this.#update.finish(this.#unsets), needs: this.#needs };
  }

  /** Checks a stored document or subdocument, some of whose paths the update changes. */
  #checkTouched(touched: TouchedNumber): void {
    const { sequence, position } = touched;
    const { when, updates } = sequence.definition;
    const needs = this.#needs;
    if (when && updates && position.length > 0 && !needs.mayIssueSubdocumentsOf.includes(sequence))
      needs.mayIssueSubdocumentsOf.push(sequence);
    refuseArraysIn(touched);

    const namesWrittenPath = dropBlanks(touched);
    const willReadMatch =
      namesWrittenPath && !this.mode.matchesAreUnread && !touched.onlyServerKnows;
    const keptNumber = namesWrittenPath && !willReadMatch ? this.#settleUnread(touched) : undefined;
    if (willReadMatch) needs.mustReadMatch = true;

    // A document that gets a computed number under 'keep' may change its scope.
    if (keptNumber !== UNKNOWN) this.#checkOwnPaths(touched, keptNumber);
    // With the match at hand, a value for the field is refused, stored or replaced by a number.
    const bringsValue = willReadMatch && givesValue(touched, sequence.writtenPaths[0]);
    if (!bringsValue) this.#mayCreate.push(touched);
  }

  /**
   * Applies the rule without knowing the stored number. If the write stores a kept value, this
   * gives that value, or `UNKNOWN` if the server computes it.
   */
  #settleUnread(touched: TouchedNumber): unknown {
    const { sequence } = touched;
    const [field] = sequence.writtenPaths;
    const given = givenTo(touched);
    const outcome = outcomeOf(given, sequence, this.call);
    const isWhole = sequence.writtenPaths.every((writtenPath) => givesValue(touched, writtenPath));
    if (outcome === 'stays') {
      this.#leaveStored(touched, given);
    } else if (outcome === 'refused') {
      this.#leaveStored(touched, given, () => givesAnotherNumber(sequence));
    } else if (outcome === 'goes') {
      this.#remove(touched);
    } else if (!isWhole) {
      this.#leaveStored(touched, given, () => lacksCompanions(sequence));
    } else {
      this.#needs.changesUnreadNumbers = true;
      this.#needs.storesKeptValues ||= !touched.onlyServerKnows;
      return valueAfter(touched.changesOf(field), touched.pathOf(field));
    }
    return undefined;
  }

  /** Makes the update unset the number together with its companion paths. */
  #remove(touched: TouchedNumber): void {
    const { sequence } = touched;
    if (sequence.definition.when)
      throw needsSingleUpdates(
        sequence,
        `unsets "${sequence.path}", which stays where "when" is true`,
      );
    this.#needs.changesUnreadNumbers = true;
    for (const writtenPath of sequence.writtenPaths)
      this.#unsets.push([touched.pathOf(writtenPath), undefined]);
  }

  /**
   * Makes sure that the stored number stays, without reading it. A change that the rule ignores is
   * taken out of the update, as `{ no: 7 }` is under 'overwrite'. Any other value gets a check that
   * each match has it already, as `{ no: 7 }` does under 'reject'. `errorIfOther` is given where
   * the field's value must be checked, and makes the error for a match with another number.
   */
  #leaveStored(touched: TouchedNumber, given: Given, errorIfOther?: () => Error): void {
    const { sequence, position } = touched;
    const isOverwriting = explicitFor(sequence, this.call) === 'overwrite';
    const ignoresValues = isOverwriting || (given === 'another value' && !errorIfOther);
    for (const [index, writtenPath] of sequence.writtenPaths.entries()) {
      if (ignoresValues || !givesValue(touched, writtenPath)) {
        this.#takeOut(touched, writtenPath);
        continue;
      }
      const isField = index === 0;
      const error =
        isField && errorIfOther ? errorIfOther : () => changesCompanion(sequence, writtenPath);
      if (touched.onlyServerKnows) throw error();
      const path = touched.pathOf(writtenPath);
      this.#requireStored(sequence, path, valueAfter(touched.changesOf(writtenPath), path), error);
    }
    if (given === 'another value' && isOverwriting && position.length === 0)
      this.#needs.droppedValuesOf.push(sequence);
  }

  /** Takes the path's changes out of the update, also from inside an object that is set whole. */
  #takeOut(touched: TouchedNumber, writtenPath: WrittenPath): void {
    for (const change of touched.changesOf(writtenPath)) {
      if (touched.isDirect(change, writtenPath)) {
        change.remove();
        continue;
      }
      if (touched.onlyServerKnows) throw computesAround(touched.sequence);
      if (isContainer(change.value))
        deleteValueAt(change.value, touched.pathOf(writtenPath).slice(change.path.length));
      this.#mayErase(touched.sequence);
    }
  }

  /** Adds the check that every match has this value at this path already. */
  #requireStored(sequence: Sequence, path: Segments, value: unknown, error: () => Error): void {
    const refusedIf = { [path.join('.')]: differsFrom([value], sequence, this.write) };
    this.#needs.checks.push({ refusedIf, error });
    this.#needs.repeatsStoredNumber = true;
  }

  /**
   * Records that the update sets a whole object around the number, as `{ meta: {} }` does for
   * `meta.no`. Only a read of the match can give the stored number to put back into that object.
   */
  #mayErase(sequence: Sequence): void {
    this.#needs.mustReadMatch = true;
    this.#needs.mayEraseNumbersOf.push(sequence);
  }

  /** Checks the read paths that lie in the numbered document or subdocument itself. */
  #checkOwnPaths(touched: TouchedNumber, keptNumber: unknown): void {
    const { sequence, position, hasKnownPlace } = touched;
    // A pipeline that rebuilds the whole document gets this far only if `errorForReshaping` saw no
    // number at risk, as under 'keep'. The application then answers for the scope and the date.
    if (this.#update.reshapes) return;
    for (const readPath of sequence.readPaths) {
      const changes = touched.changesOfReadPath(readPath);
      if (changes.length === 0 || (readPath.inRoot && position.length > 0)) continue;
      // No condition can compare the path in every element with one value.
      const value = touched.isInEveryElement
        ? UNKNOWN
        : valueAfter(changes, fullPathOf(position, readPath));
      this.#checkReadPath({ sequence, readPath, value, position, keptNumber }, hasKnownPlace);
    }
  }

  /** Checks the `$parent.` paths that a sequence's subdocuments count by. */
  #checkParentPaths(sequence: Sequence): void {
    const update = this.#update;
    if (sequence.containers.length === 0 || update.reshapes || isLeftAlone(sequence, [])) return;
    // Subdocuments that the update sets whole are compared with the stored ones, once those are
    // read.
    const outermost = sequence.containers[0].filter((segment) => segment !== ANY_KEY);
    if (isReplacedBy(update, outermost) && !this.write.many) {
      this.#needs.mustReadMatch ||= sequence.readPaths.some(
        (readPath) => readPath.inRoot && update.changesAt(readPath.segments).length > 0,
      );
      return;
    }
    for (const readPath of sequence.readPaths.filter(({ inRoot }) => inRoot)) {
      const changes = update.changesAt(readPath.segments);
      if (changes.length === 0) continue;
      this.#checkReadPath(
        { sequence, readPath, value: valueAfter(changes, readPath.segments) },
        true,
      );
    }
  }

  /**
   * Checks a new value for a scope path or the date. `hasKnownPlace` says that reading the match
   * would tell which numbers count by this path.
   */
  #checkReadPath(given: GivenValue, hasKnownPlace: boolean): void {
    const { sequence, readPath, value } = given;
    const renumber = renumberFor(sequence, this.call);
    const isDate = readPath === sequence.date;
    if (isDate && (!renumber || !hasPeriods(sequence) || isBlank(value))) return;
    if (renumber && hasKnownPlace && !this.mode.matchesAreUnread) {
      this.#needs.mustReadMatch = true;
    } else if (isDate && hasKnownPlace) {
      this.#needs.mayChangePeriod = true;
    } else {
      const check = scopeCheckFor(this.call, this.write, given);
      if (check) this.#needs.checks.push(check);
    }
  }

  /** Checks a change of the discriminator key, which may give a document other sequences. */
  #checkKind(): void {
    const key = kindKeyOf(this.call.model);
    if (!key) return;
    const changes = this.#update.changesAt([key]);
    if (changes.length === 0) return;
    this.#needs.checks.push(...kindChecksFor(this.call, this.write, valueAfter(changes, [key])));
  }

  /** Checks a subdocument that the update sets or adds whole. */
  #checkWholeSubdocument(slot: Slot, change: Change): void {
    const { call, write, mode } = this;
    const { sequence, position, container } = slot;
    const isAdded = change.kind !== 'set';
    const hasValue = !isBlank(valueIn(slot));
    const isKept =
      explicitFor(sequence, call) === 'keep' && hasValue && (isAdded || !isImmutable(sequence));
    const item = valueAt(change.value, [position[change.path.length]]);
    if (change.kind === 'add to set' && !isKept && valueAt(item, ['_id']) === undefined)
      throw addsWithoutId(sequence);
    refuseArrayAround(sequence, container);
    if (isAdded) this.#needs.addsToArrays.push(change.path);

    const canNumberAfterReading = !write.many && !(isAdded && mode.isInBulk);
    if (canNumberAfterReading) {
      if (isAdded && !sequence.definition.when) restartInTransactionIfGapless(sequence, call);
      this.#needs.mustReadMatch = true;
      const otherPlace = !isAdded && otherPlaceCheckFor(write, slot, change);
      if (otherPlace) this.#needs.checks.push(otherPlace);
    } else if (isKept) {
      if (sequence.writtenPaths.some(({ leaf }) => isBlank(valueAt(container, leaf))))
        throw lacksCompanions(sequence);
      this.#needs.storesKeptValues = true;
    } else if (hasValue) {
      this.#requireSameSubdocument(slot, isAdded);
    } else if (sequence.definition.updates && lacksNumber(slot)) {
      throw needsOwnNumbers(sequence);
    } else if (!isAdded) {
      this.#checkDraftSubdocument(slot);
    }
  }

  /**
   * Checks a numbered subdocument that the update gives to documents which aren't read. That is
   * allowed only outside arrays, and only if each match has that number there already.
   */
  #requireSameSubdocument({ sequence, position, container }: Slot, isAdded: boolean): void {
    const isRejecting = explicitFor(sequence, this.call) === 'reject';
    const error = (): Error => (isRejecting ? bringsOwnValue(sequence) : needsOwnNumbers(sequence));
    if (isAdded || position.some(isPosition)) throw error();
    for (const { leaf } of sequence.writtenPaths)
      this.#requireStored(sequence, [...position, ...leaf], valueAt(container, leaf), error);
    for (const readPath of sequence.readPaths.filter(({ inRoot }) => !inRoot)) {
      const value = valueAt(container, readPath.segments);
      this.#checkReadPath({ sequence, readPath, value, position }, true);
    }
  }

  /**
   * Checks a subdocument that is given without a number. It may replace a stored one, whose number
   * would then be lost.
   */
  #checkDraftSubdocument({ sequence, position, container }: Slot): void {
    for (const { leaf } of sequence.writtenPaths.slice(1))
      if (explicitFor(sequence, this.call) !== 'keep') deleteValueAt(container, leaf);
    const isNew = position.some(isPosition) && valueAt(container, ['_id']) === undefined;
    if (!isNew) this.#mayErase(sequence);
  }
}

/**
 * Lists the models whose documents the write can match. Through a base model, that is every
 * discriminator, unless the filter names one.
 */
function modelsMatchedBy(model: AnyModel, { filter }: QueryWrite): AnyModel[] {
  if (!model.discriminators) return [model];
  const named = modelForData(model, documentFromFilter(filter));
  return named === model ? [model, ...Object.values(model.discriminators)] : [named];
}

/**
 * Takes out each `$set` of a blank. Says whether the update still names the field or a companion
 * path.
 */
function dropBlanks(touched: TouchedNumber): boolean {
  let isNamed = false;
  for (const writtenPath of touched.sequence.writtenPaths) {
    for (const change of touched.changesOf(writtenPath)) {
      const setsBlank =
        change.kind === 'set' && touched.isDirect(change, writtenPath) && isBlank(change.value);
      if (setsBlank) change.remove();
      else isNamed = true;
    }
  }
  return isNamed;
}

/**
 * Throws if the update puts an array where an object holds the number, as `meta` does `meta.no`.
 */
function refuseArraysIn(touched: TouchedNumber): void {
  const { sequence, position } = touched;
  for (const writtenPath of sequence.writtenPaths) {
    for (const change of touched.changesOf(writtenPath)) {
      if (change.kind !== 'set' || touched.isDirect(change, writtenPath)) continue;
      if (change.path.length <= position.length) continue;
      const container = {};
      setValueAt(container, change.path.slice(position.length), change.value);
      refuseArrayAround(sequence, container);
    }
  }
}

/** Tells the rule what the update gives the field: a value, a removal or nothing. */
function givenTo(touched: TouchedNumber): Given {
  const { writtenPaths, readPaths, date } = touched.sequence;
  if (givesValue(touched, writtenPaths[0])) return 'another value';
  const isGiven = (readPath: ReadPath): boolean =>
    touched
      .changesOfReadPath(readPath)
      .some(({ kind, value }) => readPath !== date || kind === 'computed' || !isBlank(value));
  return touched.unsetsField && !readPaths.some(isGiven) ? 'removal' : 'nothing';
}

function givesValue(touched: TouchedNumber, writtenPath: WrittenPath): boolean {
  const path = touched.pathOf(writtenPath);
  return touched.changesOf(writtenPath).some((change) => !isBlank(valueAfter([change], path)));
}
