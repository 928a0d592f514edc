"""DuckDB and Sail, each started once and kept off the network."""

import threading
from functools import cache
from pathlib import Path

import duckdb
import duckdb_extension_delta
from pysail.spark import SparkConnectServer
from pyspark.sql import SparkSession

STARTING = threading.Lock()


@cache
def start_duckdb() -> duckdb.DuckDBPyConnection:
    database = duckdb.connect(config={"autoinstall_known_extensions": False, "autoload_known_extensions": False})
    database.load_extension(str(next(Path(duckdb_extension_delta.__path__[0]).rglob("*.duckdb_extension"))))
    database.execute("set global timezone = 'UTC'")
    return database


@cache
def start_sail() -> tuple[SparkConnectServer, SparkSession]:
    server = SparkConnectServer("127.0.0.1", 0)
    server.start()
    session = SparkSession.builder.remote("sc://{}:{}".format(*server.listening_address)).getOrCreate()
    session.conf.set("spark.sql.session.timeZone", "UTC")
    return server, session


def duck() -> duckdb.DuckDBPyConnection:
    """A connection of the caller's own."""
    with STARTING:
        return start_duckdb().cursor()


def sail() -> SparkSession:
    with STARTING:
        return start_sail()[1]
