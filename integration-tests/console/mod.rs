//! The console, in a real browser.

mod abilities;
mod drafts;
mod forms;
mod lists;
mod looks;
mod outages;
mod previews;
mod rig;
mod tour;
mod truth;
