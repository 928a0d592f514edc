//! Writes and removes a table's rows.

use async_trait::async_trait;
use blobsluice_model::batch::{self, Batch};
use blobsluice_model::file::MEMBER_SEPARATOR;
use blobsluice_model::load::{NewRows, Tally};
use blobsluice_model::sources::FileMove;
use blobsluice_model::table::{DELETED_AT, Table};

use super::tally::count_rows;
use crate::error::Result;
use crate::ledger::holdings::{self, Gains, corrections};
use crate::sql::names::{quoted, staging_table};
use crate::sql::{
    BatchOrigin, Datum, Selectable, SqlSession, batch_columns, columns, past_all_under, staging,
};
use crate::transactional::{FileRows, TableChecks, TableWrites};

#[async_trait]
impl TableWrites for SqlSession {
    async fn remove_rows(&mut self, table: &Table, selections: &[FileRows]) -> Result<()> {
        let name = self.dialect.sql_name(&table.name);
        let statements = if self.dialect.waits_beyond_ranges() {
            selectable(&name).deletions(self.dialect, &with_members_listed(self, &name, selections).await?)
        } else {
            selectable(&name).deletions(self.dialect, selections)
        };
        self.execute_all(statements).await?;
        Ok(())
    }

    async fn mark_rows(&mut self, table: &Table, selections: &[FileRows], is_deleted: bool) -> Result<()> {
        let (name, time) =
            (self.dialect.sql_name(&table.name), is_deleted.then_some(Datum::Moment(self.started_at)));
        self.execute_all(selectable(&name).updates(self.dialect, selections, DELETED_AT, time)).await?;
        Ok(())
    }

    async fn move_rows(&mut self, to: &Table, file_move: &FileMove) -> Result<()> {
        let name = self.dialect.sql_name(&to.name);
        let range = |prefix: &str| vec![Datum::from(prefix), past_all_under(prefix).into()];
        let mut steps = vec![file_move.clone()];
        // The primary key is checked row by row, so no row may take the path of one that has yet to move.
        if let Some(prefix) = file_move.contested() {
            let sql = format!("select '' from {name} where __file >= $1 and __file < $2 limit 1");
            if !self.connection.query(&sql, &range(&prefix)).await?.is_empty() {
                steps = file_move.by_detour().into();
            }
        }
        for FileMove { from, to } in steps {
            let rest = from.chars().count() + 1;
            let sql = format!(
                "update {name} set __file = $3 || substr(__file, {rest}) where __file >= $1 and __file < $2"
            );
            self.execute(&sql, &[range(&from), vec![to.into()]].concat()).await?;
        }
        Ok(())
    }

    async fn count_written(&mut self, table: &Table, files: &[String]) -> Result<Vec<Tally>> {
        self.tally_of(table, files).await
    }

    async fn clear(&mut self, table: &Table) -> Result<()> {
        holdings::clear(self, &table.key.id()).await?;
        self.execute(&format!("delete from {}", self.dialect.sql_name(&table.name)), &[]).await
    }

    async fn start_staging(&mut self, table: &Table) -> Result<()> {
        self.execute_all(self.dialect.create_staging_table(table)).await?;
        self.staged_tables.insert(table.key.id());
        Ok(())
    }

    async fn append(&mut self, table: &Table, file: &str, rows: &NewRows, batch: &Batch) -> Result<()> {
        self.batches_appended += 1;
        // Most loads stage nothing, and the first test spares them hashing the table's id for each batch.
        let is_staged = !self.staged_tables.is_empty() && self.staged_tables.contains(&table.key.id());
        let staging_order = is_staged.then_some(self.batches_appended);
        let origin = BatchOrigin { file, rows, loaded_at: self.started_at, staging_order };
        let target = if is_staged { staging_table(table) } else { self.dialect.sql_name(&table.name) };
        let columns = batch_columns(table, batch, &origin)?;
        self.connection.bulk_insert(&target, &columns, batch::row_count(batch)).await
    }

    async fn merge(&mut self, table: &Table) -> Result<Vec<String>> {
        let mut files = Vec::new();
        if table.is_keyed() {
            self.execute_all(self.dialect.remove_losing_rows(table)).await?;
            self.execute_all(self.dialect.analyze_staging_table(table)).await?;
            let mut gains = Gains::new();
            for mut row in self.connection.query(&staging::moves(self.dialect, table), &[]).await? {
                let (winner, loser, version) = (row.text(), row.text(), row.text());
                let (keys, deleted) = (row.number().cast_signed(), row.number().cast_signed());
                *gains.entry((winner, version.clone())).or_default() += keys - deleted;
                if !loser.is_empty() {
                    *gains.entry((loser, version)).or_default() -= keys;
                }
            }
            files = holdings::add(self, &table.key.id(), gains).await?;
        }
        self.execute_all(self.dialect.merge(table)).await?;
        Ok(files)
    }

    async fn remove_misread_keys(&mut self, table: &Table, files: &[String]) -> Result<()> {
        let (name, staged) = (self.dialect.sql_name(&table.name), staging_table(table));
        let key = columns::primary_key(table);
        let key_list = key.join(", ");
        let mut same_row = format!("{} and s.__file = t.__file", staging::same_key(table));
        let mut compared = format!("__file, {key_list}");
        // A misread value of `order_by` could be greater than the true one, and would then never be replaced.
        if let Some(order) =
            table.order_column().map(|column| quoted(&column.name)).filter(|it| !key.contains(it))
        {
            same_row +=
                &format!(" and not ({})", self.dialect.differs(&format!("s.{order}"), &format!("t.{order}")));
            compared += &format!(", {order}");
        }

        let recorded = holdings::of_files(self, &table.key.id(), files).await?;
        if are_all_staged(self, table, &recorded, &compared, &same_row).await? {
            return Ok(());
        }

        let origin = if table.layout.version { "__file, __version" } else { "__file" };
        let last_loads = format!(
            "select {origin}, max(__loaded_at) as __loaded_at from {name} where {} group by {origin}",
            self.dialect.in_list("__file", 1)
        );
        let versions = format!("select distinct {origin}, __modified_at from {staged}");
        let parameters = [Datum::from_iter(files.iter().cloned())];
        let last_loads = self.joinable(table, "last_loads", &last_loads, &parameters).await?;
        let versions = self.joinable(table, "versions", &versions, &[]).await?;
        let stored_key: Vec<_> = key.iter().map(|column| format!("t.{column}")).collect();
        let misread = format!(
            "select {} from {name} t join {last_loads} l using ({origin}, __loaded_at) \
             join {versions} v using ({origin}, __modified_at) \
             left join {staged} s on {same_row} where s.__file is null",
            stored_key.join(", ")
        );
        // Some databases let a delete read its own table only through a derived table.
        let sql = format!("delete from {name} where ({key_list}) in (select * from ({misread}) misread)");
        self.execute(&sql, &parameters).await
    }

    async fn recount_holdings(&mut self, table: &Table, files: &[String]) -> Result<()> {
        let id = table.key.id();
        let recorded = holdings::of_files(self, &id, files).await?;
        let key_list = columns::primary_key(table).join(", ");
        if are_all_staged(self, table, &recorded, &key_list, &staging::same_key(table)).await? {
            return Ok(());
        }
        let counted = self.tally_of(table, files).await?;
        holdings::put(self, &id, corrections(&recorded, &counted)).await
    }
}

/// The same selections, with each archive's members named one by one.
async fn with_members_listed(
    session: &mut SqlSession,
    table: &str,
    selections: &[FileRows],
) -> Result<Vec<FileRows>> {
    let sql = format!("select distinct __file from {table} where __file >= $1 and __file < $2");
    let mut listed = Vec::new();
    for selection in selections {
        let plain = |file| FileRows { file, with_members: false, row_version: selection.row_version.clone() };
        if selection.with_members {
            let prefix = format!("{}{MEMBER_SEPARATOR}", selection.file);
            let members = session
                .connection
                .query(&sql, &[prefix.as_str().into(), past_all_under(&prefix).into()])
                .await?;
            listed.extend(members.into_iter().map(|mut row| plain(row.text())));
        }
        listed.push(plain(selection.file.clone()));
    }
    Ok(listed)
}

fn selectable(table: &str) -> Selectable<'_> {
    Selectable { table, file_column: "__file", version_column: "__version", pipeline: None }
}

/// Whether the stored rows that `same_row` joins to these columns of the staged rows make up all of the `recorded`
/// holdings. No index leads to a file's rows, and this mostly spares reading the whole table for them.
async fn are_all_staged(
    session: &mut SqlSession,
    table: &Table,
    recorded: &[Tally],
    columns: &str,
    same_row: &str,
) -> Result<bool> {
    let (name, staged) = (session.dialect.sql_name(&table.name), staging_table(table));
    let from = format!("(select distinct {columns} from {staged}) s join {name} t on {same_row}");
    Ok(corrections(recorded, &count_rows(session, table, "t", &from, &[]).await?).is_empty())
}
