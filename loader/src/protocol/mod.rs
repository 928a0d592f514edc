//! The commit protocol. `docs/architecture.md` numbers the rules that the comments cite.

mod audit;
mod backfill;
mod begin;
mod changes;
mod claims;
mod compare;
mod drop;
mod expected;
mod growth;
mod load;
mod loader;
mod locks;
mod lost_tables;
mod marks;
mod moves;
mod newest;
mod news;
mod parts;
mod properties;
mod rebuild;
mod rekey;
mod reloaded;
mod removal;
mod rename;
mod reshape;
mod retype;
mod sessions;
mod settings;
mod table_change;
mod turns;
mod unrecorded;
mod vet;

pub use self::loader::PipelineLoader;
pub use self::newest::NewestPipeline;
pub use self::retype::NewConverter;
