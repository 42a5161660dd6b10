#!/usr/bin/env python3
"""Repeat the three published WARChain experiments, on two crawls of 467,115 and 592,896 made-up articles.

experiments   populate one validator; put the second crawl and compare; two crawlers through two validators
growth        the first two again at a tenth of the size, and pin, check, rebuild, get and verify at both
inventory     `stats --by` and `info` on both crawls

Needs GNU `time` and curl on PATH, 12 GB of disk, and WARCHAIN_SHARED. The exit status is 1 if a target is missed.
"""

import gzip
import os
import random
import shutil
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from chain import found, status, wait_until
from daemons import Daemon, warchain_server
from harness import MIB, Bench, Run, size_of, timed

CAPTURES = {"a": 467_115, "b": 592_896}
SHARED_URLS = 173_784
COUNTS = {"furniture": SHARED_URLS, "edited": 0, "new": 419_112, "absent": 293_331}
MOST_MIB = 512
COLD_READS = 41


def corpus(bench: Bench) -> Path:
    if not (bench.work / "paper/truth.json").exists():
        timed([sys.executable, bench.shared / "tools/newscorpus.py", bench.work / "paper", "--paper"])
    return bench.work / "paper"


def tenth_of(whole: Path) -> Path:
    """Every tenth record of each file, so that the crawls overlap as much."""
    tenth, draft = whole.with_name("paper-tenth"), whole.with_name("paper-draft")
    if tenth.exists():
        return tenth
    for path in whole.glob("*/*.warc.gz"):
        target = draft / path.relative_to(whole)
        target.parent.mkdir(parents=True, exist_ok=True)
        with gzip.open(path) as file:
            records = file.read().split(b"WARC/1.0\r\n")[1::10]
        target.write_bytes(b"".join(gzip.compress(b"WARC/1.0\r\n" + it, 6) for it in records))
    return draft.rename(tenth)


def show(bench: Bench, name: str, run: Run) -> None:
    bench.figure(f"{name}, s", run.seconds)
    bench.figure(f"{name}, peak MiB", run.peak_bytes / MIB, most=MOST_MIB)


def show_disk(bench: Bench, name: str, repository: Path) -> None:
    for part in ["packs", "index"]:
        bench.figure(f"{name}: {part}, MB", size_of(repository / part) / 1e6)


def populate(bench: Bench, crawls: Path) -> dict[str, Run]:
    repository, runs = bench.fresh(f"{crawls.name}-repository"), {}
    for crawl in CAPTURES:
        runs[f"put {crawl}"] = bench.warchain(repository, "put", crawls / crawl, "--collection", crawl)
        show(bench, f"{crawls.name}: put {crawl}", runs[f"put {crawl}"])
        show_disk(bench, f"{crawls.name}: after {crawl}", repository)
    runs["compare"] = bench.warchain(repository, "compare", "a", "b")
    show(bench, f"{crawls.name}: compare", runs["compare"])
    return runs


def check_answers(bench: Bench, crawls: Path, runs: dict[str, Run]) -> None:
    bench.figure("the .warc.gz files, MB", size_of(crawls) / 1e6)
    for crawl, count in CAPTURES.items():
        bench.figure(f"captures in {crawl}", runs[f"put {crawl}"].json()["captures"], count, count)
    for verdict, count in COUNTS.items():
        bench.figure(f"URLs: {verdict}", runs["compare"].json()["counts"][verdict], count, count)


def two_crawlers(bench: Bench, crawls: Path) -> None:
    validators, crawlers = found(bench, validators=2, crawlers=2)
    with ExitStack() as stack:
        nodes: list[Daemon] = []
        for repository in validators:
            nodes.append(stack.enter_context(warchain_server(bench, repository, nodes)))
        wait_until(lambda: not any(status(node)["warnings"] for node in nodes))

        def put(crawler: Path, crawl: str, node: Daemon) -> Run:
            return bench.warchain(crawler, "put", crawls / crawl, "--peer", node.address, "--timeout", "900")

        start = time.perf_counter()
        with ThreadPoolExecutor() as pool:
            puts = list(pool.map(put, crawlers, CAPTURES, nodes))
        bench.figure("two crawlers: both committed, s", time.perf_counter() - start)
        bench.figure("two crawlers: peak MiB", max(it.peak_bytes for it in puts) / MIB, most=MOST_MIB)
        height = max(it.json()["height"] for it in puts)
        wait_until(lambda: all(status(node)["indexed_height"] >= height for node in nodes))
        bench.figure("two validators: peak MiB", max(it.peak_bytes() for it in nodes) / MIB, most=MOST_MIB)
    for validator in validators:
        run = timed(["sh", "-c", '"$0" --repo "$1" --json duplicates | tail -c 600', bench.binary, validator])
        counted = int(run.output.split(b'"across_crawlers":')[-1].split(b",")[0])
        bench.figure(f"{validator.name}: documents from both crawlers", counted, SHARED_URLS, SHARED_URLS)
    show(bench, "duplicates", run)
    show_disk(bench, "a validator", validators[0])
    bench.figure("ledger bytes a capture", size_of(validators[0] / "packs") / sum(CAPTURES.values()))
    for repository in crawlers:
        shutil.rmtree(repository)


def cold(bench: Bench, repository: Path, command: str, cids: list[str]) -> float:
    """The median time of a new process, with none of the repository in the page cache."""

    def once(cid: str) -> float:
        for path in (it for it in repository.rglob("*") if it.is_file()):
            with path.open("rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        return bench.warchain(repository, command, cid).seconds

    return statistics.median(map(once, cids))


def upkeep(bench: Bench, crawls: Path, runs: dict[str, Run]) -> dict[str, float]:
    """Seconds: for each capture, or for one cold read."""
    repository, copy = bench.work / f"{crawls.name}-repository", bench.fresh("paper-copy")
    a, b = (runs[f"put {crawl}"].json() for crawl in CAPTURES)
    with warchain_server(bench, repository) as server:
        runs["pin"] = bench.warchain(copy, "pin", "add", b["root"], "--peer", server.address)
        bench.figure(f"{crawls.name}: provider's peak MiB", server.peak_bytes() / MIB, most=MOST_MIB)
    shutil.rmtree(copy)
    runs["check"] = bench.warchain(repository, "check")
    runs["gc"] = bench.warchain(repository, "gc")
    shutil.rmtree(repository / "index")
    runs["index rebuild"] = bench.warchain(repository, "chain", "status")
    for name in ["pin", "check", "gc", "index rebuild"]:
        show(bench, f"{crawls.name}: {name}", runs[name])
    captures = {"put a": a["captures"], "put b": b["captures"], "pin": b["captures"]}
    costs = {
        name: run.seconds / captures.get(name, a["captures"] + b["captures"]) for name, run in runs.items()
    }
    cids = [
        it["cid"]
        for it in random.Random(1).sample(
            bench.warchain(repository, "ls", "b", "--no-titles").rows(), COLD_READS
        )
    ]
    for command in ["get", "verify"]:
        costs[f"cold {command}"] = cold(bench, repository, command, cids)
        bench.figure(f"{crawls.name}: cold {command}, ms", costs[f"cold {command}"] * 1000)
    return costs


def inventory(bench: Bench, repository: Path) -> None:
    total = sum(CAPTURES.values())
    for group in ["collection", "host", "year", "type"]:
        run = bench.warchain(repository, "stats", "--by", group)
        bench.figure(f"stats --by {group}, s", run.seconds, most=1)
        bench.figure(f"stats --by {group}: captures", sum(it["captures"] for it in run.rows()), total, total)
    captures = random.Random(1).sample(
        bench.warchain(repository, "ls", "b", "--no-titles").rows(), COLD_READS
    )
    for field in ["cid", "url"]:
        runs = [bench.warchain(repository, "info", it[field]) for it in captures]
        bench.figure(f"info of a capture by its {field}, slowest, s", max(it.seconds for it in runs), most=1)
        bench.figure("  without an offset", sum(it.json()["file"]["offset"] is None for it in runs), most=0)
    file = bench.warchain(repository, "ls", "b", "--files").rows()[-1]
    for kind, name in {"file": file["cid"], "crawl": file["crawl"], "collection": "b"}.items():
        bench.figure(f"info of a {kind}, s", bench.warchain(repository, "info", name).seconds, most=1)
    # A reader's counts leave out what is withheld, so they are measured with a rule in force.
    copy = bench.fresh("paper-copy")
    shutil.copytree(repository, copy)
    bench.warchain(copy, "access", "block", captures[0]["cid"])
    with warchain_server(bench, copy) as server:
        for route in ["stats/host", "stats/collection", "info/b"]:
            run = timed(["curl", "--fail", "--noproxy", "*", f"{server.http}/api/v1/{route}"])
            bench.figure(f"{route} for a reader, with a page blocked, s", run.seconds, most=1)
    shutil.rmtree(copy)


def main() -> None:
    bench = Bench(__doc__, ["experiments", "growth", "inventory"])
    whole = corpus(bench)
    runs = populate(bench, whole)
    check_answers(bench, whole, runs)
    if "inventory" in bench.parts:
        inventory(bench, bench.work / f"{whole.name}-repository")
    if "growth" in bench.parts:
        large, tenth = upkeep(bench, whole, runs), tenth_of(whole)
        for name, small in upkeep(bench, tenth, populate(bench, tenth)).items():
            bench.figure(f"growth of {name}", large[name] / small, most=2 if name.startswith("cold") else 1.5)
    if "experiments" in bench.parts:
        two_crawlers(bench, whole)
    bench.finish()


if __name__ == "__main__":
    main()
