"""The "UnixFS" of docs/reference/formats/format.md."""

import hashlib
from collections.abc import Callable, Iterator
from io import BytesIO
from typing import NamedTuple

from ipld import DAG_PB, RAW, Cid, read_varint, take, varint

GEAR = [int.from_bytes(hashlib.md5(bytes([byte]) * 64).digest()[:8], "big") for byte in range(256)]


class Part(NamedTuple):
    cid: Cid
    size: int
    dag_size: int


def _fields(message: bytes, number: int) -> Iterator[bytes]:
    source = BytesIO(message)
    while source.tell() < len(message):
        field, wire_type = divmod(read_varint(source), 8)
        length = read_varint(source)
        value = take(source, length) if wire_type == 2 else b""
        if field == number:
            yield value


def read(cid: Cid, block: Callable[[Cid], bytes]) -> bytes:
    if cid.codec == RAW:
        return block(cid)
    links = (Cid.read(BytesIO(next(_fields(link, 1)))) for link in _fields(block(cid), 2))
    return b"".join(read(link, block) for link in links)


def _chunk_length(data: bytes) -> int:
    length, state = min(len(data), 524288), 0
    for index in range(65536, length - length % 2):
        state = (2 * state + GEAR[data[index]]) % (1 << 64)
        if not state & (0x0000D91707537000 if index < 262144 else 0x0000D90703537000):
            return index
    return length


def _field(number: int, value: bytes | int) -> bytes:
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def _parent(parts: list[Part], function: int) -> Part:
    size = sum(part.size for part in parts)
    links = (_field(1, bytes(part.cid)) + _field(2, b"") + _field(3, part.dag_size) for part in parts)
    data = _field(1, 2) + _field(3, size) + b"".join(_field(4, part.size) for part in parts)
    block = b"".join(_field(2, link) for link in links) + _field(1, data)
    return Part(Cid.of(DAG_PB, block, function), size, len(block) + sum(part.dag_size for part in parts))


def join(parts: list[Part], function: int) -> Part:
    parts = [part for part in parts if part.size] or [store(b"", function)]
    while len(parts) > 1:
        parts = [_parent(parts[start : start + 1024], function) for start in range(0, len(parts), 1024)]
    return parts[0]


def store(data: bytes, function: int) -> Part:
    """Names the bytes as a writer would, and keeps nothing."""
    if len(data) <= 1 << 20:
        return Part(Cid.of(RAW, data, function), len(data), len(data))
    chunks = []
    while data:
        length = _chunk_length(data)
        chunks.append(store(data[:length], function))
        data = data[length:]
    return join(chunks, function)
