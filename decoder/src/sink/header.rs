//! Gives each of a file's fields its place: named by `from`, dropped, flattened, or joined by the columns of its path.

use blobsluice_config::{DeclaredType, Format};
use blobsluice_model::Fault;
use blobsluice_model::names::normalise;
use blobsluice_model::table::MAX_COLUMNS;
use blobsluice_model::types::ColumnType;
use bytesize::ByteSize;

use super::Sink;
use super::field::{FileField, Origin};
use super::roles::Role;
use crate::excerpt::{is_withholding, quoted};
use crate::halt::Halt;
use crate::shaping::Usage;
use crate::typing::Policy;

/// The most that the names of a file's columns may take together. Each is copied many times, and into the ledger.
const MAX_NAME_BYTES: usize = 4 << 20;

impl Sink<'_> {
    /// Adds a field, and gives its number. Two fields may have one name.
    pub fn field(&mut self, name: &str, kind: ColumnType) -> Result<usize, Halt> {
        let number = self.reader_fields.len();
        self.check_width(number)?;
        self.count_name(name.len())?;
        let heading = match name.trim() {
            "" => format!("column_{}", number + 1),
            _ => name.replace('\0', "_"),
        };
        let levels = self.rule.flatten.levels();
        let may_be_object = self.format.nests() && matches!(kind, ColumnType::Json | ColumnType::Untyped);
        let role = if levels > 0 && may_be_object && !self.columns.mentions(&normalise(&heading)) {
            Role::Nested(self.flattener.add(heading.clone(), kind, Some(levels))?)
        } else {
            self.place(&heading, kind, Origin::Reader(number))?
        };
        self.is_direct &= role == Role::Field(number);
        self.needs_single_rows |= !matches!(role, Role::Field(_) | Role::Dropped);
        self.reader_fields.push((heading, role));
        Ok(number)
    }

    /// As the file spells it.
    pub fn name_of(&self, field: usize) -> &str {
        &self.reader_fields[field].0
    }

    /// Whether nothing looks at the field's values.
    pub fn ignores(&self, field: usize) -> bool {
        self.reader_fields[field].1 == Role::Dropped && self.rule.skip_rows.is_none()
    }

    /// Counts bytes that are kept to tell the file's fields apart.
    pub(crate) fn count_name(&mut self, bytes: usize) -> Result<(), Fault> {
        self.name_bytes += bytes;
        if self.name_bytes <= MAX_NAME_BYTES {
            return Ok(());
        }
        Err(Fault::bad_file(
            format!("the names of the file's columns take more than {}", ByteSize(MAX_NAME_BYTES as u64)),
            "check `delimiter`, `header` and `records`, or have it sent with shorter names",
        ))
    }

    fn check_width(&self, fields: usize) -> Result<(), Fault> {
        let most = self.limits.columns.min(MAX_COLUMNS);
        if fields < most {
            return Ok(());
        }
        Err(Fault::bad_file(
            format!("the file has more than {most} columns (`limits.columns`)"),
            "check `delimiter`, `header` and `records`, raise the limit as far as 1590, or have the file split",
        ))
    }

    /// The role of the values at a node of the flattener that are no objects.
    pub(super) fn role_of_leaf(&mut self, node: usize) -> Result<Role, Fault> {
        if let Some(role) = self.leaf_roles.get(&node) {
            return Ok(*role);
        }
        let (path, kind) = self.flattener.column(node);
        let role = self.place(&path, kind, Origin::Nested)?;
        self.leaf_roles.insert(node, role);
        Ok(role)
    }

    /// Adds the columns of the file's path. They come after the file's own, so call it once the first record is known.
    pub(super) fn add_path_fields(&mut self) -> Result<(), Fault> {
        if self.path_columns.is_empty() {
            return Ok(());
        }
        let mut values = Vec::new();
        for column in std::mem::take(&mut self.path_columns) {
            let value = column
                .value
                .filter(|text| Some(text) != self.rule.null_value.as_ref() && !self.rule.lists_as_null(text));
            if let Role::Field(field) = self.place(&column.name, ColumnType::Untyped, Origin::Path)? {
                values.push((field, value));
            }
        }
        self.path_values = values.into();
        Ok(())
    }

    fn place(&mut self, heading: &str, kind: ColumnType, origin: Origin) -> Result<Role, Fault> {
        // Most rules name no column, and most files are too small to hide the cost of normalising.
        let spelled = if self.minds_names { normalise(heading) } else { String::new() };
        let name = self.columns.new_name(&spelled).unwrap_or(heading);
        let column = if name == heading { spelled.clone() } else { normalise(name) };
        if let Some(role) = self.roles.steering(&column) {
            return Ok(role);
        }
        let usage = self.columns.usage(&column, origin == Origin::Path || self.roles.is_found_key(&column));
        if self.minds_names {
            self.seen.insert(column.clone());
        }
        if usage == Usage::Refused {
            self.refused.get_or_insert_with(|| heading.to_owned());
        } else if origin != Origin::Path {
            self.has_named_column = true;
        }
        self.refuse_other_column()?;
        match usage {
            Usage::Dropped | Usage::Refused => return Ok(Role::Dropped),
            Usage::Masked if origin == Origin::Path => {
                self.warn(format!(
                    "column {column} is masked, and `__file` shows the value that its folder has"
                ));
            }
            Usage::Stored | Usage::Masked | Usage::Hidden => {}
        }
        if let Some(twin) = self.twin(&column, &spelled, origin) {
            self.needs_single_rows = true;
            self.shared_fields.push(twin);
            return Ok(Role::Field(twin));
        }
        let number = self.fields.len();
        self.check_width(number)?;
        let declared = Policy::new(self.rule, self.columns.declaration(&column), self.split_by_commas);
        if let Some(filter) = &mut self.filter {
            let tests = self.columns.tested.iter().enumerate().filter(|(_, tested)| **tested == column);
            tests.for_each(|(index, _)| filter.bind(index, number, &declared));
        }
        let (mut policy, clear) = match usage {
            Usage::Stored => (declared, None),
            _ => (
                Policy::new(self.rule, Some(&DeclaredType::Text.into()), self.split_by_commas),
                Some(declared).filter(|policy| policy.declared.is_some_and(|kind| kind != ColumnType::Text)),
            ),
        };
        let is_needed;
        (is_needed, policy.is_key) = self.roles.bind(&column, number);
        self.needs_single_rows |= clear.is_some();
        let (name, heading, is_tested) =
            (name.to_owned(), heading.to_owned(), self.columns.is_tested(&column));
        self.fields.push(FileField {
            name,
            heading,
            column,
            kind,
            policy,
            clear,
            usage,
            origin,
            is_needed,
            is_tested,
        });
        Ok(Role::Field(number))
    }

    /// Until some name is known to the rule, the header may be a row of data, whose values must not be quoted.
    fn refuse_other_column(&self) -> Result<(), Fault> {
        let Some(heading) = self.refused.as_ref().filter(|_| self.has_named_column || !is_withholding())
        else {
            return Ok(());
        };
        Err(Fault::bad_file(
            format!("the file has the column {}, which `columns` does not name", quoted(heading)),
            "add it to `columns`, with `drop: true` if it is not wanted, or change `other_columns: fail`",
        ))
    }

    /// An earlier field that feeds the same column: under another of its names, or from the path rather than the file.
    /// A name that simply comes twice gets two columns.
    fn twin(&self, column: &str, spelled: &str, origin: Origin) -> Option<usize> {
        let is_twin = |(number, field): &(usize, &FileField)| {
            let is_of_path = field.origin == Origin::Path;
            if is_of_path || origin == Origin::Path {
                is_of_path != (origin == Origin::Path) && !self.shared_fields.contains(number)
            } else {
                normalise(&field.heading) != spelled
            }
        };
        let namesakes =
            self.fields.iter().enumerate().filter(|(_, field)| self.minds_names && field.column == column);
        namesakes.into_iter().find(is_twin).map(|(number, _)| number)
    }

    /// XML has no types, though its nested values come as JSON strings.
    pub(super) fn nested_strings_are_loose(&self) -> bool {
        self.format == Format::Xml
    }
}
