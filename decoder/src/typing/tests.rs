use blobsluice_config::{DateOrder, DecimalSeparator, DeclaredType, Rule};
use blobsluice_model::batch::ColumnView;
use blobsluice_model::types::ColumnType;
use proptest::prelude::*;

use super::*;
use crate::testing::seeded;

/// The type that the values get, each as the table would show it, and the key that a doubt names.
fn typed(rule: &Rule, declared: Option<DeclaredType>, values: &[&str]) -> (ColumnType, Vec<String>, String) {
    let policy = Policy::new(rule, declared.map(Into::into).as_ref(), false);
    let mut evidence = Evidence::new(policy.clone(), ColumnType::Untyped);
    values.iter().for_each(|text| evidence.observe(1, Value::Loose(text), true));
    let evidence::Verdict { kind, reading, doubt, .. } = evidence.verdict(None, false);
    let kind = policy.declared.unwrap_or(kind);
    let shown = values.iter().map(|text| {
        let mut converter = Converter::new(kind, policy.clone(), reading);
        converter.push(Value::Loose(text)).map_or("unfit".to_owned(), |()| {
            let column = converter.column.finish(0);
            crate::read::shown(ColumnView::new(&column, kind, 1).unwrap(), kind, 0).unwrap_or_default()
        })
    });
    let key = doubt.filter(|doubt| doubt.decides_type).map(|doubt| doubt.remedy().split('`').nth(1).unwrap());
    (kind, shown.collect(), key.unwrap_or_default().to_owned())
}

#[track_caller]
fn check(rule: &Rule, cases: &[(&str, &str)]) {
    for (values, expected) in cases {
        let (kind, shown, key) = typed(rule, None, &values.split('|').collect::<Vec<_>>());
        assert_eq!(format!("{kind} {} {key}", shown.join("|")).trim_end(), *expected, "{values}");
    }
}

#[test]
fn numbers_are_exact() {
    check(
        &Rule::default(),
        &[
            (" 12 |-9223372036854775808|", "integer 12|-9223372036854775808|"),
            ("9223372036854775808", "decimal 9223372036854775808"),
            ("1|1.50|1e-3|.5", "decimal 1|1.50|1e-3|.5"),
            ("1.500", "decimal 1.500"),
            ("1,50|1,500|3", "decimal 1.50|1.500|3"),
            ("1.234,5|1.500|-2,25", "decimal 1234.5|1500|-2.25"),
            ("1,234.5|1,500", "decimal 1234.5|1500"),
            ("1,500|2", "text 1,500|2 decimal_separator"),
            ("1,500|2.25", "decimal 1500|2.25"),
            ("2.155|7,5", "decimal 2155|7.5"),
            ("1,50|2.25", "text 1,50|2.25 decimal_separator"),
            ("1,500|n/a", "text 1,500|n/a"),
        ],
    );
    for text in ["007", "+4420123", "NA", "NaN", "null", "0x1F", "5.", "-", "1e", "1 2", "01.5", "1e999999"] {
        check(&Rule::default(), &[(text, &format!("text {text}"))]);
    }
    let comma = Rule { decimal_separator: Some(DecimalSeparator::Comma), ..Rule::default() };
    check(&comma, &[("1,500", "decimal 1.500"), ("1.500", "integer 1500"), ("1.5", "text 1.5")]);
}

#[test]
fn dates_are_read_in_any_clear_spelling() {
    for text in [
        "2026-10-01",
        "2026-10-1",
        "2026/10/01",
        "01.10.2026",
        "1 Oct 2026",
        "October 1, 2026",
        "01-OCT-2026",
    ] {
        check(&Rule::default(), &[(text, "date 2026-10-01")]);
    }
    check(
        &Rule::default(),
        &[
            ("27/06/2026|05/06/2026", "date 2026-06-27|2026-06-05"),
            ("6/27/2026|5/6/2026", "date 2026-06-27|2026-05-06"),
            ("05/05/2026", "date 2026-05-05"),
            ("05/06/2026", "text 05/06/2026 date_order"),
            ("27/06/2026|6/27/2026", "text 27/06/2026|6/27/2026 date_order"),
            ("2026-02-30", "text 2026-02-30"),
            ("0000-01-01", "text 0000-01-01"),
            ("1/22/20", "text 1/22/20"),
            ("27/11/2022, 12:39:23|2026-10-01", "timestamp 2022-11-27 12:39:23|2026-10-01 00:00:00"),
            ("2026-10-01 12:05 AM", "timestamp 2026-10-01 00:05:00"),
            ("2025-02-10T09:00:00.1234567+05:30", "timestamptz 2025-02-10 03:30:00.123456+00"),
            ("2026-10-01T00:00Z|2026-10-01 00:00", "text 2026-10-01T00:00Z|2026-10-01 00:00"),
            ("9:30|23:59:59.5", "time 09:30:00|23:59:59.5"),
            ("24:00", "text 24:00"),
        ],
    );
    let month_first = Rule { date_order: Some(DateOrder::Mdy), ..Rule::default() };
    check(&month_first, &[("05/06/2026", "date 2026-05-06"), ("27/06/2026", "text 27/06/2026")]);
    check(
        &Rule { infer_dates: false, ..Rule::default() },
        &[("2026-10-01", "text 2026-10-01"), ("1", "integer 1")],
    );
}

#[test]
fn a_declared_type_takes_only_what_it_can_hold() {
    let declared = |kind, values: &[&str]| typed(&Rule::default(), Some(kind), values).1.join("|");
    assert_eq!(declared(DeclaredType::Integer, &["007", "+5", "4.0", "4.6", "x", " "]), "7|5|4|unfit|unfit|");
    assert_eq!(declared(DeclaredType::Boolean, &["Y", "0", "2"]), "true|false|unfit");
    assert_eq!(declared(DeclaredType::Float, &["0.1", "NaN", "1e400", "1e-400"]), "0.1|NaN|unfit|unfit");
    assert_eq!(declared(DeclaredType::Json, &["[1]", "{", r#""\u0000""#]), "[1]|unfit|unfit");
    assert_eq!(declared(DeclaredType::Date, &["2026-10-01 10:00"]), "unfit");
}

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn the_type_holds_every_value_in_any_order(mut values in prop::collection::vec(
        r" ?-?[0-9]{0,4}([.,][0-9]{0,3}){0,2}(e-?[0-9])?|[0-3]?[0-9][./][0-3]?[0-9][./]202[0-9]( 1:00Z?)?|true|\PC{0,3}", 1..4,
    )) {
        let run = |values: &[String]| typed(&Rule::default(), None, &values.iter().map(String::as_str).collect::<Vec<_>>());
        let (kind, shown, _) = run(&values);
        prop_assert!(!shown.contains(&"unfit".to_owned()), "{kind} {shown:?}");
        values.reverse();
        prop_assert_eq!(run(&values).0, kind);
    }
}
