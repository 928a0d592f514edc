"""Reads a Delta table with several programs, which must agree. All but Sail rest on delta-kernel-rs."""

from datetime import datetime
from decimal import Decimal
from typing import Any

import polars
import pyarrow
from deltalake import DeltaTable
from engines import duck, sail

__all__ = ["columns", "count", "select"]

NULL = "∅"


def select(table: str, sql: str, version: int | None) -> list[list[str]]:
    """Runs a query in which the table is called `stored`."""
    connection = duck()
    connection.register("stored", agreed(table, version))
    found = connection.execute(sql).to_arrow_table()
    values = [without_zone(column).to_pylist() for column in found.columns]
    return [[shown(value) for value in row] for row in zip(*values, strict=True)]


def count(table: str, condition: str) -> int:
    """Each reader gets the condition itself, so that it skips files by their statistics."""
    counts = {
        "deltalake": pyarrow.table(DeltaTable(table).scan(predicate=condition)).num_rows,
        "Sail": sail().read.format("delta").load(table).where(condition).count(),
    }
    if is_folder(table):
        counts["DuckDB"] = (
            duck().execute(f"select count(*) from delta_scan(?) where {condition}", [table]).fetchall()[0][0]
        )
    assert len(set(counts.values())) == 1, counts
    return int(counts["Sail"])


def columns(table: str) -> list[list[str]]:
    return [[field.name, field.type.type] for field in DeltaTable(table).schema().fields]


def is_folder(table: str) -> bool:
    return "://" not in table


def agreed(table: str, version: int | None) -> pyarrow.Table:
    # All read one version, since a loader may be writing.
    opened = DeltaTable(table, version=version)
    version = opened.version()
    by_sail = sail().read.format("delta").option("versionAsOf", version).load(table).toArrow()
    others = {"deltalake": opened.to_pyarrow_table(engine="datafusion")}
    connection = duck()
    # DuckDB needs further extensions for a cloud store.
    if is_folder(table):
        others["DuckDB"] = connection.execute(f"from delta_scan(?, version = {version})", [table]).to_arrow_table()
        others["Polars"] = polars.read_delta(table, version=version).to_arrow()
    connection.register("sail", by_sail)
    for reader, rows in others.items():
        assert rows.column_names == by_sail.column_names, f"{reader} and Sail find different columns"
        assert rows.num_rows == by_sail.num_rows, f"{reader} finds {rows.num_rows} rows, and Sail {by_sail.num_rows}"
        connection.register("other", rows)
        extra = connection.execute("from other except all from sail limit 3").to_arrow_table()
        assert extra.num_rows == 0, f"{reader} finds rows that Sail does not: {extra}"
    return by_sail


def without_zone(column: pyarrow.ChunkedArray) -> pyarrow.ChunkedArray:
    return column.cast(pyarrow.timestamp("us")) if pyarrow.types.is_timestamp(column.type) else column


def shown(value: Any) -> str:
    """Much as PostgreSQL prints it, but with no zeros at the end of a fraction, and in UTC with no offset."""
    match value:
        case None:
            return NULL
        case bool():
            return "t" if value else "f"
        case bytes():
            return rf"\x{value.hex()}"
        case float():
            return repr(value).removesuffix(".0")
        case Decimal():
            return trimmed(f"{value:f}")
        case datetime():
            return trimmed(value.isoformat(" "))
    return str(value)


def trimmed(text: str) -> str:
    return text.rstrip("0").rstrip(".") if "." in text else text
