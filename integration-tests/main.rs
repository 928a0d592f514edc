//! Every test that needs the binary or a real server. `scripts/test` installs the servers and runs these.
#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

#[macro_use]
pub mod harness;

mod advice;
mod api;
mod azure;
mod cluster;
mod commands;
mod conformance;
mod console;
mod coordinators;
mod crashes;
mod datasets;
mod day_two;
mod delta;
mod destinations;
#[cfg(feature = "event-hubs")]
mod event_hubs;
mod fairness;
mod faults;
mod harness_checks;
mod init;
mod mysql;
mod outages;
mod pages;
mod postgres;
mod prefixes;
mod probes;
mod recipes;
mod redis;
mod repairs;
mod rotation;
mod rules;
mod s3;
mod shaping;
mod sign_in;
mod sources;
mod tls;
mod triggers;
mod unreadable;
mod values;
mod verify;
