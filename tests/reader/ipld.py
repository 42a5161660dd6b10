"""The "Encodings" of docs/reference/formats/format.md: CIDs, dag-cbor and Merkle paths."""

import base64
import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from io import BytesIO
from typing import Any

from blake3 import blake3

RAW, DAG_PB, DAG_CBOR = 0x55, 0x70, 0x71
SHA2_256 = 0x12

Node = dict[str, Any]


class Invalid(Exception):
    """The bytes break a rule of the format."""


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise Invalid(otherwise)


def sha256(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


HASHES: dict[int, Callable[[bytes], bytes]] = {
    SHA2_256: sha256,
    0xB220: lambda data: hashlib.blake2b(data, digest_size=32).digest(),
    0x1E: lambda data: blake3(data).digest(),
}


def take(source: BytesIO, length: int) -> bytes:
    data = source.read(min(length, 1 << 32))
    require(len(data) == length, "the bytes end early")
    return data


def varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + varint(number >> 7)


def read_varint(source: BytesIO) -> int:
    number = 0
    for shift in range(0, 64, 7):
        byte = take(source, 1)[0]
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            return number
    raise Invalid("a varint is too long")


@dataclass(frozen=True)
class Cid:
    codec: int
    function: int
    digest: bytes

    @staticmethod
    def of(codec: int, data: bytes, function: int = SHA2_256) -> "Cid":
        require(function in HASHES, "the hash function is unknown")
        return Cid(codec, function, HASHES[function](data))

    @staticmethod
    def read(source: BytesIO) -> "Cid":
        require(read_varint(source) == 1, "the CID is not of version 1")
        return Cid(read_varint(source), read_varint(source), take(source, read_varint(source)))

    @staticmethod
    def parse(text: str) -> "Cid":
        digits = text.removeprefix("b").upper()
        return Cid.read(BytesIO(base64.b32decode(digits + "=" * (-len(digits) % 8))))

    def __bytes__(self) -> bytes:
        return b"".join(map(varint, [1, self.codec, self.function, len(self.digest)])) + self.digest

    def __str__(self) -> str:
        return "b" + base64.b32encode(bytes(self)).decode().lower().rstrip("=")


def _item(major: int, number: int) -> bytes:
    if number < 24:
        return bytes([major << 5 | number])
    width = next(width for width in range(4) if number < 1 << (8 << width))
    return bytes([major << 5 | 24 + width]) + number.to_bytes(1 << width, "big")


def encode(value: object) -> bytes:
    match value:
        case None:
            return b"\xf6"
        case bool():
            return b"\xf5" if value else b"\xf4"
        case int():
            return _item(0, value) if value >= 0 else _item(1, -1 - value)
        case bytes():
            return _item(2, len(value)) + value
        case str():
            return _item(3, len(value.encode())) + value.encode()
        case list():
            return _item(4, len(value)) + b"".join(map(encode, value))
        case dict():
            # An encoded key starts with its length, so this sorts by length and then by bytes.
            return _item(5, len(value)) + b"".join(sorted(encode(k) + encode(v) for k, v in value.items()))
        case Cid():
            return _item(6, 42) + encode(b"\0" + bytes(value))
    raise TypeError(value)


def _read(source: BytesIO, depth: int) -> Any:
    require(depth < 16, "the value is nested too deeply")
    major, number = divmod(take(source, 1)[0], 32)
    if number >= 24:
        require(number < 28, "a length is not definite")
        number = int.from_bytes(take(source, 1 << (number - 24)), "big")
    match major, number:
        case 0, _:
            return number
        case 1, _:
            return -1 - number
        case 2, _:
            return take(source, number)
        case 3, _:
            return take(source, number).decode(errors="replace")
        case 4, _:
            return [_read(source, depth + 1) for _ in range(number)]
        case 5, _:
            pairs = [(_read(source, depth + 1), _read(source, depth + 1)) for _ in range(number)]
            return {key: value for key, value in pairs if isinstance(key, str)}
        case 6, 42 if isinstance(link := _read(source, depth + 1), bytes):
            return Cid.read(BytesIO(link[1:]))
        case 7, 20 | 21 | 22:
            return [False, True, None][number - 20]
    raise Invalid("the value has no place in a node")


def decode(data: bytes) -> Any:
    """Whatever the lenient reading above passes over shows as another encoding."""
    value = _read(BytesIO(data), 0)
    require(encode(value) == data, "the encoding is not canonical")
    return value


def node(kind: str, **fields: object) -> Node:
    return {"type": kind, "v": 1, **fields}


def decode_node(data: bytes, kind: str) -> Node:
    value: Node = decode(data)
    require(isinstance(value, dict), "a node is a map")
    require(encode([value.get("type"), value.get("v")]) == encode([kind, 1]), f"this is no {kind}")
    return value


def follow_path(leaf: bytes, index: int, count: int, path: list[bytes]) -> bytes:
    require(0 <= index < count, "the leaf is outside its tree")
    digest, siblings = sha256(b"\0" + leaf), list(path)
    while count > 1:
        if index % 2 or index + 1 < count:
            require(siblings, "the path is too short")
            sibling = siblings.pop(0)
            digest = sha256(b"\1" + (sibling + digest if index % 2 else digest + sibling))
        index, count = index // 2, (count + 1) // 2
    require(not siblings, "the path is too long")
    return digest
