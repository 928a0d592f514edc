//! The roles of the nodes that send heartbeats.

use blobsluice_model::Fault;
use blobsluice_proto::{Beat, Role};

/// A pipeline needs at least one node of each.
pub const WORKER_ROLES: [Role; 3] = [Role::Scanner, Role::Decoder, Role::Loader];

pub fn has_role(beat: &Beat, role: Role) -> bool {
    beat.roles().any(|own| own == role)
}

/// The role as its command spells it.
pub fn role_name(role: Role) -> String {
    role.as_str_name().trim_start_matches("ROLE_").to_lowercase()
}

/// The fault of a cluster in which no live node has this role.
pub fn no_node(role: Role) -> Fault {
    let role = role_name(role);
    Fault::passing(format!("the cluster has no {role}"))
        .with_remedy(format!("start one with `blobsluice {role}`"))
}
