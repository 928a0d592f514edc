//! Distinct texts are stored as equal values only if they spell one number, date or boolean as `docs/types.md` lists.
//!
//! Each cell is made from its meanings, by code that shares nothing with the readers.

use std::collections::BTreeMap;

use blobsluice_model::decimal::Decimal;
use blobsluice_model::types::ColumnType;
use proptest::prelude::*;

use crate::testing::{Fixture, seeded};

#[derive(Clone, Debug)]
struct Cell {
    text: String,
    /// What it may stand for, beside itself.
    meanings: Vec<String>,
    /// `12E3` is a number only beside a cell with `proves_exponents`.
    is_bare_exponent: bool,
    proves_exponents: bool,
}

fn cell(text: String, meanings: Vec<String>) -> Cell {
    Cell { text, meanings, is_bare_exponent: false, proves_exponents: false }
}

/// Few values in many spellings, so that cells often meet.
fn number() -> impl Strategy<Value = Cell> {
    let marks = [("", "."), ("", ","), (",", "."), (".", ","), (" ", ","), ("'", ".")];
    let wholes = [0u64, 1, 12, 1200, 12_000, 1_200_000];
    let fractions = ["", "0", "2", "20", "000", "200"];
    (
        prop::sample::select(marks.to_vec()),
        prop::sample::select(wholes.to_vec()),
        prop::sample::select(fractions.to_vec()),
    )
        .prop_map(|((group, point), whole, fraction)| {
            let digits = whole.to_string();
            let groups: Vec<_> =
                digits.as_bytes().rchunks(3).rev().map(|it| str::from_utf8(it).unwrap()).collect();
            let text = groups.join(group) + if fraction.is_empty() { "" } else { point } + fraction;
            let mut meanings = vec![format!("{whole}.{fraction:0<3}")];
            // `1.200` and `1,200` each have a second reading.
            if let [before, after] = text.split(['.', ',']).collect::<Vec<_>>()[..]
                && after.len() == 3
                && (1..1000).contains(&before.parse().unwrap_or(0))
            {
                meanings.extend([format!("{before}.{after}"), format!("{before}{after}.000")]);
            }
            Cell { proves_exponents: text.contains(['.', ',']), ..cell(text, meanings) }
        })
}

fn exponent() -> impl Strategy<Value = Cell> {
    (prop::sample::select(vec![(12u64, 3), (120, 2), (12, 2), (1, 0)]), "[eE]\\+?").prop_map(
        |((digits, power), symbol)| Cell {
            text: format!("{digits}{symbol}{power}"),
            meanings: vec![format!("{}.000", digits * 10u64.pow(power))],
            is_bare_exponent: symbol.len() == 1,
            proves_exponents: symbol.len() == 2,
        },
    )
}

fn date() -> impl Strategy<Value = Cell> {
    (prop::sample::select(vec![1usize, 2, 27]), 1..=2usize, 0..6).prop_map(|(day, month, spelling)| {
        let (iso, name) = (format!("2026-{month:02}-{day:02}"), ["Jan", "Feb"][month - 1]);
        let both = vec![iso.clone(), format!("2026-{day:02}-{month:02}")];
        match spelling {
            0 => cell(iso.clone(), vec![iso]),
            1 => cell(format!("{day} {name} 2026"), vec![iso]),
            2 => cell(format!("{iso} 00:00"), vec![iso]),
            3 => cell(format!("{day}.{month}.2026"), both),
            4 => cell(format!("{day}/{month}/2026"), both),
            _ => cell(format!("{month:02}/{day:02}/2026"), both),
        }
    })
}

fn other() -> impl Strategy<Value = Cell> {
    let flag = "true|TRUE|false|False".prop_map(|text| cell(text.clone(), vec![text.to_lowercase()]));
    let code = r"0?0(1|12)|\+12|12\.|12-|\(12\)|\$12|12%|0x0C|1_2|1 2|١٢|t|yes|N/A|NaN|1/2/26|12 00";
    prop_oneof![flag, code.prop_map(|text| cell(text, Vec::new()))]
}

fn column() -> impl Strategy<Value = Vec<Cell>> {
    let of = |cell: BoxedStrategy<Cell>| prop::collection::vec(prop_oneof![12 => cell, 1 => other()], 2..6);
    prop_oneof![
        3 => of(prop_oneof![3 => number(), 1 => exponent()].boxed()),
        1 => of(prop_oneof!["12000|1200".prop_map(|it| cell(it.clone(), vec![it + ".000"])), exponent()].boxed()),
        2 => of(date().boxed()),
        1 => of(other().boxed()),
    ]
}

/// The same for two values if a database would call them equal.
fn identity(kind: ColumnType, shown: &str) -> String {
    match Decimal::parse(shown.as_bytes()).filter(|_| kind.is_number()) {
        Some(number) => format!("{:?}", number.significant()),
        None => shown.to_owned(),
    }
}

proptest! {
    #![proptest_config(seeded(4000))]

    #[test]
    fn distinct_texts_are_equal_only_as_spellings_of_one_value(
        cells in column(),
        delimiter in "[,;]",
        rule in prop::sample::select(vec!["{}", "{key: x}", "{decimal_separator: ','}", "{date_order: mdy}"]),
    ) {
        let rows: String = cells.iter().map(|cell| format!("k{delimiter}\"{}\"\n", cell.text)).collect();
        let mut bench = Fixture::rule(rule);
        let loaded = bench.load("a.csv", format!("k{delimiter}x\n{rows}")).unwrap();
        prop_assert_eq!(loaded.rows.len(), cells.len());
        let kind = bench.tables[0].columns[1].kind;
        let mut equals: BTreeMap<String, Vec<&Cell>> = BTreeMap::new();
        for (cell, (_, values)) in cells.iter().zip(&loaded.rows) {
            prop_assert!(kind != ColumnType::Text || values[&1] == cell.text);
            equals.entry(identity(kind, &values[&1])).or_default().push(cell);
        }
        let takes_exponents = cells.iter().any(|cell| cell.proves_exponents);
        for equal in equals.values().filter(|equal| equal.iter().any(|cell| cell.text != equal[0].text)) {
            let is_shared = |meaning: &String| equal.iter().all(|cell| cell.meanings.contains(meaning));
            prop_assert!(equal[0].meanings.iter().any(is_shared), "{equal:?}");
            prop_assert!(takes_exponents || equal.iter().all(|cell| !cell.is_bare_exponent), "{equal:?}");
        }
    }
}
