"""Holds the rows of the reports workload in DuckDB, and times queries of them.

    reports.py EVENTS

Sums the JSON Lines file EVENTS, and prints the bytes that the rows take on disk. Then, for each
line of SQL that it reads, prints the nanoseconds taken and the number of rows, and then the rows.
"""

import os
import sys
import time

import duckdb

FIELDS = ["campaign", "country", "device"]
BY = ", ".join(FIELDS)
DATABASE = "reports.duckdb"


def load(db: duckdb.DuckDBPyConnection, events: str) -> None:
    """Fields are enums and buckets are whole numbers, so that groups are found by index, not by hash."""
    db.execute(
        f"""CREATE TEMP TABLE sums AS
        SELECT (epoch_ms(time) // 3600000)::INTEGER AS hour, {BY}, count(*) AS events,
            countif(type = 'click')::BIGINT AS clicks, (sum(cost) * 10000)::BIGINT AS spend
        FROM read_ndjson(?, columns = {{type: 'VARCHAR', time: 'TIMESTAMP', campaign: 'VARCHAR',
            country: 'VARCHAR', device: 'VARCHAR', cost: 'DECIMAL(18, 4)'}})
        GROUP BY ALL""",
        [events],
    )
    for field in FIELDS:
        db.execute(f"CREATE TYPE {field} AS ENUM (SELECT DISTINCT {field} FROM sums ORDER BY 1)")
    enums = ", ".join(f"{field}::{field} AS {field}" for field in FIELDS)
    for table, bucket, value in ("hourly", "hour", "hour"), ("daily", "day", "hour // 24"):
        db.execute(f"""CREATE TABLE {table} AS
            SELECT {value} AS {bucket}, {enums},
                sum(events)::BIGINT AS events, sum(clicks)::BIGINT AS clicks, sum(spend)::BIGINT AS spend
            FROM sums GROUP BY ALL ORDER BY {BY}, {bucket}""")
    db.execute("DROP TABLE sums")
    db.execute("CHECKPOINT")


def main() -> None:
    db = duckdb.connect(DATABASE)
    db.execute("SET enable_progress_bar = false")
    load(db, sys.argv[1])
    print(os.path.getsize(DATABASE), flush=True)
    for query in sys.stdin:
        started = time.monotonic_ns()
        rows = db.execute(query).fetchall()
        print(time.monotonic_ns() - started, len(rows))
        for row in rows:
            print(*row, sep="\t")
        sys.stdout.flush()


if __name__ == "__main__":
    main()
