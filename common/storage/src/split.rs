//! Chooses the prefixes by which a large listing is split. It does no I/O.

/// Bounds the requests that one split adds.
const MAX_PREFIXES: usize = 128;
/// Room for one prefix for each digit.
const MIN_PREFIXES: usize = 10;
/// A folder that ends the page and has one in so many of its names may fill any number of pages more.
const LARGE_SHARE: usize = 10;
/// A listing of fewer pages is not worth the further requests.
const FEW_PAGES: usize = 4;

/// Prefixes that cover the folders, about one for each page that they seem to fill. `first_page` has the names on the
/// first page of their listing, which was full. `None` if splitting would gain little.
pub fn prefixes_for(mut folders: Vec<String>, first_page: &[&str]) -> Option<Vec<String>> {
    folders.sort();
    folders.dedup();
    let folder_of = |name: &&str| {
        let place = folders.partition_point(|folder| folder.as_str() <= *name).checked_sub(1)?;
        name.starts_with(&folders[place]).then_some(place)
    };
    let places: Vec<_> = first_page.iter().filter_map(folder_of).collect();
    let seen: Vec<_> = places.chunk_by(usize::eq).map(<[_]>::len).collect();
    // The other folders may be like the average of those seen, or like the last, whose size is still open.
    let last = seen.last().copied().unwrap_or(0);
    let like_last = folders.len().saturating_sub(seen.len()) * last / first_page.len().max(1) + 1;
    let pages = (folders.len() / seen.len().max(1)).max(like_last);
    if pages < FEW_PAGES && last * LARGE_SHARE < first_page.len() {
        return None;
    }
    let most = (2 * pages).clamp(MIN_PREFIXES, MAX_PREFIXES);
    Some(cover(&folders, most)).filter(|prefixes| prefixes.len() > 1)
}

/// Groups the sorted folders by how their names start, since a request for each of many small ones would cost more than
/// it saves.
fn cover(folders: &[String], most: usize) -> Vec<String> {
    let mut groups = vec![folders];
    while let Some(place) = (0..groups.len()).max_by_key(|place| groups[*place].len()) {
        let shared = shared_start(groups[place]).len();
        let next_letter = |folder: &String| folder[shared..].chars().next();
        let parts: Vec<_> = groups[place].chunk_by(|a, b| next_letter(a) == next_letter(b)).collect();
        if parts.len() < 2 || groups.len() - 1 + parts.len() > most {
            break;
        }
        groups.splice(place..=place, parts);
    }
    groups.into_iter().map(|group| shared_start(group).to_owned()).collect()
}

fn shared_start(sorted: &[String]) -> &str {
    let Some((first, last)) = sorted.first().zip(sorted.last()) else { return "" };
    let same = first.bytes().zip(last.bytes()).take_while(|(a, b)| a == b).count();
    &first[..first.floor_char_boundary(same)]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn folders(count: usize) -> Vec<String> {
        (0..count).map(|number| format!("in/{number:04}/")).collect()
    }

    /// The number of prefixes, where the first page reaches into so many folders.
    fn count(all: usize, seen: usize) -> Option<usize> {
        let page: Vec<_> = folders(seen).into_iter().map(|folder| folder + "a.csv").collect();
        let prefixes = prefixes_for(folders(all), &Vec::from_iter(page.iter().map(String::as_str)))?;
        for folder in folders(all) {
            assert_eq!(prefixes.iter().filter(|prefix| folder.starts_with(*prefix)).count(), 1, "{folder}");
        }
        Some(prefixes.len())
    }

    #[test]
    fn large_folders_get_a_prefix_each_and_small_ones_share() {
        assert_eq!(count(100, 1), Some(100));
        assert_eq!(count(2, 1), Some(2));
        assert_eq!(count(5000, 500), Some(14));
        assert!(count(5000, 1).is_some_and(|prefixes| (100..=MAX_PREFIXES).contains(&prefixes)));
        assert_eq!(count(3000, 2500), None);
    }

    #[test]
    fn small_folders_that_come_first_hide_no_large_ones() {
        for (all, small, least) in [(3, 2, 3), (7, 1, 7), (134, 34, 100)] {
            let names = (0..100).map(|number: usize| format!("in/{:04}/{number}", number.min(small)));
            let names = Vec::from_iter(names);
            let prefixes = prefixes_for(folders(all), &Vec::from_iter(names.iter().map(String::as_str)));
            assert!(prefixes.unwrap().len() >= least, "{all} folders");
        }
    }

    #[test]
    fn a_prefix_never_ends_inside_a_letter() {
        let folders = ["aé/", "aè/", "b/"].map(str::to_owned);
        assert_eq!(prefixes_for(folders.into(), &["aè/x"]).unwrap(), ["aè/", "aé/", "b/"]);
    }
}
