/** Breaks long text and long shell commands into lines that fit a terminal. */

export const COLUMNS = 80;

/** Breaks text at spaces so that it fits a terminal. A longer word, such as an `_id`, stays whole. */
export function wrap(text: string, indent = ''): string {
  if (indent.length + text.length <= COLUMNS) return indent + text;
  return fill(text.split(/ +/), COLUMNS - indent.length)
    .map((line) => indent + line)
    .join('\n');
}

/**
 * Spreads a shell command over as many lines as it needs, joined by backslashes so that it can be
 * pasted.
 */
export function continued(words: readonly string[], indent = ''): string {
  // Four columns are reserved: two for the " \" at a line's end, and two for the deeper indent.
  return indent + fill(words, COLUMNS - indent.length - 4).join(` \\\n${indent}  `);
}

/** Puts as many words on each line as fit in `width`. */
function fill(words: readonly string[], width: number): string[] {
  const lines: string[] = [];
  for (const word of words) {
    const joined = `${lines.at(-1)} ${word}`;
    if (lines.length > 0 && joined.length <= width) lines[lines.length - 1] = joined;
    else lines.push(word);
  }
  return lines;
}
