//! Sending records to worker threads, and collecting their results in the order of the input.

use std::collections::VecDeque;
use std::io::Read;
use std::path::Path;
use std::thread::{Scope, ScopedJoinHandle};

use crossbeam_channel::{Receiver, Sender, bounded};
use warchain_common::external_sort::Sorter;
use warchain_common::parallel::joined;
use warchain_common::{Error, Observer, Result};
use warchain_formats::warc::{Compression, Decompressor, Framer, Piece, PieceKind, Span};
use warchain_store::dag::unixfs::{FileBuilder, Part};
use warchain_store::{FrameWriter, IoContext, Writer};

use super::pairing::RequestPairing;
use super::settings::IngestSettings;
use super::versions::Versions;
use super::warnings::{Finding, Warnings};
use super::worker::{Processed, RecordWorker};

/// Neighbouring records go to one worker, so that they are compressed against each other.
const JOB_BYTES: u64 = 1 << 20;
const MAX_BYTES_IN_FLIGHT: u64 = 48 << 20;
/// Added to each record's size, so that many tiny records are bounded too.
const RECORD_OVERHEAD_BYTES: u64 = 1024;
/// The most that a spooled record counts for, so that several can be processed at once.
const MAX_RECORD_WEIGHT: u64 = 12 << 20;

type Reply = Result<Vec<Processed>>;

struct Job {
    pieces: Vec<Piece>,
    reply: Sender<Reply>,
}

fn work(queue: Receiver<Job>, mut worker: RecordWorker) -> Result<()> {
    for job in queue {
        // Sending fails only if the put has already failed.
        _ = job.reply.send(job.pieces.into_iter().map(|piece| worker.process(piece)).collect());
    }
    worker.finish()
}

/// The state of one put, across its inputs.
pub(super) struct Pipeline<'a> {
    pub settings: IngestSettings<'a>,
    /// For the blocks that no worker writes.
    pub lane: FrameWriter<'a>,
    pub warnings: Warnings,
    jobs: Sender<Job>,
    workers: Vec<ScopedJoinHandle<'a, Result<()>>>,
    captures: Sorter,
    has_no_segments: bool,
    observer: &'a dyn Observer,
    total_bytes: u64,
    bytes_of_done_inputs: u64,
    bytes_of_done_members: u64,
}

struct Stream<'a> {
    label: &'a str,
    offset_name: &'a str,
    file: FileBuilder,
    pairing: RequestPairing,
    in_flight: VecDeque<(Receiver<Reply>, u64)>,
}

impl<'a> Pipeline<'a> {
    pub fn start(
        scope: &'a Scope<'a, '_>,
        (writer, versions): (&'a Writer, &'a Versions),
        settings: IngestSettings<'a>,
        warnings: Warnings,
        (observer, total_bytes): (&'a dyn Observer, u64),
    ) -> Self {
        let (jobs, queue) = bounded::<Job>((MAX_BYTES_IN_FLIGHT / JOB_BYTES) as usize);
        let spawn = |queue| scope.spawn(move || work(queue, RecordWorker::new(writer, versions, settings)));
        let workers = (0..settings.threads).map(|_| spawn(queue.clone())).collect();
        Self {
            settings,
            lane: writer.frame_writer(),
            warnings,
            jobs,
            workers,
            captures: Sorter::new(settings.scratch),
            has_no_segments: true,
            observer,
            total_bytes,
            bytes_of_done_inputs: 0,
            bytes_of_done_members: 0,
        }
    }

    /// Stores the records in a container. Also says whether the container itself is damaged.
    pub fn store_container(
        &mut self,
        span: &Span,
        compression: Compression,
        label: &str,
    ) -> Result<(Part, bool)> {
        let stream = Decompressor::new(span, compression).context("read", Path::new(label))?;
        let mut stream = stream.on_threads(self.settings.threads);
        let offset_name = if compression == Compression::None { "offset" } else { "decompressed offset" };
        let content = self.store_stream(&mut stream, label, offset_name, Decompressor::position)?;
        for fault in stream.faults() {
            self.warnings
                .add(&format!("{label}: offset {}", fault.offset), Finding::Damage(fault.cause.clone()));
        }
        if content.size == 0 && stream.faults().is_empty() {
            self.warnings
                .add(&format!("{label}: offset 0"), Finding::Damage("it decompresses to nothing".into()));
        }
        Ok((content, !stream.faults().is_empty() || content.size == 0))
    }

    /// Stores a stream of records. `position` tells how much of the input it has used.
    pub fn store_stream<R: Read>(
        &mut self,
        source: &mut R,
        label: &str,
        offset_name: &str,
        position: impl Fn(&R) -> u64,
    ) -> Result<Part> {
        let (file, pairing) = (FileBuilder::new(self.settings.hash), RequestPairing::default());
        let mut stream = Stream { label, offset_name, file, pairing, in_flight: VecDeque::new() };
        let mut framer = Framer::new(source, self.settings.scratch);
        let (mut pieces, mut weight) = (Vec::new(), 0);
        while let Some(piece) = framer.next_piece().context("read or spool", Path::new(label))? {
            self.has_no_segments &= piece.fault.is_none()
                && matches!(&piece.kind, PieceKind::Record(it) if it.field("WARC-Segment-Number").is_none());
            weight += weight_of(&piece);
            pieces.push(piece);
            if weight >= JOB_BYTES {
                self.send(&mut stream, std::mem::take(&mut pieces), std::mem::take(&mut weight))?;
                let done = self.bytes_of_done_inputs + self.bytes_of_done_members + position(framer.source());
                self.observer.advance("storing", done.min(self.total_bytes), self.total_bytes);
            }
        }
        self.send(&mut stream, pieces, weight)?;
        while !stream.in_flight.is_empty() {
            self.collect(&mut stream)?;
        }
        stream.pairing.finish(&mut self.captures)?;
        Ok(stream.file.finish(&mut self.lane)?)
    }

    fn send(&mut self, stream: &mut Stream, pieces: Vec<Piece>, weight: u64) -> Result<()> {
        let (reply, replied) = bounded(1);
        self.jobs.send(Job { pieces, reply }).map_err(|_| worker_lost())?;
        stream.in_flight.push_back((replied, weight));
        while stream.in_flight.front().is_some_and(|(replied, _)| !replied.is_empty())
            || stream.in_flight.iter().map(|(_, weight)| weight).sum::<u64>() > MAX_BYTES_IN_FLIGHT
        {
            self.collect(stream)?;
        }
        Ok(())
    }

    fn collect(&mut self, stream: &mut Stream) -> Result<()> {
        let Some((replied, _)) = stream.in_flight.pop_front() else { return Ok(()) };
        for processed in replied.recv().map_err(|_| worker_lost())?? {
            for part in processed.parts {
                stream.file.push(part, &mut self.lane)?;
            }
            for finding in processed.findings {
                self.warnings
                    .add(&format!("{}: {} {}", stream.label, stream.offset_name, processed.offset), finding);
            }
            stream.pairing.push(processed.role, &mut self.captures)?;
        }
        Ok(())
    }

    pub fn end_member(&mut self, bytes: u64) {
        self.bytes_of_done_members += bytes;
    }

    pub fn end_input(&mut self, bytes: u64) {
        self.bytes_of_done_members = 0;
        self.bytes_of_done_inputs += bytes;
        self.observer.advance("storing", self.bytes_of_done_inputs, self.total_bytes);
    }

    /// Waits for the workers' last blocks. Also says whether there were only sound records, and no segments.
    pub fn finish(self) -> Result<(Sorter, Warnings, bool)> {
        drop(self.jobs);
        self.lane.finish()?;
        self.workers.into_iter().try_for_each(joined)?;
        Ok((self.captures, self.warnings, self.has_no_segments))
    }
}

fn weight_of(piece: &Piece) -> u64 {
    let bytes = match &piece.kind {
        PieceKind::Record(record) => (record.head.len() + record.trailer.len()) as u64 + record.payload.len(),
        PieceKind::Junk(junk) => junk.len(),
    };
    RECORD_OVERHEAD_BYTES + bytes.min(MAX_RECORD_WEIGHT)
}

fn worker_lost() -> Error {
    warchain_store::Error::Stopped("a worker thread ended early".into()).into()
}
