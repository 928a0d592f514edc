//! A helper prints any error and exits, so one type does for all.

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;
