//! Names as the server has them. They may have 64 characters, all of them from Unicode's first plane.

use blobsluice_model::names::tagged;
use blobsluice_model::table::TableName;

use crate::sql::names::quoted;

const MAX_NAME_CHARACTERS: usize = 64;
/// A table's name is that of its files, which have 255 bytes with their extension.
const MAX_FILE_NAME_BYTES: usize = 245;
/// From UTF-16's surrogates to as many characters for private use, which no normalised name has.
const SURROGATE_SHIFT: u16 = 0x800;

/// A database has no schemas, so the schema is part of the name.
pub fn table_name(name: &TableName) -> String {
    let joined = format!("{}__{}", name.schema, name.name);
    // In a file's name, the server spells a letter such as `ت` as `@062a`.
    let file_name_bytes: usize = joined.encode_utf16().map(|unit| if unit < 0x80 { 1 } else { 5 }).sum();
    let fits = joined.encode_utf16().count() <= MAX_NAME_CHARACTERS && file_name_bytes <= MAX_FILE_NAME_BYTES;
    if fits { joined } else { tagged(&joined, &joined) }
}

/// A character beyond the first plane becomes two for private use.
pub fn stored(name: &str) -> String {
    let shifted = name
        .encode_utf16()
        .map(|unit| if (0xD800..0xE000).contains(&unit) { unit + SURROGATE_SHIFT } else { unit });
    String::from_utf16_lossy(&shifted.collect::<Vec<_>>())
}

/// Undoes [`stored`]. A name of a user's that it cannot have made stays as it is.
pub fn restored(name: &str) -> String {
    let shifted = name
        .encode_utf16()
        .map(|unit| if (0xE000..0xE800).contains(&unit) { unit - SURROGATE_SHIFT } else { unit });
    String::from_utf16(&shifted.collect::<Vec<_>>()).unwrap_or_else(|_| name.to_owned())
}

/// The name, as a finished statement has it.
pub fn identifier(name: &str) -> String {
    quoted(&stored(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_letter_comes_back_from_the_first_plane() {
        for name in ["größe", "𠮷野家"] {
            assert!(stored(name).chars().all(|c| c.len_utf16() == 1));
            assert_eq!(restored(&stored(name)), name);
        }
    }

    #[test]
    fn long_names_stay_distinct_and_fit() {
        let [a, b] =
            ["a", "b"].map(|end| table_name(&TableName { schema: "s".repeat(63), name: end.to_owned() }));
        assert!(a != b && a.len() <= MAX_NAME_CHARACTERS);
    }
}
