//! The commit protocol. `docs/architecture.md` numbers the rules that the comments cite.

mod audit;
mod begin;
mod claims;
mod compare;
mod expected;
mod growth;
mod load;
mod loader;
mod locks;
mod lost_tables;
mod newest;
mod parts;
mod rebuild;
mod reloaded;
mod removal;
mod reshape;
mod sessions;
mod settings;
mod turns;
mod unrecorded;

pub use self::loader::PipelineLoader;
pub use self::newest::NewestPipeline;
