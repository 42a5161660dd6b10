"""Of the "Ledger" of docs/reference/formats/format.md, what makes a block final: votes, and changes of validators."""

import struct
from functools import cache
from typing import NamedTuple

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from ipld import DAG_CBOR, Cid, Invalid, Node, encode, require, sha256
from shapes import HASH, LINK, SIGNATURE, TEXT, TIME, U16, U32, U64, fields, many, row, typed

VALIDATORS = many(fields(key=HASH, stake=U64, name=TEXT))
GENESIS = typed("genesis", time=TIME, validators=VALIDATORS, roll=LINK)
HEADER = typed(
    "header",
    height=U64,
    time=TIME,
    parent=LINK,
    certificate_=LINK,
    validators=HASH,
    next=HASH,
    count=U32,
    merkle=HASH,
    body=LINK,
)
VOTES = many(row(U16, SIGNATURE))
SEALED = fields(header=HEADER, round=U32, votes=VOTES)
LINEAGE = many(fields(block=SEALED, validators=VALIDATORS))


def digest_of(value: object) -> bytes:
    return sha256(encode(value))


def cid_of(value: Node) -> Cid:
    return Cid.of(DAG_CBOR, encode(value))


def height_of(block: Node) -> int:
    return int(block["header"]["height"])


def _has_small_order(point: bytes) -> bool:
    """Doubles the point three times, which needs only its y."""
    prime = 2**255 - 19
    d, y = -121665 * pow(121666, -1, prime), int.from_bytes(point, "little") % (1 << 255)
    for _ in range(3):
        xx = (y * y - 1) * pow(d * y * y + 1, -1, prime)
        y = (y * y + xx) * pow(2 + xx - y * y, prime - 2, prime) % prime
    return y == 1


@cache
def check_signature(key: bytes, message: bytes, signature: bytes) -> None:
    try:
        Ed25519PublicKey.from_public_bytes(key).verify(signature, message)
    except InvalidSignature:
        raise Invalid("a signature is invalid") from None
    require(not _has_small_order(key) and not _has_small_order(signature[:32]), "a signature is weak")


def _check_validators(validators: list[Node]) -> None:
    stakes = {member["key"]: member["stake"] for member in validators}
    require(1 <= len(stakes) == len(validators) <= 128, "the validators break the rules")
    require(all(stakes.values()) and sum(stakes.values()) <= 1 << 48, "the stakes break the rules")


class Chain(NamedTuple):
    """A chain as far as a lineage shows it."""

    genesis: Node
    lineage: list[Node]

    def validators_at(self, height: int) -> list[Node]:
        earlier = [handover for handover in self.lineage if height_of(handover["block"]) < height]
        return list([self.genesis, *earlier][-1]["validators"])

    def check(self, blocks: list[Node]) -> None:
        """Checks the lineage, and that each sealed block is final under it."""
        _check_validators(self.genesis["validators"])
        heights = [0] + [height_of(handover["block"]) for handover in self.lineage]
        require(heights == sorted(set(heights)), "the handovers are out of order")
        for handover in self.lineage:
            _check_validators(handover["validators"])
            self._check_final(handover["block"])
            header = handover["block"]["header"]
            is_named = header["next"] == digest_of(handover["validators"]) != header["validators"]
            require(is_named, "a handover is not to the validators that its block names")
        for block in blocks:
            self._check_final(block)

    def _check_final(self, block: Node) -> None:
        header, validators = block["header"], self.validators_at(height_of(block))
        require(header["validators"] == digest_of(validators), "the header names other validators")
        places = [place for place, _ in block["votes"]]
        require(places == sorted(set(places) & set(range(len(validators)))), "the votes name wrong places")
        step = struct.pack(">BQI", 2, header["height"], block["round"])
        message = b"warchain vote 1\0" + digest_of(self.genesis) + step + digest_of(header)
        for place, signature in block["votes"]:
            check_signature(validators[place]["key"], message, signature)
        signed = sum(validators[place]["stake"] for place in places)
        require(3 * signed > 2 * sum(member["stake"] for member in validators), "too little stake signed")
