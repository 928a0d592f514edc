//! The ledger's columns that hold JSON, and the fault for any stored value that cannot be read.

use blobsluice_model::{Fault, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::sql::Datum;

pub fn to_json(value: &impl Serialize) -> Result<Datum> {
    serde_json::to_string(value).map(Datum::Text).map_err(Fault::bug)
}

pub fn from_json<T: DeserializeOwned>(text: &str) -> Result<T> {
    serde_json::from_str(text).map_err(unreadable)
}

pub fn unreadable(error: impl std::fmt::Display) -> Fault {
    Fault::needs_person(
        format!("the ledger holds something that blobsluice did not write: {error}"),
        "undo that change",
    )
}
