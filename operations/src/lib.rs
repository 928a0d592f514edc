//! The operations that inspect or repair one pipeline, each in a file of its own name. The command line runs them
//! in its own process, and the coordinator has a decoder run them. Their options and reports are the API's JSON.

mod activity;
mod allow_deletes;
mod census;
mod change;
mod check;
mod draft;
mod drop;
mod health;
mod ledger;
mod operation;
mod operator;
mod rename;
mod repair;
mod resync;
mod retype;
mod skip;
mod status;
mod verify;

pub use self::census::Census;
pub use self::change::ChangeReport;
pub use self::check::{CheckReport, RuleCheck, Sampled, Vetted};
pub use self::draft::{
    DraftOperation, FolderContents, FolderLocation, PublicKey, SuggestedRule, Suggestions,
};
pub use self::drop::DropOptions;
pub use self::health::{Health, PipelineView, Progress};
pub use self::ledger::{
    FilePage, FileState, FilesQuery, JournalQuery, RejectPage, RejectsQuery, TableShape, TablesQuery,
};
pub use self::operation::Operation;
pub use self::operator::Operator;
pub use self::rename::RenameOptions;
pub use self::repair::RepairReport;
pub use self::resync::ResyncOptions;
pub use self::retype::RetypeOptions;
pub use self::skip::SkipOptions;
pub use self::status::{StatusQuery, StatusReport, TableState};
pub use self::verify::{VerifyOptions, VerifyReport};
