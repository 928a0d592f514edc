//! Implements [`Loader`] by calling a loader on another node.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use blobsluice_model::file::FileId;
use blobsluice_model::ledger::{FileStatus, LedgerEntry};
use blobsluice_model::load::*;
use blobsluice_model::report::Journal;
use blobsluice_model::table::{Needs, Table};
use blobsluice_model::wire::Wire;
use blobsluice_model::{Fault, Result};
use blobsluice_proto::loader_client::LoaderClient;
use blobsluice_proto::{self as proto, Nothing};
use futures::stream::{self, BoxStream, StreamExt};
use tokio_util::task::AbortOnDropHandle;
use tonic::transport::Channel;
use tonic::{Request, Response, Status};

use super::balancer::Loaders;
use super::protocol::{GENERATION_HEADER, PIPELINE_HEADER};
use super::status::{fault_of, reported_fault};

/// Sends each call to whichever loader is the least busy.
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
        let loader = self.loaders.pick_least_busy()?;
        let mut request = self.loaders.dialer.request(message);
        request.metadata_mut().insert(PIPELINE_HEADER, self.pipeline.parse().map_err(Fault::bug)?);
        request.metadata_mut().insert(GENERATION_HEADER, self.generation.into());
        match method(loader.client.clone(), request).await {
            Ok(response) => Ok(response.into_inner()),
            Err(status) => {
                if reported_fault(&status).is_none() {
                    self.loaders.record_no_answer(&loader.url);
                }
                Err(fault_of(&status, &loader.url))
            }
        }
    }
}

/// `call!(self.method(message))` makes that gRPC call through [`RemoteLoader::call`], and awaits its reply.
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

    async fn hold(&self, lease: &Lease, action: LeaseAction) {
        let lease: proto::Lease = lease.clone().pack();
        // If this fails, the lease merely expires, which at worst makes another decoder repeat the work.
        let _ = match action {
            LeaseAction::Renew => call!(self.renew(lease)),
            LeaseAction::Release => call!(self.release(lease)),
        };
    }

    async fn tables(&self, query: TableQuery) -> Result<Vec<Table>> {
        Wire::unpack(call!(self.tables(query.pack()))?.tables)
    }

    async fn reshape(&self, needs: Needs) -> Result<Reshaped> {
        Wire::unpack(call!(self.reshape(Wire::<proto::Needs>::pack(needs)))?)
    }

    async fn load(&self, plan: Plan, parts: BoxStream<'static, LoadPart>) -> Result<Vec<Tally>> {
        // The connection may hold on to its stream after the call has failed, which would block the decoder that
        // feeds `parts`. So the connection gets a channel, and `parts` is dropped when this call ends.
        let (sender, receiver) = tokio::sync::mpsc::channel(1);
        let plan = proto::Part { part: Some(proto::part::Part::Plan(plan.pack())) };
        let mut messages = stream::iter([plan]).chain(parts.map(Wire::pack));
        let _forwarding =
            AbortOnDropHandle::new(blobsluice_tasks::spawn("sending rows to a loader", async move {
                while let Some(message) = messages.next().await {
                    if sender.send(message).await.is_err() {
                        break;
                    }
                }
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
