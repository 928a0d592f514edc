//! Writes files of every kind, each of which says what version it is and how many rows it has.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use crate::datasets::{History, put_part, random_changes};
use crate::harness::{Pipeline, blob_event};

pub const FILES: [&str; 6] =
    ["plain/0.csv", "plain/1.csv", "plain/2.csv", "plain/3.csv", "keyed/0.csv", "keyed/1.csv"];

const LOG: &str = "log/a.csv";
/// A folder that a marker guards. It is checked as if it were one file.
pub const MARKED: &str = "marked";

pub fn rules() -> Value {
    json!([
        {"folder": "plain"},
        {"folder": "keyed", "key": "id"},
        {"folder": "ordered", "mapping": "datasets", "settle": "0s"},
        {"folder": "log", "append_only": true},
        {"folder": MARKED, "ready_when": "_SUCCESS", "deleted_files": "remove"},
        {"folder": "growing"},
    ])
}

/// Gives each file's last version, and the dataset's history.
pub fn write(
    p: &Pipeline,
    scanners: &[String],
    rng: &mut fastrand::Rng,
    is_over: &AtomicBool,
) -> (BTreeMap<String, u64>, History) {
    let (mut stored, mut history) = (BTreeMap::new(), History::new());
    p.container.as_ref().unwrap().create_append_blob(LOG);
    while !is_over.load(Ordering::Relaxed) {
        let file = match rng.u8(..20) {
            0 => MARKED,
            1..=4 => LOG,
            _ => FILES[rng.usize(..FILES.len())],
        };
        let version = *stored.entry(file.to_owned()).and_modify(|version| *version += 1).or_insert(1);
        let written = match file {
            MARKED => replace_folder(p, version),
            LOG => append_line(p, version, rng),
            _ => rewrite(p, file, version, rng),
        };
        // Announcing most writes makes decoders race for one file. Nobody waits for a scanner that may be frozen.
        if let Some(mut scanner) = scanners.get(rng.usize(..3)).and_then(|url| {
            std::net::TcpStream::connect_timeout(&url[7..].parse().unwrap(), Duration::from_millis(100)).ok()
        }) {
            let event = blob_event(p.container.as_ref().unwrap(), written).to_string();
            drop(write!(
                scanner,
                "POST /events/test?key=k HTTP/1.1\r\nhost: scanner\r\ncontent-length: {}\r\n\r\n{event}",
                event.len()
            ));
            thread::sleep(Duration::from_millis(60));
        }
        if rng.u8(..10) == 0 || history.is_empty() {
            let minute = (history.len() + 3).saturating_sub(rng.usize(..6));
            put_part(p, "ordered/", &mut history, (minute, 1), random_changes(rng));
        }
    }
    (stored, history)
}

/// This and the next two give the name to announce.
fn rewrite<'a>(p: &Pipeline, file: &'a str, version: u64, rng: &mut fastrand::Rng) -> &'a str {
    let total = if file.starts_with("keyed") { 100 } else { rng.usize(1..2000) };
    let rows: String = (0..total).map(|row| format!("{file}#{row},{version},{total}\n")).collect();
    p.put(file, format!("id,version,total\n{rows}"));
    file
}

/// The line comes in two pieces. It is long, so that the log soon has more than a decoder reads of its start.
fn append_line(p: &Pipeline, number: u64, rng: &mut fastrand::Rng) -> &'static str {
    let header = if number == 1 { "n,padding\n" } else { "" };
    let line = format!("{header}{number},{}\n", "x".repeat(8000));
    let (start, end) = line.split_at(rng.usize(1..line.len()));
    [start, end].iter().for_each(|piece| p.container.as_ref().unwrap().append(LOG, piece));
    LOG
}

/// As Spark does it. One file keeps its name, and two get new ones.
fn replace_folder(p: &Pipeline, version: u64) -> &'static str {
    const MARKER: &str = "marked/_SUCCESS";
    let parts = |version| [0, 1].map(|part| format!("marked/{version}-{part}.csv"));
    if version > 1 {
        p.remove(MARKER);
        parts(version - 1).iter().for_each(|name| p.remove(name));
    }
    for name in parts(version).iter().map(String::as_str).chain(["marked/same.csv"]) {
        p.put(name, format!("version,total\n{}", format!("{version},30\n").repeat(10)));
    }
    p.put(MARKER, "");
    MARKER
}
