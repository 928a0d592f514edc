//! What a loader and its callers agree on, beside the protobuf definitions.

/// The size limit of a message, in bytes. A batch holds at least one record, and a record may take 256 MiB.
pub const LARGEST_MESSAGE: usize = 1 << 30;

/// The metadata that names the pipeline that a call is for.
pub const PIPELINE_HEADER: &str = "blobsluice-pipeline";
/// The metadata that says which generation of the pipeline's settings the caller has.
pub const GENERATION_HEADER: &str = "blobsluice-generation";
