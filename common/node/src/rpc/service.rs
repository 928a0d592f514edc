//! Serves this node's loaders to the others.

use std::sync::Arc;

use async_trait::async_trait;
use axum::Router;
use blobsluice_model::load::{LeaseAction, LoadPart, Loader};
use blobsluice_model::wire::Wire;
use blobsluice_model::{Fault, Result};
use blobsluice_proto::loader_server::{self, LoaderServer};
use blobsluice_proto::{self as proto, Nothing};
use futures::StreamExt;
use tonic::{Request, Response, Status, Streaming};

use super::{GENERATION, LARGEST_MESSAGE, PIPELINE, status_of};

pub trait Pipelines: Send + Sync + 'static {
    fn loader(&self, pipeline: &str, generation: u64) -> Option<Arc<dyn Loader>>;
}

#[derive(Clone)]
pub struct LoaderService {
    pipelines: Arc<dyn Pipelines>,
    /// Cloned for each load under way.
    loads: Arc<()>,
}

type Answer<T> = Result<Response<T>, Status>;

impl LoaderService {
    /// `loads` has one more owner for each load under way.
    pub fn routes(pipelines: Arc<dyn Pipelines>, loads: Arc<()>) -> Router {
        super::route(LoaderServer::new(Self { pipelines, loads }).max_decoding_message_size(LARGEST_MESSAGE))
    }

    async fn answer<Q, R, F: Future<Output = Result<R>>>(
        &self,
        request: Request<Q>,
        work: impl FnOnce(Arc<dyn Loader>, Q) -> F,
    ) -> Answer<R> {
        let header =
            |name| request.metadata().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let loader = self.pipelines.loader(header(PIPELINE), header(GENERATION).parse().unwrap_or_default());
        let loader = loader.ok_or_else(|| {
            status_of(Fault::passing("a loader and its caller have different settings of the pipeline"))
        })?;
        work(loader, request.into_inner()).await.map(Response::new).map_err(status_of)
    }

    async fn hold(&self, request: Request<proto::Lease>, hold: LeaseAction) -> Answer<Nothing> {
        self.answer(request, |loader, lease| async move {
            loader.hold(&Wire::unpack(lease)?, hold).await;
            Ok(Nothing {})
        })
        .await
    }
}

#[async_trait]
impl loader_server::Loader for LoaderService {
    async fn prepare(&self, request: Request<Nothing>) -> Answer<Nothing> {
        self.answer(request, |loader, nothing| async move { loader.prepare().await.map(|()| nothing) }).await
    }

    async fn changed(&self, request: Request<proto::ChangedRequest>) -> Answer<proto::ChangedReply> {
        self.answer(request, |loader, asked| async move {
            Ok(proto::ChangedReply {
                changed: loader.changed(Wire::unpack(asked.page)?, asked.retry_failed).await?.pack(),
            })
        })
        .await
    }

    async fn claim(&self, request: Request<proto::Lease>) -> Answer<proto::ClaimReply> {
        self.answer(request, |loader, lease| async move {
            Ok(proto::ClaimReply { files: loader.claim(&Wire::unpack(lease)?).await?.pack() })
        })
        .await
    }

    async fn renew(&self, request: Request<proto::Lease>) -> Answer<Nothing> {
        self.hold(request, LeaseAction::Renew).await
    }

    async fn release(&self, request: Request<proto::Lease>) -> Answer<Nothing> {
        self.hold(request, LeaseAction::Release).await
    }

    async fn tables(&self, request: Request<proto::TablesRequest>) -> Answer<proto::TablesReply> {
        self.answer(request, |loader, query| async move {
            Ok(proto::TablesReply { tables: loader.tables(Wire::unpack(query)?).await?.pack() })
        })
        .await
    }

    async fn reshape(&self, request: Request<proto::Needs>) -> Answer<proto::Reshaped> {
        self.answer(
            request,
            |loader, needs| async move { Ok(loader.reshape(Wire::unpack(needs)?).await?.pack()) },
        )
        .await
    }

    async fn load(&self, request: Request<Streaming<proto::Part>>) -> Answer<proto::Tallies> {
        let _counted = self.loads.clone();
        self.answer(request, |loader, mut messages| async move {
            let Ok(Some(proto::Part { part: Some(proto::part::Part::Plan(plan)) })) =
                messages.message().await
            else {
                return Err(Fault::passing("the load came without its plan"));
            };
            // The parts end at the first that is broken, so no commit can follow a gap.
            let parts = messages.scan((), |(), message| {
                std::future::ready(message.ok().and_then(|it| LoadPart::unpack(it).ok()))
            });
            Ok(proto::Tallies { tallies: loader.load(Wire::unpack(plan)?, parts.boxed()).await?.pack() })
        })
        .await
    }

    async fn files(&self, request: Request<proto::FileQuery>) -> Answer<proto::FilesReply> {
        self.answer(request, |loader, query| async move {
            Ok(proto::FilesReply { files: loader.files(Wire::unpack(query)?).await?.pack() })
        })
        .await
    }

    async fn census(&self, request: Request<Nothing>) -> Answer<proto::CensusReply> {
        self.answer(request, |loader, _| async move {
            let counts = loader.census().await?.into_iter();
            Ok(proto::CensusReply { files: counts.map(|(status, count)| (status.pack(), count)).collect() })
        })
        .await
    }

    async fn tally(&self, request: Request<proto::TableId>) -> Answer<proto::Tallies> {
        self.answer(request, |loader, table| async move {
            Ok(proto::Tallies { tallies: loader.tally(&table.id).await?.pack() })
        })
        .await
    }

    async fn holdings(&self, request: Request<proto::TableId>) -> Answer<proto::Tallies> {
        self.answer(request, |loader, table| async move {
            Ok(proto::Tallies { tallies: loader.holdings(&table.id).await?.pack() })
        })
        .await
    }

    async fn read_journal(&self, request: Request<proto::JournalRequest>) -> Answer<proto::Journal> {
        self.answer(request, |loader, asked| async move {
            Ok(loader.journal(asked.limit, asked.file).await?.pack())
        })
        .await
    }

    async fn note(&self, request: Request<proto::NoteRequest>) -> Answer<Nothing> {
        self.answer(request, |loader, note| async move { loader.note(&note.text).await.map(|()| Nothing {}) })
            .await
    }
}
