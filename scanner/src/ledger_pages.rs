//! Reads the ledger's entries for the part of a shard that one scan lists.

use blobsluice_model::Result;
use blobsluice_model::file::{FileId, Shard};
use blobsluice_model::ledger::LedgerEntry;
use blobsluice_model::load::{FileQuery, Group, Loader, pages};
use blobsluice_model::prefixes::Prefixes;
use futures::stream::{self, BoxStream, StreamExt};

type LedgerPages<'a> = BoxStream<'a, Result<Vec<(FileId, LedgerEntry)>>>;

/// A scan takes a file that it did not list for deleted, so it must see none that another scanner lists.
pub fn ledger_pages<'a>(loader: &'a dyn Loader, shard: &Shard, prefixes: &Prefixes) -> LedgerPages<'a> {
    let paths = |prefixes: &[String]| Vec::from_iter(prefixes.iter().map(|prefix| shard.path(prefix)));
    let under = |path| FileQuery::of(Group::Under(path));
    match prefixes {
        Prefixes::Only(own) => {
            stream::iter(paths(own)).flat_map(move |path| pages(loader, under(path))).boxed()
        }
        Prefixes::AllBut(others) => pages_around(loader, under(shard.path("")), paths(others)),
    }
}

fn pages_around(loader: &dyn Loader, first: FileQuery, left_out: Vec<String>) -> LedgerPages<'_> {
    let next = move |(query, left_out): (Option<FileQuery>, Vec<String>)| async move {
        let Some(query) = query else { return Ok(None) };
        let mut page = loader.files(query.clone()).await?;
        let prefix_of = |file: &FileId| left_out.iter().find(|prefix| file.path.starts_with(*prefix));
        let rest = page.last().filter(|_| page.len() == query.limit as usize).map(|(last, _)| {
            let past_prefix = prefix_of(last).map(|prefix| format!("{prefix}{}", char::MAX));
            FileQuery { after: last.key().max(past_prefix.unwrap_or_default()), ..query }
        });
        page.retain(|(file, _)| prefix_of(file).is_none());
        Ok(Some((page, (rest, left_out))))
    };
    stream::try_unfold((Some(first), left_out), next).boxed()
}
