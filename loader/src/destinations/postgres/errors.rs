//! Classes PostgreSQL's errors by what happens next.

use std::error::Error as _;
use std::io;

use blobsluice_model::Fault;
use blobsluice_model::fault::chain;
use blobsluice_model::table::TableName;
use tokio_postgres::Config;
use tokio_postgres::config::SslMode;
use tokio_postgres::error::{DbError, SqlState};

use crate::destinations::url::{URL_KEY, unreachable_destination};
use crate::error::Error;

/// An error's detail can quote a whole row, so it is cut to this many bytes.
const MAX_DETAIL_BYTES: usize = 300;

pub fn unusable_url(cause: impl std::fmt::Display) -> Fault {
    Fault::needs_person(
        format!("`{URL_KEY}` cannot be used: {cause}"),
        "write it as postgres://USER:PASSWORD@HOST:PORT/DATABASE, with special characters percent-encoded",
    )
}

/// The fault of an ALTER TABLE that a view, a generated column or the like stands in the way of.
pub fn blocked_change(error: &tokio_postgres::Error, table: &TableName) -> Option<Fault> {
    let blocking = [SqlState::FEATURE_NOT_SUPPORTED, SqlState::DEPENDENT_OBJECTS_STILL_EXIST];
    let refusal = error.as_db_error().filter(|refusal| blocking.contains(refusal.code()))?;
    Some(Fault::bad_file(
        format!("table {table} needs a change that something blocks. {}", describe(refusal)),
        "drop the view or other object that it names, try again, and then put it back",
    ))
}

/// Classes the error of a statement. `key` is the key of the database's URL.
pub fn classify(error: tokio_postgres::Error, key: &str) -> Error {
    match error.as_db_error() {
        Some(refusal) if *refusal.code() == SqlState::LOCK_NOT_AVAILABLE => Error::Locked,
        Some(refusal) => classify_refusal(refusal, key).into(),
        None => unreachable_destination(chain(&error), key).into(),
    }
}

/// Classes the error of an attempt to connect with `config`.
pub fn classify_connecting(error: tokio_postgres::Error, config: &Config, key: &str) -> Error {
    let remedy = match error.source() {
        Some(source) if source.is::<DbError>() => None,
        Some(source) => match source.downcast_ref::<io::Error>() {
            Some(io_error) => is_certificate_error(io_error).then(|| check_tls(key)),
            None => handshake_remedy(config, key),
        },
        None => None,
    };
    match remedy {
        Some(remedy) => Fault::needs_person(chain(&error), remedy).into(),
        None => classify(error, key),
    }
}

/// Whether an attempt to connect got an answer, so that the server is there.
pub fn is_refusal(error: &tokio_postgres::Error) -> bool {
    let io_error = error.source().and_then(|source| source.downcast_ref::<io::Error>());
    let is_tls_error = |error: &io::Error| error.get_ref().is_some_and(|inner| inner.is::<rustls::Error>());
    error.as_db_error().is_some() || io_error.is_some_and(is_tls_error)
}

fn check_tls(key: &str) -> String {
    format!("check `sslmode` and `sslrootcert` in `{key}`")
}

fn is_certificate_error(error: &io::Error) -> bool {
    let tls_error = error.get_ref().and_then(|inner| inner.downcast_ref::<rustls::Error>());
    matches!(tls_error, Some(rustls::Error::InvalidCertificate(_) | rustls::Error::NoCertificatesPresented))
}

/// The remedy for a handshake that the client itself gave up, with neither the network nor the server reporting an
/// error. It does so when the server asks for a password that the URL lacks, or lacks the TLS that the URL requires.
/// Both errors have the same type, so the URL has to tell which it can have been.
fn handshake_remedy(config: &Config, key: &str) -> Option<String> {
    if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
        return None;
    }
    let lacks_password = config.get_password().is_none();
    let requires_tls = config.get_ssl_mode() == SslMode::Require;
    let add_password = format!("put the password into `{key}`");
    match (lacks_password, requires_tls) {
        (true, true) => {
            Some(format!("{add_password} if the server asks for one, or else {}", check_tls(key)))
        }
        (true, false) => Some(add_password),
        (false, true) => Some(check_tls(key)),
        (false, false) => None,
    }
}

/// Goes by the SQLSTATE code, whose first two characters are its class.
fn classify_refusal(refusal: &DbError, key: &str) -> Fault {
    let cause = describe(refusal);
    let code = refusal.code().code();
    match (code.get(..2).unwrap_or(code), code) {
        // The disk is full.
        (_, "53100") => Fault::needs_person(cause, "free some of the server's disk"),
        // The server is out of memory.
        (_, "53200") => Fault::needs_person(
            cause,
            "give the server more memory, or raise its `max_locks_per_transaction`",
        ),
        // The database was dropped, signing in failed, or there is no such database.
        (_, "57P04") | ("28" | "3D", _) => {
            Fault::needs_person(cause, format!("check the user, password, database and `sslmode` in `{key}`"))
        }
        // An idle transaction timed out, or the server is a standby that has yet to be promoted.
        (_, "25P03" | "25006") => Fault::passing(cause),
        // Lost connections, deadlocks, too many connections, shutdowns, and errors of the server's system.
        ("08" | "40" | "53" | "57" | "58", _) => Fault::passing(cause),
        // A privilege is missing.
        (_, "42501") => Fault::needs_person(
            cause,
            format!("grant the user of `{key}` CREATE on the database, and its tables"),
        ),
        // Something about the table is not supported.
        (_, "0A000") => Fault::needs_person(cause, "undo the change to the table that the message names"),
        // Most likely, a table is in a publication and has no replica identity.
        (_, "55000") => Fault::needs_person(
            cause,
            "if a table lacks a replica identity, have its owner run `alter table ... replica identity full`; otherwise see the server's log",
        ),
        // A table or schema has just been dropped, which the next attempt will notice.
        (_, "42P01" | "3F000") => Fault::passing(cause),
        // One of the server's limits was exceeded.
        ("54", _) => Fault::bad_file(
            cause,
            "a value is too large for an index on the table, or a row for a page; shorten the value or choose a shorter `key`, or drop the index if it is one of yours",
        ),
        // A value, a constraint or a trigger refused a row.
        ("22" | "23" | "P0", _) => Fault::bad_file(
            cause,
            "correct the file, or the constraint, trigger or database encoding that refuses it",
        ),
        _ => Fault::needs_person(cause, "see the server's log"),
    }
}

fn describe(refusal: &DbError) -> String {
    let mut text = format!("PostgreSQL says: {}", refusal.message());
    if let Some(detail) = refusal.detail() {
        text += &format!(" ({})", &detail[..detail.floor_char_boundary(MAX_DETAIL_BYTES)]);
    }
    text
}
