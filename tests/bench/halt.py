#!/usr/bin/env python3
"""Halt two validator processes with a clock that is 60 s slow, and time how soon they commit once it is right.

`backlog` lets five real minutes pass with 126 crawls pending. `rounds` lets 5,000 rounds fail. That would take
ten hours, so the validators skip the time in which they only wait, and are back at their usual pace well before
the clock is set right. No process is restarted. It needs a C compiler.
"""

import os
import struct
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

from chain import found, status, wait_until, warc
from daemons import Daemon, warchain_server
from harness import MIB, Bench, size_of, timed

SHIM = Path(__file__).parent.parent / "it/chain/consortium/clock.c"
CLOCK_ERROR = -60
SKIPPED_SECONDS = 2
SECONDS_AT_USUAL_PACE = 30


def set_clock(path: Path, error: int = 0, skip: int = 0) -> None:
    """Write in place, since the validator has the file mapped."""
    path.touch()
    with path.open("r+b") as file:
        file.write(struct.pack("qq", error, skip))


def wait_for_round(node: Daemon, goal: int) -> None:
    wait_until(lambda: (now := status(node))["height"] > 0 or now["failed_rounds"] >= goal)


def measure(bench: Bench, label: str, crawls: int, rounds: int, seconds: int) -> None:
    repositories, _ = found(bench, validators=2, crawlers=0)
    shim, clocks = bench.work / "clock.so", [bench.work / f"clock-{number}" for number in range(2)]
    timed(["cc", "-shared", "-fPIC", "-o", shim, SHIM, "-ldl"])
    for number in range(crawls):
        bench.warchain(repositories[0], "put", warc(bench, f"halt{number}", 3), exit_code=3)

    errors = [0, CLOCK_ERROR]
    with ExitStack() as stack:
        nodes: list[Daemon] = []
        for repository, clock, error in zip(repositories, clocks, errors, strict=True):
            set_clock(clock, error, SKIPPED_SECONDS if rounds else 0)
            with mock.patch.dict(os.environ, LD_PRELOAD=str(shim), CLOCK_FILE=str(clock)):
                nodes.append(stack.enter_context(warchain_server(bench, repository, nodes)))
        for goal in range(100, rounds + 1, 100):
            wait_for_round(nodes[0], goal)
        for clock, error in zip(clocks, errors, strict=True):
            set_clock(clock, error)
        time.sleep(seconds)

        halted = status(nodes[0])
        if halted["height"] > 0:
            sys.exit("the chain has not halted")
        bench.figure(f"{label}: failed rounds", halted["failed_rounds"], least=rounds or None)
        bench.figure(f"{label}: signing/, KiB", max(size_of(it / "signing") for it in repositories) / 1024)
        set_clock(clocks[1])
        start = time.perf_counter()
        end = wait_until(lambda: status(nodes[0])["pending"] == 0)
        bench.figure(f"{label}: from a right clock to the last commit, s", end - start, most=30)
        bench.figure(f"{label}: validators' peak, MiB", max(node.peak_bytes() for node in nodes) / MIB)


def main() -> None:
    bench = Bench(__doc__, ["backlog", "rounds"])
    if "backlog" in bench.parts:
        measure(bench, "126 crawls, 5 minutes", crawls=126, rounds=0, seconds=300)
    if "rounds" in bench.parts:
        measure(bench, "5,000 rounds", crawls=5, rounds=5000, seconds=SECONDS_AT_USUAL_PACE)
    bench.finish()


if __name__ == "__main__":
    main()
