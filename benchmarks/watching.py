"""Scans and notifications, against a mock of Azure that answers faster than an emulator could."""

import contextlib
import json
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from statistics import median, quantiles

import psycopg

from rig import BINARY, Json, Rig, azure_source, expect, free_port, http, query, serving, tool, wait
from workloads import orders


@contextlib.contextmanager
def azure(rig: Rig, blobs: int) -> Iterator[Json]:
    """A source that lists so many blobs, and serves 50 rows under any name."""
    with tool("azure", blobs, orders(rig.folder(), 1, 50).folder) as port:
        yield azure_source(port)


def console(rig: Rig) -> None:
    """The requests of the console's pages, on the pipeline that was last synced."""
    port = free_port()
    with serving([BINARY, "run", rig.home / "pipeline.yaml", "--listen", f"127.0.0.1:{port}"], port):
        api = f"http://127.0.0.1:{port}/api/v1/pipelines/bench"
        wait(lambda: http(api)["scanned_at"], pause=0.5)
        for path in ("counts", "files", "files?after=part-00999000", "files?state=failed", "files?search=00999999"):
            start = time.perf_counter()
            http(f"{api}/{path}")
            print(f"  the console's {path}: {1000 * (time.perf_counter() - start):.0f} ms")


def scan(rig: Rig) -> None:
    with azure(rig, 1_000_000) as source, rig.database() as url:
        pipeline = {"name": "bench", "source": source, "destination": {"url": url}, "rules": [{}]}
        # One blob is loaded, and its ledger entry copied for the others.
        rig.sync({**pipeline, "source": {**source, "blob_patterns": ["part-0+\\.csv"]}})
        same = "revision, status, etag, modified_at, size, labels, fingerprint, failure, contents, version_id"
        names = "generate_series(1, 999999) n, concat('part-', lpad(n::text, 8, '0'), '.csv') name"
        query(
            url,
            f"insert into _blobsluice.files (pipeline, key, path, {same}) select pipeline, name, name, {same} from _blobsluice.files, {names}",
        )
        query(url, "vacuum analyze")
        next_transaction = "select pg_snapshot_xmax(pg_current_snapshot())::text::bigint"
        before = query(url, next_transaction)[0][0]
        run = rig.sync(pipeline)
        expect(run.report["files_unchanged"], 1_000_000)
        writes = query(url, next_transaction)[0][0] - before
        print(
            f"1,000,000 unchanged blobs: {run.seconds:.1f} s, {run.megabytes:.0f} MB, {writes} transactions that wrote"
        )
        console(rig)


def latency(rig: Rig) -> None:
    work, folder = orders(rig.folder(), 16, 125_000), rig.folder()
    folder.mkdir()
    with (
        azure(rig, 0) as source,
        rig.database() as url,
        rig.cluster() as urls,
        psycopg.connect(url, autocommit=True) as db,
    ):
        pipeline = {
            "name": "bench",
            "sources": {"cloud": source, "disk": {"type": "local", "path": str(folder)}},
            "destination": {"url": url},
            "interval": "1h",
            "triggers": [{"type": "event_grid", "key": "k"}],
            "rules": [{"folder": "new"}, {}],
        }
        file, api = rig.home / "pipeline.yaml", urls["coordinator"] + "/api/v1/pipelines/bench"
        file.write_text(json.dumps(pipeline))
        subprocess.run(
            [BINARY, "apply", file, "--coordinator", urls["coordinator"]], check=True, stdout=subprocess.DEVNULL
        )
        wait(lambda: http(api)["scanned_at"])

        def announce(name: str) -> None:
            subject = f"/blobServices/default/containers/c/blobs/new/{name}.csv"
            event = {
                "id": name,
                "topic": "/a",
                "subject": subject,
                "eventType": "Microsoft.Storage.BlobCreated",
                "data": {},
            }
            http(urls["scanner"] + "/events/bench?key=k", [event])

        def loaded(prefix: str) -> int:
            rows = db.execute(
                "select count(*) from _blobsluice.files where key >= %s and key < %s", [prefix, prefix + "~"]
            )
            return int(rows.fetchall()[0][0])

        def milliseconds(name: str) -> float:
            start = time.perf_counter()
            announce(name)
            wait(lambda: loaded(f"cloud/new/{name}.csv"), pause=0.002)
            return 1000 * (time.perf_counter() - start)

        def show(title: str, times: list[float]) -> None:
            p99 = quantiles(times, n=100, method="inclusive")[-1]
            print(f"webhook to row, {title}: median {median(times):.0f} ms, p99 {p99:.0f} ms, of {len(times)}")

        milliseconds("first")
        show("idle", [milliseconds(f"idle{n}") for n in range(300)])
        for copy in range(2):
            for path in work.folder.iterdir():
                (folder / f"{copy}{path.name}").hardlink_to(path)
        http(api + "/sync", {})
        wait(lambda: loaded("disk/"))
        times: list[float] = []
        while loaded("disk/") < 32:
            times.append(milliseconds(f"busy{len(times)}"))
        show("during a back-fill", times)

        start = time.perf_counter()
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(announce, [f"burst{n}" for n in range(5000)]))
        wait(lambda: loaded("cloud/new/burst") == 5000, pause=0.1)
        expect(query(url, "select count(*) from new.new_csv where __file like '%burst%'"), [(5000 * 50,)])
        print(f"a burst of 5,000 events: all loaded in {time.perf_counter() - start:.1f} s")
