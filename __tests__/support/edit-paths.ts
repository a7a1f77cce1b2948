// Every way of changing one stored document. In `change`, undefined unsets a path.
const entriesOf = (change, isUnset) =>
  Object.entries(change).filter(([, value]) => (value === undefined) === isUnset);

export function operatorsFor(change) {
  const [$set, $unset] = [
    entriesOf(change, false),
    entriesOf(change, true).map(([path]) => [path, 1]),
  ];
  return Object.fromEntries(
    Object.entries({ $set, $unset })
      .filter(([, entries]) => entries.length > 0)
      .map(([operator, entries]) => [operator, Object.fromEntries(entries)]),
  );
}

function stagesFor(change) {
  const { $set, $unset } = operatorsFor(change);
  return [...($set ? [{ $set }] : []), ...($unset ? [{ $unset: Object.keys($unset) }] : [])];
}

async function loaded(Model, _id, change) {
  const doc = await Model.findById(_id);
  for (const [path, value] of Object.entries(change)) doc.set(path, value);
  return doc;
}

/** The stored document with the change, as a client would PUT it. */
async function bodyFor(Model, _id, change) {
  const body = await Model.collection.findOne({ _id });
  for (const [path, value] of Object.entries(change)) {
    const segments = path.split('.');
    const last = segments.pop();
    const holder = segments.reduce((inner, segment) => inner[segment], body);
    if (value === undefined) delete holder[last];
    else holder[last] = value;
  }
  return body;
}

export const SAVE_PATHS = {
  save: async (Model, _id, change, options = {}) =>
    (await loaded(Model, _id, change)).save(options),
  bulkSave: async (Model, _id, change, options = {}) =>
    Model.bulkSave([await loaded(Model, _id, change)], options),
};

export const UPDATE_PATHS = {
  updateOne: (Model, _id, change, options = {}) =>
    Model.updateOne({ _id }, operatorsFor(change), options),
  findOneAndUpdate: (Model, _id, change, options = {}) =>
    Model.findOneAndUpdate({ _id }, operatorsFor(change), options),
  'an upsert': (Model, _id, change, options = {}) =>
    Model.updateOne({ _id }, operatorsFor(change), { ...options, upsert: true }),
  'a pipeline': (Model, _id, change, options = {}) =>
    Model.updateOne({ _id }, stagesFor(change), { ...options, updatePipeline: true }),
  bulkWrite: (Model, _id, change, options = {}) =>
    Model.bulkWrite([{ updateOne: { filter: { _id }, update: operatorsFor(change) } }], options),
};

/** These write the whole document, so they can only leave a path out. */
export const REPLACE_PATHS = {
  overwrite: async (Model, _id, change, options = {}) =>
    (await Model.findById(_id)).overwrite(await bodyFor(Model, _id, change)).save(options),
  replaceOne: async (Model, _id, change, options = {}) =>
    Model.replaceOne({ _id }, await bodyFor(Model, _id, change), options),
  findOneAndReplace: async (Model, _id, change, options = {}) =>
    Model.findOneAndReplace({ _id }, await bodyFor(Model, _id, change), options),
  'bulkWrite, replaceOne': async (Model, _id, change, options = {}) =>
    Model.bulkWrite(
      [{ replaceOne: { filter: { _id }, replacement: await bodyFor(Model, _id, change) } }],
      options,
    ),
};

/** The plugin doesn't read the match of these. */
export const BLIND_PATHS = {
  updateMany: (Model, _id, change, options = {}) =>
    Model.updateMany({ _id }, operatorsFor(change), options),
  'bulkWrite, by a range': (Model, _id, change, options = {}) =>
    Model.bulkWrite(
      [{ updateOne: { filter: { _id: { $gte: _id, $lte: _id } }, update: operatorsFor(change) } }],
      options,
    ),
};

export const READ_PATHS = { ...SAVE_PATHS, ...UPDATE_PATHS, ...REPLACE_PATHS };
export const EDIT_PATHS = { ...READ_PATHS, ...BLIND_PATHS };
