use serde_json::{Value, json};

use super::expected::{Expected, Spelling, keys_of, texts};
use crate::{Mistake, Pipeline};

const SECRET: &str = "hunter2";
/// Stands where the wrong values go.
const HOLE: &str = "HOLE";
const JARGON: [&str; 22] = [
    "enum",
    "variant",
    "struct ",
    "sequence",
    "scalar",
    "tagged",
    "invalid",
    "mapping start",
    "mapping key",
    "usize",
    "u16",
    "u32",
    "u64",
    "i64",
    "f64",
    "string,",
    "a string",
    "field",
    "pars",
    "deserial",
    "EOF",
    "at line",
];

fn assert_plain(mistake: &Mistake, text: &str) {
    let said = format!("{} {}", mistake.cause, mistake.remedy.as_deref().unwrap_or_default());
    let said = said.replace("connection_string", "");
    assert!(!JARGON.iter().any(|word| said.contains(word)), "{mistake}\n{text}");
    assert!(mistake.remedy.is_some() && !mistake.to_string().contains(SECRET), "{mistake}\n{text}");
}

/// The least that serde takes. Its text is no valid `name`, so a file that serde reads is refused for that alone.
fn sample(expected: &Expected) -> Value {
    if let Some(choice) = expected.choices().first() {
        return json!(choice);
    }
    match (expected.form("object"), expected.form("array")) {
        (Some(form), _) => sample_map(form),
        (_, Some(_)) => json!([]),
        _ => json!("x y"),
    }
}

fn sample_map(form: &'static Value) -> Value {
    let required = texts(&form["required"]).into_iter();
    let value =
        |name| if name == "every" { json!("1s") } else { sample(&Expected::of_key(form, name).unwrap()) };
    required.map(|name| (name, value(name))).collect()
}

/// For each place under `expected`: its key, a value with a hole there, and what the place takes.
fn holes(expected: &Expected, key: &str) -> Vec<(String, Value, Expected)> {
    let around = |inner: Expected, key: String, wrap: &dyn Fn(Value) -> Value| {
        // A role can be assumed with a role, without end.
        let deeper = if key.ends_with("using.using") { Vec::new() } else { holes(&inner, &key) };
        let all = deeper.into_iter().chain([(key, json!(HOLE), inner)]);
        all.map(|(key, value, expected)| (key, wrap(value), expected)).collect::<Vec<_>>()
    };
    let mut found = Vec::new();
    if let Some(items) = expected.of_items() {
        found.extend(around(items, format!("{key}[0]"), &|value| json!([value])));
    }
    for form in expected.forms.iter().filter(|form| texts(&form["type"]).contains(&"object")) {
        for name in keys_of(form).into_iter().chain(["any_name"]) {
            let Some(inner) = Expected::of_key(form, name) else { continue };
            let key = format!("{key}.{name}").trim_start_matches('.').to_owned();
            found.extend(around(inner, key, &|value| {
                let mut map = sample_map(form);
                map[name] = value;
                map
            }));
        }
    }
    found
}

#[test]
fn a_wrong_value_of_any_key_is_explained_with_its_key_and_line() {
    let wrong = [
        "hunter2",
        "'5'",
        "-1",
        "1.5",
        ".inf",
        "70000",
        "99999999999999999999999",
        "true",
        "yes",
        "null",
        "''",
        "[[hunter2]]",
        "{zzz: [[hunter2]]}",
        "{zzz:hunter2}",
        "'(hunter2'",
        "5 hunter2",
        "'${hunter2}'",
    ];
    let holes = holes(&Expected::pipeline(), "");
    assert!(holes.len() > 200, "{}", holes.len());
    for (key, file, expected) in holes {
        let file = format!("{file:#}");
        let line = file.lines().position(|line| line.contains(HOLE)).unwrap() as u64 + 1;
        let mut refused = 0;
        for value in wrong {
            let text = file.replace(&format!("\"{HOLE}\""), value);
            let mistake = Pipeline::parse(&text).unwrap_err();
            if mistake.cause == "this cannot be used as a name" || mistake.cause.contains("no source") {
                continue;
            }
            refused += 1;
            // These keys hold no secret, and name the word that they do not know.
            let shown = if ["encoding", "timezone", ".where"].iter().any(|name| key.ends_with(name))
                || key.contains("formats")
            {
                Mistake { cause: mistake.cause.replace(SECRET, ""), ..mistake.clone() }
            } else {
                mistake.clone()
            };
            assert_plain(&shown, &text);
            assert!(mistake.key.starts_with(&key), "{key}: {mistake}\n{text}");
            assert_eq!(mistake.position.map(|(line, _)| line), Some(line), "{mistake}\n{text}");
            for choice in expected.choices().into_iter().filter(|_| mistake.key == key) {
                let is_a_map = value.starts_with('{') && expected.form("object").is_some();
                assert!(is_a_map || mistake.to_string().contains(choice), "{mistake}\n{text}");
            }
            let takes_any_text = expected.spelling == Spelling::Any && value == "hunter2";
            assert!(
                !(takes_any_text && mistake.cause == "expected text"),
                "`Spelling::of` does not know how {key} is written"
            );
        }
        assert!(refused > 0, "{key} takes anything");
    }
}

#[test]
fn the_message_says_what_the_key_takes() {
    for (rest, start) in [
        ("interval: 5", "line 3: interval: expected a length of time; write a number with its unit"),
        ("limits: {record_size: big}", "line 3: limits.record_size: expected a size;"),
        ("source: ./files", "line 3: source: expected a map whose `type` is one of `azure`, `s3`, `local`;"),
        ("source: {path: .}", "line 3: source: the key `type` is missing; add it, as one of `azure`,"),
        (
            "source:\n  type: local\n  path: 2026",
            "line 5: source.path: expected text; put the value in quotes",
        ),
        ("source: {type: local, path: ., downloads: '${N}'}", "line 3: source.downloads: expected a whole"),
        ("destination: {url:hunter2}", "line 3: destination: the key `url` runs into its value;"),
        ("triggers: [{type: event_grid, key: a,hunter2}]", "line 3: triggers[0]: unknown key; remove it"),
    ] {
        let text = format!("name: 2026\nrules: [{{columns: {{a: bigint}}}}]\n{rest}");
        let mistake = Pipeline::parse(&text).unwrap_err();
        assert_plain(&mistake, &text);
        assert!(mistake.to_string().starts_with(start), "{mistake}");
    }
}

#[test]
fn broken_yaml_is_explained_with_its_line() {
    for (rest, cause) in [
        ("\tformat: csv", "tab"),
        ("   format: csv", "does not fit"),
        ("     format: csv", "does not fit"),
        ("    folder: b", "`folder` is there twice"),
        ("    format:csv\n", "a key and its value"),
        ("    table: 'hunter2", "quote is never closed"),
        ("    key: [hunter2, b", "bracket is never closed"),
        ("    pattern: \"hunter2\\d\"", "double quotes"),
        ("    pattern: *hunter2", "`*`"),
        ("    table: {dir}_hunter2", "a meaning in YAML"),
        ("    table: hunter2: b", "a meaning in YAML"),
        ("    delimiter: ,", "a meaning in YAML"),
        ("destination: {url: ${hunter2}}", "brackets or commas"),
    ] {
        let text = format!("name: t\nrules:\n  - folder: a\n{rest}");
        let mistake = Pipeline::parse(&text).unwrap_err();
        assert_plain(&mistake, &text);
        assert!(mistake.to_string().starts_with("line 4: ") && mistake.cause.contains(cause), "{mistake}");
    }
    for nesting in ["- ", "["] {
        let text = format!("rules:\n  {}", nesting.repeat(100_000));
        assert_eq!(Pipeline::parse(&text).unwrap_err().cause, "too much is nested here");
    }
    for text in ["", "# nothing yet\n"] {
        assert_eq!(Pipeline::parse(text).unwrap_err().cause, "the file is empty");
    }
}

#[test]
fn many_rules_may_share_one_anchor() {
    let rules: String = (0..1000).map(|n| format!("  - {{<<: *usual, folder: f{n}}}\n")).collect();
    let text =
        format!("name: t\nsource: {{type: local, path: .}}\nrules:\n  - &usual {{nested: true}}\n{rules}");
    assert_eq!(Pipeline::parse(&text).unwrap().rules().len(), 1001);
}
