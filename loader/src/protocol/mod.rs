//! The commit protocol. `docs/architecture.md` numbers the rules that the comments cite.

mod begin;
mod claims;
mod growth;
mod load;
mod loader;
mod locks;
mod lost_tables;
mod rebuild;
mod removal;
mod reshape;
mod sessions;
mod settings;

pub use self::loader::PipelineLoader;
