"""A cluster that writes one Delta table in a folder, with its ledger in PostgreSQL."""

import json
import os
import shutil
import time
from pathlib import Path
from statistics import median, quantiles

from deltalake import DeltaTable

from lakes import TABLE, check
from rig import Json, Rig, expect, http, wait
from watching import apply, azure, blob_created
from workloads import orders

# A file of so many rows is too large to share a load.
ROWS = 15_000
FILES_FOR_A_PAIR = 60


class Log:
    """Follows a table's log, as a reader would."""

    def __init__(self, lake: Path) -> None:
        self.folder, self.version, self.rows = lake / TABLE / "_delta_log", 0, 0

    def rows_added(self) -> int:
        while (commit := self.folder / f"{self.version:020}.json").exists():
            self.version += 1
            added = [action["add"] for action in map(json.loads, commit.read_text().splitlines()) if "add" in action]
            self.rows += sum(json.loads(file["stats"])["numRecords"] for file in added if file["dataChange"])
        return self.rows


def triggered(source: Json, lake: Path, ledger: str) -> Json:
    return {
        "name": "bench",
        "source": source,
        "destination": {"url": f"delta:{lake}", "ledger": ledger},
        "interval": "1h",
        "triggers": [{"type": "event_grid", "key": "k"}],
        "rules": [{"table": "orders"}],
    }


def announce(urls: dict[str, str], log: Log, name: str) -> float:
    """Gives the seconds until the file is in the log."""
    before, start = log.rows_added(), time.perf_counter()
    http(urls["scanner"] + "/events/bench?key=k", blob_created(name))
    wait(lambda: log.rows_added() > before, pause=0.002)
    return time.perf_counter() - start


def totals(rig: Rig, files: int, rows: int) -> tuple[int, int, int]:
    one = orders(rig.folder(), 1, rows)
    return files * one.rows, files * one.quantity, files * one.cents


def delta_latency(rig: Rig) -> None:
    lake = rig.folder()
    with azure(rig, 0) as source, rig.database() as url, rig.cluster() as urls:
        apply(rig, urls, triggered(source, lake, url))
        log = Log(lake)
        times = [1000 * announce(urls, log, f"{number:03}.csv") for number in range(301)][1:]
    check(lake, totals(rig, 301, 50))
    p99 = quantiles(times, n=100, method="inclusive")[-1]
    print(f"webhook to Delta version, idle: median {median(times):.0f} ms, p99 {p99:.0f} ms, of {len(times)}")


def files_a_second(rig: Rig, pairs: int, delay: int) -> tuple[float, float]:
    """Gives the rate from the first file's commit to the last, and how many cores were busy meanwhile."""
    files, lake = FILES_FOR_A_PAIR * pairs, rig.folder()
    with (
        azure(rig, files, ROWS, delay=delay) as source,
        rig.database() as url,
        rig.cluster(pairs) as urls,
    ):
        # The first file makes the table, before the clock starts.
        apply(rig, urls, triggered({**source, "blob_patterns": ["first.csv"]}, lake, url))
        log = Log(lake)
        announce(urls, log, "first.csv")
        apply(rig, urls, triggered(source, lake, url))
        wait(lambda: log.rows_added() > ROWS)
        start, idle, before = time.perf_counter(), idle_seconds(), log.rows_added() // ROWS
        wait(lambda: log.rows_added() == (1 + files) * ROWS)
        seconds = time.perf_counter() - start
        cores = (os.cpu_count() or 1) - (idle_seconds() - idle) / seconds
    check(lake, totals(rig, 1 + files, ROWS))
    # A table that is never compacted would flatter the rate.
    expect(len(DeltaTable(lake / TABLE).file_uris()) < max(files, 64), True)
    shutil.rmtree(lake)
    return (1 + files - before) / seconds, cores


def idle_seconds() -> float:
    idle, waiting_for_disk = Path("/proc/stat").read_text().split()[4:6]
    return (int(idle) + int(waiting_for_disk)) / os.sysconf("SC_CLK_TCK")


def scaling(rig: Rig) -> None:
    print(f"files of {ROWS:,} rows into one Delta table:")
    alone = None
    for pairs, delay in [(1, 1000), (2, 1000), (4, 1000), (8, 1000), (8, 0)]:
        rate, cores = files_a_second(rig, pairs, delay)
        alone = alone or rate
        linear = f", {rate / alone / pairs:.0%} of linear" if delay else ""
        print(
            f"  {pairs} decoders and loaders, {delay} ms a request: {rate:.1f} files a second{linear}, {cores:.2f} cores busy"
        )
