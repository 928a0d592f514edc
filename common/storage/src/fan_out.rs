//! Lists a cloud's container by several prefixes side by side. Each page names the next, so one prefix goes no faster
//! than one request at a time.

use std::collections::VecDeque;
use std::sync::Arc;

use async_trait::async_trait;
use blobsluice_model::storage::Listed;
use blobsluice_model::{Fault, Result};
use futures::stream::{self, FuturesUnordered, StreamExt};
use tokio_util::task::AbortOnDropHandle;

use crate::split::prefixes_for;
use crate::store::{ListQuery, Pages};

const PAGES_AT_ONCE: usize = 16;
/// Looking for folders ends after so many requests.
const MAX_FOLDER_PAGES: usize = 12;
/// So many prefixes can be shared evenly among a few scanners.
const ENOUGH_PREFIXES: usize = 32;
const MAX_SPLITS: usize = 16;

#[derive(Default)]
pub struct Page {
    pub files: Vec<Listed>,
    /// Only for a query that is not nested. Each is a whole path, and ends in `/`.
    pub folders: Vec<String>,
    /// What asks for the next page. `None` on the last.
    pub next: Option<String>,
}

/// One container or bucket.
#[async_trait]
pub trait Pager: Send + Sync + 'static {
    async fn page(&self, query: &ListQuery, after: Option<&str>) -> Result<Page>;

    /// Makes one small request, which fails if the query is not allowed.
    async fn probe(&self, query: &ListQuery) -> Result<()>;

    /// Whether a listing of one level shows every folder that has something to list.
    fn shows_all_folders(&self) -> bool {
        true
    }
}

/// One request for a page.
#[derive(Clone)]
struct Step {
    query: ListQuery,
    after: Option<String>,
}

impl Step {
    fn first(prefix: String, nested: bool) -> Self {
        Self { query: ListQuery { prefix, nested }, after: None }
    }
}

struct Listing {
    pager: Arc<dyn Pager>,
    left_out: Arc<[String]>,
    waiting: VecDeque<Step>,
    /// They are tasks, so that none holds a place among the client's requests while the reader is busy.
    running: FuturesUnordered<AbortOnDropHandle<Option<Result<Found>>>>,
}

struct Found {
    files: Vec<Listed>,
    further: Vec<Step>,
}

/// Lists the names that the queries ask for, which must not overlap. It makes no request for those under `left_out`
/// where it can avoid that, and may give some of them all the same.
pub fn list(pager: Arc<dyn Pager>, queries: Vec<ListQuery>, left_out: &[String]) -> Pages<'static> {
    let waiting = queries.into_iter().map(|query| Step { query, after: None }).collect();
    let left_out = if pager.shows_all_folders() { left_out.into() } else { Arc::default() };
    let listing = Listing { pager, left_out, waiting, running: FuturesUnordered::new() };
    let pages = stream::try_unfold(listing, async |mut listing| {
        listing.start_steps();
        let Some(ended) = listing.running.next().await else { return Ok(None) };
        let found =
            ended.ok().flatten().ok_or_else(|| Fault::bug("a part of a listing did not finish"))??;
        listing.waiting.extend(found.further);
        listing.start_steps();
        Ok(Some((found.files, listing)))
    });
    pages.boxed()
}

impl Listing {
    fn start_steps(&mut self) {
        while self.running.len() < PAGES_AT_ONCE
            && let Some(step) = self.waiting.pop_front()
        {
            let (pager, left_out) = (self.pager.clone(), self.left_out.clone());
            let task = async move { take_step(&*pager, step, &left_out).await };
            self.running.push(AbortOnDropHandle::new(blobsluice_tasks::spawn("listing a container", task)));
        }
    }
}

async fn take_step(pager: &dyn Pager, step: Step, left_out: &[String]) -> Result<Found> {
    let ListQuery { prefix, nested } = &step.query;
    if left_out.iter().any(|other| prefix.starts_with(other)) {
        return Ok(Found { files: Vec::new(), further: Vec::new() });
    }
    // To get around what is left out, it goes down a folder at a time.
    let goes_around = *nested && left_out.iter().any(|other| other.starts_with(prefix));
    let query = ListQuery { prefix: prefix.clone(), nested: *nested && !goes_around };
    let page = pager.page(&query, step.after.as_deref()).await?;
    if page.next.is_some() && page.next == step.after {
        return Err(Fault::passing("the store keeps returning the same page of the listing"));
    }
    if step.after.is_none()
        && let Some(split) = split(pager, &query, &page).await
    {
        let further = split.prefixes.into_iter().map(|prefix| Step::first(prefix, true)).collect();
        return Ok(Found { files: split.files, further });
    }
    let folders = page.folders.into_iter().filter(|_| goes_around).map(|folder| Step::first(folder, true));
    let next = page.next.map(|next| Step { after: Some(next), ..step.clone() });
    Ok(Found { files: page.files, further: next.into_iter().chain(folders).collect() })
}

/// What takes the place of one nested listing.
struct Split {
    prefixes: Vec<String>,
    /// The files that are under none of them.
    files: Vec<Listed>,
}

/// `None` if the listing that starts with `first` should go on as it is. That is always right, so a fault here only
/// means that the listing is not split.
async fn split(pager: &dyn Pager, query: &ListQuery, first: &Page) -> Option<Split> {
    let names: Vec<_> = first.files.iter().map(|file| file.object.name.as_str()).collect();
    // A prefix that ends inside the names of folders stands for several.
    let has_folders =
        names.iter().any(|name| name.get(query.prefix.len()..).is_some_and(|it| it.contains('/')));
    if !query.nested || first.next.is_none() || !has_folders || !pager.shows_all_folders() {
        return None;
    }
    let (mut files, mut folders) = (Vec::new(), Vec::new());
    let mut step = Some(Step::first(query.prefix.clone(), false));
    for _ in 0..MAX_FOLDER_PAGES {
        let Some(Step { query, after }) = step.take() else { break };
        let page = pager.page(&query, after.as_deref()).await.ok()?;
        if page.next.is_some() && page.files.len() > page.folders.len() {
            return None;
        }
        files.extend(page.files);
        folders.extend(page.folders);
        step = match page.next {
            Some(next) => Some(Step { query, after: Some(next) }),
            None if folders.len() == 1 => folders.pop().map(|only| Step::first(only, false)),
            None => None,
        };
    }
    let prefixes = prefixes_for(folders, &names).filter(|_| step.is_none())?;
    // A policy may allow only the one prefix, and some stores take none that ends inside a name.
    let doubtful = prefixes.iter().min_by_key(|prefix| prefix.ends_with('/'))?;
    pager.probe(&ListQuery { prefix: doubtful.clone(), nested: true }).await.ok()?;
    files.retain(|file: &Listed| !prefixes.iter().any(|prefix| file.object.name.starts_with(prefix)));
    Some(Split { prefixes, files })
}

/// Prefixes among which most of a large listing is spread. A small or flat one has none.
pub async fn prefixes(pager: &dyn Pager, whole: ListQuery) -> Result<Vec<String>> {
    let (mut untried, mut unsplit) = (VecDeque::from([whole.prefix.clone()]), Vec::new());
    for _ in 0..MAX_SPLITS {
        let Some(prefix) = untried.pop_front() else { break };
        let query = ListQuery { prefix, nested: whole.nested };
        match split(pager, &query, &pager.page(&query, None).await?).await {
            Some(split) => untried.extend(split.prefixes),
            None => unsplit.push(query.prefix),
        }
        if untried.len() + unsplit.len() >= ENOUGH_PREFIXES {
            break;
        }
    }
    unsplit.extend(untried);
    unsplit.retain(|prefix| *prefix != whole.prefix);
    Ok(unsplit)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::sync::atomic::{AtomicUsize, Ordering};

    use blobsluice_model::file::ObjectName;
    use futures::TryStreamExt;

    use super::*;

    /// Has ten entries on a page, and refuses the prefixes that `refuses` is true of.
    struct Container {
        names: BTreeSet<String>,
        requests: AtomicUsize,
        refuses: fn(&str) -> bool,
    }

    #[async_trait]
    impl Pager for Container {
        async fn page(&self, query: &ListQuery, after: Option<&str>) -> Result<Page> {
            self.probe(query).await?;
            let entry = |name: &String| {
                let slash = name.strip_prefix(&query.prefix)?.find('/').filter(|_| !query.nested);
                Some(name[..slash.map_or(name.len(), |at| query.prefix.len() + at + 1)].to_owned())
            };
            let mut entries: BTreeSet<_> = self.names.iter().filter_map(entry).collect();
            entries.retain(|name| Some(name.as_str()) > after);
            let mut page = Page {
                next: entries.iter().nth(9).filter(|_| entries.len() > 10).cloned(),
                ..Page::default()
            };
            for name in entries.into_iter().take(10) {
                if name.ends_with('/') {
                    page.folders.push(name);
                } else {
                    page.files.push(Listed {
                        object: ObjectName::current(name),
                        version: Default::default(),
                        unreadable: None,
                    });
                }
            }
            Ok(page)
        }

        async fn probe(&self, query: &ListQuery) -> Result<()> {
            self.requests.fetch_add(1, Ordering::Relaxed);
            if (self.refuses)(&query.prefix) {
                Err(Fault::needs_person("denied", "allow it"))
            } else {
                Ok(())
            }
        }
    }

    fn container(names: impl Iterator<Item = String>, refuses: fn(&str) -> bool) -> Arc<Container> {
        Arc::new(Container { names: names.collect(), requests: AtomicUsize::new(0), refuses })
    }

    fn under(prefix: &str) -> ListQuery {
        ListQuery { prefix: prefix.to_owned(), nested: true }
    }

    async fn names(
        container: &Arc<Container>,
        queries: Vec<ListQuery>,
        left_out: &[String],
    ) -> Result<Vec<String>> {
        let files = list(container.clone(), queries, left_out).try_concat().await?;
        let mut names: Vec<_> = files.into_iter().map(|file| file.object.name).collect();
        names.sort();
        Ok(names)
    }

    #[tokio::test]
    async fn every_name_is_listed_once_however_the_container_is_shared() {
        let mut splits = 0;
        for seed in 0..90 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut name = |_| {
                (0..rng.usize(1..8))
                    .flat_map(|_| rng.choice(['a', 'b', 'é', '/', '/']))
                    .chain(['x'])
                    .collect()
            };
            let container = container((0..seed % 45 * 8).map(&mut name), |_| false);
            let all = Vec::from_iter(container.names.iter().cloned());
            assert_eq!(names(&container, vec![under("")], &[]).await.unwrap(), all, "seed {seed}");

            let mut given = prefixes(&*container, under("")).await.unwrap();
            given.retain(|_| rng.bool());
            splits += usize::from(!given.is_empty());
            let mut shared = names(&container, vec![under("")], &given).await.unwrap();
            shared.retain(|name| !given.iter().any(|prefix| name.starts_with(prefix)));
            shared.extend(
                names(&container, given.iter().map(|prefix| under(prefix)).collect(), &[]).await.unwrap(),
            );
            shared.sort();
            assert_eq!(shared, all, "seed {seed}");
        }
        assert!(splits > 20, "only {splits} containers were split");
    }

    #[tokio::test]
    async fn a_small_or_flat_container_costs_no_further_request() {
        for (count, folder, pages) in [(10, "a/", 1), (95, "", 10)] {
            let container = container((0..count).map(|number| format!("{folder}{number}")), |_| false);
            assert_eq!(names(&container, vec![under("")], &[]).await.unwrap().len(), count);
            assert_eq!(container.requests.load(Ordering::Relaxed), pages);
        }
    }

    #[tokio::test]
    async fn a_policy_for_one_prefix_keeps_the_listing_whole_and_a_refused_part_fails_it() {
        let files = || (0..200).map(|number| format!("{}/{number}", number % 5));
        let strict = container(files(), |prefix| !prefix.is_empty());
        assert_eq!(names(&strict, vec![under("")], &[]).await.unwrap().len(), 200);
        assert!(names(&container(files(), |prefix| prefix == "3/"), vec![under("")], &[]).await.is_err());
    }
}
