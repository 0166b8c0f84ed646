"""Counts a Kafka topic with ClickHouse, into SummingMergeTree tables.

    count.py FEED BROKERS TOPIC END,END... WARM-UP

FEED is the program that prints the topic's records. Prints the nanoseconds that counting
took, then each cell.
"""

import os
import subprocess
import sys
import time
from dataclasses import dataclass

from chdb.session import Session


@dataclass
class Rollup:
    name: str
    hourly: bool
    by: list[str]
    counters: dict[str, str]


KINDS = {f"{kind}s": f"countIf(type = '{kind}')" for kind in ("impression", "click", "conversion")}
ROLLUPS = [
    Rollup("campaigns", True, ["campaign"], KINDS | {"spend": "sum(cost)"}),
    Rollup("geo", False, ["campaign", "country"], {"events": "count()"}),
    Rollup("creatives", False, ["ad"], KINDS),
    Rollup("pages", False, ["page"], {"views": "count()"}),
]
# Each field is searched for in the line, which costs less than parsing the JSON. Times stay text, and
# are parsed once for each group. Rounding makes a cost of four decimal places exact.
TEXTS = ["type", "time", "campaign", "ad", "page", "country"]
COLUMNS = ", ".join(f"{name} String" for name in TEXTS) + ", cost UInt64"
FIELDS = ", ".join(f"simpleJSONExtractString(line, '{name}')" for name in TEXTS)
FIELDS += ", toUInt64(round(simpleJSONExtractFloat(line, 'cost') * 10000))"


def create_rollups(db: Session) -> None:
    """Makes each rollup a view of "events", which keeps nothing itself."""
    db.query(f"CREATE TABLE events ({COLUMNS}) ENGINE = Null")
    for rollup in ROLLUPS:
        by = ", ".join(rollup.by)
        sums = ", ".join(f"{value} AS {name}" for name, value in rollup.counters.items())
        length, rest = (len("2026-12-01T05"), ":00:00") if rollup.hourly else (len("2026-12-01"), "T00:00:00")
        bucket = f"substring(time, 1, {length})"
        db.query(f"""
            CREATE MATERIALIZED VIEW {rollup.name}
            ENGINE = SummingMergeTree ORDER BY (hour, {by})
            SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1,
                auto_statistics_types = ''
            AS SELECT toUInt32(intDiv(toUInt32(toDateTime({bucket} || '{rest}', 'UTC')), 3600)) AS hour,
                {by}, {sums}
            FROM events GROUP BY {bucket}, {by}""")


def count(db: Session, feed: list[str], ends: list[int]) -> None:
    """Returns once every event is in a synced part. Each core has a feed and a parser."""
    cores = min(os.cpu_count() or 1, len(ends))
    partitions = [f"{partition}:{end}" for partition, end in enumerate(ends)]
    feeds, selects = [], []
    for core in range(cores):
        process = subprocess.Popen(feed + partitions[core::cores], stdout=subprocess.PIPE, pipesize=1 << 20)
        assert process.stdout
        feeds.append(process)
        selects.append(f"SELECT {FIELDS} FROM file('/dev/fd/{process.stdout.fileno()}', LineAsString)")
    # The views have summed each block already, so the tables need not do so again.
    # Small blocks of lines stay in the CPU's cache while each field is searched for.
    db.query(f"""
        INSERT INTO events SETTINGS
            max_insert_threads = {cores}, parallel_view_processing = 1,
            input_format_parallel_parsing = 0, optimize_on_insert = 0,
            max_block_size = 8192, deduplicate_insert = 'disable'
        {" UNION ALL ".join(selects)}""")
    if any(process.wait() for process in feeds):
        sys.exit("a feed failed")


def print_cells(db: Session) -> None:
    for rollup in ROLLUPS:
        by = ", ".join(rollup.by)
        for counter in rollup.counters:
            query = f"""SELECT '{rollup.name}', hour, {by}, '{counter}', sum({counter}) AS total
                FROM {rollup.name} GROUP BY hour, {by} HAVING total > 0"""
            sys.stdout.buffer.write(db.query(query, "TSVRaw").bytes())


def main() -> None:
    feed, brokers, topic, end_list, _ = sys.argv[1:]
    ends = [int(end) for end in end_list.split(",")]
    db = Session("data")
    for database, until in ("warm_up", [min(end, 10_000) for end in ends]), ("counts", ends):
        db.query(f"CREATE DATABASE {database}")
        db.query(f"USE {database}")
        create_rollups(db)
        started = time.monotonic_ns()
        count(db, [feed, brokers, topic], until)
    print(time.monotonic_ns() - started, flush=True)
    print_cells(db)
    db.close()


if __name__ == "__main__":
    main()
