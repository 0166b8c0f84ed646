// Cuts time into the buckets of a zone, as counters/bucket does. Times are Unix seconds.

export const HOUR = 3600;
export const DAY = 24 * HOUR;

/** The usual length of each bucket size, finest first. @type {Record<string, number>} */
export const LENGTHS = { minute: 60, "15m": 900, hour: HOUR, day: DAY, week: 7 * DAY, month: 30 * DAY };

/** @param {number} a @param {number} b */
const mod = (a, b) => ((a % b) + b) % b;

/** @param {number} t */
const iso = (t) => new Date(t * 1000).toISOString();

/** @param {string} text */
export const parseInstant = (text) => Date.parse(text) / 1000;

export class Calendar {
  /** @type {Map<string, Intl.DateTimeFormat>} */
  #formats = new Map();

  /** @param {string} zone */
  constructor(zone) {
    /** @type {string} */
    this.zone = zone;
    try {
      this.offset(0);
    } catch {
      throw new Error(`This browser knows no time zone "${zone}". Pick another.`);
    }
  }

  /** @param {number} t @param {Intl.DateTimeFormatOptions} options @param {string} [locale] */
  format(t, options, locale) {
    const key = JSON.stringify([options, locale]);
    const format =
      this.#formats.get(key) ?? new Intl.DateTimeFormat(locale, { ...options, hourCycle: "h23", timeZone: this.zone });
    this.#formats.set(key, format);
    return format.format(t * 1000);
  }

  /** Seconds east of UTC. @param {number} t */
  offset(t) {
    const name = this.format(t, { timeZoneName: "longOffset" }, "en-US");
    const [, sign, hours = 0, minutes = 0, seconds = 0] = /GMT([+-])(\d+):(\d+)(?::(\d+))?/.exec(name) ?? [];
    return (sign === "-" ? -1 : 1) * (Number(hours) * HOUR + Number(minutes) * 60 + Number(seconds));
  }

  /** The first instant at which the clock reads wall, or the one at which it skips that reading. @param {number} wall */
  #instant(wall) {
    const [before, after] = [this.offset(wall - DAY), this.offset(wall + DAY)];
    const offset = [before, after].find((offset) => this.offset(wall - offset) === offset);
    return wall - (offset ?? before);
  }

  /** The start of the bucket that holds t. @param {string} size @param {number} t */
  floor(size, t) {
    const offset = this.offset(t);
    const wall = t + offset;
    if (LENGTHS[size] < DAY) {
      let start = t - mod(wall, LENGTHS[size]);
      while (this.offset(start) !== offset) start += 60; // a change of offset cuts a bucket in two
      return start;
    }
    const date = new Date(wall * 1000);
    const daysBack = { week: mod(date.getUTCDay() - 1, 7), month: date.getUTCDate() - 1 }[size] ?? 0;
    return this.#instant(wall - mod(wall, DAY) - daysBack * DAY);
  }

  /** The end of the bucket that holds t. @param {string} size @param {number} t */
  end(size, t) {
    const start = this.floor(size, t);
    // No bucket is shorter than a quarter of its usual length, so these steps miss none.
    for (let later = start; ; later += LENGTHS[size] / 4) {
      const next = this.floor(size, later);
      if (next > start) return next;
    }
  }

  /** @param {string} size @param {number} t */
  ceil(size, t) {
    return this.floor(size, t) === t ? t : this.end(size, t);
  }

  /** The clock's reading, as a datetime-local input holds it. @param {number} t */
  wall(t) {
    return iso(t + this.offset(t)).slice(0, 16);
  }

  /** Encodes t for the API and the URL: a date if it is the start of one. @param {number} t */
  encode(t) {
    return this.floor("day", t) === t ? this.wall(t).slice(0, 10) : iso(t).replace(".000", "");
  }

  /** Reads a date or a time; one without an offset is in this zone. @param {string} text */
  parse(text) {
    const [, date, time = "00:00", offset] = /^(\d{4}-\d\d-\d\d)(?:T([\d:]+)(Z|[+-]\d\d:\d\d)?)?$/.exec(text) ?? [];
    const t = parseInstant(`${date}T${time}${offset ?? "Z"}`);
    if (!date || Number.isNaN(t))
      throw new Error(`"${text}" is not a date such as 2026-12-01 or a time such as 2026-12-01T05:00Z.`);
    return offset ? t : this.#instant(t);
  }

  /** Names a bucket for a reader. @param {string} size @param {number} t */
  describe(size, t) {
    if (size === "month") return this.format(t, { month: "long", year: "numeric" });
    return this.format(t, { dateStyle: "medium", timeStyle: LENGTHS[size] < DAY ? "short" : undefined });
  }
}
