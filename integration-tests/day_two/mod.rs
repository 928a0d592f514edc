//! Living with a pipeline: what reads its tables, who hears of trouble, and changes of mind.

/// Makes a test for each database and one for Delta Lake of each named `fn(Pipeline)`.
macro_rules! in_every_destination {
    ($($case:ident),+ $(,)?) => {
        on_both_engines!($($case),+);
        mod delta {
            $(#[test]
            fn $case() {
                super::$case($crate::harness::Pipeline::postgres().into_local_lake());
            })+
        }
    };
}

mod alerts;
mod changes;
mod check;
mod dbt;
mod drop;
mod marks;
mod packages;
mod rename;
mod retype;
mod running;
mod sources;
mod upgrade;
