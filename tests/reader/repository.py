"""The "Repository", "Bodies" and "Archive nodes" of docs/reference/formats/format.md."""

import zlib
from collections.abc import Callable
from io import BytesIO
from pathlib import Path

import brotli  # type: ignore[import-untyped]
import unixfs
import urls
import zstandard
from ipld import Cid, Node, decode_node, encode, require, sha256
from packs import blocks_by_digest


def _unchunk(payload: bytes) -> bytes:
    source, body = BytesIO(payload), b""
    while size := int(source.readline().split(b";")[0].strip() or b"0", 16):
        body += source.read(size)
        source.readline()
    return body


def _gunzip(payload: bytes) -> bytes:
    body = b""
    while payload.startswith(b"\x1f"):
        member = zlib.decompressobj(31)
        body += member.decompress(payload)
        payload = member.unused_data
    return body


DECODERS: dict[str, Callable[[bytes], bytes]] = {
    "chunked": _unchunk,
    "gzip": _gunzip,
    "deflate": lambda data: zlib.decompressobj().decompress(data),
    "raw-deflate": lambda data: zlib.decompress(data, -15),
    "br": brotli.decompress,
    "zstd": lambda data: zstandard.ZstdDecompressor().stream_reader(data, read_across_frames=True).read(),
}


def order(capture: Node) -> bytes:
    time = (capture.get("time", -(1 << 63)) + (1 << 63)).to_bytes(8, "big")
    return b"\0".join(
        [urls.surt(capture["url"]), urls.canonical(capture["url"]), time + sha256(encode(capture))]
    )


class Repository:
    """A small repository, held in memory."""

    def __init__(self, folder: Path) -> None:
        known = [f"warchain-repository {version}\n" for version in (1, 2)]
        require((folder / "format").read_text() in known, "the layout is unknown")
        self.pins = []
        for root in sorted(folder.glob("roots/pins/[!.]*")):
            tag, version, cid = root.read_text().split()
            require((tag, version) == ("warchain-root", "1"), f"{root} is no root")
            self.pins.append(Cid.parse(cid))
        self._blocks = blocks_by_digest(folder.glob("packs/[!.]*.car.zst"))

    def block(self, cid: Cid) -> bytes:
        data = self._blocks.get(cid.digest, b"")
        require(Cid.of(cid.codec, data, cid.function) == cid, f"{cid} is missing or damaged")
        return data

    def node(self, cid: Cid, kind: str) -> Node:
        return decode_node(self.block(cid), kind)

    def items(self, field: Node) -> list[Cid]:
        links, reach = self.node(field["root"], "list")["links"], 1024
        while reach < field["count"]:
            links, reach = [link for cid in links for link in self.node(cid, "list")["links"]], reach * 1024
        require(len(links) == field["count"], "a list miscounts its items")
        return list(links)

    def file(self, cid: Cid) -> bytes:
        return unixfs.read(cid, self.block)

    def body(self, capture: Node) -> bytes:
        body = self.file(capture["payload"])
        require(unixfs.store(body, capture["payload"].function).cid == capture["payload"], "the cuts differ")
        for encoding in capture["body"].get("encodings", []):
            body = DECODERS[encoding](body)
        check_body(capture, body)
        return body


def check_body(capture: Node, body: bytes) -> None:
    expected = capture["body"]["size"], capture["body"]["sha256"]
    require((len(body), sha256(body)) == expected, "the body is not the capture's")
