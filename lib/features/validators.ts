/** Validation comes before numbering, so a generated value that breaks its path's rules is stored. This warns of it. */
import type { Feature } from '../core/numberer';
import type { Sequence } from '../schema/sequences';
import { show } from '../support/rules';
import { warnOnce } from '../warnings';

export const validators: Feature = (inner) => ({
  ...inner,
  assigned(assignment, context) {
    inner.assigned?.(assignment, context);
    const { slot, value, number } = assignment;
    const problem = number !== undefined && problemWithValue(slot.sequence, value);
    if (problem)
      warnOnce(
        'NEXTVAL_INVALID_VALUE',
        slot.sequence,
        `${problem} It was stored, and later saves of its document will fail validation. Change the format or the rule.`,
      );
  },
});

/** The application's own validators may need the document or do I/O, so only Mongoose's are asked. */
export function problemWithValue({ path, rules }: Sequence, value: unknown): string | undefined {
  const broken = rules.find(({ validator }) => !validator(value));
  return broken && `${show(value)} breaks the "${broken.name}" rule of "${path}".`;
}
