import { cond, literal, withVariables, type Expression } from './expressions';

/** Below this, comparing with each `_id` is faster than halving again. */
const SHORT_LIST = 32;

/**
 * Where the document's `_id` is in the list. In an update, `$indexOfArray` compares with each item,
 * so a batch's time would grow with its square. This halves a list that is in `_id` order, as most
 * are, and searches all of it only after a miss.
 */
export function positionAmong(ids: readonly unknown[]): Expression {
  if (ids.length <= SHORT_LIST) return { $indexOfArray: [literal(ids), '$_id'] };
  const between = (from: number, to: number): Expression => {
    if (to - from <= SHORT_LIST) return { $indexOfArray: ['$$ids', '$_id', from, to] };
    const middle = (from + to) >> 1;
    const isBefore = { $lt: ['$_id', literal(ids[middle])] };
    return cond(isBefore, between(from, middle), between(middle, to));
  };
  const orAnywhere = cond({ $gte: ['$$near', 0] }, '$$near', { $indexOfArray: ['$$ids', '$_id'] });
  return withVariables(
    { ids: literal(ids) },
    withVariables({ near: between(0, ids.length) }, orAnywhere),
  );
}
