/** Stage 2, for saves: finds out what the database holds, where a loaded copy may be stale or partial. */
import type { ClientSession } from 'mongoose';
import type { Input } from '../schema/inputs';
import { collectionOf, inputsOf } from '../schema/sequences';
import { dataOf } from '../seams/documents';
import { scopeJson } from '../sequence/scope';
import { isBlank, wholeNumberIn } from '../sequence/values';
import { getOrCreate, inBatches } from '../support/collections';
import type { Data } from '../support/data';
import { setValueAt, valueAt } from '../support/paths';
import { isDue } from './actions';
import { assignmentOf, clearIfAborted } from './assignments';
import { Changes } from './changes';
import { inputIn, pathOf, valueIn, type NumberedField, type RootDocument } from './fields';
import { StoredCopy } from './stored-copy';

/** The fields of documents being saved that need anything, each in its true state. */
export async function resolveStored(
  all: readonly NumberedField[],
  session: ClientSession | undefined,
): Promise<readonly NumberedField[]> {
  for (const field of all) clearIfAborted(field, session);
  if (all.every(isInserted)) return all;
  const changes = new Changes();
  const fields = all.flatMap((field) => {
    const state = stateOf(field, changes);
    return state ? [{ ...field, state }] : [];
  });
  const doubtful = new Set(fields.filter((field) => isInDoubt(field, changes)));
  const stored = await readStored([...doubtful], session);
  const copies = new Map<RootDocument, StoredCopy>();
  return fields.flatMap((field) => {
    if (!doubtful.has(field)) return [field];
    const data = stored.get(scopeJson(dataOf(field.root.data)._id));
    // A deleted document's save fails as it would without the plugin, and uses no number.
    if (!data) return [];
    return [
      reconcile(
        field,
        getOrCreate(copies, field.root, () => new StoredCopy(field.root, data)),
        changes,
      ),
    ];
  });
}

function isInserted({ root }: NumberedField): boolean {
  return root.document !== root.data || Boolean(root.document?.isNew);
}

function stateOf(field: NumberedField, changes: Changes): NumberedField['state'] | undefined {
  const { sequence, position, document, root } = field;
  if (isInserted(field) || !root.document || !document || document.isNew) return 'new';
  const { when } = sequence.definition;
  const isSet = changes.writes(document, sequence.leaf);
  const hasMoved = sequence.scope.some((input) => changes.writesInput(field, input));
  if (isBlank(valueIn(field))) {
    if (when && isDue(field)) return 'draft';
    return hasMoved && !isSet ? 'stored' : undefined;
  }
  // An earlier save numbered it, and failed.
  if (isSet && when && assignmentOf(field)?.number !== undefined) return 'draft';
  // A subdocument that is not new can still have come from another document.
  return isSet || hasMoved || changes.writes(root.document, position) ? 'stored' : undefined;
}

function isInDoubt(field: NumberedField, changes: Changes): boolean {
  const { state, sequence, root } = field;
  if (isInserted(field)) return false;
  const isEmpty = isBlank(valueIn(field));
  if (state === 'draft' || (state === 'stored' && isEmpty)) return true;
  // DatedCounterId an array from plain objects makes new subdocuments of stored ones.
  const bringsValue = state === 'new' && !isEmpty && !assignmentOf(field);
  if (bringsValue && sequence.definition.explicit !== 'keep') return true;
  return inputsOf(sequence).some(
    (input) => !changes.writesInput(field, input) && !root.document?.isSelected(input.path),
  );
}

async function readStored(
  fields: readonly NumberedField[],
  session?: ClientSession,
): Promise<Map<string, Data>> {
  const stored = new Map<string, Data>();
  const paths = fields.flatMap(({ sequence }) => [sequence, ...inputsOf(sequence)]);
  const projection = Object.fromEntries(paths.map(({ path }) => [path.split('.')[0], 1]));
  for await (const ids of inBatches(new Set(fields.map(({ root }) => dataOf(root.data)._id)))) {
    const options = { projection, session, readPreference: 'primary' } as const;
    const cursor = await collectionOf(fields[0].sequence).find({ _id: { $in: ids } }, options);
    for await (const data of cursor) stored.set(scopeJson(data._id), data);
  }
  return stored;
}

function reconcile(loaded: NumberedField, stored: StoredCopy, changes: Changes): NumberedField {
  const twin = stored.twinOf(loaded);
  const readInput = (input: Input): unknown => {
    const source = input.inRoot ? stored.data : twin?.container;
    const isStored = source && !changes.writesInput(loaded, input);
    return isStored ? valueAt(source, input.segments) : inputIn(loaded, input);
  };
  const field = { ...loaded, readInput };
  if (field.state === 'new') {
    return !assignmentOf(field) && stored.holds(field) ? { ...field, state: 'stored' } : field;
  }
  const value = stored.valueFor(field);
  if (value === undefined)
    return field.state === 'draft' ? { ...field, unless: racesOf(field, changes) } : field;
  if (field.state === 'draft' || isBlank(valueIn(field))) {
    // The copy is stale, or was loaded without the field. The stored number stands.
    const { definition, leaf } = field.sequence;
    setValueAt(
      field.container,
      leaf,
      definition.type === 'bigint' ? (wholeNumberIn(value) ?? value) : value,
    );
    field.root.onAssign?.(pathOf(field), valueIn(field), field.container);
  }
  return { ...field, state: 'stored' };
}

/** Someone else may number the draft, or move it to another counter, before it is written. */
function racesOf(field: NumberedField, changes: Changes): Data[] {
  const path = pathOf(field).join('.');
  const moved = inputsOf(field.sequence)
    .filter((input) => input.inRoot && !changes.writesInput(field, input))
    .map((input) => ({ [input.path]: { $ne: inputIn(field, input) ?? null } }));
  return [{ [path]: { $type: 'number' } }, { [path]: { $gt: '' } }, ...moved];
}
