#!/usr/bin/env python3
"""Measure put beside Kubo and ipwb: speed, disk, memory and deduplication.

Needs `ipfs`, `ipwb` and GNU `time` on PATH, what tools/realcorpus.sh needs, 14 GB of disk, and
WARCHAIN_SHARED. The exit status is 1 if a target is missed.
"""

import gzip
import os
import random
import statistics
from collections.abc import Iterable
from pathlib import Path

from daemons import kubo_daemon, new_kubo
from harness import MIB, Bench, Run, size_of, timed

ROUNDS = 5
MOST_MEMORY_MIB = 512


def median_seconds(runs: Iterable[Run]) -> float:
    return statistics.median(run.seconds for run in runs)


def beside_kubo(bench: Bench, name: str, archive: Path, least_ratio: float | None, most_disk: float) -> float:
    """Alternate the two, so that both meet the same machine. Returns put's seconds."""
    ours, theirs = [], []
    for _ in range(ROUNDS):
        ours.append(bench.warchain(bench.fresh("repository"), "put", archive))
        pipeline = 'set -o pipefail; zcat "$0" | ipfs add --quieter'
        theirs.append(timed(["bash", "-c", pipeline, archive], new_kubo(bench)))
    megabytes = ours[0].json()["files"][0]["size"] / 1e6
    bench.figure(f"{name}: put, MB a second", megabytes / median_seconds(ours))
    bench.figure(f"{name}: zcat | ipfs add, MB a second", megabytes / median_seconds(theirs))
    bench.figure(
        f"{name}: times as fast as Kubo", median_seconds(theirs) / median_seconds(ours), least=least_ratio
    )
    bench.figure(
        f"{name}: repository over .warc.gz",
        size_of(bench.work / "repository") / size_of(archive),
        most=most_disk,
    )
    bench.figure(
        f"{name}: Kubo's repository over .warc.gz", size_of(bench.work / "kubo-repository") / size_of(archive)
    )
    bench.figure(f"{name}: peak memory, MiB", max(run.peak_bytes for run in ours) / MIB, most=MOST_MEMORY_MIB)
    compressed = bench.warchain(bench.work / "repository", "gc", "--compress")
    bench.figure(f"{name}: gc --compress, MB of WARC a second", megabytes / compressed.seconds)
    bench.figure(
        f"{name}: gc --compress, peak memory, MiB", compressed.peak_bytes / MIB, most=MOST_MEMORY_MIB
    )
    bench.figure(
        f"{name}: then, repository over .warc.gz", size_of(bench.work / "repository") / size_of(archive)
    )
    return median_seconds(ours)


def news(bench: Bench) -> None:
    beside_kubo(bench, "news", next((bench.news() / "a").iterdir()), least_ratio=1, most_disk=0.65)


def real(bench: Bench) -> None:
    archive = bench.real()
    seconds = beside_kubo(bench, "real", archive, least_ratio=None, most_disk=0.95)
    kubo = new_kubo(bench)
    with kubo_daemon(kubo):
        api = (Path(kubo["IPFS_PATH"]) / "api").read_text().strip() + "/http"
        indexed = timed(["ipwb", "--daemon", api, "index", archive])
    bench.figure("real: captures that ipwb indexed", indexed.output.count(b"urn:ipfs/"), least=1)
    bench.figure("real: ipwb, seconds", indexed.seconds)
    bench.figure("real: times as fast as ipwb", indexed.seconds / seconds, least=50)


def write_record(path: Path, size: int, chunks: Iterable[bytes]) -> Path:
    http = b"HTTP/1.1 200 OK\r\nContent-Type: video/mp4\r\n\r\n"
    head = (
        "WARC/1.1\r\nWARC-Type: response\r\nWARC-Target-URI: https://a.example/film\r\n"
        f"WARC-Date: 2024-03-01T10:00:00Z\r\nContent-Length: {len(http) + size}\r\n\r\n"
    )
    with gzip.open(path, "wb", compresslevel=0) as file:
        file.write(head.encode() + http)
        file.writelines(chunks)
        file.write(b"\r\n\r\n")
    return path


def huge(bench: Bench) -> None:
    noise = random.Random(1)
    archive = write_record(
        bench.work / "huge.warc.gz", 4096 * MIB, (noise.randbytes(MIB) for _ in range(4096))
    )
    repository = bench.fresh("repository")
    put = bench.warchain(repository, "put", archive)
    archive.unlink()
    capture = bench.warchain(repository, "ls", put.json()["root"]).json()["cid"]
    runs = {
        "put": put,
        "get": bench.warchain(repository, "get", capture, "-o", os.devnull),
        "verify": bench.warchain(repository, "verify", capture),
    }
    for command, run in runs.items():
        bench.figure(f"one 4 GiB record: {command}, MB a second", 4096 * MIB / 1e6 / run.seconds)
        bench.figure(
            f"one 4 GiB record: {command}, peak memory, MiB", run.peak_bytes / MIB, most=MOST_MEMORY_MIB
        )
    bench.fresh("repository")


def repeats(bench: Bench) -> None:
    repository = bench.fresh("repository")
    first = bench.warchain(repository, "put", bench.real()).json()
    saved_before = bench.warchain(repository, "stats").json()["deduplicated_bytes"]
    second = bench.warchain(repository, "put", bench.real("real-again")).json()
    saved = bench.warchain(repository, "stats").json()["deduplicated_bytes"] - saved_before
    known = {row["body_sha256"] for row in bench.warchain(repository, "ls", first["root"]).rows()}
    again = [
        row for row in bench.warchain(repository, "ls", second["root"]).rows() if row["body_sha256"] in known
    ]
    bench.figure(
        "second crawl of real: bytes saved over repeated payload",
        saved / sum(row["size"] for row in again),
        least=1,
    )
    bench.figure(
        "second crawl of real: packs added over the first's", second["added_bytes"] / first["added_bytes"]
    )

    payload = random.Random(2).randbytes(64 * MIB)
    path = bench.work / "film.warc.gz"
    bench.warchain(repository, "put", write_record(path, len(payload), [payload]))
    before = size_of(repository)
    middle = len(payload) // 2
    bench.warchain(
        repository, "put", write_record(path, len(payload) + 1, [payload[:middle], b"!", payload[middle:]])
    )
    path.unlink()
    bench.figure("one byte inserted in 64 MiB: MiB added", (size_of(repository) - before) / MIB, most=2)


def tenfold(bench: Bench) -> None:
    crawls = [bench.news() / "a", bench.news("news-tenfold", articles=200_000) / "a"]
    usual, large = (bench.warchain(bench.fresh("repository"), "put", crawl) for crawl in crawls)
    bench.figure("ten times news: seconds over those of news", large.seconds / usual.seconds, most=15)
    bench.figure("ten times news: peak memory, MiB", large.peak_bytes / MIB, most=MOST_MEMORY_MIB)


def main() -> None:
    parts = {part.__name__: part for part in (news, real, repeats, huge, tenfold)}
    bench = Bench(__doc__, list(parts))
    for name in bench.parts:
        parts[name](bench)
    bench.finish()


if __name__ == "__main__":
    main()
