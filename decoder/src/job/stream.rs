//! Decodes a job's files on a blocking thread, and streams the parts to a loader.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use blobsluice_config::Pipeline;
use blobsluice_model::batch::{self, BATCH_BYTES};
use blobsluice_model::ledger::{Contents, Outcome};
use blobsluice_model::load::{LoadPart, Plan};
use blobsluice_model::table::Table;
use blobsluice_model::{Class, Fault};
use futures::{StreamExt, stream};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::{Done, Job, Stop};
use crate::item::{Action, blocking};
use crate::read::{self, Halt};

/// A load up to this size is decoded before its transaction opens.
const HELD_BYTES: usize = 8 << 20;
const HEARTBEAT: Duration = Duration::from_secs(1);

impl Job<'_> {
    /// `None` if a file does not fit the tables.
    pub(super) async fn stream(&self, plan: Plan, tables: &[Table]) -> Result<Option<Done>, Stop> {
        let (sender, mut receiver) = mpsc::channel(1);
        let producer = Producer {
            pipeline: self.decoder.pipeline.clone(),
            tables: tables.to_vec(),
            rows: self.decoder.rows_decoded.clone(),
            sender,
        };
        let actions: Vec<_> = self.items.iter().map(|item| item.action.clone()).collect();
        let decoding = blocking(move |abandoned| producer.run(&actions, abandoned));
        let loading = async {
            let (mut held, mut bytes) = (Vec::new(), 0);
            while bytes < HELD_BYTES && !matches!(held.last(), Some(LoadPart::Commit(_))) {
                let parcel: Parcel = receiver.recv().await?;
                bytes += parcel.bytes;
                held.extend(parcel.parts);
            }
            let rest = stream::unfold(receiver, async |mut receiver| {
                let parts = match tokio::time::timeout(HEARTBEAT, receiver.recv()).await {
                    Ok(parcel) => parcel?.parts,
                    Err(_) => vec![LoadPart::Heartbeat],
                };
                Some((stream::iter(parts), receiver))
            });
            Some(self.decoder.loader.load(plan, stream::iter(held).chain(rest.flatten()).boxed()).await)
        };
        let (decoded, loaded) = tokio::join!(decoding, loading);
        match (decoded?, loaded) {
            (Ok(outcomes), Some(Ok(mismatches))) => Ok(Some(Done { outcomes, mismatches })),
            (Err((_, Halt::Misfit)), _) => Ok(None),
            (Err((place, Halt::Fault(fault))), _) if fault.class == Class::BadFile => {
                Err(Stop::BadFiles(vec![(place, fault)]))
            }
            (Err((_, Halt::Fault(fault))), _) if fault != hung_up() => Err(fault.into()),
            (_, Some(Err(fault))) => Err(fault.into()),
            _ => Err(Fault::bug("a load ended with no result").into()),
        }
    }
}

fn hung_up() -> Fault {
    Fault::passing("the loader hung up")
}

/// Parts change threads together, since waking one for each small file would cost more than decoding it.
#[derive(Default)]
struct Parcel {
    parts: Vec<LoadPart>,
    bytes: usize,
}

impl Parcel {
    /// Whether it is now due.
    fn add(&mut self, part: LoadPart) -> bool {
        self.bytes += match &part {
            LoadPart::Rows(batch) => batch::byte_size(batch),
            LoadPart::Rejects(rejects) => rejects.rows.iter().map(|row| 100 + row.raw.len()).sum(),
            LoadPart::Heartbeat | LoadPart::Commit(_) => 0,
        };
        let is_due = self.bytes >= BATCH_BYTES / 2 || matches!(part, LoadPart::Commit(_));
        self.parts.push(part);
        is_due
    }
}

struct Producer {
    pipeline: Arc<Pipeline>,
    tables: Vec<Table>,
    rows: Arc<AtomicU64>,
    sender: mpsc::Sender<Parcel>,
}

impl Producer {
    /// Fails with the place of the file at which it stopped.
    fn run(self, actions: &[Action], abandoned: &CancellationToken) -> Result<Vec<Outcome>, (usize, Halt)> {
        let mut parcel = Parcel::default();
        let mut emit = |part| {
            if let LoadPart::Rows(batch) = &part {
                self.rows.fetch_add(batch::row_count(batch) as u64, Ordering::Relaxed);
            }
            if parcel.add(part) {
                self.sender.blocking_send(std::mem::take(&mut parcel)).map_err(|_| hung_up())?;
            }
            Ok::<_, Fault>(())
        };
        let mut outcome = |place: usize, action: &Action| match action {
            Action::Record { outcome, .. } => Ok(outcome.clone()),
            Action::Leave | Action::Defer => {
                Err(Fault::bug("a load has a file that it does not write").into())
            }
            Action::Read(reading) => reading.source.read(&self.pipeline, abandoned, |file| {
                let mut decoded =
                    read::decode(file, place as u32, &self.tables, reading.survey.as_deref(), &mut emit)?;
                decoded.warn_if_emptied(&reading.fed_before);
                let contents = Contents {
                    hash: file.input.content_hash()?,
                    size: file.input.size(),
                    row_version: reading.rows.row_version.clone(),
                    fed: decoded.fed,
                    rows_rejected: decoded.rows_rejected,
                    rows_skipped: decoded.rows_skipped,
                    warnings: decoded.warnings,
                };
                Ok(Outcome::Loaded { version: reading.rows.version.clone(), contents })
            }),
        };
        let outcomes = actions
            .iter()
            .enumerate()
            .map(|(place, action)| outcome(place, action).map_err(|halt| (place, halt)));
        let outcomes = outcomes.collect::<Result<Vec<_>, _>>()?;
        emit(LoadPart::Commit(outcomes.clone())).map_err(|fault| (0, fault.into()))?;
        Ok(outcomes)
    }
}
