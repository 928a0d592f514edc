//! Converts between faults and gRPC statuses. The whole fault travels in the status's details.

use std::error::Error;

use blobsluice_model::fault::chain;
use blobsluice_model::wire::Wire;
use blobsluice_model::{Class, Fault};
use prost::Message;
use tonic::{Code, Status};

pub fn status_of(fault: Fault) -> Status {
    let code = match fault.class {
        Class::BadFile => Code::InvalidArgument,
        Class::Moved => Code::Aborted,
        Class::Passing => Code::Unavailable,
        Class::NeedsPerson => Code::FailedPrecondition,
    };
    let details: blobsluice_proto::Fault = fault.clone().pack();
    Status::with_details(code, fault.cause, details.encode_to_vec().into())
}

/// The fault that the other node reported, or `None` if the call failed without the node reporting one.
pub fn reported_fault(status: &Status) -> Option<Fault> {
    Wire::unpack(blobsluice_proto::Fault::decode(status.details()).ok()?).ok()
}

/// The fault for a failed call to the node at `url`.
pub fn fault_of(status: &Status, url: &str) -> Fault {
    if let Some(fault) = reported_fault(status) {
        return fault;
    }
    if status.code() == Code::Unauthenticated {
        return Fault::needs_person(
            format!("{url} refuses this node"),
            "give every node the same BLOBSLUICE_TOKEN",
        );
    }
    let reason = status.source().map_or_else(|| status.message().to_owned(), chain);
    Fault::passing(format!("{url} does not answer: {reason}"))
}
