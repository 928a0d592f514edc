//! The error of a call to a Destination. It becomes a [`Fault`] when it leaves the loader.

use blobsluice_model::Fault;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug)]
pub enum Error {
    /// A lock was not free in time. The transaction is over, and a new one may simply try again.
    Locked,
    Fault(Fault),
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        match error {
            Error::Locked => Self::passing("another transaction holds a lock that this one needs"),
            Error::Fault(fault) => fault,
        }
    }
}
