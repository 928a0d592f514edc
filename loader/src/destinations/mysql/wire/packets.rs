//! Cuts a stream into packets. Each frame has a length of three bytes and a sequence number.

use std::io;

use bytes::BytesMut;
use mysql_common::constants::MAX_PAYLOAD_LEN;
use mysql_common::proto::MySerialize;
use mysql_common::proto::codec::packet_to_chunks;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};

use super::failure::Failure;

/// No server can be set to send more.
pub const LARGEST_PACKET: usize = 1 << 30;
const ERROR: u8 = 0xFF;

pub trait Stream: AsyncRead + AsyncWrite + Send + Sync + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Stream for T {}

pub struct Packets {
    stream: BufReader<Box<dyn Stream>>,
    /// That of the next frame.
    sequence: u8,
}

impl Packets {
    pub fn new(stream: Box<dyn Stream>) -> Self {
        Self { stream: BufReader::with_capacity(32 << 10, stream), sequence: 0 }
    }

    /// Goes on over the stream that `wrap` makes of this one. Bytes that came early are dropped, so that none from
    /// before TLS can pass for the server's.
    pub async fn wrapped<S: Stream + 'static, F: Future<Output = io::Result<S>>>(
        self,
        wrap: impl FnOnce(Box<dyn Stream>) -> F,
    ) -> io::Result<Self> {
        Ok(Self { sequence: self.sequence, ..Self::new(Box::new(wrap(self.stream.into_inner()).await?)) })
    }

    /// An error packet becomes a failure.
    pub async fn read(&mut self) -> Result<Vec<u8>, Failure> {
        let mut packet = Vec::new();
        loop {
            let [low, middle, high, sequence] =
                self.stream.read_u32_le().await.map_err(closed)?.to_le_bytes();
            let (start, length) = (packet.len(), u32::from_le_bytes([low, middle, high, 0]) as usize);
            if start + length > LARGEST_PACKET {
                return Err(Failure::garbled());
            }
            packet.resize(start + length, 0);
            self.stream.read_exact(&mut packet[start..]).await.map_err(closed)?;
            self.sequence = sequence.wrapping_add(1);
            if length < MAX_PAYLOAD_LEN {
                return if packet.first() == Some(&ERROR) {
                    Err(Failure::of_packet(&packet))
                } else {
                    Ok(packet)
                };
            }
        }
    }

    pub async fn write(&mut self, mut packet: &[u8]) -> io::Result<()> {
        let mut frames = BytesMut::new();
        self.sequence = packet_to_chunks(self.sequence, &mut packet, &mut frames);
        self.stream.write_all(&frames).await?;
        self.stream.flush().await
    }

    pub async fn write_message(&mut self, message: &(impl MySerialize + Sync)) -> io::Result<()> {
        let mut packet = Vec::new();
        message.serialize(&mut packet);
        self.write(&packet).await
    }

    /// Starts a new exchange.
    pub async fn write_command(&mut self, command: u8, argument: &[u8]) -> io::Result<()> {
        self.sequence = 0;
        self.write(&[&[command], argument].concat()).await
    }
}

fn closed(error: io::Error) -> io::Error {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => io::Error::new(error.kind(), "the server closed the connection"),
        _ => error,
    }
}
