//! Tracks the cluster's loaders, and picks the least busy one for each call.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use blobsluice_model::{Fault, Result};
use blobsluice_proto::LoaderLoad;
use blobsluice_proto::loader_client::LoaderClient;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;
use tonic::transport::Channel;

use super::dialer::Dialer;
use super::protocol::LARGEST_MESSAGE;

/// A loader that did not answer is picked last for this long. By then the coordinator has dropped it, if it is dead.
const AVOID_FOR: Duration = Duration::from_secs(6);

/// The cluster's loaders, as this node last heard of them.
pub struct Loaders {
    pub(super) dialer: Dialer,
    peers: Mutex<Vec<Peer>>,
}

struct Peer {
    url: String,
    client: LoaderClient<Channel>,
    /// This node's calls that are under way.
    own_calls: TaskTracker,
    /// How many loads other nodes had under way on it, at the coordinator's last report.
    other_loads: usize,
    /// When it last failed to answer.
    failed_at: Option<Instant>,
}

/// The loader picked for one call. The call counts as under way until this is dropped.
pub(super) struct Picked {
    pub url: String,
    pub client: LoaderClient<Channel>,
    _under_way: TaskTrackerToken,
}

impl Loaders {
    pub fn new(dialer: Dialer) -> Self {
        Self { dialer, peers: Mutex::default() }
    }

    /// Takes the coordinator's list. An empty list changes nothing, because a coordinator that has just started has
    /// not yet heard from any loader.
    pub fn update(&self, loaders: &[LoaderLoad]) -> Result<()> {
        if loaders.is_empty() {
            return Ok(());
        }
        let mut peers = self.peers();
        peers.retain(|peer| loaders.iter().any(|loader| loader.url == peer.url));
        for LoaderLoad { url, loads } in loaders {
            let loads = *loads as usize;
            match peers.iter_mut().find(|peer| peer.url == *url) {
                Some(peer) => peer.other_loads = loads.saturating_sub(peer.own_calls.len()),
                None => peers.push(Peer {
                    url: url.clone(),
                    client: LoaderClient::new(self.dialer.channel(url)?)
                        .max_decoding_message_size(LARGEST_MESSAGE),
                    own_calls: TaskTracker::new(),
                    other_loads: loads,
                    failed_at: None,
                }),
            }
        }
        Ok(())
    }

    pub(super) fn pick_least_busy(&self) -> Result<Picked> {
        let rank = |peer: &&Peer| {
            let has_failed = peer.failed_at.is_some_and(|time| time.elapsed() < AVOID_FOR);
            let tie_breaker = fastrand::u8(..);
            (has_failed, peer.other_loads + peer.own_calls.len(), tie_breaker)
        };
        let peers = self.peers();
        let Some(peer) = peers.iter().min_by_key(rank) else {
            return Err(
                Fault::passing("the cluster has no loader").with_remedy("start one with `blobsluice loader`")
            );
        };
        Ok(Picked { url: peer.url.clone(), client: peer.client.clone(), _under_way: peer.own_calls.token() })
    }

    pub(super) fn record_no_answer(&self, url: &str) {
        if let Some(peer) = self.peers().iter_mut().find(|peer| peer.url == url) {
            peer.failed_at = Some(Instant::now());
        }
    }

    fn peers(&self) -> MutexGuard<'_, Vec<Peer>> {
        self.peers.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
