//! Azure Blob Storage and Storage Queues, through their REST APIs.

mod account;
mod auth;
mod blob_service;
mod directory;
mod entra;
mod listing;
mod pager;
mod queue;
mod refusal;
mod signer;
mod store;
mod unreadable;

pub use self::account::Account;
pub use self::blob_service::BlobService;
pub use self::refusal::Operation;
pub use self::store::AzureStore;
