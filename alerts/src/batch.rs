//! Joins alerts into messages. It does no I/O.

use std::collections::{BTreeMap, HashSet};

use blobsluice_model::alert::{Alert, AlertEvent, AlertItem};

/// The most items that a message lists.
const MAX_ITEMS: usize = 1000;

/// One message.
#[derive(Debug, PartialEq, Eq)]
pub struct Group {
    pub event: AlertEvent,
    pub items: Vec<AlertItem>,
    /// Those that are not listed count too.
    pub count: u64,
    /// The number of its first alert.
    pub first: u64,
}

impl Group {
    pub fn of(event: AlertEvent, item: AlertItem) -> Self {
        Self { event, items: vec![item], count: 1, first: 0 }
    }
}

/// A message for each event. They are sent in the order of events, in which `recovered` is last.
#[derive(Default)]
pub struct Batch {
    groups: BTreeMap<AlertEvent, Group>,
    recovered: HashSet<String>,
}

impl Batch {
    /// Returns `false`, and adds nothing, if the alert tells of new trouble after a recovery in this batch. A receiver would
    /// otherwise hear of the recovery last.
    pub fn add(&mut self, number: u64, alert: Alert) -> bool {
        let is_trouble = matches!(alert.event, AlertEvent::Failed | AlertEvent::Late | AlertEvent::Stopped);
        if is_trouble && alert.items.iter().any(|item| self.recovered.contains(&item.subject)) {
            return false;
        }
        if alert.event == AlertEvent::Recovered {
            self.recovered.extend(alert.items.iter().map(|item| item.subject.clone()));
        }
        let empty = Group { event: alert.event, items: Vec::new(), count: 0, first: number };
        let group = self.groups.entry(alert.event).or_insert(empty);
        group.count += alert.count();
        group.items.extend(alert.items.into_iter().take(MAX_ITEMS - group.items.len()));
        true
    }

    pub fn into_groups(self) -> Vec<Group> {
        self.groups.into_values().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn alert(event: AlertEvent, file: &str) -> Alert {
        Alert::new(event, [AlertItem::of_file(file, "")])
    }

    #[test]
    fn a_second_failure_waits_for_the_next_batch() {
        let mut batch = Batch::default();
        assert!(
            batch.add(1, alert(AlertEvent::Recovered, "a")) && batch.add(2, alert(AlertEvent::Failed, "b"))
        );
        assert!(!batch.add(3, alert(AlertEvent::Failed, "a")));
        let groups = batch.into_groups().into_iter().map(|group| (group.event, group.count));
        assert_eq!(Vec::from_iter(groups), [(AlertEvent::Failed, 1), (AlertEvent::Recovered, 1)]);
    }
}
