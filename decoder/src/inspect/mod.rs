//! What a decoder does on request: previews, deep verification, and rebuilding a table.

mod compare;
mod files;
mod rebuild;

use std::sync::Arc;

use async_trait::async_trait;
use blobsluice_model::Result;
use blobsluice_model::event::SMALL_FILE_BYTES;
use blobsluice_model::file::{ObjectName, Shard};
use blobsluice_model::report::{Comparison, Inspector, Preview, Summary};
use blobsluice_model::table::Table;

use crate::blocking::blocking;
use crate::decoder::Decoder;
use crate::growth::Growth;
use crate::item::{Location, OpenedFile};
use crate::read::{self, Sample};

impl Decoder {
    /// How the start of the file spells its values. Empty if it is gone, or if no rule takes it.
    pub async fn sample(&self, shard: &Shard, object: &ObjectName) -> Result<Vec<Sample>> {
        self.read_start(shard, object, read::sample).await
    }

    async fn read_start<T: Send + 'static>(
        &self,
        shard: &Shard,
        object: &ObjectName,
        work: impl FnOnce(read::File<'_>) -> Result<Vec<T>> + Send + 'static,
    ) -> Result<Vec<T>> {
        let opened = self.storage.open(shard, object, SMALL_FILE_BYTES).await?;
        let Some((opened, route)) = opened.zip(self.pipeline.route(shard, &object.name)) else {
            return Ok(Vec::new());
        };
        let grows = self.pipeline.appends(&route);
        let portion =
            if grows { Growth::whole_lines(&opened, !opened.version.is_still()).await? } else { None };
        let source =
            OpenedFile { location: Location { shard: shard.clone(), object: object.clone(), route }, opened };
        let pipeline = self.pipeline.clone();
        let limited = move |file: read::File<'_>| {
            portion.iter().for_each(|portion| file.input.limit_to(portion));
            work(file)
        };
        blocking(move |abandoned| source.read(&pipeline, abandoned, limited)).await?
    }
}

#[async_trait]
impl Inspector for Decoder {
    async fn preview(&self, shard: &Shard, object: &ObjectName) -> Result<Vec<Preview>> {
        self.read_start(shard, object, read::preview).await
    }

    async fn preview_into(
        &self,
        shard: &Shard,
        object: &ObjectName,
        tables: Arc<[Table]>,
    ) -> Result<Vec<Preview>> {
        self.read_start(shard, object, move |file| read::preview_into(file, &tables)).await
    }

    async fn compare(&self, table: &Table) -> Result<Comparison> {
        compare::compare(self, std::slice::from_ref(table)).await
    }

    async fn compare_all(&self, tables: &[Table]) -> Result<Comparison> {
        compare::compare(self, tables).await
    }

    async fn rebuild(&self, table: &Table, force: bool) -> Result<Summary> {
        rebuild::rebuild(self, table, "", force).await
    }

    async fn rebuild_under(&self, table: &Table, prefix: &str, force: bool) -> Result<Summary> {
        rebuild::rebuild(self, table, prefix, force).await
    }
}
