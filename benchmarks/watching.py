"""Scans and notifications, against a mock of Azure that answers faster than an emulator could."""

import contextlib
import json
import socket
import subprocess
import time
from collections.abc import Iterator
from statistics import median, quantiles

import psycopg

from rig import BINARY, Json, Rig, azure_source, expect, free_port, http, query, serving, tool, wait
from workloads import orders


@contextlib.contextmanager
def azure(rig: Rig, blobs: int, rows: int = 50, folders: int = 0, delay: int = 0) -> Iterator[Json]:
    """A source that lists so many blobs, and serves so many rows under any name. `delay` is in milliseconds."""
    with contextlib.ExitStack() as stack:
        port = stack.enter_context(tool("azure", blobs, orders(rig.folder(), 1, rows).folder, "--folders", folders))
        yield azure_source(stack.enter_context(tool("delay", port, delay)) if delay else port)


def blob_created(name: str) -> list[Json]:
    subject = f"/blobServices/default/containers/c/blobs/{name}"
    return [{"id": name, "topic": "/a", "subject": subject, "eventType": "Microsoft.Storage.BlobCreated", "data": {}}]


def apply(rig: Rig, urls: dict[str, str], pipeline: Json) -> str:
    """Waits for the pipeline's first scan, and gives its URL in the API."""
    file, api = rig.home / "pipeline.yaml", f"{urls['coordinator']}/api/v1/pipelines/{pipeline['name']}"
    file.write_text(json.dumps(pipeline))
    subprocess.run([BINARY, "apply", file, "--coordinator", urls["coordinator"]], check=True, stdout=subprocess.DEVNULL)
    wait(lambda: http(api)["scanned_at"])
    return api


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


def enter_a_million(rig: Rig, pipeline: Json, folder: str = "") -> None:
    """Loads one blob, and copies its ledger entry for the others. `folder` is SQL for the folder of blob `n`."""
    url = pipeline["destination"]["url"]
    rig.sync({**pipeline, "source": {**pipeline["source"], "blob_patterns": ["(.*/)?part-0+\\.csv"]}})
    same = "revision, status, etag, modified_at, size, labels, fingerprint, failure, contents, version_id"
    names = f"generate_series(1, 999999) n, concat({folder or 'null'}, 'part-', lpad(n::text, 8, '0'), '.csv') name"
    query(
        url,
        f"insert into _blobsluice.files (pipeline, key, path, {same}) select pipeline, name, name, {same} from _blobsluice.files, {names}",
    )
    query(url, "vacuum analyze")


def listing(rig: Rig) -> None:
    """Blobs that lie in no folder cannot be split, and so are listed a page at a time."""
    figures = []
    for folders in (0, 100):
        with azure(rig, 1_000_000, folders=folders, delay=200) as source, rig.database() as url:
            pipeline: Json = {"name": "bench", "source": source, "destination": {"url": url}}
            alone = rig.sync({**pipeline, "rules": [{"nested": True, "format": "xml"}]})
            pipeline["rules"] = [{"nested": True}]
            enter_a_million(rig, pipeline, "lpad((n / 10000)::text, 4, '0') || '/'" if folders else "")
            compared = rig.sync(pipeline)
            expect([alone.report["files_unmatched"], compared.report["files_unchanged"]], [1_000_000] * 2)
            figures.append((alone, compared))
    for title, flat, split in zip(("listing", "listing and comparing"), *figures, strict=True):
        print(
            f"{title} 1,000,000 blobs at 200 ms a page: {flat.seconds:.1f} s a page at a time, {split.seconds:.1f} s "
            f"and {split.megabytes:.0f} MB in 100 folders, {flat.seconds / split.seconds:.1f} times as fast"
        )


def scan(rig: Rig) -> None:
    with azure(rig, 1_000_000) as source, rig.database() as url:
        pipeline = {"name": "bench", "source": source, "destination": {"url": url}, "rules": [{}]}
        enter_a_million(rig, pipeline)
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
        api = apply(rig, urls, pipeline)

        def loaded(prefix: str) -> int:
            rows = db.execute(
                "select count(*) from _blobsluice.files where key >= %s and key < %s", [prefix, prefix + "~"]
            )
            return int(rows.fetchall()[0][0])

        def milliseconds(name: str) -> float:
            start = time.perf_counter()
            http(urls["scanner"] + "/events/bench?key=k", blob_created(f"new/{name}.csv"))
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


def announce_each(scanner: str, names: list[str]) -> None:
    """One request for each file, as Event Grid sends by default. Plain sockets leave the cores to the cluster."""
    with contextlib.ExitStack() as stack:
        address = ("127.0.0.1", int(scanner.rpartition(":")[2]))
        connections = [stack.enter_context(socket.create_connection(address)) for _ in range(50)]
        for first in range(0, len(names), len(connections)):
            requests = list(zip(connections, names[first : first + len(connections)], strict=False))
            for connection, name in requests:
                body = json.dumps(blob_created(name))
                head = f"POST /events/bench?key=k HTTP/1.1\r\nhost: scanner\r\ncontent-length: {len(body)}"
                connection.sendall(f"{head}\r\n\r\n{body}".encode())
            for connection, _ in requests:
                expect(connection.recv(4096)[:12], b"HTTP/1.1 200")


def burst(rig: Rig) -> None:
    names = [f"part-{n:08}.csv" for n in range(5000)]

    def seconds(by_events: bool) -> float:
        with (
            azure(rig, 0 if by_events else len(names)) as source,
            rig.database() as url,
            rig.cluster() as urls,
            psycopg.connect(url, autocommit=True) as db,
        ):
            triggers = [{"type": "event_grid", "key": "k"}]
            pipeline = {"name": "bench", "destination": {"url": url}, "interval": "1h", "triggers": triggers}
            # The first file makes the table and the connections, before the clock starts.
            pipeline |= {"source": {**source, "blob_patterns": ["first.csv"]}, "rules": [{}]}
            apply(rig, urls, pipeline)
            http(urls["scanner"] + "/events/bench?key=k", blob_created("first.csv"))

            def loaded() -> int:
                return int(db.execute("select count(*) from _blobsluice.files").fetchall()[0][0])

            wait(loaded)
            start = time.perf_counter()
            apply(rig, urls, {**pipeline, "source": source})
            if by_events:
                time.sleep(1)
                start = time.perf_counter()
                announce_each(urls["scanner"], names)
            wait(lambda: loaded() == 1 + len(names), pause=0.05)
            elapsed = time.perf_counter() - start
            expect(query(url, "select count(*) from root.root_csv"), [(50 * (1 + len(names)),)])
            return elapsed

    rounds = [(seconds(by_events=False), seconds(by_events=True)) for _ in range(rig.rounds)]
    scanned, announced = (median(times) for times in zip(*rounds, strict=True))
    print(f"5,000 files: {scanned:.2f} s by a scan, {announced:.2f} s by events, {announced / scanned:.2f} times")


def many(rig: Rig) -> None:
    for files in (100_000, 1_000_000):
        with azure(rig, files, rows=2) as source, rig.database() as url:
            pipeline = {"name": "bench", "source": source, "destination": {"url": url}, "rules": [{}]}
            for words in (["sync"], ["verify", "--deep"], ["resync", "--rebuild"]):
                run = rig.call(words, pipeline)
                expect(query(url, "select count(*) from root.root_csv"), [(2 * files,)])
                print(f"{files:,} files, {' '.join(words)}: {run.seconds:.1f} s, {run.megabytes:.0f} MB", flush=True)
