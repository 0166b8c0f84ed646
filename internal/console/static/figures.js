// Formats numbers and group values for a reader.

/** @import { Row } from "./api.js" */
import { lookUp } from "./api.js";
import { h } from "./dom.js";

const rounded = new Intl.NumberFormat(undefined, {
  maximumFractionDigits: 2,
  maximumSignificantDigits: 4,
  roundingPriority: "morePrecision",
});
const exact = new Intl.NumberFormat(undefined, { maximumFractionDigits: 20 });
export const compact = new Intl.NumberFormat(undefined, { notation: "compact", maximumSignificantDigits: 4 });

/** Formats a decimal from its text, so that no digit is lost to a float. @param {string} decimal */
export const formatNumber = (decimal, format = exact) => format.format(/** @type {`${number}`} */ (decimal));

/** A counter's value in a row, marked if it is an estimate. Its title has every digit.
 * @param {Row} row @param {string} counter */
export function figure(row, counter, everyDigit = false) {
  const value = lookUp(row.values, counter);
  if (value === null) return h("span", { class: "figure muted", title: "No value" }, "–");
  const estimated = row.estimated.includes(counter);
  const title = estimated ? `An estimate: about ${value}` : value;
  return h("span", { class: "figure", title }, (estimated ? "≈ " : "") + formatNumber(value, everyDigit ? exact : rounded));
}

/** A group's value. Its own direction marks cannot reorder the text around it. @param {string | null} value */
export const groupValue = (value) =>
  value ? h("bdi", { title: value }, value) : h("i", { class: "muted" }, value === null ? "missing" : "empty");

/** @param {string} count */
export function bytes(count) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, Number(count))) / 10));
  return `${Number((Number(count) / 1024 ** power).toFixed(1))} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}
