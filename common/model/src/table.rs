//! Tables, which of their columns a file's fields feed, and how they grow to fit a file.

use std::collections::{HashMap, HashSet, VecDeque};
use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use crate::capacity::{Capacity, MySqlLimits};
use crate::digest::digest;
use crate::fault::{Class, Fault, Result};
use crate::names::{normalise, normalise_part, shortened, suffixed};
use crate::types::ColumnType;

/// PostgreSQL's 1,600 columns, less room for ours.
pub const MAX_COLUMNS: usize = 1590;

/// Our own columns and PostgreSQL's, which no column from a file may be called.
const RESERVED: [&str; 17] = [
    "__order",
    "__rank",
    "__deleted",
    "__file",
    "__line",
    "__version",
    "__metadata",
    "__tags",
    "__rescued",
    "__modified_at",
    "__loaded_at",
    "cmax",
    "cmin",
    "ctid",
    "tableoid",
    "xmax",
    "xmin",
];

/// Reserved only in tables that have it, since a file's column of this name keeps it in any other.
pub const DELETED_AT: &str = "__deleted_at";

/// The table that a rule asks for. The name that it gets can differ: see [`Table::name`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TableKey {
    /// The name in normalised form, before it is cut to a length that a Destination takes.
    pub schema: String,
    /// The name in normalised form, before it is cut to a length that a Destination takes.
    pub name: String,
    /// The part of a file's path that the name was made from, as written: it keeps the tables of `a-b.csv` and
    /// `a_b.csv` apart. Empty when the rule alone gives the name.
    pub origin: String,
    /// The id of the dataset that the table belongs to, or empty.
    #[serde(default)]
    pub dataset: String,
}

impl TableKey {
    /// The table's identity within its pipeline.
    pub fn id(&self) -> String {
        digest([&self.schema, &self.name, &self.origin, &self.dataset])
    }

    /// The key that a rule gives the table once its `schema` and `table` spell out this name.
    pub fn renamed(&self, to: &TableName) -> Self {
        let plain = Self { schema: to.schema.clone(), name: to.name.clone(), ..Self::default() };
        if self.dataset.is_empty() { plain } else { Self { dataset: plain.id(), ..plain } }
    }

    /// The table of one client of this dataset.
    pub fn for_client(&self, client: &str) -> Self {
        let part = normalise_part(client);
        let origin = if part == client { self.origin.clone() } else { format!("{}/{client}", self.origin) };
        Self { schema: format!("{}_{part}", self.schema), origin, ..self.clone() }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TableName {
    pub schema: String,
    pub name: String,
}

impl fmt::Display for TableName {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}.{}", self.schema, self.name)
    }
}

/// Which of our optional columns a table has, and so what its primary key is.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Layout {
    /// The normalised names of the columns that rows are upserted by. With none, the key is the file and the line.
    pub key: Vec<String>,
    /// The normalised name of the column whose greatest value decides which row of a key wins.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub order_by: Option<String>,
    /// The table holds one file, so `__file` is not in its key.
    pub single_file: bool,
    pub version: bool,
    pub metadata: bool,
    pub tags: bool,
    pub rescued: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub deleted_at: bool,
}

impl Layout {
    /// Whether a table with this layout can take rows that were meant for `wanted`.
    pub fn covers(&self, wanted: &Self) -> bool {
        self.version == wanted.version && self.key == wanted.key && self.merged(wanted) == *self
    }

    /// The columns that a pipeline adds to all its tables, for a digest.
    pub fn flags(&self) -> [u8; 3] {
        [self.version, self.metadata, self.tags].map(u8::from)
    }

    /// The narrowest layout that has all that either has, the key of this one, and the order of the other.
    pub fn merged(&self, other: &Self) -> Self {
        Self {
            key: self.key.clone(),
            order_by: other.order_by.clone(),
            single_file: self.single_file && other.single_file,
            version: self.version || other.version,
            metadata: self.metadata || other.metadata,
            tags: self.tags || other.tags,
            rescued: self.rescued || other.rescued,
            deleted_at: self.deleted_at || other.deleted_at,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Table {
    pub key: TableKey,
    /// The name in the Destination, with a suffix if the wanted one was taken or too long.
    pub name: TableName,
    /// Rises with each change to the table's shape.
    pub revision: u64,
    pub layout: Layout,
    /// The columns that came from files. They are never removed or reordered.
    pub columns: Vec<Column>,
    /// It depends only on the Destination, so the ledger does not keep it.
    #[serde(skip)]
    pub capacity: Capacity,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Column {
    pub name: String,
    /// The field that the column was made for, as its file spelled it.
    pub source: String,
    #[serde(rename = "type")]
    pub kind: ColumnType,
    /// A decimal column that has met floats, and stays decimal since it has numbers that a float cannot hold.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub takes_floats: bool,
}

impl Column {
    /// The type that it needs in order to take values of `kind` too.
    pub fn joined(&self, kind: ColumnType) -> ColumnType {
        self.kind.join(if self.takes_floats && kind == ColumnType::Float {
            ColumnType::Decimal
        } else {
            kind
        })
    }

    /// Makes this a decimal column, since as a float column it would change some value.
    pub fn become_decimal(&mut self) {
        (self.kind, self.takes_floats) = (ColumnType::Decimal, true);
    }
}

/// What some files need of one table.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Needs {
    pub key: TableKey,
    pub layout: Layout,
    /// One list for each file, because fields that collide within a file need a column each.
    pub headers: Vec<Vec<Field>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Field {
    /// As the file spells it. The reader has replaced a blank name by `column_N`.
    pub name: String,
    pub kind: ColumnType,
    pub demand: Demand,
    /// Some of its integers or decimals would change in a float column.
    pub beyond_float: bool,
}

/// What a field asks of a column that already has another type.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display, strum::EnumString,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Demand {
    /// The column becomes the join of both types.
    Widen,
    /// The column keeps its type; the decoder deals with the values that do not fit.
    Keep,
    /// The rule declares the type, so the column must come to have just that one.
    Exactly,
}

impl Demand {
    pub fn of(declared: bool, rescues: bool) -> Self {
        match (declared, rescues) {
            (true, _) => Self::Exactly,
            (false, true) => Self::Keep,
            (false, false) => Self::Widen,
        }
    }
}

impl Needs {
    /// Joins these to the needs of the same table in `all`.
    pub fn add_to(self, all: &mut Vec<Self>) {
        let Some(same) =
            all.iter_mut().find(|needs| needs.key == self.key && needs.layout.key == self.layout.key)
        else {
            return all.push(self);
        };
        same.layout = same.layout.merged(&self.layout);
        for header in self.headers {
            if !same.headers.contains(&header) {
                same.headers.push(header);
            }
        }
    }
}

impl Table {
    /// A table with no columns yet, under the name that it asks for.
    pub fn new(key: TableKey, layout: Layout) -> Self {
        let name = TableName { schema: shortened(&key.schema), name: shortened(&key.name) };
        Self { key, name, revision: 0, layout, columns: Vec::new(), capacity: Capacity::default() }
    }

    /// For each of one file's field names, the position of the column that takes it. A field goes to the column
    /// that was made for its exact spelling, or else to a free one whose name normalises alike.
    pub fn bind(&self, names: &[impl AsRef<str>]) -> Vec<Option<usize>> {
        if names.iter().map(AsRef::as_ref).eq(self.columns.iter().map(|column| column.source.as_str())) {
            return (0..names.len()).map(Some).collect();
        }
        let mut bound = vec![None; names.len()];
        let mut taken = vec![false; self.columns.len()];
        for spelling in [str::to_owned, normalise] {
            if bound.iter().all(Option::is_some) {
                break;
            }
            let mut free: HashMap<String, VecDeque<usize>> = HashMap::new();
            for (position, column) in self.columns.iter().enumerate().filter(|(at, _)| !taken[*at]) {
                free.entry(spelling(&column.source)).or_default().push_back(position);
            }
            for (slot, name) in bound.iter_mut().zip(names).filter(|(slot, _)| slot.is_none()) {
                *slot = free.get_mut(&spelling(name.as_ref())).and_then(VecDeque::pop_front);
                slot.inspect(|position| taken[*position] = true);
            }
        }
        bound
    }

    /// Whether a row takes the place of another with its key, from whatever file.
    pub fn is_keyed(&self) -> bool {
        !self.layout.key.is_empty()
    }

    /// The column that `order_by` names.
    pub fn order_column(&self) -> Option<&Column> {
        Some(&self.columns[self.bind(&[self.layout.order_by.as_ref()?])[0]?])
    }

    /// This table, grown to meet `needs`. The revision is left as it is.
    pub fn grown(&self, needs: &Needs) -> Result<Self> {
        if self.layout.version && !needs.layout.version {
            return Err(Fault::needs_person(
                format!(
                    "table {} keeps every version of its files, and the pipeline no longer does",
                    self.name
                ),
                "set `updated_files` and `include` as they were, name another `table`, or drop this one",
            ));
        }
        if self.layout.key != needs.layout.key {
            let shown = |key: &[String]| {
                if key.is_empty() { "no key".to_owned() } else { format!("the key ({})", key.join(", ")) }
            };
            let cause = format!(
                "table {} has {}, and the file would need {}",
                self.name,
                shown(&self.layout.key),
                shown(&needs.layout.key)
            );
            let class = if self.key.dataset.is_empty() { Class::NeedsPerson } else { Class::BadFile };
            return Err(
                Fault::new(class, cause).with_remedy("check `key`; if it is right, run `resync --rebuild`")
            );
        }
        if needs.layout.deleted_at && self.columns.iter().any(|column| column.name == DELETED_AT) {
            return Err(Fault::needs_person(
                format!(
                    "table {} has a column {DELETED_AT} from its files, so it cannot be marked",
                    self.name
                ),
                "choose another `deleted_files`, or run `resync --rebuild`, which gives that column a suffix",
            ));
        }
        let mut table = Self { layout: self.layout.merged(&needs.layout), ..self.clone() };
        needs.headers.iter().try_for_each(|fields| table.admit(fields))?;
        let was_float = |at: usize| self.columns.get(at).is_some_and(|it| it.kind == ColumnType::Float);
        for (at, field) in table.bound_fields(needs) {
            let may_widen = field.demand == Demand::Widen || (field.demand == Demand::Keep && !was_float(at));
            if field.beyond_float && may_widen && table.columns[at].kind == ColumnType::Float {
                table.columns[at].become_decimal();
            }
        }
        let order = needs.layout.order_by.iter().filter(|name| !needs.layout.key.contains(name));
        let key = needs.layout.key.iter().chain(order).map(|name| Field {
            name: name.clone(),
            kind: ColumnType::Untyped,
            demand: Demand::Widen,
            beyond_float: false,
        });
        table.admit(&key.collect::<Vec<_>>())?;
        let becomes_text = |at: &usize| table.columns[*at].kind == ColumnType::Text;
        match self.respelled_keys().find(becomes_text).filter(|_| self.revision > 0) {
            Some(at) => Err(Fault::bad_file(
                format!(
                    "the key {} of {} is {}, and as text its values would no longer match the files' spelling",
                    self.columns[at].name, self.name, self.columns[at].kind
                ),
                "fix the file, or declare the column as `text` in `columns` and run `resync --rebuild`",
            )),
            None => Ok(table),
        }
    }

    /// Each field of `needs` that has a column, with that column's position.
    pub fn bound_fields<'a>(&self, needs: &'a Needs) -> Vec<(usize, &'a Field)> {
        let mut all = Vec::new();
        for fields in &needs.headers {
            let bound = self.bind(&fields.iter().map(|field| &field.name).collect::<Vec<_>>());
            all.extend(bound.into_iter().zip(fields).filter_map(|(at, field)| Some((at?, field))));
        }
        all
    }

    /// The positions of the key's columns whose type forgets how a file spelled a value.
    pub fn respelled_keys(&self) -> impl Iterator<Item = usize> {
        let forgets = |at: &usize| {
            !matches!(self.columns[*at].kind, ColumnType::Untyped | ColumnType::Integer | ColumnType::Text)
        };
        self.bind(&self.layout.key).into_iter().flatten().filter(forgets)
    }

    fn admit(&mut self, fields: &[Field]) -> Result<()> {
        let bound = self.bind(&fields.iter().map(|field| &field.name).collect::<Vec<_>>());
        let wanted = self.columns.len() + bound.iter().filter(|position| position.is_none()).count();
        if wanted > MAX_COLUMNS {
            return Err(Fault::bad_file(
                format!("table {} would need {wanted} columns, and can have {MAX_COLUMNS}", self.name),
                "check `delimiter` and `header`, or send the file to a `table` of its own",
            ));
        }
        let own_names: HashSet<String> = fields.iter().map(|field| normalise(&field.name)).collect();
        let mut used: HashSet<String> = self.columns.iter().map(|column| column.name.clone()).collect();
        used.extend(RESERVED.map(str::to_owned));
        used.extend(self.layout.deleted_at.then(|| DELETED_AT.to_owned()));
        for (field, position) in fields.iter().zip(bound) {
            match position {
                Some(position) => self.retype(position, field)?,
                None => {
                    let name = free_name(&field.name, &used, &own_names);
                    used.insert(name.clone());
                    self.columns.push(Column {
                        name,
                        source: field.name.clone(),
                        kind: field.kind,
                        takes_floats: false,
                    });
                }
            }
        }
        Ok(())
    }

    fn retype(&mut self, position: usize, field: &Field) -> Result<()> {
        let column = &mut self.columns[position];
        let is_narrower = column.kind.join(field.kind) == field.kind
            || (column.kind, field.kind) == (ColumnType::Float, ColumnType::Decimal);
        match field.demand {
            Demand::Keep if column.kind != ColumnType::Untyped => {}
            Demand::Exactly if is_narrower => column.kind = field.kind,
            Demand::Exactly => {
                return Err(Fault::needs_person(
                    format!(
                        "column {} of {} is {}, and cannot become the declared {}",
                        column.name, self.name, column.kind, field.kind
                    ),
                    "change `columns`; or run `retype`, which converts the stored values, or `resync --rebuild`",
                ));
            }
            _ => column.kind = column.joined(field.kind),
        }
        column.takes_floats &= column.kind == ColumnType::Decimal;
        Ok(())
    }
}

/// The field's own name, or else the first of `name__2`, `name__3`, ... that is no other field's own.
fn free_name(raw: &str, used: &HashSet<String>, own_names: &HashSet<String>) -> String {
    let own = shortened(&normalise(raw));
    let mut name = own.clone();
    let mut number = 1;
    while used.contains(&name) || (number > 1 && own_names.contains(&name)) {
        number += 1;
        name = suffixed(&own, &format!("__{number}"));
    }
    name
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(table: &Table, names: &[&str], kind: ColumnType, demand: Demand) -> Result<Table> {
        let fields = names
            .iter()
            .map(|name| Field { name: (*name).to_owned(), kind, demand, beyond_float: false })
            .collect();
        table.grown(&Needs { headers: vec![fields], ..Needs::default() })
    }

    fn texts(table: &Table, names: &[&str]) -> Table {
        with(table, names, ColumnType::Text, Demand::Widen).unwrap()
    }

    fn names(table: &Table) -> Vec<&str> {
        table.columns.iter().map(|column| column.name.as_str()).collect()
    }

    #[test]
    fn a_suffix_never_takes_another_fields_own_name() {
        let table = texts(&Table::default(), &["tel", "tel", "tel__2", "xmin", "__line"]);
        assert_eq!(names(&table), ["tel", "tel__3", "tel__2", "xmin__2", "__line__2"]);
    }

    #[test]
    fn names_that_normalise_alike_are_one_column_across_files() {
        let table = texts(&texts(&Table::default(), &["Bin No"]), &["extra", " BIN NO"]);
        assert_eq!(names(&table), ["bin_no", "extra"]);
    }

    #[test]
    fn fields_that_collide_keep_their_columns_in_any_order() {
        let table = texts(&Table::default(), &["rate%", "rate#", "tel", "tel"]);
        assert_eq!(
            table.bind(&["TEL", "rate#", "TEL", "rate%", "Tel"]),
            [Some(2), Some(1), Some(3), Some(0), None]
        );
    }

    #[test]
    fn a_demand_decides_whether_a_column_widens() {
        let table = with(&Table::default(), &["n"], ColumnType::Integer, Demand::Widen).unwrap();
        let after = |kind, demand| with(&table, &["n"], kind, demand).map(|table| table.columns[0].kind);
        assert_eq!(after(ColumnType::Decimal, Demand::Widen), Ok(ColumnType::Decimal));
        assert_eq!(after(ColumnType::Text, Demand::Keep), Ok(ColumnType::Integer));
        assert_eq!(after(ColumnType::Text, Demand::Exactly), Ok(ColumnType::Text));
        assert!(after(ColumnType::Date, Demand::Exactly).unwrap_err().cause.contains("declared date"));
    }

    #[test]
    fn a_table_has_a_limit_of_columns() {
        let many: Vec<String> = (0..=MAX_COLUMNS).map(|n| format!("c{n}")).collect();
        let many: Vec<&str> = many.iter().map(String::as_str).collect();
        let fault = with(&Table::default(), &many, ColumnType::Text, Demand::Widen).unwrap_err();
        assert_eq!(fault.class, crate::Class::BadFile);
    }
}
