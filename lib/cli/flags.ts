/**
 * The flags that several commands take. Those that describe a sequence are made from the table of
 * the plugin's options, so a flag accepts exactly what its option does.
 */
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

/** Reads a flag's text. If the flag is repeated, `earlier` is its value so far. */
type Parser = (text: string, earlier?: unknown) => unknown;

/** Makes a parser that reads a flag's text, and checks the value by the rule of its option. */
export function checked(rule: Rule, read: Parser = String): Parser {
  return (text, earlier) => {
    const value = read(text, earlier);
    if (!rule.accepts(value)) throw new InvalidArgumentError(`Use ${rule.expected}.`);
    return value;
  };
}

/**
 * Reads a whole number, as a bigint if it is too large for a number. Other text gives undefined.
 */
export function integer(text: string): number | bigint | undefined {
  if (!/^[+-]?\d+$/.test(text)) return undefined;
  return within(SAFE_INTEGERS, BigInt(text)) ? Number(text) : BigInt(text);
}

/** Reads a flag that may be repeated, and whose values may also be separated by commas. */
function list(text: string, earlier: unknown = []): string[] {
  return [...(earlier as string[]), ...text.split(',').map((item) => item.trim())];
}

/** Reads a flag that may be repeated, and whose values may contain commas. */
function texts(text: string, earlier: unknown = []): unknown[] {
  return [earlier, text].flat();
}

/** The flag for one of the plugin's options, as a list that is empty if the option has none. */
function flagFor(name: string, rule: OptionRule): Option[] {
  if (!rule.flag) return [];
  const { takes, help } = rule.flag;
  const kebab = name.replace(/[A-Z]+/g, (capitals) => `-${capitals.toLowerCase()}`);
  if (takes === 'on') return [new Option(`--${kebab}`, help)];
  if (takes === 'off') return [new Option(`--no-${kebab}`, help)];
  const read = { text: String, texts, integer, list }[takes];
  const placeholder = takes === 'texts' ? 'text' : takes;
  return [new Option(`--${kebab} <${placeholder}>`, help).argParser(checked(rule, read))];
}

const OPTION_FLAGS = Object.entries(OPTION_TABLE).flatMap(([name, rule]) =>
  flagFor(name, rule).map((flag) => ({ name, flag })),
);

/** The flags that every command takes, in the groups that `--help` shows. */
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

/** The `--date` flag. `byDefault` tells `--help` what happens without it. */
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

/** The plugin's options that the flags stand for. */
export function optionsFrom(flags: CommonFlags): Partial<AutoIncrementOptions> {
  return Object.fromEntries(
    OPTION_FLAGS.map(({ name, flag }) => {
      const value = flags[flag.attributeName()];
      // Commander reports true for a --no- flag that was not given.
      return [name, flag.negate && value ? undefined : value];
    }),
  );
}

/**
 * A command that writes values must know their type, and without a schema only a flag can give it.
 */
export function requireValueType({ collection, type, format }: CommonFlags): void {
  if (!collection || type || format) return;
  throw new UsageError(
    'this command must know how values are stored. Add --type number, string or bigint, or --format.',
  );
}
