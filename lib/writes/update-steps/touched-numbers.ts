/**
 * Finds the numbers that an update can affect, without reading a document. With the sequences `no`
 * and `lines.no`:
 *
 *     { $set: { no: 7, 'lines.0.text': 'a' } }   touches the document and its first line
 *     { $push: { lines: { text: 'a' } } }        gives a whole subdocument
 *     { $rename: { lines: 'rows' } }             computes lines, so only the server knows them
 *
 * An update that names a scope path or the date touches the number too, though it doesn't name it.
 *
 * For each change of the update, this builds a "sketch": a pretend document that has only that
 * path. `slotsOf` then finds the slots in it, as it does in a real document.
 */
import { allSequencesOf } from '../../model/all-sequences';
import type { ReadPath, WrittenPath, Sequence } from '../../model/sequence';
import { hasNumberIn, sequencesOf } from '../../model/sequences';
import { fullPathOf, type Slot, type TopDocument } from '../../numbering/slot';
import { slotsOf } from '../../numbering/walk';
import type { AnyModel } from '../../seams/types';
import type { Data } from '../../support/data';
import { getOrCreate } from '../../support/maps';
import { startsWith, type Segments } from '../../support/paths';
import { pathsNamedBy, type Change, type EditableUpdate } from '../../syntax/editable-update';
import { isPosition, isPositional } from '../common/stored-slots';

/** A slot in a subdocument that the update sets or adds whole. It holds the update's own object. */
export interface WholeSubdocument {
  readonly slot: Slot;
  readonly change: Change;
}

/** The three ways in which an update can affect numbers. */
export interface UpdateEffects {
  readonly touchedNumbers: TouchedNumber[];
  readonly wholeSubdocuments: WholeSubdocument[];
  /** The sequences of the subdocuments that only the server will know. */
  readonly computedSequences: Sequence[];
}

/**
 * One sequence's number in a stored document or subdocument, some of whose paths the update
 * changes. `position` is where the update says that the subdocument is, such as `['lines', '$']`.
 */
export class TouchedNumber {
  constructor(
    readonly sequence: Sequence,
    readonly position: Segments,
    private readonly update: EditableUpdate,
  ) {}

  pathOf({ leaf }: WrittenPath): Segments {
    return [...this.position, ...leaf];
  }

  /** The changes that name this path, an object around it, or a path inside it. */
  changesOf(writtenPath: WrittenPath): Change[] {
    // The server lets no update change a document's _id.
    return writtenPath.path === '_id' ? [] : this.update.changesAt(this.pathOf(writtenPath));
  }

  /** The changes that name this read path, an object around it, or a path inside it. */
  changesOfReadPath(readPath: ReadPath): Change[] {
    return this.update.changesAt(fullPathOf(this.position, readPath));
  }

  /** Whether the change names the path itself, and not an object around it. */
  isDirect(change: Change, writtenPath: WrittenPath): boolean {
    return change.path.length >= this.pathOf(writtenPath).length;
  }

  /** Whether the update unsets the field itself, and not an object around it. */
  get unsetsField(): boolean {
    const [field] = this.sequence.writtenPaths;
    return this.changesOf(field).some(
      (change) => change.kind === 'unset' && this.isDirect(change, field),
    );
  }

  /** Whether the change gives the path a value that only the server knows. */
  computes(change: Change, writtenPath: WrittenPath): boolean {
    return (
      !['set', 'unset'].includes(change.kind) ||
      change.path.length > this.pathOf(writtenPath).length
    );
  }

  /** Whether the stored document tells which of its subdocuments this is. */
  get hasKnownPlace(): boolean {
    return !this.update.reshapes && !isPositional(this) && !this.isInEveryElement;
  }

  /** In a pipeline, 'lines.no' means that path in every line. */
  get isInEveryElement(): boolean {
    return this.update.isPipeline && isInArray(this.sequence, this.position);
  }

  /** Whether even the stored document doesn't tell what the update does to the number. */
  get onlyServerKnows(): boolean {
    if (!this.hasKnownPlace) return true;
    return this.sequence.writtenPaths.some((writtenPath) => {
      const changes = this.changesOf(writtenPath);
      return changes.length > 1 || changes.some((change) => this.computes(change, writtenPath));
    });
  }
}

/** Whether the update names a number, or a path in a numbered subdocument. */
export function mayTouchNumbers(model: AnyModel, update: Data | Data[]): boolean {
  return pathsNamedBy(update).some((path) => hasNumberIn(model, path.split('.', 1)[0]));
}

/** Whether this top-level path has a scope path or a date in it. */
export function hasReadPathIn(model: AnyModel, top: string): boolean {
  return allSequencesOf(model).some(({ readPaths }) =>
    readPaths.some(({ inRoot, segments }) => inRoot && segments[0] === top),
  );
}

/** Finds what the update does to the numbers in a document of any of these models. */
export function numbersTouchedBy(
  models: readonly AnyModel[],
  update: EditableUpdate,
): UpdateEffects {
  const touched = new Map<string, TouchedNumber>();
  const whole = new Map<string, WholeSubdocument>();
  const computed: Sequence[] = [];
  for (const model of models) {
    for (const [index, change] of update.changes.entries()) {
      const { path, kind } = change;
      if (!hasNumberIn(model, path[0]) && !hasReadPathIn(model, path[0])) continue;
      if (kind === 'computed') computed.push(...sequencesBeneath(model, path));
      for (const sketched of slotsOf(sketchOf(model, change))) {
        const { sequence } = sketched;
        // The sketch has the index 0 where the update has '3' or '$'.
        const position = sketched.position.map((segment, depth) => path[depth] ?? segment);
        if (isLeftAlone(sequence, position)) continue;
        // A discriminator shares the sequences of its base, and this key lists those once.
        const key = JSON.stringify([sequence.name, sequence.path, position]);
        // 'lines.0.text' changes a part of the line at 'lines.0', while 'lines' gives it whole.
        const changesPartOfIt = position.length < path.length;
        if (changesPartOfIt) {
          getOrCreate(touched, key, () => new TouchedNumber(sequence, position, update));
        } else if (kind === 'computed') {
          computed.push(sequence);
        } else {
          whole.set(key + index, { slot: { ...sketched, position }, change });
        }
      }
    }
  }
  return {
    touchedNumbers: [...touched.values()],
    wholeSubdocuments: [...whole.values()],
    computedSequences: computed.filter((sequence) => !isLeftAlone(sequence, [])),
  };
}

/** Whether the update sets or unsets this subdocument whole, or something around it. */
export function isReplacedBy(update: EditableUpdate, position: Segments): boolean {
  return update
    .changesAt(position)
    .some(
      ({ kind, path }) => (kind === 'set' || kind === 'unset') && path.length <= position.length,
    );
}

/**
 * Builds a document that has only what the change names. Each array on the way has one element, so
 * `{ $set: { 'lines.3.text': 'a' } }` gives `{ lines: [{ text: 'a' }] }`. `isSketched` tells the
 * objects that were made up here from those that the update gives.
 */
function sketchOf(model: AnyModel, { path, kind, value }: Change): TopDocument {
  const madeUp: unknown[] = [];
  let innermost = value;
  if (kind === 'computed') {
    // The result may be a subdocument, or an array or a map of them. This stands for all three.
    const element = {};
    innermost = { 0: element };
    madeUp.push(element, innermost);
  }
  const containers = containersAround(innermost, path);
  madeUp.push(...containers);
  const data = (containers[0] ?? innermost) as Data;
  return { model, data, isSketched: (container) => madeUp.includes(container) };
}

/**
 * Makes the nested objects and arrays that hold `value` at `path`, and lists them outermost first.
 */
function containersAround(value: unknown, path: Segments): object[] {
  const containers: object[] = [];
  for (let depth = path.length - 1; depth >= 0; depth--) {
    const inner = containers[0] ?? value;
    const isArrayElement = depth > 0 && isPosition(path[depth]);
    containers.unshift(isArrayElement ? [inner] : { [path[depth]]: inner });
  }
  return containers;
}

/** The sequences whose subdocuments lie somewhere inside this path. */
function sequencesBeneath(model: AnyModel, path: Segments): Sequence[] {
  const names = path.filter((segment) => !isPosition(segment));
  return sequencesOf(model).filter(
    ({ containers }) =>
      containers.flat().length > names.length && startsWith(containers.flat(), names),
  );
}

/**
 * Whether the plugin ignores this subdocument. `updates: false` leaves arrays to the application.
 */
export function isLeftAlone(sequence: Sequence, position: Segments): boolean {
  return !sequence.definition.updates && isInArray(sequence, position);
}

function isInArray({ containers, model }: Sequence, position: Segments): boolean {
  const isArray = (_: Segments, depth: number): boolean => {
    const path = containers
      .slice(0, depth + 1)
      .flat()
      .join('.');
    return /Array$/.test(model.schema.path(path)?.instance);
  };
  return position.some(isPosition) || containers.some(isArray);
}
