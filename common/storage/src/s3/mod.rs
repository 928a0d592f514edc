//! Amazon S3, the stores that speak its protocol, and SQS.

mod bucket;
mod credentials;
mod listing;
mod sqs;
mod store;

pub use self::store::S3Store;
