import { SequenceError } from '../../lib';

test('instanceof SequenceError holds across two copies of the package, and for nothing else', () => {
  let Other;
  jest.isolateModules(() => ({ SequenceError: Other } = jest.requireActual('../../lib/errors')));
  class Own extends SequenceError {}
  const [error, own] = [new Other('TIMEOUT', 'a'), new Own('TIMEOUT', 'b')];
  expect(Other).not.toBe(SequenceError);
  expect([error instanceof SequenceError, own instanceof Other, own instanceof Own]).toEqual([
    true,
    true,
    true,
  ]);
  expect(error instanceof Own).toBe(false);
  const others = [null, 'text', Object.assign(new Error(), { name: 'SequenceError' })];
  expect(others.filter((one: unknown) => one instanceof SequenceError)).toEqual([]);
});

test('a message ends with one link to the manual, also where it is built from another', () => {
  const inner = new SequenceError('TIMEOUT', 'It took too long.');
  expect(new SequenceError('UNSUPPORTED', `${inner.message} Try again.`).message).toBe(
    'It took too long. Try again. See docs/errors.md#unsupported in the mongoose-nextval package.',
  );
});
