//! Stages all of a table's rows again, with other values in some columns or for another folder.

use blobsluice_model::Result;
use blobsluice_model::sources::FileMove;
use blobsluice_model::table::Table;
use blobsluice_model::types::ColumnType;

use super::data::{Part, Rows, Scan, convert};
use super::folder::Folder;
use super::stage::Stage;
use crate::sql::{BatchColumn, Cell, columns};
use crate::transactional::{Conversion, misfit};

/// The new value of each row in one column, as a batch would hold it.
type NewValues = Vec<Option<Vec<u8>>>;

pub struct Copy<'a> {
    pub from: &'a Table,
    /// It has the same columns, and may have other types.
    pub to: &'a Table,
    pub conversions: Vec<Conversion>,
    pub file_move: Option<&'a FileMove>,
}

impl Copy<'_> {
    /// Returns how many rows there were.
    pub async fn run(mut self, folder: &Folder, parts: &[Part], stage: &mut Stage) -> Result<u64> {
        let columns = columns::all(self.to);
        let names: Vec<_> = columns.iter().map(|(name, _)| *name).collect();
        let mut copied = 0;
        for part in parts {
            let mut scan = Scan::open(folder, part, &names).await?;
            while let Some(rows) = scan.next().await? {
                let count = rows.positions.len();
                let stored = names.iter().map(|name| rows.values(name)).collect::<Result<Vec<_>>>()?;
                let new = (0..names.len()).map(|position| self.new_values(&rows, position, names[position]));
                let new = new.collect::<Result<Vec<_>>>()?;
                let cells: Vec<Vec<_>> = (0..names.len())
                    .map(|position| match &new[position] {
                        Some(new) => {
                            new.iter().map(|value| Cell::of(columns[position].1, value.as_deref())).collect()
                        }
                        None => (0..count).map(|row| stored[position].cell(row)).collect(),
                    })
                    .collect();
                let batch = columns
                    .iter()
                    .zip(&cells)
                    .map(|((name, kind), cells)| BatchColumn::of_cells(name, *kind, cells));
                stage.append(&Vec::from_iter(batch), count).await?;
                copied += count as u64;
            }
        }
        self.conversions.iter().try_for_each(|conversion| conversion.finish(self.from))?;
        Ok(copied)
    }

    /// `None` for a column that keeps its values.
    fn new_values(&mut self, rows: &Rows, position: usize, name: &str) -> Result<Option<NewValues>> {
        let file_move = self.file_move.filter(|_| name == "__file");
        let mut conversion = self.conversions.iter_mut().find(|conversion| conversion.position == position);
        if file_move.is_none() && conversion.is_none() {
            return Ok(None);
        }
        let kind = self.from.columns.get(position).map_or(ColumnType::Text, |column| column.kind);
        let (stored, mut scratch, mut values) = (rows.values(name)?, Vec::new(), Vec::new());
        for row in 0..rows.positions.len() {
            let text = convert::spelled(kind, stored.cell(row), &mut scratch).map(String::from_utf8_lossy);
            values.push(match (text, &mut conversion) {
                (None, _) => None,
                (Some(path), None) => {
                    Some(file_move.and_then(|it| it.moved(&path)).unwrap_or_else(|| path.into()).into())
                }
                (Some(text), Some(conversion)) => match conversion.converter.convert(&text) {
                    Ok(value) => value,
                    Err(reason) => {
                        let (file, line) = (rows.values("__file")?, rows.values("__line")?.number(row));
                        let file = String::from_utf8_lossy(file.bytes(row));
                        return Err(misfit(self.from, &file, line.cast_unsigned(), &reason));
                    }
                },
            });
        }
        Ok(Some(values))
    }
}
