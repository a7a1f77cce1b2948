import { InvalidArgumentError, Option } from 'commander';
import { OPTION_TABLE, type OptionRule } from '../options/option-table';
import type { AutoIncrementOptions } from '../options/options';
import { WHERE_RULES } from '../routines/arguments';
import type { Data } from '../support/data';
import type { Rule } from '../support/rules';
import { SAFE_INTEGERS, within } from '../values/steps';
import { UsageError } from './failure';

/** The flags that every command takes. */
export interface CommonFlags extends Data {
  uri?: string;
  models?: string;
  model?: string;
  collection?: string;
  field?: string;
  json?: boolean;
  dryRun?: boolean;
  alsoRead?: string[];
}

type Parser = (text: string, earlier?: unknown) => unknown;

/** Reads a flag's text, and holds the value to the rule of the option that it stands for. */
export function checked(rule: Rule, read: Parser = String): Parser {
  return (text, earlier) => {
    const value = read(text, earlier);
    if (!rule.accepts(value)) throw new InvalidArgumentError(`Use ${rule.expected}.`);
    return value;
  };
}

export function integer(text: string): number | bigint | undefined {
  if (!/^[+-]?\d+$/.test(text)) return undefined;
  return within(SAFE_INTEGERS, BigInt(text)) ? Number(text) : BigInt(text);
}

function list(text: string, earlier: unknown = []): string[] {
  return [...(earlier as string[]), ...text.split(',').map((item) => item.trim())];
}

function texts(text: string, earlier: unknown = []): unknown[] {
  return [earlier, text].flat();
}

function flagFor(name: string, rule: OptionRule): Option[] {
  if (!rule.flag) return [];
  const { takes, help } = rule.flag;
  const kebab = name.replace(/[A-Z]+/g, (capitals) => `-${capitals.toLowerCase()}`);
  if (takes === 'on') return [new Option(`--${kebab}`, help)];
  if (takes === 'off') return [new Option(`--no-${kebab}`, help)];
  const read = { text: String, texts, integer, list }[takes];
  return [
    new Option(`--${kebab} <${takes === 'texts' ? 'text' : takes}>`, help).argParser(
      checked(rule, read),
    ),
  ];
}

const OPTION_FLAGS = Object.entries(OPTION_TABLE).flatMap(([name, rule]) =>
  flagFor(name, rule).map((flag) => ({ name, flag })),
);

export function commonFlags(): Option[] {
  const inFile = (flag: Option): Option => flag.helpGroup("The application's sequence:");
  const described = (flag: Option): Option => {
    if (!['field', 'also-read'].includes(flag.name())) flag.conflicts('models');
    return flag.helpGroup("Or one given by flags, which must equal the schema's options:");
  };
  return [
    new Option('--uri <uri>', 'the connection string, with its database (default: $MONGODB_URI)'),
    new Option('--json', 'print the result as Extended JSON'),
    inFile(
      new Option('--models <file>', 'a JavaScript or TypeScript file that defines the models'),
    ),
    inFile(new Option('--model <name>', 'which of them, if several; --field picks a sequence')),
    described(new Option('--collection <name>', 'the collection').conflicts('model')),
    ...OPTION_FLAGS.map(({ flag }) => described(flag)),
  ];
}

export function dryRunFlag(): Option {
  return new Option('--dry-run', 'report what would be done, and write nothing');
}

export function dateFlag(byDefault: string): Option {
  const anInstant = {
    ...WHERE_RULES.date,
    expected: 'a time with its zone, such as 2026-03-31T12:00Z',
  };
  // A bare day would be UTC's midnight, which is the day before in half of the zones.
  const instant = (text: string): unknown =>
    /^\d{4}-\d\d-\d\dT.*(Z|[+-]\d\d:?\d\d)$/.test(text) && new Date(text);
  return new Option(
    '--date <time>',
    `a time in the period, with its zone (default: ${byDefault})`,
  ).argParser(checked(anInstant, instant));
}

export function optionsFrom(flags: CommonFlags): Partial<AutoIncrementOptions> {
  return Object.fromEntries(
    OPTION_FLAGS.map(({ name, flag }) => {
      const value = flags[flag.attributeName()];
      // Commander reports true for a --no- flag that was not given.
      return [name, flag.negate && value ? undefined : value];
    }),
  );
}

/** For the commands that write values. */
export function requireValueType({ collection, type, format }: CommonFlags): void {
  if (!collection || type || format) return;
  throw new UsageError(
    'this command must know how values are stored. Add --type number, string or bigint, or --format.',
  );
}
