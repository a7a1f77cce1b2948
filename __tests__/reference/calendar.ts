// Periods and texts for the reference model, from docs/formats.md.

const HOURS_AHEAD = { 'Asia/Tokyo': 9 };

function tokensOf({ timeZone, yearStart = '01-01' }, date) {
  const local = new Date(date.getTime() + (HOURS_AHEAD[timeZone] ?? 0) * 3_600_000).toISOString();
  const [YYYY, MM, DD] = local.split(/[-T]/);
  return { YYYY, MM, DD, FY: String(Number(YYYY) - (local.slice(5, 10) < yearStart ? 1 : 0)) };
}

export function periodOf(sequence, reset, date) {
  const { YYYY, MM, FY } = tokensOf(sequence, date);
  return { year: FY, month: `${YYYY}-${MM}` }[reset] ?? null;
}

export const formatOf = (sequence, settings) => settings.format ?? sequence.format;

/** The shortest `reset` whose periods the format tells apart. A function is taken to tell all. */
function shownBy(format = '') {
  if (typeof format === 'function' || format.includes('{MM}')) return 'month';
  return /\{(YYYY|FY)\}/.test(format) ? 'year' : 'never';
}

const FINENESS = ['never', 'year', 'month'];
const coarser = (a = 'never', b = 'never') =>
  FINENESS[Math.min(FINENESS.indexOf(a), FINENESS.indexOf(b))];

/** The stretch of time in which a scope's numbers run on. With half of a pair, the count starts again only where the format shows it. */
export function seriesOf(sequence, settings, date) {
  const reset = settings.reset ?? sequence.reset;
  const optionsRepeat =
    coarser(sequence.reset, shownBy(sequence.format)) !== (sequence.reset ?? 'never');
  const mayRepeat = optionsRepeat || (settings.format && settings.reset);
  return periodOf(
    sequence,
    mayRepeat ? reset : coarser(reset, shownBy(formatOf(sequence, settings))),
    date,
  );
}

export function textOf(sequence, settings, date, number, doc) {
  const format = formatOf(sequence, settings);
  if (!format) return sequence.isText ? String(number) : number;
  if (typeof format === 'function') {
    const { YYYY, MM, DD } = tokensOf(sequence, date);
    const period = periodOf(sequence, settings.reset ?? sequence.reset, date);
    return format({ number, period, doc, year: Number(YYYY), month: Number(MM), day: Number(DD) });
  }
  return format.replace(/\{(\w+)(?::(\d))?\}/g, (_, token, width = 0) =>
    token === 'seq' ? String(number).padStart(Number(width), '0') : tokensOf(sequence, date)[token],
  );
}
