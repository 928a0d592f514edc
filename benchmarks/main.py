"""Measures blobsluice. `scripts/benchmark` installs what this needs, and docs/performance.md explains it."""

import argparse
import contextlib

from loads import bulk, formats, increments, large, small
from rig import Rig
from watching import latency, scan

SCENARIOS = {scenario.__name__: scenario for scenario in (bulk, small, large, formats, increments, scan, latency)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", help=f"of {', '.join(SCENARIOS)}; by default, all")
    parser.add_argument("--rounds", type=int, default=3, help="for bulk and small")
    arguments = parser.parse_args()
    if unknown := set(arguments.scenarios) - set(SCENARIOS):
        parser.error(f"no such scenario: {', '.join(unknown)}")
    with contextlib.ExitStack() as stack:
        rig = Rig(stack, arguments.rounds)
        for name in arguments.scenarios or SCENARIOS:
            SCENARIOS[name](rig)


if __name__ == "__main__":
    main()
