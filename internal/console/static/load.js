// Asks the server for all that a view shows.

/** @import { Answer, Counter, Gap, Query } from "./api.js" */
/** @import { Buckets, Range, Span } from "./range.js" */
/** @import { View } from "./view.js" */
import { now, query } from "./api.js";
import { whereOf } from "./view.js";

/**
 * @typedef {{request: Query, answer: Answer}} Asked
 * @typedef {object} Results
 * @property {Buckets} buckets
 * @property {Counter} counter
 * @property {string} preset Empty if the view has its own bounds.
 * @property {Range | null} range Null for a rollup that keeps only a total.
 * @property {Asked} totals
 * @property {Asked | null} series
 * @property {(Asked & {field: string})[]} tops
 * @property {Gap[]} gaps
 * @property {boolean} empty
 */

const TOP_ROWS = 8;

/** @param {View} view @param {Buckets} buckets @param {AbortSignal} signal @returns {Promise<Results>} */
export async function load(view, buckets, signal) {
  const { rollup, calendar } = buckets;
  const counter = rollup.counters.find(({ name }) => name === view.counter) ?? rollup.counters[0];
  const base = { rollup: rollup.name, where: whereOf(view.filters), zone: view.zone || undefined };
  const ask = async (/** @type {Query} */ request) => ({ request, answer: await query(request, signal) });
  const findData = () => buckets.findData({ ...base, counters: [counter.name] }, signal);
  // Events may be missing where nothing was counted, so the gaps of all time are not those of the data's span.
  // A query that matches no group gives them cheaply.
  const gapsOfAllTime = async () =>
    (await query({ ...base, where: Object.fromEntries(rollup.by.map((field) => [field, []])) }, signal)).gaps;

  /** @param {string} preset @param {Span | null} span @returns {Promise<Results>} */
  async function read(preset, span) {
    const range = span && buckets.align(span, view.every);
    const all = range ? { ...base, from: calendar.encode(range.from), to: calendar.encode(range.to) } : base;
    const one = { ...all, counters: [counter.name] };
    // A list leaves out its own field's filter, so that more values can be picked from it.
    const top = async (/** @type {string} */ field) => {
      const where = whereOf(view.filters.filter((filter) => filter.field !== field));
      return { field, ...(await ask({ ...one, where, groupBy: [field], orderBy: counter.name, limit: TOP_ROWS })) };
    };
    const [totals, series, tops] = await Promise.all([
      ask(all),
      range && ask({ ...one, every: range.every, fill: true }),
      Promise.all(rollup.by.map(top)),
    ]);
    const rows = [...totals.answer.rows, ...(series?.answer.rows ?? [])];
    const empty = rows.every((row) => Object.values(row.values).every((value) => value === "0"));
    const gaps = range && preset === "all" ? await gapsOfAllTime() : totals.answer.gaps;
    return { buckets, counter, preset, range, totals, series, tops, gaps, empty };
  }

  if (buckets.sizes.length === 0) return read("all", null);
  if (view.range === "all") return read("all", (await findData()) ?? { from: now(), to: now() + 1 });
  if (view.range || view.from || view.to) return read(view.range, buckets.spanOf(view.range, view));
  // The reader has picked no range: show the recent past or, if that is empty, wherever the data is.
  const recent = await read(buckets.defaultPreset(), buckets.spanOf(buckets.defaultPreset(), view));
  if (!recent.empty) return recent;
  const elsewhere = await findData();
  return elsewhere ? read("all", elsewhere) : { ...recent, gaps: await gapsOfAllTime() };
}
