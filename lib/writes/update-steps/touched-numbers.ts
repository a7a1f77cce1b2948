/**
 * Finds the numbers that an update can reach, without reading a document. With the sequences
 * `no` and `lines.no`:
 *
 *     { $set: { no: 7, 'lines.0.text': 'a' } }   edits the document and its first line
 *     { $push: { lines: { text: 'a' } } }        writes a whole line
 *     { $rename: { lines: 'rows' } }             computes lines
 *
 * An update that names a scope path or the date edits the document too, though it names no number.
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

export interface UpdateEffects {
  readonly touchedNumbers: TouchedNumber[];
  /** The subdocuments that it sets or adds whole. Each slot holds the update's own object. */
  readonly wholeSubdocuments: { slot: Slot; change: Change }[];
  /** The sequences of the subdocuments that only the server will know. */
  readonly computedSequences: Sequence[];
}

/** A stored document or subdocument, some of whose paths the update changes. */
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

  /** The same for a scope path or the date. */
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
    return this.changesOf(field).some((one) => one.kind === 'unset' && this.isDirect(one, field));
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

export function numbersTouchedBy(
  models: readonly AnyModel[],
  update: EditableUpdate,
): UpdateEffects {
  const edited = new Map<string, TouchedNumber>();
  const written = new Map<string, UpdateEffects['wholeSubdocuments'][number]>();
  const computed: Sequence[] = [];
  for (const model of models) {
    for (const [index, change] of update.changes.entries()) {
      const { path, kind } = change;
      if (!hasNumberIn(model, path[0]) && !hasReadPathIn(model, path[0])) continue;
      if (kind === 'computed') computed.push(...sequencesBeneath(model, path));
      for (const found of slotsOf(sketchOf(model, change))) {
        const { sequence } = found;
        const position = found.position.map((segment, depth) => path[depth] ?? segment);
        // A discriminator shares the sequences of its base.
        const key = JSON.stringify([sequence.name, sequence.path, position]);
        if (isLeftAlone(sequence, position)) continue;
        if (position.length < path.length)
          getOrCreate(edited, key, () => new TouchedNumber(sequence, position, update));
        else if (kind === 'computed') computed.push(sequence);
        else written.set(key + index, { slot: { ...found, position }, change });
      }
    }
  }
  return {
    touchedNumbers: [...edited.values()],
    wholeSubdocuments: [...written.values()],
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

/** A document that has only what the change names. Each array on the way has one element. */
function sketchOf(model: AnyModel, { path, kind, value }: Change): TopDocument {
  // This stands for any subdocument, in a map too.
  const parts: unknown[] = kind === 'computed' ? [{}] : [];
  let data = kind === 'computed' ? { 0: parts[0] } : value;
  if (kind === 'computed') parts.push(data);
  for (const [depth, segment] of [...path.entries()].reverse())
    parts.push((data = depth > 0 && isPosition(segment) ? [data] : { [segment]: data }));
  return { model, data: data as Data, isSketched: (container) => parts.includes(container) };
}

function sequencesBeneath(model: AnyModel, path: Segments): Sequence[] {
  const names = path.filter((segment) => !isPosition(segment));
  return sequencesOf(model).filter(
    ({ containers }) =>
      containers.flat().length > names.length && startsWith(containers.flat(), names),
  );
}

/** `updates: false` leaves arrays to the application. */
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
