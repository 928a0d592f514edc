//! The fields that do more than hold values: keys, and a dataset's `x__delete` and `x__client_id`.

use blobsluice_config::{Mode, Target};
use blobsluice_model::names::normalise;
use blobsluice_model::table::Layout;

use crate::typing::{Value, flag};

pub struct Roles {
    /// The layout that the rule asks for. In a dataset with no `key`, the header's `cp__` columns supply the key.
    pub layout: Layout,
    mode: Option<Mode>,
    finds_key: bool,
    roles: Vec<Role>,
    stored: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    /// An ordinary field, with its number among the stored fields and its index in the key, if it is in it.
    Stored(usize, Option<usize>),
    Delete,
    Client,
}

/// Where a row goes, and what it does there.
#[derive(Default)]
pub struct Address {
    pub client: Option<String>,
    pub deletes: bool,
}

impl Roles {
    pub fn new(target: &Target) -> Self {
        let mode = target.export_part().map(|export_part| export_part.mode);
        let finds_key = mode.is_some() && target.layout.key.is_empty();
        Self { layout: target.layout.clone(), mode, finds_key, roles: Vec::new(), stored: 0 }
    }

    pub fn len(&self) -> usize {
        self.roles.len()
    }

    #[inline]
    pub fn are_plain(&self) -> bool {
        self.mode.is_none() && self.layout.key.is_empty()
    }

    pub fn has_clients(&self) -> bool {
        self.roles.contains(&Role::Client)
    }

    /// Gives the next field its role. `None` if it is not stored, and else whether it is of the key.
    pub fn add(&mut self, name: &str) -> Option<bool> {
        let name = if self.are_plain() { String::new() } else { normalise(name) };
        if self.finds_key && name.starts_with("cp__") && !self.layout.key.contains(&name) {
            self.layout.key.push(name.clone());
            self.layout.key.sort();
            // Files may order their columns as they like, so the key's order is that of the names.
            let index = self.layout.key.partition_point(|other| *other < name);
            for role in &mut self.roles {
                if let Role::Stored(_, Some(later)) = role {
                    *later += usize::from(*later >= index);
                }
            }
        }
        let role = match name.as_str() {
            "x__delete" | "x__deleted" if self.mode.is_some() => Role::Delete,
            "x__client_id" if self.mode.is_some() => Role::Client,
            _ => {
                let is_free = |index: &usize| {
                    !self
                        .roles
                        .iter()
                        .any(|role| matches!(role, Role::Stored(_, taken) if *taken == Some(*index)))
                };
                Role::Stored(self.stored, self.layout.key.iter().position(|key| *key == name).filter(is_free))
            }
        };
        self.roles.push(role);
        let Role::Stored(_, key) = role else { return None };
        self.stored += 1;
        Some(key.is_some())
    }

    #[inline]
    pub fn stored(&self, field: usize) -> Option<usize> {
        if let Role::Stored(number, _) = self.roles[field] { Some(number) } else { None }
    }

    /// `None` for a row that a `full` leaves out. Fails with the reason for a bad row.
    pub fn address<'v>(
        &self,
        values: impl Iterator<Item = (usize, Value<'v>)> + Clone,
    ) -> Result<Option<Address>, String> {
        let filled =
            values.filter(|(_, value)| !value.is_blank()).map(|(field, value)| (self.roles[field], value));
        let mut address = Address::default();
        for (role, value) in filled.clone().filter(|(role, _)| !matches!(role, Role::Stored(..))) {
            let text = value.spelled();
            if role == Role::Client {
                address.client = Some(text.trim().to_owned()).filter(|client| !client.is_empty());
            } else if !text.is_empty() {
                address.deletes |=
                    flag(text.trim().as_bytes()).ok_or("x__delete is neither true nor false")?;
            }
        }
        if address.deletes && self.mode == Some(Mode::Full) {
            return Ok(None);
        }
        let has = |index: usize| {
            filled.clone().any(|(role, _)| matches!(role, Role::Stored(_, key) if key == Some(index)))
        };
        if let Some((_, name)) = self.layout.key.iter().enumerate().find(|(index, _)| !has(*index)) {
            Err(format!("the row has no value in {name}, a column of the `key`"))
        } else if address.client.is_none() && self.mode.is_some() && self.has_clients() {
            Err("x__client_id is empty".to_owned())
        } else if address.deletes && self.layout.key.is_empty() {
            Err("x__delete is true, and the dataset has no `key` or `cp__` column to delete by".to_owned())
        } else {
            Ok(Some(address))
        }
    }
}
