//! The queues that carry file-change events from scanners to decoders.

mod memory;

pub use self::memory::MemoryQueue;
