"""Whole loads into PostgreSQL, beside the database's own limit."""

import shutil
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median

import psycopg

from peers import LOADERS
from rig import PEERS, TABLE, Rig, azure_source, check, expect, http, output_of, pipeline, query, tool, wait
from workloads import COLUMNS, FORMATS, Workload, orders

# Loads a workload into the database at a URL, and gives the seconds that it took.
Contender = Callable[[str], float]


class Limit:
    """The rows of a loaded table, already in binary COPY form, sent by psql into the same keyed table."""

    def __init__(self, url: str, folder: Path, connections: int) -> None:
        folder.mkdir()
        middle = query(url, f"select percentile_disc(0.5) within group (order by __file) from {TABLE}")[0][0]
        self.parts = [folder / str(number) for number in range(connections)]
        for part, test in zip(self.parts, ("<=", ">"), strict=False):
            rows = f"select * from {TABLE} where __file {test} '{middle}' order by __file, __line"
            output_of(["psql", "-qXc", f"\\copy ({rows}) to '{part}' binary", url])

    def __call__(self, url: str, builds_key_last: bool = False) -> float:
        columns = ", ".join(f"{name} {kind}" for name, kind in COLUMNS.items())
        ours = '__file text collate "C", __line bigint, __modified_at timestamptz, __loaded_at timestamptz'
        key = f"alter table {TABLE} add primary key (__file, __line)"
        query(url, f"create schema root; create table {TABLE} ({columns}, {ours})")
        if not builds_key_last:
            query(url, key)
        start = time.perf_counter()
        with ThreadPoolExecutor() as pool:
            list(
                pool.map(output_of, [["psql", "-qXc", f"\\copy {TABLE} from '{it}' binary", url] for it in self.parts])
            )
        if builds_key_last:
            query(url, key)
        return time.perf_counter() - start


def race(rig: Rig, work: Workload, contenders: dict[str, Contender]) -> dict[str, float]:
    """They take turns, each in a new database, and every result is checked. Gives the medians."""
    times = defaultdict(list)
    for _ in range(rig.rounds):
        for name, contender in contenders.items():
            with rig.database() as url:
                times[name].append(contender(url))
                check(url, work.totals)
    return {name: median(seconds) for name, seconds in times.items()}


def by_peer(peer: str, work: Workload, url: str) -> float:
    query(url, "create schema root")
    return float(output_of([sys.executable, PEERS, "load", peer, work.folder, url])["seconds"])


def on_cluster(rig: Rig, work: Workload, url: str) -> float:
    """From the request for a scan until the last file is committed."""
    with rig.cluster() as urls, psycopg.connect(url, autocommit=True) as db:
        api, folder = urls["coordinator"] + "/api/v1/pipelines/bench", rig.folder()
        folder.mkdir()
        http(api, {**pipeline(folder, url), "interval": "1h"}, "PUT")
        wait(lambda: http(api)["scanned_at"])
        time.sleep(2)
        files = list(work.folder.iterdir())
        for file in files:
            (folder / file.name).hardlink_to(file)
        start = time.perf_counter()
        http(api + "/sync", {})
        loaded = "select count(*) from _blobsluice.files where status = 'loaded'"
        wait(lambda: db.execute(loaded).fetchone() == (len(files),))
        return time.perf_counter() - start


def beside_the_limit(rig: Rig, title: str, work: Workload, others: dict[str, Contender]) -> dict[str, float]:
    megabytes, copies = [], rig.folder()

    def sync(url: str) -> float:
        run = rig.sync(pipeline(work.folder, url))
        megabytes.append(run.megabytes)
        return run.seconds

    with rig.database() as url:
        sync(url)
        limit = Limit(url, copies, connections=min(2, len(list(work.folder.iterdir()))))
    floor = {"key built last": partial(limit, builds_key_last=True)} if others.keys() & LOADERS else {}
    times = race(rig, work, {"the limit": limit, **floor, "blobsluice": sync, **others})
    print(f"{title}, in {max(megabytes):.0f} MB:")
    for name, seconds in times.items():
        print(
            f"  {name:15} {seconds:6.2f} s {seconds / times['the limit']:6.2f} times the limit {seconds / times['blobsluice']:6.2f} times sync"
        )
    shutil.rmtree(copies)
    shutil.rmtree(work.folder)
    return times


def beside_the_peers(rig: Rig, title: str, work: Workload) -> None:
    peers: dict[str, Contender] = {peer: partial(by_peer, peer, work) for peer in LOADERS if rig.with_peers}
    times = beside_the_limit(rig, title, work, {"as a cluster": partial(on_cluster, rig, work), **peers})
    rig.ratios[f"PostgreSQL, {title}"] = {
        name: times[name] / times["the limit"] for name in ["the limit", "blobsluice", *peers]
    }


def bulk(rig: Rig) -> None:
    beside_the_peers(rig, "16 files of 125,000 rows", orders(rig.folder(), 16, 125_000))


def small(rig: Rig) -> None:
    beside_the_peers(rig, "10,000 files of 50 rows", orders(rig.folder(), 10_000, 50))


def large(rig: Rig) -> None:
    work, packed = orders(rig.folder(), 1, 10_300_000), rig.folder()
    file, megabytes = next(work.folder.iterdir()), []
    packed.mkdir()
    FORMATS["csv.gz"][1](file, packed / "orders.csv.gz")

    def as_gzip(url: str) -> float:
        with tool("azure", 1, packed) as port:
            run = rig.sync({**pipeline(packed, url), "source": azure_source(port)})
        megabytes.append(run.megabytes)
        return run.seconds

    title = f"one file of {file.stat().st_size / 1e9:.2f} GB, and one connection"
    beside_the_limit(rig, title, work, {"as a gzip blob": as_gzip})
    print(f"  the gzip blob took {max(megabytes):.0f} MB")
    shutil.rmtree(packed)


def tenfold(rig: Rig) -> None:
    once, ten = (
        beside_the_limit(rig, f"{n} files of 125,000 rows", orders(rig.folder(), n, 125_000), {}) for n in (16, 160)
    )
    print(
        "time per row at ten times the size: "
        + ", ".join(f"{name} {ten[name] / once[name] / 10:.2f} times" for name in once)
    )


def delayed(rig: Rig) -> None:
    work = orders(rig.folder(), 10_000, 50)
    with tool("azure", 10_000, work.folder) as store:

        def sync(to_storage: int, to_database: int, url: str) -> float:
            with tool("delay", store, to_storage) as storage, tool("delay", rig.port, to_database) as database:
                url = url.replace(f":{rig.port}/", f":{database}/")
                return rig.sync({**pipeline(work.folder, url), "source": azure_source(storage)}).seconds

        near, far = race(rig, work, {"near": partial(sync, 0, 0), "far": partial(sync, 30, 2)}).values()
    print(
        f"10,000 small blobs through proxies: {near:.2f} s, and {far:.2f} s with 30 ms and 2 ms added, {far / near:.2f} times"
    )


def tables(rig: Rig) -> None:
    for count in (500, 5000):
        work, times = orders(rig.folder(), count, 50), []
        for _ in range(rig.rounds):
            with rig.database() as url:
                run = rig.sync({**pipeline(work.folder, url), "rules": [{"mapping": "files"}]})
                made = query(url, "select count(*) from pg_tables where schemaname = 'root'")
                expect((run.report["rows_loaded"], made), (work.rows, [(count,)]))
                times.append(run.seconds)
        print(f"{count:,} files with a table each: {1000 * median(times) / count:.2f} ms a table")


def formats(rig: Rig) -> None:
    sizes = [orders(rig.folder(), 1, rows) for rows in (30_000, 300_000)]
    for extension, (name, convert) in FORMATS.items():
        figures = []
        for work in sizes:
            folder = rig.folder()
            folder.mkdir()
            convert(next(work.folder.iterdir()), folder / f"orders.{extension}")
            with rig.database() as url:
                run = rig.sync(pipeline(folder, url, format=name))
                check(url, work.totals)
            figures.append(f"{work.rows:,} rows in {run.seconds:.2f} s and {run.megabytes:.0f} MB")
            shutil.rmtree(folder)
        print(f"{extension}: {'; '.join(figures)}")


def increments(rig: Rig) -> None:
    """A small change to a dataset and to a plain table, at two sizes."""
    for title, rule in [
        ("an inc of 10,000 rows", {"mapping": "datasets", "settle": "0s"}),
        ("replacing 10,000 rows", {}),
    ]:
        medians = []
        for size in (1_000_000, 10_000_000):
            folder, times = rig.folder(), []
            folder.mkdir()
            (folder / "d_20260101000000_full.csv").write_text("cp__id,v\n" + "".join(f"{n},0\n" for n in range(size)))
            with rig.database() as url:
                for number in range(6):
                    rows = "".join(f"{n},{number}\n" for n in range(number, size, size // 10_000))
                    (folder / f"d_2026020{1 + number * bool(rule)}000000_inc.csv").write_text("cp__id,v\n" + rows)
                    run = rig.sync(pipeline(folder, url, **rule))
                    expect(run.report["rows_loaded"], 10_000 if number else size + 10_000)
                    times.append(run.seconds)
                    if number == 0:
                        query(url, "vacuum analyze")
                totals = query(url, f"select count(*), sum(v) from {TABLE}")
                expect(totals, [(size, 150_000) if rule else (size + 10_000, 50_000)])
            medians.append(median(times[1:]))
            shutil.rmtree(folder)
        print(
            f"{title}: {medians[0]:.3f} s at 1,000,000 rows, {medians[1]:.3f} s at 10,000,000, {medians[1] / medians[0]:.2f} times"
        )


def appends(rig: Rig) -> None:
    """A file of 9 MB gains ten lines before each of 200 syncs."""
    work = orders(rig.folder(), 1, 62_000)
    (file,) = work.folder.iterdir()
    lines = file.read_bytes().splitlines(keepends=True)
    file.write_bytes(b"".join(lines[:-2000]))
    with rig.database() as url:
        log = pipeline(work.folder, url, append_only=True)
        rig.sync(log)
        start, runs = query(url, "select pg_current_wal_lsn()")[0][0], []
        for first in range(len(lines) - 2000, len(lines), 10):
            with file.open("ab") as out:
                out.writelines(lines[first : first + 10])
            runs.append(rig.sync(log))
        wal = query(url, f"select pg_current_wal_lsn() - '{start}'")[0][0]
        check(url, work.totals)
        rewritten = query(url, "select n_tup_del + n_tup_upd from pg_stat_user_tables where relname = 'orders'")[0][0]
    print(
        f"200 appends of 10 lines: {sum(run.report['rows_loaded'] for run in runs)} rows written, {rewritten} deleted or "
        f"updated, {float(wal) / 1e6:.1f} MB of WAL, {median(run.seconds for run in runs):.3f} s a sync"
    )
