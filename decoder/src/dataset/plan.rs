//! Decides a dataset's next load from the state of its files. Pure.

use std::ops::Range;

use blobsluice_config::{ExportPart, Mode};
use blobsluice_model::Fault;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// The tables hold this version.
    Current,
    Changed,
    Failed,
    Unsettled,
    /// It was applied, and can no longer be read.
    Gone,
    /// Someone skipped it, so its part counts as present and gives no rows.
    Skipped,
    /// A part that was deleted before its timestamp could load.
    Withdrawn,
}

#[derive(Clone, Copy, Debug)]
pub struct FileFacts<'a> {
    pub path: &'a str,
    pub export_part: ExportPart,
    pub state: State,
    /// The tables hold some version of the file.
    pub is_applied: bool,
}

impl FileFacts<'_> {
    /// Whether the two files are parts of one export, and so commit together.
    pub fn is_with(&self, other: &Self) -> bool {
        (self.export_part.stamp, self.export_part.mode) == (other.export_part.stamp, other.export_part.mode)
    }
}

/// What to do next. It refers to files by their indexes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Step {
    /// The files before this index are superseded, once `read` is committed.
    pub base: usize,
    /// The files of the next load. Empty if there is nothing to load.
    pub read: Range<usize>,
    /// Whether that load replaces all that the tables hold.
    pub refills: bool,
    /// Why the files that have changed wait, when there is no load. `None` if they only have yet to settle.
    pub obstacle: Option<Fault>,
}

/// `files` are sorted by their export parts.
pub fn next_step(files: &[FileFacts<'_>]) -> Step {
    let mut groups: Vec<Range<usize>> = Vec::new();
    for group in files.chunk_by(FileFacts::is_with) {
        let start = groups.last().map_or(0, |last| last.end);
        groups.push(start..start + group.len());
    }
    let of = |group: usize| &files[groups[group].clone()];
    let is_full = |group: &usize| {
        of(*group)[0].export_part.mode == Mode::Full && of(*group).iter().any(|it| it.state != State::Skipped)
    };
    let is_applied = |group: &usize| of(*group).iter().any(|file| file.is_applied);

    // An applied `full` is never given up for an older one, even when it has since been broken.
    let newest = (0..groups.len())
        .rev()
        .filter(is_full)
        .find(|group| is_applied(group) || obstacle_in(of(*group)).is_none());
    let base = newest.unwrap_or(0);
    let start = groups.get(base).map_or(0, |group| group.start);
    // Until a new `full` is in place, what came before it is not superseded.
    let waiting = |obstacle| Step {
        base: if newest.is_some_and(|it| is_applied(&it)) { start } else { 0 },
        obstacle,
        ..Step::default()
    };
    let blocked = (base..groups.len()).find_map(|group| Some((group, obstacle_in(of(group))?)));
    let Some(first) =
        (base..groups.len()).find(|group| of(*group).iter().any(|file| file.state == State::Changed))
    else {
        return waiting(None);
    };
    let last_applied = (base..groups.len()).rfind(is_applied);
    let last = last_applied.unwrap_or(first).max(first);
    match blocked.filter(|(group, _)| *group <= last) {
        Some((_, Obstacle::Unsettled)) => return waiting(None),
        Some((_, Obstacle::Fault(fault))) => return waiting(Some(fault)),
        None => {}
    }
    if last_applied < Some(first) && !is_full(&first) {
        return Step { base: start, read: groups[first].clone(), ..Step::default() };
    }
    let read = start..groups[last].end;
    match files[read.clone()].iter().find(|file| file.state == State::Gone) {
        Some(gone) => waiting(Some(Fault::bad_file(
            format!("held back: the dataset has to be replayed, and {} is gone or skipped", gone.path),
            "put that file back, send a new `full`, or `skip` the late file",
        ))),
        None => Step { base: start, read, refills: true, obstacle: None },
    }
}

/// What keeps the files of one timestamp from loading.
enum Obstacle {
    /// A part has yet to settle, which needs nobody's attention.
    Unsettled,
    Fault(Fault),
}

fn obstacle_in(group: &[FileFacts<'_>]) -> Option<Obstacle> {
    let held = |cause: String, remedy: &str| {
        Some(Obstacle::Fault(Fault::bad_file(format!("held back: {cause}"), remedy)))
    };
    if group.iter().any(|file| file.state == State::Unsettled) {
        return Some(Obstacle::Unsettled);
    } else if let Some(failed) = group.iter().find(|file| file.state == State::Failed) {
        return held(
            format!("{} has failed", failed.path),
            "fix or `skip` that file, or send a newer `full`",
        );
    } else if let Some(part) = group.iter().find(|file| file.state == State::Withdrawn) {
        return held(
            format!("{} is missing", part.path),
            "send that part again, `skip` it, or send a newer `full`",
        );
    }
    let counted: Vec<_> = group.iter().filter(|file| file.state != State::Skipped).collect();
    if let Some([one, other]) = counted.windows(2).find(|pair| pair[0].export_part == pair[1].export_part) {
        return held(
            format!("{} and {} are the same part", one.path, other.path),
            "delete or `skip` one of them",
        );
    }
    if counted.is_empty() {
        return None;
    }
    let mut wanted = 1;
    for (file, part) in group.iter().filter_map(|file| Some((file, file.export_part.part?))) {
        if part > wanted {
            let name = file.path.rsplit('/').next().unwrap_or_default();
            let dataset = ExportPart::parse(name).map_or("", |(dataset, _)| dataset);
            let ending = ExportPart { part: Some(wanted), ..file.export_part }.ending();
            return held(format!("{dataset}{ending} is missing"), "send that part, or a newer `full`");
        }
        wanted = part + 1;
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Files such as `1_full_part2:new`, where the digit is the day.
    fn step(files: &str) -> String {
        let named: Vec<_> = files
            .split(' ')
            .map(|file| file.split_once(':').unwrap())
            .map(|(name, state)| (format!("d_2020010{}000000{}.csv", &name[..1], &name[1..]), state))
            .collect();
        let facts = named.iter().map(|(path, state)| {
            let (state, is_applied) = match *state {
                "new" => (State::Changed, false),
                "rewritten" => (State::Changed, true),
                "loaded" => (State::Current, true),
                "bad" => (State::Failed, false),
                "broken" => (State::Failed, true),
                "fresh" => (State::Unsettled, false),
                "gone" => (State::Gone, true),
                _ => (State::Skipped, false),
            };
            FileFacts { path, export_part: ExportPart::parse(path).unwrap().1, state, is_applied }
        });
        let Step { base, read, refills, obstacle } = next_step(&facts.collect::<Vec<_>>());
        let verb = if refills { "refill" } else { "read" };
        format!("{base} {verb} {read:?} {}", obstacle.map(|fault| fault.cause).unwrap_or_default())
    }

    #[test]
    fn each_case_gets_its_step() {
        for (files, start, end) in [
            ("1_full:new 2_inc:new 3_full:new 4_inc:new", "2 refill 2..3", ""),
            ("1_full:loaded 2_inc_part1:new 2_inc_part2:new 3_inc:new", "0 read 1..3", ""),
            ("1_inc:new 2_inc:new", "0 read 0..1", ""),
            ("1_inc:new 2_full:loaded", "1 read 0..0", ""),
            ("1_full:loaded 2_inc:new 3_inc:loaded 4_inc:new", "0 refill 0..3", ""),
            ("1_full:gone 2_full:new 3_inc:loaded", "1 refill 1..3", ""),
            ("1_full:gone 2_inc:new", "0 read 1..2", ""),
            ("1_full:gone 2_inc:rewritten", "0 read 0..0", "is gone or skipped"),
            ("1_full:new 2_full_part1:new 2_full_part3:new 3_inc:new", "0 refill 0..1", ""),
            (
                "1_full:loaded 2_full_part1:new 2_full_part3:new",
                "0 read 0..0",
                "d_20200102000000_full_part2 is missing",
            ),
            ("1_full:loaded 2_inc:bad 3_inc:new", "0 read 0..0", "has failed"),
            ("1_full:loaded 2_inc:skipped 3_inc:new", "0 read 2..3", ""),
            ("1_full:loaded 2_inc:bad 3_full:new", "2 refill 2..3", ""),
            ("1_full:new 2_full:broken 3_inc:new", "1 read 0..0", "has failed"),
            ("1_inc_part1:new 1_inc_part2:fresh", "0 read 0..0", " "),
            ("1_inc:new 1_inc:new", "0 read 0..0", "the same part"),
        ] {
            let step = step(files);
            assert!(step.starts_with(start) && step.ends_with(end), "{files}: {step}");
        }
    }
}
