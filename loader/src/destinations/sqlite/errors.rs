//! Classes SQLite's errors by what happens next.

use blobsluice_model::Fault;
use rusqlite::ErrorCode;

use crate::error::Error;

/// `key` is the key of the database's URL.
pub fn classify(error: rusqlite::Error, key: &str) -> Error {
    let cause = format!("SQLite says: {error}");
    let fault = match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => return Error::Locked,
        Some(ErrorCode::FileLockingProtocolFailed | ErrorCode::SchemaChanged) => Fault::passing(cause),
        Some(ErrorCode::ConstraintViolation | ErrorCode::TooBig) => {
            Fault::bad_file(cause, "correct the file, or the constraint or trigger that refuses it")
        }
        _ => Fault::needs_person(
            cause,
            format!("check that `{key}` names a database that can be written, with room on its disk"),
        ),
    };
    fault.into()
}
