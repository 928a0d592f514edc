//! Why reading a file ends early.

use blobsluice_model::Fault;

/// Why a reader stops before the end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Halt {
    /// A table or column is missing, a value does not fit, or a spelling needs the rest of the file as proof.
    Misfit,
    /// The head of the file was all that was asked for.
    Enough,
    Fault(Fault),
}

impl From<Fault> for Halt {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}
