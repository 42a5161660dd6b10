use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;

use super::Frame;

const CAPACITY_BYTES: usize = 24 << 20;
const CAPACITY_FRAMES: usize = 128;

/// A pack's number and a frame's offset in it.
type Place = (u32, u32);

/// The frames read last, newest first. DAGs are read in about the order they were written, so a
/// few frames serve most reads.
#[derive(Default)]
pub(crate) struct FrameCache(Mutex<VecDeque<(Place, Arc<Frame>)>>);

impl FrameCache {
    pub fn get(&self, place: Place) -> Option<Arc<Frame>> {
        let mut frames = self.0.lock();
        let at = frames.iter().position(|(cached, _)| *cached == place)?;
        let entry = frames.remove(at)?;
        frames.push_front(entry.clone());
        Some(entry.1)
    }

    pub fn insert(&self, place: Place, frame: Arc<Frame>) {
        let mut frames = self.0.lock();
        frames.push_front((place, frame));
        let mut total = 0;
        let fitting = frames.iter().take(CAPACITY_FRAMES).take_while(|(_, frame)| {
            total += frame.size();
            total <= CAPACITY_BYTES
        });
        let kept = fitting.count();
        frames.truncate(kept);
    }

    pub fn clear(&self) {
        self.0.lock().clear();
    }
}
