//! Classes PostgreSQL's errors by what happens next.

use blobsluice_model::Fault;
use blobsluice_model::fault::chain;
use blobsluice_model::table::TableName;
use tokio_postgres::error::{DbError, SqlState};

use crate::sql::unreachable_destination;
use crate::store::locked;

fn quote(refusal: &DbError) -> String {
    let detail = refusal.detail().map(|detail| format!(" ({})", &detail[..detail.floor_char_boundary(300)]));
    format!("PostgreSQL says: {}{}", refusal.message(), detail.unwrap_or_default())
}

/// For an ALTER TABLE that a view, a generated column or the like stands in the way of.
pub fn blocked_change(error: &tokio_postgres::Error, table: &TableName) -> Option<Fault> {
    let blocking = [SqlState::FEATURE_NOT_SUPPORTED, SqlState::DEPENDENT_OBJECTS_STILL_EXIST];
    let refusal = error.as_db_error().filter(|refusal| blocking.contains(refusal.code()))?;
    Some(Fault::bad_file(
        format!("table {table} needs a change that something blocks. {}", quote(refusal)),
        "drop the view or other object that it names, load again, and then put it back",
    ))
}

pub fn classify(error: tokio_postgres::Error) -> Fault {
    let Some(refusal) = error.as_db_error() else {
        let cause = chain(&error);
        return match () {
            () if cause.contains("password missing") => {
                Fault::needs_person(cause, "put the password into `destination.url`")
            }
            () if cause.contains("certificate") || cause.contains("does not support TLS") => {
                Fault::needs_person(cause, "check `sslmode` and `sslrootcert` in `destination.url`")
            }
            () => unreachable_destination(cause),
        };
    };
    let cause = quote(refusal);
    match refusal.code().code().as_bytes() {
        b"55P03" => locked(),
        b"53100" => Fault::needs_person(cause, "free some of the server's disk"),
        b"53200" => Fault::needs_person(
            cause,
            "give the server more memory, or raise its `max_locks_per_transaction`",
        ),
        b"57P04" | [b'2', b'8', ..] | [b'3', b'D', ..] => Fault::needs_person(
            cause,
            "check the user, password, database and `sslmode` in `destination.url`",
        ),
        // Lost connections, deadlocks, shutdowns, too many connections, and a standby that has yet to be promoted.
        b"25P03" | b"25006" | [b'0', b'8', ..] | [b'4', b'0', ..] | [b'5', b'3' | b'7' | b'8', ..] => {
            Fault::passing(cause)
        }
        b"42501" => Fault::needs_person(
            cause,
            "grant the user of `destination.url` CREATE on the database, and its tables",
        ),
        b"0A000" => Fault::needs_person(cause, "undo the change to the table that it speaks of"),
        b"42P01" | b"3F000" => Fault::passing(cause),
        [b'5', b'4', ..] => Fault::bad_file(
            cause,
            "a value is too large for an index on the table, or a row for a page; drop that index, or shorten the value",
        ),
        [b'2', b'2' | b'3', ..] | [b'P', b'0', ..] => Fault::bad_file(
            cause,
            "mend the file, or the constraint, trigger or database encoding that refuses it",
        ),
        _ => Fault::needs_person(cause, "see the server's log"),
    }
}
