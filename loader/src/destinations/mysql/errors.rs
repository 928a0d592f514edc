//! Classes a server's errors and warnings by what happens next. It goes by their numbers, which MySQL and MariaDB
//! share below 3000.

use std::io;

use blobsluice_model::Fault;

use super::wire::{Failure, Refusal};
use crate::destinations::url::{URL_KEY, unreachable_destination};
use crate::error::Error;

pub const DATABASE_DENIED: u16 = 1044;
pub const TABLE_DENIED: u16 = 1142;
pub const NO_SUCH_TABLE: u16 = 1146;
pub const ROW_TOO_LARGE: u16 = 1118;
/// The refusals to drop a table that a foreign key refers to.
pub const STILL_REFERRED_TO: [u16; 3] = [1217, 1451, 3730];
/// The refusals of LOAD DATA LOCAL, by MySQL and by old and new MariaDB.
pub const NO_LOCAL_INFILE: [u16; 3] = [3948, 1148, 4166];
/// The warnings that say nothing of any value: that some syntax is deprecated, and that a table's longest possible row
/// would not fit a page. A row that does not fit is still an error.
pub const HARMLESS_WARNINGS: [u16; 3] = [1287, 1681, 139];

/// A message can quote a value, so it is cut to this many bytes.
const MAX_MESSAGE_BYTES: usize = 400;

pub fn classify(failure: Failure) -> Error {
    match failure {
        Failure::Refused(refusal) => classify_refusal(&refusal),
        Failure::Io(error) if is_tls_error(&error) => Fault::needs_person(
            format!("TLS failed: {error}"),
            format!("check `ssl-mode`, `ssl-ca` and `ssl-cert` in `{URL_KEY}`"),
        )
        .into(),
        Failure::Io(error) => unreachable_destination(error, URL_KEY).into(),
        Failure::Unfit { cause, remedy } => {
            Fault::needs_person(format!("`{URL_KEY}` cannot be used: {cause}"), remedy).into()
        }
    }
}

fn is_tls_error(error: &io::Error) -> bool {
    use rustls::Error::{AlertReceived, InvalidCertificate, NoCertificatesPresented, PeerIncompatible};
    let tls_error = error.get_ref().and_then(|inner| inner.downcast_ref::<rustls::Error>());
    matches!(
        tls_error,
        Some(InvalidCertificate(_) | NoCertificatesPresented | PeerIncompatible(_) | AlertReceived(_))
    )
}

pub fn classify_refusal(refusal: &Refusal) -> Error {
    known_error(refusal).unwrap_or_else(|| {
        let cause = describe(refusal);
        Error::Fault(match refusal.state.get(..2) {
            // A connection was lost, or a statement was killed.
            Some("08" | "70") => Fault::passing(cause),
            // A value, a constraint or a trigger refused a row.
            Some("01" | "22" | "23" | "45") => refused_row(cause),
            _ => Fault::needs_person(cause, "see the server's log"),
        })
    })
}

/// A warning means that the server has stored something other than what it was sent, or left a row out.
pub fn classify_warning(warning: &Refusal) -> Error {
    known_error(warning).unwrap_or_else(|| refused_row(describe(warning)).into())
}

fn refused_row(cause: String) -> Fault {
    Fault::bad_file(cause, "correct the file, or the column, index, constraint or trigger that refuses it")
}

fn known_error(refusal: &Refusal) -> Option<Error> {
    let cause = describe(refusal);
    let fault = match refusal.code {
        // A wait for a lock ran out, or would have been a deadlock.
        1205 | 1213 | 3058 => return Some(Error::Locked),
        // The password, the account, the host, the database or the lack of TLS.
        1045 | 1049 | 1130 | 1698 | 1820 | 1862 | 3118 | 3159 | 4151 => Fault::needs_person(
            cause,
            format!("check the user, password, database and `ssl-mode` in `{URL_KEY}`"),
        ),
        DATABASE_DENIED | TABLE_DENIED | 1143 | 1227 => Fault::needs_person(
            cause,
            format!(
                "check the database in `{URL_KEY}`, and grant its user SELECT, INSERT, UPDATE, DELETE, CREATE, ALTER, DROP and CREATE TEMPORARY TABLES on it"
            ),
        ),
        // Too many connections, a shutdown, a server that is read-only or not ready, or a connection that was ended.
        1040 | 1203 | 1226 | 1053 | 1290 | 1792 | 1836 | 1047 | 1317 | 1927 | 4031 => Fault::passing(cause),
        // A table has just been made, dropped or changed, which the next attempt will notice.
        1050 | NO_SUCH_TABLE | 1412 => Fault::passing(cause),
        1021 | 1114 => Fault::needs_person(cause, "free some of the server's disk"),
        1037 | 1038 | 1041 | 1206 => Fault::needs_person(cause, "give the server more memory"),
        1197 => Fault::needs_person(cause, "raise the server's `max_binlog_cache_size`"),
        1665 => Fault::needs_person(cause, "set the server's `binlog_format` to ROW"),
        1153 | 1301 => Fault::bad_file(cause, "raise the server's `max_allowed_packet`"),
        // The names of the columns are too long together.
        1117 => Fault::bad_file(cause, "drop some columns in `columns`, or give them shorter names"),
        ROW_TOO_LARGE => Fault::bad_file(
            cause,
            "drop some columns in `columns`; or, for a table of about 200 text columns or more, turn the server's `innodb_strict_mode` off or grant SESSION_VARIABLES_ADMIN",
        ),
        1070 => Fault::bad_file(cause, "choose a `key` of fewer columns"),
        // A column has a name that InnoDB keeps for itself, or that the server takes for another's.
        1166 | 1060 => Fault::bad_file(cause, "give that column another name in `columns`"),
        // A CHECK constraint, and a column of a user's that has no default.
        3819 | 1364 => refused_row(cause),
        _ => return None,
    };
    Some(fault.into())
}

pub fn describe(refusal: &Refusal) -> String {
    let message = &refusal.message[..refusal.message.floor_char_boundary(MAX_MESSAGE_BYTES)];
    format!("the server says: {} (error {})", message.replace(char::is_control, " "), refusal.code)
}

pub fn too_large_for_packet(bytes: usize, max_packet: usize) -> Fault {
    Fault::bad_file(
        format!("a statement would take {bytes} bytes, and the server takes {max_packet}"),
        "raise the server's `max_allowed_packet`",
    )
}
