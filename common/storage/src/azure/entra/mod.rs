//! Access tokens for Azure Storage from Entra ID. The same token serves for blobs and for queues.

mod certificate;
mod cli;
mod credential;
mod private_key;
mod provider;
mod token;

pub use self::credential::EntraCredential;
