//! Writes rows to new data files, and uploads each row group as it fills.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{Schema, SchemaRef};
use blobsluice_model::{Fault, Result};
use blobsluice_storage::lake::Upload;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::{Compression, ZstdLevel};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use tokio::task::block_in_place;

use super::shape::{Field, Stored};
use super::stats::Stats;
use crate::destinations::delta::folder::{Folder, Scrap, new_data_path};
use crate::destinations::delta::log::actions::{self, Add};

/// Without deletion vectors, changing one row rewrites a file of up to this size.
const FILE_BYTES: usize = 64 << 20;
/// A row group ends once it takes this much memory, beside what each column needs to begin with.
const ROW_GROUP_BYTES: usize = 16 << 20;
/// Parquet's statistics have whole values up to this length, which every `__file` should be within.
const LONGEST_BOUND: usize = 2048;
/// Fewer rows are encoded faster than a thread is handed over.
const FEW_ROWS: usize = 256;

pub struct Writer {
    folder: Folder,
    fields: Vec<Field>,
    schema: SchemaRef,
    open: Option<OpenFile>,
    finished: Vec<Add>,
    scrap: Scrap,
}

struct OpenFile {
    path: String,
    parquet: ArrowWriter<Vec<u8>>,
    upload: Upload,
}

impl Writer {
    pub fn new(folder: &Folder, fields: Vec<Field>) -> Self {
        let columns =
            fields.iter().map(|field| arrow_schema::Field::new(&field.name, field.stored.in_arrow(), true));
        let schema = Arc::new(Schema::new(columns.collect::<Vec<_>>()));
        Self {
            folder: folder.clone(),
            fields,
            schema,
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
        self.open.as_ref().map_or(0, |file| file.parquet.memory_size())
    }

    /// `columns` go with [`Self::fields`].
    pub async fn write(&mut self, columns: Vec<ArrayRef>) -> Result<()> {
        let batch = RecordBatch::try_new(self.schema.clone(), columns).map_err(Fault::bug)?;
        if batch.num_rows() == 0 {
            return Ok(());
        }
        let mut file = match self.open.take() {
            Some(file) => file,
            None => self.start_file()?,
        };
        let mut encode = || file.parquet.write(&batch).map_err(Fault::bug);
        if batch.num_rows() > FEW_ROWS { block_in_place(encode) } else { encode() }?;
        let is_full = file.parquet.in_progress_size() >= ROW_GROUP_BYTES / 2
            || file.parquet.memory_size() >= ROW_GROUP_BYTES + (self.fields.len() << 17);
        if is_full {
            block_in_place(|| file.parquet.flush()).map_err(Fault::bug)?;
        }
        file.upload_written().await?;
        let size = file.parquet.bytes_written();
        self.open = Some(file);
        if size >= FILE_BYTES { self.end_file().await } else { Ok(()) }
    }

    /// Later rows go to a new file.
    pub async fn end_file(&mut self) -> Result<()> {
        let Some(mut file) = self.open.take() else { return Ok(()) };
        let footer = block_in_place(|| file.parquet.finish()).map_err(Fault::bug)?;
        file.upload_written().await?;
        file.upload.finish().await?;
        self.finished.push(Add {
            path: file.path,
            size: file.parquet.bytes_written() as u64,
            modification_time: actions::now(),
            stats: Some(serde_json::to_string(&Stats::measure(&self.fields, &footer)).map_err(Fault::bug)?),
            ..Add::default()
        });
        Ok(())
    }

    /// Returns the files in the order of their rows, and leaves them to `scrap`.
    pub async fn finish(mut self, scrap: &mut Scrap) -> Result<Vec<Add>> {
        self.end_file().await?;
        scrap.absorb(self.scrap);
        Ok(self.finished)
    }

    fn start_file(&mut self) -> Result<OpenFile> {
        let mut properties = WriterProperties::builder()
            .set_compression(Compression::ZSTD(ZstdLevel::default()))
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_statistics_truncate_length(Some(LONGEST_BOUND))
            .set_column_dictionary_enabled("__line".into(), false);
        // Readers that skip by a float's bounds miss NaN.
        for field in self.fields.iter().filter(|field| field.stored == Stored::Double) {
            properties =
                properties.set_column_statistics_enabled(field.name.as_str().into(), EnabledStatistics::None);
        }
        let options =
            ArrowWriterOptions::new().with_properties(properties.build()).with_skip_arrow_metadata(true);
        let parquet = ArrowWriter::try_new_with_options(Vec::new(), self.schema.clone(), options);
        let path = new_data_path();
        self.scrap.extend([path.clone()]);
        Ok(OpenFile {
            upload: self.folder.lake.upload(&self.folder.path(&path)),
            parquet: parquet.map_err(Fault::bug)?,
            path,
        })
    }
}

impl OpenFile {
    async fn upload_written(&mut self) -> Result<()> {
        let written = std::mem::take(self.parquet.inner_mut());
        if written.is_empty() { Ok(()) } else { self.upload.write(written.into()).await }
    }
}
