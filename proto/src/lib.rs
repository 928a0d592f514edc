//! The protobuf messages that the roles exchange, generated from `blobsluice/v1/*.proto`.

include!(concat!(env!("OUT_DIR"), "/blobsluice.v1.rs"));
