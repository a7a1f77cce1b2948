// What one caller sees of a transaction that gapless: 'auto' has opened for its save.
import { AsyncLocalStorage } from 'node:async_hooks';
import { sequenceOf } from '../../../lib';
import { admin, commandsOf, failCommand, modelWith, stored } from '../../support/database';
import { errorOf } from '../../support/values';

test("the application's functions see the AsyncLocalStorage of their own save", async () => {
  const request = new AsyncLocalStorage<string>();
  const seenBySettings = [];
  const Item = await modelWith(
    [
      {
        field: 'no',
        scope: 'org',
        numberField: 'seq',
        gapless: 'auto',
        format: ({ number }) => `${request.getStore()}-${number}`,
      },
      {
        field: 'lines.no',
        scope: '$parent.org',
        numberField: 'lines.seq',
        gapless: 'auto',
        settings: (scope) => void seenBySettings.push(scope['$parent.org'] + request.getStore()),
      },
    ],
    { org: String, lines: [{ text: String }] },
  );
  const save = (org) => request.run(org, () => Item.create({ org, lines: [{}] }));
  const commands = await commandsOf(() => Promise.all(['a', 'b', 'c'].map(save)));
  expect(commands.filter(({ commandName }) => commandName === 'commitTransaction')).toHaveLength(1);
  expect((await stored('no')).sort()).toEqual(['a-1', 'b-1', 'c-1']);
  expect(new Set(seenBySettings)).toEqual(new Set(['aa', 'bb', 'cc']));
});

describe.each([462, 388])('a commit that the server refuses with code %i', (errorCode) => {
  // Some servers say that 462 may be tried again, and then the tries end at timeoutMS.
  async function whileCommitsAreRefused(work) {
    await failCommand({ failCommands: ['commitTransaction'], errorCode }, 10_000);
    const error = await errorOf(work());
    expect((error.cause ?? error).code).toBe(errorCode);
    await admin({ configureFailPoint: 'failCommand', mode: 'off' });
  }

  test('leaves the unsaved document without a number', async () => {
    const Item = await modelWith({ field: 'no', gapless: 'auto', timeoutMS: 5000 });
    await Item.create({});
    const item = new Item({});
    await whileCommitsAreRefused(() => item.save());
    expect([item.no, item.isNew]).toEqual([undefined, true]);
    await Item.create({});
    await item.save();
    expect(await stored('no')).toEqual([1, 2, 3]);
  });

  test('in transaction() makes the next save draw again', async () => {
    const Item = await modelWith({ field: 'no', gapless: true, timeoutMS: 5000 });
    const save = (item) => sequenceOf(Item).transaction((session) => item.save({ session }));
    const item = new Item({});
    await whileCommitsAreRefused(() => save(item));
    await save(new Item({}));
    await save(item);
    expect(await stored('no')).toEqual([1, 2]);
  });
});
