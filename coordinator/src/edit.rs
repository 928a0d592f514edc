//! What applying a pipeline file makes of the stored pipeline. It does no I/O.

use blobsluice_config::Edit;
use blobsluice_proto::PipelineSpec;

use crate::refusal::Refusal;

/// What an edit takes the stored pipeline to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Basis {
    Anything,
    Nothing,
    Generation(u64),
}

impl Basis {
    pub(crate) fn of(spec: Option<&PipelineSpec>) -> Self {
        spec.map_or(Self::Nothing, |spec| Self::Generation(spec.generation))
    }

    pub(crate) fn check(self, stored: Option<&PipelineSpec>) -> Result<(), Refusal> {
        if self == Self::Anything || self == Self::of(stored) { Ok(()) } else { Err(Refusal::Outdated) }
    }
}

/// `now` is in milliseconds since 1970.
pub fn with_text(before: PipelineSpec, text: &str, now: u64) -> PipelineSpec {
    let oldest_compatible = match Edit::between(&before.text, text) {
        Ok(edit) if edit.affects_all() => 0,
        Ok(_) if before.oldest_compatible > 0 => before.oldest_compatible,
        Ok(_) => before.generation,
        // The pipeline is new.
        Err(_) => 0,
    };
    // It comes from the clock, so that it also rises after the pipeline was deleted or the data folder was lost.
    let generation = now.max(before.generation + 1);
    PipelineSpec { text: text.to_owned(), generation, oldest_compatible, ..before }
}

pub fn with_scan_request(before: &PipelineSpec) -> PipelineSpec {
    PipelineSpec { scan_requests: before.scan_requests + 1, ..before.clone() }
}
