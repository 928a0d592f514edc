//! Classic checkpoints: the actions of a snapshot, as Parquet.

use std::error::Error;
use std::sync::Arc;

use arrow_schema::{DataType, Field, Schema};
use blobsluice_model::{Fault, Result};
use bytes::Bytes;
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::arrow::{ArrowWriter, ProjectionMask};
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use serde::{Deserialize, Serialize};
use tokio::task::block_in_place;

use super::actions::{self, Action, Remove};
use super::names::{LAST_CHECKPOINT, checkpoint_paths};
use super::snapshot::Snapshot;
use crate::destinations::delta::folder::Folder;

/// In versions.
const INTERVAL: u64 = 20;
const ACTIONS_PER_BATCH: usize = 1024;

/// What `_last_checkpoint` says. It is only a hint, and may be old or missing.
#[derive(Serialize, Deserialize)]
pub struct Hint {
    pub version: u64,
    /// How many actions the checkpoint has.
    #[serde(default)]
    size: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parts: Option<u32>,
}

pub async fn last(folder: &Folder) -> Result<Option<Hint>> {
    let hint = folder.lake.get(&folder.path(LAST_CHECKPOINT)).await?;
    Ok(hint.and_then(|hint| serde_json::from_slice(&hint).ok()))
}

/// `None` if one of its files is missing.
pub async fn read(folder: &Folder, version: u64, parts: Option<u32>) -> Result<Option<Snapshot>> {
    let mut snapshot = Snapshot { version, checkpointed: version, ..Snapshot::default() };
    for path in checkpoint_paths(version, parts) {
        let Some(file) = folder.lake.get(&folder.path(&path)).await? else { return Ok(None) };
        block_in_place(|| decode(file, &mut snapshot))
            .map_err(|error| folder.damaged(format!("{path}: {error}")))?;
    }
    Ok(Some(snapshot))
}

/// Writes a checkpoint if enough versions have come since anyone's last, and forgets expired tombstones.
pub async fn write_if_due(folder: &Folder, snapshot: &mut Snapshot) -> Result<()> {
    if snapshot.version < snapshot.checkpointed + INTERVAL {
        return Ok(());
    }
    let cutoff = actions::now().saturating_sub_unsigned(folder.options.orphan_age().as_millis() as u64);
    snapshot.tombstones.retain(|_, remove| remove.deletion_timestamp.is_some_and(|at| at > cutoff));
    if let Some(hint) = last(folder).await?.filter(|hint| snapshot.version < hint.version + INTERVAL) {
        snapshot.checkpointed = hint.version;
        return Ok(());
    }
    let file = Bytes::from(block_in_place(|| encode(snapshot)).map_err(Fault::bug)?);
    for path in checkpoint_paths(snapshot.version, None) {
        folder.lake.put_if_absent(&folder.path(&path), file.clone()).await?;
    }
    let size = 2 + snapshot.txns.len() + snapshot.files.len() + snapshot.tombstones.len();
    let hint = Hint { version: snapshot.version, size: size as u64, parts: None };
    let hint = serde_json::to_vec(&hint).map_err(Fault::bug)?;
    folder.lake.put(&folder.path(LAST_CHECKPOINT), hint.into()).await?;
    snapshot.checkpointed = snapshot.version;
    Ok(())
}

fn decode(file: Bytes, snapshot: &mut Snapshot) -> Result<(), Box<dyn Error>> {
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let builder = ParquetRecordBatchReaderBuilder::try_new_with_options(file, options)?;
    let ours = schema();
    // Other writers add typed copies of the statistics, which can have any type.
    let is_wanted = |path: &[String]| {
        ours.field_with_name(&path[0]).is_ok() && !path.get(1).is_some_and(|name| name.ends_with("_parsed"))
    };
    let columns = builder.parquet_schema().columns().iter().enumerate();
    let wanted = columns.filter(|(_, column)| is_wanted(column.path().parts())).map(|(position, _)| position);
    let projection = ProjectionMask::leaves(builder.parquet_schema(), wanted);
    for batch in builder.with_projection(projection).with_batch_size(ACTIONS_PER_BATCH).build()? {
        let mut lines = arrow_json::LineDelimitedWriter::new(Vec::new());
        lines.write(&batch?)?;
        lines.finish()?;
        actions::from_lines(&lines.into_inner())?.into_iter().for_each(|action| snapshot.apply(action));
    }
    Ok(())
}

fn encode(snapshot: &Snapshot) -> Result<Vec<u8>, Box<dyn Error>> {
    let head = [
        Action { protocol: Some(snapshot.protocol.clone()), ..Action::default() },
        Action { meta_data: Some(snapshot.metadata.clone()), ..Action::default() },
    ];
    let txns = snapshot.txns.values().map(|txn| Action { txn: Some(txn.clone()), ..Action::default() });
    let adds = snapshot.files.values().map(|file| Action::add(file, false));
    let removes = snapshot.tombstones.values().map(|remove| Action {
        remove: Some(Remove { data_change: false, ..Remove::clone(remove) }),
        ..Action::default()
    });
    let mut all = head.into_iter().chain(txns).chain(adds).chain(removes);

    let schema = Arc::new(schema());
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let mut writer = ArrowWriter::try_new(Vec::new(), schema.clone(), Some(properties))?;
    let mut decoder = arrow_json::ReaderBuilder::new(schema).build_decoder()?;
    loop {
        decoder.serialize(&all.by_ref().take(ACTIONS_PER_BATCH).collect::<Vec<_>>())?;
        let Some(batch) = decoder.flush()? else { return Ok(writer.into_inner()?) };
        writer.write(&batch)?;
    }
}

fn schema() -> Schema {
    let plain = |kind: DataType| move |name: &str| Field::new(name, kind.clone(), true);
    let (text, long) = (plain(DataType::Utf8), plain(DataType::Int64));
    let (int, flag) = (plain(DataType::Int32), plain(DataType::Boolean));
    let list = |name: &str| Field::new_list(name, text("element"), true);
    let map = |name: &str| {
        Field::new_map(name, "key_value", text("key").with_nullable(false), text("value"), false, true)
    };
    let group = |name: &str, fields: Vec<Field>| Field::new_struct(name, fields, true);
    let vector = group(
        "deletionVector",
        vec![
            text("storageType"),
            text("pathOrInlineDv"),
            int("offset"),
            int("sizeInBytes"),
            long("cardinality"),
        ],
    );
    let file = |more: Vec<Field>| {
        [vec![text("path"), map("partitionValues"), long("size"), flag("dataChange"), vector.clone()], more]
            .concat()
    };
    let metadata = vec![
        text("id"),
        text("name"),
        text("description"),
        group("format", vec![text("provider"), map("options")]),
        text("schemaString"),
        list("partitionColumns"),
        map("configuration"),
        long("createdTime"),
    ];
    Schema::new(vec![
        group(
            "protocol",
            vec![
                int("minReaderVersion"),
                int("minWriterVersion"),
                list("readerFeatures"),
                list("writerFeatures"),
            ],
        ),
        group("metaData", metadata),
        group("txn", vec![text("appId"), long("version"), long("lastUpdated")]),
        group("add", file(vec![long("modificationTime"), text("stats"), map("tags")])),
        group("remove", file(vec![long("deletionTimestamp"), flag("extendedFileMetadata")])),
    ])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::destinations::delta::log::actions::{Add, Txn};

    #[test]
    fn a_snapshot_of_many_files_comes_back_whole() {
        let mut snapshot = Snapshot::default();
        snapshot.metadata.configuration.insert("a".to_owned(), Some("b".to_owned()));
        let txn = Txn { app_id: "marker".to_owned(), version: 7, last_updated: Some(1) };
        snapshot.apply(Action { txn: Some(txn), ..Action::default() });
        for number in 0..3000 {
            let file = Add { path: format!("{number}.parquet"), size: number, ..Add::default() };
            snapshot.apply(if number % 3 == 0 {
                Action::remove(&file, true)
            } else {
                Action::add(&file, true)
            });
        }
        let mut read = Snapshot::default();
        decode(encode(&snapshot).expect("encodes").into(), &mut read).expect("decodes");
        assert_eq!((read.files.len(), read.tombstones.len(), read.published("marker")), (2000, 1000, 7));
        assert_eq!((read.files["2999.parquet"].size, read.metadata), (2999, snapshot.metadata));
    }
}
