// A `settings` function that gives no answer.
import { modelWith, stored } from '../support/database';
import { times } from '../support/values';

const OPTIONS = { field: 'no', scope: 'title', numberField: 'seq' };

test('after one call gives no answer, the rest of a batch does not wait again', async () => {
  const settings = jest.fn(() => new Promise(() => {}));
  const Item = await modelWith({ ...OPTIONS, settings, timeoutMS: 100 });
  const documents = times(200, (index) => ({ title: `org ${index}` }));
  await expect(
    Item.insertMany(documents, { ordered: false, throwOnValidationError: true }),
  ).rejects.toThrow(/gave no answer/);
  expect(settings.mock.calls.length).toBeLessThan(documents.length);
  expect(await stored('no')).toEqual([]);
});
