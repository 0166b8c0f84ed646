"""Prints what pyarrow makes of the export that its argument names."""

import sys
from decimal import Decimal

import pyarrow.parquet as pq  # type: ignore[import-not-found]


def main(path: str) -> None:
    """Print the campaigns that each of some filters keeps, then the metadata."""
    for operator, cost in [("<", "0"), (">", "0"), ("==", "-3"), (">=", "100.5")]:
        table = pq.read_table(path, filters=[("cost", operator, Decimal(cost))])
        print(operator, cost, *table["campaign"].to_pylist())
    metadata = pq.read_metadata(path).metadata
    print(metadata[b"counterd.zone"].decode(), metadata[b"counterd.gaps"].decode())


if __name__ == "__main__":
    main(sys.argv[1])
