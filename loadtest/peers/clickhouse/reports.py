"""Holds the rows of the reports workload in ClickHouse, and times queries of them.

    reports.py EVENTS

Sums the JSON Lines file EVENTS, and prints the bytes that the rows take on disk. Then, for each
line of SQL that it reads, prints the nanoseconds taken and the number of rows, and then the rows.
"""

import os
import sys
import time

from chdb.session import Session

FIELDS = ["campaign", "country", "device"]
BY = ", ".join(FIELDS)
EVENTS = """file('events.jsonl', JSONEachRow, $$type String, time DateTime('UTC'), campaign String,
    country String, device String, user String, cost Decimal64(4)$$)"""


def load(db: Session) -> None:
    """Leaves each table as one sorted part, with one row for each key."""
    fields = ", ".join(f"{field} LowCardinality(String)" for field in FIELDS)
    columns = f"{fields}, events UInt64, clicks UInt64, spend UInt64"
    db.query(f"""
        CREATE TABLE hourly (hour UInt32, {columns}) ENGINE = SummingMergeTree ORDER BY ({BY}, hour)
        AS SELECT intDiv(toUInt32(time), 3600) AS hour, {BY}, count() AS events,
            countIf(type = 'click') AS clicks, toUInt64(sum(cost) * 10000) AS spend
        FROM {EVENTS} GROUP BY ALL""")
    db.query(f"""
        CREATE TABLE daily (day UInt16, {columns}) ENGINE = SummingMergeTree ORDER BY ({BY}, day)
        AS SELECT intDiv(hour, 24) AS day, {BY}, events, clicks, spend FROM hourly""")
    db.query(f"""
        CREATE TABLE reach (day UInt16, campaign LowCardinality(String),
            users AggregateFunction(uniqCombined64(14), String))
        ENGINE = AggregatingMergeTree ORDER BY (campaign, day)
        AS SELECT intDiv(toUInt32(time), 86400) AS day, campaign, uniqCombined64State(14)(user) AS users
        FROM {EVENTS} GROUP BY ALL""")
    for table in "hourly", "daily", "reach":
        db.query(f"OPTIMIZE TABLE {table} FINAL")


def main() -> None:
    os.symlink(sys.argv[1], "events.jsonl")  # file() would read some characters of a path as a pattern
    db = Session("data")
    db.query("CREATE DATABASE reports")
    db.query("USE reports")
    db.query("SET date_time_input_format = 'best_effort'")
    load(db)
    db.query("SET optimize_aggregation_in_order = 1")  # it merges one campaign's sketches at a time
    size = db.query("SELECT sum(bytes_on_disk) FROM system.parts WHERE active AND database = 'reports'")
    print(int(size.bytes()), flush=True)
    for query in sys.stdin:
        started = time.monotonic_ns()
        text = db.query(query, "TSVRaw").bytes()
        print(time.monotonic_ns() - started, text.count(b"\n"))
        print(text.decode(), end="", flush=True)
    db.close()


if __name__ == "__main__":
    main()
