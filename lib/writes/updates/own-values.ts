/** An update that gives a draft a value of the caller's. */
import { outputsOf, type Sequence } from '../../schema/sequences';
import { isBlank } from '../../sequence/values';
import { copyTree, isPlainObject } from '../../support/data';
import { deleteValueAt } from '../../support/paths';
import { withValues } from '../update-values';
import { UNKNOWN } from '../upserts/filters';
import { predictWrite } from '../upserts/insert-plan';
import { lookUp } from '../upserts/prediction';
import type { Write } from '../upserts/write';

export function setsValue({ update, ...write }: Write, { leaf }: Sequence): boolean {
  const onMatch = isPlainObject(update) ? { ...update, $setOnInsert: {} } : update;
  const after = predictWrite({ ...write, update: onMatch }, {});
  return after !== UNKNOWN && !isBlank(lookUp(after, leaf));
}

export function withoutValue(write: Write, sequence: Sequence): Write {
  const { update, replacement } = write;
  const outputs = outputsOf(sequence);
  if (Array.isArray(update))
    return { ...write, update: [...update, { $unset: outputs.map(({ path }) => path) }] };
  if (!replacement) {
    const stripped = withValues(
      update ?? {},
      outputs.map(({ leaf }) => [leaf, undefined]),
      '$set',
      {},
    );
    return { ...write, update: Object.keys(stripped).length > 0 ? stripped : { $set: {} } };
  }
  const body = copyTree(replacement.body);
  for (const { leaf } of outputs) deleteValueAt(body, leaf);
  return {
    ...write,
    replacement: { body, carried: outputs.map(({ path }) => path).concat(replacement.carried) },
  };
}
