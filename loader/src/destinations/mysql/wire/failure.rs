//! The ways in which a request can fail.

use std::io;

use mysql_common::constants::CapabilityFlags;
use mysql_common::io::ParseBuf;
use mysql_common::packets::ErrPacket;

#[derive(Debug)]
pub enum Failure {
    /// The connection can still be used, unless the server has closed it.
    Refused(Refusal),
    Io(io::Error),
    /// The server wants something that this client cannot or will not do.
    Unfit {
        cause: String,
        remedy: &'static str,
    },
}

/// A server's error or warning.
#[derive(Clone, Debug)]
pub struct Refusal {
    pub code: u16,
    /// The SQLSTATE, which a warning lacks.
    pub state: String,
    pub message: String,
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl Failure {
    /// From a packet that starts with 0xFF.
    pub fn of_packet(packet: &[u8]) -> Self {
        // An error that comes in place of the greeting has no SQLSTATE.
        let has_state = packet.get(3) == Some(&b'#');
        let capabilities =
            if has_state { CapabilityFlags::CLIENT_PROTOCOL_41 } else { CapabilityFlags::empty() };
        match ParseBuf(packet).parse(capabilities) {
            Ok(ErrPacket::Error(error)) => Self::Refused(Refusal {
                code: error.error_code(),
                state: error.sql_state_ref().map(|state| state.as_str().into_owned()).unwrap_or_default(),
                message: error.message_str().into_owned(),
            }),
            _ => Self::garbled(),
        }
    }

    pub fn garbled() -> Self {
        Self::Io(io::Error::new(io::ErrorKind::InvalidData, "the answer is not in MySQL's protocol"))
    }
}
