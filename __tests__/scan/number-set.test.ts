import fc from 'fast-check';
import { NumberSet } from '../../lib/scan/number-set';
import { seeded, times } from '../support/values';

test('a NumberSet knows the holes and the repeats that a Set knows', () => {
  const numbers = fc.array(fc.bigInt(-400n, 400n), { maxLength: 900, size: 'max' });
  const property = fc.property(numbers, fc.bigInt(-450n, 0n), (added, from) => {
    const repeated = new Set();
    const numberSet = new NumberSet((number) => repeated.add(number));
    for (const number of added) numberSet.add(number);
    const inHoles = [...numberSet.holesIn([from, from + 499n])].flatMap(([first, last]) =>
      times(Number(last - first) + 1, (index) => Number(first) + index),
    );
    const held = new Set(added.map(Number));
    expect(inHoles).toEqual(
      times(500, (index) => Number(from) + index).filter((number) => !held.has(number)),
    );
    const twice = added.toSorted().filter((number, index, all) => number === all[index + 1]);
    expect([...repeated].map(Number).sort()).toEqual([...new Set(twice)].map(Number).sort());
  });
  fc.assert(property, seeded(100));
});
