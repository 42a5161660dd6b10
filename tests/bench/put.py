#!/usr/bin/env python3
"""Measure put beside Kubo and ipwb: speed, disk, memory and deduplication.

Needs `ipfs`, `ipwb` and GNU `time` on PATH, what tools/realcorpus.sh needs, 14 GB of disk, and
WARCHAIN_SHARED. The exit status is 1 if a target is missed.
"""

import gzip
import json
import os
import random
import re
import statistics
import uuid
from collections.abc import Iterable
from pathlib import Path

from daemons import kubo_daemon, new_kubo
from harness import MIB, Bench, Run, size_of, timed

ROUNDS = 5
MOST_MEMORY_MIB = 256
LINK = re.compile(rb'<a [^<>]*href="[^<>]*>[^<>]{20,200}</a>')


def median_seconds(runs: Iterable[Run]) -> float:
    return statistics.median(run.seconds for run in runs)


def beside_kubo(
    bench: Bench, name: str, archive: Path, least_ratio: float, most_disk: float, most_compressed: float
) -> None:
    """Alternate the two, so that both meet the same machine."""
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
        f"{name}: then, repository over .warc.gz",
        size_of(bench.work / "repository") / size_of(archive),
        most=most_compressed,
    )


def news(bench: Bench) -> None:
    beside_kubo(
        bench,
        "news",
        next((bench.news() / "a").iterdir()),
        least_ratio=2,
        most_disk=0.45,
        most_compressed=0.38,
    )


def real(bench: Bench) -> None:
    archive = bench.real()
    beside_kubo(bench, "real", archive, least_ratio=1.5, most_disk=0.82, most_compressed=0.68)


def ipwb(bench: Bench) -> None:
    archive = bench.real()
    seconds = median_seconds(bench.warchain(bench.fresh("repository"), "put", archive) for _ in range(ROUNDS))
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


def live_page(page: bytes, chance: random.Random, teasers: list[bytes]) -> bytes:
    """The page a day later. A token, a time and three teasers change, and one page in ten is corrected."""
    token = b"<!-- %032x, rendered in %.3f s -->" % (chance.getrandbits(128), chance.random())
    page = re.sub(rb"<!-- [0-9a-f]{32}, rendered[^>]*>", b"", page).replace(b"</head>", token + b"</head>", 1)
    for _ in range(3):
        if links := list(LINK.finditer(page)):
            link = chance.choice(links)
            teaser = chance.choice(teasers).replace(b'href="', b'href="/%d' % chance.getrandbits(24))
            page = page[: link.start()] + teaser + page[link.end() :]
    if chance.random() < 0.1:
        at = page.find(b"</p>", len(page) // 2)
        page = page[:at] + b" Corrected on day %d." % chance.getrandbits(8) + page[at:]
    return page


def write_crawl(path: Path, day: int, pages: dict[str, bytes]) -> Path:
    with path.open("wb") as file:
        for url, page in pages.items():
            block = b"HTTP/1.1 200 OK\r\nContent-Type: text/html; charset=utf-8\r\n\r\n" + page
            head = (
                f"WARC/1.1\r\nWARC-Type: response\r\nWARC-Target-URI: {url}\r\n"
                f"WARC-Record-ID: <urn:uuid:{uuid.uuid5(uuid.NAMESPACE_URL, f'{url} {day}')}>\r\n"
                f"WARC-Date: 2024-03-{day:02}T10:00:00Z\r\nContent-Length: {len(block)}\r\n\r\n"
            )
            file.write(gzip.compress(head.encode() + block + b"\r\n\r\n", 6))
    return path


def added(bench: Bench, repository: Path, crawl: Path) -> float:
    """What a put adds to the whole repository, over the size of its input."""
    before = size_of(repository) if repository.exists() else 0
    bench.warchain(repository, "put", crawl)
    return (size_of(repository) - before) / size_of(crawl)


def recrawls(bench: Bench) -> None:
    labelled = json.loads((bench.shared / "articles/ground-truth.json").read_text())
    pages = {
        article["url"]: gzip.decompress((bench.shared / f"articles/html/{name}.html.gz").read_bytes())
        for name, article in labelled.items()
    }
    teasers = [link for page in pages.values() for link in LINK.findall(page)]
    chance, repository, shares = random.Random(1), bench.fresh("repository"), []
    for day in range(1, 11):
        shares.append(added(bench, repository, write_crawl(bench.work / "articles.warc.gz", day, pages)))
        pages = {url: live_page(page, chance, teasers) for url, page in pages.items()}
    bench.figure("real articles: the first crawl, over its .warc.gz", shares[0])
    bench.figure("real articles: nine recrawls, on average", statistics.mean(shares[1:]))
    bench.figure("real articles: the dearest recrawl", max(shares[1:]), most=0.08)

    repository = bench.fresh("repository")
    added(bench, repository, bench.news() / "a")
    bench.figure(
        "news: the second crawl, over its .warc.gz", added(bench, repository, bench.news() / "b"), most=0.3
    )


def tenfold(bench: Bench) -> None:
    crawls = [bench.news() / "a", bench.news("news-tenfold", articles=200_000) / "a"]
    usual, large = (bench.warchain(bench.fresh("repository"), "put", crawl) for crawl in crawls)
    bench.figure("ten times news: seconds over those of news", large.seconds / usual.seconds, most=15)
    bench.figure("ten times news: peak memory, MiB", large.peak_bytes / MIB, most=MOST_MEMORY_MIB)


def main() -> None:
    parts = {part.__name__: part for part in (news, real, ipwb, recrawls, repeats, huge, tenfold)}
    bench = Bench(__doc__, list(parts))
    for name in bench.parts:
        parts[name](bench)
    bench.finish()


if __name__ == "__main__":
    main()
