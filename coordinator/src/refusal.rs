//! Why the coordinator did not do what it was asked.

use blobsluice_config::Mistake;
use blobsluice_model::Fault;

#[derive(Debug)]
pub enum Refusal {
    NoSuchPipeline,
    Mistake(Mistake),
    Fault(Fault),
    WrongToken,
    /// The pipeline is not the one that the edit was based on.
    Outdated,
}

impl From<Mistake> for Refusal {
    fn from(mistake: Mistake) -> Self {
        Self::Mistake(mistake)
    }
}

impl From<Fault> for Refusal {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}
