#!/usr/bin/env python3
"""Copy every block of a repository into Kubo, without warchain: recover.py REPOSITORY

Needs `zstd` and `ipfs`. docs/reference/formats/packs.md explains the bytes.
"""

import hashlib
import struct
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path

CAR_HEADER = b"\x19\xa2eroots\x81\xd8\x2a\x45\x00\x01\x55\x00\x00gversion\x01"


def varint(source: BytesIO) -> int:
    byte = source.read(1)[0]
    return byte if byte < 128 else byte - 128 + 128 * varint(source)


def as_varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([128 + number % 128]) + as_varint(number // 128)


def fields(table: BytesIO, count: int) -> tuple[int, ...]:
    return struct.unpack(f"<{count}I", table.read(4 * count))


def unzstd(compressed: bytes, dictionary: bytes = b"") -> bytes:
    """Gives nothing for a damaged frame."""
    with tempfile.NamedTemporaryFile(buffering=0) as file:
        file.write(dictionary)
        command = ["zstd", "-dc", *(["-D", file.name] if dictionary else [])]
        ended = subprocess.run(command, input=compressed, capture_output=True, check=False)
    return b"" if ended.returncode else ended.stdout


def frames(path: Path) -> Iterator[tuple[bytes, bytes]]:
    """Each frame of a pack, and its dictionary."""
    pack = path.read_bytes()
    length = int.from_bytes(pack[-8:-4], "little")
    table, dictionaries = BytesIO(pack[-16 - length : -16]), [b""]
    version = fields(table, 5)[0]
    for _ in range(fields(table, 1)[0] if version > 1 else 0):
        first, second, size, samples = fields(table, 4)
        table.read(8 * samples)
        dictionaries.append(unzstd(pack[first : first + size]) or unzstd(pack[second : second + size]))
    while table.tell() < length:
        offset, size, _, blocks = fields(table, 4)
        table.read(8 * blocks)
        _, _, dictionary, deltas = fields(table, 4) if version > 1 else (0, 0, 0, 0)
        table.read(12 * deltas)
        yield pack[offset : offset + size], dictionaries[dictionary]


def frames_before_damage(path: Path) -> Iterator[tuple[bytes, bytes]]:
    try:
        yield from frames(path)
    except (struct.error, IndexError):
        losses.append(f"{path}: its table is damaged")


def read_cid(source: BytesIO) -> tuple[bytes, bytes]:
    """A CID's bytes before the length of its digest, and its digest."""
    first = varint(source)
    numbers = [first, varint(source), varint(source)] if first == 1 else [first]
    return b"".join(map(as_varint, numbers)), source.read(varint(source))


def sections(packs: list[Path]) -> Iterator[tuple[bytes, tuple[bytes, bytes], bytes]]:
    """The digest of each block's base, if it has one, its CID, and its bytes or its delta."""
    for path in packs:
        for frame, dictionary in frames_before_damage(path):
            data = unzstd(frame, dictionary)
            losses.extend([] if data else [f"{path}: a frame is damaged"])
            source = BytesIO(data)
            while source.tell() < len(data):
                section = source.read(varint(source))
                rest = BytesIO(section.removeprefix(b"\0"))
                yield read_cid(rest)[1] if section[0] == 0 else b"", read_cid(rest), rest.read()


def apply(base: bytes, delta: bytes) -> bytes:
    steps, block = BytesIO(delta), bytearray()
    size = varint(steps)
    while len(block) < size:
        block += steps.read(varint(steps))
        offset = varint(steps)
        block += base[offset : offset + varint(steps)]
    return bytes(block)


def car(packs: list[Path], bases: Path) -> Iterator[bytes]:
    """The first pass only notes the bases. The second keeps them as files, for the deltas in the third."""
    needed = {base for base, _, _ in sections(packs)}
    yield CAR_HEADER
    for wants_deltas in (False, True):
        for base, (start, digest), data in sections(packs):
            if bool(base) != wants_deltas:
                continue
            if base and not (bases / base.hex()).exists():
                losses.append(f"the base with the digest {base.hex()} is missing")
                continue
            block = apply((bases / base.hex()).read_bytes(), data) if base else data
            whole_digest = digest if len(digest) == 32 else hashlib.sha256(block).digest()
            if whole_digest in needed:
                (bases / whole_digest.hex()).write_bytes(block)
            section = start + as_varint(32) + whole_digest + block
            yield as_varint(len(section)) + section


losses: list[str] = []
all_packs = sorted(Path(sys.argv[1], "packs").glob("[!.]*.car.zst")) if len(sys.argv) == 2 else []
if not all_packs:
    sys.exit("usage: recover.py REPOSITORY, a folder whose packs/ is not empty")
kubo = subprocess.Popen(["ipfs", "dag", "import", "--pin-roots=false"], stdin=subprocess.PIPE)
with tempfile.TemporaryDirectory() as folder, kubo:
    assert kubo.stdin
    kubo.stdin.writelines(car(all_packs, Path(folder)))
sys.exit("\n".join(sorted(set(losses))) or kubo.returncode)
