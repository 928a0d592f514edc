"""What another program may do to a Delta table. Queries are in DuckDB's SQL."""

import pyarrow
from deltalake import DeltaTable, Field, write_deltalake
from deltalake.exceptions import CommitFailedError
from deltalake.schema import PrimitiveType
from engines import duck

__all__ = ["add_column", "create", "delete", "insert", "optimize", "overwrite", "set_property", "update", "vacuum"]


def result_of(query: str, source: str | None = None) -> pyarrow.Table:
    """The query may read the table `source` as `stored`."""
    connection = duck()
    if source:
        connection.register("stored", DeltaTable(source).to_pyarrow_table(engine="datafusion"))
    return connection.execute(query).to_arrow_table()


def create(table: str, query: str, source: str | None = None) -> None:
    write_deltalake(table, result_of(query, source))


def overwrite(table: str, query: str) -> None:
    write_deltalake(table, result_of(query, table), mode="overwrite", schema_mode="overwrite")


def insert(table: str, columns: list[str], query: str) -> None:
    given, schema = result_of(query).rename_columns(columns), pyarrow.schema(DeltaTable(table).schema().to_arrow())
    values = [given[name] if name in columns else pyarrow.nulls(given.num_rows) for name in schema.names]
    write_deltalake(table, pyarrow.table(values, names=schema.names).cast(schema), mode="append")


def delete(table: str, condition: str) -> None:
    DeltaTable(table).delete(condition)


def update(table: str, column: str, value: str, condition: str) -> None:
    DeltaTable(table).update({column: value}, predicate=condition)


def add_column(table: str, name: str) -> None:
    DeltaTable(table).alter.add_columns(Field(name, PrimitiveType("string")))


def set_property(table: str, name: str, value: str) -> None:
    DeltaTable(table).alter.set_table_properties({name: value})


def optimize(table: str) -> int:
    """Gives how many files it merged, which is none if a loader took one of them out first."""
    try:
        return int(DeltaTable(table).optimize.compact()["numFilesRemoved"])
    except CommitFailedError:
        return 0


def vacuum(table: str, version: int) -> int:
    """Deletes the files that were removed up to this version, however lately, and gives their number."""
    opened = DeltaTable(table, version=version)
    try:
        return len(opened.vacuum(retention_hours=0, enforce_retention_duration=False, dry_run=False))
    except CommitFailedError:
        # It records itself in the log, and a loader's commit came first.
        return 0
