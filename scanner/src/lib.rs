//! Listings in, file-change events out.
