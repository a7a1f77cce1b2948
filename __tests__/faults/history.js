/**
 * The broken promises in a history. `acknowledged` is what writers were told, and `stored` is what
 * the database holds afterwards: lists of `{ sequence, token, tenant, no }`.
 */
function violationsIn({ acknowledged, stored }) {
  const violations = [];
  const numbersByCounter = new Map();
  for (const { sequence, tenant, token, no } of stored) {
    const counter = `${sequence}/${tenant}`;
    const numbers = numbersByCounter.get(counter) ?? new Set();
    numbersByCounter.set(counter, numbers);
    if (!Number.isInteger(no)) violations.push(`unnumbered: ${token}`);
    else if (numbers.has(no)) violations.push(`duplicate: ${counter} ${no}`);
    else numbers.add(no);
  }
  for (const [counter, numbers] of numbersByCounter) {
    const isWhole = [...numbers].every((no) => no >= 1 && no <= numbers.size);
    if (/^(gapless|auto)\//.test(counter) && !isWhole) violations.push(`gap: ${counter}`);
  }
  const byToken = new Map(stored.map((document) => [document.token, document]));
  if (byToken.size < stored.length) violations.push('stored twice');
  for (const { token, no } of acknowledged) {
    if (!byToken.has(token)) violations.push(`lost: ${token}`);
    else if (no !== undefined && no !== byToken.get(token).no) violations.push(`changed: ${token}`);
  }
  return violations;
}

module.exports = { violationsIn };
