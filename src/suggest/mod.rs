//! Looks at a container's files, and suggests rules for them. `init` prints those, and the console offers them.

mod draft;
mod layout;
mod rules;
mod sampling;
mod suggestion;
mod tables;

pub use self::draft::for_draft;
pub use self::rules::Rule;
pub use self::sampling::Sampler;
pub use self::suggestion::suggest;
