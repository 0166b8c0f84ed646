// Shows what a view's queries returned: totals, the chart, top lists and the curl for each.

/** @import { Query } from "./api.js" */
/** @import { Results } from "./load.js" */
import { curlOf, lookUp } from "./api.js";
import { DAY, LENGTHS } from "./calendar.js";
import { showChart } from "./chart.js";
import { find, h, note, part, show, showOptions, svg } from "./dom.js";
import { figure, formatNumber, groupValue } from "./figures.js";
import { currentView, go, isFiltered, withFilter } from "./view.js";

/** @param {Results} results */
export function showResults(results) {
  const { range, empty } = results;
  show(part("notes"), ...notes(results));
  show(part("totals"), ...totals(results));
  part("chart-card").hidden = !range && !empty;
  show(part("chart-head"), ...chartHead(results));
  part("plot").hidden = empty;
  part("empty").hidden = !empty;
  show(part("empty"), ...(empty ? emptyState(results) : []));
  showChart(results);
  show(part("tops"), ...results.tops.map((top) => topList(results, top)));
  offerCurl(results);
}

/** @param {Results} results */
function notes({ range, gaps }) {
  return [...gaps.map((gap) => note("warn", `Gap: ${gap.message}.`)), ...(range?.notes ?? []).map((text) => note("info", text))];
}

/** @param {Results} results */
function totals({ buckets: { rollup }, counter, gaps, totals: { answer } }) {
  return rollup.counters.map(({ name, kind }) => {
    const gap = gaps.find((gap) => gap.counter === name || !gap.counter);
    const onclick = () => go({ rollup: rollup.name, counter: name });
    return h(
      "button",
      { type: "button", class: "card total", "aria-pressed": String(name === counter.name), onclick },
      h(
        "span",
        { class: "name" },
        h("bdi", {}, name),
        h("small", gap ? { class: "gap", title: gap.message } : {}, gap ? "gap" : kind),
      ),
      figure(answer.rows[0], name),
    );
  });
}

/** @param {Results} results */
function chartHead({ buckets: { calendar }, counter, range, series, preset, empty }) {
  if (!range || !series || (empty && preset === "all")) return [];
  const { rows, lag, lagKnown } = series.answer;
  const [from, to] =
    LENGTHS[range.every] < DAY
      ? [range.from, range.to].map((t) => calendar.describe("minute", t))
      : [range.from, range.to - 1].map((t) => calendar.describe("day", t));
  /** @param {string} label @param {string} sign @param {number} direction */
  const pan = (label, sign, direction) => {
    const shift = direction * (range.to - range.from);
    const nearest = (/** @type {number} */ t) =>
      calendar.encode(calendar.floor(range.every, t + shift + LENGTHS[range.every] / 2));
    const onclick = () => go({ range: "", from: nearest(range.from), to: nearest(range.to) });
    return h("button", { type: "button", "aria-label": label, title: label, onclick }, sign);
  };
  return [
    h("h2", {}, `${counter.name} by ${range.every}`),
    rows.some((row) => row.estimated.length > 0) && h("span", { class: "key" }, "≈ estimated"),
    (lag !== "0" || !lagKnown) &&
      h("span", { class: "muted" }, lagKnown ? `${formatNumber(lag)} records to come` : "lag unknown"),
    h("span", { id: "span", class: "muted" }, `${from} – ${to}`),
    h("span", { class: "joined" }, pan("Earlier", "‹", -1), pan("Later", "›", 1)),
  ];
}

/** @param {Results} results */
function emptyState({ preset, buckets: { rollup } }) {
  const { filters, range, from, to } = currentView();
  const filtered = filters.length > 0;
  const narrowed = preset !== "all" && Boolean(range || from || to);
  return [
    h("h2", {}, narrowed ? "Nothing counted in this range" : filtered ? "Nothing matches these filters" : "Nothing counted yet"),
    !narrowed && !filtered && h("p", {}, `Events of the stream ${rollup.stream} will show here as they arrive.`),
    narrowed &&
      h("button", { type: "button", class: "primary", onclick: () => go({ range: "all", from: "", to: "" }) }, "Find the data"),
    filtered && h("button", { type: "button", onclick: () => go({ filters: [] }) }, "Clear the filters"),
  ];
}

/** @param {Results} results @param {Results["tops"][number]} top */
function topList({ counter, buckets: { rollup } }, { field, answer: { rows } }) {
  const sizes = rows.map((row) => Math.abs(Number(lookUp(row.values, counter.name))));
  const entries = rows.map((row, i) => {
    const filter = { field, value: lookUp(row.group, field) };
    const on = isFiltered(filter);
    const onclick = () => go({ rollup: rollup.name, filters: withFilter(filter, !on) });
    return h(
      "button",
      { type: "button", class: "entry", "aria-pressed": String(on), onclick },
      svg(
        "svg",
        { "aria-hidden": "true" },
        svg("rect", { width: `${(100 * sizes[i]) / Math.max(...sizes) || 0}%`, height: "100%", rx: 5 }),
      ),
      groupValue(filter.value),
      figure(row, counter.name),
    );
  });
  return h(
    "div",
    { class: "card top" },
    h("div", { class: "card-head" }, h("h2", {}, `Top ${field}`), h("span", { class: "muted" }, counter.name)),
    ...(entries.length > 0 ? entries : [h("p", { class: "muted" }, "Nothing to rank.")]),
  );
}

const curlPicker = find("curl-part", HTMLSelectElement);
const [curl, copy] = [part("curl"), part("copy")];

/** @param {Results} results */
function offerCurl({ series, totals, tops }) {
  /** @type {Map<string, Query>} */
  const parts = new Map(series ? [["chart", series.request]] : []);
  parts.set("totals", totals.request);
  for (const { field, request } of tops) parts.set(`top ${field}`, request);
  const names = [...parts.keys()].map((value) => ({ value }));
  showOptions(curlPicker, names, curlPicker.value);
  const showCurl = () => show(curl, curlOf(parts.get(curlPicker.value) ?? totals.request));
  curlPicker.onchange = showCurl;
  showCurl();
}

copy.onclick = async () => {
  try {
    await navigator.clipboard.writeText(curl.textContent ?? "");
    show(copy, "Copied");
  } catch {
    // Browsers give the clipboard only to pages on localhost or HTTPS.
    getSelection()?.selectAllChildren(curl);
    show(copy, "Selected: now copy it");
  }
  setTimeout(() => show(copy, "Copy"), 2000);
};
