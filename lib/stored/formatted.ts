import { digitsPattern, type Part, type Template } from '../sequence/format';
import { DATE_TOKENS, type Reset } from '../sequence/period';
import { cond, isType, literal, withVariables, type Expression } from './expressions';
import { datesOf } from './periods';
import { digitsToNumber, exactLong, trimmed } from './whole-number';

const TEXT = '$$text';
export const UUID_WIDTH = 36;

/**
 * `parse` from `sequence/format.ts`, for the server: `{ number, period, dates }`, or null. It cuts
 * the value by position, so no document's text becomes a regex.
 */
export function formattedExpression(
  template: Template,
  reset: Reset | undefined,
  value: Expression,
  scope: readonly Expression[],
): Expression {
  const parsed = (text: Expression): Expression =>
    withVariables({ text }, parseText(template, reset, scope));
  return cond(isType(value, 'string'), { $ifNull: [parsed(value), parsed(trimmed(value))] }, null);
}

function parseText(
  template: Template,
  reset: Reset | undefined,
  scope: readonly Expression[],
): Expression {
  const widthOf = (part: Part): Expression => {
    if (part.kind === 'text') return [...part.text].length;
    if (part.kind === 'date') return DATE_TOKENS[part.token].width;
    if (part.kind === 'any') return 0;
    return cond(isType(scope[part.index], 'binData'), UUID_WIDTH, {
      $strLenCP: scopeTextOf(scope[part.index]),
    });
  };
  const parts = [...template.before, ...template.after];
  const widths = parts.map(widthOf);
  const seq = template.before.length;
  const pieces = parts.map((_, index) => {
    const offset = { $add: [index < seq ? 0 : '$$digitCount', ...widths.slice(0, index)] };
    return { $substrCP: [TEXT, offset, widths[index]] };
  });
  const digits = { $substrCP: [TEXT, { $add: [0, ...widths.slice(0, seq)] }, '$$digitCount'] };
  const dates = pieces.filter((_, index) => parts[index].kind === 'date');

  const checks = parts.flatMap((part, index): Expression[] => {
    if (part.kind === 'date' || part.kind === 'any') return [];
    if (part.kind === 'text') return [{ $eq: [pieces[index], literal(part.text)] }];
    // Before 8.0 the server can't write out a UUID, so there any text of its width passes.
    return [
      {
        $or: [
          isType(scope[part.index], 'binData'),
          { $eq: [pieces[index], scopeTextOf(scope[part.index])] },
        ],
      },
    ];
  });
  const datePatterns = template.dateTokens.map((token) => DATE_TOKENS[token].pattern).join('');
  checks.push({
    $regexMatch: {
      input: { $concat: [...dates, digits] },
      regex: `^${datePatterns}${digitsPattern(template)}\\z`,
    },
  });

  const reading = {
    number: digitsToNumber(digits, null),
    ...datesOf(template, reset, (token) => dates[template.dateTokens.indexOf(token)]),
  };
  return withVariables(
    { digitCount: { $subtract: [{ $strLenCP: TEXT }, { $add: [0, ...widths] }] } },
    cond({ $gt: ['$$digitCount', 0] }, cond({ $and: checks }, reading, null), null),
  );
}

/** `scopeText` from `sequence/scope.ts`, for the server. */
export function scopeTextOf(value: Expression): Expression {
  const plain = cond({ $isNumber: value }, { $ifNull: [exactLong(value), value] }, value);
  return { $convert: { input: plain, to: 'string', onError: '', onNull: '' } };
}
