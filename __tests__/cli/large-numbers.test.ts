// A number beyond 2^53 is read exactly or refused. Rounded, it would name another counter.
import { collection, counters, stored } from '../support/database';
import { startNode } from '../support/processes';

const LARGE = '1234567890123456789';
const keyOf = (digits) => `items.no|{"org":{"$numberLong":"${digits}"}}`;
const modelFlags = (name) => `--models __tests__/fixtures/tenants.cjs --model ${name}`;
const FLAGS = '--collection items --field no';

function cli(line, input = '') {
  const { child, ended } = startNode(['dist/cli/main.js', ...line.split(' ')]);
  child.stdin.end(input);
  return ended;
}

describe.each([
  ['--where', 2, (org, model) => cli(`restart ${modelFlags(model)} --at 8 --where {"org":${org}}`)],
  [
    '--from-file',
    1,
    (org, model) =>
      cli(`import ${modelFlags(model)} --from-file -`, `{"scope":{"org":${org}},"last":7}`),
  ],
])('%s', (_, failure, setCounter) => {
  test.each([
    [LARGE, 'BigInt', keyOf(LARGE)],
    ['-9007199254740993', 'BigInt', keyOf('-9007199254740993')],
    [LARGE, 'String', `items.no|{"org":"${LARGE}"}`],
    ['0.30000000000000004', 'Number', 'items.no|{"org":0.30000000000000004}'],
  ])('reads %s for a %s path', async (org, model, key) => {
    const { code } = await setCounter(org, model);
    expect([code, await counters()]).toEqual([0, { [key]: 7 }]);
  });

  test.each([
    [`${LARGE}.0`, 'BigInt', /exactly.*\$numberLong/],
    ['1.23457E+18', 'BigInt', /exactly.*\$numberLong/],
    [`${LARGE}0`, 'BigInt', /exactly.*\$numberLong/],
    [`0.${LARGE}`, 'String', /exactly.*\$numberDecimal/],
    ['{"$numberLong":"9999999999999999999"}', 'BigInt', /doesn't fit \$numberLong/],
    [`{"$numberInt":"${LARGE}"}`, 'BigInt', /doesn't fit \$numberInt/],
    [LARGE, 'Number', /"org" is a Number.*BigInt/],
    [`"${LARGE}"`, 'Number', /"org" is a Number.*BigInt/],
  ])('refuses %s for a %s path', async (org, model, message) => {
    const { code, stderr } = await setCounter(org, model);
    expect([code, stderr, await counters()]).toEqual([failure, expect.stringMatching(message), {}]);
  });
});

test('--filter, --from and the --where of seed are exact too', async () => {
  const large = BigInt(LARGE);
  await collection().insertMany([
    { _id: large - 1n, org: large },
    { _id: large, org: large },
    { _id: large + 1n, org: BigInt(Number(large)), no: 5 },
    { _id: large + 2n, org: BigInt(Number(large)) },
  ]);
  await cli(`backfill ${modelFlags('BigInt')} --filter {"org":${LARGE}} --from ${LARGE}`);
  await cli(`seed ${FLAGS} --scope org --where {"org":${LARGE}}`);
  expect([await stored('no'), await counters()]).toEqual([
    [undefined, 1, 5, undefined],
    { [keyOf(LARGE)]: 1 },
  ]);
});

test('a large double is printed with its type, so that it is read back as the same value', async () => {
  await collection().insertOne({ _id: 2 ** 60 });
  const { stdout } = await cli(`audit ${FLAGS} --json`);
  const [id] = JSON.parse(stdout).samples.unnumbered;
  expect(id).toEqual({ $numberDouble: '1152921504606847000' });
  await cli(`backfill ${FLAGS} --type number --filter ${JSON.stringify({ _id: id })}`);
  expect(await stored('no')).toEqual([1]);
});
