//! The former paths of public items, which released programs may use.

#[deprecated(note = "renamed to `ExportPart`")]
pub use crate::dataset::ExportPart as Instalment;
#[deprecated(note = "renamed to `Section`")]
pub use crate::redact::Section as Part;
