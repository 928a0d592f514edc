"""Scans and notifications, against a mock of Azure that answers faster than an emulator could."""

import contextlib
import json
import subprocess
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from statistics import median, quantiles
from urllib.parse import parse_qs, urlsplit

import psycopg
from rig import BINARY, Json, Rig, expect, http, query, wait
from workloads import orders

DATE = "Thu, 01 Oct 2026 00:00:00 GMT"
PAGE = 5000


def page(number: int, pages: int) -> bytes:
    properties = f"<Last-Modified>{DATE}</Last-Modified><Etag>0x1</Etag><Content-Length>4</Content-Length>"
    others = "<Content-Type>text/csv</Content-Type><BlobType>BlockBlob</BlobType><AccessTier>Hot</AccessTier>"
    names = range(number * PAGE, (number + 1) * PAGE) if pages else []
    blobs = "".join(f"<Blob><Name>part-{n:08}.csv</Name><Properties>{properties}{others}</Properties></Blob>" for n in names)
    marker = number + 1 if number + 1 < pages else ""
    return f"<EnumerationResults><Blobs>{blobs}</Blobs><NextMarker>{marker}</NextMarker></EnumerationResults>".encode()


@contextlib.contextmanager
def azure(blobs: int) -> Iterator[Json]:
    """A source that lists so many blobs, and serves one row under any name."""
    pages = [page(number, blobs // PAGE) for number in range(max(1, blobs // PAGE))]

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self) -> None:
            fields = parse_qs(urlsplit(self.path).query)
            body = pages[int(fields.get("marker", ["0"])[0])] if "comp" in fields else b"k\n1\n"
            self.send_response_only(200)
            for name, value in {"ETag": '"0x1"', "Last-Modified": DATE, "Content-Length": str(len(body))}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    ThreadingHTTPServer.request_queue_size = 256
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        endpoint = f"http://127.0.0.1:{server.server_port}"
        yield {"type": "azure", "account": "a", "container": "c", "endpoint": endpoint, "auth": {"type": "anonymous"}}
        server.shutdown()


def scan(rig: Rig) -> None:
    with azure(1_000_000) as source, rig.database() as url:
        pipeline = {"name": "bench", "source": source, "destination": {"url": url}, "rules": [{}]}
        # One blob is loaded, and its ledger entry copied for the others.
        rig.sync({**pipeline, "source": {**source, "blob_patterns": ["part-0+\\.csv"]}})
        same = "revision, status, etag, modified_at, size, labels, fingerprint, failure, contents, version_id"
        names = "generate_series(1, 999999) n, concat('part-', lpad(n::text, 8, '0'), '.csv') name"
        query(url, f"insert into _blobsluice.files (pipeline, key, path, {same}) select pipeline, name, name, {same} from _blobsluice.files, {names}")
        query(url, "vacuum analyze")
        next_transaction = "select pg_snapshot_xmax(pg_current_snapshot())::text::bigint"
        before = query(url, next_transaction)[0][0]
        run = rig.sync(pipeline)
        expect(run.report["files_unchanged"], 1_000_000)
        writes = query(url, next_transaction)[0][0] - before
    print(f"1,000,000 unchanged blobs: {run.seconds:.1f} s, {run.megabytes:.0f} MB, {writes} transactions that wrote")


def latency(rig: Rig) -> None:
    work, folder = orders(rig.folder(), 16, 125_000), rig.folder()
    folder.mkdir()
    with azure(0) as source, rig.database() as url, rig.cluster() as urls, psycopg.connect(url, autocommit=True) as db:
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
        subprocess.run([BINARY, "apply", file, "--coordinator", urls["coordinator"]], check=True, stdout=subprocess.DEVNULL)
        wait(lambda: http(api)["scanned_at"])

        def announce(name: str) -> None:
            subject = f"/blobServices/default/containers/c/blobs/new/{name}.csv"
            event = {"id": name, "topic": "/a", "subject": subject, "eventType": "Microsoft.Storage.BlobCreated", "data": {}}
            http(urls["scanner"] + "/events/bench?key=k", [event])

        def loaded(prefix: str) -> int:
            rows = db.execute("select count(*) from _blobsluice.files where key >= %s and key < %s", [prefix, prefix + "~"])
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
        expect(query(url, "select count(*) from new.new_csv where __file like '%burst%'"), [(5000,)])
        print(f"a burst of 5,000 events: all loaded in {time.perf_counter() - start:.1f} s")
