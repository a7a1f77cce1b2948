// Sends one change through several write paths, each time from the same stored documents.
import { Types } from 'mongoose';
import { collection, COUNTERS, modelWith } from './database';
import { errorOf } from './values';

/** The `_id` of the document that a test changes. */
export const _id = new Types.ObjectId();

/** Tickets, which count for each project. */
export function tickets(options = {}, paths = {}, schemaOptions = {}) {
  return modelWith(
    { field: 'no', scope: 'project', index: false, ...options },
    { project: String, status: String, key: String, ...paths },
    schemaOptions,
  );
}

/** The ticket WEB 4, and a ticket that makes 8 the next number of API. */
export const TICKETS = [
  { project: 'WEB', no: 4 },
  { project: 'API', no: 7 },
];

/** Leaves only these documents, and no counter. The first one gets `_id`. */
export async function store([first, ...others]: object[]) {
  await Promise.all([collection().deleteMany({}), collection(COUNTERS).deleteMany({})]);
  await collection().insertMany([{ _id, ...first }, ...others.map((data) => ({ ...data }))]);
}

function everything() {
  return Promise.all([collection().find().toArray(), collection(COUNTERS).find().toArray()]);
}

export const projectAndNumber = ({ project, no }) => `${project ?? 'none'} ${no ?? 'none'}`;

/**
 * What `show` makes of the document after the write, or the code of the write's error.
 * A refusal gives its bare code only if every document and counter is as it was.
 */
export async function outcomeOf(write, show: (data) => unknown = projectAndNumber) {
  const before = await everything();
  const error = await errorOf((async () => write())());
  if (!error) return show(await collection().findOne({ _id }));
  const cause = error.code ?? String(error);
  const isUntouched = JSON.stringify(await everything()) === JSON.stringify(before);
  return isUntouched ? cause : `${cause}, after a write`;
}

/** Gives a function that expects one outcome of a change on each of the write paths. */
export function checker(Model, documents: object[], show?) {
  return async (paths, change, options, expected) => {
    const outcomes = {};
    for (const [name, edit] of Object.entries<CallableFunction>(paths)) {
      await store(documents);
      outcomes[name] = await outcomeOf(() => edit(Model, _id, change, { ...options }), show);
    }
    expect(outcomes).toEqual(
      Object.fromEntries(Object.keys(paths).map((name) => [name, expected])),
    );
  };
}

const inBulk = (name, key) => (Model, _id, change, options) => {
  const { arrayFilters, overwriteDiscriminatorKey, ...callOptions } = options;
  const operation = { filter: { _id }, [key]: change, arrayFilters, overwriteDiscriminatorKey };
  return Model.bulkWrite([{ [name]: operation }], callOptions);
};

const asQuery = (name) => (Model, _id, change, options) => Model[name]({ _id }, change, options);

/** Write paths whose change is a whole update, as MongoDB spells it. */
export const RAW_UPDATE_PATHS = {
  updateOne: asQuery('updateOne'),
  findOneAndUpdate: asQuery('findOneAndUpdate'),
  updateMany: asQuery('updateMany'),
  'bulkWrite, updateOne': inBulk('updateOne', 'update'),
  'bulkWrite, updateMany': inBulk('updateMany', 'update'),
};
