import { copyTree } from '../../../lib/support/data';

async function edit(Model, { nth, edits, select, save }, options) {
  const doc = await Model.findOne({}, select, options).sort({ $natural: 1 }).skip(nth);
  if (!doc) return null;
  for (const { set, overwrite, push, reverse, mapSet } of edits) {
    if (set) for (const [path, value] of Object.entries(set)) doc.set(path, value);
    if (overwrite) doc.overwrite(overwrite);
    if (push) doc.lines?.push(push);
    if (reverse && doc.lines) doc.lines = doc.toObject().lines.reverse();
    if (mapSet) doc.byName?.set(...mapSet);
  }
  if (save === 'bulkSave') await Model.bulkSave([doc], options);
  else await doc.save({ ...options, ...(Array.isArray(save) && { pathsToSave: [...save] }) });
  return null;
}

function call(Model, step, options) {
  const { call: name, documents, filter, change, upsert } = step;
  if (name === 'edit') return edit(Model, step, options);
  if (name === 'create') return Model.create(documents, { ...options, ordered: true });
  if (name === 'bulkSave')
    return Model.bulkSave(
      documents.map((data) => new Model(data)),
      options,
    );
  if (name === 'bulkWrite')
    return Model.bulkWrite(step.operations, { ...options, ordered: step.ordered });
  if (name === 'insertMany') return Model.insertMany(documents, options);
  if (name === 'lean insertMany') {
    const cast = documents.map((data) => new Model(data).toObject({ flattenMaps: true }));
    return Model.insertMany(cast, { ...options, lean: true });
  }
  return Model[name](filter, change, {
    ...options,
    upsert,
    updatePipeline: true,
    returnDocument: 'after',
  });
}

/** Runs one step of a program, and gives `{ result }` or `{ error }`. */
export async function runStep(Model, step, inTransaction, options = {}) {
  const session = inTransaction ? await Model.startSession() : undefined;
  session?.startTransaction({ writeConcern: { w: 1 } });
  try {
    const result = await call(Model, copyTree(step), { ...options, ...(session && { session }) });
    await session?.commitTransaction();
    return { result };
  } catch (error) {
    if (session?.inTransaction()) await session.abortTransaction();
    return { error };
  } finally {
    await session?.endSession();
  }
}

/** The documents that a step would leave, or undefined if it would fail. Nothing is stored. */
export async function tryStep(Model, step) {
  const session = await Model.startSession();
  session.startTransaction();
  try {
    await call(Model, copyTree(step), { session });
    return await Model.collection.find({}, { session }).toArray();
  } catch {
    return undefined;
  } finally {
    await session.endSession();
  }
}
