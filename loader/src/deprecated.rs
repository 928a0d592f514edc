//! The former paths of public items, which released programs may use.

/// A module calls this with its own name, since a re-export must stand in the module that had the item.
macro_rules! former_names {
    (keys) => {
        #[deprecated(note = "renamed to `IdempotencyKeys`")]
        pub use self::IdempotencyKeys as Keys;
    };
}
