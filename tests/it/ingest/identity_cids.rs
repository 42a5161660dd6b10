//! CIDs that hold their block themselves, up to the 128 bytes that UnixFS allows.

use cid::multibase::{self, Base};
use warchain_store::dag::car;
use warchain_store::{Block, Cid, Codec, HashKind};

use crate::support::command::Place;

const OVER_LIMIT: &str = "an identity CID holds 129 bytes, which is over the limit of 128";

fn with_length(bytes: &[u8]) -> Vec<u8> {
    [unsigned_varint::encode::usize(bytes.len(), &mut Default::default()), bytes].concat()
}

fn identity(codec: Codec, content: &[u8]) -> Vec<u8> {
    [&[1, codec as u8, 0][..], &with_length(content)].concat()
}

/// A UnixFS directory with the one entry `a`.
fn directory(link: &[u8]) -> Vec<u8> {
    let link = [&[0x0a][..], &with_length(link), b"\x12\x01a"].concat();
    [&[0x12][..], &with_length(&link), &[0x0a, 2, 8, 1]].concat()
}

/// The dag-cbor map `{a: [link]}`.
fn map(link: &[u8]) -> Vec<u8> {
    [&b"\xa1\x61a\x81\xd8\x2a\x58"[..], &[link.len() as u8 + 1, 0], link].concat()
}

fn block(codec: Codec, bytes: Vec<u8>) -> Block {
    Block::new(codec, HashKind::Sha2_256, bytes).unwrap()
}

fn car_of<'a>(place: &Place, root: &Cid, blocks: &[&Block]) -> &'a str {
    let mut stream = car::header(&[*root]).unwrap();
    blocks.iter().for_each(|block| car::push_section(&mut stream, block));
    place.write("made.car", stream)
}

#[test]
fn a_long_one_is_read_and_followed_like_any_other() {
    let (place, peer) = (Place::new(), Place::new());
    let leaf = block(Codec::Raw, b"below".to_vec());
    let long = identity(Codec::Raw, &[b'x'; 128]);
    let inner =
        identity(Codec::DagPb, &directory(&identity(Codec::DagPb, &directory(&leaf.cid().to_bytes()))));
    let inner = identity(Codec::DagPb, &directory(&inner));
    assert!((69..132).contains(&inner.len()));
    let (folder, node) = (block(Codec::DagPb, directory(&long)), block(Codec::DagCbor, map(&inner)));
    let [long, inner] = [long, inner].map(|bytes| Cid::try_from(bytes).unwrap());
    for (root, blocks) in [(folder.cid(), &[&folder][..]), (node.cid(), &[&node, &leaf]), (&inner, &[&leaf])]
    {
        place.json(&["import", car_of(&place, root, blocks)]);
    }
    place.json(&["pin", "rm", &inner.to_string()]);
    place.json(&["pin", "add", &long.to_string()]);
    place.json(&["gc"]);
    place.json(&["check"]);
    assert_eq!(place.rows(&["pin", "ls"]).len(), 3);
    for (name, content) in [
        (long.to_string(), &[b'x'; 128][..]),
        (format!("{}/a", folder.cid()), &[b'x'; 128]),
        (format!("{inner}/a/a/a"), b"below"),
    ] {
        assert_eq!(place.get(&name.into()), content);
    }

    let serving = place.serve(&[]);
    assert_eq!(serving.client().get(&format!("/ipfs/{long}?format=raw")).is(200).body, [b'x'; 128]);
    let answer = serving.client().get(&format!("/ipfs/{}/a/0/a/a/a?format=car", node.cid())).is(200);
    assert!(answer.is_whole && answer.body.ends_with(b"below"));
    peer.json(&["pin", "add", &node.cid().to_string(), "--peer", serving.address()]);
    assert_eq!(peer.get(&leaf.cid().to_string().into()), b"below");
}

#[test]
fn one_past_the_limit_is_refused_for_its_length() {
    let (place, long) = (Place::new(), identity(Codec::Raw, &[b'x'; 129]));
    let name = multibase::encode(Base::Base32Lower, &long);
    let refuses = |arguments: &[&str]| assert_ne!(place.run(arguments).says(OVER_LIMIT).code, 0);
    place.json(&["add", place.write("a", "x")]);
    refuses(&["get", &name]);
    refuses(&["get", &format!("/ipfs/{name}/a")]);
    for parent in [block(Codec::DagPb, directory(&long)), block(Codec::DagCbor, map(&long))] {
        refuses(&["import", car_of(&place, parent.cid(), &[&parent])]);
    }
    let header = [&b"\xa2\x65roots"[..], &map(&long)[3..], b"\x67version\x01"].concat();
    refuses(&["import", place.write("root.car", with_length(&header))]);
    place.serve(&[]).client().get(&format!("/ipfs/{name}?format=raw")).fails(400, OVER_LIMIT);
}
