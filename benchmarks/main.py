"""Measures blobsluice. `scripts/benchmark` installs what this needs, and docs/performance.md explains it."""

import argparse
import contextlib
from pathlib import Path

from chart import bars
from decoding import decode, shaping
from lake_cluster import delta_latency, scaling
from lakes import delta_bulk, delta_large, delta_small, delta_wide, upserts
from loads import appends, bulk, delayed, formats, increments, large, small, tables, tenfold
from mysql_loads import mysql_bulk, mysql_small
from rig import Rig
from watching import burst, latency, listing, many, scan

LAKES = (delta_bulk, delta_small, delta_large, delta_wide, upserts, scaling, delta_latency)
LOADS = (bulk, small, decode, shaping, large, delayed, tenfold, tables, formats, increments, appends)
WATCHES = (scan, listing, many, latency, burst)
SCENARIOS = {scenario.__name__: scenario for scenario in (*LAKES, *LOADS, mysql_bulk, mysql_small, *WATCHES)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", help=f"of {', '.join(SCENARIOS)}; by default, all")
    parser.add_argument("--rounds", type=int, default=3, help="each figure is the median of so many")
    parser.add_argument("--no-peers", action="store_true", help="measure only blobsluice and the limit")
    parser.add_argument("--chart", type=Path, help="write an SVG of the bulk and small loads here")
    arguments = parser.parse_args()
    if unknown := set(arguments.scenarios) - set(SCENARIOS):
        parser.error(f"no such scenario: {', '.join(unknown)}")
    with contextlib.ExitStack() as stack:
        rig = Rig(stack, arguments.rounds, not arguments.no_peers)
        for name in arguments.scenarios or SCENARIOS:
            SCENARIOS[name](rig)
    if arguments.chart:
        arguments.chart.write_text(bars(rig.ratios))


if __name__ == "__main__":
    main()
