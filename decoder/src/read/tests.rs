//! The right result for files as people send them, and that each warning's advice works.

use crate::testing::{Fixture, check};

/// Each case is a file, words of its only warning, the keys that follow the advice, and what is then loaded.
#[track_caller]
fn advises(name: &str, rule: &str, cases: &[(&str, &str, &str, &str)]) {
    for (content, words, keys, expected) in cases {
        let warnings = Fixture::rule(&format!("{{{rule}}}")).load(name, content).unwrap().warnings;
        let says_all = words.split('…').all(|words| warnings.contains(words));
        assert!(says_all && warnings.lines().count() == 1, "{content:?}: {warnings}");
        let keys = if rule.is_empty() { format!("{{{keys}}}") } else { format!("{{{rule}, {keys}}}") };
        assert_eq!(Fixture::rule(&keys).load(name, content).unwrap().warnings, "", "{content:?}");
        assert_eq!(Fixture::rule(&keys).show(name, content), *expected);
    }
}

/// Like `check`, for files that must draw no warning.
#[track_caller]
fn quietly(name: &str, cases: &[(&str, &str, &str)]) {
    check(name, cases);
    for (rule, content, _) in cases {
        assert_eq!(Fixture::rule(rule).load(name, content).unwrap().warnings, "", "{content:?}");
    }
}

#[test]
fn numbers_with_one_reading_need_no_key() {
    quietly(
        "a.csv",
        &[
            ("{}", "k,x\na,\"1,234.50\"\nb,7\n", "k:text x:decimal / 2: a|1234.50 / 3: b|7"),
            ("{}", "k,x\na,\"1.234,50\"\nb,\"7,25\"\n", "k:text x:decimal / 2: a|1234.50 / 3: b|7.25"),
            ("{}", "k,x\na,\"101,202,303\"\nb,7.25\n", "k:text x:decimal / 2: a|101202303 / 3: b|7.25"),
            ("{}", "k,x\na,\"12,34,567.80\"\n", "k:text x:decimal / 2: a|1234567.80"),
            ("{}", "k;x\na;1\u{202f}234,50\nb;2\u{a0}000\n", "k:text x:decimal / 2: a|1234.50 / 3: b|2000"),
            ("{}", "k;x\na;1’234\nb;−5\n", "k:text x:integer / 2: a|1234 / 3: b|-5"),
            ("{}", "k,x\na,1e5\nb,1.5\n", "k:text x:decimal / 2: a|1e5 / 3: b|1.5"),
            ("{}", "k,x\na,1e5\nb,2E+3\n", "k:text x:decimal / 2: a|1e5 / 3: b|2E+3"),
            ("{}", "k,x\na,2.155\n", "k:text x:decimal / 2: a|2.155"),
            ("{}", "k;x\na;2.155\nb;0.125\n", "k:text x:decimal / 2: a|2.155 / 3: b|0.125"),
            ("{}", "k;x\na;12 34\nb;1,2,3\n", "k:text x:text / 2: a|12 34 / 3: b|1,2,3"),
        ],
    );
}

#[test]
fn a_spelling_with_two_readings_names_its_key() {
    advises(
        "a.csv",
        "",
        &[
            (
                "k,x\na,12000\nb,12E3\n",
                "line 3: `12E3`…`columns`",
                "columns: {x: text}",
                "k:text x:text / 2: a|12000 / 3: b|12E3",
            ),
            ("k,x\na,1e5\n", "`1e5`…`columns`", "columns: {x: integer}", "k:text x:integer / 2: a|100000"),
            (
                "k,x\na,\"101,202,303\"\n",
                "a list…`columns`",
                "columns: {x: decimal}",
                "k:text x:decimal / 2: a|101202303",
            ),
            (
                "k;x\na;1.234.567\n",
                "`decimal_separator`",
                "decimal_separator: ','",
                "k:text x:integer / 2: a|1234567",
            ),
            (
                "k;x\na;123 456 789\n",
                "a code…`columns`",
                "columns: {x: decimal}",
                "k:text x:decimal / 2: a|123456789",
            ),
            (
                "k,x\na,\"1,234\"\n",
                "`decimal_separator`",
                "decimal_separator: .",
                "k:text x:integer / 2: a|1234",
            ),
            (
                "k,x\na,\"1,50\"\n",
                "`decimal_separator`",
                "decimal_separator: ','",
                "k:text x:decimal / 2: a|1.50",
            ),
            (
                "k;x\na;980\nb;2.155\n",
                "line 3: `2.155`…`decimal_separator`",
                "decimal_separator: ','",
                "k:text x:integer / 2: a|980 / 3: b|2155",
            ),
        ],
    );
    let spaced = Fixture::rule("{decimal_separator: ','}").show("a.csv", "k;x\na;123 456 789\n");
    assert_eq!(spaced, "k:text x:text / 2: a|123 456 789");
    let key = "k,v\n1.1,a\n1.10,b\n";
    advises(
        "a.csv",
        "key: k",
        &[(key, "line 3: `1.10`", "columns: {k: text}", "k:text v:text / 2: 1.1|a / 3: 1.10|b")],
    );
    let xml = "<r><p><x>2.155</x></p></r>";
    advises(
        "a.xml",
        "format: xml",
        &[(xml, "`decimal_separator`", "decimal_separator: ','", "x:integer / 1: 2155")],
    );
}

#[test]
fn a_file_that_fits_its_table_is_warned_of_too() {
    for (first, second, words) in [
        ("k;x\na;1.5\n", "k;x\na;2.155\n", "`decimal_separator`"),
        ("k,x\na,1\nb,N/A\n", "k,x\na,1\nb,N/A\n", "`null_values`"),
        ("k,x\na,12E3\n", "k,x\na,14E2\n", "`14E2`"),
        ("k,x\na,1\n", "k,x\na,soon\n", "line 2: `soon` in column x is not a number"),
        ("k,x\na,12000\n", "k,x\na,12E3\n", "`12E3`"),
        ("k,x\na,2026-10-01 10:00\n", "k,x\na,2026-10-01T10:00Z\n", "`timezone`"),
        ("k,x\na,1.5\n", "k,x\na,12E3\n", ""),
        ("k,x\na,80331\n", "k,x\na,01067\n", ""),
    ] {
        let mut bench = Fixture::rule("{}");
        bench.load("a.csv", first).unwrap();
        let warnings = bench.load("b.csv", second).unwrap().warnings;
        assert!(warnings.contains(words) && warnings.is_empty() == words.is_empty(), "{second}: {warnings}");
    }
}

#[test]
fn a_column_that_is_nearly_typed_says_what_it_needs() {
    advises(
        "a.csv",
        "",
        &[
            (
                "k,x\na,1\nb,#DIV/0!\n",
                "line 3: `#DIV/0!`…`null_values`",
                "null_values: ['#DIV/0!']",
                "k:text x:integer / 2: a|1 / 3: b|∅",
            ),
            (
                "k,x\na,true\nb, n/a\nc,\n",
                "`n/a`…not a boolean",
                "null_values: [n/a]",
                "k:text x:boolean / 2: a|true / 3: b|∅ / 4: c|∅",
            ),
            (
                "k,x\na,$5\nb,-€7.50\n",
                "`{type: decimal, strip: '$€'}`",
                "columns: {x: {type: decimal, strip: '$€'}}",
                "k:text x:decimal / 2: a|5 / 3: b|-7.50",
            ),
            (
                "k;x\na;12,5 %\n",
                "strip: '%'",
                "columns: {x: {type: decimal, strip: '%'}}",
                "k:text x:decimal / 2: a|12.5",
            ),
            (
                "k,x\na,(20.00)\nb,3.00-\n",
                "`(20.00)`…`decimal`",
                "columns: {x: decimal}",
                "k:text x:decimal / 2: a|-20.00 / 3: b|-3.00",
            ),
            (
                "k,x\na,27/10/26\n",
                "`{type: date, formats: ['%d/%m/%y']}`",
                "columns: {x: {type: date, formats: ['%d/%m/%y']}}",
                "k:text x:date / 2: a|2026-10-27",
            ),
            (
                "k,x\na,2026-07-01T10:00Z\nb,2026-07-01 12:00\n",
                "line 3…`timezone`",
                "timezone: Europe/Berlin",
                "k:text x:timestamptz / 2: a|2026-07-01 10:00:00+00 / 3: b|2026-07-01 10:00:00+00",
            ),
            (
                "x,y\nkg,m\n1,2\n",
                "line 2: `kg`…`skip_after_header`",
                "skip_after_header: 1",
                "x:integer y:integer / 3: 1|2",
            ),
            (
                "x,y\n1,2\n\u{feff}x,y\n3,4\n",
                "line 3…`skip_rows: '^x$'`",
                "skip_rows: '^x$'",
                "x:integer y:integer / 2: 1|2 / 4: 3|4",
            ),
        ],
    );
    advises(
        "a.jsonl",
        "format: jsonl",
        &[
            ("{\"x\":1}\n{\"x\":\"N/A\"}", "line 2: `N/A`", "null_values: [N/A]", "x:integer / 1: 1 / 2: ∅"),
            (
                "{\"x\":1}\n{\"x\":\"2\"}",
                "line 2: `2`…a string",
                "columns: {x: integer}",
                "x:integer / 1: 1 / 2: 2",
            ),
            (
                "{\"x\":\"27.10.2026\"}",
                "`27.10.2026`…`columns`",
                "columns: {x: date}",
                "x:date / 1: 2026-10-27",
            ),
        ],
    );
}

#[test]
fn one_odd_value_far_into_a_file_is_found() {
    let rows = "a,12345678901234\n".repeat(100_000);
    let warnings = Fixture::rule("{}").load("a.csv", format!("k,x\n{rows}b,soon\n{rows}")).unwrap().warnings;
    assert!(warnings.starts_with("line 100002: `soon`"), "{warnings}");
}

#[test]
fn ordinary_files_draw_no_warning() {
    for content in [
        "zip,k\n80331,a\n10115,b\n20095,c\n01067,d\n",
        "phone,k\n+4420123456,a\n+4420654321,b\n",
        "flat,k\n4,a\nRear house,b\nTop floor,c\n",
        "country,k\nNA,a\nDE,b\n",
        "version,k\n1.2.10,a\n1.3.11,b\n",
        "id,name\n1,a\n2,b\n3,c\n",
        "id,name,note\n1,a,x\n2,b,y\n3,c,\n",
        "firm,sales\nBP,10\nShell,20\nTotal,45\n",
        "name,2025,2026\nx,120,35\n",
        "0,1,2\n5,6,7\n",
        "name\n\"Smith, J\"\n",
    ] {
        assert_eq!(Fixture::rule("{}").load("a.csv", content).unwrap().warnings, "", "{content}");
    }
    quietly("a.jsonl", &[("{format: jsonl}", "{\"zip\":\"123\"}", "zip:text / 1: 123")]);
}

#[test]
fn a_totals_row_is_named() {
    let rest = "k:text x:decimal / 2: a|10.50 / 3: b|20.25";
    advises(
        "a.csv",
        "",
        &[
            (
                "k,x\na,10.50\nb,20.25\nTotal,30.75\n",
                "line 4: `30.75`…`skip_rows: '^Total$'`",
                "skip_rows: '^Total$'",
                rest,
            ),
            (
                "k;x\na;10,50\nb;20,25\nSumme 2026;30,75\n",
                r"'^Summe \d+$'",
                r"skip_rows: '^Summe \d+$'",
                rest,
            ),
            ("k,x\na,10.50\nb,20.25\n,30.75\n", "`skip_rows`…`skip_bottom`", "skip_bottom: 1", rest),
            (
                "k,x\n7,1\n8,2\nAll,3\n",
                "`skip_rows: '^All$'`…--rebuild",
                "skip_rows: ^All",
                "k:integer x:integer / 2: 7|1 / 3: 8|2",
            ),
        ],
    );
    let records = "{\"k\":\"a\",\"x\":1}\n{\"k\":\"b\",\"x\":2}\n{\"k\":\"Total\",\"x\":3}";
    advises(
        "a.jsonl",
        "format: jsonl",
        &[(records, "line 3", "skip_rows: ^Total", "k:text x:integer / 1: a|1 / 2: b|2")],
    );
    let long = format!("k,x\n{}Grand total,-125000.00\nPrinted today,\n", "a,-1.25\n".repeat(100_000));
    assert!(Fixture::rule("{}").load("a.csv", long).unwrap().warnings.starts_with("line 100002"));
}

#[test]
fn totals_are_found_before_other_figures_and_among_subtotals() {
    let rest = "k:text x:integer / 2: a|100 / 3: b|250 / 4: c|40";
    for (ending, pattern) in [
        ("Total,390\nAverage,130\n", "^Total$|^Average$"),
        ("Subtotal,390\nVAT,78\nTotal,468\n", "^Subtotal$|^VAT$|^Total$"),
        ("All regions,390\n", "^All regions$"),
    ] {
        let (content, key) =
            (format!("k,x\na,100\nb,250\nc,40\n{ending}"), format!("skip_rows: '{pattern}'"));
        advises("a.csv", "", &[(&content, &key, &key, rest)]);
    }
    let groups = "k,x\na,1\nb,2\nNorth Total,3\nc,4\nd,5\nSouth Total,9\n";
    let (key, rest) = (r"skip_rows: '(?i)\btotal\b'", "k:text x:integer / 2: a|1 / 3: b|2 / 5: c|4 / 6: d|5");
    advises("a.csv", "", &[(groups, key, key, rest), (&format!("{groups}Grand Total,12\n"), key, key, rest)]);
    let balanced = "k,x\na,-1.50\nb,1.50\nTotal,0.00\n";
    advises(
        "a.csv",
        "",
        &[(balanced, "line 4", "skip_rows: ^Total", "k:text x:decimal / 2: a|-1.50 / 3: b|1.50")],
    );
    for tidy in ["id,k,x,note\n1,a,10,x\n2,b,20,y\n3,c,30,\n", "k,x\na,1\nb,2\nTotal Wine,7\nc,4\n"] {
        assert_eq!(Fixture::rule("{}").load("a.csv", tidy).unwrap().warnings, "", "{tidy:?}");
    }
}

#[test]
fn words_for_no_value_do_not_make_a_column_text_unnoticed() {
    let key = "null_values: [N/A]";
    advises(
        "a.csv",
        "",
        &[("k,x\na,N/A\n", "`N/A` in column x…`null_values`", key, "k:text x:untyped / 2: a|∅")],
    );
    let mut fixture = Fixture::rule("{}");
    fixture.load("a.csv", "k,x\na,late\n").unwrap();
    assert_eq!(fixture.load("b.csv", "k,x,y\nb,N/A,1\n").unwrap().warnings, "");
}

#[test]
fn a_month_proves_no_decimal_point() {
    let warnings = Fixture::rule("{}").load("a.csv", "m;x\n10.2026;2.155\n").unwrap().warnings;
    assert!(warnings.contains("`2.155` in column x") && warnings.contains("decimal_separator"), "{warnings}");
}

#[test]
fn formats_and_strip_make_no_other_value() {
    let date = "{columns: {x: {type: date, formats: ['%d/%m/%Y']}}}";
    let number =
        |strip: &str| format!("{{delimiter: ';', columns: {{x: {{type: decimal, strip: '{strip}'}}}}}}");
    check(
        "a.csv",
        &[
            (
                date,
                "x\n05/06/2026\n06/27/2026\n2026-07-04\n",
                "x:date / 2: 2026-06-05 / 4: 2026-07-04 / 3! 06/27/2026",
            ),
            (&number("Fr "), "x\nFr 5\nFr. 500\n", "x:decimal / 2: 5 / 3! Fr. 500"),
            (&number("Fr. "), "x\nFr. 12.50\nFr.500\n", "x:decimal / 2: 12.50 / 3: 500"),
            (&number("EUR "), "x\n2E3 EUR\nEUR 7\n", "x:decimal / 2: 2E3 / 3: 7"),
            (
                &number("$,"),
                "x\n$1,234.50\n12,34,567\n$.50\n",
                "x:decimal / 2: 1234.50 / 3: 1234567 / 4: .50",
            ),
        ],
    );
}

#[test]
fn a_later_header_that_may_mean_something_else_draws_a_warning() {
    for (first, later, words) in [
        ("id,type,email\n1,phone,a@x\n", "2,email,b@x\n3,phone,c@x\n", "looks like data"),
        ("k,Amount $\na,1\n", "k,Amount %\nb,2\n", "`Amount %` feeds column amount__"),
        ("k,delta+\na,1\n", "k,delta-\nb,2\n", "`delta-` feeds"),
        ("k,Order-No #\na,1\n", "k,order no #\nb,2\n", ""),
        ("k,2025,2026\na,1,2\n", "k,2026,2027\nb,3,4\n", ""),
    ] {
        let mut fixture = Fixture::rule("{}");
        fixture.load("a.csv", first).unwrap();
        let warnings = fixture.load("b.csv", later).unwrap().warnings;
        assert!(warnings.contains(words) && warnings.is_empty() == words.is_empty(), "{later:?}: {warnings}");
    }
    assert!(Fixture::rule("{key: [id]}").failure("a.csv", "1,a\n2,b\n").to_string().contains("`header`"));
}

#[test]
fn skipped_rows_are_neither_short_nor_bad() {
    let content = "k,x\n# a, b, c\na,1\n#\nb,2\n";
    quietly("a.csv", &[("{skip_rows: '^#'}", content, "k:text x:integer / 3: a|1 / 5: b|2")]);
}

#[test]
fn declared_spellings_are_read_exactly_or_not_at_all() {
    for (column, cells, expected) in [
        (
            "date, formats: ['%Y%m%d', '%d/%m/%y']",
            "20261001|27/10/26|2026-10-02|2026111|x",
            "2026-10-01|2026-10-27|2026-10-02",
        ),
        ("date, formats: ['%d/%m/%Y']", "05/06/2026|05/06/26", "2026-06-05"),
        (
            "date, formats: ['%b %Y', excel]",
            "Oct 2026|46296|59|60|46296.5",
            "2026-10-01|2026-10-01|1900-02-28",
        ),
        (
            "timestamp, formats: [excel, '%F_%H.%M.%S.%f']",
            "46296.75|2026-10-01_18.00.00.5",
            "2026-10-01 18:00:00|2026-10-01 18:00:00.5",
        ),
        ("time, formats: ['%H%M', excel]", "0930|0.5", "09:30:00|12:00:00"),
        (
            "timestamptz, formats: [epoch_s, epoch_ms]",
            "-1.5|1790812800500|1e30",
            "1969-12-31 23:59:58.5+00|2026-10-01 00:00:00.5+00",
        ),
        ("timestamp, formats: [epoch_us]", "1", "1970-01-01 00:00:00.000001"),
        ("decimal, strip: $", "$1.50|($2)|$3-|- $4|$|(-5)", "1.50|-2|-3|-4"),
    ] {
        let content = cells.split('|').fold("k;x\n".to_owned(), |text, cell| format!("{text}k;{cell}\n"));
        let loaded =
            Fixture::rule(&format!("{{columns: {{x: {{type: {column}}}}}}}")).load("a.csv", content).unwrap();
        let values: Vec<_> = loaded.rows.iter().map(|(_, values)| values[&1].as_str()).collect();
        assert_eq!(values.join("|"), expected, "{column}");
        assert_eq!(values.len() + loaded.rejects.len(), cells.split('|').count());
    }
    let rule =
        "{format: jsonl, columns: {x: {type: date, formats: ['%Y%m%d']}, y: {type: decimal, strip: .}}}";
    quietly("a.jsonl", &[(rule, "{\"x\":20261001,\"y\":1.5}", "x:date y:decimal / 1: 2026-10-01|1.5")]);
}

#[test]
fn a_zone_gives_times_their_offsets() {
    let content = "x\n2026-01-01\n2026-03-29 02:30\n2026-10-25 02:30\n9999-12-31 12:00\n";
    let loaded =
        Fixture::rule("{timezone: Europe/Berlin, columns: {x: timestamptz}}").load("a.csv", content).unwrap();
    let values: Vec<_> = loaded.rows.iter().map(|(_, values)| values[&0].as_str()).collect();
    assert_eq!(values, ["2025-12-31 23:00:00+00", "2026-10-25 00:30:00+00", "9999-12-31 11:00:00+00"]);
    assert!(loaded.rejects[0].1.contains("Europe/Berlin skipped"), "{:?}", loaded.rejects);
    assert!(loaded.warnings.starts_with("line 4: `2026-10-25 02:30` in column x occurred twice"));
    let fault = Fixture::rule("{columns: {x: timestamptz}}").failure("a.csv", content);
    assert!(fault.cause.contains("set `timezone`"), "{fault}");
    quietly(
        "a.csv",
        &[("{timezone: Asia/Tokyo}", "x\n2026-01-01 10:00\n", "x:timestamp / 2: 2026-01-01 10:00:00")],
    );
}

#[test]
fn a_key_that_is_set_for_other_files_is_questioned() {
    for (rule, content, words) in [
        ("{date_order: mdy}", "x\n05.06.2026\n", "line 2: `05.06.2026`"),
        ("{date_order: mdy}", "x\n05.06.2026\n06.27.2026\n", ""),
        ("{date_order: mdy}", "x\n05/06/2026\n", ""),
        ("{date_order: mdy}", "x\n27.06.2026\n", "does not fit `date_order`"),
        ("{decimal_separator: ','}", "k;x\na;1.5\n", "does not fit `decimal_separator`"),
        ("{encoding: latin1}", "x\nBern\nZürich\n", "line 3: the file is valid UTF-8, and its `ü`"),
        ("{encoding: latin1}", "\u{feff}x\nZürich\n", ""),
        ("{encoding: latin1}", "x\nBern\n", ""),
        ("{delimiter: ';'}", "a,b\n1,2\n", "one column"),
    ] {
        let warnings = Fixture::rule(rule).load("a.csv", content).unwrap().warnings;
        assert!(warnings.contains(words) && warnings.is_empty() == words.is_empty(), "{content}: {warnings}");
    }
    assert_eq!(
        Fixture::rule("{encoding: latin1}").load("a.csv", b"x\nS\xc9\xbb\nZ\xfcrich\n").unwrap().warnings,
        ""
    );
    let json = Fixture::rule("{format: json, encoding: latin1}").load("a.json", "{\"x\":\"é\"}").unwrap();
    assert!(json.warnings.contains("valid UTF-8"));
}

#[test]
fn the_table_is_found_among_what_surrounds_it() {
    quietly(
        "a.csv",
        &[
            ("{}", "k;x, kg;y\na;0,25;4\n", "k:text x__kg:decimal y:integer / 2: a|0.25|4"),
            ("{}", "x, m;y, m\n1,5;2,5\n", "x__m:decimal y__m:decimal / 2: 1.5|2.5"),
            ("{}", "k,\"a;b\"\n1,\"x;y\"\n", "k:integer a_b:text / 2: 1|x;y"),
            ("{}", ",,k,x\n,,a,1\n", "k:text x:integer / 2: a|1"),
            ("{}", "k,x\na,b,stray\nc,1\nd,2\n", "k:text x:integer / 3: c|1 / 4: d|2 / 2! a,b,stray"),
        ],
    );
    let table = "day:date k:text x:integer / 5: 2026-10-01|a|1";
    advises(
        "a.csv",
        "",
        &[
            (
                "Account:,Current\nBalance:,90.00\n\nday,k,x\n2026-10-01,a,1\n",
                "line 4…`skip_top` to 3",
                "skip_top: 3",
                table,
            ),
            (
                "Account:,Current,\nBalance:,90.00,\n,,\nday,k,x\n2026-10-01,a,1\n",
                "`skip_top`",
                "skip_top: 3",
                table,
            ),
            ("Smith, J\nOctober\n\nday;k;x\n2026-10-01;a;1\n", "`skip_top`", "skip_top: 3", table),
            ("k\nSmith, J\nDoe\n", "line 2…one column", "delimiter: '|'", "k:text / 2: Smith, J / 3: Doe"),
            ("k\u{1}x\na\u{1}1\n", "one column", r#"delimiter: "\u0001""#, "k:text x:integer / 2: a|1"),
            ("\"k,x\"\n\"a,1\"\n", "one column", "delimiter: '|', columns: {k_x: text}", "k_x:text / 2: a,1"),
        ],
    );
    check("a.csv", &[("{}", "Account:,Current\nBalance:,90.00\n\nday,k,x\n2026-10-01,a,1\n", table)]);
    let late = format!(",k\n{}x,b\n", ",a\n".repeat(60));
    assert_eq!(Fixture::rule("{skip_top: 0}").load("a.csv", late).unwrap().rows[60].1[&1], "x");
}

#[test]
fn a_file_that_lost_its_header_fails() {
    let mut bench = Fixture::rule("{}");
    bench.load("a.csv", "id,mail,amount\n1,a@example.com,5\n").unwrap();
    for content in ["2,b@example.com,6.5\n3,c,7\n", "2,,\n"] {
        let fault = bench.failure("b.csv", content);
        assert!(fault.line == Some(1) && fault.to_string().contains("`header: false`"), "{fault}");
    }
    assert!(bench.load("b.csv", "town,people\nAltdorf,5\n").unwrap().warnings.contains("are all new to"));
    let alone = "2,Bo\n3,Cy\n";
    advises(
        "a.csv",
        "",
        &[(alone, "looks like data", "header: false", "column_1:integer column_2:text / 1: 2|Bo / 2: 3|Cy")],
    );
    assert_eq!(Fixture::rule("{columns: {Bo: text}}").load("a.csv", alone).unwrap().warnings, "");
}

#[test]
fn a_type_that_one_rule_declares_binds_the_others_of_its_table() {
    for (rules, kind) in [
        ("{format: tsv, table: t, columns: {x: text}}, {table: t}", "text"),
        ("{format: tsv, table: u, columns: {x: text}}, {table: t}", "integer"),
        (
            r"{mapping: pattern, pattern: '(.).tsv', table: t_$1, columns: {x: text}}, {mapping: pattern, pattern: '(.).csv', table: t_$1}",
            "text",
        ),
        (
            r"{mapping: pattern, pattern: '(b).csv', table: $1, columns: {x: text}}, {mapping: pattern, pattern: '(a).csv', table: $1}",
            "integer",
        ),
    ] {
        assert_eq!(Fixture::rule(rules).show("a.csv", "x\n1\n"), format!("x:{kind} / 2: 1"), "{rules}");
    }
}
