use rust_xlsxwriter::{Format, Formula, Workbook, Worksheet, XlsxError};

use crate::testing::Fixture;

fn workbook() -> Vec<u8> {
    let mut book = Workbook::new();
    let sheet = book.add_worksheet();
    sheet.write(0, 0, "Orders").unwrap();
    sheet.write_row(2, 0, ["zip", "price", "day", "at"]).unwrap();
    sheet.write(3, 0, "007").unwrap().write(3, 1, 0.1).unwrap();
    let dated = Format::new().set_num_format("yyyy-mm-dd hh:mm");
    sheet
        .write_with_format(3, 2, 46_296, &dated)
        .unwrap()
        .write_with_format(3, 3, 46_296.75, &dated)
        .unwrap();
    sheet.write(5, 1, 20).unwrap().write(6, 4, "stray").unwrap();
    book.add_worksheet().set_name("Other").unwrap().write_column(0, 0, ["n", "1"]).unwrap();
    book.save_to_buffer().unwrap()
}

#[test]
fn the_first_sheet_is_read_under_its_title() {
    let mut bench = Fixture::rule("{format: xlsx}");
    assert_eq!(
        bench.show("a.xlsx", workbook()),
        "zip:text price:decimal day:date at:timestamp / 4: 007|0.1|2026-10-01|2026-10-01 18:00:00 / 6: ∅|20|∅|∅ / 7! ,,,,stray"
    );
    let warnings = bench.load("a.xlsx", workbook()).unwrap().warnings;
    assert!(warnings.contains("`Other`") && warnings.contains("skip_top"), "{warnings}");
}

#[test]
fn a_rule_names_another_sheet() {
    assert_eq!(
        Fixture::rule("{format: xlsx, records: other}").show("a.xlsx", workbook()),
        "n:integer / 2: 1"
    );
    assert!(
        Fixture::rule("{format: xlsx, records: x}")
            .show("a.xlsx", workbook())
            .ends_with("one of: Sheet1, Other")
    );
}

/// A workbook of one sheet, which `fill` writes.
fn sheet(fill: impl FnOnce(&mut Worksheet) -> Result<&mut Worksheet, XlsxError>) -> Vec<u8> {
    let mut book = Workbook::new();
    fill(book.add_worksheet()).unwrap();
    book.save_to_buffer().unwrap()
}

/// What is loaded, and then the warnings.
fn read(keys: &str, content: &[u8]) -> (String, String) {
    let bench = || Fixture::rule(&format!("{{format: xlsx, {keys}}}"));
    (
        bench().show("a.xlsx", content),
        bench().load("a.xlsx", content).map(|it| it.warnings).unwrap_or_default(),
    )
}

#[test]
fn a_hidden_sheet_and_empty_columns_on_the_left_are_passed_over() {
    let mut book = Workbook::new();
    book.add_worksheet().write_column(0, 0, ["lookup", "x"]).unwrap().set_hidden(true);
    book.add_worksheet().write_column(2, 2, ["id", "1"]).unwrap().set_active(true);
    assert_eq!(read("", &book.save_to_buffer().unwrap()), ("id:integer / 4: 1".to_owned(), String::new()));
}

#[test]
fn merged_cells_are_filled_down_and_add_no_row() {
    let plain = &Format::new();
    let content = sheet(|sheet| {
        sheet.write_row(0, 0, ["region", "shop"])?.write_column(1, 1, ["a", "b"])?.write(5, 1, "d")?;
        sheet.merge_range(1, 0, 2, 0, "North", plain)?;
        sheet.merge_range(3, 0, 4, 0, "South", plain)?.merge_range(3, 1, 4, 1, "c", plain)
    });
    assert_eq!(read("", &content).0, "region:text shop:text / 2: North|a / 3: North|b / 4: South|c / 6: ∅|d");
}

#[test]
fn a_format_that_pads_with_zeros_keeps_them() {
    let content = sheet(|sheet| {
        sheet.write_row(0, 0, ["zip", "plus4", "price", "sum"])?.write_formula(
            1,
            3,
            Formula::new("=C2").set_result(""),
        )?;
        for (column, (number, format)) in
            (0..).zip([(1067, "00000"), (21_341_001, r"00000\-0000"), (5, "0.00")])
        {
            sheet.write_with_format(1, column, number, &Format::new().set_num_format(format))?;
        }
        Ok(sheet)
    });
    assert!(read("", &content).0.starts_with("zip:text plus4:text price:integer"));
    assert!(read("", &content).0.contains("2: 01067|02134-1001|5"));
    assert!(read("columns: {zip: integer}", &content).0.contains("2: 1067|"));
    let either = r"[<=99999]00000;00000\-0000";
    let formats = ["00000_)", "00000_ ", "[$-407]00000", "[Blue]00000", either].map(|it| (it, 1067, "01067"));
    for (format, number, shown) in formats.into_iter().chain([(either, 21_341_001, "02134-1001")]) {
        let format = Format::new().set_num_format(format);
        let content = sheet(|sheet| sheet.write(0, 0, "zip")?.write_with_format(1, 0, number, &format));
        assert_eq!(read("", &content).0, format!("zip:text / 2: {shown}"));
    }
}

#[test]
fn a_header_of_two_rows_names_skip_top() {
    let plain = &Format::new();
    for figures in [true, false] {
        let content = sheet(|sheet| {
            sheet.merge_range(0, 0, 1, 0, "id", plain)?.merge_range(0, 1, 0, 2, "Sales", plain)?;
            sheet.write_row(1, 1, ["q1", "q2"])?.write_row(
                2,
                0,
                if figures { ["1", "2", "3"] } else { ["a", "b", "c"] },
            )
        });
        let (shown, warnings) = read("", &content);
        assert!((shown + &warnings).contains("`skip_top`"));
        let (shown, warnings) = read("skip_top: 1", &content);
        assert!(
            shown.starts_with("id:") && shown.contains(" q2:") && warnings.is_empty(),
            "{shown} {warnings}"
        );
    }
}

#[test]
fn totals_and_errors_are_named_and_numbers_need_no_separator() {
    let content = sheet(|sheet| {
        sheet.write_row(0, 0, ["k", "x", "y"])?.write_column(1, 0, ["a", "b", "Total"])?;
        sheet.write_column(1, 1, [2.155, 1.125, 3.28])?.write_column(1, 2, [1, 2])?;
        sheet.write_formula(2, 2, Formula::new("=1/0").set_result("#DIV/0!"))
    });
    let warnings = read("", &content).1;
    assert!(
        warnings.contains("`skip_rows: '^Total$'`") && warnings.contains("line 3: `#DIV/0!`"),
        "{warnings}"
    );
    let corrected = read("skip_rows: ^Total, null_values: ['#DIV/0!']", &content);
    assert_eq!(
        corrected,
        ("k:text x:decimal y:integer / 2: a|2.155|1 / 3: b|1.125|∅".to_owned(), String::new())
    );
}

#[test]
fn a_file_of_another_format_is_not_called_damaged() {
    assert!(read("", b"id,name\n1,a\n").0.starts_with("failed: the file is not xlsx"));
}
