//! Gives entries and their rejects other paths.

use blobsluice_model::file::FileId;
use blobsluice_model::sources::FileMove;

use crate::error::Result;
use crate::sql::{Datum, SqlSession};

/// Does what `FileLedger::move_entries` promises.
pub async fn move_entries(session: &mut SqlSession, files: &[&FileId], file_move: &FileMove) -> Result<()> {
    let mut plain_keys = Vec::new();
    for &file in files {
        let Some(path) = file_move.moved(&file.path) else { continue };
        let (key, new_key) = (file.key(), FileId { path: path.clone(), ..file.clone() }.key());
        if key == file.path && new_key == path {
            plain_keys.push(key);
        } else {
            update(session, file_move, vec![key], Some(new_key)).await?;
        }
    }
    if plain_keys.is_empty() { Ok(()) } else { update(session, file_move, plain_keys, None).await }
}

/// Without `new_key`, the keys move as paths do.
async fn update(
    session: &mut SqlSession,
    file_move: &FileMove,
    keys: Vec<String>,
    new_key: Option<String>,
) -> Result<()> {
    let moved = |column: &str| format!("$3 || substr({column}, {})", file_move.from.chars().count() + 1);
    let key =
        if new_key.is_some() { "$4".to_owned() } else { moved(&session.dialect.key_as_text(r#""key""#)) };
    let mut parameters = vec![session.pipeline_name(), Datum::from_iter(keys), file_move.to.as_str().into()];
    parameters.extend(new_key.map(Datum::from));
    let test = format!("pipeline = $1 and {}", session.dialect.in_key_list(r#""key""#, 2));
    let entries = format!("path = {}, revision = revision + 1", moved("path"));
    for (table, others) in [("files", entries), ("rejects", format!("file = {}", moved("file")))] {
        let sql =
            format!(r#"update {} set "key" = {key}, {others} where {test}"#, session.ledger_table(table));
        session.execute(&sql, &parameters).await?;
    }
    Ok(())
}
