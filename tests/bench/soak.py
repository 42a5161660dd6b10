#!/usr/bin/env python3
"""Keep one server under puts, pins, replay and passing peers for an hour, and watch what it holds.

Needs GNU `time` on PATH, and WARCHAIN_SHARED. The exit status is 1 if memory or open files grow.
"""

import itertools
import json
import os
import random
import shutil
import statistics
import subprocess
import time
import urllib.request
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from chain import warc
from daemons import Daemon, warchain_server
from harness import MIB, Bench

SECONDS = 3600
# Each figure is the median of one part of the run.
PARTS = 12
SAMPLE_SECONDS = 2
PAGES_IN_A_PUT = 50


def held(server: Daemon) -> tuple[float, int, int]:
    """Its resident MiB, open files and threads."""
    process = Path(f"/proc/{server.process_id}")
    resident = int((process / "statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    return resident / MIB, len(os.listdir(process / "fd")), len(os.listdir(process / "task"))


def repeat(work: Callable[[int], object], pause: float, end: float) -> int:
    for round_ in itertools.count():
        if time.monotonic() > end:
            break
        work(round_)
        time.sleep(pause)
    return round_


def main() -> None:
    bench = Bench(__doc__, ["soak"])
    node, publisher = bench.fresh("soak-node"), bench.fresh("soak-publisher")
    opener, chance = urllib.request.build_opener(urllib.request.ProxyHandler({})), random.Random(1)

    def run(repository: Path, *arguments: str | Path) -> Any:
        command = [bench.binary, "--repo", repository, "--json", *arguments]
        return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)

    pages = bench.warchain(node, "ls", run(node, "put", bench.news() / "a")["root"]).rows()
    with warchain_server(bench, publisher) as source, warchain_server(bench, node, [source]) as server:

        def put(round_: int) -> None:
            run(node, "put", warc(bench, f"own{round_}", PAGES_IN_A_PUT), "--collection", "own")

        def pin(round_: int) -> None:
            root = run(publisher, "put", warc(bench, f"other{round_}", PAGES_IN_A_PUT))["root"]
            run(node, "pin", "add", root)
            if round_ % 2:
                run(node, "pin", "rm", root)

        def replay(_: int) -> None:
            with opener.open(f"{server.replay}/web/2020/{chance.choice(pages)['url']}") as answer:
                answer.read()

        def visit(_: int) -> None:
            """Each visitor has a new key, and every second one vanishes without a goodbye."""
            visitor = bench.fresh("soak-visitor")
            run(visitor, "verify", chance.choice(pages)["cid"], "--chain", chain, "--peer", server.address)
            shutil.rmtree(visitor)
            with warchain_server(bench, visitor, [server]) as passing:
                time.sleep(0.3)
                os.kill(passing.process_id, 9)

        chain, end = run(node, "id")["chain"], time.monotonic() + SECONDS
        loads = {put: 1.0, pin: 1.0, replay: 0.01, visit: 0.3}
        samples: list[tuple[float, int, int]] = []
        with ThreadPoolExecutor(len(loads)) as pool:
            running = {work.__name__: pool.submit(repeat, work, pause, end) for work, pause in loads.items()}
            repeat(lambda _: samples.append(held(server)), SAMPLE_SECONDS, end)
        for name, rounds in running.items():
            bench.figure(f"rounds of {name}", rounds.result())
        bench.figure("peak MiB", server.peak_bytes() / MIB, most=512)

    size = len(samples) // PARTS
    names = ["resident MiB", "open files", "threads"]
    for name, series in zip(names, zip(*samples, strict=True), strict=True):
        medians = [statistics.median(series[part * size : (part + 1) * size]) for part in range(PARTS)]
        print(f"{name} in each part: {', '.join(f'{it:.1f}' for it in medians)}")
        # The caches fill in the first half. Files and threads are few, so one more is several percent.
        level, most = medians[PARTS // 2 :], 1.03 if name == "resident MiB" else 1.15
        bench.figure(f"{name}: highest over lowest in the second half", max(level) / min(level), most=most)
    bench.finish()


if __name__ == "__main__":
    main()
