//! Near copies, by MinHash and locality-sensitive hashing.
//!
//! Similarity is the Jaccard index of two articles' runs of five words. Documents that agree on a
//! band of their MinHash values become candidates, and each candidate is then measured in full, so
//! the hashing can miss a pair but never invent one.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::FileExt;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use warchain_common::external_sort::{Sorted, Sorter};
use warchain_common::text::counted;
use warchain_common::{Code, Result};
use warchain_formats::archive::Capture;
use warchain_store::dag::cbor::{self, TypedNode};
use warchain_store::{Cid, IoContext};

use super::duplicates;
use crate::ChangesError::InvalidSimilarity;
use crate::captures::summary::CHUNK;
use crate::text::words::{shared, shingles};
use crate::{DuplicateCopy, DuplicateGroup, Duplicates, Sources};

/// The similarity from which two documents are near copies, unless the caller says.
pub const DEFAULT_SIMILARITY: f64 = 0.8;
const MIN_SIMILARITY: f64 = 0.3;
const SHINGLE_WORDS: usize = 5;
const HASHES: usize = 128;
/// The least chance that a pair right at the threshold becomes a candidate.
const CANDIDATE_CHANCE: f64 = 0.995;
/// The most comparisons for a document in one bucket. Without it, a shared template would cost quadratic
/// time.
const MAX_NEIGHBOURS: usize = 100;

/// Two different documents that share most of their text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NearPair {
    /// Their Jaccard index, rounded to four places.
    pub similarity: f64,
    /// The earliest capture of each, the earlier first.
    pub copies: [DuplicateCopy; 2],
}

#[derive(Serialize, Deserialize)]
struct Sketch {
    copy: DuplicateCopy,
    shingles: ByteBuf,
}

/// A temporary file of sketches, read by number.
struct SketchFile {
    file: File,
    ends: Vec<u64>,
}

/// As [`duplicates`](crate::duplicates()), and then hands `each_pair` the near pairs, most similar first.
pub fn near_duplicates(
    sources: &Sources,
    roots: &[Cid],
    similarity: f64,
    each_group: &mut dyn FnMut(DuplicateGroup) -> Result<()>,
) -> Result<(Duplicates, impl Iterator<Item = Result<NearPair>> + use<>)> {
    if !(MIN_SIMILARITY..=1.0).contains(&similarity) {
        return Err(InvalidSimilarity
            .because(format!("the similarity must lie between {MIN_SIMILARITY} and 1, such as 0.8")));
    }
    // Captures and payloads are each read in the order of the packs. At random, each would cost a whole frame.
    let order_of =
        |cid: &Cid| sources.store.pack_order(cid).map(|order| order.unwrap_or_default().to_be_bytes());
    let (mut captures, mut documents) = (Sorter::new(sources.scratch), Sorter::new(sources.scratch));
    let mut sum = duplicates(sources, roots, false, each_group, &mut |copy, body_cid| {
        captures.push(&order_of(body_cid)?, &cbor::encode(&(copy, body_cid))?)
    })?;
    for row in captures.finish()? {
        let (copy, body_cid): (DuplicateCopy, Cid) = cbor::decode(&row?.1)?;
        let capture = Capture::read(sources.store, &body_cid)?;
        documents.push(&order_of(&capture.payload)?, &cbor::encode(&(copy, capture))?)?;
    }
    let (sketches, bands) =
        write_sketches(sources, documents.finish()?, sum.documents, rows_in_band(similarity))?;
    let (candidates, crowded) = candidate_pairs(sources, bands)?;
    let (pairs, count) = measure_pairs(sources, &sketches, candidates, similarity)?;
    if crowded > 0 {
        sum.warnings.push(format!(
                "{} held over {MAX_NEIGHBOURS} documents; there each was measured against {MAX_NEIGHBOURS} others, so not every pair is listed",
                counted(crowded, "bucket")
            ));
    }
    (sum.similarity, sum.near_pairs) = (Some(similarity), Some(count));
    Ok((sum, pairs.map(|row| Ok(cbor::decode(&row?.1)?))))
}

/// Reads each document once. Returns its shingles, and its number under each of its bands.
fn write_sketches(
    sources: &Sources,
    mut documents: Sorted,
    total: u64,
    rows: usize,
) -> Result<(SketchFile, Sorted)> {
    let mut file =
        BufWriter::new(tempfile::tempfile_in(sources.scratch).context("write in", sources.scratch)?);
    let (mut ends, mut bands) = (vec![0], Sorter::new(sources.scratch));
    while documents.peek_key().is_some() {
        let chunk = documents.by_ref().take(CHUNK).collect::<Result<Vec<_>>>()?;
        let sketch_one = |(_, value): &(Vec<u8>, Vec<u8>)| -> Result<_> {
            let (copy, capture): (DuplicateCopy, Capture) = cbor::decode(value)?;
            let body = sources.body_of(&capture)?;
            let is_prose = body.capture.media_type.as_deref() == Some("text/plain");
            let text = body.text.filter(|text| is_prose || text.page.is_some());
            let shingles = text.map(|text| shingles(&text.article, SHINGLE_WORDS)).unwrap_or_default();
            let bytes = ByteBuf::from(Vec::from_iter(shingles.iter().flat_map(|it| it.to_le_bytes())));
            Ok((!shingles.is_empty())
                .then_some((min_hashes(&shingles), cbor::encode(&Sketch { copy, shingles: bytes })?)))
        };
        for sketched in chunk.par_iter().map(sketch_one).collect::<Vec<_>>() {
            let Some((minima, sketch)) = sketched? else { continue };
            let number = ends.len() as u32 - 1;
            for (band, values) in (0..).zip(minima.chunks_exact(rows)) {
                let key = values.iter().fold(band, |key: u64, value| mix(mix(key) ^ u64::from(*value)));
                bands.push(&key.to_be_bytes(), &number.to_be_bytes())?;
            }
            file.write_all(&sketch).context("write in", sources.scratch)?;
            ends.push(ends[number as usize] + sketch.len() as u64);
        }
        sources.observer.advance("reading articles", ends.len() as u64, total.max(ends.len() as u64));
    }
    let file = file.into_inner().map_err(io::Error::from).context("write in", sources.scratch)?;
    Ok((SketchFile { file, ends }, bands.finish()?))
}

/// The pairs of numbers that share a bucket, and how many buckets were crowded.
fn candidate_pairs(sources: &Sources, mut bands: Sorted) -> Result<(Sorted, u64)> {
    let (mut candidates, mut crowded) = (Sorter::new(sources.scratch), 0);
    while let Some(key) = bands.peek_key().map(<[u8]>::to_vec) {
        let (mut recent, mut is_crowded) = (std::collections::VecDeque::<Vec<u8>>::new(), false);
        while let Some((_, number)) = bands.next_under(&key)? {
            if recent.len() > MAX_NEIGHBOURS {
                is_crowded = recent.pop_front().is_some();
            }
            recent.iter().try_for_each(|earlier| candidates.push(&[&earlier[..], &number].concat(), b""))?;
            recent.push_back(number);
        }
        crowded += u64::from(is_crowded);
    }
    Ok((candidates.finish()?, crowded))
}

fn measure_pairs(
    sources: &Sources,
    sketches: &SketchFile,
    mut candidates: Sorted,
    least: f64,
) -> Result<(Sorted, u64)> {
    let (mut pairs, mut count) = (Sorter::new(sources.scratch), 0);
    while candidates.peek_key().is_some() {
        let mut chunk = Vec::new();
        while chunk.len() < 8 * CHUNK
            && let Some(key) = candidates.peek_key().and_then(<[u8]>::first_chunk::<8>).copied()
        {
            while candidates.next_under(&key)?.is_some() {}
            chunk.push([u64::from_be_bytes(key) >> 32, u64::from_be_bytes(key) & 0xffff_ffff]);
        }
        sources.observer.advance("measuring pairs", chunk[0][0], sketches.ends.len() as u64);
        let measured = chunk.par_iter().map(|numbers| measure_pair(sources, sketches, *numbers, least));
        for pair in measured.collect::<Vec<_>>() {
            let Some(pair) = pair? else { continue };
            let most_first = !((pair.similarity * 1e4) as u16);
            pairs.push(&most_first.to_be_bytes(), &cbor::encode(&pair)?)?;
            count += 1;
        }
    }
    Ok((pairs.finish()?, count))
}

fn measure_pair(
    sources: &Sources,
    sketches: &SketchFile,
    numbers: [u64; 2],
    least: f64,
) -> Result<Option<NearPair>> {
    let read = |number: u64| -> Result<(DuplicateCopy, Vec<u32>)> {
        let (start, end) = (sketches.ends[number as usize], sketches.ends[number as usize + 1]);
        let mut bytes = vec![0; (end - start) as usize];
        sketches.file.read_exact_at(&mut bytes, start).context("read in", sources.scratch)?;
        let Sketch { copy, shingles } = cbor::decode(&bytes)?;
        Ok((copy, shingles.as_chunks().0.iter().map(|it| u32::from_le_bytes(*it)).collect()))
    };
    let ((a, ours), (b, theirs)) = (read(numbers[0])?, read(numbers[1])?);
    let common = shared(&ours, &theirs);
    let similarity = common as f64 / (ours.len() + theirs.len() - common) as f64;
    let mut copies = [a, b];
    copies.sort_by_key(|copy| (copy.time, copy.cid));
    Ok((similarity >= least).then(|| NearPair { similarity: (similarity * 1e4).round() / 1e4, copies }))
}

/// The longest bands, and so the fewest false candidates, that still find a pair at `similarity`.
fn rows_in_band(similarity: f64) -> usize {
    let chance = |rows: usize| 1.0 - (1.0 - similarity.powi(rows as i32)).powi((HASHES / rows) as i32);
    (1..=HASHES).take_while(|rows| chance(*rows) >= CANDIDATE_CHANCE).last().unwrap_or(1)
}

fn min_hashes(shingles: &[u32]) -> [u32; HASHES] {
    // The shingles are hashes already, so an odd multiplier and an offset permute them well enough.
    let seeds: [u64; HASHES] = std::array::from_fn(|index| mix(index as u64 + 1));
    seeds.map(|seed| {
        let (factor, offset) = (seed as u32 | 1, (seed >> 32) as u32);
        let permuted = shingles.iter().map(|shingle| shingle.wrapping_mul(factor).wrapping_add(offset));
        permuted.min().unwrap_or_default()
    })
}

/// Spreads each bit of `value` over all of the result.
fn mix(value: u64) -> u64 {
    (0..2).fold(value, |value, _| (value ^ value >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(27))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_share_of_equal_minima_estimates_the_similarity() {
        let values =
            |range: std::ops::Range<u64>| min_hashes(&Vec::from_iter(range.map(|it| mix(it) as u32)));
        let equal = |start| {
            values(start..start + 300)
                .into_iter()
                .zip(values(start + 100..start + 400))
                .filter(|(a, b)| a == b)
                .count()
        };
        let mean = (0..50).map(|trial| equal(trial * 1000)).sum::<usize>() as f64 / (50 * HASHES) as f64;
        assert!((mean - 0.5).abs() < 0.02, "{mean}");
        assert_eq!([0.3, 0.8, 1.0].map(rows_in_band), [2, 6, HASHES]);
    }
}
