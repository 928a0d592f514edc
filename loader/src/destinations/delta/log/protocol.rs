//! Which tables blobsluice may write to, and what it asks of their readers. It does no I/O.

use super::actions::Protocol;
use super::snapshot::Snapshot;

pub const DELETION_VECTORS: &str = "deletionVectors";
pub const TIMESTAMP_NTZ: &str = "timestampNtz";

/// The features of writer version 2. They bind a writer only once a table uses them.
const BASIC: [&str; 2] = ["appendOnly", "invariants"];
const KNOWN: [&str; 3] = [DELETION_VECTORS, TIMESTAMP_NTZ, "vacuumProtocolCheck"];

/// What the table demands of its writers that blobsluice does not do, if anything.
pub fn unsupported(snapshot: &Snapshot) -> Option<String> {
    let Protocol { min_reader_version, min_writer_version, writer_features, .. } = &snapshot.protocol;
    let is_unknown =
        |feature: &&String| !BASIC.contains(&feature.as_str()) && !KNOWN.contains(&feature.as_str());
    if let Some(feature) = writer_features.iter().flatten().find(is_unknown) {
        Some(format!("the writer feature `{feature}`"))
    } else if !matches!((min_reader_version, min_writer_version), (1, 1 | 2 | 7) | (3, 7)) {
        let brought_by = match min_writer_version {
            3 => " (constraints)",
            4 => " (the change data feed, or generated columns)",
            5 => " (column mapping)",
            6 => " (identity columns)",
            _ => "",
        };
        Some(format!(
            "reader version {min_reader_version} and writer version {min_writer_version}{brought_by}"
        ))
    } else if snapshot.property("delta.appendOnly").is_some_and(|value| value.eq_ignore_ascii_case("true")) {
        Some("the writer feature `delta.appendOnly`".to_owned())
    } else if !snapshot.metadata.partition_columns.is_empty() {
        Some("partitions".to_owned())
    } else {
        None
    }
}

/// The lowest protocol that has all that `old` has, and these features for readers and writers.
pub fn with_features(old: Option<&Protocol>, features: &[&str]) -> Protocol {
    let plain = Protocol { min_reader_version: 1, min_writer_version: 2, ..Protocol::default() };
    let mut protocol = old.cloned().unwrap_or(plain);
    for feature in features {
        (protocol.min_reader_version, protocol.min_writer_version) = (3, 7);
        let of_writers = protocol.writer_features.get_or_insert_with(|| BASIC.map(str::to_owned).to_vec());
        for list in [protocol.reader_features.get_or_insert_default(), of_writers] {
            if !list.iter().any(|listed| listed == feature) {
                list.push((*feature).to_owned());
            }
        }
    }
    protocol
}
