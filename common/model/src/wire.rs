//! Between the model's types and their protobuf messages.

use blobsluice_proto::{self as proto, Nothing, group, part, planned_file, planned_table};
use chrono::{DateTime, Utc};

use crate::alert::{Alert, AlertEvent, AlertItem, Late};
use crate::event::{FileChange, FileEvent};
use crate::fault::{Class, Fault, Result};
use crate::file::{FileId, FileVersion, Labels, ObjectName, Shard};
use crate::journal::RejectQuery;
use crate::ledger::{Contents, FileStatus, LedgerEntry, Outcome, Progress, TableRows};
use crate::load::*;
use crate::report::{Audit, Comparison, Difference, HistoryEntry, Journal, RejectReport};
use crate::sources::FileMove;
use crate::table::{Capacity, Column, Demand, Field, Layout, Needs, Table, TableKey, TableName};
use crate::types::ColumnType;

pub trait Wire<M>: Sized {
    fn pack(self) -> M;
    fn unpack(message: M) -> Result<Self>;
}

fn unknown() -> Fault {
    Fault::needs_person(
        "another node sent something that this release does not know",
        "run one release on all nodes",
    )
}

macro_rules! wire {
    ($kind:ty => $message:ty, |$own:pat_param| $pack:expr, |$sent:pat_param| $unpack:expr) => {
        impl Wire<$message> for $kind {
            fn pack(self) -> $message {
                let $own = self;
                $pack
            }

            fn unpack($sent: $message) -> Result<Self> {
                Ok($unpack)
            }
        }
    };
}

/// Declares the conversions of a message, both on its own and as a required or optional field of another.
macro_rules! message {
    ($kind:ty => $message:ty, $($conversions:tt)*) => {
        wire!($kind => $message, $($conversions)*);
        wire!($kind => Option<$message>, |own| Some(own.pack()), |sent| Self::unpack(sent.ok_or_else(unknown)?)?);
        wire!(Option<$kind> => Option<$message>, |own| own.map(Wire::pack), |sent| sent.map(Wire::unpack).transpose()?);
    };
}

/// For a struct whose message has the same fields.
macro_rules! alike {
    ($($kind:ident => $message:ident { $($field:ident),* })*) => {$(
        message!($kind => proto::$message,
            |own| proto::$message { $($field: own.$field.pack()),* },
            |sent| Self { $($field: Wire::unpack(sent.$field)?),* });
    )*};
}

macro_rules! scalars {
    ($($same:ty),*; $($named:ty),*) => {
        $(wire!($same => $same, |own| own, |sent| sent);)*
        $(wire!($named => String, |own| own.to_string(), |sent| sent.parse().map_err(|_| unknown())?);)*
    };
}

scalars!(bool, u32, u64, String, Option<String>, Option<u64>; AlertEvent, Capacity, Class, ColumnType, Demand, FileStatus);
wire!(Option<FileStatus> => Option<String>, |own| own.map(Wire::pack), |sent| sent.map(Wire::unpack).transpose()?);
wire!(usize => u64, |own| own as u64, |sent| sent as usize);
wire!(DateTime<Utc> => i64, |own| own.timestamp_micros(), |sent| Self::from_timestamp_micros(sent).ok_or_else(unknown)?);

wire!(Option<DateTime<Utc>> => Option<i64>, |own| own.map(Wire::pack), |sent| sent.map(Wire::unpack).transpose()?);

impl<M, T: Wire<M>> Wire<Vec<M>> for Vec<T> {
    fn pack(self) -> Vec<M> {
        self.into_iter().map(T::pack).collect()
    }

    fn unpack(messages: Vec<M>) -> Result<Self> {
        messages.into_iter().map(T::unpack).collect()
    }
}

alike! {
    Shard => Shard { source, container }
    ObjectName => ObjectName { name, version_id }
    FileChange => FileChange { object, size, write }
    FileEvent => FileChanges { shard, files }
    Fault => Fault { class, cause, remedy, member, line, key }
    FileId => FileId { path, version_id }
    FileVersion => FileVersion { etag, modified_at, size, labels }
    TableRows => Fed { table, member, rows }
    Contents => Contents { hash, size, row_version, fed, rows_rejected, rows_skipped, warnings, withheld, progress, missed_among, is_marked, is_alerted }
    Progress => Progress { bytes, next_line, is_resumable, is_waiting }
    LedgerEntry => LedgerEntry { revision, status, version, fingerprint, failure, contents }
    TableKey => TableKey { schema, name, origin, dataset }
    TableName => TableName { schema, name }
    Layout => Layout { key, order_by, single_file, version, metadata, tags, rescued, deleted_at }
    Column => TableColumn { name, source, kind, takes_floats }
    Table => Table { key, name, revision, layout, columns, capacity }
    Field => Field { name, kind, demand, beyond_float }
    Needs => Needs { key, layout, headers }
    Reshaped => Reshaped { table, warnings }
    MatchedFile => Seen { file, version, fingerprint }
    PendingFile => Changed { position, write, status }
    Write => Write { file, id }
    Lease => Lease { holder, writes }
    Labels => Labels { metadata, tags }
    NewRows => NewRows { version, row_version, labels, replace, appends }
    PlannedTable => PlannedTable { id, revision, treatment }
    PlannedFile => PlannedFile { write, revision, fingerprint, dataset, change }
    Plan => Plan { settings, tables, files, guard, force, streams }
    Reject => Reject { line, reason, raw }
    Rejects => Rejects { file, member, rows }
    FileQuery => FileQuery { group, after, limit, status, containing }
    Tally => Tally { file, row_version, rows }
    Difference => Difference { file, difference }
    Comparison => Comparison { differences, not_checked, more_differences, more_not_checked }
    Audit => AuditReply { rows, filled_tables, comparison }
    HistoryEntry => Happening { at, text, table }
    RejectReport => RejectReport { file, row }
    Journal => Journal { history, rejects }
    RejectQuery => RejectQuery { file, containing, skip, limit }
    Vetting => Vetting { changes, faults }
    Outline => Outline { changes, warnings }
    FileMove => FileMove { from, to }
    PropertySwap => PropertySwap { name, expected, value, alerts }
    Alert => Alert { event, items, more }
    AlertItem => AlertItem { subject, is_file, detail }
    Late => Late { rule, column, value, newest, every }
}

wire!((u64, Alert) => proto::NumberedAlert,
    |(number, alert)| proto::NumberedAlert { number, alert: alert.pack() },
    |sent| (sent.number, Wire::unpack(sent.alert)?));

wire!((Shard, Vec<String>) => proto::ShardPrefixes,
    |(shard, prefixes)| proto::ShardPrefixes { shard: shard.pack(), prefixes },
    |sent| (Wire::unpack(sent.shard)?, sent.prefixes));

wire!(Vec<Field> => proto::Header, |own| proto::Header { fields: own.pack() }, |sent| Wire::unpack(sent.fields)?);

wire!((FileId, LedgerEntry) => proto::LedgerFile,
    |(file, entry)| proto::LedgerFile { file: file.pack(), entry: entry.pack() },
    |sent| (Wire::unpack(sent.file)?, Wire::unpack(sent.entry)?));

message!((Group, u64) => proto::Guard,
    |(group, sum_of_revisions)| proto::Guard { group: group.pack(), sum_of_revisions },
    |sent| (Wire::unpack(sent.group)?, sent.sum_of_revisions));

message!(Group => proto::Group,
|own| proto::Group { group: Some(match own {
    Self::Under(prefix) => group::Group::Under(prefix),
    Self::Folder(prefix) => group::Group::Folder(prefix),
    Self::Dataset(id) => group::Group::Dataset(id),
    Self::Feeding(id) => group::Group::Feeding(id),
    Self::FeedingUnder { table, prefix } => group::Group::FeedingUnder(proto::FeedingUnder { table, prefix }),
}) },
|sent| match sent.group.ok_or_else(unknown)? {
    group::Group::Under(prefix) => Self::Under(prefix),
    group::Group::Folder(prefix) => Self::Folder(prefix),
    group::Group::Dataset(id) => Self::Dataset(id),
    group::Group::Feeding(id) => Self::Feeding(id),
    group::Group::FeedingUnder(proto::FeedingUnder { table, prefix }) => Self::FeedingUnder { table, prefix },
});

wire!(Claimed => proto::Claimed,
|own| match own {
    Self::Granted(entry) => proto::Claimed { granted: (*entry).pack(), done: false },
    other => proto::Claimed { granted: None, done: other == Self::Done },
},
|sent| match sent.granted {
    Some(entry) => Self::Granted(Box::new(Wire::unpack(entry)?)),
    None => if sent.done { Self::Done } else { Self::Busy },
});

wire!(TableQuery => proto::TablesRequest,
    |own| match own {
        Self::All => proto::TablesRequest { all: true, ids: Vec::new() },
        Self::Ids(ids) => proto::TablesRequest { all: false, ids },
    },
    |sent| if sent.all { Self::All } else { Self::Ids(sent.ids) });

message!(WriteMode => planned_table::Treatment,
|own| match own {
    Self::Update => planned_table::Treatment::Update(Nothing {}),
    Self::Refill => planned_table::Treatment::Refill(Nothing {}),
    Self::Rebuild(table) => planned_table::Treatment::Rebuild((*table).pack()),
    Self::Compare => planned_table::Treatment::Compare(Nothing {}),
},
|sent| match sent {
    planned_table::Treatment::Update(_) => Self::Update,
    planned_table::Treatment::Refill(_) => Self::Refill,
    planned_table::Treatment::Rebuild(table) => Self::Rebuild(Box::new(Wire::unpack(table)?)),
    planned_table::Treatment::Compare(_) => Self::Compare,
});

message!(RowAction => planned_file::Change,
|own| match own {
    Self::Keep => planned_file::Change::Keep(Nothing {}),
    Self::Write(rows) => planned_file::Change::Rows((*rows).pack()),
    Self::Purge => planned_file::Change::Purge(Nothing {}),
    Self::Mark => planned_file::Change::Mark(Nothing {}),
},
|sent| match sent {
    planned_file::Change::Keep(_) => Self::Keep,
    planned_file::Change::Rows(rows) => Self::Write(Box::new(Wire::unpack(rows)?)),
    planned_file::Change::Purge(_) => Self::Purge,
    planned_file::Change::Mark(_) => Self::Mark,
});

wire!(Outcome => proto::Outcome,
|own| {
    let among = if let Self::Missed { among, .. } = own { among } else { 0 };
    let (kind, version, contents, fault) = match own {
        Self::Loaded { version, contents } => ("loaded", Some(version), Some(contents), None),
        Self::Unchanged { version } => ("unchanged", Some(version), None, None),
        Self::Absent => ("absent", None, None, None),
        Self::Missed { fault, .. } => ("missed", None, None, Some(fault)),
        Self::Failed { version, fault } => ("failed", Some(version), None, Some(fault)),
        Self::Held { version, fault } => ("held", Some(version), None, Some(fault)),
        Self::Superseded => ("superseded", None, None, None),
        Self::Skipped { version } => ("skipped", Some(version), None, None),
        Self::Requeued => ("requeued", None, None, None),
    };
    proto::Outcome { kind: kind.to_owned(), version: version.pack(), contents: contents.pack(), fault: fault.pack(), among }
},
|sent| match (sent.kind.as_str(), FileVersion::unpack(sent.version)) {
    ("loaded", Ok(version)) => Self::Loaded { version, contents: Wire::unpack(sent.contents)? },
    ("unchanged", Ok(version)) => Self::Unchanged { version },
    ("absent", _) => Self::Absent,
    ("missed", _) => Self::Missed { among: sent.among, fault: Wire::unpack(sent.fault)? },
    ("failed", Ok(version)) => Self::Failed { version, fault: Wire::unpack(sent.fault)? },
    ("held", Ok(version)) => Self::Held { version, fault: Wire::unpack(sent.fault)? },
    ("superseded", _) => Self::Superseded,
    ("skipped", Ok(version)) => Self::Skipped { version },
    ("requeued", _) => Self::Requeued,
    _ => return Err(unknown()),
});

wire!(LoadPart => proto::Part,
|own| proto::Part { part: Some(match own {
    Self::Rows(batch) => part::Part::Rows(batch),
    Self::Rejects(rejects) => part::Part::Rejects(rejects.pack()),
    Self::Heartbeat => part::Part::Heartbeat(Nothing {}),
    Self::NextPage { outcomes, files } => part::Part::NextPage(proto::NextPage { outcomes: outcomes.pack(), files: files.pack() }),
    Self::Commit(outcomes) => part::Part::Commit(proto::Commit { outcomes: outcomes.pack() }),
}) },
|sent| match sent.part {
    Some(part::Part::Rows(batch)) => Self::Rows(batch),
    Some(part::Part::Rejects(rejects)) => Self::Rejects(Wire::unpack(rejects)?),
    Some(part::Part::Heartbeat(_)) => Self::Heartbeat,
    Some(part::Part::NextPage(page)) => Self::NextPage { outcomes: Wire::unpack(page.outcomes)?, files: Wire::unpack(page.files)? },
    Some(part::Part::Commit(commit)) => Self::Commit(Wire::unpack(commit.outcomes)?),
    Some(part::Part::Plan(_)) | None => return Err(unknown()),
});
