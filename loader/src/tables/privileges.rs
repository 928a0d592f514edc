//! What a user must be allowed in order to load.

use blobsluice_model::Fault;

use crate::error::Result;
use crate::ledger::tables_of_format;
use crate::sql::names::ledger_table;
use crate::sql::{SqlSession, Wants};
use crate::transactional::{LEDGER_FORMAT, LedgerSetup, TableUse};

/// The fault that names all that the user lacks of `wants`, and of what the ledger needs.
pub async fn missing_privileges(session: &mut SqlSession, mut wants: Wants) -> Result<Option<Fault>> {
    // A user who may not read the ledger cannot learn its format from it.
    let format = ledger_table("format");
    let mut missing = Vec::new();
    if session.connection.exists(&format).await? {
        let first = Wants { tables: vec![(format.clone(), TableUse::Write)], temporary_tables: false };
        missing = session.connection.missing_privileges(&first).await?;
    }
    let version = if missing.is_empty() { session.format().await? } else { Some(1) };
    let existing = version.into_iter().flat_map(tables_of_format);
    wants.tables.extend(existing.map(|name| (ledger_table(name), TableUse::Write)));
    if missing.is_empty() && version != Some(LEDGER_FORMAT) {
        wants.tables.push((format, TableUse::Create));
    }
    missing = session.connection.missing_privileges(&wants).await?;
    missing.sort_unstable();
    missing.dedup();
    let cause = format!("the Destination's user lacks {}", missing.join("; "));
    Ok((!missing.is_empty()).then(|| Fault::needs_person(cause, "grant it those privileges")))
}
