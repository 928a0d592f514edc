//! Implements [`Loader`] by calling a loader on another node.
//!
//! The channel's pings end any call whose connection has gone silent. A call that waits for no lock and does a
//! bounded amount of work also has a deadline, for a loader that answers pings and nothing else.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use blobsluice_model::alert::Alert;
use blobsluice_model::file::FileId;
use blobsluice_model::ledger::{FileStatus, LedgerEntry};
use blobsluice_model::load::*;
use blobsluice_model::report::{Audit, Journal, RejectQuery, RejectReport};
use blobsluice_model::sources::FileMove;
use blobsluice_model::table::{Needs, Table, TableName};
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

/// A claim has lapsed by then, so there is nothing left to renew or release.
const LEASE_DEADLINE: Duration = Duration::from_secs(10);
/// For reading some rows by their keys. It is long, so that a loader reports its Destination's outage first.
const LOOKUP_DEADLINE: Duration = Duration::from_secs(120);
/// For a query that may have to read the whole ledger.
const SEARCH_DEADLINE: Duration = Duration::from_secs(900);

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
        deadline: Option<Duration>,
        method: impl FnOnce(LoaderClient<Channel>, Request<Q>) -> F,
    ) -> Result<R>
    where
        F: Future<Output = Result<Response<R>, Status>>,
    {
        let loader = self.loaders.pick_least_busy()?;
        let mut request = self.loaders.dialer.request(message);
        request.metadata_mut().insert(PIPELINE_HEADER, self.pipeline.parse().map_err(Fault::bug)?);
        request.metadata_mut().insert(GENERATION_HEADER, self.generation.into());
        let reply = method(loader.client.clone(), request);
        let reply = match deadline {
            None => reply.await,
            Some(deadline) => tokio::time::timeout(deadline, reply).await.unwrap_or_else(|_| {
                Err(Status::deadline_exceeded(format!("no reply came in {} s", deadline.as_secs())))
            }),
        };
        match reply {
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

/// `call!(self.method(message))` makes that gRPC call through [`RemoteLoader::call`], and awaits its reply. A deadline
/// may follow the call.
macro_rules! call {
    ($loader:ident.$method:ident($message:expr)) => {
        call!($loader.$method($message), None)
    };
    ($loader:ident.$method:ident($message:expr), $deadline:expr) => {
        $loader
            .call(
                $message,
                $deadline.into(),
                |mut client, request| async move { client.$method(request).await },
            )
            .await
    };
}

#[async_trait]
impl Loader for RemoteLoader {
    async fn prepare(&self) -> Result<()> {
        call!(self.prepare(Nothing {})).map(drop)
    }

    async fn changed(&self, page: Vec<MatchedFile>, retry_failed: bool) -> Result<Vec<PendingFile>> {
        let request = proto::ChangedRequest { page: page.pack(), retry_failed };
        Wire::unpack(call!(self.changed(request), LOOKUP_DEADLINE)?.changed)
    }

    async fn claim(&self, lease: &Lease) -> Result<Vec<Claimed>> {
        Wire::unpack(call!(self.claim(Wire::<proto::Lease>::pack(lease.clone())), LOOKUP_DEADLINE)?.files)
    }

    async fn hold(&self, lease: &Lease, action: LeaseAction) {
        let lease: proto::Lease = lease.clone().pack();
        // If this fails, the lease merely expires, which at worst makes another decoder repeat the work.
        let _ = match action {
            LeaseAction::Renew => call!(self.renew(lease), LEASE_DEADLINE),
            LeaseAction::Release => call!(self.release(lease), LEASE_DEADLINE),
        };
    }

    async fn tables(&self, query: TableQuery) -> Result<Vec<Table>> {
        Wire::unpack(call!(self.tables(query.pack()), LOOKUP_DEADLINE)?.tables)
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
        Wire::unpack(call!(self.files(Wire::<proto::FileQuery>::pack(query)), SEARCH_DEADLINE)?.files)
    }

    async fn census(&self) -> Result<BTreeMap<FileStatus, u64>> {
        let counts = call!(self.census(Nothing {}), SEARCH_DEADLINE)?.files.into_iter();
        counts.map(|(status, count)| Ok((Wire::unpack(status)?, count))).collect()
    }

    async fn tally(&self, table: &str) -> Result<Vec<Tally>> {
        Wire::unpack(call!(self.tally(proto::TableId { id: table.to_owned() }))?.tallies)
    }

    async fn holdings(&self, table: &str) -> Result<Vec<Tally>> {
        Wire::unpack(call!(self.holdings(proto::TableId { id: table.to_owned() }))?.tallies)
    }

    async fn audit(&self) -> Result<Audit> {
        Wire::unpack(call!(self.audit(Nothing {}))?)
    }

    async fn journal(&self, limit: u32, file: Option<String>) -> Result<Journal> {
        Wire::unpack(call!(self.read_journal(proto::JournalRequest { limit, file }), SEARCH_DEADLINE)?)
    }

    async fn rejects(&self, query: RejectQuery) -> Result<Vec<RejectReport>> {
        let query: proto::RejectQuery = query.pack();
        Wire::unpack(call!(self.read_rejects(query), SEARCH_DEADLINE)?.rejects)
    }

    async fn note(&self, text: &str) -> Result<()> {
        call!(self.note(proto::NoteRequest { text: text.to_owned() })).map(drop)
    }

    async fn vet(&self, needs: Vec<Needs>) -> Result<Vetting> {
        Wire::unpack(call!(self.vet(proto::VetRequest { needs: needs.pack() }), LOOKUP_DEADLINE)?)
    }

    async fn retype(&self, table: &str) -> Result<Outline> {
        Wire::unpack(call!(self.retype(proto::TableId { id: table.to_owned() }))?)
    }

    async fn rename_table(&self, table: &str, to: TableName) -> Result<Outline> {
        Wire::unpack(call!(
            self.rename_table(proto::RenameRequest { table: table.to_owned(), to: to.pack() })
        )?)
    }

    async fn move_files(&self, file_move: FileMove, swap: PropertySwap) -> Result<Outline> {
        let request = proto::MoveRequest { file_move: file_move.pack(), swap: swap.pack() };
        Wire::unpack(call!(self.move_files(request))?)
    }

    async fn drop_table(&self, table: Option<String>) -> Result<Outline> {
        Wire::unpack(call!(self.drop_table(proto::DropRequest { table }))?)
    }

    async fn property(&self, name: &str) -> Result<Option<String>> {
        Ok(call!(self.read_property(proto::PropertyName { name: name.to_owned() }), LOOKUP_DEADLINE)?.value)
    }

    async fn swap_property(&self, swap: PropertySwap) -> Result<bool> {
        Ok(call!(self.swap_property(Wire::<proto::PropertySwap>::pack(swap)))?.is_swapped)
    }

    async fn alerts(&self, after: u64) -> Result<Vec<(u64, Alert)>> {
        Wire::unpack(call!(self.alerts(proto::AlertNumber { number: after }), LOOKUP_DEADLINE)?.alerts)
    }

    async fn remove_alerts(&self, last: u64) -> Result<()> {
        call!(self.remove_alerts(proto::AlertNumber { number: last })).map(drop)
    }
}

#[cfg(test)]
mod tests {
    use blobsluice_model::Class;

    use super::super::dialer::Dialer;
    use super::*;

    /// A loader whose port takes connections, and never says a word.
    fn silent_loader() -> (RemoteLoader, std::net::TcpListener) {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let loaders = Arc::new(Loaders::new(Dialer::default()));
        loaders.update(&[proto::LoaderLoad { url, loads: 0 }]).unwrap();
        (RemoteLoader { loaders, pipeline: "test".to_owned(), generation: 1 }, listener)
    }

    #[tokio::test]
    async fn a_load_ends_when_its_connection_is_silent() {
        let (loader, _listener) = silent_loader();
        let fault = loader.load(Plan::default(), stream::pending().boxed()).await.unwrap_err();
        assert_eq!(fault.class, Class::Passing);
    }

    #[tokio::test]
    async fn a_call_ends_at_its_deadline() {
        let (loader, _listener) = silent_loader();
        let never = |_, _| std::future::pending::<Result<Response<Nothing>, Status>>();
        let fault = loader.call(Nothing {}, Some(Duration::from_millis(1)), never).await.unwrap_err();
        assert_eq!(fault.class, Class::Passing);
    }
}
