//! One pipeline's session with a SQL database. `ledger` and `tables` implement their traits for it.

use std::collections::{BTreeMap, HashSet};

use blobsluice_model::alert::Alert;
use blobsluice_model::table::{Capacity, Table, TableName};

use super::connection::{Connection, Connector};
use super::dialect::Dialect;
use super::names::{ledger_table, quoted};
use super::statement::{Datum, Row, Statement};
use crate::error::Result;
use crate::transactional::{Access, FileCounts};

pub struct SqlSession {
    pub connection: Box<dyn Connection>,
    pub dialect: &'static dyn Dialect,
    pub pipeline: String,
    pub access: Access,
    /// What comes before a table's name in the ledger. It is empty for the database's own tables.
    pub place: String,
    /// That of the tables in the ledger.
    pub capacity: Capacity,
    /// The ids of the tables whose batches go to a staging table.
    pub staged_tables: HashSet<String>,
    pub batches_appended: i64,
    /// What `__loaded_at` gets, in microseconds since 1970.
    pub started_at: i64,
    pub unwritten: Unwritten,
}

/// What waits for the commit.
#[derive(Default)]
pub struct Unwritten {
    /// By pipeline and table.
    pub changes: BTreeMap<(String, TableName), FileCounts>,
    pub alerts: Vec<Alert>,
    pub history: Vec<String>,
}

impl SqlSession {
    pub async fn open(connector: &dyn Connector, pipeline: &str, access: Access) -> Result<Self> {
        let connection = connector.connect(access).await?;
        Ok(Self {
            capacity: connection.capacity(),
            connection,
            dialect: connector.dialect(),
            pipeline: pipeline.to_owned(),
            access,
            place: String::new(),
            staged_tables: HashSet::new(),
            batches_appended: 0,
            started_at: chrono::Utc::now().timestamp_micros(),
            unwritten: Unwritten::default(),
        })
    }

    /// One of the ledger's tables, as a statement names it.
    pub fn ledger_table(&self, name: &str) -> String {
        self.dialect.sql_name(&ledger_table(name))
    }

    /// The pipeline's name, as a parameter.
    pub fn pipeline_name(&self) -> Datum {
        self.pipeline.as_str().into()
    }

    pub async fn execute(&mut self, sql: &str, parameters: &[Datum]) -> Result<()> {
        self.connection.query(sql, parameters).await?;
        Ok(())
    }

    /// Runs the statements in order, and returns the rows of the last.
    pub async fn execute_all(&mut self, statements: Vec<Statement>) -> Result<Vec<Row>> {
        let mut rows = Vec::new();
        for statement in statements {
            rows = self.connection.query(&statement.sql, &statement.parameters).await?;
        }
        Ok(rows)
    }

    /// A `from` item with the rows of a query that has a column `__file`. The statement that uses it must be given
    /// the same parameters. A transaction may use a `purpose` once for each table.
    pub async fn joinable(
        &mut self,
        table: &Table,
        purpose: &str,
        query: &str,
        parameters: &[Datum],
    ) -> Result<String> {
        let name = quoted(&format!("{purpose}_{}", table.key.id()));
        let Some(create) = self.dialect.set_aside(&name, query) else { return Ok(format!("({query})")) };
        self.execute(&create, parameters).await?;
        Ok(name)
    }

    /// Runs a query that gives one number. NULL, or no row, reads as 0.
    pub async fn query_number(&mut self, sql: &str, parameters: &[Datum]) -> Result<u64> {
        Ok(self.connection.query(sql, parameters).await?.pop().map_or(0, |mut row| row.number()))
    }
}
