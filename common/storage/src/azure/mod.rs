//! Azure Blob Storage and Storage Queues, through their REST APIs.

mod account;
mod auth;
mod blob_service;
mod entra;
mod listing;
mod queue;
mod refusal;
mod store;

pub use self::store::AzureStore;
