//! The client's side of MySQL's text protocol, over the packets of `mysql_common`.
//!
//! `mysql_async` cannot be given a certificate verifier, and a dropped connection of its own stays open until the
//! server has answered. A load's locks must be free as soon as it is given up.

mod failure;
mod link;
mod packets;
mod sign_in;

pub use self::failure::{Failure, Refusal};
pub use self::link::{Link, Reply};
pub use self::sign_in::{Account, Address, Tls, connect};
