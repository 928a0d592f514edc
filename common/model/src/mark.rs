//! Changes the status of files without reading them, through the same compare-and-set as a load.

use futures::{StreamExt, stream};

use crate::event::EVENT_FILES;
use crate::file::FileId;
use crate::ledger::{LedgerEntry, Outcome};
use crate::load::{Change, Claimed, Lease, Loader, Part, Plan, PlannedFile, Write};
use crate::{Class, Result};

pub struct Marked {
    pub file: FileId,
    pub fingerprint: String,
    pub dataset: String,
    pub outcome: Outcome,
}

/// Gives each file its outcome, if `applies` to its entry at that moment. Returns how many it changed.
pub async fn mark(
    loader: &dyn Loader,
    settings: &str,
    files: &[Marked],
    applies: impl Fn(&LedgerEntry) -> bool,
) -> Result<u64> {
    let mut changed = 0;
    for files in files.chunks(EVENT_FILES) {
        let writes = files.iter().map(|marked| Write { file: marked.file.clone(), id: String::new() });
        let lease = Lease { holder: String::new(), writes: writes.collect() };
        loop {
            let (mut plan, mut outcomes) =
                (Plan { settings: settings.to_owned(), ..Plan::default() }, Vec::new());
            for ((marked, write), claimed) in files.iter().zip(&lease.writes).zip(loader.claim(&lease).await?)
            {
                if let Claimed::Granted(entry) = claimed
                    && applies(&entry)
                {
                    let (write, fingerprint, dataset) =
                        (write.clone(), marked.fingerprint.clone(), marked.dataset.clone());
                    plan.files.push(PlannedFile {
                        write,
                        revision: entry.revision,
                        fingerprint,
                        dataset,
                        change: Change::Keep,
                    });
                    outcomes.push(marked.outcome.clone());
                }
            }
            let count = outcomes.len() as u64;
            match loader.load(plan, stream::iter([Part::Commit(outcomes)]).boxed()).await {
                Err(fault) if fault.class == Class::Moved => {}
                committed => break changed += committed.map(|_| count)?,
            }
        }
    }
    Ok(changed)
}
