//! Writes rows to new data files. While some are encoded, the next are gathered and the last are uploaded.

use blobsluice_model::{Fault, Result};
use blobsluice_storage::lake::Upload;
use tokio::task::{JoinHandle, spawn_blocking};

use super::encoder::{Columns, ParquetEncoder};
use super::shape::Field;
use super::stats::Stats;
use crate::destinations::delta::folder::{Folder, Scrap, new_data_path};
use crate::destinations::delta::log::actions::{self, Add};

/// Without deletion vectors, changing one row rewrites a file of up to this size.
const FILE_BYTES: usize = 64 << 20;
/// Rows are handed to other threads once they take this much memory.
const HANDED_BYTES: usize = 4 << 20;

pub struct Writer {
    folder: Folder,
    fields: Vec<Field>,
    waiting: Vec<Columns>,
    waiting_bytes: usize,
    open: Option<OpenFile>,
    finished: Vec<Add>,
    scrap: Scrap,
}

struct OpenFile {
    path: String,
    upload: Upload,
    /// Gives the encoder back once it has taken the last rows.
    encoding: JoinHandle<parquet::errors::Result<ParquetEncoder>>,
    /// The encoder's, before those rows.
    buffered_bytes: usize,
}

impl Writer {
    pub fn new(folder: &Folder, fields: Vec<Field>) -> Self {
        Self {
            folder: folder.clone(),
            fields,
            waiting: Vec::new(),
            waiting_bytes: 0,
            open: None,
            finished: Vec::new(),
            scrap: Scrap::new(folder),
        }
    }

    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    /// The memory that rows take while they wait for their row group to end.
    pub fn buffered_bytes(&self) -> usize {
        self.waiting_bytes + self.open.as_ref().map_or(0, |file| file.buffered_bytes + HANDED_BYTES)
    }

    /// `columns` go with [`Self::fields`].
    pub async fn write(&mut self, columns: Columns) -> Result<()> {
        let is_right = columns.len() == self.fields.len()
            && columns
                .iter()
                .zip(&self.fields)
                .all(|(array, field)| *array.data_type() == field.stored.in_arrow());
        if !is_right {
            return Err(Fault::bug("some rows do not have the columns of their data file"));
        }
        if columns.first().is_some_and(|array| !array.is_empty()) {
            self.waiting_bytes += columns.iter().map(|array| array.get_array_memory_size()).sum::<usize>();
            self.waiting.push(columns);
        }
        if self.waiting_bytes >= HANDED_BYTES { self.hand_over().await } else { Ok(()) }
    }

    /// Later rows go to a new file.
    pub async fn end_file(&mut self) -> Result<()> {
        if !self.waiting.is_empty() {
            self.hand_over().await?;
        }
        let Some(OpenFile { path, upload, encoding, .. }) = self.open.take() else { return Ok(()) };
        self.close(path, upload, joined(encoding).await?).await
    }

    /// Returns the files in the order of their rows, and leaves them to `scrap`.
    pub async fn finish(mut self, scrap: &mut Scrap) -> Result<Vec<Add>> {
        self.end_file().await?;
        scrap.absorb(self.scrap);
        Ok(self.finished)
    }

    async fn hand_over(&mut self) -> Result<()> {
        let (mut current, mut full) = (None, None);
        if let Some(OpenFile { path, upload, encoding, .. }) = self.open.take() {
            let encoder = joined(encoding).await?;
            let place = if encoder.size() >= FILE_BYTES { &mut full } else { &mut current };
            *place = Some((path, upload, encoder));
        }
        let (path, upload, mut encoder) = current.map_or_else(|| self.start_file(), Ok)?;
        let (encoded, buffered_bytes) = (encoder.take_bytes(), encoder.buffered_bytes());
        let batches = std::mem::take(&mut self.waiting);
        self.waiting_bytes = 0;
        let encoding = spawn_blocking(move || encoder.write(&batches).map(|()| encoder));
        self.open
            .insert(OpenFile { path, upload, encoding, buffered_bytes })
            .upload
            .write(encoded.into())
            .await?;
        match full {
            Some((path, upload, encoder)) => self.close(path, upload, encoder).await,
            None => Ok(()),
        }
    }

    fn start_file(&mut self) -> Result<(String, Upload, ParquetEncoder)> {
        let path = new_data_path();
        self.scrap.extend([path.clone()]);
        let upload = self.folder.lake.upload(&self.folder.path(&path));
        Ok((path, upload, ParquetEncoder::new(&self.fields).map_err(Fault::bug)?))
    }

    async fn close(&mut self, path: String, mut upload: Upload, mut encoder: ParquetEncoder) -> Result<()> {
        let (footer, mut encoder) = joined(spawn_blocking(move || Ok((encoder.finish()?, encoder)))).await?;
        upload.write(encoder.take_bytes().into()).await?;
        upload.finish().await?;
        self.finished.push(Add {
            path,
            size: encoder.size() as u64,
            modification_time: actions::now(),
            stats: Some(serde_json::to_string(&Stats::measure(&self.fields, &footer)).map_err(Fault::bug)?),
            ..Add::default()
        });
        Ok(())
    }
}

async fn joined<T>(task: JoinHandle<parquet::errors::Result<T>>) -> Result<T> {
    task.await.map_err(Fault::bug)?.map_err(Fault::bug)
}
