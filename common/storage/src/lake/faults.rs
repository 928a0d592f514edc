//! The faults that every kind of place gives.

use blobsluice_model::{Class, Fault, Result};

/// Paths also come from logs that other programs have written, and none may lead out of the Destination.
pub fn checked(path: &str) -> Result<&str> {
    if path.starts_with('/') || path.split('/').any(|part| part == "." || part == "..") {
        return Err(Fault::needs_person(
            format!("the path {path} does not lie plainly within `destination.url`"),
            "have the table's files written inside its own folder",
        ));
    }
    Ok(path)
}

/// The code that sources share blames the object that it reads. Here, that must not count against a source's file.
pub fn of_destination(fault: Fault) -> Fault {
    let class = match fault.class {
        Class::BadFile => Class::NeedsPerson,
        Class::Moved => Class::Passing,
        Class::Passing | Class::NeedsPerson => return fault,
    };
    Fault { class, cause: format!("in the Destination, {}", fault.cause), ..fault }
}

pub fn lacks_put_if_absent(evidence: &str) -> Fault {
    Fault::needs_person(
        format!("the Destination's store has no put-if-absent, so commits could be lost: {evidence}"),
        "set `destination.url` to a store with conditional writes (If-None-Match), or to a disk with hard links",
    )
}

pub fn too_short(path: &str) -> Fault {
    Fault::needs_person(
        format!("{path} in the Destination is shorter than its table says"),
        "restore the file, or load the table again with `resync`",
    )
}
