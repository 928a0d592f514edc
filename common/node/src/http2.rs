//! The HTTP/2 settings of connections between nodes.

use std::time::Duration;

/// The most bytes that one load may have in flight.
pub const STREAM_WINDOW: u32 = 2 << 20;
/// The most bytes in flight on a connection. It is so large that it is never reached: otherwise loads that wait for
/// a lock could use it up, and stall the load that holds the lock.
pub const CONNECTION_WINDOW: u32 = 1 << 30;
pub const LARGEST_FRAME: u32 = 1 << 20;
/// Pings detect a peer that is frozen, and has not closed its connection.
pub const PING_INTERVAL: Duration = Duration::from_secs(2);
pub const PING_TIMEOUT: Duration = Duration::from_secs(6);
