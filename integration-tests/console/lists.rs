//! Long lists have pages and a search, and the address keeps both.

use super::rig::Console;
use crate::harness::Pipeline;

#[test]
fn files_differences_and_folders_have_pages_that_the_address_keeps() {
    let p = Pipeline::postgres();
    (0..220).for_each(|n| p.put(&format!("f{n:03}.csv"), format!("id\n{n}\n")));
    let console = Console::running(&p);
    console.sees(&["Files loaded\n220"]);
    console.choose("range", "24h");
    console.reload();
    console.holds("range", "24h");
    console.press("Tables");
    console.sees(&["220 rows, 1 column"]);

    console.press("Files");
    console.double_click("next");
    console.sees(&["Page 2", "f050.csv"]);
    console.press("Next");
    console.sees(&["Page 3"]);
    console.reload();
    console.sees(&["Page 3", "f100.csv"]);
    console.press("Previous");
    console.sees(&["Page 2", "f050.csv"]);
    console.back();
    console.sees(&["Page 3", "f100.csv"]);
    console.fill("search", "f21");
    console.sees(&["f219.csv"]);
    console.reload();
    console.holds("search", "f21");
    console.awaits("document.querySelectorAll('tbody tr').length", 10);

    p.table().delete("true");
    console.press("Verify");
    console.press("Verify");
    console.sees(&["220 differences", "Page 1 of 5"]);
    console.go("pipelines/test/verification?page=5");
    console.reload();
    console.sees(&["f219.csv", "Page 5 of 5"]);
    console.fill("search", "f007");
    console.awaits("document.querySelectorAll('tbody tr').length", 1);

    console.press("Edit");
    console.press("3. Rules");
    console.press("Browse");
    console.sees(&["1 to 50 of 220"]);
    console.press("Next");
    console.sees(&["51 to 100 of 220", "f099.csv"]);
    console.fill("pick search", "F219");
    console.sees(&["f219.csv"]);
}

fn rejects_are_searched_and_paged_past_the_first_hundreds(p: Pipeline) {
    let rows: String = (0..230).map(|n| format!("{n},a\n{n},a,Extra_{n}%\n{n},b\n")).collect();
    p.put("a.csv", format!("id,v\n{rows}"));
    p.put("b.csv", "id,v\n1,a\n2,b\n3,c,d\n");
    let console = Console::running(&p);
    console.press("231");
    console.sees(&["a.csv, line 3 "]);
    console.go("pipelines/test/rejects?page=4");
    console.sees(&["Page 4"]);
    console.press("Next");
    console.sees(&["Page 5", "a.csv, line 690", "b.csv, line 4"]);
    console.finds("//button[@id = 'next' and @disabled]");
    for (search, found) in [("extra_22%", "a.csv, line 69 "), ("B.CSV", "b.csv, line 4")] {
        console.fill("search", search);
        console.awaits("document.querySelectorAll('main summary').length", 1);
        console.sees(&[found]);
    }
}

on_both_engines!(rejects_are_searched_and_paged_past_the_first_hundreds);

#[test]
fn so_are_the_rejects_of_a_lake() {
    rejects_are_searched_and_paged_past_the_first_hundreds(Pipeline::sqlite().into_local_lake());
}
