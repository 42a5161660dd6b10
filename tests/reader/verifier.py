"""The "Ledger" and "Proofs" of docs/format.md, all but the document hash."""

import struct
from collections.abc import Callable
from io import BytesIO
from typing import Any, NamedTuple

import urls
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from ipld import (
    DAG_CBOR,
    RAW,
    SHA2_256,
    Cid,
    Invalid,
    Node,
    decode_node,
    encode,
    follow_path,
    node,
    require,
    sha256,
)

# A shape tells whether a decoded value has the right type.
Shape = Callable[[Any], bool]


def of_type(kind: type) -> Shape:
    return lambda value: type(value) is kind


def sized(length: int) -> Shape:
    return lambda value: type(value) is bytes and len(value) == length


def integer(bits: int, lowest: int = 0) -> Shape:
    return lambda value: type(value) is int and 0 <= value - lowest < 1 << bits


def constant(expected: object) -> Shape:
    return lambda value: encode(value) == encode(expected)


def nullable(shape: Shape) -> Shape:
    return lambda value: value is None or shape(value)


def many(shape: Shape) -> Shape:
    return lambda value: type(value) is list and all(map(shape, value))


def row(*shapes: Shape) -> Shape:
    return lambda value: (
        type(value) is list and len(value) == len(shapes) and all(s(v) for s, v in zip(shapes, value))
    )


def fields(**shapes: Shape) -> Shape:
    return lambda value: (
        type(value) is dict and value.keys() == shapes.keys() and all(shapes[k](v) for k, v in value.items())
    )


HASH, SIGNATURE, TEXT, BYTES = sized(32), sized(64), of_type(str), of_type(bytes)
U16, U32, U64, TIME = integer(16), integer(32), integer(64), integer(64, -(1 << 63))
PLACE = row(U32, U32, many(HASH))
GENESIS = fields(
    type=constant("genesis"),
    v=constant(1),
    time=TIME,
    validators=many(fields(key=HASH, stake=U64, name=TEXT)),
    crawlers=many(fields(key=HASH, name=TEXT)),
)
INCLUSION = row(
    row(BYTES, nullable(HASH), of_type(bool), PLACE),
    row(HASH, BYTES, U32, U32, U16, constant("plain"), HASH, SIGNATURE, PLACE),
    row(U64, TIME, HASH, nullable(HASH), HASH, U32, many(row(U16, SIGNATURE))),
)


class Included(NamedTuple):
    cid: Cid
    capture: Node
    height: int


class Proven(NamedTuple):
    subject: Included
    original: Included | None
    basis: str | None


def _has_small_order(point: bytes) -> bool:
    """Doubles the point three times, which needs only its y."""
    prime = 2**255 - 19
    d, y = -121665 * pow(121666, -1, prime), int.from_bytes(point, "little") % (1 << 255)
    for _ in range(3):
        xx = (y * y - 1) * pow(d * y * y + 1, -1, prime)
        y = (y * y + xx) * pow(2 + xx - y * y, prime - 2, prime) % prime
    return y == 1


def _check_signature(key: bytes, message: bytes, signature: bytes) -> None:
    try:
        Ed25519PublicKey.from_public_bytes(key).verify(signature, message)
    except InvalidSignature:
        raise Invalid("a signature is invalid") from None
    require(not _has_small_order(key) and not _has_small_order(signature[:32]), "a signature is weak")


def _key(text: str | None, digest: bytes | None) -> bytes | None:
    if text is None and digest is None:
        return None
    return sha256((text or "").encode() + b"\0" + (digest or b""))


def _request_key(capture: Node) -> bytes | None:
    request = capture.get("request", {})
    return _key(request.get("method"), request.get("sha256"))


def _entry(cid: Cid, capture: Node, document: bytes | None, dated: bool) -> bytes:
    is_revisit = capture["record"] == "revisit"
    require(is_revisit == (document is None), "only a revisit has no document hash")
    require("time" in capture or not dated, "the capture has no time")
    keys = _request_key(capture), _key(capture.get("language"), capture.get("negotiated"))
    return struct.pack(
        ">q32s32s32sHB2s3s",
        capture["time"] if dated else 0,
        sha256(urls.canonical(capture["url"])),
        document or b"",
        cid.digest,
        capture.get("status", 0),
        is_revisit + 2 * capture.get("truncated", False) + 4 * (not dated),
        *(bytes([key[0] | 0x80]) + key[1:] if key else b"" for key in keys),
    )


def _check_batch(genesis: Node, batch: Node) -> None:
    statement = batch["statement"]
    admitted = [member["key"] for member in genesis["validators"] + genesis["crawlers"]]
    require(statement["crawler"] in admitted, "the crawler is not admitted")
    _check_signature(statement["crawler"], b"warchain batch 1\0" + encode(statement), batch["signature"])
    later, count = statement["batches"] - statement["index"] - 1, statement["count"]
    require(later >= 0 and (count == 8192 or later == 0 and count < 8192), "the batch has no such place")


def _check_votes(genesis: Node, header: Node, round_number: int, votes: list[Any]) -> None:
    validators, places = genesis["validators"], [place for place, _ in votes]
    require(places == sorted(set(places) & set(range(len(validators)))), "the votes name the wrong places")
    step = struct.pack(">BQI", 2, header["height"], round_number)
    message = b"warchain vote 1\0" + sha256(encode(genesis)) + step + sha256(encode(header))
    for place, signature in votes:
        _check_signature(validators[place]["key"], message, signature)
    signed = sum(validators[place]["stake"] for place in places)
    require(3 * signed > 2 * sum(member["stake"] for member in validators), "too little stake signed")


def _check_inclusion(genesis: Node, inclusion: list[Any]) -> Included:
    """Steps 3 to 7."""
    require(INCLUSION(inclusion), "the inclusion is malformed")
    block, document, dated, in_batch = inclusion[0]
    crawler, root, index, batches, extractor, scheme, entries, signature, in_block = inclusion[1]
    height, time, parent, certificate, body, round_number, votes = inclusion[2]

    capture, cid = decode_node(block, "capture"), Cid.of(DAG_CBOR, block, Cid.read(BytesIO(root)).function)
    try:
        entry = _entry(cid, capture, document, dated)
    except (AttributeError, KeyError, TypeError, struct.error) as cause:
        raise Invalid("the capture is malformed") from cause
    statement = {
        "chain": sha256(encode(genesis)),
        "crawler": crawler,
        "root": root,
        "index": index,
        "batches": batches,
        "count": in_batch[1],
        "merkle": follow_path(entry, *in_batch),
        "extractor": extractor,
        "scheme": scheme,
        "entries": Cid(RAW, SHA2_256, entries),
    }
    batch = node("batch", statement=statement, signature=signature)
    _check_batch(genesis, batch)

    validators = sha256(encode(genesis["validators"]))
    links = {"parent": parent, "certificate": certificate, "body": body}
    header = node(
        "header",
        height=height,
        time=time,
        validators=validators,
        next=validators,
        count=in_block[1],
        merkle=follow_path(encode({"batch": Cid.of(DAG_CBOR, encode(batch))}), *in_block),
        **{name: Cid(DAG_CBOR, SHA2_256, digest) for name, digest in links.items() if digest},
    )
    require(header["count"] <= 1024, "the ledger block is too large")
    _check_votes(genesis, header, round_number, votes)
    return Included(cid, capture, height)


def _basis(revisit: Node, original: Node) -> str:
    require(revisit["record"] == "revisit" and "refers_to" in revisit, "the subject is no revisit")
    require("body" in original, "the original has no body")
    reference = revisit["refers_to"]
    ours, theirs = revisit.get("payload_digest", ""), original.get("payload_digest", "")
    is_its_url = urls.canonical(reference.get("url", revisit["url"])) == urls.canonical(original["url"])
    if ours and not reference.get("not_modified") and ours.split(":")[0] == theirs.split(":")[0]:
        require(ours == theirs, "the original has another digest")
        require(is_its_url or not original.get("wrong_digest"), "the original's digest is wrong")
        return "digest"
    require(is_its_url, "the original has another URL")
    require("time" in original, "the original has no time")
    if "time" in reference:
        require(reference["time"] // 10**9 == original["time"] // 10**9, "the original has another time")
        return "reference"
    status = original.get("status", 200)
    require("time" in revisit and original["time"] <= revisit["time"], "the original is not earlier")
    require(status // 100 == 2 or status == revisit.get("status"), "the original has another status")
    require(_request_key(original) == _request_key(revisit), "the original answers another request")
    return "earlier-capture"


def verify(data: bytes, chain: Cid) -> Proven:
    """Steps 1 to 8."""
    require(len(data) <= 2 << 20, "the file is too large")
    proof = decode_node(data, "proof")
    require(proof.keys() - {"original"} == {"type", "v", "genesis", "subject"}, "the proof is malformed")
    genesis = proof["genesis"]
    require(GENESIS(genesis), "the genesis node is malformed")
    stakes = {member["key"]: member["stake"] for member in genesis["validators"]}
    require(1 <= len(stakes) == len(genesis["validators"]) <= 1024, "the validators break the rules")
    require(all(stakes.values()) and sum(stakes.values()) <= 1 << 48, "the stakes break the rules")
    require(Cid.of(DAG_CBOR, encode(genesis)) == chain, "the proof is for another chain")
    subject = _check_inclusion(genesis, proof["subject"])
    if "original" not in proof:
        return Proven(subject, None, None)
    original = _check_inclusion(genesis, proof["original"])
    return Proven(subject, original, _basis(subject.capture, original.capture))
