// Values of an earlier system, which no template describes: 'old:2s', or 'old:2s@2026' with a period.

export function oldText(number, period) {
  return `old:${number.toString(36)}${period ? `@${period}` : ''}`;
}

/** The application's `alsoRead` function. The reference model never calls it. */
export function readOldText(text) {
  const [, digits, period] = /^old:(\w+)(?:@(.+))?$/.exec(text) ?? [];
  if (!digits) return null;
  return { number: parseInt(digits, 36), ...(period && { period }) };
}
