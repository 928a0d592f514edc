//! Assigns shards and their prefixes to scanners by rendezvous hashing. When a scanner joins or leaves, only its own move.

use std::collections::{BTreeMap, BTreeSet};

use blobsluice_model::digest::digest;
use blobsluice_model::file::Shard;
use blobsluice_model::wire::Wire;
use blobsluice_proto::Beat;

/// What one scanner lists of one pipeline.
#[derive(Default)]
pub struct Share {
    pub shards: Vec<Shard>,
    /// Of the shards that others hold.
    pub prefixes: BTreeMap<Shard, Vec<String>>,
    /// What others list of its own shards.
    pub left_out: BTreeMap<Shard, Vec<String>>,
}

/// `scanners` are the last heartbeats of all of them.
pub fn share_of(url: &str, pipeline: &str, scanners: &[&Beat]) -> Share {
    let reports = || {
        scanners
            .iter()
            .flat_map(|beat| beat.pipelines.iter().map(move |report| (beat.url.as_str(), report)))
            .filter(|(_, report)| report.name == pipeline)
    };
    let all: Vec<_> = scanners.iter().map(|beat| beat.url.as_str()).collect();
    let holder = |shard: &Shard| highest(&[pipeline, &shard.source, &shard.container], &all);
    let shards: BTreeSet<_> =
        reports().flat_map(|(_, report)| report.shards.clone()).flat_map(Shard::unpack).collect();
    let shards = shards.into_iter().filter(|shard| holder(shard) == Some(url)).collect();
    let mut share = Share { shards, ..Share::default() };

    let able: Vec<_> =
        scanners.iter().filter(|beat| beat.takes_prefixes).map(|beat| beat.url.as_str()).collect();
    for (reporter, report) in reports() {
        let splits = report.splits.iter().cloned().flat_map(<(Shard, Vec<String>)>::unpack);
        // A scanner that has just lost a shard still reports its prefixes.
        for (shard, mut prefixes) in splits.filter(|(shard, _)| holder(shard) == Some(reporter)) {
            let is_own = |prefix: &str| {
                highest(&[pipeline, &shard.source, &shard.container, prefix], &able) == Some(url)
            };
            let is_holder = reporter == url;
            prefixes.retain(|prefix| if is_holder { !is_own(prefix) } else { is_own(prefix) });
            if !prefixes.is_empty() {
                if is_holder { &mut share.left_out } else { &mut share.prefixes }.insert(shard, prefixes);
            }
        }
    }
    share
}

/// The scanner that sends the pipeline's alerts.
pub fn announcer_of<'a>(pipeline: &str, scanners: &[&'a str]) -> Option<&'a str> {
    highest(&[pipeline], scanners)
}

fn highest<'a>(name: &[&str], scanners: &[&'a str]) -> Option<&'a str> {
    scanners.iter().copied().max_by_key(|scanner| digest(name.iter().chain([scanner])))
}

#[cfg(test)]
mod tests {
    use blobsluice_proto::PipelineBeat;

    use super::*;

    #[test]
    fn each_prefix_has_one_scanner_and_none_goes_to_an_older_release() {
        let (shard, prefixes) =
            (Shard::default(), Vec::from_iter((10..99).map(|number| format!("{number}/"))));
        let beat = |url: &str, takes_prefixes| {
            let splits = vec![(shard.clone(), prefixes.clone()).pack()];
            let report = PipelineBeat {
                name: "p".to_owned(),
                shards: vec![shard.clone()].pack(),
                splits,
                ..Default::default()
            };
            Beat { url: url.to_owned(), takes_prefixes, pipelines: vec![report], ..Beat::default() }
        };
        let beats = [beat("a", true), beat("b", true), beat("c", true), beat("old", false)];
        let shares = beats.each_ref().map(|beat| share_of(&beat.url, "p", &beats.each_ref()));
        let mut given = Vec::from_iter(shares.iter().flat_map(|share| share.prefixes.values().flatten()));
        given.sort();
        let holder = shares.iter().find(|share| !share.shards.is_empty()).unwrap();
        assert_eq!(given, Vec::from_iter(&holder.left_out[&shard]));
        assert!(given.len() > 40 && holder.prefixes.is_empty() && shares[3].prefixes.is_empty());
    }
}
