//! Batches in, commits out.
