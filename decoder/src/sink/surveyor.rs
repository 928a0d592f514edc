//! Checks a file's values without keeping them, to learn what its table must look like.

use std::collections::BTreeSet;

use blobsluice_config::{Limits, OnTypeConflict, Rule, Target};
use blobsluice_model::report::Fix;
use blobsluice_model::table::{Demand, Field, Needs, Table};
use blobsluice_model::types::ColumnType;
use blobsluice_model::{Fault, Result};

use super::field::{FileField, Origin};
use super::notes::Notes;
use crate::excerpt::{Example, excerpt};
use crate::typing::{Converter, Evidence, Reading, Value};
use crate::warning::{Warning, date_orders};

/// A client's id is kept for each of its tables.
const MAX_CLIENT_BYTES: usize = 4096;

pub struct Surveyor {
    rescues: bool,
    evidence: Vec<Evidence>,
    /// For each field, a column to try its values on, if its type is declared.
    probes: Vec<Option<Converter>>,
    clients: BTreeSet<String>,
    most_clients: usize,
}

/// What one file or archive member holds.
#[derive(Clone, Debug)]
pub struct Surveyed {
    pub target: Target,
    /// What this member alone needs of the first table that it feeds.
    pub needs: Option<Needs>,
    /// The fields that have columns. The lists below are in this order.
    pub header: Vec<Field>,
    pub is_from_path: Vec<bool>,
    /// Set if the names come from a row of a grid.
    pub header_line: Option<u64>,
    pub rows: u64,
    /// How each field spells its numbers and dates.
    pub readings: Vec<Reading>,
    /// By field: the type that its column would have, if this file did not make it text.
    pub expected: Vec<Option<ColumnType>>,
    /// By field: whether its column was text before this file.
    pub was_text: Vec<bool>,
    pub has_decimal_commas: bool,
    /// Some spelling stayed open, which the rest of a file may settle.
    pub has_doubt: bool,
    pub header_warning: Option<String>,
    pub warnings: Vec<Warning>,
}

impl Surveyed {
    /// Roughly the memory that it takes. The header is kept for the member, and for its needs.
    pub fn size(&self) -> usize {
        let header: usize = self.header.iter().map(|field| size_of::<Field>() + 8 + field.name.len()).sum();
        size_of::<Self>() + 2 * header + self.warnings.iter().map(|it| it.text.len()).sum::<usize>()
    }
}

impl Surveyor {
    pub fn new(rule: &Rule, limits: &Limits) -> Self {
        let rescues = rule.on_type_conflict == OnTypeConflict::Rescue;
        Self {
            rescues,
            evidence: Vec::new(),
            probes: Vec::new(),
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
        for (field, value) in values.clone() {
            if let Some(probe) = &mut self.probes[field]
                && !probe.could_take(value)
            {
                return Ok(Some(fields[field].unfit(value, probe.column.kind())));
            }
        }
        for (field, value) in values {
            self.evidence[field].observe(line, value, self.rescues || self.probes[field].is_some());
        }
        if let Some(client) = client.as_ref().filter(|client| client.len() > MAX_CLIENT_BYTES) {
            let cause = format!("the client {} is longer than {MAX_CLIENT_BYTES} bytes", excerpt(client));
            return Err(Fault::bad_file(cause, "check `x__client_id`").at_line(line));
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

    /// Takes the values of a row that is left out, in those fields that `where` looks at.
    pub fn observe_tested<'v>(
        &mut self,
        fields: &[FileField],
        line: u64,
        values: impl Iterator<Item = (usize, Value<'v>)>,
    ) {
        self.meet(fields);
        for (field, value) in values.filter(|(field, _)| fields[*field].is_tested) {
            if self.probes[field].as_mut().is_none_or(|probe| probe.could_take(value)) {
                self.evidence[field].observe(line, value, self.rescues || self.probes[field].is_some());
            }
        }
    }

    pub fn clients(&self) -> &BTreeSet<String> {
        &self.clients
    }

    fn meet(&mut self, fields: &[FileField]) {
        for field in &fields[self.evidence.len()..] {
            self.evidence.push(Evidence::new(field.policy.clone(), field.kind));
            self.probes.push(field.probe());
        }
    }

    /// `table` is the file's table as it is now, if there is one. `lacking` is as `Sink::lacking_columns` gives it.
    pub fn finish(
        mut self,
        target: &Target,
        fields: &[FileField],
        notes: &Notes,
        lacking: &[(String, bool)],
        table: Option<&Table>,
    ) -> Result<Surveyed> {
        self.meet(fields);
        let names: Vec<&str> =
            fields.iter().filter(|field| field.has_column()).map(|field| field.name.as_str()).collect();
        let bound = table.map(|table| table.bind(&names));
        let mut surveyed = Surveyed {
            target: target.clone(),
            needs: None,
            header: Vec::new(),
            is_from_path: Vec::new(),
            header_line: notes.header_line,
            rows: notes.rows,
            readings: Vec::new(),
            expected: Vec::new(),
            was_text: Vec::new(),
            has_decimal_commas: self.evidence.iter().any(Evidence::proves_decimal_commas),
            has_doubt: false,
            header_warning: None,
            warnings: Vec::new(),
        };
        if surveyed.has_decimal_commas {
            self.evidence.iter_mut().for_each(Evidence::stand_beside_decimal_commas);
        }
        let has_new_column = bound.as_ref().is_some_and(|bound| bound.contains(&None));
        for (name, is_sought) in lacking {
            if *is_sought && (table.is_none() || has_new_column) {
                surveyed.warnings.push(format!(
                    "`columns` declares {name}, which the file lacks; if it is there under another name, it is loaded \
                     as it is, so add that name to its `from`, or have `flatten` reach it, and run `resync --rebuild`"
                ).into());
            } else if table.is_none() {
                surveyed.warnings.push(format!("`columns` declares {name}, which the file lacks").into());
            }
        }
        let with_columns = fields.iter().zip(&self.evidence).filter(|(field, _)| field.has_column());
        for (index, (field, evidence)) in with_columns.enumerate() {
            let column = table.zip(bound.as_ref().and_then(|bound| bound[index]));
            let existing = column.map(|(table, position)| table.columns[position].kind);
            let verdict = evidence.verdict(existing, self.rescues);
            let demand = Demand::of(field.policy.declared.is_some(), self.rescues);
            if let Some(doubt) = &verdict.doubt {
                let typed = field.policy.declared.or(existing);
                if typed.is_some_and(|kind| doubt.concerns(kind))
                    && (doubt.decides_type || demand != Demand::Widen)
                {
                    let fault = Fault::bad_file(doubt.cause(&field.name), doubt.remedy());
                    return Err(fault.at_line(doubt.example.line));
                }
                surveyed.has_doubt |= doubt.decides_type;
            }
            if let Some(Example { line, text }) = evidence.dots_with_month_first() {
                let text = format!(
                    "line {line}: {text} in column {} has the month first, but a file with only dates such as \
                     01.02.2026 would be read with the day first; set `date_order`",
                    field.name
                );
                surveyed.warnings.push(Warning::new(text, date_orders()));
            }
            let (kind, beyond_float) = (field.policy.declared.unwrap_or(verdict.kind), verdict.beyond_float);
            surveyed.header.push(Field { name: field.name.clone(), kind, demand, beyond_float });
            let orders_rows = target.layout.order_by.as_ref() == Some(&field.column);
            let is_text = existing.unwrap_or_default().join(kind) == ColumnType::Text
                && existing != Some(ColumnType::Text);
            if orders_rows && is_text && demand == Demand::Widen {
                let text = format!(
                    "column {} is text, so `order_by` puts `9` after `10`; declare its type in `columns`, which may be `text`",
                    field.name
                );
                surveyed.warnings.push(Warning::new(text, [Fix::of_type(&field.name, "text")]));
            }
            surveyed.is_from_path.push(field.origin == Origin::Path);
            surveyed.was_text.push(existing == Some(ColumnType::Text));
            surveyed.readings.push(verdict.reading);
            surveyed
                .expected
                .push(existing.filter(|it| *it != ColumnType::Text && *it != ColumnType::Untyped));
        }
        Ok(surveyed)
    }
}
