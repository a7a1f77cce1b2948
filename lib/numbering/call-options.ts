/** Reads `explicit` and `renumber`, the two options by which a call may change a stored number. */
import { sequenceError } from '../errors';
import { allSequencesOf } from '../model/all-sequences';
import type { WriteContext } from '../model/context';
import type { Sequence } from '../model/sequence';
import { sequenceNameOf } from '../model/sequences';
import { OPTION_TABLE } from '../options/option-table';
import type { Explicit } from '../options/options';
import type { AnyModel } from '../seams/types';
import type { Data } from '../support/data';
import { problemWith, show } from '../support/rules';

/** Picks `explicit` and `renumber` from the options of a call, and refuses a wrong value. */
export function callOptionsIn(
  model: AnyModel,
  { explicit, renumber }: Data,
): Pick<WriteContext, 'explicit' | 'renumber'> {
  const problem = problemWithExplicit(explicit) ?? problemWithRenumber(model, renumber);
  if (problem) throw sequenceError('INVALID_ARGUMENT', sequenceNameOf(model), problem);
  return {
    explicit: explicit as Explicit | undefined,
    renumber: typeof renumber === 'string' ? [renumber] : (renumber as WriteContext['renumber']),
  };
}

function problemWithExplicit(explicit: unknown): string | undefined {
  if (explicit === undefined) return undefined;
  return problemWith('explicit', explicit, OPTION_TABLE.explicit);
}

/**
 * A misspelt field is refused. It would mean `false` for every sequence, and so let a document take
 * its old number into another series.
 */
function problemWithRenumber(model: AnyModel, renumber: unknown): string | undefined {
  if (renumber === undefined || typeof renumber === 'boolean') return undefined;
  const fields = new Set<unknown>(allSequencesOf(model).map(({ path }) => path));
  if ([renumber].flat().every((field) => fields.has(field))) return undefined;
  return `"renumber" can't be ${show(renumber)}. Use true, false, or one or more of the numbered fields: ${[...fields].map(show).join(', ')}.`;
}

/**
 * Whether the call asks for a new number when the document goes to another series. The result is
 * undefined if the call doesn't say.
 */
export function renumberFor({ path }: Sequence, { renumber }: WriteContext): boolean | undefined {
  return typeof renumber === 'object' ? renumber.includes(path) : renumber;
}

/** Says what to do with a value that the write gives this sequence's field. */
export function explicitFor(sequence: Sequence, context: WriteContext): Explicit {
  // A request to renumber that is sent twice still has the old number in it, and must succeed.
  if (renumberFor(sequence, context)) return 'overwrite';
  return context.explicit ?? sequence.definition.explicit;
}

/**
 * Whether the call, or else the plugin's options, let the application write this sequence's numbers
 * itself.
 */
export function isKeeping({ definition }: Sequence, context: WriteContext): boolean {
  return (context.explicit ?? definition.explicit) === 'keep';
}
