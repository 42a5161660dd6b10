//! Messages on a stream, each after its length as a varint.

use std::io;
use std::time::Duration;

use futures::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::timeout;

/// Bitswap's limit, which serves for questions too.
pub(crate) const MAX_MESSAGE_BYTES: usize = 4 << 20;
/// Enough for the largest block on a line of 20 kB/s.
const MESSAGE_TIMEOUT: Duration = Duration::from_secs(120);

pub(crate) async fn read_length(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<usize> {
    let length = unsigned_varint::aio::read_usize(stream).await.map_err(Into::<io::Error>::into)?;
    if length > MAX_MESSAGE_BYTES { Err(io::ErrorKind::InvalidData.into()) } else { Ok(length) }
}

pub(crate) async fn read_body(stream: &mut (impl AsyncRead + Unpin), length: usize) -> io::Result<Vec<u8>> {
    let mut body = vec![0; length];
    timeout(MESSAGE_TIMEOUT, stream.read_exact(&mut body)).await??;
    Ok(body)
}

pub(crate) fn framed(message: &[u8]) -> Vec<u8> {
    [unsigned_varint::encode::usize(message.len(), &mut unsigned_varint::encode::usize_buffer()), message]
        .concat()
}

/// Sends a message that already starts with its length.
pub(crate) async fn write(stream: &mut (impl AsyncWrite + Unpin), framed: &[u8]) -> io::Result<()> {
    timeout(MESSAGE_TIMEOUT, async {
        stream.write_all(framed).await?;
        stream.flush().await
    })
    .await?
}
