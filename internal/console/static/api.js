// Calls the server. The types follow api/counterd/v1, where JSON encodes an int64 as a string.

/**
 * @typedef {{name: string, kind: string}} Counter
 * @typedef {{name: string, stream: string, by: string[], every: string[], zone: string,
 *   keep: Record<string, string>, counters: Counter[], removed: boolean}} Rollup
 * @typedef {{rollup: string, counters?: string[], where?: Record<string, (string | null)[]>, groupBy?: string[],
 *   from?: string, to?: string, every?: string, zone?: string, orderBy?: string, limit?: number, fill?: boolean}} Query
 * @typedef {{time?: string, group: Record<string, string>, values: Record<string, string>, estimated: string[]}} Row
 * @typedef {{kind: string, counter: string, message: string}} Gap
 * @typedef {{rows: Row[], gaps: Gap[], lag: string, lagKnown: boolean}} Answer
 * @typedef {{topic: string, partition: number, offset: string, lag: string, eventTime?: string, error: string}} Partition
 * @typedef {{name: string, received: string, counted: string, rejected: string, duplicates: string, skipped: string,
 *   lag: string, lagKnown: boolean, lostOffsets: string, error: string, stopped: boolean, warnings: string[], notices: string[],
 *   rejects: {reason: string, rollup: string, count: string}[], partitions: Partition[]}} Stream
 * @typedef {{streams: Stream[], version: string, configError: string, clockWarning: string, indexes: {index: string, error: string}[],
 *   disk: {usedBytes: string, freeBytes: string, low: boolean}}} Status
 * @typedef {{reader: string, source: string, offset: string, time?: string, rollup: string, reason: string,
 *   message: string, event: string}} Reject
 */

const TOKEN_KEY = "counterd-token";
const TIMEOUT_MS = 60_000;

/** A call that failed, with its Connect code. */
export class CallError extends Error {
  /** @param {string} code @param {string} message */
  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

export const hasToken = () => Boolean(sessionStorage.getItem(TOKEN_KEY));

/** @param {string} token */
export const setToken = (token) => sessionStorage.setItem(TOKEN_KEY, token);

let clockSkew = 0;

/** The server's time in Unix seconds. It decides what has expired, whatever this computer's clock says. */
export const now = () => Math.floor((Date.now() + clockSkew) / 1000);

/** @param {string} method */
const urlOf = (method) => new URL(`counterd.v1.${method}`, location.href).href;

/** @param {string} method @param {object} request @param {AbortSignal} signal */
async function call(method, request, signal) {
  const headers = new Headers({ "Content-Type": "application/json" });
  if (hasToken()) headers.set("Authorization", `Bearer ${sessionStorage.getItem(TOKEN_KEY)}`);
  signal = AbortSignal.any([signal, AbortSignal.timeout(TIMEOUT_MS)]);
  const response = await fetch(urlOf(method), { method: "POST", headers, body: JSON.stringify(request), signal }).catch(() => {
    throw new CallError("unavailable", "The server does not answer. Trying again.");
  });
  clockSkew = Date.parse(response.headers.get("Date") ?? "") - Date.now() || 0;
  if (response.ok) return response.json();
  const reply = await response.json().catch(() => ({}));
  throw new CallError(reply.code ?? "unknown", reply.message ?? `The server answered with HTTP ${response.status}.`);
}

/** @param {AbortSignal} signal @returns {Promise<Status>} */
export const getStatus = (signal) => call("AdminService/GetStatus", {}, signal);

/** @param {AbortSignal} signal @returns {Promise<Rollup[]>} */
export const listRollups = async (signal) => (await call("AdminService/ListRollups", {}, signal)).rollups;

/** @param {string} stream @param {number} limit @param {AbortSignal} signal @returns {Promise<Reject[]>} */
export const listRejects = async (stream, limit, signal) =>
  (await call("AdminService/ListRejects", { stream, limit }, signal)).rejects;

/** @param {Query} request @param {AbortSignal} signal @returns {Promise<Answer>} */
export const query = (request, signal) => call("CounterService/Query", request, signal);

/** Reads a map of a reply, whose keys may be any name, such as "constructor".
 * @param {Record<string, string>} map @param {string} key */
export const lookUp = (map, key) => (Object.hasOwn(map, key) ? map[key] : null);

/** Formats a query as a command for a POSIX shell, which takes the token from the environment.
 * @param {Query} request */
export function curlOf(request) {
  const quote = (/** @type {string} */ text) => `'${text.replaceAll("'", "'\\''")}'`;
  // A terminal would act on control characters, and hide or reorder text at others.
  const body = JSON.stringify(request).replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, (character) =>
    character
      .split("")
      .map((unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`)
      .join(""),
  );
  const token = hasToken() ? ' -H "Authorization: Bearer $COUNTERD_TOKEN"' : "";
  return `curl -sS ${quote(urlOf("CounterService/Query"))} -H 'Content-Type: application/json'${token} \\\n  -d ${quote(body)}`;
}
