//! A node's calls to the coordinators of a cluster. Each gets every heartbeat, so any of them knows the whole cluster.
//! The node follows the answers of one, since two may differ for a moment.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use blobsluice_model::{Fault, Result};
use blobsluice_node::rpc::{Dialer, LARGEST_MESSAGE, fault_of};
use blobsluice_proto::coordinator_client::CoordinatorClient;
use blobsluice_proto::{Assignment, Beat, Catalogue};
use tonic::transport::Channel;

const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Coordinators {
    dialer: Dialer,
    /// The URLs that the node was started with. One may be a load balancer's.
    given: Vec<String>,
    known: Mutex<Known>,
}

struct Known {
    /// By URL: those given, and those that the last answer named.
    channels: BTreeMap<String, Channel>,
    followed: String,
    is_fresh: bool,
}

impl Coordinators {
    pub fn new(given: Vec<String>, dialer: Dialer) -> Result<Self> {
        let channels =
            given.iter().map(|url| Ok((url.clone(), dialer.channel(url)?))).collect::<Result<_>>()?;
        let followed = given.first().cloned().unwrap_or_default();
        Ok(Self { dialer, given, known: Mutex::new(Known { channels, followed, is_fresh: false }) })
    }

    /// Waits for the others only if the one that it follows fails or is stale, or if the node is leaving.
    pub async fn heartbeat(&self, beat: Beat) -> Result<Assignment> {
        let beat = Beat { has_fresh_coordinator: self.known().is_fresh, ..beat };
        let send = |(url, channel): (String, Channel)| {
            let call = call(url.clone(), channel, self.dialer.request(beat.clone()));
            (url, blobsluice_tasks::spawn("sending a heartbeat", call))
        };
        let calls: Vec<_> = self.followed_first().into_iter().map(send).collect();
        let rank = |answer: &Result<Assignment>| answer.as_ref().ok().map(|it| !it.is_stale);
        let mut best: Option<(String, Result<Assignment>)> = None;
        for (url, call) in calls {
            let answer =
                call.await.ok().flatten().unwrap_or_else(|| Err(Fault::bug("a heartbeat did not finish")));
            let is_fresh = rank(&answer) == Some(true);
            if best.as_ref().is_none_or(|(_, best)| rank(&answer) > rank(best)) {
                best = Some((url, answer));
            }
            if is_fresh && !beat.leaving {
                break;
            }
        }
        let (url, answer) = best.ok_or_else(|| Fault::bug("the node knows of no coordinator"))?;
        self.known().is_fresh = rank(&answer) == Some(true);
        answer.inspect(|assignment| self.follow(url, &assignment.coordinators))
    }

    /// Returns once the followed one's digest of the pipelines differs from `catalogue`, and never if the call fails.
    pub async fn await_change(&self, catalogue: String) {
        let request = self.dialer.request(Catalogue { catalogue });
        if let Some((_, channel)) = self.followed_first().into_iter().next()
            && CoordinatorClient::new(channel).await_change(request).await.is_ok()
        {
            return;
        }
        std::future::pending().await
    }

    fn followed_first(&self) -> Vec<(String, Channel)> {
        let known = self.known();
        let mut all = Vec::from_iter(known.channels.clone());
        all.sort_by_key(|(url, _)| *url != known.followed);
        all
    }

    fn follow(&self, url: String, named: &[String]) {
        let mut known = self.known();
        known.followed = url;
        known.channels.retain(|url, _| self.given.contains(url) || named.contains(url));
        for url in named {
            if !known.channels.contains_key(url)
                && let Ok(channel) = self.dialer.channel(url)
            {
                known.channels.insert(url.clone(), channel);
            }
        }
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

async fn call(url: String, channel: Channel, beat: tonic::Request<Beat>) -> Result<Assignment> {
    let mut client = CoordinatorClient::new(channel).max_decoding_message_size(LARGEST_MESSAGE);
    let answer = tokio::time::timeout(HEARTBEAT_TIMEOUT, client.heartbeat(beat)).await;
    let answer = answer.map_err(|_| Fault::passing(format!("{url} does not answer")))?;
    answer.map(tonic::Response::into_inner).map_err(|status| fault_of(&status, &url))
}
