//! Deciding which sites get a dictionary, while their pages are written.
//!
//! A dictionary is stored twice in each pack that uses it, so it costs a small site more than it saves. From time to time
//! some frames of a site are sampled, and the next is compressed with and without their text. The site gets that
//! dictionary if it would pay for itself on the pages to come. Where those are not known, as many are expected as have
//! been seen.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use parking_lot::Mutex;
use quick_cache::sync::Cache;
use zstd::dict::EncoderDictionary;

use crate::pack::compression::compress;
use crate::pack::{Dictionary, Effort, FrameBuilder, NO_SITE, PreparedDictionary, Sampler, SealedFrame};

/// Sampling ends when less than this part of a frame is new.
const LEAST_NEW_SHARE: usize = 16;
/// A smaller gain on one frame may be chance.
const LEAST_GAIN_PERCENT: usize = 3;
/// No text compresses much better, so a smaller gain is not worth compressing the dictionary to learn its size.
const BEST_RATIO: u64 = 16;
/// A level that searches harder, and takes nearly twice as long. On some sites it saves a tenth, and on others nothing.
const THOROUGH_LEVEL: i32 = 5;
const LEAST_THOROUGH_GAIN_PERCENT: usize = 5;

pub(crate) struct SiteDictionaries {
    effort: Effort,
    sites: Cache<u32, Arc<Mutex<Site>>>,
    /// The compressed size of each site's pages, in a rewrite.
    expected_bytes: HashMap<u32, u64>,
}

#[derive(Default)]
struct Site {
    frames: u64,
    compressed_bytes: u64,
    /// The frame with which sampling starts again.
    next_sample: u64,
    sampler: Sampler,
    is_sampled: bool,
    dictionary: Option<Arc<PreparedDictionary>>,
}

impl SiteDictionaries {
    pub fn new(effort: Effort, expected_bytes: HashMap<u32, u64>) -> Self {
        // The tables of a high level take tens of megabytes. A rewrite takes one site after another.
        let sites = Cache::new(if effort == Effort::High { 3 } else { 32 });
        Self { effort, sites, expected_bytes }
    }

    pub fn of(&self, site: u32) -> Option<Arc<PreparedDictionary>> {
        self.sites.get(&site)?.lock().dictionary.clone()
    }

    /// Seals a frame with its site's dictionary, and learns from it.
    pub fn seal(&self, frame: &mut FrameBuilder) -> io::Result<SealedFrame> {
        let id = frame.entry().site;
        if id == NO_SITE || !frame.is_full() {
            return frame.seal(self.of(id).as_deref());
        }
        let site = self.sites.get_or_insert_with(&id, || Ok::<_, io::Error>(Arc::default()))?;
        let (candidate, mut dictionary, seen_bytes) = {
            let mut site = site.lock();
            (site.sample(frame, self.effort), site.dictionary.clone(), site.compressed_bytes)
        };
        if let Some(content) = candidate {
            let to_come =
                self.expected_bytes.get(&id).map_or(seen_bytes, |all| all.saturating_sub(seen_bytes));
            let current = dictionary.as_ref().map(|it| &it.dictionary.content[..]);
            if let Some(better) = self.if_worthwhile(content, current, frame, to_come)? {
                dictionary = Some(Arc::new(better));
                site.lock().dictionary.clone_from(&dictionary);
            }
        }
        let sealed = frame.seal(dictionary.as_deref())?;
        site.lock().compressed_bytes += sealed.compressed.len() as u64;
        Ok(sealed)
    }

    fn if_worthwhile(
        &self,
        content: Vec<u8>,
        current: Option<&[u8]>,
        frame: &FrameBuilder,
        bytes_to_come: u64,
    ) -> io::Result<Option<PreparedDictionary>> {
        let level = Effort::Fast.level();
        let size_with = |content: Option<&[u8]>| -> io::Result<usize> {
            let tables = content.map(|it| EncoderDictionary::try_copy(it, level)).transpose()?;
            Ok(compress(frame.bytes(), level, tables.as_ref())?.len())
        };
        let before = size_with(current)?;
        let after = size_with(Some(&content))?;
        let saved = before.saturating_sub(after);
        let gain = bytes_to_come * saved as u64 / before as u64;
        if 100 * saved < LEAST_GAIN_PERCENT * before || gain < 2 * content.len() as u64 / BEST_RATIO {
            return Ok(None);
        }
        let dictionary = Arc::new(Dictionary::new(content, self.effort)?);
        if gain < 2 * dictionary.compressed.len() as u64 {
            return Ok(None);
        }
        if self.effort == Effort::Fast {
            let tables = EncoderDictionary::try_copy(&dictionary.content, THOROUGH_LEVEL)?;
            let size = compress(frame.bytes(), THOROUGH_LEVEL, Some(&tables))?.len();
            if 100 * after.saturating_sub(size) >= LEAST_THOROUGH_GAIN_PERCENT * after {
                return Ok(Some(PreparedDictionary { dictionary, tables }));
            }
        }
        let tables = EncoderDictionary::try_copy(&dictionary.content, self.effort.level())?;
        Ok(Some(PreparedDictionary { dictionary, tables }))
    }
}

impl Site {
    /// When a sample is complete, gives its content, to be tried on `frame`.
    fn sample(&mut self, frame: &FrameBuilder, effort: Effort) -> Option<Vec<u8>> {
        self.frames += 1;
        if std::mem::take(&mut self.is_sampled) {
            self.next_sample = self.frames + self.frames / 2;
            return Some(std::mem::take(&mut self.sampler).content());
        }
        if self.frames >= self.next_sample {
            let before = self.sampler.len();
            frame.blocks().for_each(|(key, data)| self.sampler.add(key, data, effort.dictionary_bytes()));
            let added = self.sampler.len() - before;
            self.is_sampled = self.sampler.len() >= effort.dictionary_bytes()
                || added * LEAST_NEW_SHARE < frame.bytes().len();
        }
        None
    }
}
