//! Writes the rules for the tables that were found. It does no I/O.

use std::collections::{BTreeMap, BTreeSet};

use blobsluice_config::{Format, Glob};
use blobsluice_decoder::read::{Declaration, Spellings};
use blobsluice_model::names::normalise;
use blobsluice_model::report::counted;
use serde_json::{Map, Value, json};

use super::layout::{Layout, Listing, MARKER, Segment, escaped, folders_glob};
use super::tables::{Family, Reading, Table};

#[derive(Default)]
pub struct Rule {
    pub about: String,
    /// In the order in which they are printed, each with a comment or with none.
    pub keys: Vec<(&'static str, Value, &'static str)>,
    pub columns: Vec<(String, Value)>,
    /// Entries for `columns` that are only suggested, each with its reason.
    pub suggestions: Vec<(String, Value, &'static str)>,
    /// Some of its files.
    pub examples: Vec<String>,
    /// The warnings that those draw.
    pub doubts: Vec<String>,
    /// Of two rules that match one file, the one with more fixed text in its path comes first.
    precision: usize,
}

impl Rule {
    pub fn to_json(&self) -> Value {
        let mut keys: Map<_, _> =
            self.keys.iter().map(|(key, value, _)| ((*key).to_owned(), value.clone())).collect();
        keys.insert("columns".to_owned(), Value::Object(self.columns.iter().cloned().collect()));
        keys.into()
    }

    fn set(&mut self, key: &'static str, value: impl serde::Serialize, comment: &'static str) {
        self.keys.push((key, json!(value), comment));
    }
}

/// `top` is the folder that was listed.
pub fn for_tables(tables: &[Table], listing: &Listing, top: &str) -> Vec<Rule> {
    let all: Vec<&Family> = tables.iter().flat_map(|table| &table.families).collect();
    let (mut rules, mut taken_names) = (Vec::new(), BTreeSet::new());
    for table in tables {
        let fixed: Vec<_> = table
            .folders
            .iter()
            .map_while(|it| if let Segment::Name(name) = it { Some(name.as_str()) } else { None })
            .collect();
        let folder = format!("{top}{}", fixed.join("/")).trim_end_matches('/').to_owned();
        let mut by_reading: Vec<(Reading, Vec<&Family>)> = Vec::new();
        for family in &table.families {
            let reading = family.reading();
            let format = family.samples[0].format;
            // In a list of formats, only a format's own extensions choose it.
            let shares =
                |other: &Family| is_usual(family) && is_usual(other) || other.samples[0].format == format;
            match by_reading
                .iter_mut()
                .find(|(its, families)| *its == reading && families.iter().all(|it| shares(it)))
            {
                Some((_, families)) => families.push(family),
                None => by_reading.push((reading, vec![family])),
            }
        }
        let start = rules.len();
        for (reading, families) in by_reading {
            let mut rule = Rule::default();
            rule.keys.extend((!folder.is_empty()).then(|| ("folder", json!(folder), "")));
            choose_files(&mut rule, table, &families, &all, fixed.len(), listing);
            reading.into_iter().for_each(|(key, value)| rule.set(key, value, comment_on(key)));
            declare(&mut rule, &table.columns(), &families);
            rules.push(rule);
        }
        name_table(&mut rules[start..], table, &folder, &mut taken_names);
    }
    rules.sort_by_key(|rule| std::cmp::Reverse(rule.precision));
    rules
}

fn is_usual(family: &Family) -> bool {
    family.samples[0].format.extensions().contains(&family.layout.extension.as_str())
}

fn comment_on(key: &str) -> &'static str {
    match key {
        "encoding" => "A guess: the files are not UTF-8.",
        "skip_top" => "Titles stand above the header.",
        "sheets" => "Several sheets have data.",
        "records" => "The records lie in this array.",
        _ => "As some of the values prove.",
    }
}

/// `fixed` is how many of the table's folders are in the rule's `folder`.
fn choose_files(
    rule: &mut Rule,
    table: &Table,
    families: &[&Family],
    all: &[&Family],
    fixed: usize,
    listing: &Listing,
) {
    let below = |path: &str| path.splitn(fixed + 1, '/').last().unwrap_or_default().to_owned();
    let paths_of = |family: &Family| Vec::from_iter(family.samples.iter().map(|sample| below(&sample.path)));
    let matches = |glob: &str, family: &Family| {
        Glob::try_from(glob.to_owned())
            .is_ok_and(|glob| paths_of(family).iter().any(|path| glob.matches(&as_matched(path))))
    };
    let is_near = |other: &&&Family| {
        other.layout.folders.starts_with(&table.folders[..fixed])
            && other.layout.folders.len() == table.folders.len()
    };
    let others: Vec<_> = all
        .iter()
        .filter(is_near)
        .filter(|other| families.iter().all(|own| own.layout != other.layout))
        .collect();

    let extensions = one_of(families.iter().map(|family| escaped(&family.layout.extension)));
    let glob_for = |stem: &str| format!("{}{stem}.{extensions}", folders_glob(&table.folders[fixed..]));
    let is_alone = !others.iter().any(|other| matches(&glob_for("*"), other));
    let stem = if is_alone {
        "*".to_owned()
    } else {
        one_of(families.iter().map(|family| family.layout.stem.clone()))
    };
    let glob = glob_for(&stem);
    if !is_alone || table.folders.len() > fixed || !families.iter().all(|family| is_usual(family)) {
        rule.set(
            "path",
            &glob,
            if table.folders.contains(&Segment::Captured) {
                "`{folder}` is a column; rename it as you like."
            } else {
                ""
            },
        );
    }
    // Where leaving out another rule's files would leave out its own too, that rule comes first.
    let overlapping =
        others.iter().filter(|other| matches(&glob, other)).map(|other| other.layout.glob(fixed));
    let excluded: Vec<_> =
        overlapping.filter(|glob| !families.iter().any(|own| matches(glob, own))).collect();
    rule.keys
        .extend((!excluded.is_empty()).then(|| ("exclude", json!(excluded), "Another rule takes these.")));
    rule.precision = families
        .iter()
        .map(|family| family.layout.stem.replace('*', "").len())
        .min()
        .filter(|_| !is_alone)
        .unwrap_or(0);

    match Vec::from_iter(BTreeSet::from_iter(families.iter().map(|family| family.samples[0].format)))[..] {
        [Format::Csv] => {}
        [only] => rule.set("format", only, ""),
        ref several => rule.set("format", several, ""),
    }
    if table.folders.iter().any(|segment| matches!(segment, Segment::Partition(_))) {
        rule.set("partitions", true, "The key=value folders are columns.");
    }
    let own_folders = &families[0].layout.folders;
    let is_marked = |up: &usize| {
        families.iter().all(|it| listing.marked.contains(&it.layout.folders[..own_folders.len() - up]))
    };
    if let Some(up) = (0..=own_folders.len() - fixed).find(is_marked) {
        rule.set("ready_when", "../".repeat(up) + MARKER, "Wait for Spark to finish.");
        rule.set("deleted_files", "remove", "A job that runs again replaces its files.");
    }

    let samples = || families.iter().flat_map(|family| &family.samples);
    let layouts = BTreeSet::from_iter(samples().map(|sample| Layout::of(&sample.stored)));
    let count: u64 =
        layouts.iter().filter_map(|layout| listing.layouts.get(layout)).map(|files| files.count).sum();
    let count = if samples().all(|sample| sample.is_all) { samples().count() as u64 } else { count };
    rule.examples = samples().take(3).map(|sample| sample.stored.clone()).collect();
    rule.about = format!("{}, such as {}", counted(count, "file"), rule.examples[0]);
}

/// The path as a glob sees it: without its compression, and with its extension in lower case.
fn as_matched(path: &str) -> String {
    let file = blobsluice_config::FileName::parse(path, true);
    format!("{}{}.{}", file.folder, file.stem, file.extension.unwrap_or_default())
}

fn one_of(globs: impl Iterator<Item = String>) -> String {
    match &Vec::from_iter(BTreeSet::from_iter(globs))[..] {
        [only] => only.clone(),
        several => format!("{{{}}}", several.join(",")),
    }
}

fn declare(rule: &mut Rule, columns: &BTreeMap<&String, Spellings>, families: &[&Family]) {
    // `null_values` applies to every column, and `NA` or `None` in a column of text may well be meant.
    let is_meant = |word: &String| {
        !word.contains(['/', '#', '\\'])
            && !word.eq_ignore_ascii_case("null")
            && columns.values().any(|it| it.has_text() && it.null_words.contains(word))
    };
    let words = columns.values().filter(|it| it.is_typed()).flat_map(|it| &it.null_words);
    let words = BTreeSet::from_iter(words.filter(|word| !is_meant(word)));
    rule.keys.extend(
        (!words.is_empty()).then(|| ("null_values", json!(words), "These stand among numbers or dates.")),
    );
    for (name, spellings) in columns {
        let name = (*name).clone();
        let as_moment = |(format, kind): &(String, _)| json!({"type": kind, "formats": [format]});
        match spellings.declaration() {
            _ if spellings.holds_addresses() => {
                rule.suggestions.push((
                    name,
                    json!({"mask": "hash"}),
                    "E-mail addresses. This needs `mask_key`.",
                ));
            }
            Some(Declaration::Code) => rule.columns.push((name, json!("text"))),
            Some(Declaration::Decimal { strip }) if strip.is_empty() => {
                rule.columns.push((name, json!("decimal")))
            }
            Some(Declaration::Decimal { strip }) => {
                rule.columns.push((name, json!({"type": "decimal", "strip": strip})))
            }
            Some(Declaration::Moment(choices)) if choices.len() == 1 => {
                rule.columns.push((name, as_moment(&choices[0])))
            }
            Some(Declaration::Moment(choices)) => {
                let reason = "Its dates fit more than one pattern; choose one.";
                rule.suggestions
                    .extend(choices.iter().map(|choice| (name.clone(), as_moment(choice), reason)));
            }
            None => {}
        }
    }
    // `month=01` would be text, and `month=10` a number.
    let mut values: BTreeMap<_, Vec<_>> = BTreeMap::new();
    let folders =
        families.iter().flat_map(|it| &it.samples).flat_map(|sample| sample.path.split('/').rev().skip(1));
    folders
        .filter_map(|name| name.split_once('='))
        .for_each(|(key, value)| values.entry(normalise(key)).or_default().push(value));
    let is_padded = |value: &&str| value.len() == 2 && value.bytes().all(|byte| byte.is_ascii_digit());
    let padded = values.into_iter().filter(|(key, values)| {
        !key.is_empty() && !columns.contains_key(key) && values.iter().all(is_padded)
    });
    rule.columns.extend(padded.map(|(key, _)| (key, json!("integer"))));
}

/// A rule that is as `sync --from` makes it keeps that table. Any other gets a new one, whose types nothing has fixed.
fn name_table(rules: &mut [Rule], table: &Table, folder: &str, taken: &mut BTreeSet<(String, String)>) {
    let schema = normalise(if folder.is_empty() { "root" } else { folder });
    let dir = folder.rsplit('/').next().filter(|dir| !dir.is_empty()).unwrap_or("root");
    if let [rule] = rules
        && rule.columns.is_empty()
        && rule.keys.iter().all(|(key, value, _)| *key == "folder" || (*key == "format" && value.is_string()))
        && taken
            .insert((schema.clone(), normalise(&format!("{dir}_{}", table.families[0].samples[0].format))))
    {
        return;
    }
    let words = |family: &Family| {
        normalise(&family.layout.stem.replace(['*', '\\'], ""))
            .split('_')
            .filter(|it| !it.is_empty())
            .collect::<Vec<_>>()
            .join("_")
    };
    let stem = Some(words(&table.families[0])).filter(|stem| {
        stem.len() > 1 && !stem.starts_with("part") && table.families.iter().all(|it| words(it) == *stem)
    });
    let last_folder = table
        .folders
        .iter()
        .rev()
        .find_map(|it| if let Segment::Name(name) = it { Some(name.as_str()) } else { None });
    let is_by_name = rules.iter().any(|rule| rule.precision > 0) || last_folder.is_none();
    let wanted = stem.filter(|_| is_by_name).unwrap_or_else(|| normalise(last_folder.unwrap_or(dir)));
    let mut names =
        (1..).map(|number| if number == 1 { wanted.clone() } else { format!("{wanted}_{number}") });
    let name = names.find(|name| taken.insert((schema.clone(), name.clone()))).unwrap_or_default();
    for rule in rules {
        let has_sheets = rule.keys.iter().any(|(key, ..)| *key == "sheets");
        let at = rule
            .keys
            .iter()
            .take_while(|(key, ..)| ["folder", "path", "exclude", "format"].contains(key))
            .count();
        rule.keys.insert(
            at,
            ("table", json!(if has_sheets { format!("{name}_{{sheet}}") } else { name.clone() }), ""),
        );
    }
}
