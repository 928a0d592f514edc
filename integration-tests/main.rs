//! Every test that needs the binary or a real server. `scripts/test` installs the servers and runs these.
#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

#[macro_use]
pub mod harness;

mod harness_checks;
