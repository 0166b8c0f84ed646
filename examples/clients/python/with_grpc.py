"""Shows a user ads up to a daily cap, through a client generated for grpcio."""

import json
import os
from datetime import UTC, datetime

import grpc

from counterd.v1 import counter_pb2, table_pb2
from counterd.v1.counter_pb2_grpc import CounterServiceStub
from counterd.v1.table_pb2_grpc import TableServiceStub

SERVER = os.environ.get("COUNTERD_SERVER", "http://127.0.0.1:7070")
METADATA = (("authorization", f"Bearer {os.environ.get('COUNTERD_TOKEN', '')}"),)


def reserve(counters: CounterServiceStub, row: str) -> bool:
    """Take one of a row's three ads, if any is left."""
    request = counter_pb2.IncrementRequest(
        table="caps",
        row=row,
        columns={"daily:shown": 1},
        limits={"daily:shown": counter_pb2.Limit(max=3)},
    )
    try:
        counters.Increment(request, metadata=METADATA)
    except grpc.RpcError as error:
        if error.code() == grpc.StatusCode.FAILED_PRECONDITION:
            return False
        raise
    return True


def main(counters: CounterServiceStub, tables: TableServiceStub) -> None:
    """Count ads until the cap refuses one, and read the counts back."""
    today = datetime.now(UTC).date()
    row = f"{today}/c13/u7"
    event = json.dumps({"campaign": "c13", "cost": 0.1})
    while reserve(counters, row):
        track = counter_pb2.TrackRequest(stream="ads", events=[event])
        counters.Track(track, metadata=METADATA)

    get = counter_pb2.GetCounterRequest(table="caps", row=row, column="daily:shown")
    print("capped at", counters.GetCounter(get, metadata=METADATA).value)

    query = counter_pb2.QueryRequest(rollup="campaigns", group_by=["campaign"])
    for total in counters.Query(query, metadata=METADATA).rows:
        print(total.group["campaign"], "spent", total.values["spend"])

    scan = table_pb2.ScanRequest(table="caps", prefixes=[f"{today}/"])
    for message in tables.Scan(scan, metadata=METADATA):
        for found in message.rows:
            print(found.row, found.cells[0].int_value)


if __name__ == "__main__":
    with grpc.insecure_channel(SERVER.removeprefix("http://")) as channel:
        main(CounterServiceStub(channel), TableServiceStub(channel))
