//! Listings and pinned reads of Azure, S3 and local folders.
