//! A table's data files: Parquet, its types and statistics, and deletion vectors.

pub mod convert;
pub mod decimal;
pub mod deletion_vector;
mod encoder;
pub mod packed;
mod reader;
mod scan;
mod shape;
pub mod sortable;
mod stats;
mod values;
mod writer;

pub use self::scan::{Part, Rows, Scan};
pub use self::shape::{Field, PRECISION, Shape, Stored, added_columns};
pub use self::stats::Stats;
pub use self::values::Values;
pub use self::writer::Writer;
