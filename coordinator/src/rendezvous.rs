//! Assigns a shard to a scanner by rendezvous hashing. When a scanner joins or leaves, only its own shards move.

use blobsluice_model::digest::digest;
use blobsluice_model::file::Shard;

pub fn holder<'a>(pipeline: &str, shard: &Shard, scanners: &[&'a str]) -> Option<&'a str> {
    scanners
        .iter()
        .copied()
        .max_by_key(|scanner| digest([pipeline, &shard.source, &shard.container, scanner]))
}
