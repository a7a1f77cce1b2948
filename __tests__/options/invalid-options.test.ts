import { model, Schema } from 'mongoose';
import * as library from '../../lib';
import { failure } from '../support/values';

const { autoIncrement } = library;

const paths = {
  tenant: String,
  at: Date,
  tags: [String],
  count: Number,
  flag: Boolean,
  preset: { type: Number, default: 0 },
  meta: { by: String },
};

test.each([
  [{ feild: 'no' }, /"feild" is not an option. Use one of: field/],
  [{ field: undefined }, /"field" is missing.*\{ field: 'id' \}/],
  [{ field: '' }, /"field".*Use a path/],
  [{ field: '$no' }, /"field".*Use a path/],
  [{ field: '__proto__.no' }, /"field".*Use a path/],
  [{ field: 'flag' }, /"field" is declared as Boolean. Declare/],
  [{ field: 'meta' }, /"field".*Name a path that holds one value/],
  [{ field: 'tenant.no' }, /"field" lies inside "tenant"/],
  [{ field: 'preset' }, /"field" has a default.*Remove/],
  [{ type: Number }, /"type".*Use one of 'number'/],
  [{ field: 'count', type: 'string' }, /"type".*Remove "type"/],
  [{ start: '1' }, /"start".*Use a whole number/],
  [{ start: 1.5 }, /"start".*Use a whole number/],
  [{ start: 2n ** 60n }, /"start".*'bigint'/],
  [{ step: 0 }, /"step".*other than 0/],
  [{ start: 5, end: 4 }, /"end".*Swap/],
  [{ step: -1, end: 4 }, /"end".*sign of "step"/],
  [{ cycle: true }, /"cycle" needs "end"/],
  [{ cycle: true, end: 5, index: true }, /Remove "index"/],
  [{ cycle: true, end: 5, gapless: true }, /"gapless" excludes "cycle"/],
  [{ cache: 10, gapless: true }, /"gapless" excludes "cache"/],
  [{ cache: 0 }, /"cache".*from 1 to/],
  [{ scope: 5 }, /"scope".*Use a path or a list/],
  [{ scope: 'tags' }, /"scope".*holds a list/],
  [{ scope: 'meta' }, /"scope".*List the paths/],
  [{ field: 'count', scope: 'count' }, /Remove it from "scope"/],
  [{ format: 'INV' }, /"format" must hold \{seq\} exactly once/],
  [{ format: '{seq}{seq}' }, /"format" must hold \{seq\} exactly once/],
  [{ format: '{yyyy}{seq}' }, /unknown token \{yyyy\}. Use/],
  [{ format: '{tenant}{seq}' }, /unknown token \{tenant\}.*"scope"/],
  [{ format: '{seq:9999}' }, /at most/],
  [{ format: '{seq}', field: 'count' }, /"format".*Make it a String/],
  [{ reset: 'week' }, /"reset".*Use one of/],
  [{ reset: 'year' }, /"reset" needs a "format"/],
  [{ reset: 'month', format: '{MM}-{seq}' }, /Add \{YYYY\}/],
  [{ reset: 'day', format: '{YY}{DD}-{seq}' }, /Add \{MM\}/],
  [{ dateField: 'tenant' }, /"dateField".*Name a Date path/],
  [{ timeZone: 'Mars/Olympus' }, /"timeZone".*IANA/],
  [{ name: '' }, /"name".*not empty/],
  [{ counterCollection: 'a$b' }, /"counterCollection".*without '\$'/],
  [{ explicit: true }, /"explicit".*'keep'/],
  [{ when: true }, /"when".*a function/],
  [{ when: () => true, field: '_id' }, /"when".*another "field"/],
  [{ autoSeed: 'no' }, /"autoSeed".*true or false/],
  [{ index: 1 }, /"index".*true or false/],
  [{ timeoutMS: 0 }, /"timeoutMS".*from 1/],
  [{ yearStart: '02-29' }, /"yearStart".*every year has/],
  [
    { yearStart: '04-01', reset: 'year', format: '{YYYY}-{seq}', periodField: 'p' },
    /same text. Use \{FY\}/,
  ],
  [{ yearStart: '04-01', reset: 'year', format: '{YYYY}{MM}-{seq}' }, /Add \{FY\}.*"periodField"/],
  [{ format: () => 'a' }, /needs "numberField"/],
  [{ format: () => 'a', numberField: 'n', reset: 'day' }, /needs "periodField"/],
  [{ settings: () => ({}) }, /"settings" needs "numberField"/],
  [
    { settings: () => ({}), numberField: 'n', format: '{YY}{seq}', reset: 'year' },
    /needs "periodField"/,
  ],
  [{ settings: () => ({}), numberField: 'n', cache: 5 }, /Remove "cache"/],
  [{ periodField: 'p' }, /"periodField" needs "reset"/],
  [{ periodField: 'count', reset: 'day' }, /"periodField".*Declare it as a String/],
  [{ numberField: 'tenant' }, /"numberField".*Number or BigInt/],
  [{ numberField: 'id' }, /"numberField".*path of its own/],
  [{ field: '_id', reset: 'day', periodField: 'p' }, /_id is unique/],
  [{ alsoRead: ['C'] }, /"alsoRead" must hold \{seq\}/],
  [{ alsoRead: ['{*}{*}{*}{seq}'] }, /at most 2/],
  [{ alsoRead: ['C{seq}'], format: '{YY}{seq}', reset: 'year' }, /Set "dateField"/],
  ['no', /Pass an object/],
])('%o fails at schema.plugin()', (given, message) => {
  const options = typeof given === 'object' ? { field: 'id', ...given } : given;
  expect(() => new Schema(paths).plugin(autoIncrement, options)).toThrow(
    failure('INVALID_OPTION', message),
  );
});

test('there must be options', () => {
  expect(() => new Schema(paths).plugin(autoIncrement)).toThrow(
    failure('INVALID_OPTION', /"field" is missing/),
  );
});

test('a scope path that is never declared fails when the model is compiled, in a child schema too', () => {
  const misspelt = () => new Schema(paths).plugin(autoIncrement, { field: 'no', scope: 'tenent' });
  for (const schema of [misspelt(), new Schema({ lines: [misspelt()] })])
    expect(() => model('Item', schema)).toThrow(
      failure('INVALID_OPTION', /"scope" names "tenent".*Declare it/),
    );
});

test('a field takes one sequence', () => {
  const schema = new Schema({}).plugin(autoIncrement, { field: 'no' });
  expect(() => schema.plugin(autoIncrement, { field: 'no', step: 2 })).toThrow(
    failure('INVALID_OPTION', /has a sequence already/),
  );
});

test('the exports are these', () => {
  expect(Object.keys(library).sort()).toEqual([
    'SequenceError',
    'autoIncrement',
    'counterModel',
    'sequenceOf',
  ]);
});
