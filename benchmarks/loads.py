"""Whole loads into PostgreSQL, beside the database's own limit."""

import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

import psycopg
from rig import TABLE, Rig, check, expect, http, pipeline, query, wait
from workloads import COLUMNS, FORMATS, Workload, orders


class Limit:
    """The rows of a loaded table, already in binary COPY form, over two connections into the same keyed table."""

    def __init__(self, url: str) -> None:
        middle = query(url, f"select percentile_disc(0.5) within group (order by __file) from {TABLE}")[0][0]
        self.halves = []
        with psycopg.connect(url) as db:
            for test in ("<=", ">"):
                rows = f"select * from {TABLE} where __file {test} '{middle}' order by __file, __line"
                with db.cursor().copy(f"copy ({rows}) to stdout binary".encode()) as copy:
                    self.halves.append(b"".join(copy))

    def seconds(self, url: str) -> float:
        columns = ", ".join(f"{name} {kind}" for name, kind in COLUMNS.items())
        ours = '__file text collate "C", __line bigint, __modified_at timestamptz, __loaded_at timestamptz'
        query(url, f"create schema root; create table {TABLE} ({columns}, {ours}, primary key (__file, __line))")

        def send(half: bytes) -> None:
            with psycopg.connect(url) as db, db.cursor().copy(f"copy {TABLE} from stdin binary".encode()) as copy:
                copy.write(half)

        start = time.perf_counter()
        with ThreadPoolExecutor() as pool:
            list(pool.map(send, self.halves))
        return time.perf_counter() - start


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


def beside_the_limit(rig: Rig, title: str, work: Workload, with_cluster: bool) -> None:
    times: dict[str, list[float]] = {"limit": [], "sync": [], "cluster": []}
    limit, megabytes = None, 0.0
    for _ in range(rig.rounds):
        with rig.database() as url:
            run = rig.sync(pipeline(work.folder, url))
            check(url, work.totals)
            limit, megabytes = limit or Limit(url), max(megabytes, run.megabytes)
            times["sync"].append(run.seconds)
        for name in ["limit", "cluster"][: 1 + with_cluster]:
            with rig.database() as url:
                times[name].append(limit.seconds(url) if name == "limit" else on_cluster(rig, work, url))
                check(url, work.totals)
    floor, sync = median(times["limit"]), median(times["sync"])
    print(f"{title}: limit {floor:.2f} s, sync {sync:.2f} s, {sync / floor:.2f} times the limit, {megabytes:.0f} MB")
    if with_cluster:
        print(f"{title}: cluster {median(times['cluster']):.2f} s, {median(times['cluster']) / sync:.2f} times sync")


def bulk(rig: Rig) -> None:
    beside_the_limit(rig, "16 files of 125,000 rows", orders(rig.folder(), 16, 125_000), with_cluster=True)


def small(rig: Rig) -> None:
    beside_the_limit(rig, "10,000 files of 50 rows", orders(rig.folder(), 10_000, 50), with_cluster=False)


def large(rig: Rig) -> None:
    work = orders(rig.folder(), 1, 10_300_000)
    with rig.database() as url:
        run = rig.sync(pipeline(work.folder, url))
        check(url, work.totals)
    print(f"one file of {run.report['bytes_read'] / 1e9:.2f} GB: {run.seconds:.1f} s, {run.megabytes:.0f} MB")
    shutil.rmtree(work.folder)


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
    for title, rule in [("an inc of 10,000 rows", {"mapping": "datasets", "settle": "0s"}), ("replacing 10,000 rows", {})]:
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
            medians.append(median(times[1:]))
            shutil.rmtree(folder)
        print(f"{title}: {medians[0]:.3f} s at 1,000,000 rows, {medians[1]:.3f} s at 10,000,000, {medians[1] / medians[0]:.2f} times")
