// Turns the range that a reader asks for into one that a rollup's stored buckets add up to.

/** @import { Query, Rollup } from "./api.js" */
/** @import { View } from "./view.js" */
import { now, query } from "./api.js";
import { Calendar, DAY, HOUR, LENGTHS, parseInstant } from "./calendar.js";

/**
 * @typedef {{from: number, to: number}} Span
 * @typedef {Span & {every: string, fitting: string[], notes: string[]}} Range Fitting are the sizes that could show it.
 */

/** @type {Map<string, number>} */
export const PRESETS = new Map([
  ["1h", HOUR],
  ["6h", 6 * HOUR],
  ["24h", DAY],
  ["7d", 7 * DAY],
  ["30d", 30 * DAY],
  ["1y", 365 * DAY],
]);

const PLEASANT_BUCKETS = 200;
const MAX_BUCKETS = 1500;
/** How long a bucket must still have to live, so that it does not expire before the query arrives. */
const EXPIRY_MARGIN = 60;

/** The buckets that one rollup can show in one zone. */
export class Buckets {
  /** @param {Rollup} rollup @param {string} zone */
  constructor(rollup, zone) {
    this.rollup = rollup;
    this.home = new Calendar(rollup.zone);
    this.calendar = zone ? new Calendar(zone) : this.home;
    this.stored = rollup.every.filter((size) => size !== "total");
    const shifts = [now(), now() - 182 * DAY].map((t) => this.calendar.offset(t) - this.home.offset(t));
    this.usable = this.stored.filter((size) =>
      shifts.every((shift) => (LENGTHS[size] < DAY ? shift % LENGTHS[size] : shift) === 0),
    );
    /** Finest first. */
    this.sizes = Object.keys(LENGTHS).filter((size) => this.#partsOf(size).length > 0);
    if (this.stored.length > 0 && this.sizes.length === 0) {
      throw new Error(
        `The ${this.stored[0]} buckets that ${rollup.name} stores in ${rollup.zone} do not line up with ${zone}. Pick another zone.`,
      );
    }
  }

  /** @param {string} size */
  #partsOf(size) {
    return this.usable.filter((part) => LENGTHS[part] <= LENGTHS[size] && !(part === "week" && size === "month"));
  }

  /** The start of the oldest bucket of a size that is still whole. @param {string} size */
  oldest(size) {
    const { keep, removed } = this.rollup;
    const cutoff = (/** @type {string} */ part) =>
      this.calendar.ceil(size, this.home.floor(part, now() + EXPIRY_MARGIN - Math.floor(Number.parseFloat(keep[part]))));
    return Math.min(...this.#partsOf(size).map((part) => (keep[part] && !removed ? cutoff(part) : -Infinity)));
  }

  /** Whether a preset is longer than one bucket. @param {number} length */
  suits(length) {
    return length > LENGTHS[this.sizes[0]];
  }

  defaultPreset() {
    return ["24h", "30d"].find((name) => this.suits(Number(PRESETS.get(name)) / 5)) ?? "1y";
  }

  /** The span of a preset or, without one, of the view's own bounds. @param {string} preset @param {View} view @returns {Span} */
  spanOf(preset, view) {
    const length = PRESETS.get(preset);
    if (length) return { from: now() + 1 - length, to: now() + 1 };
    if (preset) throw new Error(`There is no range "${preset}". Pick another.`);
    const to = view.to ? this.calendar.parse(view.to) : now() + 1;
    const from = view.from ? this.calendar.parse(view.from) : to - DAY;
    if (from >= to) throw new Error("The range must start before it ends.");
    return { from, to };
  }

  /** Picks a bucket size, and widens a span to whole buckets of it.
   * @param {Span} span @param {string} wanted @returns {Range} */
  align(span, wanted) {
    const count = (/** @type {string} */ size) => (span.to - Math.max(span.from, this.oldest(size))) / LENGTHS[size];
    const kept = this.sizes.filter((size) => count(size) > 0);
    if (kept.length === 0) throw new Error(`The buckets of ${this.rollup.name} in this range have expired. Pick a later one.`);
    const fitting = kept.filter((size) => count(size) <= MAX_BUCKETS || size === kept.at(-1));
    const whole = fitting.filter((size) => this.oldest(size) <= span.from);
    const longest = Math.min(...fitting.map((size) => this.oldest(size)));
    // If the start has expired at every size, prefer those that reach furthest back.
    const best = whole.length > 0 ? whole : fitting.filter((size) => this.oldest(size) === longest);
    const every = fitting.includes(wanted)
      ? wanted
      : (best.find((size) => count(size) <= PLEASANT_BUCKETS) ?? best[best.length - 1]);

    const notes = wanted && wanted !== every ? [`This range cannot be shown by ${wanted}, so it is shown by ${every}.`] : [];
    const to = this.calendar.ceil(every, span.to);
    let from = this.calendar.floor(every, span.from);
    const earliest = Math.max(
      this.oldest(every),
      this.calendar.floor(every, Math.max(from, to - 2 * MAX_BUCKETS * LENGTHS[every])),
    );
    if (from < earliest) {
      const why = earliest === this.oldest(every) ? "earlier buckets have expired" : "the chart holds no more buckets";
      notes.push(`The range starts at ${this.calendar.describe(every, earliest)}: ${why}.`);
      from = earliest;
    }
    return { from, to, every, fitting, notes };
  }

  /** Finds the span that holds a query's data, or null. It starts from the largest
   * stored buckets, and looks at finer ones while they can narrow the span.
   * @param {Query} base @param {AbortSignal} signal @returns {Promise<Span | null>} */
  async findData(base, signal) {
    /** @type {Span | null} */
    let span = null;
    // Buckets under a day could be too many for one reply, so they are first added up.
    const sizes = this.sizes.filter((size) => size === "day" || this.usable.includes(size));
    for (const every of sizes.sort((a, b) => LENGTHS[b] - LENGTHS[a])) {
      if (span && this.oldest(every) > span.from) continue;
      if (span && (span.to - span.from) / LENGTHS[every] > PLEASANT_BUCKETS) break;
      /** @type {Pick<Query, "from">} */
      const start = span ? { from: this.calendar.encode(this.calendar.floor(every, span.from)) } : {};
      const { rows } = await query({ ...base, ...start, every }, signal);
      if (rows.length === 0) continue;
      const [first, last] = [rows[0], rows[rows.length - 1]].map((row) => parseInstant(row.time ?? ""));
      span = { from: first, to: this.calendar.end(every, last) };
    }
    return span;
  }
}
