// The judge of numbers: what the manual says, with documents in an array and counters in a map.
// It shares no code with lib/. A number is known here by its position: 1 is `start`, 2 is the next.

import { formatOf, periodOf, seriesOf, textOf } from './calendar';
import { oldText } from './old-values';

const withoutBlanks = (record = {}) =>
  Object.fromEntries(Object.entries(record).filter(([, value]) => (value ?? '') !== ''));

export class Refusal extends Error {
  constructor(readonly code) {
    super(code);
  }
}

export class ReferenceModel {
  documents = [];
  /** Each tenant's settings, as the application stores them. */
  tenants = {};
  /** By name, scope and series: `{ last, atMost }`. The manual lets `last` be anywhere up to `atMost`. */
  counters = new Map();
  /** By name and scope: how far the counters of earlier settings had got. */
  earlier = new Map();
  /** The keys of counters that earlier settings left behind. They are not new, so `start` may not reach them. */
  leftBehind = new Set();
  /** Why new counters began where they did, so that the test can tell that it met each reason. */
  beginnings = new Set();
  /** No counter is past this position. */
  top = 0;
  /** What the database gave. It only chooses between numbers that the manual allows. */
  observed: (place) => unknown = () => undefined;

  /** `sequencesOf(kind)` gives the options of each sequence of a model, in order. */
  constructor(readonly sequencesOf) {}

  // Finding the counter

  scopeOf(sequence, document) {
    if (!sequence.scope) return null;
    const given = document[sequence.scope];
    const value = given === undefined ? (sequence.scopeDefault ?? null) : given;
    return sequence.ignoresCase && value ? value.toLowerCase() : value;
  }

  settingsOf(sequence, document) {
    return sequence.settings ? withoutBlanks(this.tenants[this.scopeOf(sequence, document)]) : {};
  }

  /** The position at which a new counter of this document's scope begins. */
  startOf(sequence, document) {
    const { start = sequence.start } = this.settingsOf(sequence, document);
    return (Number(start) - sequence.start) / sequence.step + 1;
  }

  periodAt(sequence, document) {
    const { reset = sequence.reset } = this.settingsOf(sequence, document);
    return periodOf(sequence, reset, document.at);
  }

  scopeKey(sequence, document) {
    return JSON.stringify([sequence.name, this.scopeOf(sequence, document)]);
  }

  keyOf(sequence, document) {
    return `${this.scopeKey(sequence, document)}|${seriesOf(sequence, this.settingsOf(sequence, document), document.at)}`;
  }

  /** A number belongs to the period in which it was issued, whatever the date has become. */
  keyOfNumber({ sequence, document, holder }) {
    return this.keyOf(sequence, { ...document, at: holder.issued[sequence.field].at });
  }

  /** Whether a number was issued under the settings that this document's scope has now. */
  hasSettingsOf(issued, sequence, document) {
    const settings = this.settingsOf(sequence, document);
    return issued.format === formatOf(sequence, settings) && issued.reset === settings.reset;
  }

  /** Each place for a number: a document or one of its lines, with its sequence. */
  places(documents = this.documents) {
    return documents.flatMap((document) =>
      this.sequencesOf(document.kind).flatMap((sequence) =>
        (sequence.inLines ? (document.lines ?? []) : [document]).map((holder) => ({
          sequence,
          document,
          holder,
        })),
      ),
    );
  }

  /** The places whose numbers are of this counter. */
  numberedIn(key) {
    return this.places().filter(
      (place) => place.holder.issued?.[place.sequence.field] && this.keyOfNumber(place) === key,
    );
  }

  positionsIn(key) {
    return this.numberedIn(key).map(
      ({ sequence, holder }) => holder.issued[sequence.field].position,
    );
  }

  /** A counter that doesn't exist would begin at its scope's start, or past the stored values. */
  peekCounter(sequence, document) {
    const key = this.keyOf(sequence, document);
    if (this.counters.has(key)) return this.counters.get(key);
    const last = Math.max(this.startOf(sequence, document) - 1, ...this.positionsIn(key));
    const atMost = this.earlier.get(this.scopeKey(sequence, document)) ?? 0;
    if (!this.leftBehind.has(key)) return { last, atMost };
    // If the settings changed back before any write, the counter goes on without being seeded again.
    const known = this.numberedIn(key)
      .map((place) => place.holder.issued[place.sequence.field])
      .filter(({ isNative }) => !isNative)
      .map(({ position }) => position);
    return { last: Math.max(0, ...known), atMost: Math.max(last, atMost) };
  }

  raise(sequence, document, position = 0) {
    const counter = this.peekCounter(sequence, document);
    this.counters.set(this.keyOf(sequence, document), counter);
    counter.last = Math.max(counter.last, position);
    this.top = Math.max(this.top, counter.last);
    return counter;
  }

  /** Moves a number's own counter past it. */
  raisePast({ sequence, document, holder }) {
    const { at, position } = holder.issued[sequence.field];
    return this.raise(sequence, { ...document, at }, position);
  }

  // Numbers

  numberAt({ start, step }, position) {
    return start + (position - 1) * step;
  }

  /** `holder` is what a format function gets as `doc`. */
  valueAt(sequence, document, position, holder = document) {
    return textOf(
      sequence,
      this.settingsOf(sequence, document),
      document.at,
      this.numberAt(sequence, position),
      holder,
    );
  }

  oldValueAt(sequence, document, position, showsPeriod = true) {
    const period = showsPeriod && this.periodAt(sequence, document);
    return oldText(this.numberAt(sequence, position), period);
  }

  nextPosition(sequence, document, observed, holder = document) {
    const { last, atMost } = this.peekCounter(sequence, document);
    for (let position = last + 2; position <= atMost + 1; position++)
      if (this.valueAt(sequence, document, position, holder) === observed) return position;
    return last + 1;
  }

  noteBeginning(sequence, document, position) {
    const key = this.keyOf(sequence, document);
    if (this.counters.has(key)) return;
    const { start } = this.settingsOf(sequence, document);
    if (start && position === this.startOf(sequence, document))
      this.beginnings.add(`a tenant's ${typeof start}`);
    const isOldValueBefore = ({ holder }) =>
      holder.issued.no?.isOld && holder.issued.no.position === position - 1;
    if (this.numberedIn(key).some(isOldValueBefore)) this.beginnings.add('an old value');
  }

  draw(sequence, document, observed, holder = document) {
    const position = this.nextPosition(sequence, document, observed, holder);
    this.noteBeginning(sequence, document, position);
    this.raise(sequence, document, position).atMost = 0;
    return position;
  }

  /** The field, `numberField` and `periodField` are one value. */
  outputsAt(sequence, document, position, holder = document) {
    const period = this.periodAt(sequence, document);
    return {
      [sequence.field]: this.valueAt(sequence, document, position, holder),
      ...(sequence.numberField && { seq: this.numberAt(sequence, position) }),
      ...(sequence.periodField && { period: period ?? undefined }),
    };
  }

  put({ sequence, document, holder }, position) {
    const settings = this.settingsOf(sequence, document);
    Object.assign(holder, this.outputsAt(sequence, document, position, holder));
    holder.issued = {
      ...holder.issued,
      [sequence.field]: {
        position,
        at: document.at,
        format: formatOf(sequence, settings),
        reset: settings.reset,
      },
    };
  }

  /** Gives a document a value that only `alsoRead` reads. `at` is a date in the value's period. */
  putOld({ sequence, document }, position, { at = document.at, showsPeriod = true } = {}) {
    const then = { ...document, at };
    this.put({ sequence, document: then, holder: document }, position);
    document.no = this.oldValueAt(sequence, then, position, showsPeriod);
    Object.assign(document.issued.no, {
      isOld: true,
      showsPeriod: showsPeriod && this.periodAt(sequence, then) !== null,
    });
    this.top = Math.max(this.top, position);
  }

  clear({ sequence, holder }) {
    for (const path of [sequence.field, sequence.numberField, sequence.periodField])
      delete holder[path];
    delete holder.issued?.[sequence.field];
  }

  isDue({ sequence, holder }) {
    return holder[sequence.field] === undefined && (!sequence.when || sequence.when(holder));
  }

  /** A later sequence sees the numbers of an earlier one. */
  numberDue(places) {
    for (const place of places) {
      const { sequence, document, holder } = place;
      if (this.isDue(place))
        this.put(place, this.draw(sequence, document, this.observed(place), holder));
    }
  }

  // Writes

  /** One call that inserts these. `own` is the position of a value that the document brings. */
  insert(documents, { mustReserve = false, explicit = undefined } = {}) {
    const places = this.places(documents);
    const bringing = places.filter(({ sequence, holder }) => holder.own && sequence.field === 'no');
    const kept = bringing.filter(({ sequence }) => (explicit ?? sequence.explicit) === 'keep');
    const codes = [
      bringing.some(({ sequence }) => (explicit ?? sequence.explicit) === 'reject') &&
        'EXPLICIT_VALUE',
      mustReserve &&
        places.some((place) => place.sequence.gapless && this.wouldDraw(place, kept)) &&
        'UNSUPPORTED',
    ].filter(Boolean);
    if (codes.length > 0) throw new Refusal(codes.join('|'));
    // Generated values skip past explicit ones.
    for (const place of kept) {
      this.raise(place.sequence, place.document, place.holder.own);
      if (place.holder.bringsOldText) this.putOld(place, place.holder.own);
      else this.put(place, place.holder.own);
    }
    this.numberDue(places);
    this.documents.push(...documents);
  }

  wouldDraw(place, kept) {
    const bringsOwn = kept.some(({ document }) => document === place.document);
    return (
      !kept.includes(place) && (this.isDue(place) || (bringsOwn && place.sequence.field === 'ref'))
    );
  }

  /** Carries out what rule.ts has decided, up to the drawing. `position` is that of the write's own value. */
  apply(verdicts, { position, isSave }) {
    for (const { place, outcome } of verdicts) {
      if (['draws', 'goes', 'changes'].includes(outcome)) this.clear(place);
      if (outcome === 'changes') this.put(place, position);
      if (outcome === 'changes') this.raisePast(place);
      if (outcome === 'is carried' && isSave) this.loseBlock(place.sequence, this.raisePast(place));
    }
  }

  /** Numbers the places of these documents that a write reaches, and those in `alsoDue`. */
  numberReached(documents, isReached, alsoDue) {
    const isListed = ({ sequence, holder }) =>
      alsoDue.some((place) => place.sequence === sequence && place.holder === holder);
    this.numberDue(this.places(documents).filter((place) => isReached(place) || isListed(place)));
  }

  /** A stored document is saved. Without `when`, only new lines get numbers. */
  save(document, { newLine = undefined, hasLines = true, alsoDue = [] } = {}) {
    const isReached = ({ sequence, holder }) =>
      holder === newLine || (sequence.when && (hasLines || !sequence.inLines));
    this.numberReached([document], isReached, alsoDue);
  }

  /** An update query has matched these. `editsLines`: it names a path inside a line. */
  update(documents, { newLine = undefined, editsLines = false, alsoDue = [] } = {}) {
    const isReached = ({ sequence, holder }) =>
      sequence.updates &&
      (sequence.inLines ? holder === newLine || (editsLines && sequence.when) : sequence.when);
    this.numberReached(documents, isReached, alsoDue);
  }

  /** Whether a date has changed since its document got a number. */
  hasEditedDates() {
    return this.places().some(({ sequence, document, holder }) => {
      const issued = holder.issued?.[sequence.field];
      return issued && Number(issued.at) !== Number(document.at);
    });
  }

  /** Whether an old value names a period, which another `reset` wouldn't know. */
  hasOldPeriods() {
    return this.documents.some(({ issued }) => issued?.no?.showsPeriod);
  }

  /** Existing counters are left alone. */
  changeStart(sequence, tenant, start) {
    this.tenants[tenant] = { ...this.tenants[tenant], start };
    this.top = Math.max(this.top, this.startOf(sequence, { org: tenant }));
  }

  /** The counters go on if only the format changes. Otherwise they are seeded again. */
  changeSettings(tenant, settings) {
    const sequences = ['Item', 'Other']
      .flatMap(this.sequencesOf)
      .filter((sequence) => sequence.settings);
    const calendarOf = (sequence, record) => {
      const own = withoutBlanks(record);
      return String([own.reset ?? sequence.reset, seriesOf(sequence, own, new Date('2026-07-01'))]);
    };
    for (const sequence of sequences.filter(
      (one) => calendarOf(one, this.tenants[tenant]) !== calendarOf(one, settings),
    )) {
      const scopeKey = this.scopeKey(sequence, { org: tenant });
      this.earlier.set(scopeKey, this.top);
      for (const key of this.counters.keys()) {
        if (!key.startsWith(scopeKey)) continue;
        this.counters.delete(key);
        this.leftBehind.add(key);
      }
    }
    this.tenants[tenant] = { ...settings, start: this.tenants[tenant]?.start };
  }

  dropCounters() {
    this.counters.clear();
    this.earlier.clear();
    this.leftBehind.clear();
  }

  // The handle and the routines

  /** A process gives up its block when the counter is set, and the rest of it is lost. */
  loseBlock(sequence, counter) {
    if (!sequence.cache) return;
    counter.atMost = Math.max(counter.last, counter.atMost) + 2 * sequence.cache;
    this.top = Math.max(this.top, counter.atMost);
  }

  remove(sequence, where) {
    this.counters.delete(this.keyOf(sequence, where));
    this.leftBehind.delete(this.keyOf(sequence, where));
    // A counter of earlier settings may lie in the same period.
    if (sequence.settings) this.earlier.set(this.scopeKey(sequence, where), this.top);
  }

  /** Whether going back to the start would go over a value that the scope would write again. */
  refusesRestart(sequence, where) {
    return this.numberedIn(this.keyOf(sequence, where)).some(
      ({ sequence: own, document, holder }) => {
        const issued = holder.issued[own.field];
        return (
          issued.position >= this.startOf(sequence, where) &&
          this.hasSettingsOf(issued, own, document)
        );
      },
    );
  }

  /** Whether no stored value can be in the way of going back to the start. */
  allowsRestart(sequence, where) {
    const positions = this.positionsIn(this.keyOf(sequence, where));
    const start = this.startOf(sequence, where);
    return !this.hasChangedCalendar(this.places()) && positions.every((one) => one < start);
  }

  restart(sequence, where) {
    const last = this.startOf(sequence, where) - 1;
    this.counters.set(this.keyOf(sequence, where), { last, atMost: 0 });
  }

  seed(sequence) {
    const { name, field } = sequence;
    for (const place of this.places())
      if (place.sequence.name === name && place.holder.issued?.[field]) this.raisePast(place);
    for (const [key, counter] of this.counters)
      if (key.startsWith(`["${name}"`)) this.loseBlock(sequence, counter);
  }

  /** The places of a handle's field in the base model's collection, whichever discriminator has them. */
  placesOf({ field, inLines }) {
    return this.places().filter(
      ({ sequence, document }) =>
        document.kind !== 'Other' && sequence.field === field && sequence.inLines === inLines,
    );
  }

  /** Old values lack both paths. One that was issued without `reset` gets its period once the scope has one. */
  fillCompanions(places) {
    for (const { sequence, document, holder } of places) {
      if (!holder.issued?.no) continue;
      const { at, position } = holder.issued.no;
      const { seq, period } = this.outputsAt(sequence, { ...document, at }, position);
      holder.seq ??= seq;
      holder.period ??= period;
    }
  }

  backfill(sequence) {
    this.seed(sequence);
    const due = this.placesOf(sequence).filter((place) => this.isDue(place));
    this.numberDue(due);
    this.fillCompanions(this.placesOf(sequence));
    return due.length;
  }

  audit(sequence) {
    const own = this.placesOf(sequence).filter((place) => place.sequence.name === sequence.name);
    const series = this.places().filter((place) => place.sequence.name === sequence.name);
    const keys = new Set([
      ...series
        .filter(({ holder }) => holder.issued?.[sequence.field])
        .map((place) => this.keyOfNumber(place)),
      ...[...this.counters.keys()].filter((key) => key.startsWith(`["${sequence.name}"`)),
    ]);
    // A gapless series counts from its counter's first number, which lies between 1 and the lowest stored.
    let [fewest, most] = [0, 0];
    for (const key of keys) {
      const positions = this.positionsIn(key);
      const last = Math.max(...positions, (sequence.gapless && this.counters.get(key)?.last) || 0);
      if (positions.length > 0) fewest += last - Math.min(...positions) + 1 - positions.length;
      most += last - positions.length;
    }
    const isInRange = (count) => count >= fewest && count <= most;
    const gaps = sequence.gapless ? { asymmetricMatch: isInRange, fewest, most } : fewest;
    return {
      total: own.length,
      unnumbered: own.filter(({ holder }) => holder[sequence.field] === undefined).length,
      due: own.filter((place) => this.isDue(place)).length,
      duplicates: 0,
      unreadable: 0,
      // Across a change of calendar, gaps are judged by periods that this model doesn't keep.
      ...(!this.hasChangedCalendar(series) && { gaps }),
    };
  }

  hasChangedCalendar(places) {
    return (
      this.earlier.size > 0 ||
      places.some(({ sequence, document, holder }) => {
        const issued = holder.issued?.[sequence.field];
        return issued && !this.hasSettingsOf(issued, sequence, document);
      })
    );
  }
}
