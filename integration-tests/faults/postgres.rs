//! PostgreSQL as the Destination.

use super::sql::strike_and_watch;
use super::target::Target;

#[test]
fn no_fault_mixes_a_file_or_takes_it_back_and_all_ends_equal_to_storage() {
    let (target, p) = Target::start(|p| p);
    strike_and_watch(target, p);
}
