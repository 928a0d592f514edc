//! The queue of file-change events.
