"""Whole loads into MariaDB, or into MySQL if TEST_MYSQLD has the path of its `mysqld`, beside the server's own limit."""

import contextlib
import os
import shutil
import subprocess
import sys
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median

from rig import PEERS, Rig, expect, free_port, output_of, pipeline, serving
from workloads import Workload, orders

TABLE = "root__orders"
# Loads a workload into the database with this name, and gives the seconds that it took.
Contender = Callable[[str], float]


class Server:
    """Its durability settings are untouched."""

    def __init__(self, stack: contextlib.ExitStack, home: Path) -> None:
        mysqld, self.port = os.environ.get("TEST_MYSQLD"), free_port()
        home.mkdir()
        flags = ["--no-defaults", f"--datadir={home}/data", f"--tmpdir={home}", *["--user=root"] * (os.geteuid() == 0)]
        if mysqld:
            install = [mysqld, *flags, "--initialize-insecure"]
        else:
            install = ["mariadb-install-db", *flags, "--auth-root-authentication-method=normal", "--skip-test-db"]
        subprocess.run(install, check=True, capture_output=True)
        flags += [f"--port={self.port}", f"--socket={home}/socket", "--bind-address=127.0.0.1", "--loose-mysqlx=off"]
        flags += ["--innodb-buffer-pool-size=2G"]
        flags += ["--innodb-redo-log-capacity=2G" if mysqld else "--innodb-log-file-size=2G"]
        stack.enter_context(serving([mysqld or "mariadbd", *flags], self.port))

    def query(self, database: str, sql: str) -> str:
        """What the stock client prints, with tabs between values."""
        client = ["mariadb", "--no-defaults", "-h127.0.0.1", f"-P{self.port}", "-uroot", "--local-infile", "-BN"]
        client += ["--default-character-set=utf8mb4", "--show-warnings", "-e", sql, database]
        return subprocess.run(client, check=True, stdout=subprocess.PIPE, text=True).stdout

    def url(self, database: str) -> str:
        return f"mysql://root@127.0.0.1:{self.port}/{database}"

    @contextlib.contextmanager
    def database(self) -> Iterator[str]:
        name = f"b{uuid.uuid4().hex}"
        self.query("mysql", f"create database {name} character set utf8mb4; set global local_infile = on")
        yield name
        self.query("mysql", f"drop database {name}")


class Limit:
    """The rows of a loaded table, already in LOAD DATA's form, sent by the stock client into the same keyed table."""

    def __init__(self, server: Server, loaded: str, folder: Path) -> None:
        folder.mkdir()
        self.server, self.parts = server, [folder / "0", folder / "1"]
        self.definition = server.query(loaded, f"show create table {TABLE}").split("\t")[1].replace("\\n", " ")
        files = server.query(loaded, f"select distinct __file from {TABLE} order by 1").split()
        columns = [line.split("\t")[:2] for line in server.query(loaded, f"show columns from {TABLE}").splitlines()]
        # Zeros that pad a decimal or a time would cost the limit time.
        values = [
            f"trim(trailing '.' from trim(trailing '0' from {name}))" if kind[:5] in ("decim", "datet") else name
            for name, kind in columns
            if name != "__file#"
        ]
        for part, test in zip(self.parts, ("<", ">="), strict=True):
            rows = f"select {', '.join(values)} from {TABLE} where __file {test} '{files[len(files) // 2]}'"
            part.write_text(server.query(loaded, rows).replace("\tNULL", "\t\\N"), "utf-8")

    def __call__(self, database: str) -> float:
        self.server.query(database, self.definition)
        loads = [f"load data local infile '{part}' into table {TABLE} character set utf8mb4" for part in self.parts]
        start = time.perf_counter()
        with ThreadPoolExecutor() as pool:
            warnings = list(pool.map(partial(self.server.query, database), loads))
        seconds = time.perf_counter() - start
        expect(warnings, ["", ""])
        return seconds


def beside_the_limit(rig: Rig, title: str, work: Workload) -> None:
    times, megabytes = defaultdict(list), []
    with contextlib.ExitStack() as stack:
        server = Server(stack, rig.folder())

        def sync(local_infile: str, database: str) -> float:
            server.query(database, f"set global local_infile = {local_infile}")
            run = rig.sync(pipeline(work.folder, server.url(database)))
            megabytes.append(run.megabytes)
            return run.seconds

        def sling(database: str) -> float:
            command = [sys.executable, PEERS, "mysql", "Sling", work.folder, server.url(database)]
            return float(output_of(command)["seconds"])

        with server.database() as database:
            sync("on", database)
            contenders: dict[str, Contender] = {"the limit": Limit(server, database, rig.folder())}
        contenders |= {"blobsluice": partial(sync, "on"), "local_infile off": partial(sync, "off")}
        contenders |= {"Sling": sling} if rig.with_peers else {}
        totals = f"select count(*), sum(quantity), round(sum(unit_price) * 100) from {TABLE}"
        for _ in range(rig.rounds):
            for name, contender in contenders.items():
                with server.database() as database:
                    times[name].append(contender(database))
                    expect(tuple(map(int, server.query(database, totals).split())), work.totals)
        print(f"{title} into {server.query('mysql', 'select version()').strip()}, in {max(megabytes):.0f} MB:")
    for name, seconds in times.items():
        print(
            f"  {name:16} {median(seconds):6.2f} s {median(seconds) / median(times['the limit']):6.2f} times the limit"
        )
    shutil.rmtree(work.folder)


def mysql_bulk(rig: Rig) -> None:
    beside_the_limit(rig, "16 files of 125,000 rows", orders(rig.folder(), 16, 125_000))


def mysql_small(rig: Rig) -> None:
    beside_the_limit(rig, "10,000 files of 50 rows", orders(rig.folder(), 10_000, 50))
