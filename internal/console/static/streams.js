// Shows the server's health, and what became of each stream's events.

/** @import { Reject, Status, Stream } from "./api.js" */
/** @import { Child } from "./dom.js" */
import { listRejects } from "./api.js";
import { h, note, part, show } from "./dom.js";
import { bytes, formatNumber } from "./figures.js";

const RECENT_REJECTS = 5;

/** @param {"good" | "warn" | "bad"} level @param {string} text */
const pill = (level, text) => h("a", { class: `pill ${level}`, href: "#streams" }, text);

/** @param {Stream} stream @returns {["good" | "warn" | "bad", string]} */
function stateOf(stream) {
  if (stream.stopped) return ["bad", "Stopped"];
  if (stream.error) return ["bad", "Failing"];
  if (!stream.lagKnown) return ["warn", "Lag unknown"];
  if (stream.warnings.length > 0) return ["warn", "Check the config"];
  return ["good", "Counting"];
}

export const showOffline = () => show(part("health"), pill("bad", "Offline"));

/** @param {Status} status @param {AbortSignal} signal */
export async function showStatus({ streams, version, disk, configError, clockWarning, indexes }, signal) {
  show(part("server"), `${version} · ${bytes(disk.usedBytes)} stored · ${bytes(disk.freeBytes)} free`);
  const alerts = [
    ...(disk.low ? ["Disk space is low: writes are refused and ingest is paused until there is room."] : []),
    ...(clockWarning ? [`Warning: ${clockWarning}.`] : []),
    ...(configError ? [`The last reload was refused, so the old config still runs: ${configError}`] : []),
    ...indexes.filter(({ error }) => error).map(({ index, error }) => `Search index ${index}: ${error}`),
  ];
  show(part("alerts"), ...alerts.map((text) => note("bad", text)));
  const worst = ["bad", "warn"].flatMap((level) => streams.filter((stream) => stateOf(stream)[0] === level))[0];
  show(
    part("health"),
    worst ? pill(stateOf(worst)[0], `${worst.name}: ${stateOf(worst)[1].toLowerCase()}`) : pill("good", "Live"),
  );

  const rejects = await Promise.all(
    streams.map(({ name, rejected }) => (rejected === "0" ? [] : listRejects(name, RECENT_REJECTS, signal))),
  );
  show(part("streams"), ...streams.map((stream, i) => streamCard(stream, rejects[i])));
}

/** @param {string | undefined} time */
const when = (time) =>
  time ? new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "long", hourCycle: "h23" }) : "";

/** @param {Stream} stream @param {Reject[]} rejects */
function streamCard(stream, rejects) {
  const tallies = /** @type {const} */ (["received", "counted", "rejected", "duplicates", "skipped", "lag"]).map((name) =>
    h("div", {}, h("dt", {}, name), h("dd", {}, name === "lag" && !stream.lagKnown && "≥ ", formatNumber(stream[name]))),
  );
  return h(
    "div",
    { class: "card stream" },
    h(
      "div",
      { class: "card-head" },
      h("h2", {}, h("span", { class: "muted" }, "Stream "), stream.name),
      pill(...stateOf(stream)),
    ),
    h("dl", {}, ...tallies),
    h(
      "div",
      {},
      stream.error && note("bad", stream.error),
      stream.lostOffsets !== "0" &&
        note("bad", `Kafka dropped ${formatNumber(stream.lostOffsets)} offsets before they were read.`),
      ...stream.warnings.map((text) => note("warn", text)),
      ...stream.notices.map((text) => note("info", text)),
    ),
    stream.partitions.length > 0 &&
      h(
        "details",
        {},
        h("summary", {}, `Partitions (${stream.partitions.length})`),
        table(
          ["Partition", "Offset", "Lag", "Latest event", "Error"],
          stream.partitions.map((p) => [
            `${p.topic}/${p.partition}`,
            formatNumber(p.offset),
            formatNumber(p.lag),
            when(p.eventTime),
            p.error,
          ]),
        ),
      ),
    stream.rejects.length > 0 &&
      h(
        "details",
        {},
        h("summary", {}, `Rejects by reason (${stream.rejects.length})`),
        table(
          ["Reason", "Rollup", "Events"],
          stream.rejects.map(({ reason, rollup, count }) => [reason, rollup || "all", formatNumber(count)]),
        ),
      ),
    rejects.length > 0 && h("div", { class: "rejects" }, h("h3", {}, "Recent rejects"), ...rejects.map(rejectEntry)),
  );
}

/** @param {Reject} reject */
function rejectEntry({ reason, message, rollup, reader, source, offset, time, event }) {
  const place = [reason, rollup && `rollup ${rollup}`, `${reader || source} at ${offset}`, when(time)].filter(Boolean);
  return h(
    "div",
    { class: "reject" },
    h("p", {}, h("bdi", {}, message), h("span", { class: "muted" }, place.join(" · "))),
    event !== "" && h("pre", {}, event),
  );
}

/** @param {string[]} columns @param {Child[][]} rows */
function table(columns, rows) {
  const row = (/** @type {string} */ tag, /** @type {Child[]} */ cells) => h("tr", {}, ...cells.map((cell) => h(tag, {}, cell)));
  return h("div", { class: "scrolls" }, h("table", {}, row("th", columns), ...rows.map((cells) => row("td", cells))));
}
