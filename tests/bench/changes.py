#!/usr/bin/env python3
"""Measure compare, duplicates and seen, and check their answers against the truth.

Needs GNU `time` on PATH, what tools/realcorpus.sh needs, 6 GB of disk, and WARCHAIN_SHARED.
The exit status is 1 if a target is missed.
"""

import csv
import gzip
import io
import itertools
import json
import random
import re
from collections import Counter
from pathlib import Path

from harness import MIB, Bench, Run, timed

MOST_MEMORY_MIB = 512
LEAST_NEAR_SCORE = 0.95
SHINGLE_WORDS = 5


def measure_portal(bench: Bench, corpus: Path) -> dict[str, Run]:
    repository = bench.fresh("repository")
    a, b = (bench.warchain(repository, "put", corpus / crawl).json()["root"] for crawl in "ab")
    truth = json.loads((corpus / "truth.json").read_text())["urls"]
    verdicts = {url: verdict for verdict, urls in truth.items() for url in urls}
    listing = bench.work / "urls.txt"
    listing.write_text("\n".join(verdicts))
    runs = {
        "compare --list": bench.warchain(repository, "compare", a, b, "--list"),
        "compare, HTML": bench.warchain(repository, "compare", a, b, "-o", bench.work / "report.html"),
        "compare --ledger": bench.warchain(repository, "compare", a, b, "--ledger"),
        "duplicates": bench.warchain(repository, "duplicates"),
        "duplicates --near": bench.warchain(repository, "duplicates", "--near"),
        "seen, every URL": timed(
            ["sh", "-c", '"$0" --repo "$1" seen --held < "$2"', bench.binary, repository, listing]
        ),
        "history": bench.warchain(repository, "history", truth["edited"][0]),
    }
    found = {row["url"]: row["verdict"] for row in runs["compare --list"].rows()}
    bench.figure(f"{corpus.name}: URLs", len(verdicts))
    bench.figure(f"{corpus.name}: wrong verdicts", len(found.items() ^ verdicts.items()), most=0)
    by_ledger = runs["compare --ledger"].json()["counts"]["edited"]
    bench.figure(
        f"{corpus.name}: edits that the ledger miscounts", abs(by_ledger - len(truth["edited"])), most=0
    )
    for name, run in runs.items():
        bench.figure(f"{corpus.name}: {name}, seconds", run.seconds)
        bench.figure(f"{corpus.name}: {name}, peak memory, MiB", run.peak_bytes / MIB, most=MOST_MEMORY_MIB)
    return runs


def portal(bench: Bench) -> None:
    usual = measure_portal(bench, bench.news())
    large = measure_portal(bench, bench.news("news-tenfold", articles=200_000))
    for name, run in usual.items():
        bench.figure(
            f"ten times news: {name}, seconds over those of news", large[name].seconds / run.seconds, most=15
        )


def with_near_copies(bench: Bench) -> Path:
    """Real articles, each with copies in which up to a tenth of the words are replaced."""
    chance = random.Random(1)
    labelled = json.loads((bench.shared / "articles/ground-truth.json").read_text())
    path = bench.work / "near.warc.gz"
    with gzip.open(path, "wb") as file:
        for (name, article), copy in itertools.product(labelled.items(), range(8)):
            share = chance.random() ** 2 / 10 if copy else 0
            words = article["articleBody"].split()
            body = " ".join(
                f"x{chance.getrandbits(24)}" if chance.random() < share else word for word in words
            ).encode()
            head = (
                f"WARC/1.1\r\nWARC-Type: resource\r\nWARC-Target-URI: https://a.example/{name}/{copy}\r\n"
                f"WARC-Date: 2024-03-01T10:00:00Z\r\nContent-Type: text/plain\r\nContent-Length: {len(body)}\r\n\r\n"
            )
            file.write(head.encode() + body + b"\r\n\r\n")
    return path


def exact_similarities(texts: dict[str, str]) -> dict[frozenset[str], float]:
    """The Jaccard index of every pair that shares a run, with Python's own idea of a word."""
    holders: dict[tuple[str, ...], list[str]] = {}
    sizes: dict[str, int] = {}
    for url, text in texts.items():
        words = re.findall(r"[\u2e80-\ua4cf]|[^\W_\u2e80-\ua4cf]+", text.lower())
        runs = {tuple(words[at : at + SHINGLE_WORDS]) for at in range(max(1, len(words) - SHINGLE_WORDS + 1))}
        sizes[url] = len(runs)
        for run in runs:
            holders.setdefault(run, []).append(url)
    shared = Counter(pair for urls in holders.values() for pair in itertools.combinations(urls, 2))
    return {frozenset((a, b)): count / (sizes[a] + sizes[b] - count) for (a, b), count in shared.items()}


def near(bench: Bench) -> None:
    repository = bench.fresh("repository")
    root = bench.warchain(repository, "put", with_near_copies(bench), bench.real()).json()["root"]
    # Equal documents are one to --near, which names the earliest.
    earliest: dict[str, str] = {}
    for row in sorted(
        bench.warchain(repository, "ls", root).rows(), key=lambda row: (row["time"], row["cid"])
    ):
        if row["status"] in (200, None):
            earliest.setdefault(row["document_hash"], row["url"])
    csv.field_size_limit(64 * MIB)
    table = bench.warchain(repository, "export", root, "--format", "csv", "-o", "-").output.decode()
    wanted = set(earliest.values())
    texts = {row["url"]: row["text"] for row in csv.DictReader(io.StringIO(table)) if row["url"] in wanted}
    exact = exact_similarities({url: text for url, text in texts.items() if text})
    hashes = {row["url"]: row["document_hash"] for row in bench.warchain(repository, "ls", root).rows()}
    bench.figure("near: documents with text", sum(map(bool, texts.values())))
    for least in (0.5, 0.8, 0.9):
        truth = {
            frozenset(hashes[url] for url in pair)
            for pair, similarity in exact.items()
            if similarity >= least
        }
        answer = bench.warchain(repository, "duplicates", "--near", "--similarity", str(least)).json()
        found = {frozenset(hashes[copy["url"]] for copy in pair["copies"]) for pair in answer["near"]}
        bench.figure(f"near, from {least}: true pairs", len(truth))
        bench.figure(f"near, from {least}: recall", len(found & truth) / len(truth), least=LEAST_NEAR_SCORE)
        bench.figure(
            f"near, from {least}: precision", len(found & truth) / len(found), least=LEAST_NEAR_SCORE
        )


def main() -> None:
    parts = {part.__name__: part for part in (portal, near)}
    bench = Bench(__doc__, list(parts))
    for name in bench.parts:
        parts[name](bench)
    bench.finish()


if __name__ == "__main__":
    main()
