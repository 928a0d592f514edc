//! A connection that has signed in. Dropping it closes the socket, and the server then rolls back.

use futures::FutureExt;
use mysql_common::constants::{ColumnType, Command};
use mysql_common::io::ParseBuf;
use mysql_common::packets::Column;

use super::failure::Failure;
use super::packets::Packets;
use crate::sql::{Datum, Row};

const OK: u8 = 0x00;
/// Stands for NULL in a row, and at the start of a reply asks for the data of a LOAD DATA LOCAL.
const NULL_OR_DATA_REQUEST: u8 = 0xFB;
const END: u8 = 0xFE;

#[derive(Default)]
pub struct Reply {
    pub rows: Vec<Row>,
    pub affected_rows: u64,
    pub warnings: u16,
}

pub struct Link {
    packets: Packets,
    /// Whether the server is waiting for a command.
    is_between_commands: bool,
}

impl Link {
    pub(super) fn new(packets: Packets) -> Self {
        Self { packets, is_between_commands: true }
    }

    pub fn is_between_commands(&self) -> bool {
        self.is_between_commands
    }

    pub async fn query(&mut self, sql: &[u8]) -> Result<Reply, Failure> {
        self.send(sql).await?;
        self.receive().await
    }

    /// Rolls back, frees named locks, drops temporary tables and forgets the session's variables.
    pub async fn reset(&mut self) -> Result<(), Failure> {
        self.command(Command::COM_RESET_CONNECTION, &[]).await?;
        self.receive().await.map(drop)
    }

    /// [`Self::receive`] must come next.
    pub async fn send(&mut self, sql: &[u8]) -> Result<(), Failure> {
        self.command(Command::COM_QUERY, sql).await
    }

    pub async fn receive(&mut self) -> Result<Reply, Failure> {
        let reply = self.read_reply().await;
        self.is_between_commands = matches!(reply, Ok(_) | Err(Failure::Refused(_)));
        reply
    }

    /// Sends a LOAD DATA LOCAL, whose data then comes from [`Self::send_data`]. The name of the file that the server
    /// asks for is never looked at.
    pub async fn start_data(&mut self, sql: &[u8]) -> Result<(), Failure> {
        self.send(sql).await?;
        match self.packets.read().await {
            Ok(packet) if packet.first() == Some(&NULL_OR_DATA_REQUEST) => Ok(()),
            Ok(_) => Err(Failure::garbled()),
            Err(failure) => {
                self.is_between_commands = matches!(failure, Failure::Refused(_));
                Err(failure)
            }
        }
    }

    /// Empty data is the end, and [`Self::receive`] must follow it.
    pub async fn send_data(&mut self, data: &[u8]) -> Result<(), Failure> {
        Ok(self.packets.write(data).await?)
    }

    async fn command(&mut self, command: Command, argument: &[u8]) -> Result<(), Failure> {
        self.is_between_commands = false;
        Ok(self.packets.write_command(command as u8, argument).await?)
    }

    async fn read_reply(&mut self) -> Result<Reply, Failure> {
        let first = self.packets.read().await?;
        let count = match first.split_first() {
            Some((&OK, rest)) => return read_ok(ParseBuf(rest)).ok_or_else(Failure::garbled),
            Some((&NULL_OR_DATA_REQUEST, _)) => {
                let cause = "the server asked for a local file".to_owned();
                return Err(Failure::Unfit { cause, remedy: "check that the URL names the right server" });
            }
            _ => ParseBuf(&first).checked_eat_lenenc_int().ok_or_else(Failure::garbled)?,
        };
        let mut are_numbers = Vec::new();
        for _ in 0..count {
            let column: Column = ParseBuf(&self.packets.read().await?).parse(())?;
            are_numbers.push(is_whole_number(&column));
        }
        read_end(&self.packets.read().await?).ok_or_else(Failure::garbled)?;
        let mut rows = Vec::new();
        loop {
            let packet = self.packets.read().await?;
            if let Some(warnings) = read_end(&packet) {
                return Ok(Reply { rows, affected_rows: 0, warnings });
            }
            rows.push(read_row(ParseBuf(&packet), &are_numbers).ok_or_else(Failure::garbled)?);
        }
    }
}

impl Drop for Link {
    /// Signs off if that needs no wait, or the server would log an aborted connection.
    fn drop(&mut self) {
        if self.is_between_commands {
            let _ = self.command(Command::COM_QUIT, &[]).now_or_never();
        }
    }
}

fn read_ok(mut packet: ParseBuf<'_>) -> Option<Reply> {
    let affected_rows = packet.checked_eat_lenenc_int()?;
    let (_last_id, _status) = (packet.checked_eat_lenenc_int()?, packet.checked_eat_u16_le()?);
    Some(Reply { rows: Vec::new(), affected_rows, warnings: packet.checked_eat_u16_le()? })
}

/// The number of warnings, if the packet ends a list of columns or rows.
fn read_end(packet: &[u8]) -> Option<u16> {
    if let [END, low, high, _, _] = *packet { Some(u16::from_le_bytes([low, high])) } else { None }
}

fn is_whole_number(column: &Column) -> bool {
    let kind = column.column_type();
    kind.is_numeric_type() || kind == ColumnType::MYSQL_TYPE_NEWDECIMAL
}

fn read_row(mut packet: ParseBuf<'_>, are_numbers: &[bool]) -> Option<Row> {
    let mut values = Vec::with_capacity(are_numbers.len());
    for &is_number in are_numbers {
        if packet.0.first() == Some(&NULL_OR_DATA_REQUEST) {
            packet.skip(1);
            values.push(Datum::Null);
            continue;
        }
        let text = String::from_utf8_lossy(packet.checked_eat_lenenc_str()?);
        values.push(if is_number {
            Datum::Number(text.parse().ok()?)
        } else {
            Datum::Text(text.into_owned())
        });
    }
    Some(Row::new(values))
}
