//! The queues that carry file events from scanners to decoders: NATS JetStream for a cluster, and memory for a
//! single process.

mod capacity;
mod jetstream;
mod memory;
mod nats;

pub use self::memory::MemoryQueue;
pub use self::nats::{Nats, NatsOptions};
