//! Reads a flat object whose keys are known and in their usual order, without copying it.
//!
//! It gives up at anything else, right or wrong, and `serde_json` takes that record. Tests hold the two to the
//! same results.

use blobsluice_model::types::ColumnType;

use crate::typing::Value;

#[derive(Default)]
pub struct Flat {
    /// By field: the key as JSON spells it, in its quotes.
    keys: Vec<String>,
    /// Each value's field, its kind, and its start and end in the record or in `unescaped`.
    cells: Vec<(usize, Kind, usize, usize)>,
    unescaped: String,
}

#[derive(Clone, Copy)]
enum Kind {
    String,
    Unescaped,
    Number,
    Boolean,
    Null,
}

impl Flat {
    /// `keys` are those of all the fields so far, each once.
    pub fn learn<'a>(&mut self, keys: impl Iterator<Item = &'a str>) {
        let new = keys.skip(self.keys.len()).map(|key| serde_json::Value::from(key).to_string());
        self.keys.extend(new);
    }

    pub fn forget(&mut self) {
        self.keys.clear();
    }

    #[inline]
    pub fn read<'a>(&'a mut self, text: &'a str) -> Option<impl Iterator<Item = (usize, Value<'a>)> + Clone> {
        self.cells.clear();
        self.unescaped.clear();
        let (bytes, mut field) = (text.as_bytes(), 0);
        let mut at = past(bytes, 0, b'{')?;
        loop {
            while !bytes[at..].starts_with(self.keys.get(field)?.as_bytes()) {
                field += 1;
            }
            let start = past(bytes, at + self.keys[field].len(), b':')?;
            at = self.value(text, field, start)?;
            match past(bytes, at, b',') {
                Some(next) => (at, field) = (next, field + 1),
                None => break,
            }
        }
        past(bytes, at, b'}').filter(|end| *end == bytes.len())?;
        let unescaped = &self.unescaped;
        Some(self.cells.iter().map(
            #[inline(always)]
            move |&(field, kind, start, end)| {
                let value = match kind {
                    Kind::String => Value::String(&text[start..end]),
                    Kind::Unescaped => Value::String(&unescaped[start..end]),
                    Kind::Number => Value::Number(&text[start..end]),
                    Kind::Boolean => Value::Fixed(ColumnType::Boolean, (end - start == "true".len()).into()),
                    Kind::Null => Value::Null,
                };
                (field, value)
            },
        ))
    }

    /// Reads the value at `start`, and gives the offset after it.
    #[inline]
    fn value(&mut self, text: &str, field: usize, start: usize) -> Option<usize> {
        let bytes = text.as_bytes();
        let (kind, end) = match &bytes[start..] {
            [b'"', ..] => return self.string(text, field, start + 1),
            [b't', b'r', b'u', b'e', ..] => (Kind::Boolean, start + 4),
            [b'f', b'a', b'l', b's', b'e', ..] => (Kind::Boolean, start + 5),
            [b'n', b'u', b'l', b'l', ..] => (Kind::Null, start + 4),
            _ => (Kind::Number, number_end(bytes, start)?),
        };
        self.cells.push((field, kind, start, end));
        Some(end)
    }

    #[inline]
    fn string(&mut self, text: &str, field: usize, start: usize) -> Option<usize> {
        let bytes = text.as_bytes();
        let mut end = plain_end(bytes, start);
        if *bytes.get(end)? == b'"' {
            self.cells.push((field, Kind::String, start, end));
            return Some(end + 1);
        }
        while *bytes.get(end)? == b'\\' {
            end = plain_end(bytes, end + 2);
        }
        let string = serde_json::from_str::<String>(text.get(start - 1..=end)?)
            .ok()
            .filter(|it| !it.contains('\0'))?;
        self.cells.push((field, Kind::Unescaped, self.unescaped.len(), self.unescaped.len() + string.len()));
        self.unescaped.push_str(&string);
        Some(end + 1)
    }
}

/// The offset after `symbol` and the white space around it.
#[inline(always)]
fn past(bytes: &[u8], mut at: usize, symbol: u8) -> Option<usize> {
    let is_space = |at: usize| matches!(bytes.get(at), Some(b' ' | b'\t' | b'\r' | b'\n'));
    while *bytes.get(at)? != symbol {
        at = is_space(at).then_some(at + 1)?;
    }
    at += 1;
    while is_space(at) {
        at += 1;
    }
    Some(at)
}

/// Where the next quote, backslash or control character is, looking at eight bytes at a time.
#[inline(always)]
fn plain_end(bytes: &[u8], mut at: usize) -> usize {
    const ONES: u64 = u64::MAX / 255;
    let below = |word: u64, limit: u8| word.wrapping_sub(ONES * u64::from(limit)) & !word & (ONES * 0x80);
    while let Some(word) = bytes.get(at..).and_then(<[u8]>::first_chunk).map(|it| u64::from_le_bytes(*it)) {
        let equal = |byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
        match equal(b'"') | equal(b'\\') | below(word, b' ') {
            0 => at += 8,
            found => return at + found.trailing_zeros() as usize / 8,
        }
    }
    at + bytes.iter().skip(at).take_while(|byte| !matches!(byte, b'"' | b'\\' | ..b' ')).count()
}

#[inline(always)]
fn number_end(bytes: &[u8], start: usize) -> Option<usize> {
    let digits_end = |start: usize| {
        let count = bytes.get(start..)?.iter().take_while(|byte| byte.is_ascii_digit()).count();
        (count > 0).then_some(start + count)
    };
    let first = start + usize::from(*bytes.get(start)? == b'-');
    let mut end = digits_end(first).filter(|end| bytes[first] != b'0' || *end == first + 1)?;
    if *bytes.get(end)? == b'.' {
        end = digits_end(end + 1)?;
    }
    if let b'e' | b'E' = bytes.get(end)? {
        end = digits_end(end + 1 + usize::from(matches!(bytes.get(end + 1)?, b'+' | b'-')))?;
    }
    Some(end)
}
