//! Which of a shard's names one scanner lists, where several share it.

/// No prefix starts with another.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Prefixes {
    Only(Vec<String>),
    /// The shard's own scanner takes all that no other does, and so finds every new folder.
    AllBut(Vec<String>),
}

impl Prefixes {
    pub const ALL: Self = Self::AllBut(Vec::new());

    pub fn takes(&self, name: &str) -> bool {
        let is_under = |prefixes: &[String]| prefixes.iter().any(|prefix| name.starts_with(prefix));
        match self {
            Self::Only(prefixes) => is_under(prefixes),
            Self::AllBut(prefixes) => !is_under(prefixes),
        }
    }

    /// The same, as if no prefix had been split off that `may_split` refuses.
    pub fn retain(mut self, may_split: impl Fn(&str) -> bool) -> Self {
        let (Self::Only(prefixes) | Self::AllBut(prefixes)) = &mut self;
        prefixes.retain(|prefix| may_split(prefix));
        self
    }
}
