"""The servers, the binary and the measurements that the scenarios share."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
import urllib.request
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psycopg

BINARY = Path(__file__).parent.parent / "target/release/blobsluice"
TOOLS = BINARY.with_name("blobsluice-bench")
PEERS = Path(__file__).with_name("peers.py")
TABLE = "root.orders"
Json = dict[str, Any]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def wait(is_done: Callable[[], object], pause: float = 0.02) -> None:
    deadline = time.monotonic() + 600
    while not is_done():
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(pause)


def succeeds(action: Callable[[], object]) -> bool:
    try:
        action()
    except (OSError, psycopg.OperationalError):
        return False
    return True


def http(url: str, body: object = None, method: str | None = None) -> Any:
    request = urllib.request.Request(url, None if body is None else json.dumps(body).encode(), method=method)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
        return json.loads(reply.read() or "null")


def output_of(command: Sequence[object]) -> Any:
    """The JSON that a command prints, if anything."""
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return json.loads(done.stdout or "null")


@contextlib.contextmanager
def tool(name: str, *arguments: object) -> Iterator[int]:
    """One of the servers in tools/. Gives its port."""
    port = free_port()
    with serving([TOOLS, name, port, *arguments], port):
        yield port


def azure_source(port: int) -> Json:
    endpoint = f"http://127.0.0.1:{port}"
    return {"type": "azure", "account": "a", "container": "c", "endpoint": endpoint, "auth": {"type": "anonymous"}}


@contextlib.contextmanager
def serving(command: Sequence[object], port: int, **options: Any) -> Iterator[None]:
    process = subprocess.Popen(
        [str(word) for word in command], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options
    )
    try:
        wait(lambda: succeeds(lambda: socket.create_connection(("127.0.0.1", port)).close()))
        yield
    finally:
        process.terminate()
        process.wait()


@dataclass(frozen=True)
class Run:
    seconds: float
    megabytes: float
    report: Json


class Rig:
    """A scratch folder, and PostgreSQL with its durability settings untouched."""

    def __init__(self, stack: contextlib.ExitStack, rounds: int, with_peers: bool) -> None:
        self.with_peers = with_peers
        # For the chart: by workload and tool, the time as a multiple of the limit.
        self.ratios: dict[str, dict[str, float]] = {}
        self.rounds, self.home = rounds, Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.home.chmod(0o755)
        data, port = self.home / "postgres", free_port()
        data.mkdir()
        # PostgreSQL refuses to run as root.
        user = "nobody" if os.geteuid() == 0 else None
        if user:
            shutil.chown(data, user)
        create = ["initdb", "-D", str(data), "-U", "postgres", "-A", "trust", "-E", "UTF8", "--locale=C.UTF-8"]
        subprocess.run(create, user=user, cwd=data, check=True, stdout=subprocess.DEVNULL)
        settings = [
            "--shared_buffers=2GB",
            "--max_wal_size=8GB",
            "--listen_addresses=127.0.0.1",
            "--unix_socket_directories=",
        ]
        stack.enter_context(serving(["postgres", "-D", data, "-p", port, *settings], port, user=user, cwd=data))
        self.port, self.server = port, f"postgres://postgres@127.0.0.1:{port}"
        wait(lambda: succeeds(lambda: query(f"{self.server}/postgres", "select")))

    def folder(self) -> Path:
        return self.home / uuid.uuid4().hex

    @contextlib.contextmanager
    def database(self) -> Iterator[str]:
        """Dropping it also forces a checkpoint, so that no run pays for the one before."""
        name = f"b{uuid.uuid4().hex}"
        query(f"{self.server}/postgres", f"create database {name}")
        yield f"{self.server}/{name}"
        query(f"{self.server}/postgres", f"drop database {name} with (force)")

    def sync(self, pipeline: Json) -> Run:
        return self.call(["sync"], pipeline)

    def call(self, words: list[str], pipeline: Json) -> Run:
        file = self.home / "pipeline.yaml"
        file.write_text(json.dumps(pipeline))
        return self.measure([BINARY, *words, "--json", file])

    def measure(self, command: Sequence[object]) -> Run:
        # A child of this process would start with our own peak memory as its own.
        usage, start = self.home / "usage", time.perf_counter()
        report = output_of(["time", "-o", usage, "-f", "%M", *command])
        return Run(time.perf_counter() - start, int(usage.read_text()) / 1000, report)

    @contextlib.contextmanager
    def cluster(self, pairs: int = 1) -> Iterator[dict[str, str]]:
        """A coordinator, a scanner, and so many decoders and loaders. Gives their URLs."""
        workers = [f"{role} {number}" for role in ("decoder", "loader") for number in range(pairs)]
        ports = {name: free_port() for name in ("nats", "redis", "coordinator", "scanner", *workers)}
        urls = {name: f"http://127.0.0.1:{port}" for name, port in ports.items()}
        settings = {
            "BLOBSLUICE_NATS": f"nats://127.0.0.1:{ports['nats']}",
            "BLOBSLUICE_REDIS": f"redis://127.0.0.1:{ports['redis']}",
            "BLOBSLUICE_COORDINATOR": urls["coordinator"],
            "BLOBSLUICE_DATA_DIR": str(self.folder()),
            "BLOBSLUICE_ALLOW_FOLDER": str(self.home),
        }
        commands: dict[str, list[object]] = {
            "nats": ["nats-server", "-js", "-a", "127.0.0.1", "-p", ports["nats"], "-sd", self.folder()],
            "redis": ["redis-server", "--bind", "127.0.0.1", "--port", ports["redis"], "--save", ""],
        }
        with contextlib.ExitStack() as stack:
            for name, port in ports.items():
                command = commands.get(name, [BINARY, name.split()[0], "--listen", f"127.0.0.1:{port}"])
                stack.enter_context(serving(command, port, env={"PATH": os.environ["PATH"], **settings}))
            wait(lambda: len(http(urls["coordinator"] + "/api/v1/nodes")) == 1 + len(workers))
            yield urls


def query(url: str, sql: str) -> list[tuple[Any, ...]]:
    with psycopg.connect(url, autocommit=True) as db:
        cursor = db.execute(sql.encode())
        return cursor.fetchall() if cursor.description else []


def pipeline(folder: Path, url: str, **rule: object) -> Json:
    source = {"type": "local", "path": str(folder)}
    return {"name": "bench", "source": source, "destination": {"url": url}, "rules": [{"table": "orders", **rule}]}


def expect(found: object, wanted: object) -> None:
    if found != wanted:
        raise RuntimeError(f"a wrong result: {found}, where {wanted} was expected")


def check(url: str, totals: tuple[int, int, int]) -> None:
    expect(query(url, f"select count(*), sum(quantity), round(sum(unit_price::numeric) * 100) from {TABLE}"), [totals])
