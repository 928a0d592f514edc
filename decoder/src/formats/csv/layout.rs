//! Finds a file's delimiter and its title lines from its first rows.

use blobsluice_config::{Format, Rule};

use super::split::{Dialect, Splitter};
use crate::formats::grid::{SAMPLE_ROWS, Shape, titles};

const CANDIDATES: [&str; 4] = [";", "\t", "|", ","];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    /// Empty for a file of one column.
    pub delimiter: String,
    /// Rows above the header, not counting empty ones.
    pub titles: usize,
    /// In a file of one column, a delimiter that splits every row but the header.
    pub overlooked: Option<&'static str>,
    /// Another delimiter that splits the header and every row alike.
    pub rival: Option<&'static str>,
}

/// The delimiter that a first line such as `sep=;` names.
pub fn announced(line: &str) -> Option<String> {
    let (word, rest) = line.trim_start_matches('"').split_at_checked(4)?;
    let mut rest = rest.chars();
    let delimiter = rest.next().filter(|it| word.eq_ignore_ascii_case("sep=") && !it.is_alphanumeric())?;
    let is_padding = |it: char| it == delimiter || matches!(it, '"' | ',' | ' ');
    rest.all(is_padding).then(|| delimiter.to_string())
}

/// `known` is the delimiter that the rule or the file names. With `whole`, the sample is all of the file.
pub fn find(sample: &str, whole: bool, rule: &Rule, quoting: &Dialect, known: Option<&str>) -> Layout {
    let attempt = |delimiter: &str| {
        let dialect = Dialect { delimiter: delimiter.to_owned(), ..quoting.clone() };
        Attempt::new(shapes(sample, whole, dialect), delimiter, rule)
    };
    if let Some(delimiter) = known {
        return attempt(delimiter).layout;
    }
    let usual = attempt(if rule.format == Format::Tsv { "\t" } else { "," });
    if usual.splits_header && usual.split_rows > 0 && usual.layout.titles == 0 {
        let header = sample.lines().next().unwrap_or_default();
        let rival = CANDIDATES
            .into_iter()
            .filter(|it| *it != "," && *it != usual.layout.delimiter && header.contains(it));
        let rival = rival.map(|it| (it, attempt(it))).find(|(_, it)| it.splits_header && it.unlike_rows == 0);
        return Layout { rival: rival.map(|(delimiter, _)| delimiter), ..usual.layout };
    }
    let others = CANDIDATES.map(attempt);
    let fitting = [&usual].into_iter().chain(&others).filter(|attempt| attempt.splits_header);
    // The header is the first row that any delimiter splits along with the rows beneath it.
    let best = fitting.min_by_key(|attempt| {
        let is_usual = attempt.layout.delimiter == usual.layout.delimiter;
        (attempt.rows > 0 && attempt.split_rows == 0, attempt.layout.titles, !is_usual, attempt.unlike_rows)
    });
    match best {
        Some(best) => best.layout.clone(),
        None if !rule.header && usual.split_rows > 0 => usual.layout,
        None => {
            let has_text =
                shapes(sample, whole, quoting.clone()).iter().skip(1).any(|row| row.starts_with_name);
            // Numbers with decimal commas look just like two columns under a title.
            let is_open = has_text || rule.decimal_separator.is_none() && rule.skip_top.is_none();
            let splits_rows = |it: &Attempt| is_open && it.rows > 1 && it.split_rows == it.rows;
            let overlooked = CANDIDATES.into_iter().zip(&others).find(|(_, attempt)| splits_rows(attempt));
            Layout {
                delimiter: String::new(),
                titles: 0,
                overlooked: overlooked.map(|(delimiter, _)| delimiter),
                rival: None,
            }
        }
    }
}

/// How the first rows look under one delimiter.
struct Attempt {
    layout: Layout,
    splits_header: bool,
    /// Beneath the header: all rows, those in several cells, and those of another width than the header.
    rows: usize,
    split_rows: usize,
    unlike_rows: usize,
}

impl Attempt {
    fn new(shapes: Vec<Shape>, delimiter: &str, rule: &Rule) -> Self {
        let titles = titles(&shapes, rule);
        let (width, rows) =
            shapes[titles..].split_first().map_or((0, &[][..]), |(header, rows)| (header.width, rows));
        Self {
            layout: Layout { delimiter: delimiter.to_owned(), titles, overlooked: None, rival: None },
            splits_header: width > 1,
            rows: rows.len(),
            split_rows: rows.iter().filter(|row| row.width > 1).count(),
            unlike_rows: rows.iter().filter(|row| row.width != width).count(),
        }
    }
}

fn shapes(mut sample: &str, whole: bool, dialect: Dialect) -> Vec<Shape> {
    let mut splitter = Splitter::new(dialect, None);
    let (mut shapes, mut after_gap) = (Vec::new(), false);
    while shapes.len() < SAMPLE_ROWS
        && !sample.is_empty()
        && let Ok(split) = splitter.split(sample, whole)
    {
        let shape = Shape::of(splitter.cells(sample), after_gap);
        after_gap = shape.is_none();
        shapes.extend(shape);
        sample = &sample[split.next..];
    }
    shapes
}
