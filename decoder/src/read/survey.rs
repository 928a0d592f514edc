//! Checks a file's values without keeping them, to learn what its table must look like.

use std::collections::BTreeSet;

use blobsluice_config::{Limits, OnTypeConflict, Rule};
use blobsluice_model::names::normalise;
use blobsluice_model::table::{Demand, Field, Table};
use blobsluice_model::types::ColumnType;
use blobsluice_model::{Fault, Result};

use super::sink::{FileField, unfit};
use crate::typing::{Converter, Evidence, Reading, Value};

pub struct Surveyor {
    rescues: bool,
    evidence: Vec<Evidence>,
    /// For each field, a column to try its values on, if the rule declares its type.
    probes: Vec<Option<Converter>>,
    /// The names in the rule's `columns`.
    declared: Vec<String>,
    clients: BTreeSet<String>,
    most_clients: usize,
}

/// What one file or archive member holds.
#[derive(Clone, Debug, Default)]
pub struct Surveyed {
    pub header: Vec<Field>,
    pub readings: Vec<Reading>,
    /// Of what stayed in doubt, which the rest of a file may settle.
    pub warnings: Vec<String>,
}

impl Surveyor {
    pub fn new(rule: &Rule, limits: &Limits) -> Self {
        let rescues = rule.on_type_conflict == OnTypeConflict::Rescue;
        Self {
            rescues,
            evidence: Vec::new(),
            probes: Vec::new(),
            declared: rule.columns.keys().cloned().collect(),
            clients: BTreeSet::new(),
            most_clients: limits.clients,
        }
    }

    /// Gives the reason if it is a bad row, whose values then prove nothing.
    pub fn row<'v>(
        &mut self,
        fields: &[FileField],
        client: Option<String>,
        line: u64,
        values: impl Iterator<Item = (usize, Value<'v>)> + Clone,
    ) -> Result<Option<String>> {
        self.meet(fields);
        let declares = !self.declared.is_empty();
        for (field, value) in values.clone().take(if declares { usize::MAX } else { 0 }) {
            if let Some(probe) = &mut self.probes[field]
                && !probe.could_take(value)
            {
                return Ok(Some(unfit(value, &fields[field].name, probe.column.kind())));
            }
        }
        for (field, value) in values {
            self.evidence[field].observe(line, value, self.rescues || declares);
        }
        if client.is_some_and(|client| self.clients.insert(client)) && self.clients.len() > self.most_clients
        {
            let cause = format!("the file has more than {} clients", self.most_clients);
            return Err(
                Fault::bad_file(cause, "check `x__client_id`, or raise `limits.clients`").at_line(line)
            );
        }
        Ok(None)
    }

    pub fn clients(&self) -> &BTreeSet<String> {
        &self.clients
    }

    fn meet(&mut self, fields: &[FileField]) {
        for field in &fields[self.evidence.len()..] {
            self.evidence.push(Evidence::new(field.policy, field.kind));
            self.probes.push(
                field.policy.declared.map(|kind| Converter::new(kind, field.policy, Reading::default())),
            );
        }
    }

    /// `table` is the file's table as it is now, if there is one.
    pub fn finish(mut self, fields: &[FileField], table: Option<&Table>) -> Result<Surveyed> {
        self.meet(fields);
        let names: Vec<&str> = fields.iter().map(|field| field.name.as_str()).collect();
        let bound = table.map(|table| table.bind(&names));
        let mut surveyed = Surveyed::default();
        if self.evidence.iter().any(Evidence::proves_decimal_commas) {
            self.evidence.iter_mut().for_each(Evidence::stand_beside_decimal_commas);
        }
        if table.is_none() {
            let has = |declared: &String| names.iter().any(|name| normalise(name) == normalise(declared));
            let unused = self.declared.iter().filter(|declared| !has(declared));
            surveyed
                .warnings
                .extend(unused.map(|name| format!("`columns` declares {name}, which the file lacks")));
        }
        for (place, (field, evidence)) in fields.iter().zip(&self.evidence).enumerate() {
            let column = table.zip(bound.as_ref().and_then(|bound| bound[place]));
            let existing = column.map(|(table, position)| table.columns[position].kind);
            let (found, reading, doubt) = evidence.verdict();
            let kind = field.policy.declared.unwrap_or(found);
            let demand = Demand::of(field.policy.declared.is_some(), self.rescues);
            if let Some(doubt) = doubt {
                let typed = field.policy.declared.or(existing);
                if typed.is_some_and(|kind| doubt.concerns(kind))
                    && (doubt.decides_type || demand != Demand::Widen)
                {
                    return Err(Fault::bad_file(doubt.cause(&field.name), doubt.remedy()).at_line(doubt.line));
                }
                if doubt.decides_type && field.policy.declared.is_none() && existing != Some(ColumnType::Text)
                {
                    let (line, cause, remedy) = (doubt.line, doubt.cause(&field.name), doubt.remedy());
                    surveyed.warnings.push(format!(
                        "line {line}: {cause}, so the column is text; {remedy}, and run `resync --rebuild`"
                    ));
                }
            }
            if evidence.has_dots_and_month_first() {
                surveyed.warnings.push(format!(
                    "column {} has the month first, but a file with only dates such as 01.02.2026 would be read \
                     with the day first; set `date_order`",
                    field.name
                ));
            }
            surveyed.header.push(Field { name: field.name.clone(), kind, demand });
            surveyed.readings.push(reading);
        }
        Ok(surveyed)
    }
}
