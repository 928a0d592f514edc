//! Classes PostgreSQL's errors by what happens next.

use blobsluice_model::Fault;
use blobsluice_model::fault::chain;

use crate::sql::unreachable_destination;
use crate::store::locked;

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
    let detail = refusal.detail().map(|detail| format!(" ({})", &detail[..detail.floor_char_boundary(300)]));
    let cause = format!("PostgreSQL says: {}{}", refusal.message(), detail.unwrap_or_default());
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
        b"0A000" | b"2BP01" => {
            Fault::needs_person(cause, "drop the view or other object, sync, and make it again")
        }
        b"42P01" | b"3F000" => Fault::passing(cause),
        [b'5', b'4', ..] => Fault::bad_file(
            cause,
            "the rows are too wide or the key too long for PostgreSQL; split the file's columns",
        ),
        [b'2', b'2' | b'3', ..] | [b'P', b'0', ..] => Fault::bad_file(
            cause,
            "mend the file, or the constraint, trigger or database encoding that refuses it",
        ),
        _ => Fault::needs_person(cause, "see the server's log"),
    }
}
