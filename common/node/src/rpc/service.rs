//! Serves this node's loaders to other nodes.

use std::sync::Arc;

use async_trait::async_trait;
use axum::Router;
use blobsluice_model::load::{LeaseAction, LoadPart, Loader};
use blobsluice_model::wire::Wire;
use blobsluice_model::{Fault, Result};
use blobsluice_proto::loader_server::{self, LoaderServer};
use blobsluice_proto::{self as proto, Nothing};
use futures::StreamExt;
use tokio_util::task::TaskTracker;
use tonic::{Request, Response, Status, Streaming};

use super::protocol::{GENERATION_HEADER, LARGEST_MESSAGE, PIPELINE_HEADER};
use super::routing::route;
use super::status::status_of;

/// The pipelines that this node loads.
pub trait Pipelines: Send + Sync + 'static {
    /// Returns `None` unless this node has exactly this generation of the pipeline's settings.
    fn loader(&self, pipeline: &str, generation: u64) -> Option<Arc<dyn Loader>>;
}

#[derive(Clone)]
pub struct LoaderService {
    pipelines: Arc<dyn Pipelines>,
    loads: TaskTracker,
}

type Reply<T> = Result<Response<T>, Status>;

impl LoaderService {
    /// The service's routes. While they serve, `loads.len()` is the number of loads under way.
    pub fn router(pipelines: Arc<dyn Pipelines>, loads: TaskTracker) -> Router {
        route(LoaderServer::new(Self { pipelines, loads }).max_decoding_message_size(LARGEST_MESSAGE))
    }

    /// Runs `work` with the loader of the pipeline that the request names.
    async fn with_loader<Q, R, F: Future<Output = Result<R>>>(
        &self,
        request: Request<Q>,
        work: impl FnOnce(Arc<dyn Loader>, Q) -> F,
    ) -> Reply<R> {
        let header =
            |name| request.metadata().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let loader = self
            .pipelines
            .loader(header(PIPELINE_HEADER), header(GENERATION_HEADER).parse().unwrap_or_default());
        let loader = loader.ok_or_else(|| {
            status_of(Fault::passing(
                "a loader and its caller have different versions of the pipeline's settings",
            ))
        })?;
        work(loader, request.into_inner()).await.map(Response::new).map_err(status_of)
    }

    async fn update_lease(&self, request: Request<proto::Lease>, action: LeaseAction) -> Reply<Nothing> {
        self.with_loader(request, |loader, lease| async move {
            loader.hold(&Wire::unpack(lease)?, action).await;
            Ok(Nothing {})
        })
        .await
    }
}

#[async_trait]
impl loader_server::Loader for LoaderService {
    async fn prepare(&self, request: Request<Nothing>) -> Reply<Nothing> {
        self.with_loader(request, |loader, nothing| async move { loader.prepare().await.map(|()| nothing) })
            .await
    }

    async fn changed(&self, request: Request<proto::ChangedRequest>) -> Reply<proto::ChangedReply> {
        self.with_loader(request, |loader, query| async move {
            Ok(proto::ChangedReply {
                changed: loader.changed(Wire::unpack(query.page)?, query.retry_failed).await?.pack(),
            })
        })
        .await
    }

    async fn claim(&self, request: Request<proto::Lease>) -> Reply<proto::ClaimReply> {
        self.with_loader(request, |loader, lease| async move {
            Ok(proto::ClaimReply { files: loader.claim(&Wire::unpack(lease)?).await?.pack() })
        })
        .await
    }

    async fn renew(&self, request: Request<proto::Lease>) -> Reply<Nothing> {
        self.update_lease(request, LeaseAction::Renew).await
    }

    async fn release(&self, request: Request<proto::Lease>) -> Reply<Nothing> {
        self.update_lease(request, LeaseAction::Release).await
    }

    async fn tables(&self, request: Request<proto::TablesRequest>) -> Reply<proto::TablesReply> {
        self.with_loader(request, |loader, query| async move {
            Ok(proto::TablesReply { tables: loader.tables(Wire::unpack(query)?).await?.pack() })
        })
        .await
    }

    async fn reshape(&self, request: Request<proto::Needs>) -> Reply<proto::Reshaped> {
        self.with_loader(request, |loader, needs| async move {
            Ok(loader.reshape(Wire::unpack(needs)?).await?.pack())
        })
        .await
    }

    async fn load(&self, request: Request<Streaming<proto::Part>>) -> Reply<proto::Tallies> {
        let _under_way = self.loads.token();
        self.with_loader(request, |loader, mut messages| async move {
            let Ok(Some(proto::Part { part: Some(proto::part::Part::Plan(plan)) })) =
                messages.message().await
            else {
                return Err(Fault::passing("the load came without its plan"));
            };
            // The stream ends at the first broken part, so the loader never sees a commit that follows a gap.
            let parts = messages.scan((), |(), message| {
                std::future::ready(message.ok().and_then(|part| LoadPart::unpack(part).ok()))
            });
            Ok(proto::Tallies { tallies: loader.load(Wire::unpack(plan)?, parts.boxed()).await?.pack() })
        })
        .await
    }

    async fn files(&self, request: Request<proto::FileQuery>) -> Reply<proto::FilesReply> {
        self.with_loader(request, |loader, query| async move {
            Ok(proto::FilesReply { files: loader.files(Wire::unpack(query)?).await?.pack() })
        })
        .await
    }

    async fn census(&self, request: Request<Nothing>) -> Reply<proto::CensusReply> {
        self.with_loader(request, |loader, _| async move {
            let counts = loader.census().await?.into_iter();
            Ok(proto::CensusReply { files: counts.map(|(status, count)| (status.pack(), count)).collect() })
        })
        .await
    }

    async fn tally(&self, request: Request<proto::TableId>) -> Reply<proto::Tallies> {
        self.with_loader(request, |loader, table| async move {
            Ok(proto::Tallies { tallies: loader.tally(&table.id).await?.pack() })
        })
        .await
    }

    async fn holdings(&self, request: Request<proto::TableId>) -> Reply<proto::Tallies> {
        self.with_loader(request, |loader, table| async move {
            Ok(proto::Tallies { tallies: loader.holdings(&table.id).await?.pack() })
        })
        .await
    }

    async fn audit(&self, request: Request<Nothing>) -> Reply<proto::AuditReply> {
        self.with_loader(request, |loader, _| async move { Ok(loader.audit().await?.pack()) }).await
    }

    async fn read_journal(&self, request: Request<proto::JournalRequest>) -> Reply<proto::Journal> {
        self.with_loader(request, |loader, query| async move {
            Ok(loader.journal(query.limit, query.file).await?.pack())
        })
        .await
    }

    async fn read_rejects(&self, request: Request<proto::RejectQuery>) -> Reply<proto::RejectsReply> {
        self.with_loader(request, |loader, query| async move {
            Ok(proto::RejectsReply { rejects: loader.rejects(Wire::unpack(query)?).await?.pack() })
        })
        .await
    }

    async fn note(&self, request: Request<proto::NoteRequest>) -> Reply<Nothing> {
        self.with_loader(
            request,
            |loader, note| async move { loader.note(&note.text).await.map(|()| Nothing {}) },
        )
        .await
    }

    async fn vet(&self, request: Request<proto::VetRequest>) -> Reply<proto::Vetting> {
        self.with_loader(request, |loader, query| async move {
            Ok(loader.vet(Wire::unpack(query.needs)?).await?.pack())
        })
        .await
    }

    async fn retype(&self, request: Request<proto::TableId>) -> Reply<proto::Outline> {
        self.with_loader(request, |loader, table| async move { Ok(loader.retype(&table.id).await?.pack()) })
            .await
    }

    async fn rename_table(&self, request: Request<proto::RenameRequest>) -> Reply<proto::Outline> {
        self.with_loader(request, |loader, rename| async move {
            Ok(loader.rename_table(&rename.table, Wire::unpack(rename.to)?).await?.pack())
        })
        .await
    }

    async fn move_files(&self, request: Request<proto::MoveRequest>) -> Reply<proto::Outline> {
        self.with_loader(request, |loader, it| async move {
            Ok(loader.move_files(Wire::unpack(it.file_move)?, Wire::unpack(it.swap)?).await?.pack())
        })
        .await
    }

    async fn drop_table(&self, request: Request<proto::DropRequest>) -> Reply<proto::Outline> {
        self.with_loader(request, |loader, it| async move { Ok(loader.drop_table(it.table).await?.pack()) })
            .await
    }

    async fn read_property(&self, request: Request<proto::PropertyName>) -> Reply<proto::PropertyValue> {
        self.with_loader(request, |loader, property| async move {
            Ok(proto::PropertyValue { value: loader.property(&property.name).await? })
        })
        .await
    }

    async fn swap_property(&self, request: Request<proto::PropertySwap>) -> Reply<proto::SwapReply> {
        self.with_loader(request, |loader, swap| async move {
            Ok(proto::SwapReply { is_swapped: loader.swap_property(Wire::unpack(swap)?).await? })
        })
        .await
    }

    async fn alerts(&self, request: Request<proto::AlertNumber>) -> Reply<proto::AlertsReply> {
        self.with_loader(request, |loader, after| async move {
            Ok(proto::AlertsReply { alerts: loader.alerts(after.number).await?.pack() })
        })
        .await
    }

    async fn remove_alerts(&self, request: Request<proto::AlertNumber>) -> Reply<Nothing> {
        self.with_loader(request, |loader, last| async move {
            loader.remove_alerts(last.number).await.map(|()| Nothing {})
        })
        .await
    }
}
