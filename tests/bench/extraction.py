#!/usr/bin/env python3
"""Measure the article extractor's accuracy, and its speed beside resiliparse.

    pip install resiliparse warcio
    cargo build --release --example extract
    WARCHAIN_SHARED=FOLDER tests/bench/extraction.py target/release/examples/extract

FOLDER holds `articles/`, `tools/` and `warcs/`. The labelled pages are from Scrapinghub's
article-extraction-benchmark (MIT). The recaptures are from flairNLP/fundus (MIT), and are
model-labelled. The Hungarian pages are from ELTE-DH/WebArticleCurator (LGPL-3.0).
The exit status is 1 if a target is missed.
"""

import argparse
import gzip
import importlib
import importlib.util
import json
import os
import random
import re
import resource
import runpy
import subprocess
import sys
import tempfile
import time
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

LEAST_F1 = 0.96
LEAST_RECALL = 0.985
LEAST_EDITS_CAUGHT = 0.98
MOST_FALSE_ALARMS = 1
LEAST_MEGABYTES_A_SECOND = 150
# Eight times the bytes take 8 times as long in linear time, and 64 times in quadratic.
MOST_FLOOD_GROWTH = 24

PLANTED_WORD = "zqplantedqz"
# A shorter line of the ground truth is a heading or a credit, not a paragraph.
LEAST_PARAGRAPH_CHARACTERS = 60
# A word is found in the markup by this many characters of its paragraph on each side.
CONTEXT_CHARACTERS = 12
NOT_TEXT = re.compile(
    r"""<!--.*?-->|<(script|style|title|textarea)\b.*?</\1|<[a-z/](?:=\s*"[^"]*"|=\s*'[^']*'|[^>])*>""",
    re.DOTALL | re.IGNORECASE,
)
PLANTED_PARAGRAPH = re.compile(PLANTED_WORD.encode() + rb"(?:(?!</?(?:p|div)\b).)*</p>", re.DOTALL)
H1_END = re.compile(rb"</h1>", re.IGNORECASE)

PORTAL_SEEDS = (1, 2, 3)
PORTAL_ARTICLES = 300
SPEED_ROUNDS = 5
HASH_REPEATS = 10
FLOOD_BYTES = (1_000_000, 8_000_000)
# Each is a start, and a piece that is repeated to fill the page.
FLOODS = [
    *(("", piece) for piece in ("<div>", "<b>x", "<p>x", "<h1>x", "</p>", "<nav>", "<svg>", "<nav>x</nav>")),
    *(("", piece) for piece in ("<", "<!--", "<title> </title>", "&amp", "&a", "x ", "<div class=a>x</div>")),
    ("<p ", "class=a "),
    ("<script>", "</scrip"),
    ("&#", "1"),
    ("e", "\u0301\u0323"),
    ("<div>" + "<b>" * 600, "</div></i>x"),
    ("<meta charset=shift_jis>", "\u0800"),
]


@dataclass(frozen=True)
class Page:
    """What the extractor made of one body."""

    hash: str
    text: str
    other: list[str]


@dataclass(frozen=True)
class Extractor:
    """The built `examples/extract` program."""

    program: Path

    def run(self, bodies: Sequence[bytes], *options: str) -> list[bytes]:
        """The lines that it prints for these bodies."""
        with tempfile.TemporaryDirectory() as folder:
            names = [str(number) for number in range(len(bodies))]
            for name, body in zip(names, bodies, strict=True):
                Path(folder, name).write_bytes(body)
            command = [str(self.program), *options, *names]
            return subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE).stdout.splitlines()

    def pages(self, bodies: Sequence[bytes]) -> list[Page]:
        """One page for each body."""
        return [Page(line["hash"], line["text"], line["other"]) for line in map(json.loads, self.run(bodies))]

    def count_changed(self, before: Sequence[bytes], after: Sequence[bytes]) -> int:
        """How many bodies have another hash than their counterparts."""
        return sum(
            old.hash != new.hash for old, new in zip(self.pages(before), self.pages(after), strict=True)
        )

    def cpu_seconds(self, bodies: Sequence[bytes], *options: str) -> float:
        """The CPU time of one run, with starting up and reading the files."""
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        self.run(bodies, *options)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def report(line: str, *, is_met: bool) -> bool:
    """Print a result, and pass on whether it meets its target."""
    print(line if is_met else f"{line}  MISSED")
    return is_met


def check_scores(extractor: Extractor, shared: Path, bodies: dict[str, bytes], truth: dict[str, str]) -> bool:
    """Score the headline and paragraphs against the labelled text."""
    texts = [page.text for page in extractor.pages(list(bodies.values()))]
    scorer = runpy.run_path(str(shared / "tools/score_articles.py"))
    score = scorer["score"](truth, dict(zip(bodies, texts, strict=True)))
    return report(
        f"articles: F1 {score.f1:.3f}, precision {score.precision:.3f}, recall {score.recall:.3f} "
        f"on {score.pages} pages",
        is_met=score.f1 >= LEAST_F1 and score.recall >= LEAST_RECALL,
    )


def places_of_a_word(text: str, paragraph: str, rng: random.Random) -> list[tuple[int, int]]:
    """Where one random word of the paragraph stands in the text, in every copy of the paragraph."""
    words = list(re.finditer(r"[^\W\d_]{3,20}", paragraph))
    rng.shuffle(words)
    for word in words:
        start = max(0, word.start() - CONTEXT_CHARACTERS)
        context = paragraph[start : word.end() + CONTEXT_CHARACTERS]
        if starts := [
            found.start() + word.start() - start for found in re.finditer(re.escape(context), text)
        ]:
            return [(at, at + len(word[0])) for at in starts]
    return []


def planted_edits(body: bytes, article: str, rng: random.Random) -> Iterator[bytes]:
    """The page with one word replaced: in the first paragraph, the last, and up to three others."""
    html = body.decode()
    text = NOT_TEXT.sub(lambda markup: "\0" * len(markup[0]), html)
    paragraphs = [line for line in article.splitlines() if len(line) >= LEAST_PARAGRAPH_CHARACTERS]
    middle = paragraphs[1:-1]
    for paragraph in dict.fromkeys(
        [*paragraphs[:1], *rng.sample(middle, min(3, len(middle))), *paragraphs[-1:]]
    ):
        edited = html
        for start, end in reversed(places_of_a_word(text, paragraph, rng)):
            edited = edited[:start] + PLANTED_WORD + edited[end:]
        if edited != html:
            yield edited.encode()


def check_edits(extractor: Extractor, bodies: dict[str, bytes], truth: dict[str, str]) -> bool:
    """Count the planted edits that change the hash, and those that show in any of the page's text."""
    planted = caught = shown = 0
    for name, body in bodies.items():
        original, *edited = extractor.pages([body, *planted_edits(body, truth[name], random.Random(name))])
        planted += len(edited)
        caught += sum(page.hash != original.hash for page in edited)
        shown += sum(any(PLANTED_WORD in text for text in [page.text, *page.other]) for page in edited)
    return report(
        f"planted edits: {caught} of {planted} change the hash ({caught / planted:.1%}), "
        f"{shown} show in the text",
        is_met=caught >= LEAST_EDITS_CAUGHT * planted and shown == planted,
    )


def check_added_lines(extractor: Extractor, bodies: dict[str, bytes], truth: dict[str, str]) -> bool:
    """Add a short `<div>` after each paragraph that an edit is planted in, where that is a `<p>`."""
    before, after = [], []
    for name, body in bodies.items():
        for edited in planted_edits(body, truth[name], random.Random(name)):
            added, count = PLANTED_PARAGRAPH.subn(rb"\g<0><div>Death toll: 12</div>", edited)
            if count:
                before.append(edited)
                after.append(added)
    changed = extractor.count_changed(before, after)
    return report(
        f"added short lines: {changed} of {len(after)} change the hash",
        is_met=changed >= LEAST_EDITS_CAUGHT * len(after),
    )


def check_headlines(extractor: Extractor, bodies: Sequence[bytes]) -> bool:
    """Add a word to the `<h1>` elements, and leave the `<title>` as it was."""
    edits = {
        body: H1_END.sub(f" {PLANTED_WORD}</h1>".encode(), body) for body in bodies if H1_END.search(body)
    }
    changed = extractor.count_changed(list(edits), list(edits.values()))
    return report(
        f"edited headlines: {changed} of {len(edits)} change the hash",
        is_met=changed >= LEAST_EDITS_CAUGHT * len(edits),
    )


def rewritten(body: bytes) -> list[bytes]:
    """The same page in UTF-16, in ISO-8859-2, decomposed, with character references, and spaced out."""
    html = body.decode("utf-8-sig")
    # A byte order mark, or an earlier declaration, overrides the charset that the page declares.
    return [
        html.encode("utf-16"),
        b"<meta charset=iso-8859-2>" + html.encode("iso-8859-2", "xmlcharrefreplace"),
        unicodedata.normalize("NFD", html).encode("utf-8-sig"),
        html.encode("ascii", "xmlcharrefreplace"),
        html.replace(", ", " ,\r\n\t").replace("</p>", " </p>\n").encode("utf-8-sig"),
    ]


def check_rewrites(extractor: Extractor, name: str, bodies: Sequence[bytes]) -> bool:
    """Writing the same text in another way must keep the hash."""
    pairs = [(body, rewrite) for body in bodies for rewrite in rewritten(body)]
    changed = extractor.count_changed(*zip(*pairs, strict=True))
    return report(
        f"rewrites of {name}: {len(pairs) - changed} of {len(pairs)} keep the hash", is_met=changed == 0
    )


def hungarian_pages(folder: Path) -> Iterator[bytes]:
    """The HTML responses in the folder's WARC files, in UTF-8 with a byte order mark."""
    records_of = importlib.import_module("warcio").ArchiveIterator
    for path in sorted(folder.glob("*.warc.gz")):
        with path.open("rb") as file:
            for record in records_of(file):
                media_type = record.http_headers["Content-Type"] if record.rec_type == "response" else None
                if media_type and "html" in media_type:
                    label = re.search(r"charset=([\w-]+)", media_type, re.IGNORECASE)
                    html = record.content_stream().read().decode(label[1] if label else "utf-8", "replace")
                    yield html.encode("utf-8-sig")


def check_floods(extractor: Extractor) -> bool:
    """Time pages that repeat one piece of markup, at two sizes."""
    growths, slowest = [], 0.0
    for start, piece in FLOODS:
        pages = [(start + piece * (size // len(piece.encode()))).encode() for size in FLOOD_BYTES]
        small, large = (min(extractor.cpu_seconds([page]) for _ in range(2)) for page in pages)
        growths.append(large / small)
        slowest = max(slowest, large)
    return report(
        f"floods: on {len(FLOODS)} kinds of page, 8 MB take at most {max(growths):.1f} times as long "
        f"as 1 MB, and {slowest:.2f} CPU seconds",
        is_met=max(growths) <= MOST_FLOOD_GROWTH,
    )


def check_pairs(extractor: Extractor, folder: Path) -> bool:
    """Compare the hashes of real recaptures with their labels."""
    labels = json.loads((folder / "labels.json").read_bytes())
    missed, false_alarms = [], []
    for name, pair in labels.items():
        first, second = extractor.pages([unzip(folder / f"{name}.{side}.html.gz") for side in "ab"])
        if pair["label"] == "edited" and first.hash == second.hash:
            missed.append(name)
        elif pair["label"] != "edited" and first.hash != second.hash:
            false_alarms.append(name)
    right = len(labels) - len(missed) - len(false_alarms)
    return report(
        f"pairs: {right} of {len(labels)} as labelled, missed edits {missed}, false alarms {false_alarms}",
        is_met=not missed and len(false_alarms) <= MOST_FALSE_ALARMS,
    )


def portal_visits(shared: Path) -> dict[str, list[bytes]]:
    """The made-up portal's pages: as first seen, with new furniture, and edited."""
    portal_of = runpy.run_path(str(shared / "tools/newscorpus.py"))["Portal"]
    portals = [portal_of(seed, menu_links=240) for seed in PORTAL_SEEDS]
    return {
        fate: [portal.recrawled(number, fate).body for portal in portals for number in range(PORTAL_ARTICLES)]
        for fate in ("identical", "furniture", "edited")
    }


def check_portal(extractor: Extractor, visits: dict[str, list[bytes]]) -> bool:
    """New furniture must keep every hash, and an edit must change it."""
    pages = len(visits["identical"])
    kept = pages - extractor.count_changed(visits["identical"], visits["furniture"])
    changed = extractor.count_changed(visits["identical"], visits["edited"])
    return report(
        f"portal: of {pages} pages, {kept} keep their hash with new furniture, "
        f"{changed} change it when edited",
        is_met=kept == changed == pages,
    )


def resiliparse_cpu_seconds(bodies: Sequence[bytes]) -> float:
    """The CPU time that resiliparse takes to parse each body and extract its main content."""
    parser = importlib.import_module("resiliparse.parse.html")
    extraction = importlib.import_module("resiliparse.extract.html2text")
    start = time.process_time()
    for body in bodies:
        extraction.extract_plain_text(parser.HTMLTree.parse_from_bytes(body, "utf-8"), main_content=True)
    return time.process_time() - start


def check_speed(extractor: Extractor, name: str, bodies: Sequence[bytes]) -> bool:
    """Take turns, so that a busy machine slows both alike, and keep the best round of each."""
    rounds = [
        (
            extractor.cpu_seconds(bodies, "--repeat", str(HASH_REPEATS)) / HASH_REPEATS,
            resiliparse_cpu_seconds(bodies),
        )
        for _ in range(SPEED_ROUNDS)
    ]
    megabytes = sum(map(len, bodies)) / 1e6
    ours, theirs = (megabytes / min(seconds) for seconds in zip(*rounds, strict=True))
    return report(
        f"speed on {name}: {ours:.0f} MB a CPU second, {ours / theirs:.1f} times resiliparse's {theirs:.0f}",
        is_met=ours >= max(theirs, LEAST_MEGABYTES_A_SECOND),
    )


def unzip(path: Path) -> bytes:
    """The content of a gzip file."""
    return gzip.decompress(path.read_bytes())


def main() -> int:
    """Run every check, and return the exit status."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("program", type=Path, help="the built examples/extract")
    extractor = Extractor(parser.parse_args().program.resolve())
    shared = Path(os.environ.get("WARCHAIN_SHARED", ""))
    if not (shared / "articles/ground-truth.json").is_file():
        parser.error("set WARCHAIN_SHARED to the folder that holds articles/, tools/ and warcs/")
    if not extractor.program.is_file():
        parser.error(f"{extractor.program} is not built: run cargo build --release --example extract")
    if missing := [name for name in ("resiliparse", "warcio") if not importlib.util.find_spec(name)]:
        parser.error(f"run pip install {' '.join(missing)}")

    labelled = json.loads((shared / "articles/ground-truth.json").read_bytes())
    truth = {name: entry["articleBody"] for name, entry in labelled.items()}
    bodies = {name: unzip(shared / f"articles/html/{name}.html.gz") for name in truth}
    visits = portal_visits(shared)
    results = [
        check_scores(extractor, shared, bodies, truth),
        check_edits(extractor, bodies, truth),
        check_added_lines(extractor, bodies, truth),
        check_headlines(extractor, list(bodies.values())),
        check_rewrites(extractor, "articles", list(bodies.values())),
        check_rewrites(
            extractor, "Hungarian pages", list(hungarian_pages(shared / "warcs/webarticlecurator"))
        ),
        check_pairs(extractor, shared / "articles/pairs"),
        check_portal(extractor, visits),
        check_floods(extractor),
        check_speed(extractor, "articles", list(bodies.values())),
        check_speed(extractor, "portal", visits["identical"]),
    ]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
