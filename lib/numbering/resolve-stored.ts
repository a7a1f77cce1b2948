/** Stage 2, for saves: finds out what the database holds, where a loaded copy may be stale or partial. */
import type { ClientSession } from 'mongoose';
import type { Input } from '../schema/inputs';
import { collectionOf, inputsOf, outputsOf } from '../schema/sequences';
import { dataOf, savedPathsOf } from '../seams/documents';
import { scopeJson } from '../sequence/scope';
import { isBlank, wholeNumberIn } from '../sequence/values';
import { freshRead } from '../stored/fresh-read';
import { getOrCreate, inBatches } from '../support/batches';
import { copyTree, type Data } from '../support/data';
import { setValueAt, valueAt } from '../support/paths';
import { warnOnce } from '../warnings';
import { isDue } from './actions';
import { assignmentOf, clearIfAborted } from './assignments';
import { Changes } from './changes';
import { inputIn, pathOf, valueIn, type NumberedField, type RootDocument } from './fields';
import { isInArray, StoredCopy } from './stored-copy';
import { hasUnknownCommit, settleUnknownCommits } from './unknown-commits';

/** The fields of documents being saved that need anything, each in its true state. */
export async function resolveStored(
  all: readonly NumberedField[],
  session: ClientSession | undefined,
): Promise<readonly NumberedField[]> {
  if (all.some(hasUnknownCommit)) await settleUnknownCommits(all);
  for (const field of all) clearIfAborted(field, session);
  if (all.every(isInserted)) return all;
  const changes = new Changes();
  const needs = all.map((field) => (isInserted(field) ? 'new' : needOf(field, changes)));
  const stored = await readStored(
    all.filter((_, index) => needs[index] === 'read'),
    session,
  );
  const copies = new Map<RootDocument, StoredCopy>();
  return all.flatMap((field, index) => {
    const need = needs[index];
    if (need !== 'read') return need ? { ...field, state: need } : [];
    const data = stored.get(scopeJson(dataOf(field.root.data)._id));
    // A deleted document's save fails as it would without the plugin, and uses no number.
    if (!data) return [];
    return (
      reconcile(
        field,
        getOrCreate(copies, field.root, () => new StoredCopy(field.root, data)),
        changes,
      ) ?? []
    );
  });
}

function isInserted({ root }: NumberedField): boolean {
  return root.document !== root.data || Boolean(root.document?.isNew);
}

/** The field's state, where the loaded copy is enough to tell it. */
function needOf(field: NumberedField, changes: Changes): 'new' | 'stored' | 'read' | undefined {
  const { sequence, document, root } = field;
  const { when, explicit } = sequence.definition;
  if (!changes.reaches(field)) return undefined;
  const isEmpty = isBlank(valueIn(field));
  const lacksInput = (): boolean =>
    inputsOf(sequence).some(
      (input) =>
        !changes.writesInput(field, input) &&
        (!root.document?.isSelected(input.path) || savedPathsOf(root.document)),
    );
  if (!document || document.isNew) {
    // Setting an array or an object from plain data makes new subdocuments of stored ones.
    const mayBeStored = isEmpty
      ? !isInArray(field) || hasGivenId(field)
      : !assignmentOf(field) && explicit !== 'keep';
    return mayBeStored || lacksInput() ? 'read' : 'new';
  }
  const hasMoved = sequence.scope.some((input) => changes.writesInput(field, input));
  // A push marks the whole array, but leaves the subdocuments that were loaded as they are.
  const isAsLoaded =
    isInArray(field) && !changes.setsValue(field) && root.document?.isSelected(sequence.path);
  if (isAsLoaded && !isEmpty)
    return !hasMoved && !changes.rewritesAround(field)
      ? undefined
      : lacksInput()
        ? 'read'
        : 'stored';
  if (isEmpty) {
    const mayLoseValue =
      (!isAsLoaded && changes.rewritesAround(field)) || (hasMoved && !changes.writesValue(field));
    return mayLoseValue || (when && (savedPathsOf(root.document!) || isDue(field)))
      ? 'read'
      : undefined;
  }
  if (!changes.writesValue(field)) return hasMoved ? (lacksInput() ? 'read' : 'stored') : undefined;
  const mayBeExplicit = explicit !== 'keep' && (when || field.position.length > 0);
  return mayBeExplicit || (when && assignmentOf(field)) || lacksInput() ? 'read' : 'stored';
}

function hasGivenId({ container, document }: NumberedField): boolean {
  return dataOf(container)._id !== undefined && !document?.$isDefault('_id');
}

async function readStored(
  fields: readonly NumberedField[],
  session?: ClientSession,
): Promise<Map<string, Data>> {
  const stored = new Map<string, Data>();
  const paths = fields.flatMap(({ sequence }) => [...outputsOf(sequence), ...inputsOf(sequence)]);
  const needsAll = fields.some(({ root }) => savedPathsOf(root.document!));
  const projection = needsAll
    ? undefined
    : Object.fromEntries(paths.map(({ path }) => [path.split('.')[0], 1]));
  for await (const ids of inBatches(new Set(fields.map(({ root }) => dataOf(root.data)._id)))) {
    const cursor = await collectionOf(fields[0].sequence).find(
      { _id: { $in: ids } },
      { projection, ...freshRead(session) },
    );
    for await (const data of cursor) stored.set(scopeJson(data._id), data);
  }
  return stored;
}

function reconcile(
  loaded: NumberedField,
  stored: StoredCopy,
  changes: Changes,
): NumberedField | undefined {
  const twin = stored.twinOf(loaded);
  const readInput = (input: Input): unknown => {
    const source = input.inRoot ? stored.data : twin?.container;
    return source && !changes.writesInput(loaded, input)
      ? valueAt(source, input.segments)
      : inputIn(loaded, input);
  };
  const field = { ...loaded, readInput };
  const { definition, path } = field.sequence;
  const isOwn = assignmentOf(field)?.number !== undefined;
  const isExplicit = !isBlank(valueIn(field)) && !isOwn;
  if (isExplicit && stored.holds(field)) return { ...field, state: 'stored' };

  const isSubdocument = field.position.length > 0;
  const isReplaced =
    isSubdocument && (!twin || field.document?.isNew || changes.rewritesAround(field));
  const isSame = !isInArray(field) || !field.document?.isNew || hasGivenId(field);
  const value = isSame ? stored.valueFor(field) : undefined;
  if (value !== undefined && !(isExplicit && isReplaced)) {
    if (!isExplicit) adopt(field, stored, changes);
    return { ...field, state: 'stored' };
  }
  if (value !== undefined) {
    // A subdocument that brings another value than it is stored with follows `explicit`.
    if (definition.explicit !== 'overwrite') return field;
    adopt(field, stored, changes);
    return { ...field, state: 'stored' };
  }
  // An old subdocument without a number stays without, as an old document does.
  const isOld = isInArray(field) && !field.document?.isNew;
  if (isReplaced && !isOld && (twin || changes.writesValue(field) || field.document?.isNew))
    return field;
  if (!definition.when) return isBlank(valueIn(field)) ? undefined : { ...field, state: 'stored' };
  if (isExplicit && definition.explicit === 'reject' && !definition.isExplicitGiven) {
    const problem = `a stored draft was given its own "${path}", which was kept. Set "explicit" to 'reject' or 'overwrite' to prevent that, or to 'keep' to allow it.`;
    warnOnce('NEXTVAL_EXPLICIT_VALUE', field.sequence, problem);
    return { ...field, state: 'stored' };
  }
  return {
    ...field,
    state: 'draft',
    unless: racesOf(field, changes),
    asSaved: asSaved(field, stored),
  };
}

/** The copy is stale, or lacks the field. The stored number stands. */
function adopt(field: NumberedField, stored: StoredCopy, changes: Changes): void {
  const { sequence, container, position, root } = field;
  for (const [leaf, value] of stored.outputsFor(field)) {
    const type =
      leaf === sequence.leaf
        ? sequence.definition.type
        : leaf === sequence.numberPath?.leaf && sequence.definition.numberType;
    setValueAt(container, leaf, type === 'bigint' ? (wholeNumberIn(value) ?? value) : value);
    if (changes.writesValue(field) || field.document?.isNew)
      root.onAssign?.([...position, ...leaf], value, container);
  }
}

/** With `pathsToSave`, `when` must see only the changes that are saved. */
function asSaved({ root, position }: NumberedField, stored: StoredCopy): unknown {
  const saved = savedPathsOf(root.document!);
  if (!saved) return undefined;
  const data = copyTree(stored.data);
  for (const path of saved.map((one) => one.split('.'))) {
    if (root.document?.isModified(path.join('.')))
      setValueAt(data, path, copyTree(valueAt(root.data, path)));
  }
  return valueAt(root.model.hydrate(data), position);
}

/** Someone else may number the draft, or move it to another counter, before it is written. */
function racesOf(field: NumberedField, changes: Changes): Data[] {
  const path = pathOf(field).join('.');
  const moved = inputsOf(field.sequence)
    .filter((input) => input.inRoot && !changes.writesInput(field, input))
    .map((input) => ({ [input.path]: { $ne: inputIn(field, input) ?? null } }));
  return [{ [path]: { $type: 'number' } }, { [path]: { $gt: '' } }, ...moved];
}
