//! Names that can change what they point at: signed IPNS records, and DNSLink.

use std::fmt;
use std::time::Duration;

use cid::multibase::Base;
use libp2p::PeerId;
use libp2p::identity::PublicKey;
use prost::Message as _;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use warchain_common::{Code, Result, Time};
use warchain_formats::keys::SecretKey;
use warchain_store::dag::cbor;

use crate::NetworkError::BadIpnsRecord;

/// The limit of the IPNS specification.
const MAX_RECORD_BYTES: usize = 10 << 10;
const SIGNATURE_DOMAIN: &[u8] = b"ipns-signature:";
const KEY_CODEC: u64 = 0x72;
const CACHE_TIME: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum IpnsName {
    /// A public key, which signs the name's records.
    Key(PeerId),
    /// A domain with a DNSLink record, in lower-case ASCII.
    Domain(String),
}

impl IpnsName {
    /// Reads a name and the path after it, such as `/ipns/k51…/docs` or `ipns://example.org`.
    /// Without such a prefix, text that could be a CID is not a name.
    pub fn parse(text: &str) -> Option<(Self, &str)> {
        let text = text.trim();
        let marked = text.strip_prefix("/ipns/").or_else(|| text.strip_prefix("ipns://"));
        let rest = marked.unwrap_or(text);
        let (name, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let key = match name.parse::<cid::Cid>() {
            Ok(cid) if cid.codec() == KEY_CODEC => PeerId::from_multihash(*cid.hash()).ok(),
            Ok(_) if marked.is_none() => return None,
            _ => name.parse().ok(),
        };
        Some((key.map(Self::Key).or_else(|| domain(name).map(Self::Domain))?, path.trim_end_matches('/')))
    }
}

fn domain(text: &str) -> Option<String> {
    let ascii = idna::domain_to_ascii(text.trim_end_matches('.')).ok()?;
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && label.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_".contains(&it))
    };
    (ascii.contains('.') && ascii.len() <= 244 && ascii.split('.').all(is_label)).then_some(ascii)
}

impl fmt::Display for IpnsName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Domain(domain) => formatter.pad(domain),
            Self::Key(key) => {
                let cid = cid::Cid::new_v1(KEY_CODEC, *key.as_ref());
                formatter.pad(&cid.to_string_of_base(Base::Base36Lower).map_err(|_| fmt::Error)?)
            }
        }
    }
}

/// A record whose signature has been checked. It may have expired.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct IpnsRecord {
    pub name: PeerId,
    pub value: String,
    pub sequence: u64,
    pub expires: Time,
    pub cache_time: Duration,
    pub bytes: Vec<u8>,
}

/// The protobuf envelope. Fields 1 to 6 are an older copy of the signed data.
#[derive(Clone, PartialEq, prost::Message)]
struct Envelope {
    #[prost(bytes = "vec", optional, tag = "1")]
    value: Option<Vec<u8>>,
    #[prost(bytes = "vec", optional, tag = "2")]
    old_signature: Option<Vec<u8>>,
    #[prost(uint64, optional, tag = "3")]
    validity_type: Option<u64>,
    #[prost(bytes = "vec", optional, tag = "4")]
    validity: Option<Vec<u8>>,
    #[prost(uint64, optional, tag = "5")]
    sequence: Option<u64>,
    #[prost(uint64, optional, tag = "6")]
    ttl: Option<u64>,
    #[prost(bytes = "vec", tag = "7")]
    public_key: Vec<u8>,
    #[prost(bytes = "vec", tag = "8")]
    signature: Vec<u8>,
    #[prost(bytes = "vec", tag = "9")]
    data: Vec<u8>,
}

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Signed {
    #[serde(rename = "TTL")]
    ttl: u64,
    value: ByteBuf,
    sequence: u64,
    validity: ByteBuf,
    /// 0 means that `validity` is the time of expiry.
    validity_type: u64,
}

impl IpnsRecord {
    pub fn sign(key: &SecretKey, value: &str, sequence: u64, expires: Time) -> Result<Self> {
        let data = cbor::encode(&Signed {
            ttl: CACHE_TIME.as_nanos() as u64,
            value: value.as_bytes().to_vec().into(),
            sequence,
            validity: expires.to_string().into_bytes().into(),
            validity_type: 0,
        })?;
        let signature = key.sign(&[SIGNATURE_DOMAIN, &data].concat()).0.to_vec();
        let bytes = Envelope { signature, data, ..Envelope::default() }.encode_to_vec();
        Self::open(&key.to_libp2p().public().to_peer_id(), &bytes)
    }

    /// Checks that `bytes` are a record which `name` has signed.
    pub fn open(name: &PeerId, bytes: &[u8]) -> Result<Self> {
        let malformed = || BadIpnsRecord.because("the IPNS record is malformed");
        BadIpnsRecord.unless(bytes.len() <= MAX_RECORD_BYTES, "the IPNS record is over 10 KiB")?;
        let envelope = Envelope::decode(bytes).map_err(|_| malformed())?;
        let key = if envelope.public_key.is_empty() { name.as_ref().digest() } else { &envelope.public_key };
        let key = PublicKey::try_decode_protobuf(key).map_err(|_| malformed())?;
        let is_signed = key.verify(&[SIGNATURE_DOMAIN, &envelope.data].concat(), &envelope.signature);
        let is_own = is_signed && key.to_peer_id() == *name;
        BadIpnsRecord.unless(is_own, "the IPNS record is not signed by its name's key")?;
        let signed: Signed = cbor::decode(&envelope.data).map_err(|_| malformed())?;
        if envelope.value.is_some() || envelope.old_signature.is_some() {
            let copy = Signed {
                ttl: envelope.ttl.unwrap_or_default(),
                value: envelope.value.unwrap_or_default().into(),
                sequence: envelope.sequence.unwrap_or_default(),
                validity: envelope.validity.unwrap_or_default().into(),
                validity_type: envelope.validity_type.unwrap_or_default(),
            };
            BadIpnsRecord.unless(copy == signed, "the IPNS record's fields differ from what is signed")?;
        }
        let validity = str::from_utf8(&signed.validity).ok().filter(|_| signed.validity_type == 0);
        let expires: jiff::Timestamp = validity.and_then(|text| text.parse().ok()).ok_or_else(malformed)?;
        Ok(Self {
            name: *name,
            value: String::from_utf8(signed.value.into_vec()).map_err(|_| malformed())?,
            sequence: signed.sequence,
            expires: Time(expires.as_nanosecond().clamp(0, i64::MAX.into()) as i64),
            cache_time: Duration::from_nanos(signed.ttl),
            bytes: bytes.to_vec(),
        })
    }

    pub fn is_current(&self) -> bool {
        self.expires > Time::now()
    }

    /// Of two records, the one that is greater by this is the later.
    pub fn order(&self) -> (u64, Time) {
        (self.sequence, self.expires)
    }
}

/// The path among a domain's TXT records. Of several, DNSLink takes the first in sorted order.
pub(crate) fn dnslink(texts: &[String]) -> Option<String> {
    let paths = texts.iter().filter_map(|text| text.trim().strip_prefix("dnslink="));
    paths.filter(|path| path.starts_with("/ipfs/") || path.starts_with("/ipns/")).min().map(str::to_owned)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record() -> IpnsRecord {
        IpnsRecord::sign(&SecretKey::from_seed([1; 32]), "/ipfs/bafkqaaa", 7, "2100-01-01".parse().unwrap())
            .unwrap()
    }

    #[test]
    fn a_record_opens_only_unchanged_and_under_its_own_name() {
        let record = record();
        assert_eq!((&record.value[..], record.sequence, record.is_current()), ("/ipfs/bafkqaaa", 7, true));
        let other = SecretKey::from_seed([2; 32]).to_libp2p().public();
        assert!(IpnsRecord::open(&other.to_peer_id(), &record.bytes).is_err());
        for at in 0..record.bytes.len() {
            let mut changed = record.bytes.clone();
            changed[at] ^= 1;
            assert!(IpnsRecord::open(&record.name, &changed).is_err(), "byte {at}");
        }
        let envelope = Envelope::decode(&record.bytes[..]).unwrap();
        let with_other_value = Envelope { value: Some(b"/ipfs/other".to_vec()), ..envelope.clone() };
        assert!(IpnsRecord::open(&record.name, &with_other_value.encode_to_vec()).is_err());
        let own_key = SecretKey::from_seed([1; 32]).to_libp2p().public().encode_protobuf();
        let claiming = Envelope { public_key: own_key, ..envelope }.encode_to_vec();
        assert!(
            IpnsRecord::open(&record.name, &claiming).is_ok()
                && IpnsRecord::open(&other.to_peer_id(), &claiming).is_err()
        );
    }

    #[test]
    fn spellings_of_a_name_agree_and_a_cid_is_no_name() {
        let key = record().name;
        let name = IpnsName::Key(key);
        assert!(name.to_string().starts_with("k51"));
        for text in [format!("{name}"), format!(" /ipns/{name}/\n"), format!("ipns://{key}"), key.to_string()]
        {
            assert_eq!(IpnsName::parse(&text), Some((name.clone(), "")), "{text}");
        }
        let domain = IpnsName::Domain("xn--bcher-kva.example".into());
        assert_eq!(IpnsName::parse("/ipns/Bücher.Example./a/b"), Some((domain, "/a/b")));
        for text in
            ["QmUNLLsPACCz1vLxQVkXqqLX5R1X345qqfHbsf67hvA3Nn", "bafkqaaa", "news", "a..b", "/ipfs/a.b"]
        {
            assert_eq!(IpnsName::parse(text), None, "{text}");
        }
    }

    #[test]
    fn dnslink_passes_over_other_records() {
        let texts = ["v=spf1", "dnslink=/other/x", "dnslink=/ipfs/b", "dnslink=/ipfs/a"].map(String::from);
        assert_eq!(dnslink(&texts).as_deref(), Some("/ipfs/a"));
        assert_eq!(dnslink(&texts[..2]), None);
    }
}
