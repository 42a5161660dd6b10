"""A second reader and verifier, which shows that docs/reference/formats/format.md suffices to write one.

    main.py extract REPOSITORY FOLDER              writes each file and body, named by its CID
    main.py verify CHAIN BODY PROOF...             prints a line of JSON for each proof
    main.py verify-from CHECKPOINT BODY PROOF...   the same, trusting a checkpoint file
    main.py keys URL...                            prints the canonical form and SURT of each URL

It leaves out the article extractor, so it does not compute document hashes. It does not replay a ledger.
It needs the packages blake3, brotli, cryptography and zstandard.
"""

import json
import sys
from pathlib import Path

import urls
import verifier
from finality import height_of
from ipld import Cid, Invalid, require
from repository import Repository, check_body, order


def extract(repository: Repository, folder: Path) -> None:
    folder.mkdir()
    for pin in repository.pins:
        crawl = repository.node(pin, "crawl")
        for cid in repository.items(crawl["files"]):
            content = repository.node(cid, "file")["content"]
            (folder / str(content)).write_bytes(repository.file(content))
        captures = {cid: repository.node(cid, "capture") for cid in repository.items(crawl["captures"])}
        require(list(captures.values()) == sorted(captures.values(), key=order), "the order differs")
        for cid, capture in captures.items():
            if "body" in capture:
                (folder / str(cid)).write_bytes(repository.body(capture))


def verdict(data: bytes, trusted: Cid | bytes, body: bytes) -> dict[str, object]:
    try:
        start = trusted if isinstance(trusted, Cid) else verifier.read_checkpoint(trusted)
        subject, original, basis = verifier.verify(data, start)
        content = (original or subject).capture
        require("body" in content, "a revisit alone has no body")
        check_body(content, body)
    except Invalid as reason:
        return {"verified": False, "reason": str(reason)}
    return {"verified": True, "cid": str(subject.cid), "height": height_of(subject.block), "basis": basis}


def main() -> None:
    match sys.argv[1:]:
        case ["extract", repository, folder]:
            extract(Repository(Path(repository)), Path(folder))
        case ["verify" | "verify-from" as command, start, body, *proofs] if proofs:
            trusted = Cid.parse(start) if command == "verify" else Path(start).read_bytes()
            content = Path(body).read_bytes()
            verdicts = [verdict(Path(path).read_bytes(), trusted, content) for path in proofs]
            print("\n".join(map(json.dumps, verdicts)))
            sys.exit(0 if all(found["verified"] for found in verdicts) else 1)
        case ["keys", *given]:
            for url in given:
                print(urls.canonical(url).decode(), urls.surt(url).decode())
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main()
