/** Stored text may hold anything, and must still be safe to print and to paste into a shell. */

/** Characters that a terminal acts on, or that break or reorder a line. */
const CONTROLS = /[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/gu;

/** Spells control characters as JSON does, so JSON stays valid and keeps its value. */
export function printable(text: string): string {
  return text.replace(CONTROLS, (character) => {
    const hex = character.charCodeAt(0).toString(16);
    return `\\u${hex.padStart(4, '0')}`;
  });
}

/** Makes the text one word for a POSIX shell. It adds quotes only if they are needed. */
export function quoted(text: string): string {
  return /^[\w./,=:@+-]+$/.test(text) ? text : inQuotes(text);
}

/**
 * Quotes the text for a POSIX shell. Text with a control character gets `$'…'`, the only quotes
 * that can spell one. It is spelt as octal bytes, which mean the same in every locale.
 */
export function inQuotes(text: string): string {
  if (printable(text) === text) return `'${text.replaceAll("'", `'\\''`)}'`;
  const escaped = text.replace(/['\\]/g, '\\$&').replace(CONTROLS, asOctalBytes);
  return `$'${escaped}'`;
}

function asOctalBytes(character: string): string {
  const bytes = [...Buffer.from(character)];
  return bytes.map((byte) => `\\${byte.toString(8).padStart(3, '0')}`).join('');
}
