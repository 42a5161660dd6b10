//! CAR streams: version 1 written, versions 1 and 2 read.

use std::io::{self, BufRead, Read};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::cbor;
use super::shape::UnreadLink;
use crate::block::MAX_FOREIGN_BLOCK_BYTES;
use crate::cids::take_cid;
use crate::{Block, Cid, Error, Result};

/// A block and room for any CID.
const MAX_SECTION_BYTES: u64 = MAX_FOREIGN_BLOCK_BYTES as u64 + 256;
const V2_HEADER_BYTES: usize = 40;

#[derive(Serialize, Deserialize)]
struct Header<Root> {
    #[serde(default = "Vec::new")]
    roots: Vec<Root>,
    version: u64,
}

/// The bytes that start a CARv1 stream.
pub fn header(roots: &[Cid]) -> Result<Vec<u8>> {
    let header = cbor::encode(&Header { roots: roots.to_vec(), version: 1 })?;
    let mut stream = Vec::new();
    push_length(&mut stream, header.len());
    stream.extend(header);
    Ok(stream)
}

/// Appends the section for `block`.
pub fn push_section(stream: &mut Vec<u8>, block: &Block) {
    push_length(stream, block.cid().encoded_len() + block.data().len());
    block.cid().write_bytes(&mut *stream).expect("a Vec takes any write");
    stream.extend_from_slice(block.data());
}

pub(crate) fn push_length(stream: &mut Vec<u8>, length: usize) {
    stream.extend_from_slice(unsigned_varint::encode::usize(length, &mut Default::default()));
}

/// Reads blocks from a CAR stream, checking each against its hash.
pub struct CarReader<R> {
    input: io::Take<R>,
    offset: u64,
    roots: Vec<Cid>,
}

impl<R: BufRead> CarReader<R> {
    /// Reads the header.
    pub fn new(input: R) -> Result<Self> {
        let mut reader = Self { input: input.take(u64::MAX), offset: 0, roots: Vec::new() };
        let mut header = reader.header()?;
        if header.version == 2 {
            reader.enter_v2_payload().map_err(|cause| reader.fault(cause))?;
            header = reader.header()?;
        }
        if header.version != 1 {
            return Err(Error::Version { what: "the CAR".into(), version: header.version });
        }
        let roots = header.roots.iter().map(|root| take_cid(&mut &root.0[..])).collect::<Result<_>>();
        reader.roots = roots.map_err(|cause| Error::Invalid(format!("in the CAR's header, {cause}")))?;
        Ok(reader)
    }

    /// The roots that the header names.
    pub fn roots(&self) -> &[Cid] {
        &self.roots
    }

    /// How many bytes have been read.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// The next block, or `None` at the end.
    pub fn next_block(&mut self) -> Result<Option<Block>> {
        let start = self.offset;
        let Some(section) = self.section().map_err(|cause| self.fault(cause))? else { return Ok(None) };
        let fault =
            |cause: &dyn std::fmt::Display| Error::Invalid(format!("at offset {start} of the CAR: {cause}"));
        let mut data = &section[..];
        let cid = take_cid(&mut data).map_err(|cause| fault(&cause))?;
        Block::verified(cid, section.slice_ref(data)).map(Some).map_err(|cause| fault(&cause))
    }

    fn header(&mut self) -> Result<Header<UnreadLink>> {
        const NO_HEADER: &str = "the input does not start with a CAR header";
        let section = match self.section() {
            Err(cause) if cause.raw_os_error().is_some() => {
                return Err(Error::Invalid(format!("{NO_HEADER} that can be read: {cause}")));
            }
            section => section.ok().flatten(),
        };
        section.and_then(|bytes| cbor::decode(&bytes).ok()).ok_or_else(|| Error::Invalid(NO_HEADER.into()))
    }

    fn enter_v2_payload(&mut self) -> io::Result<()> {
        let mut header = [0; V2_HEADER_BYTES];
        self.input.read_exact(&mut header)?;
        let mut fields = &header[16..];
        let (start, length) = (bytes::Buf::get_u64_le(&mut fields), bytes::Buf::get_u64_le(&mut fields));
        let padding = start.saturating_sub(self.offset + V2_HEADER_BYTES as u64);
        io::copy(&mut (&mut self.input).take(padding), &mut io::sink())?;
        self.input.set_limit(length);
        self.offset = start;
        Ok(())
    }

    fn section(&mut self) -> io::Result<Option<Bytes>> {
        if self.input.fill_buf()?.is_empty() {
            return Ok(None);
        }
        let before = self.input.limit();
        let length = unsigned_varint::io::read_u64(&mut self.input).map_err(Into::<io::Error>::into)?;
        if length > MAX_SECTION_BYTES {
            return Err(io::Error::other(format!(
                "a section of {length} bytes is over the limit of {MAX_SECTION_BYTES}"
            )));
        }
        let mut section = vec![0; length as usize];
        self.input.read_exact(&mut section)?;
        self.offset += before - self.input.limit();
        Ok(Some(section.into()))
    }

    fn fault(&self, cause: io::Error) -> Error {
        let cause = match cause.kind() {
            io::ErrorKind::UnexpectedEof => "it is truncated".to_owned(),
            _ => cause.to_string(),
        };
        Error::Invalid(format!("at offset {} of the CAR: {cause}", self.offset))
    }
}
