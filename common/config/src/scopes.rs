//! The parts of a shard that a pipeline has to list.

use blobsluice_model::storage::Scope;

use crate::format::Format;
use crate::pipeline::Pipeline;
use crate::rule::Mapping;
use crate::scratch::delta_log_in;

impl Pipeline {
    /// They cover every rule's files, and none overlaps another.
    pub fn scopes(&self) -> Vec<Scope> {
        let mut wanted = Vec::new();
        for (rule, router) in self.rules.iter().zip(&self.routers) {
            let scope = router.scope(rule);
            // A Delta table looks like any folder of Parquet files, but for its log.
            if rule.formats.contains(&Format::Parquet) {
                wanted.push(Scope { folder: delta_log_in(whole_folders(&scope.folder)), nested: false });
            }
            wanted.push(scope);
        }
        // The names that start with `a/b` include some of the files right in `a/`.
        let flat: Vec<_> =
            wanted.iter().filter(|scope| !scope.nested).map(|scope| scope.folder.clone()).collect();
        for scope in wanted.iter_mut().filter(|scope| scope.nested && !scope.folder.ends_with('/')) {
            if flat.iter().any(|folder| folder == whole_folders(&scope.folder)) {
                scope.folder.truncate(whole_folders(&scope.folder).len());
            }
        }
        wanted.sort_by(|a, b| (&a.folder, !a.nested).cmp(&(&b.folder, !b.nested)));
        wanted.dedup_by(|next, kept| {
            next.folder == kept.folder || (kept.nested && next.folder.starts_with(&kept.folder))
        });
        wanted
    }

    /// Whether a scanner of its own may list the names that start with `prefix`. One scan must see all the files of a
    /// rule that orders them, waits for their marker, or counts their deletions.
    pub fn may_split_off(&self, prefix: &str) -> bool {
        self.rules.iter().zip(&self.routers).all(|(rule, router)| {
            let is_whole =
                rule.mapping == Mapping::Datasets || rule.ready_when.is_some() || rule.max_deleted.is_some();
            let folder = router.scope(rule).folder;
            !is_whole || !(folder.starts_with(prefix) || prefix.starts_with(&folder))
        })
    }
}

fn whole_folders(prefix: &str) -> &str {
    &prefix[..prefix.rfind('/').map_or(0, |slash| slash + 1)]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_files_of_rules_that_take_them_one_by_one_are_split_off() {
        for key in ["mapping: datasets", "ready_when: _SUCCESS", "max_deleted: 5"] {
            let text = format!(
                "{{name: t, source: {{type: local, path: .}}, deleted_files: remove, rules: [{{folder: in/a, {key}}}, {{}}]}}"
            );
            let pipeline = Pipeline::parse(&text).unwrap();
            assert_eq!(
                ["i", "in/a/1/", "in/b/"].map(|prefix| pipeline.may_split_off(prefix)),
                [false, false, true]
            );
        }
    }

    /// A nested scope ends in `**`.
    fn scopes(rules: &str) -> Vec<String> {
        let pipeline =
            Pipeline::parse(&format!("name: t\nsource: {{type: local, path: .}}\nrules: {rules}")).unwrap();
        pipeline
            .scopes()
            .into_iter()
            .map(|scope| scope.folder + if scope.nested { "**" } else { "" })
            .collect()
    }

    #[test]
    fn scopes_do_not_overlap() {
        let rules = "[{}, {format: tsv}, {folder: a/b}, {folder: a}, {folder: a, nested: true, table: n}, {folder: a-x}]";
        assert_eq!(scopes(rules), ["", "a-x/", "a/**"]);
        assert_eq!(scopes("[{folder: a, path: 'b/p={p}/*'}, {folder: a, table: t}]"), ["a/", "a/b/p=**"]);
        assert_eq!(scopes("[{path: 'a/p={p}/*'}, {folder: a}]"), ["a/**"]);
    }
}
