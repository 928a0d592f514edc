//! The protobuf messages that the roles exchange, generated from `blobsluice/v1/*.proto`.

#![allow(clippy::large_enum_variant, reason = "the shapes are the generator's")]

include!(concat!(env!("OUT_DIR"), "/blobsluice.v1.rs"));
