"""Shows a user ads up to a daily cap, through a client generated for connectrpc."""

import json
import os
from datetime import UTC, datetime

from connectrpc.code import Code
from connectrpc.errors import ConnectError
from protobuf import Oneof

from gen.counterd.v1 import counter_pb, table_pb
from gen.counterd.v1.counter_connect import CounterServiceClientSync
from gen.counterd.v1.table_connect import TableServiceClientSync

SERVER = os.environ.get("COUNTERD_SERVER", "http://127.0.0.1:7070")
HEADERS = {"Authorization": f"Bearer {os.environ.get('COUNTERD_TOKEN', '')}"}


def reserve(counters: CounterServiceClientSync, row: str) -> bool:
    """Take one of a row's three ads, if any is left."""
    request = counter_pb.IncrementRequest(
        table="caps",
        row=row,
        columns={"daily:shown": 1},
        limits={"daily:shown": counter_pb.Limit(max=3)},
    )
    try:
        counters.increment(request, headers=HEADERS)
    except ConnectError as error:
        if error.code == Code.FAILED_PRECONDITION:
            return False
        raise
    return True


def main(counters: CounterServiceClientSync, tables: TableServiceClientSync) -> None:
    """Count ads until the cap refuses one, and read the counts back."""
    today = datetime.now(UTC).date()
    row = f"{today}/c13/u7"
    event = json.dumps({"campaign": "c13", "cost": 0.1})
    while reserve(counters, row):
        track = counter_pb.TrackRequest(stream="ads", events=[event])
        counters.track(track, headers=HEADERS)

    get = counter_pb.GetCounterRequest(table="caps", row=row, column="daily:shown")
    print("capped at", counters.get_counter(get, headers=HEADERS).value)

    query = counter_pb.QueryRequest(rollup="campaigns", group_by=["campaign"])
    for total in counters.query(query, headers=HEADERS).rows:
        print(total.group["campaign"], "spent", total.values["spend"])

    scan = table_pb.ScanRequest(table="caps", prefixes=[f"{today}/"])
    for message in tables.scan(scan, headers=HEADERS):
        for found in message.rows:
            match found.cells[0].value:
                case Oneof(field="int_value", value=shown):
                    print(found.row, shown)


if __name__ == "__main__":
    main(CounterServiceClientSync(SERVER), TableServiceClientSync(SERVER))
