//! The contracts that every Destination keeps. Each case drives a real loader in a decoder's place, and reads the
//! result with a client that shares no code with the loader.

mod audits;
mod concurrency;
pub mod fake_decoder;
pub mod files;
mod keyed;
mod ledger;
mod loads;
mod ownership;
mod schemas;
pub mod types;

/// Makes a module with a test of every case against one Destination. A case that is missing from these lists is dead
/// code, which the compiler reports.
macro_rules! conformance_suite {
    ($destination:ident, sql, $engine:ident) => {
        conformance_suite!($destination, Pipeline::new(Engine::$engine), and [
            // A Delta table has no indexes, no primary key and no columns of the user's own.
            loads::a_load_that_an_index_refuses_leaves_nothing,
            schemas::the_primary_key_follows_the_layout,
            schemas::what_users_added_outlives_a_change,
        ]);
    };
    ($destination:ident, delta, $ledger:ident) => {
        conformance_suite!($destination, Pipeline::new(Engine::$ledger).into_local_lake(), and []);
    };
    ($destination:ident, $pipeline:expr, and [$($group:ident::$case:ident,)*]) => {
        conformance_suite!($destination, $pipeline, [
            $($group::$case,)*
            audits::an_audit_finds_missing_and_stray_rows_on_every_page,
            audits::an_audit_counts_only_the_latest_of_kept_versions,
            audits::an_audit_lists_some_differences_and_counts_the_rest,
            audits::an_audit_takes_no_load_for_a_difference,
            audits::a_comparison_holds_up_no_load_and_no_new_column,
            audits::a_comparison_starts_again_after_a_column_is_widened,
            concurrency::a_load_outwaits_a_long_one_of_the_same_file,
            concurrency::a_table_changes_only_after_the_load_that_uses_it,
            concurrency::loaders_that_start_together_make_one_ledger_and_one_table,
            concurrency::of_racing_loads_of_the_same_files_one_commits,
            concurrency::loads_of_different_files_all_commit,
            concurrency::racing_merges_leave_the_latest_row_of_each_key,
            keyed::the_latest_file_wins_in_either_order,
            keyed::the_last_row_of_a_key_wins_within_a_file,
            keyed::another_reading_removes_only_the_keys_that_were_misread,
            keyed::keys_are_compared_exactly,
            keyed::replacing_or_removing_a_file_deletes_no_key,
            keyed::a_dataset_upserts_and_deletes_in_the_order_of_its_rows,
            keyed::a_reload_counts_restored_rows_once,
            ledger::reading_works_without_a_ledger_and_makes_none,
            ledger::entries_come_back_as_they_were_committed,
            ledger::files_are_listed_in_byte_order_and_filtered,
            ledger::the_files_of_a_table_are_found_among_many_others,
            ledger::only_a_completed_write_is_done,
            ledger::pipelines_do_not_see_one_another,
            ledger::history_keeps_the_newest_of_each_kind,
            ledger::older_settings_cannot_commit,
            ledger::a_newer_ledger_is_refused,
            loads::nothing_shows_before_the_commit_and_all_after_it,
            loads::a_load_that_does_not_commit_leaves_nothing,
            loads::a_repeated_load_doubles_nothing,
            loads::a_stale_revision_is_refused,
            loads::a_file_replaces_only_its_own_rows_and_rejects,
            loads::a_removed_archive_loses_its_rows_and_keeps_its_entry,
            loads::versions_are_replaced_one_by_one_and_removed_together,
            loads::a_refill_replaces_every_row,
            loads::rejects_come_back_exactly,
            loads::a_comparison_finds_differences_and_writes_nothing,
            ownership::a_table_that_someone_else_made_is_left_alone,
            ownership::a_table_that_took_the_name_of_ours_is_left_alone,
            ownership::a_dropped_table_queues_its_files,
            ownership::a_name_is_another_pipelines_until_its_table_is_dropped,
            ownership::a_table_that_lost_a_column_takes_no_rows,
            schemas::widening_keeps_every_value,
            schemas::a_column_becomes_float_only_if_no_value_changes,
            schemas::a_rebuild_replaces_columns_key_and_rows,
            schemas::a_rebuild_in_pages_commits_all_or_nothing,
            schemas::a_rebuild_under_a_prefix_drops_no_file_outside_it,
            schemas::a_rebuild_keeps_earlier_versions_of_keys_without_force,
            schemas::a_rebuild_that_fails_changes_nothing,
            schemas::a_rebuild_drops_misread_keys_without_force,
            schemas::awkward_names_are_only_names,
            types::every_type_comes_back_exactly,
            types::our_own_columns_say_where_a_row_came_from,
        ]);
    };
    ($destination:ident, $pipeline:expr, [$($group:ident::$case:ident,)+]) => {
        mod $destination {
            use crate::harness::{Engine, Pipeline};

            $(#[test]
            fn $case() {
                super::$group::$case($pipeline);
            })+
        }
    };
}

conformance_suite!(postgres, sql, Postgres);
conformance_suite!(mysql, sql, MySql);
conformance_suite!(sqlite, sql, Sqlite);
conformance_suite!(delta_with_postgres, delta, Postgres);
conformance_suite!(delta_with_sqlite, delta, Sqlite);
