"""Whole loads into a Delta folder, beside what decoding and Parquet encoding alone take."""

import json
import shutil
import sys
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median

import pyarrow
from deltalake import DeltaTable, QueryBuilder

from peers import DELTA_WRITERS
from rig import PEERS, TOOLS, Json, Rig, Run, expect, output_of, pipeline
from workloads import HEADER, Workload, orders

TABLE = "root/orders"
# Writes a workload into the lake in a folder.
Contender = Callable[[Path], Run]


def row_of(lake: Path, sql: str) -> tuple[int, ...]:
    """The query calls the table `orders`."""
    found = pyarrow.table(QueryBuilder().register("orders", DeltaTable(lake / TABLE)).execute(sql).read_all())
    return tuple(round(column[0].as_py()) for column in found.columns)


def check(lake: Path, totals: tuple[int, int, int]) -> None:
    expect(row_of(lake, "select count(*), sum(quantity), sum(round(unit_price * 100)) from orders"), totals)


def into_lake(folder: Path, lake: Path, **rule: object) -> Json:
    return pipeline(folder, f"delta:{lake}", **rule)


def by_sync(rig: Rig, work: Workload, lake: Path) -> Run:
    return rig.sync(into_lake(work.folder, lake))


def by_peer(rig: Rig, job: str, peer: str, source: Path, lake: Path) -> Run:
    run = rig.measure([sys.executable, PEERS, job, peer, source, lake / TABLE])
    return replace(run, seconds=run.report["seconds"])


def limit(work: Workload, lake: Path) -> float:
    """The time to decode the files, and then to encode the lake's rows, each on two threads."""
    decoded = output_of([TOOLS, "decode", json.dumps({}), 2, *sorted(work.folder.iterdir())])
    encoded = output_of([TOOLS, "encode", 2, *DeltaTable(lake / TABLE).file_uris()])
    expect([*decoded["totals"], encoded["rows"]], [work.rows, work.quantity, work.rows])
    return float(decoded["seconds"] + encoded["seconds"])


def summary(runs: list[Run]) -> Run:
    return Run(median(run.seconds for run in runs), max(run.megabytes for run in runs), {})


def beside_the_peers(rig: Rig, title: str, work: Workload) -> None:
    contenders: dict[str, Contender] = {"blobsluice": partial(by_sync, rig, work)}
    if rig.with_peers:
        contenders |= {peer: partial(by_peer, rig, "delta", peer, work.folder) for peer in DELTA_WRITERS}
    runs: dict[str, list[Run]] = defaultdict(list)
    limits, sizes = [], {}
    for _ in range(rig.rounds):
        for name, contender in contenders.items():
            lake = rig.folder()
            runs[name].append(contender(lake))
            check(lake, work.totals)
            sizes[name] = sum(Path(file).stat().st_size for file in DeltaTable(lake / TABLE).file_uris()) / 1e6
            if name == "blobsluice":
                limits.append(limit(work, lake))
            shutil.rmtree(lake)
    results, floor = {name: summary(runs[name]) for name in runs}, median(limits)
    print(f"{title} into Delta, where the limit is {floor:.2f} s:")
    for name, run in results.items():
        print(
            f"  {name:20} {run.seconds:6.2f} s {run.megabytes:5.0f} MB {run.seconds / floor:5.2f} times the limit "
            f"{run.seconds / results['blobsluice'].seconds:5.2f} times sync, {sizes[name]:.0f} MB of Parquet"
        )
    rig.ratios[f"Delta, {title}"] = {"the limit": 1} | {name: run.seconds / floor for name, run in results.items()}
    shutil.rmtree(work.folder)


def delta_bulk(rig: Rig) -> None:
    beside_the_peers(rig, "16 files of 125,000 rows", orders(rig.folder(), 16, 125_000))


def delta_small(rig: Rig) -> None:
    beside_the_peers(rig, "10,000 files of 50 rows", orders(rig.folder(), 10_000, 50))


def delta_large(rig: Rig) -> None:
    works = [orders(rig.folder(), files, 10_300_000 // files) for files in (1, 16)]

    def sync(work: Workload) -> Run:
        lake = rig.folder()
        run = by_sync(rig, work, lake)
        check(lake, work.totals)
        shutil.rmtree(lake)
        return run

    rounds = [[sync(work) for work in works] for _ in range(rig.rounds)]
    one, sixteen = (summary(list(runs)) for runs in zip(*rounds, strict=True))
    print(
        f"10,300,000 rows into Delta: {one.seconds:.2f} s and {one.megabytes:.0f} MB as one file, {sixteen.seconds:.2f} s "
        f"and {sixteen.megabytes:.0f} MB as 16, {one.seconds / sixteen.seconds:.2f} times"
    )
    for work in works:
        shutil.rmtree(work.folder)


def delta_wide(rig: Rig) -> None:
    """Memory with as many columns as a file may have, and in a merge of as many rows as its table has."""
    for rows in (10_000, 50_000):
        folder, lake = rig.folder(), rig.folder()
        folder.mkdir()
        with (folder / "wide.csv").open("w") as out:
            out.write(",".join(f"c{column}" for column in range(1590)) + "\n")
            out.writelines(",".join(map(str, range(row, row + 1590))) + "\n" for row in range(rows))
        run = rig.sync(into_lake(folder, lake))
        expect(row_of(lake, "select count(*), max(c1589) from orders"), (rows, rows + 1588))
        print(f"{rows:,} rows of 1,590 columns into Delta: {run.seconds:.1f} s, {run.megabytes:.0f} MB")
        shutil.rmtree(folder)
    for rows in (1_000_000, 5_000_000):
        work, lake = orders(rig.folder(), 1, rows), rig.folder()
        keyed = into_lake(work.folder, lake, key=["order_id"])
        rig.sync(keyed)
        shutil.copy(next(work.folder.iterdir()), work.folder / "again.csv")
        run = rig.sync(keyed)
        check(lake, work.totals)
        expect(row_of(lake, "select count(*) from orders where __file = 'again.csv'"), (rows,))
        print(f"a merge of {rows:,} rows into as many: {run.seconds:.1f} s, {run.megabytes:.0f} MB")
        shutil.rmtree(work.folder)


def upserts(rig: Rig) -> None:
    """Each round gives every 200th row a quantity that no row had, starting at another row."""
    work = orders(rig.folder(), 16, 125_000)
    lines = [line for file in sorted(work.folder.iterdir()) for line in file.read_text("utf-8").splitlines()[1:]]
    lakes = {name: rig.folder() for name in ["blobsluice", "with deletion vectors"] + ["deltalake"] * rig.with_peers}

    def sync(name: str) -> Run:
        keyed = into_lake(work.folder, lakes[name], key=["order_id"])
        keyed["destination"]["deletion_vectors"] = name != "blobsluice"
        return rig.sync(keyed)

    for name, lake in lakes.items():
        by_peer(rig, "delta", "pyarrow + deltalake", work.folder, lake) if name == "deltalake" else sync(name)
    runs: dict[str, list[Run]] = defaultdict(list)
    quantity = work.quantity
    for number in range(rig.rounds):
        rows, file = [line.split(",", 4) for line in lines[number::200]], work.folder / f"update_{number:03}.csv"
        file.write_text(HEADER + "".join(",".join([*row[:3], "100", row[4]]) + "\n" for row in rows), "utf-8")
        quantity += sum(100 - int(row[3]) for row in rows)
        for name, lake in lakes.items():
            runs[name].append(by_peer(rig, "merge", name, file, lake) if name == "deltalake" else sync(name))
            check(lake, (work.rows, quantity, work.cents))
    results = {name: summary(runs[name]) for name in runs}
    print("10,000 scattered upserts into 2,000,000 rows:")
    for name, run in results.items():
        speed = f", {results['deltalake'].seconds / run.seconds:.2f} times deltalake's speed" if rig.with_peers else ""
        print(f"  {name:22} {run.seconds:6.2f} s {run.megabytes:5.0f} MB{speed}")
    shutil.rmtree(work.folder)
