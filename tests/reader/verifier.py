"""The "Proofs" of docs/reference/formats/format.md, all but the document hash."""

import struct
from io import BytesIO
from typing import Any, NamedTuple

import urls
from finality import GENESIS, LINEAGE, SEALED, VOTES, Chain, check_signature, cid_of, digest_of, height_of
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
from shapes import (
    BYTES,
    HASH,
    SIGNATURE,
    TEXT,
    TIME,
    U16,
    U32,
    U64,
    fields,
    many,
    nullable,
    of_type,
    row,
    typed,
)

MAX_FILE_BYTES = 2 << 20
MAX_CHECKPOINT_BYTES = 8 << 20
PLACE = row(U32, U32, many(HASH))
INCLUSION = row(
    row(BYTES, nullable(HASH), of_type(bool), PLACE),
    row(HASH, BYTES, U32, U32, U16, TEXT, HASH, SIGNATURE, row(U32, TEXT), PLACE),
    row(U64, TIME, HASH, nullable(HASH), HASH, nullable(HASH), nullable(HASH), U32, VOTES),
)
PROOF = typed(
    "proof",
    genesis=row(TIME, many(row(HASH, U64, TEXT)), HASH),
    subject=INCLUSION,
    original_=INCLUSION,
    lineage_=LINEAGE,
    anchor_=fields(height=U64, paths=many(many(HASH))),
    salts_=many(HASH),
)
CHECKPOINT = typed(
    "checkpoint",
    genesis=GENESIS,
    lineage=LINEAGE,
    block=SEALED,
    body=of_type(dict),
    roll=of_type(dict),
    history_=HASH,
)


class Included(NamedTuple):
    cid: Cid
    capture: Node
    block: Node


class Proven(NamedTuple):
    subject: Included
    original: Included | None
    basis: str | None


def _key(text: str | None, digest: bytes | None) -> bytes | None:
    if text is None and digest is None:
        return None
    return sha256((text or "").encode() + b"\0" + (digest or b""))


def _request_key(capture: Node) -> bytes | None:
    request = capture.get("request", {})
    return _key(request.get("method"), request.get("sha256"))


def _entry(cid: Cid, capture: Node, document: bytes | None, dated: bool, salt: bytes | None) -> bytes:
    is_revisit = capture["record"] == "revisit"
    require(is_revisit == (document is None), "only a revisit has no document hash")
    require("time" in capture or not dated, "the capture has no time")
    keys = _request_key(capture), _key(capture.get("language"), capture.get("negotiated"))
    url = sha256(urls.canonical(capture["url"]))
    if salt:
        pad = sha256(b"warchain document 1\0" + salt)
        url, keys = sha256(b"warchain url 1\0" + salt + url), (None, None)
        document = document and bytes(a ^ b for a, b in zip(document, pad))
    return struct.pack(
        ">q32s32s32sHB2s3s",
        capture["time"] if dated else 0,
        url,
        document or b"",
        cid.digest,
        capture.get("status", 0),
        is_revisit + 2 * capture.get("truncated", False) + 4 * (not dated),
        *(bytes([key[0] | 0x80]) + key[1:] if key else b"" for key in keys),
    )


def _check_batch(batch: Node) -> None:
    statement = batch["statement"]
    check_signature(statement["crawler"], b"warchain batch 1\0" + encode(statement), batch["signature"])
    later, count = statement["batches"] - statement["index"] - 1, statement["count"]
    require(later >= 0 and (count == 8192 or later == 0 and count < 8192), "the batch has no such place")


def _expand(genesis: Node, inclusion: list[Any], salts: list[bytes]) -> Included:
    """Steps 3 to 6. A keyed batch takes the first of `salts`."""
    block, document, dated, in_batch = inclusion[0]
    crawler, root, index, batches, extractor, scheme, entries, signature, author, in_block = inclusion[1]
    height, time, parent, certificate, body, validators, successors, round_number, votes = inclusion[2]

    crawl = Cid.read(BytesIO(root))
    require(bytes(crawl) == root, "the root is no CID")
    capture, cid = decode_node(block, "capture"), Cid.of(DAG_CBOR, block, crawl.function)
    require(scheme == "plain" or scheme == "keyed" and salts != [], "the scheme is unknown, or has no salt")
    try:
        entry = _entry(cid, capture, document, dated, salts.pop(0) if scheme == "keyed" else None)
    except (AttributeError, KeyError, TypeError, struct.error) as cause:
        raise Invalid("the capture is malformed") from cause
    statement = {
        "chain": digest_of(genesis),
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
    _check_batch(batch)

    first = digest_of(genesis["validators"])
    require(validators != first and successors != (validators or first), "a hash should be left out")
    links = {"parent": parent, "certificate": certificate, "body": body}
    header = node(
        "header",
        height=height,
        time=time,
        validators=validators or first,
        next=successors or validators or first,
        count=in_block[1],
        merkle=follow_path(encode({"batch": [cid_of(batch), author]}), *in_block),
        **{name: Cid(DAG_CBOR, SHA2_256, digest) for name, digest in links.items() if digest},
    )
    require(header["count"] <= 128, "the ledger block is too large")
    return Included(cid, capture, {"header": header, "round": round_number, "votes": votes})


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


def read_checkpoint(data: bytes) -> Node:
    """Checks all in a checkpoint file that is signed."""
    require(len(data) <= MAX_CHECKPOINT_BYTES, "the checkpoint is too large")
    checkpoint = decode_node(data, "checkpoint")
    require(CHECKPOINT(checkpoint), "the checkpoint is malformed")
    block, body = checkpoint["block"], checkpoint["body"]
    Chain(checkpoint["genesis"], checkpoint["lineage"]).check([block])
    require(cid_of(body) == block["header"]["body"], "the checkpoint has another block's body")
    require(cid_of(checkpoint["roll"]) == body.get("roll"), "the checkpoint has another block's roll")
    last: dict[str, Cid] = {}
    for it in checkpoint["lineage"]:
        link = node("handover", block=encode(it["block"]), validators=it["validators"], **last)
        last = {"previous": cid_of(link)}
    require(last.get("previous") == body.get("lineage"), "the checkpoint has another block's lineage")
    return checkpoint


def _check_anchor(checkpoint: Node, anchor: Node, blocks: list[Node]) -> None:
    height = height_of(checkpoint["block"])
    require(anchor["height"] == height, "the proof starts from another checkpoint")
    earlier = [block for block in blocks if height_of(block) <= height]
    require(len(earlier) == len(anchor["paths"]), "the paths do not fit the blocks")
    for block, path in zip(earlier, anchor["paths"]):
        root = follow_path(digest_of(block["header"]), height_of(block) - 1, height, path)
        require(root == checkpoint.get("history"), "a block is not in the checkpoint's history")


def _check_no_fork(checkpoint: Node, chain: Chain, blocks: list[Node]) -> None:
    chain.check(blocks)
    ours = [handover["block"] for handover in chain.lineage] + blocks
    for theirs in [handover["block"] for handover in checkpoint["lineage"]] + [checkpoint["block"]]:
        rivals = [block["header"] for block in ours if height_of(block) == height_of(theirs)]
        require(all(header == theirs["header"] for header in rivals), "the chain has a fork")


def _continued(checkpoint: Node, lineage: list[Node]) -> list[Node]:
    block, known = checkpoint["block"], list(checkpoint["lineage"])
    if block["header"]["next"] != block["header"]["validators"]:
        staked = [member for member in checkpoint["roll"]["members"] if member["stake"]]
        validators = [{name: member[name] for name in ("key", "stake", "name")} for member in staked]
        known.append({"block": block, "validators": validators})
    headers = [handover["block"]["header"] for handover in known]
    later = [handover for handover in lineage if handover["block"]["header"] not in headers]
    require(all(height_of(it["block"]) > height_of(block) for it in later), "the checkpoint lacks a handover")
    return known + later


def verify(data: bytes, trusted: Cid | Node) -> Proven:
    """Steps 1 to 9, against a chain id or what `read_checkpoint` gave."""
    require(len(data) <= MAX_FILE_BYTES, "the file is too large")
    proof = decode_node(data, "proof")
    require(PROOF(proof) and [] not in (proof.get("lineage"), proof.get("salts")), "the proof is malformed")
    time, listed, roll = proof["genesis"]
    validators = [{"key": key, "stake": stake, "name": name} for key, stake, name in listed]
    genesis = node("genesis", time=time, validators=validators, roll=Cid(DAG_CBOR, SHA2_256, roll))
    chain_id = trusted if isinstance(trusted, Cid) else cid_of(trusted["genesis"])
    require(cid_of(genesis) == chain_id, "the proof is for another chain")

    salts = proof.get("salts", [])
    subject = _expand(genesis, proof["subject"], salts)
    original = _expand(genesis, proof["original"], salts) if "original" in proof else None
    require(not salts, "the proof has a salt too many")
    blocks, lineage = [it.block for it in (subject, original) if it], proof.get("lineage", [])
    latest = max(map(height_of, blocks))
    require(all(height_of(it["block"]) < latest for it in lineage), "a handover is after the proof's blocks")
    if isinstance(trusted, Cid):
        require("anchor" not in proof, "the proof starts from a checkpoint")
    else:
        if "anchor" in proof:
            _check_anchor(trusted, proof["anchor"], blocks)
            is_later = all(height_of(it["block"]) > proof["anchor"]["height"] for it in lineage)
            require(is_later, "the proof repeats a handover from before its checkpoint")
        else:
            _check_no_fork(trusted, Chain(genesis, lineage), blocks)
        lineage = _continued(trusted, lineage)
    Chain(genesis, lineage).check(blocks)
    return Proven(subject, original, _basis(subject.capture, original.capture) if original else None)
