//! The `table` and `schema` keys: text with placeholders.

use blobsluice_model::names::{normalise, normalise_part};

pub const UNRESOLVED: &str =
    "a variable in a name is resolved only by a command that reads the pipeline's file";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct NameTemplate(Vec<Piece>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Piece {
    Text(String),
    Dir,
    Type,
    Group(usize),
    /// By its index among those of `path`, and its name.
    Capture(usize, String),
    Sheet,
}

/// What the placeholders stand for.
#[derive(Clone, Copy, Default)]
pub struct Values<'a> {
    pub dir: &'a str,
    pub format: &'a str,
    /// The pattern's groups, from `$1` on.
    pub groups: &'a [&'a str],
    pub captures: &'a [String],
    pub sheet: &'a str,
}

impl NameTemplate {
    pub fn literal(text: &str) -> Self {
        Self(vec![Piece::Text(text.to_owned())])
    }

    pub fn dir_and_type() -> Self {
        Self(vec![Piece::Dir, Piece::Text("_".to_owned()), Piece::Type])
    }

    pub fn first_group() -> Self {
        Self(vec![Piece::Group(1)])
    }

    /// Parses a template, or gives the cause why it is none. `captures` are the names that `path` has.
    pub fn parse(written: &str, captures: &[String], has_sheets: bool) -> Result<Self, String> {
        let mut pieces = Vec::new();
        let mut rest = written.trim();
        while !rest.is_empty() {
            let capture =
                captures.iter().enumerate().find(|(_, name)| rest.starts_with(&format!("{{{name}}}")));
            let (piece, length) = match rest.as_bytes() {
                _ if let Some((index, name)) = capture => {
                    (Piece::Capture(index, name.clone()), name.len() + 2)
                }
                _ if has_sheets && rest.starts_with("{sheet}") => (Piece::Sheet, 7),
                [b'$', digit @ b'1'..=b'9', ..] => (Piece::Group(usize::from(digit - b'0')), 2),
                _ if rest.starts_with("{dir}") => (Piece::Dir, 5),
                _ if rest.starts_with("{type}") => (Piece::Type, 6),
                [b'$', b'{', ..] => return Err(UNRESOLVED.to_owned()),
                [b'$' | b'{', ..] => return Err(format!("`{rest}` starts with no known placeholder")),
                _ => {
                    let length = rest.find(['$', '{']).unwrap_or(rest.len());
                    (Piece::Text(rest[..length].to_owned()), length)
                }
            };
            pieces.push(piece);
            rest = &rest[length..];
        }
        if pieces.is_empty() { Err("the name is empty".to_owned()) } else { Ok(Self(pieces)) }
    }

    pub fn highest_group(&self) -> usize {
        self.0.iter().map(|piece| if let Piece::Group(group) = piece { *group } else { 0 }).max().unwrap_or(0)
    }

    /// Whether it takes something from a file's name, its path or its sheets.
    pub fn depends_on_file(&self) -> bool {
        self.0.iter().any(|piece| matches!(piece, Piece::Group(_) | Piece::Capture(..) | Piece::Sheet))
    }

    pub fn uses_dir(&self) -> bool {
        self.0.contains(&Piece::Dir)
    }

    /// Whether it has letters or digits of its own, beside its placeholders.
    pub fn has_words(&self) -> bool {
        self.0.iter().any(|piece| matches!(piece, Piece::Text(text) if text.contains(char::is_alphanumeric)))
    }

    /// The normalised name, which is never empty.
    pub fn name(&self, values: Values<'_>) -> String {
        let name = normalise(&self.0.iter().map(|piece| piece.text(values)).collect::<String>());
        if name.is_empty() { "_".to_owned() } else { name }
    }

    /// The name with the parts that came from a file's path left as they were written. Two files share a
    /// table only if this is equal, so `sales_a-b` and `sales_a_b` stay apart.
    pub fn spelling(&self, values: Values<'_>, dir_from_path: bool) -> String {
        let spelled = self.0.iter().map(|piece| match piece {
            Piece::Group(_) | Piece::Capture(..) | Piece::Sheet => piece.text(values).to_owned(),
            Piece::Dir if dir_from_path => piece.text(values).to_owned(),
            _ => normalise_part(&piece.text(values).replace(' ', "_")),
        });
        spelled.collect()
    }
}

impl Piece {
    fn text<'a>(&'a self, values: Values<'a>) -> &'a str {
        match self {
            Self::Text(text) => text,
            Self::Dir => values.dir,
            Self::Type => values.format,
            Self::Group(group) => values.groups.get(group - 1).copied().unwrap_or_default(),
            Self::Capture(index, _) => values.captures.get(*index).map_or("", String::as_str),
            Self::Sheet => values.sheet,
        }
    }
}
