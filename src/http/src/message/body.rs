//! Reading a request's body, which may stall or be cut off.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, BodyDataStream};
use axum::http::StatusCode;
use bytes::Bytes;
use futures::StreamExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;
use warchain_common::digest::Hasher;
use warchain_common::{Digest, Result};

use crate::failure::Failure;
use crate::net::shutdown::Shutdown;

/// The memory that all request bodies together may take.
const MEMORY_BYTES: usize = 128 << 20;
/// This much of each body is not counted, so that large bodies cannot shut out small ones.
const FREE_BYTES: usize = 64 << 10;

/// A share of the memory for bodies, to keep until the request is answered.
pub(crate) type BodyMemory = Vec<OwnedSemaphorePermit>;

pub(crate) struct BodyReader {
    /// One permit for each byte.
    memory: Arc<Semaphore>,
    idle_time: Duration,
    shutdown: Shutdown,
}

impl BodyReader {
    pub fn new(idle_time: Duration, shutdown: Shutdown) -> Self {
        Self { memory: Semaphore::new(MEMORY_BYTES).into(), idle_time, shutdown }
    }

    /// `None` only once the whole body has arrived.
    pub async fn next_part(&self, body: &mut BodyDataStream) -> Result<Option<Bytes>, Failure> {
        let part = tokio::select! {
            biased;
            () = self.shutdown.begun() => return Err(Failure::stopping()),
            part = timeout(self.idle_time, body.next()) => part.map_err(|_| self.too_slow())?,
        };
        part.transpose().map_err(|_| Failure::bad_request("the body is cut off, or its chunks are malformed"))
    }

    /// A body that is held in memory. Anyone may send one, so all of it must arrive in time.
    /// It is read before a slot is taken, so that a slow sender holds none.
    pub async fn read_all(&self, body: Body, max_bytes: usize) -> Result<(Vec<u8>, BodyMemory), Failure> {
        let (mut body, mut bytes, mut memory) = (body.into_data_stream(), Vec::new(), Vec::new());
        let read = async {
            while let Some(part) = self.next_part(&mut body).await? {
                if bytes.len() + part.len() > max_bytes {
                    return Err(too_large(max_bytes as u64));
                }
                bytes.extend_from_slice(&part);
                while bytes.len() > (memory.len() + 1) * FREE_BYTES {
                    let share = self.memory.clone().try_acquire_many_owned(FREE_BYTES as u32);
                    memory.push(share.map_err(|_| Failure::busy())?);
                }
            }
            Ok((bytes, memory))
        };
        timeout(self.idle_time, read).await.map_err(|_| self.too_slow())?
    }

    /// The SHA-256 of a body that is not kept.
    pub async fn sha256(&self, body: Body, max_bytes: u64) -> Result<Digest, Failure> {
        let (mut body, mut hasher, mut size) = (body.into_data_stream(), Hasher::default(), 0);
        while let Some(part) = self.next_part(&mut body).await? {
            size += part.len() as u64;
            if size > max_bytes {
                return Err(too_large(max_bytes));
            }
            hasher.update(&part);
        }
        Ok(hasher.finish())
    }

    fn too_slow(&self) -> Failure {
        Failure::invalid(
            StatusCode::REQUEST_TIMEOUT,
            format!("gave up on the body after {:?}", self.idle_time),
        )
    }
}

fn too_large(max_bytes: u64) -> Failure {
    Failure::invalid(
        StatusCode::PAYLOAD_TOO_LARGE,
        format!("the body is over the limit of {max_bytes} bytes"),
    )
}
