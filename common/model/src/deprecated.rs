//! The former paths of public items, which released programs may use.

/// A module calls this with its own name, since a re-export must stand in the module that had the item.
macro_rules! former_names {
    (root) => {
        #[deprecated(note = "renamed to `status_change`")]
        pub mod mark {
            pub use crate::status_change::{StatusChange as Marked, change_statuses as mark};
        }
    };
    (event) => {
        #[deprecated(note = "renamed to `FileEvent`")]
        pub use self::FileEvent as FileChanges;
    };
    (file) => {
        #[deprecated(note = "renamed to `MEMBER_SEPARATOR`")]
        pub use self::MEMBER_SEPARATOR as MEMBER_MARK;
    };
    (ledger) => {
        #[deprecated(note = "renamed to `TableRows`")]
        pub use self::TableRows as Fed;
    };
    (load) => {
        #[deprecated(note = "renamed to `LeaseAction`")]
        pub use self::LeaseAction as Hold;
        #[deprecated(note = "renamed to `LoadPart`")]
        pub use self::LoadPart as Part;
        #[deprecated(note = "renamed to `MatchedFile`")]
        pub use self::MatchedFile as Seen;
        #[deprecated(note = "renamed to `PendingFile`")]
        pub use self::PendingFile as Changed;
        #[deprecated(note = "renamed to `RowAction`")]
        pub use self::RowAction as Change;
        #[deprecated(note = "renamed to `WriteMode`")]
        pub use self::WriteMode as Treatment;
    };
    (report) => {
        #[deprecated(note = "renamed to `HistoryEntry`")]
        pub use self::HistoryEntry as Happening;
    };
    (storage) => {
        #[deprecated(note = "renamed to `InboxMessage`")]
        pub use self::InboxMessage as Letter;
    };
}
