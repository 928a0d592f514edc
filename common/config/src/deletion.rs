//! What a rule does when one of its files is gone.

use blobsluice_model::file::{FileId, ObjectName, Shard};
use blobsluice_model::ledger::{Contents, FileStatus, LedgerEntry};

use crate::pipeline::Pipeline;
use crate::policies::DeletedFiles;
use crate::route::Route;
use crate::rule::Mapping;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnDeletion {
    KeepRows,
    /// They are taken out, or marked if [`Pipeline::marks_deletion`] says so.
    RemoveRows,
    /// The rule with this index has `max_deleted`, so the rows go only once a scan has counted the deletion.
    RemoveOnceCounted {
        rule: usize,
    },
}

impl OnDeletion {
    /// Whether the file's rows must stay until a scan has counted its deletion.
    pub fn waits_for_count(self, entry: &LedgerEntry) -> bool {
        matches!(self, Self::RemoveOnceCounted { .. }) && entry.has_uncounted_rows()
    }
}

impl Pipeline {
    /// For the object called `name`, of which the Destination holds `contents`. An archive's rows go together, and
    /// only if the rules of all its members say so.
    pub fn on_deletion(&self, shard: &Shard, name: &str, route: &Route, contents: &Contents) -> OnDeletion {
        let rules = self.rules_of(shard, name, route, contents);
        let keeps = rules.iter().any(|rule| self.deleted_files_of(*rule) == DeletedFiles::Keep);
        let is_done = contents.is_marked && rules.iter().any(|rule| self.marks_rows(*rule));
        if route.dataset_id().is_some() || keeps || is_done {
            return OnDeletion::KeepRows;
        }
        match rules.into_iter().find(|rule| self.rules[*rule].max_deleted.is_some()) {
            Some(rule) => OnDeletion::RemoveOnceCounted { rule },
            None => OnDeletion::RemoveRows,
        }
    }

    /// Where a file lay that a complete listing did not have. `None` if the ledger already knows that it is gone, or if
    /// the listing did not look for it, because the rules or the filters no longer take it.
    pub fn deletion_to_record(
        &self,
        file: &FileId,
        entry: &LedgerEntry,
    ) -> Option<(Shard, ObjectName, Route)> {
        let has_rows = entry.contents.is_in_place();
        if entry.status == FileStatus::Deleted && !has_rows {
            return None;
        }
        let (shard, object, route) = self.locate(file)?;
        let is_recorded = match entry.status {
            FileStatus::Deleted => {
                self.on_deletion(&shard, &object.name, &route, &entry.contents) == OnDeletion::KeepRows
            }
            // A skipped part of an export stays skipped, or the other parts would wait for it again.
            FileStatus::Skipped => route.dataset_id().is_some() && !has_rows,
            _ => false,
        };
        let was_looked_for =
            !has_rows || self.sources[&shard.source].filter().takes(&object.name, entry.version.modified_at);
        (was_looked_for && !is_recorded).then_some((shard, object, route))
    }

    /// Whether the rule with this index takes out the rows of deleted files.
    pub fn removes_rows(&self, rule: usize) -> bool {
        self.deleted_files_of(rule) == DeletedFiles::Remove
    }

    /// Whether the tables of the rule with this index have `__deleted_at`.
    pub fn marks_rows(&self, rule: usize) -> bool {
        self.deleted_files_of(rule) == DeletedFiles::Mark && self.rules[rule].mapping != Mapping::Datasets
    }

    /// Whether the rows that [`Self::on_deletion`] would remove are marked instead.
    pub fn marks_deletion(&self, shard: &Shard, name: &str, route: &Route, contents: &Contents) -> bool {
        self.rules_of(shard, name, route, contents).into_iter().any(|rule| self.marks_rows(rule))
    }

    pub(crate) fn deleted_files_of(&self, rule: usize) -> DeletedFiles {
        self.rules[rule].deleted_files.unwrap_or(self.deleted_files)
    }

    /// The index of the file's rule, or for an archive, those of the rules of its members.
    pub fn rules_of(&self, shard: &Shard, name: &str, route: &Route, contents: &Contents) -> Vec<usize> {
        if let Some(target) = &route.target {
            return vec![target.rule];
        }
        let reaching = self.rules_reaching(name);
        if reaching.len() == 1 {
            return reaching;
        }
        // A sheet is a member of a member.
        let rule_of = |member: &str| {
            let workbook = || self.member_target(shard, name, member.rsplit_once("!/")?.0);
            Some(self.member_target(shard, name, member).or_else(workbook)?.rule)
        };
        let mut rules: Vec<_> = contents.fed.iter().filter_map(|rows| rule_of(&rows.member)).collect();
        rules.sort_unstable();
        rules.dedup();
        if rules.is_empty() { reaching } else { rules }
    }
}
