"""All of docs/reference/formats/packs.md."""

import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

import zstandard
from blake3 import blake3
from ipld import Cid, read_varint, require, take


@dataclass(frozen=True)
class Section:
    name: Cid
    base: Cid | None
    data: bytes


def _fields(table: BytesIO, count: int) -> tuple[int, ...]:
    return struct.unpack(f"<{count}I", take(table, 4 * count))


def _keys(table: BytesIO) -> bytes:
    return take(table, 8 * _fields(table, 1)[0])


def _sections(frame: bytes, dictionary: bytes) -> Iterator[Section]:
    raw = zstandard.ZstdCompressionDict(dictionary, zstandard.DICT_TYPE_RAWCONTENT) if dictionary else None
    data = zstandard.ZstdDecompressor(raw).decompress(frame)
    sections = BytesIO(data)
    while sections.tell() < len(data):
        section = take(sections, read_varint(sections))
        rest = BytesIO(section.removeprefix(b"\0"))
        base = Cid.read(rest) if section[0] == 0 else None
        yield Section(Cid.read(rest), base, rest.read())


def _dictionary(pack: bytes, table: BytesIO) -> tuple[bytes, bytes]:
    """The pointer to a dictionary, and its content."""
    (first, second, size), samples = _fields(table, 3), _keys(table)
    require(first < second and pack[first:][:size] == pack[second:][:size], "a dictionary has one copy")
    content = zstandard.decompress(pack[first:][:size])
    require(content.startswith(struct.pack("<xI", len(samples) // 8) + samples), "the samples differ")
    return struct.pack("<4I", 0x184D2A58, 8, first, size), content


def _pack_sections(path: Path) -> Iterator[Section]:
    pack = path.read_bytes()
    require(path.name == blake3(pack).hexdigest() + ".car.zst", f"{path.name} is damaged")
    checksum, length, tag = struct.unpack("<8sI4s", pack[-16:])
    table = BytesIO(pack[-16 - length : -16])
    require(tag == b"WCPK" and blake3(table.getvalue()).digest(8) == checksum, "the table is damaged")
    version = _fields(table, 5)[0]
    require(version in (1, 2), "the table's version is unknown")
    count = _fields(table, 1)[0] if version == 2 else 0
    dictionaries = [(b"", b""), *(_dictionary(pack, table) for _ in range(count))]
    while table.tell() < length:
        (offset, size, _), keys = _fields(table, 3), _keys(table)
        effort, _, number, deltas = _fields(table, 4) if version == 2 else (0, 0, 0, 0)
        frame, (pointer, dictionary) = pack[offset : offset + size], dictionaries[number]
        require(effort < 3 and frame.startswith(pointer), "a frame's effort or pointer is wrong")
        sections = list(_sections(frame.removeprefix(pointer), dictionary))
        require(keys == b"".join(it.name.digest[:8] for it in sections), "the table lists other blocks")
        bases = [struct.pack("<I", at) + it.base.digest[:8] for at, it in enumerate(sections) if it.base]
        require(take(table, 12 * deltas) == b"".join(bases), "the table lists other deltas")
        yield from sections


def _apply(base: bytes, delta: bytes) -> bytes:
    steps, block = BytesIO(delta), b""
    size = read_varint(steps)
    while len(block) < size:
        block += take(steps, read_varint(steps))
        block += base[read_varint(steps) :][: read_varint(steps)]
    return block


def _named(name: Cid, data: bytes) -> tuple[bytes, bytes]:
    digest = Cid.of(name.codec, data, name.function).digest
    require(digest.startswith(name.digest), "a block is damaged")
    return digest, data


def blocks_by_digest(packs: Iterable[Path]) -> dict[bytes, bytes]:
    sections = [section for pack in packs for section in _pack_sections(pack)]
    whole = dict(_named(it.name, it.data) for it in sections if not it.base)
    return whole | dict(_named(it.name, _apply(whole[it.base.digest], it.data)) for it in sections if it.base)
