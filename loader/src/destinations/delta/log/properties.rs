//! The properties by which a table says whose it is, and what its columns mean. It does no I/O.

use blobsluice_model::table::Table;
use blobsluice_model::{Fault, Result};

use super::actions::Properties;
use super::snapshot::Snapshot;
use crate::destinations::delta::options::Options;
use crate::transactional::TableRecord;

/// The version of these properties and of the outbox's changes.
pub const LAKE_FORMAT: u64 = 1;

const FORMAT: &str = "blobsluice.format";
const MARKER: &str = "blobsluice.marker";
const PIPELINE: &str = "blobsluice.pipeline";
const TABLE: &str = "blobsluice.table";

pub fn marker(snapshot: &Snapshot) -> Option<&str> {
    snapshot.property(MARKER)
}

/// The table's record as of this version, unless the table is another writer's.
pub fn record(snapshot: &Snapshot) -> Result<Option<TableRecord>> {
    let Some(format) = snapshot.property(FORMAT).and_then(|format| format.parse().ok()) else {
        return Ok(None);
    };
    require_known_format(format)?;
    let table = snapshot.property(TABLE).and_then(|table| serde_json::from_str::<Table>(table).ok());
    Ok(table.zip(snapshot.property(PIPELINE)).map(|(table, pipeline)| TableRecord {
        pipeline: pipeline.to_owned(),
        table,
        marker: marker(snapshot).map(str::to_owned),
    }))
}

pub fn require_known_format(format: u64) -> Result<()> {
    if format > LAKE_FORMAT {
        let cause =
            format!("a Delta table has format {format}, and this release knows formats up to {LAKE_FORMAT}");
        return Err(Fault::needs_person(cause, "upgrade blobsluice"));
    }
    Ok(())
}

/// Sets blobsluice's properties, and leaves all others.
pub fn set(properties: &mut Properties, record: &TableRecord, options: &Options) -> Result<()> {
    let mut set = |name: &str, value: String| properties.insert(name.to_owned(), Some(value));
    set(FORMAT, LAKE_FORMAT.to_string());
    set(MARKER, record.required_marker()?.to_owned());
    set(PIPELINE, record.pipeline.clone());
    set(TABLE, serde_json::to_string(&record.table).map_err(Fault::bug)?);
    // Another program's VACUUM goes by this.
    set("delta.deletedFileRetentionDuration", format!("interval {} seconds", options.retention.as_secs()));
    if options.deletion_vectors {
        set("delta.enableDeletionVectors", "true".to_owned());
    }
    Ok(())
}
