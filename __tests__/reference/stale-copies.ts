// The step in which `when` needs two paths, and two writers set one each. Both loaded the draft
// before either wrote, so neither copy ever shows a document that is due.
import { Types } from 'mongoose';

export const WRITERS = {
  save: (Model, copy, change, options) => copy.set(change).save(options),
  bulkSave: (Model, copy, change, options) => Model.bulkSave([copy.set(change)], options),
  updateOne: (Model, { _id }, change, options) => Model.updateOne({ _id }, change, options),
};

export function staleCopies(world, { org, at, writers, approvesFirst, inLine }) {
  const { model, models, options } = world;
  if (!options.when) return;
  const _id = world.nextId();
  const waiting = { status: 'draft', approval: 'pending' };
  const hasLine = inLine && options.subdocuments;
  const draft = { _id, ...(org !== undefined && { org }), at, ...waiting };
  const changes = [
    ['status', 'issued'],
    ['approval', 'given'],
  ];
  if (approvesFirst) changes.reverse();

  return {
    async call() {
      const lines = [{ _id: new Types.ObjectId(), ...waiting }];
      await models.Item.collection.insertOne({ ...draft, ...(hasLine && { lines }) });
      const copies = [await models.Item.findById(_id), await models.Item.findById(_id)];
      for (const [index, [path, value]] of changes.entries()) {
        const change = { [hasLine ? `lines.0.${path}` : path]: value };
        const write = WRITERS[writers[index]];
        await world.write((session) => write(models.Item, copies[index], change, session));
      }
    },
    expects() {
      const document = { ...draft, kind: 'Item', lines: hasLine ? [{ ...waiting }] : undefined };
      model.documents.push(document);
      Object.assign(hasLine ? document.lines[0] : document, Object.fromEntries(changes));
      if (writers[1] === 'updateOne') model.update([document], { editsLines: hasLine });
      else model.save(document);
    },
  };
}
