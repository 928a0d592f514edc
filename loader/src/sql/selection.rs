//! The statements that delete or change what came from some files, be it rows or rejects.

use std::collections::BTreeMap;

use blobsluice_model::file::MEMBER_SEPARATOR;

use super::dialect::Dialect;
use super::statement::{Datum, Statement};
use crate::transactional::FileRows;

/// Text that sorts after all that starts with `prefix`, short of a name that goes on with two noncharacters.
pub fn past_all_under(prefix: &str) -> String {
    format!("{prefix}{0}{0}", char::MAX)
}

/// A table to delete from or to update, with its names as a statement has them.
pub struct Selectable<'a> {
    pub table: &'a str,
    pub file_column: &'a str,
    pub version_column: &'a str,
    /// In a table that pipelines share, the one whose rows are selected.
    pub pipeline: Option<&'a str>,
}

impl Selectable<'_> {
    pub fn deletions(&self, dialect: &dyn Dialect, selections: &[FileRows]) -> Vec<Statement> {
        let delete = |test: Statement| Statement {
            sql: format!("{} where {}", dialect.delete_by_key(self.table), test.sql),
            ..test
        };
        self.tests(dialect, selections).into_iter().map(delete).collect()
    }

    /// Gives a quoted column this value in the selected rows.
    pub fn updates(
        &self,
        dialect: &dyn Dialect,
        selections: &[FileRows],
        column: &str,
        value: Option<Datum>,
    ) -> Vec<Statement> {
        let update = |Statement { sql: test, mut parameters }| {
            parameters.extend(value.clone());
            let value = if value.is_some() { format!("${}", parameters.len()) } else { "null".to_owned() };
            Statement {
                sql: format!("update {} set {column} = {value} where {test}", self.table),
                parameters,
            }
        };
        self.tests(dialect, selections).into_iter().map(update).collect()
    }

    /// One test for each file whose members are selected, and then one for all the files of each version.
    fn tests(&self, dialect: &dyn Dialect, selections: &[FileRows]) -> Vec<Statement> {
        let file = self.file_column;
        let first = if self.pipeline.is_some() { 2 } else { 1 };
        let mut statements = Vec::new();
        let mut files_by_version: BTreeMap<_, Vec<&str>> = BTreeMap::new();
        for selection in selections {
            let version = selection.row_version.as_deref();
            files_by_version.entry(version).or_default().push(&selection.file);
            if selection.with_members {
                let prefix = format!("{}{MEMBER_SEPARATOR}", selection.file);
                let range = vec![prefix.as_str().into(), past_all_under(&prefix).into()];
                let test = format!("{file} >= ${first} and {file} < ${}", first + 1);
                statements.push(self.statement(test, range, version));
            }
        }
        for (version, files) in files_by_version {
            let test = match self.pipeline {
                Some(_) => dialect.in_key_list(file, first),
                None => dialect.in_list(file, first),
            };
            statements.push(self.statement(test, vec![Datum::from_iter(files)], version));
        }
        statements
    }

    /// Adds the tests of the pipeline and the version to a test of the file.
    fn statement(&self, mut test: String, mut parameters: Vec<Datum>, version: Option<&str>) -> Statement {
        if let Some(pipeline) = self.pipeline {
            parameters.insert(0, pipeline.into());
            test = format!("pipeline = $1 and {test}");
        }
        if let Some(version) = version {
            parameters.push(version.into());
            test += &format!(" and {} = ${}", self.version_column, parameters.len());
        }
        Statement { sql: test, parameters }
    }
}
