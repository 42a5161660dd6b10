#!/usr/bin/env python3
"""Records how commit 9afb6a2 stored WACZ files that hold others: nested_packages.py WARCHAIN FILE.zip

`tests/it/ingest/wacz/stored_unread.rs` opens the result.
"""

import gzip
import hashlib
import io
import json
import os
import shutil
import subprocess
import sys
import tempfile
import uuid
import zipfile
from pathlib import Path
from typing import Any

BINARY, TARGET = (Path(it).resolve() for it in sys.argv[1:3])
COLLECTIONS = {"news": ["news", "mirror"], "vault": ["vault"], "later": [], "erased": [], "loose": []}


def run(*arguments: str) -> list[Any]:
    environment = {**os.environ, "WARCHAIN_REPO": "repo"}
    ended = subprocess.run(
        [BINARY, "--json", *arguments], env=environment, stdout=subprocess.PIPE, check=False
    )
    # 3 means "done, with warnings", and each unread package gives one.
    assert ended.returncode in (0, 3), arguments
    return [json.loads(line) for line in ended.stdout.splitlines()]


def package(files: dict[str, bytes]) -> bytes:
    resources = [
        {"path": path, "hash": f"sha256:{hashlib.sha256(it).hexdigest()}"} for path, it in files.items()
    ]
    with zipfile.ZipFile(zipped := io.BytesIO(), "w") as archive:
        for path, content in {
            **files,
            "datapackage.json": json.dumps({"resources": resources}).encode(),
        }.items():
            archive.writestr(path, content)
    return zipped.getvalue()


def page(name: str, number: int) -> bytes:
    url = f"https://{name}.example/{number}"
    block = f"HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\n\r\nPage {number} of {name}"
    return (
        f"WARC/1.1\r\nWARC-Type: response\r\nWARC-Record-ID: <{uuid.uuid5(uuid.NAMESPACE_URL, url).urn}>\r\n"
        f"WARC-Date: 2024-03-01T12:00:00Z\r\nWARC-Target-URI: {url}\r\n"
        f"Content-Type: application/http; msgtype=response\r\nContent-Length: {len(block)}\r\n\r\n{block}\r\n\r\n"
    ).encode()


def put(name: str) -> str:
    inner = {f"{it}.wacz": package({"archive/data.warc.gz": gzip.compress(page(name, it))}) for it in [1, 2]}
    Path("outer.wacz").write_bytes(package(inner))
    options = [["--collection", it] for it in COLLECTIONS[name]] or [[]]
    (root,) = {str(run("put", "outer.wacz", *it)[0]["root"]) for it in options}
    if name == "erased":
        Path("first").write_bytes(inner["1.wacz"])
        run("access", "erase", run("--repo", "other", "add", "first")[0]["root"], "--yes")
    return root


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        run("access", "close", "vault", "--token", "reader")
        roots = {name: put(name) for name in COLLECTIONS}
        run("access", "embargo", roots["later"], "--until", "2200-01-01")
        shutil.copytree("repo", "kept/repo")
        Path("kept/roots.json").write_text(json.dumps(roots, indent=1))
        shutil.make_archive(str(TARGET.with_suffix("")), "zip", "kept")


if __name__ == "__main__":
    main()
