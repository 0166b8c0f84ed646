// Draws one counter over time. Pointing reads a bucket; a click or a drag zooms in.

/** @import { Results } from "./load.js" */
import { lookUp, now } from "./api.js";
import { DAY, HOUR, LENGTHS, parseInstant } from "./calendar.js";
import { find, h, part, show, svg } from "./dom.js";
import { compact, figure } from "./figures.js";
import { go } from "./view.js";

const MARGIN = { top: 10, right: 8, bottom: 26, left: 54 };
const LABEL_WIDTH = 72;
/** Counters whose buckets are levels rather than amounts. */
const LINE_KINDS = ["ratio", "min", "max"];

const plot = part("plot");
const tip = part("tip");

/** @type {Results | null} */
let shown = null;
/** The bucket under the pointer, and the one where a drag began; -1 for none. */
let [pointed, anchor] = [-1, -1];

const rows = () => shown?.series?.answer.rows ?? [];
const bucketWidth = () => (plot.clientWidth - MARGIN.left - MARGIN.right) / rows().length;
/** @param {number} i */
const xOf = (i) => MARGIN.left + i * bucketWidth();
/** The start of a bucket, or the end of the last. @param {number} i */
const timeOf = (i) => (i < rows().length ? parseInstant(rows()[i].time ?? "") : Number(shown?.range?.to));
/** @param {number} i */
const inProgress = (i) => timeOf(i) <= now() && now() < timeOf(i + 1);

/** @param {Results} results */
export function showChart(results) {
  shown = results;
  if (pointed >= rows().length) pointed = anchor = -1;
  draw();
}

/** Round values that enclose these and zero. @param {number[]} values @param {boolean} whole */
function valueTicks(values, whole) {
  const [low, high] = [Math.min(0, ...values), Math.max(0, ...values)];
  const rough = Math.max((high - low) / 5 || 1, whole ? 1 : 0);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
  const first = Math.floor(low / step);
  return Array.from({ length: Math.max(1, Math.ceil(high / step) - first) + 1 }, (_, i) => (first + i) * step);
}

/** Labels the buckets that start on round times, as densely as they fit. @param {Results} results @param {string} every */
function timeLabels({ buckets: { calendar } }, every) {
  const least = Math.ceil(LABEL_WIDTH / bucketWidth());
  const clockSteps = [60, 300, 600, 900, 1800, HOUR, 2 * HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR, DAY];
  const clockStep = clockSteps.find((step) => step >= least * LENGTHS[every]) ?? DAY;
  let last = -Infinity;
  return rows().flatMap((row, i) => {
    const sinceMidnight = Date.parse(`1970-01-01T${row.time?.slice(11, 19)}Z`) / 1000;
    const x = xOf(i + 0.5);
    if (i - last < least || (LENGTHS[every] < DAY && sinceMidnight % clockStep !== 0) || x > plot.clientWidth - 24) return [];
    last = i;
    /** @type {Intl.DateTimeFormatOptions} */
    const date = every === "month" ? { month: "short", year: "numeric" } : { month: "short", day: "numeric" };
    const text = calendar.format(timeOf(i), LENGTHS[every] < DAY && sinceMidnight ? { timeStyle: "short" } : date);
    return svg("text", { x, y: plot.clientHeight - 6, "text-anchor": "middle" }, text);
  });
}

function draw() {
  if (!shown?.range || plot.clientWidth === 0) return;
  const { name, kind } = shown.counter;
  const values = rows().map((row) => Number(lookUp(row.values, name) ?? Number.NaN));
  const ticks = valueTicks(values.filter(Number.isFinite), kind === "count" || kind === "unique");
  const [low, high] = [ticks[0], ticks[ticks.length - 1]];
  const height = plot.clientHeight - MARGIN.top - MARGIN.bottom;
  const yOf = (/** @type {number} */ value) => MARGIN.top + (height * (high - value)) / (high - low);
  const classOf = (/** @type {number} */ i) =>
    `mark${rows()[i].estimated.includes(name) ? " estimated" : ""}${inProgress(i) ? " partial" : ""}`;

  const bars = () => {
    const width = Math.min(56, bucketWidth() * (bucketWidth() > 3 ? 0.78 : 1));
    return values.flatMap((value, i) => {
      if (!value) return [];
      const size = Math.max(1, Math.abs(yOf(value) - yOf(0)));
      const [x, y] = [xOf(i + 0.5) - width / 2, value > 0 ? yOf(0) - size : yOf(0)];
      return svg("rect", { class: classOf(i), x, y, width, height: size, rx: Math.min(3, width / 4) });
    });
  };
  // The line breaks where a bucket has no value, which is not the same as zero.
  const line = () => {
    const known = values.flatMap((value, i) => (Number.isFinite(value) ? { i, cx: xOf(i + 0.5), cy: yOf(value) } : []));
    const d = known.map(({ i, cx, cy }) => `${Number.isFinite(values[i - 1]) ? "L" : "M"}${cx} ${cy}`).join("");
    return [
      svg("path", { class: "line", d }),
      ...known.map(({ i, cx, cy }) => svg("circle", { class: classOf(i), cx, cy, r: 2.5 })),
    ];
  };
  show(
    find("chart", SVGSVGElement),
    svg("rect", { id: "band", y: MARGIN.top, height }),
    ...ticks.flatMap((tick) => [
      svg("line", { x1: MARGIN.left, x2: xOf(values.length), y1: yOf(tick), y2: yOf(tick) }),
      svg("text", { x: MARGIN.left - 10, y: yOf(tick) + 4, "text-anchor": "end" }, compact.format(tick)),
    ]),
    svg("g", {}, ...timeLabels(shown, shown.range.every)),
    svg("g", {}, ...(LINE_KINDS.includes(kind) ? line() : bars())),
  );
  drawPointer();
}

/** The first bucket that is pointed at or dragged over, and the one after the last. */
function selection() {
  const other = anchor < 0 ? pointed : anchor;
  return [Math.min(pointed, other), Math.max(pointed, other) + 1];
}

function drawPointer() {
  if (!shown?.range) return;
  const [first, end] = selection();
  const band = find("band", SVGRectElement);
  band.setAttribute("x", String(xOf(first)));
  band.setAttribute("width", String(pointed < 0 ? 0 : xOf(end) - xOf(first)));
  tip.hidden = pointed < 0;
  if (pointed < 0) return;
  const when = shown.buckets.calendar.describe(shown.range.every, timeOf(pointed));
  show(
    tip,
    h("div", { class: "muted" }, when, inProgress(pointed) && ", so far"),
    figure(rows()[pointed], shown.counter.name, true),
  );
  const right = xOf(pointed + 1) + 8;
  tip.style.left = `${Math.max(0, right + tip.offsetWidth > plot.clientWidth ? xOf(pointed) - 8 - tip.offsetWidth : right)}px`;
}

/** @param {number} i */
function point(i) {
  pointed = Math.max(0, Math.min(rows().length - 1, i));
  drawPointer();
}

function release() {
  pointed = anchor = -1;
  drawPointer();
}

function zoom() {
  if (!shown || pointed < 0) return;
  const { calendar } = shown.buckets;
  const [from, to] = selection().map((i) => calendar.encode(timeOf(i)));
  release();
  go({ range: "", from, to, every: "" });
}

/** @param {PointerEvent} event */
const follow = (event) => point(Math.floor((event.clientX - plot.getBoundingClientRect().left - MARGIN.left) / bucketWidth()));

plot.onpointermove = follow;
plot.onpointerdown = (event) => {
  follow(event);
  // A finger has no other way to point, so its tap only reads.
  if (event.pointerType === "touch" || event.button !== 0) return;
  anchor = pointed;
  plot.setPointerCapture(event.pointerId);
};
plot.addEventListener("pointerup", () => anchor >= 0 && zoom());
plot.onpointerleave = (event) => event.pointerType === "touch" || release();
plot.onblur = release;
plot.onkeydown = ({ key }) => {
  if (key === "ArrowLeft") point(pointed < 0 ? rows().length - 1 : pointed - 1);
  if (key === "ArrowRight") point(pointed + 1);
  if (key === "Enter") zoom();
};
new ResizeObserver(draw).observe(plot);
