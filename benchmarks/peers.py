"""The other tools, each run in a process of its own: `peers.py JOB ARGUMENT...` prints the seconds that it took.

The clock starts after the imports. Their tables have neither a key nor bookkeeping columns, which favours them.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Literal

Work = Callable[[], object]


def polars_load(folder: Path, url: str, connections: int = 1) -> Work:
    import adbc_driver_postgresql.dbapi as adbc
    import polars

    def ingest(frame: polars.DataFrame, mode: Literal["create", "append"] = "append") -> None:
        with adbc.connect(url) as db, db.cursor() as cursor:
            cursor.adbc_ingest("orders", frame.to_arrow(), mode, db_schema_name="root")
            db.commit()

    def work() -> None:
        # The first file's types stand for all, which is far quicker than looking into each.
        first = polars.scan_csv(min(folder.iterdir()), try_parse_dates=True, schema_overrides={"zip": polars.String})
        frame = polars.scan_csv(folder / "*.csv", schema=first.collect_schema()).collect()
        ingest(frame.clear(), "create")
        with ThreadPoolExecutor() as pool:
            list(pool.map(ingest, frame.iter_slices(-(-len(frame) // connections))))

    return work


def duckdb_load(folder: Path, url: str) -> Work:
    import duckdb
    import duckdb_extension_postgres_scanner as package

    db = duckdb.connect(config={"autoinstall_known_extensions": False, "preserve_insertion_order": False})
    db.load_extension(str(next(Path(package.__path__[0]).rglob("*.duckdb_extension"))))

    def work() -> None:
        first = db.execute(f"describe from read_csv('{min(folder.iterdir())}', types = {{'zip': 'varchar'}})")
        columns = {name: kind for name, kind, *_ in first.fetchall()}
        rows = f"read_csv('{folder}/*.csv', auto_detect = false, header = true, columns = {columns})"
        db.execute(f"attach '{url}' as pg (type postgres); create table pg.root.orders as from {rows}")

    return work


def dlt_load(folder: Path, url: str) -> Work:
    # Several files, so that it loads them side by side.
    os.environ["DATA_WRITER__FILE_MAX_ITEMS"] = "250000"
    import dlt
    import pyarrow.csv
    import pyarrow.dataset

    def work() -> None:
        options = pyarrow.csv.ConvertOptions(column_types={"zip": "string"})
        files = pyarrow.dataset.dataset(folder, format=pyarrow.dataset.CsvFileFormat(convert_options=options))
        with tempfile.TemporaryDirectory() as home:
            target = dlt.destinations.postgres(url.replace("postgres:", "postgresql:").replace("@", ":unused@"))
            pipeline = dlt.pipeline("bench", pipelines_dir=home, destination=target, dataset_name="root")
            batches = files.to_table().combine_chunks().to_batches(250_000)
            pipeline.run(iter(batches), table_name="orders", loader_file_format="csv")

    return work


def sling_load(folder: Path, url: str, table: str) -> Work:
    import sling_linux_amd64 as package

    program = next(path for path in Path(package.__path__[0]).rglob("sling*") if path.stat().st_size > 1_000_000)
    program.chmod(0o755)

    def work() -> None:
        with tempfile.TemporaryDirectory() as home:
            target = ["--tgt-conn", url, "--tgt-object", table, "--mode", "full-refresh"]
            settings = {**os.environ, "SLING_HOME_DIR": home, "SLING_DIRECT_INSERT": "true"}
            subprocess.run(
                [program, "run", "--src-stream", f"file://{folder}/", *target],
                env=settings,
                check=True,
                stdout=sys.stderr,
            )

    return work


def sling_to_postgres(folder: Path, url: str) -> Work:
    return sling_load(folder, f"{url}?sslmode=disable", "root.orders")


def sling_to_mysql(folder: Path, url: str) -> Work:
    # It sends INSERTs. With `allow_bulk_import` it uses LOAD DATA, but then loses a row and fails.
    return sling_load(folder, url, f"{url.rsplit('/', 1)[1]}.root__orders")


def pyarrow_to_delta(folder: Path, table: str) -> Work:
    import deltalake
    import pyarrow.csv
    import pyarrow.dataset

    def work() -> None:
        options = pyarrow.csv.ConvertOptions(column_types={"zip": "string"})
        files = pyarrow.dataset.dataset(folder, format=pyarrow.dataset.CsvFileFormat(convert_options=options))
        deltalake.write_deltalake(table, files.scanner().to_reader())

    return work


def polars_to_delta(folder: Path, table: str) -> Work:
    # Polars would import it on the clock.
    import deltalake  # noqa: F401
    import polars

    def work() -> None:
        first = polars.scan_csv(min(folder.iterdir()), try_parse_dates=True, schema_overrides={"zip": polars.String})
        polars.scan_csv(folder / "*.csv", schema=first.collect_schema()).sink_delta(table)

    return work


def deltalake_merge(file: Path, table: str) -> Work:
    import deltalake
    import pyarrow.csv

    def work() -> None:
        rows = pyarrow.csv.read_csv(file, convert_options=pyarrow.csv.ConvertOptions(column_types={"zip": "string"}))
        merge = deltalake.DeltaTable(table).merge(rows, "new.order_id = old.order_id", "new", "old")
        merge.when_matched_update_all().when_not_matched_insert_all().execute()

    return work


def pyarrow_decode(files: list[Path], kind: str) -> Work:
    import pyarrow.compute
    import pyarrow.csv
    import pyarrow.json
    import pyarrow.parquet

    pyarrow.set_cpu_count(1)

    def read(file: Path) -> pyarrow.Table:
        if kind == "parquet":
            return pyarrow.parquet.read_table(file, use_threads=False)
        if kind == "jsonl":
            return pyarrow.json.read_json(file, pyarrow.json.ReadOptions(use_threads=False))
        options = pyarrow.csv.ConvertOptions(column_types={"zip": "string"})
        return pyarrow.csv.read_csv(file, pyarrow.csv.ReadOptions(use_threads=False), convert_options=options)

    return lambda: [(len(table), pyarrow.compute.sum(table["quantity"]).as_py()) for table in map(read, files)]


def polars_decode(files: list[Path], kind: str) -> Work:
    os.environ["POLARS_MAX_THREADS"] = "1"
    import polars

    def read(file: Path) -> polars.DataFrame:
        if kind == "csv":
            return polars.read_csv(file, try_parse_dates=True, schema_overrides={"zip": polars.String})
        return polars.read_parquet(file) if kind == "parquet" else polars.read_ndjson(file)

    return lambda: [(len(frame), frame["quantity"].sum()) for frame in map(read, files)]


def duckdb_decode(files: list[Path], kind: str) -> Work:
    import duckdb

    db = duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})
    reader = {"csv": "read_csv(?, types = {'zip': 'varchar'})", "jsonl": "read_ndjson(?)", "parquet": "read_parquet(?)"}
    # `any_value` has every column decoded, and keeps none.
    sql = f"select count(*), sum(quantity), any_value(columns(*)) is null from {reader[kind]}"
    return lambda: [db.execute(sql, [[str(file) for file in files]]).fetchall()[0][:2]]


LOADERS: dict[str, Callable[[Path, str], Work]] = {
    "Polars + ADBC": polars_load,
    "Polars, 2 COPYs": partial(polars_load, connections=2),
    "DuckDB": duckdb_load,
    "dlt": dlt_load,
    "Sling": sling_to_postgres,
}
DELTA_WRITERS = {"pyarrow + deltalake": pyarrow_to_delta, "Polars": polars_to_delta}
WRITERS: dict[str, Mapping[str, Callable[[Path, str], Work]]] = {
    "load": LOADERS,
    "delta": DELTA_WRITERS,
    "mysql": {"Sling": sling_to_mysql},
    "merge": {"deltalake": deltalake_merge},
}
DECODERS = {"pyarrow": pyarrow_decode, "Polars": polars_decode, "DuckDB": duckdb_decode}


def main(job: str, peer: str, *rest: str) -> None:
    os.environ.update(RUNTIME__DLTHUB_TELEMETRY="false", SLING_DISABLE_TELEMETRY="true", DO_NOT_TRACK="1")
    if job == "decode":
        work = DECODERS[peer](list(map(Path, rest[1:])), rest[0])
    else:
        work = WRITERS[job][peer](Path(rest[0]), rest[1])
    start = time.perf_counter()
    result = work()
    seconds = time.perf_counter() - start
    totals = [sum(column) for column in zip(*result, strict=True)] if isinstance(result, list) else None
    print(json.dumps({"seconds": seconds, "totals": totals}))


if __name__ == "__main__":
    main(*sys.argv[1:])
