//! A loader on another node: whichever is the least busy.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use blobsluice_model::file::FileId;
use blobsluice_model::ledger::{FileStatus, LedgerEntry};
use blobsluice_model::load::*;
use blobsluice_model::report::Journal;
use blobsluice_model::table::{Needs, Table};
use blobsluice_model::wire::Wire;
use blobsluice_model::{Fault, Result};
use blobsluice_proto::loader_client::LoaderClient;
use blobsluice_proto::{self as proto, LoaderLoad, Nothing};
use futures::stream::{self, BoxStream, StreamExt};
use tonic::transport::Channel;
use tonic::{Request, Response, Status};

use super::{Dialer, GENERATION, LARGEST_MESSAGE, PIPELINE, fault_of, reported};

/// A loader that gave no answer comes last for this long, by when the coordinator has dropped it.
const DISFAVOUR: Duration = Duration::from_secs(6);

/// The cluster's loaders, as this node last heard of them.
pub struct Loaders {
    dialer: Dialer,
    peers: Mutex<Vec<Known>>,
}

struct Known {
    peer: Arc<Peer>,
    /// Other nodes' loads on it.
    others: u32,
    failed_at: Option<Instant>,
}

struct Peer {
    url: String,
    client: LoaderClient<Channel>,
    calls: AtomicU32,
}

/// One call under way.
struct Call(Arc<Peer>);

impl Drop for Call {
    fn drop(&mut self) {
        self.0.calls.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Loaders {
    pub fn new(dialer: Dialer) -> Self {
        Self { dialer, peers: Mutex::default() }
    }

    /// An empty list changes nothing, since a coordinator that has just started knows of no loader.
    pub fn update(&self, loaders: &[LoaderLoad]) -> Result<()> {
        let mut peers = self.peers();
        peers.retain(|known| loaders.is_empty() || loaders.iter().any(|loader| loader.url == known.peer.url));
        for LoaderLoad { url, loads } in loaders {
            if let Some(known) = peers.iter_mut().find(|known| known.peer.url == *url) {
                known.others = loads.saturating_sub(known.peer.calls.load(Ordering::Relaxed));
                continue;
            }
            let client =
                LoaderClient::new(self.dialer.channel(url)?).max_decoding_message_size(LARGEST_MESSAGE);
            peers.push(Known {
                peer: Arc::new(Peer { url: url.clone(), client, calls: 0.into() }),
                others: *loads,
                failed_at: None,
            });
        }
        Ok(())
    }

    fn least_busy(&self) -> Result<Call> {
        let peers = self.peers();
        let rank = |known: &&Known| {
            let has_failed = known.failed_at.is_some_and(|time| time.elapsed() < DISFAVOUR);
            (has_failed, known.others + known.peer.calls.load(Ordering::Relaxed), fastrand::u8(..))
        };
        let known = peers
            .iter()
            .min_by_key(rank)
            .ok_or_else(|| Fault::passing("the cluster has no loader").with_remedy("start one"))?;
        known.peer.calls.fetch_add(1, Ordering::Relaxed);
        Ok(Call(known.peer.clone()))
    }

    fn peers(&self) -> MutexGuard<'_, Vec<Known>> {
        self.peers.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct RemoteLoader {
    pub loaders: Arc<Loaders>,
    pub pipeline: String,
    pub generation: u64,
}

impl RemoteLoader {
    async fn call<Q, R, F>(
        &self,
        message: Q,
        method: impl FnOnce(LoaderClient<Channel>, Request<Q>) -> F,
    ) -> Result<R>
    where
        F: Future<Output = Result<Response<R>, Status>>,
    {
        let call = self.loaders.least_busy()?;
        let mut request = self.loaders.dialer.request(message);
        request.metadata_mut().insert(PIPELINE, self.pipeline.parse().map_err(Fault::bug)?);
        request.metadata_mut().insert(GENERATION, self.generation.into());
        method(call.0.client.clone(), request).await.map(Response::into_inner).map_err(|status| {
            if let Some(known) = self
                .loaders
                .peers()
                .iter_mut()
                .find(|known| known.peer.url == call.0.url && reported(&status).is_none())
            {
                known.failed_at = Some(Instant::now());
            }
            fault_of(&status, &call.0.url)
        })
    }
}

macro_rules! call {
    ($loader:ident.$method:ident($message:expr)) => {
        $loader.call($message, |mut client, request| async move { client.$method(request).await }).await
    };
}

#[async_trait]
impl Loader for RemoteLoader {
    async fn prepare(&self) -> Result<()> {
        call!(self.prepare(Nothing {})).map(drop)
    }

    async fn changed(&self, page: Vec<MatchedFile>, retry_failed: bool) -> Result<Vec<PendingFile>> {
        Wire::unpack(call!(self.changed(proto::ChangedRequest { page: page.pack(), retry_failed }))?.changed)
    }

    async fn claim(&self, lease: &Lease) -> Result<Vec<Claimed>> {
        Wire::unpack(call!(self.claim(Wire::<proto::Lease>::pack(lease.clone())))?.files)
    }

    async fn hold(&self, lease: &Lease, hold: LeaseAction) {
        let lease: proto::Lease = lease.clone().pack();
        drop(match hold {
            LeaseAction::Renew => call!(self.renew(lease)),
            LeaseAction::Release => call!(self.release(lease)),
        });
    }

    async fn tables(&self, query: TableQuery) -> Result<Vec<Table>> {
        Wire::unpack(call!(self.tables(query.pack()))?.tables)
    }

    async fn reshape(&self, needs: Needs) -> Result<Reshaped> {
        Wire::unpack(call!(self.reshape(Wire::<proto::Needs>::pack(needs)))?)
    }

    async fn load(&self, plan: Plan, parts: BoxStream<'static, LoadPart>) -> Result<Vec<Tally>> {
        // The connection may keep the stream after the call has failed, and the decoder must still be set free.
        let (sender, receiver) = tokio::sync::mpsc::channel(1);
        let plan = proto::Part { part: Some(proto::part::Part::Plan(plan.pack())) };
        let mut messages = stream::iter([plan]).chain(parts.map(Wire::pack));
        let _forwarding = tokio_util::task::AbortOnDropHandle::new(tokio::spawn(async move {
            while let Some(message) = messages.next().await
                && sender.send(message).await.is_ok()
            {}
        }));
        Wire::unpack(call!(self.load(tokio_stream::wrappers::ReceiverStream::new(receiver)))?.tallies)
    }

    async fn files(&self, query: FileQuery) -> Result<Vec<(FileId, LedgerEntry)>> {
        Wire::unpack(call!(self.files(Wire::<proto::FileQuery>::pack(query)))?.files)
    }

    async fn census(&self) -> Result<BTreeMap<FileStatus, u64>> {
        let counts = call!(self.census(Nothing {}))?.files.into_iter();
        counts.map(|(status, count)| Ok((Wire::unpack(status)?, count))).collect()
    }

    async fn tally(&self, table: &str) -> Result<Vec<Tally>> {
        Wire::unpack(call!(self.tally(proto::TableId { id: table.to_owned() }))?.tallies)
    }

    async fn holdings(&self, table: &str) -> Result<Vec<Tally>> {
        Wire::unpack(call!(self.holdings(proto::TableId { id: table.to_owned() }))?.tallies)
    }

    async fn journal(&self, limit: u32, file: Option<String>) -> Result<Journal> {
        Wire::unpack(call!(self.read_journal(proto::JournalRequest { limit, file }))?)
    }

    async fn note(&self, text: &str) -> Result<()> {
        call!(self.note(proto::NoteRequest { text: text.to_owned() })).map(drop)
    }
}
