//! The former paths of public items, which released programs may use.

use std::sync::Arc;

use blobsluice_proto::Role;

use crate::coordinator::Coordinator;

/// A module calls this with its own name, since a re-export must stand in the module that had the item.
macro_rules! former_names {
    (root) => {
        #[deprecated(note = "moved to the crate `blobsluice-operations`")]
        pub mod operate {
            pub use blobsluice_operations::{
                CheckReport as Check, DraftOperation as Trial, FilePage, FileState, FilesQuery,
                FolderContents as Listing, FolderLocation as Place, JournalQuery, Operation, Operator,
                PublicKey, RepairReport as Mended, ResyncOptions as Resync, RuleCheck, SkipOptions as Skip,
                StatusQuery, StatusReport as Status, TableShape, TableState, TablesQuery,
                VerifyOptions as Verify, VerifyReport as Verdict,
            };
        }
    };
    (api) => {
        #[deprecated(note = "renamed to `Executor`")]
        pub use self::Executor as Hands;
        #[deprecated(note = "renamed to `PROPAGATION_DELAY`")]
        pub use self::PROPAGATION_DELAY as NEWS_TAKES;
    };
}

impl Coordinator {
    #[deprecated(note = "renamed to `update_node_metrics`")]
    pub async fn measure(self: Arc<Self>) {
        self.update_node_metrics().await;
    }

    #[deprecated(note = "renamed to `node_urls`")]
    pub fn playing(&self, role: Role) -> Vec<String> {
        self.node_urls(role)
    }
}
