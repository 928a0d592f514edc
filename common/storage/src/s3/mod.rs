//! Amazon S3, the stores that speak its protocol, and SQS.

mod bucket;
mod credentials;
mod endpoints;
mod listing;
mod profile;
mod refusal;
mod sqs;
mod store;
mod temporary;

pub use self::bucket::Bucket;
pub use self::refusal::Action;
pub use self::store::S3Store;
