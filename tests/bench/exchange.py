#!/usr/bin/env python3
"""Measure a pin from warchain to warchain beside one from Kubo to Kubo, on the same DAG.

Needs `ipfs` and GNU `time` on PATH, 12 GB of disk, and WARCHAIN_SHARED. The exit status is 1 if a
target is missed.
"""

import random
import shutil
import statistics
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from daemons import kubo_daemon, new_kubo, warchain_server
from delay import delayed
from harness import MIB, Bench, size_of, timed

ROUNDS = 3
DELAY_SECONDS = 0.05
MOST_MEMORY_MIB = 512


@dataclass(frozen=True)
class Source:
    name: str
    repository: Path
    root: str


def news(bench: Bench, name: str = "news", articles: int = 20_000) -> Source:
    repository = bench.fresh("source")
    return Source(
        name, repository, bench.warchain(repository, "put", bench.news(name, articles) / "a").json()["root"]
    )


def large_file(bench: Bench) -> Source:
    """Random bytes in Kubo's own layout, which is the best case for Kubo."""
    repository, file, generator = bench.fresh("source"), bench.work / "large.bin", random.Random(1)
    file.write_bytes(b"".join(generator.randbytes(MIB) for _ in range(256)))
    added = bench.warchain(repository, "add", file, "--profile", "unixfs-v1-2025")
    file.unlink()
    return Source("256 MiB file", repository, added.json()["root"])


def kubo_pin(bench: Bench, root: str, address: str) -> float:
    """The daemon is already running and connected when the clock starts."""
    environment = new_kubo(bench, "kubo-copy")
    with kubo_daemon(environment):
        timed(["ipfs", "swarm", "connect", address], environment)
        return timed(["ipfs", "pin", "add", root], environment).seconds


def beside_kubo(bench: Bench, source: Source, least_ratio: float) -> None:
    """Alternate the two, so that both meet the same machine."""
    car, kubo = bench.work / "source.car", new_kubo(bench)
    bench.warchain(source.repository, "export", source.root, "--format", "car", "-o", car)
    timed(["ipfs", "dag", "import", car], kubo)
    car.unlink()
    with warchain_server(bench, source.repository) as server, kubo_daemon(kubo) as daemon:
        for delay in 0, DELAY_SECONDS:
            ours, theirs = [], []
            reads: list[int] = []
            for _ in range(ROUNDS):
                with delayed(server.address, delay, reads) as address:
                    ours.append(
                        bench.warchain(bench.fresh("copy"), "pin", "add", source.root, "--peer", address)
                    )
                with delayed(daemon.address, delay, []) as address:
                    theirs.append(kubo_pin(bench, source.root, address))
            name = f"{source.name}, {delay * 1000:g} ms"
            megabytes, seconds = ours[0].json()["bytes"] / 1e6, statistics.median(run.seconds for run in ours)
            bench.figure(f"{name}: warchain, MB/s", megabytes / seconds)
            bench.figure(f"{name}: Kubo, MB/s", megabytes / statistics.median(theirs))
            bench.figure(
                f"{name}: ratio", statistics.median(theirs) / seconds, least=None if delay else least_ratio
            )
            peak = max(run.peak_bytes for run in ours)
            bench.figure(f"{name}: fetcher's peak, MiB", peak / MIB, most=MOST_MEMORY_MIB)
        wire = sum(reads) / ROUNDS / size_of(source.repository / "packs")
        bench.figure(f"{source.name}: bytes on the wire over the packs", wire, most=1.5)
        bench.figure(f"{source.name}: provider's peak, MiB", server.peak_bytes() / MIB, most=MOST_MEMORY_MIB)
    packs = size_of(bench.work / "copy/packs") / size_of(source.repository / "packs")
    bench.figure(f"{source.name}: the copy's packs over the original's", packs)


def three_providers(bench: Bench, source: Source) -> None:
    """Duplicates are counted where they are sent, so those that arrive too late count too."""
    repositories = [bench.fresh(f"provider-{number}") for number in range(3)]
    with ExitStack() as stack:
        peers = []
        for repository in repositories:
            identity = shutil.ignore_patterns("key.json", "state", "home", "inventory")
            shutil.copytree(source.repository, repository, ignore=identity)
            peers += ["--peer", stack.enter_context(warchain_server(bench, repository)).address]
        run = bench.warchain(bench.fresh("copy"), "pin", "add", source.root, *peers)
    sent = [
        sum(peer["sent_bytes"] for peer in bench.warchain(it, "peers").json()["peers"]) for it in repositories
    ]
    name, needed = f"{source.name}, three providers", run.json()["bytes"]
    bench.figure(f"{name}: duplicate bytes, %", 100 * (sum(sent) - needed) / needed, most=5)
    bench.figure(f"{name}: the smallest share, %", 100 * min(sent) / needed)
    bench.figure(f"{name}: fetcher's peak, MiB", run.peak_bytes / MIB, most=MOST_MEMORY_MIB)
    packs = size_of(bench.work / "copy/packs") / size_of(source.repository / "packs")
    bench.figure(f"{name}: the copy's packs over the original's", packs)


def ten_times(bench: Bench) -> None:
    runs = []
    for name, articles in ("news", 20_000), ("news-tenfold", 200_000):
        source = news(bench, name, articles)
        with warchain_server(bench, source.repository) as server:
            runs.append(
                bench.warchain(bench.fresh("copy"), "pin", "add", source.root, "--peer", server.address)
            )
            provider_peak = server.peak_bytes()
    bench.figure("ten times news: time over that of news", runs[1].seconds / runs[0].seconds)
    bench.figure("ten times news: fetcher's peak, MiB", runs[1].peak_bytes / MIB, most=MOST_MEMORY_MIB)
    bench.figure("ten times news: provider's peak, MiB", provider_peak / MIB, most=MOST_MEMORY_MIB)


def main() -> None:
    bench = Bench(__doc__, ["news", "file", "providers", "scale"])
    if "news" in bench.parts:
        beside_kubo(bench, news(bench), 5)
    if "file" in bench.parts:
        beside_kubo(bench, large_file(bench), 1.5)
    if "providers" in bench.parts:
        three_providers(bench, news(bench))
        three_providers(bench, large_file(bench))
    if "scale" in bench.parts:
        ten_times(bench)
    bench.finish()


if __name__ == "__main__":
    main()
