//! Delta Lake behind the real binary. Every read is by Sail and by readers that rest on the kernel, which must agree.

/// Makes a test for a folder, one for Azurite and one for S3 of each named `fn(Pipeline)`.
macro_rules! in_every_store {
    ($($case:ident),+ $(,)?) => {
        in_every_store!(@store folder in_folder $($case)+);
        in_every_store!(@store azure in_azure $($case)+);
        in_every_store!(@store s3 in_s3 $($case)+);
    };
    (@store $module:ident $pipeline:ident $($case:ident)+) => {
        mod $module {
            $(#[test]
            fn $case() {
                super::$case($crate::delta::stores::$pipeline());
            })+
        }
    };
}

mod files;
mod keys;
mod other_writers;
mod outages;
mod refusals;
mod stores;
mod upkeep;
mod values;
