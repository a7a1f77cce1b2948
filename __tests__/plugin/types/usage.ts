// Compiled, never run: see types.test.ts.
import { model, plugin, Schema } from 'mongoose';
import {
  autoIncrement,
  counterModel,
  SequenceError,
  sequenceOf,
  type AlsoReadFunction,
  type AutoIncrementOptions,
  type FormatInput,
} from 'mongoose-nextval';

type Same<A, B> =
  (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false;
declare function gives<Expected>(): <Actual>(
  promise: Promise<Actual>,
  ...mismatch: Same<Actual, Expected> extends true ? [] : [never]
) => void;

const schema = new Schema({
  number: String,
  big: BigInt,
  meta: { no: Number },
  comments: [{ no: Number }],
});
schema.plugin(autoIncrement, {
  field: 'number',
  scope: ['a', 'b'],
  format: '{seq}',
  reset: 'year',
});
schema.plugin(autoIncrement, { field: 'big', start: 1n, when: (doc) => doc.isNew });
// @ts-expect-error a misspelt option
schema.plugin(autoIncrement, { field: 'number', stepp: 2 });
// @ts-expect-error a value that the option doesn't take
schema.plugin(autoIncrement, { field: 'number', reset: 'week' });
declare const maybe: AutoIncrementOptions | undefined;
schema.plugin(autoIncrement, maybe);
schema.plugin(autoIncrement, { ...maybe, field: 'number' });
// @ts-expect-error no field
schema.plugin(autoIncrement, {});
// @ts-expect-error no options
autoIncrement(schema);
autoIncrement(schema, { field: 'number' });
plugin(autoIncrement, { field: 'id' });
const Inferred = model('Inferred', schema);

gives<string>()(sequenceOf(Inferred, 'number').next());
gives<bigint[]>()(sequenceOf(Inferred, 'big').reserve(2));
gives<number>()(sequenceOf(Inferred, 'meta.no').peek());
gives<number>()(sequenceOf(Inferred, 'comments.no').next());
gives<number | string | bigint>()(sequenceOf(Inferred, 'undeclared').next());
gives<number | string | bigint>()(sequenceOf(Inferred).next());
// @ts-expect-error these checks can fail
gives<number>()(sequenceOf(Inferred, 'number').next());

const options: AutoIncrementOptions = { field: '_id' };
const Declared = model(
  'Declared',
  new Schema<{ _id: number }>({ _id: Number }).plugin(autoIncrement, options),
);
gives<number>()(sequenceOf(Declared, '_id').next());
gives<boolean>()(sequenceOf(Declared).transaction(async (session) => session.inTransaction()));
gives<number>()(counterModel().increment('name', { by: 2 }));
// @ts-expect-error a custom counter needs its place
sequenceOf(Declared).importCounters({ from: 'custom' });
// @ts-expect-error not a code
export const isUnknown = (error: SequenceError) => error.code === 'NOPE';

interface Invoice {
  tenant: string;
  status: 'draft' | 'issued';
}
schema.plugin(autoIncrement, {
  field: 'number',
  when: (invoice) => invoice.status === 'issued',
  settings: async ({ tenant }, { session }) => ({ format: `${tenant.trim()}{seq}${session?.id}` }),
  format: ({ number, scope, date, period }) =>
    number.toFixed() + scope.tenant + date.getDay() + period?.trim(),
} satisfies AutoIncrementOptions<Invoice>);
// @ts-expect-error not a status
const isMisspelt: AutoIncrementOptions<Invoice>['when'] = (doc) => doc.status === 'isued';
export { isMisspelt };
schema.plugin(autoIncrement, {
  field: 'number',
  format: ({ number }) => number.toFixed(),
  settings: ({ tenant }) => tenant,
});
// @ts-expect-error the number is no string
schema.plugin(autoIncrement, { field: 'number', format: ({ number }) => number.trim() });
// @ts-expect-error not a period
schema.plugin(autoIncrement, { field: 'number', settings: () => ({ reset: 'week' }) });
gives<string>()(sequenceOf(Inferred, 'number').format(1));
gives<string | undefined>()(
  sequenceOf(Inferred, 'number')
    .parse('1')
    .then((found) => found?.value),
);

interface TenantScope {
  tenant: string;
}
declare const scope: TenantScope;
const numbers = sequenceOf(Inferred, 'number');
schema.plugin(autoIncrement, { field: 'number', when: (doc: { issuedAt?: Date }) => doc.issuedAt });
gives<string>()(numbers.format(1, { scope, settings: { format: 'A-{seq}' } }));
gives<boolean>()(numbers.remove({ scope, period: '2026' }));
gives<number>()(numbers.audit({ scope }).then(({ invalidSettings }) => invalidSettings));
numbers.seed({ scope });
numbers.importCounters({ from: numbers.list() });
// @ts-expect-error an entry needs its last number
numbers.importCounters({ from: [{ scope }] });

const keep = { explicit: 'keep' } as const;
const draft = new Inferred();
draft.save({ explicit: 'keep' });
Inferred.create([{ number: '1' }], { explicit: 'keep' });
Inferred.insertOne({}, { explicit: 'keep' });
Inferred.insertMany([{}], { explicit: 'overwrite' });
Inferred.bulkSave([draft], { explicit: 'keep' });
Inferred.bulkWrite([], { explicit: 'keep' });
Inferred.updateOne({}, {}, { explicit: 'keep' });
Inferred.updateMany({}, {}, { explicit: 'keep' });
Inferred.replaceOne({}, {}, { explicit: 'keep' });
Inferred.findOneAndUpdate({}, {}, keep);
// @ts-expect-error not a mode
draft.save({ explicit: 'kept' });
// @ts-expect-error not a mode
Inferred.updateOne({}, {}, { explicit: true });

interface Dated {
  org: import('mongoose').Types.ObjectId;
  issuedAt?: Date | null;
  place?: { desk: string } | null;
  extra: unknown;
}
type OfDated = AutoIncrementOptions<Dated>;
type OfHydrated = AutoIncrementOptions<import('mongoose').HydratedDocument<Dated>>;
schema.plugin(autoIncrement, {
  field: 'no',
  scope: ['org', 'place.desk', 'extra.any', '$parent._id'],
  dateField: 'issuedAt',
} satisfies OfDated);
schema.plugin(autoIncrement, {
  field: 'no',
  scope: 'place.desk',
  dateField: 'createdAt',
} satisfies OfHydrated);
// @ts-expect-error a misspelt scope
export const misspeltScope = { field: 'no', scope: 'ogr' } satisfies OfDated;
// @ts-expect-error a misspelt path in a list
export const misspeltInList = { field: 'no', scope: ['org', 'place.dsek'] } satisfies OfHydrated;
// @ts-expect-error a misspelt date
export const misspeltDate = { field: 'no', dateField: 'isuedAt' } satisfies OfDated;

interface Letter {
  kind: 'SK' | 'MEMO';
  office: string;
}
type OfLetter = AutoIncrementOptions<Letter>;
const readHex: AlsoReadFunction = (text) =>
  text.startsWith('0x') ? { number: BigInt(text) } : null;
schema.plugin(autoIncrement, {
  field: 'number',
  format: ({ doc, year, month, day }) => doc.kind.toLowerCase() + (year + month + day).toFixed(),
  alsoRead: ['C{seq}', readHex, (text) => ({ number: text.length, period: text.slice(0, 4) })],
  settings: ({ office }) => ({ start: office === 'main' ? 5001 : '1', reset: '', format: '' }),
} satisfies OfLetter);
schema.plugin(autoIncrement, { field: 'number', format: ({ doc }) => doc.any, alsoRead: readHex });
export const typedInput = ({ doc }: FormatInput<{ office: string }, Letter>) => doc.kind;
// @ts-expect-error a misspelt path of the document
export const misspeltKind = { field: 'no', format: ({ doc }) => doc.knid } satisfies OfLetter;
// @ts-expect-error the month is a number
export const monthAsText = { field: 'no', format: ({ month }) => month.trim() } satisfies OfLetter;
// @ts-expect-error the number must not be text
export const numberAsText: AlsoReadFunction = (text) => ({ number: text });
// @ts-expect-error the answer must come at once
export const lateAnswer: AlsoReadFunction = async () => null;
// @ts-expect-error not a start
schema.plugin(autoIncrement, { field: 'number', settings: () => ({ start: true }) });
declare const letter: Letter;
gives<string>()(numbers.next({ doc: letter }));
gives<string[]>()(numbers.reserve(2, { doc: draft }));
gives<string>()(numbers.peek({ doc: letter, period: '2026' }));
gives<string>()(numbers.format(1, { doc: letter }));
numbers.importCounters({ from: [{ period: 2026, last: 1 }] });
// @ts-expect-error a restart gives no value
numbers.restart({ doc: letter });
// @ts-expect-error a repair takes no session
numbers.repair({ keepOldIn: 'old', session: draft.$session() });
