//! gRPC between nodes. A fault keeps its class on the way.

mod remote;
mod service;

use std::convert::Infallible;
use std::time::Duration;

use axum::Router;
use axum::response::IntoResponse;
use blobsluice_model::fault::chain;
use blobsluice_model::wire::Wire;
use blobsluice_model::{Class, Fault, Result};
use prost::Message;
use tonic::codegen::Service;
use tonic::server::NamedService;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint};
use tonic::{Code, Request, Status};

pub use self::remote::{Loaders, RemoteLoader};
pub use self::service::{LoaderService, Pipelines};
use crate::Token;

/// A batch holds at least one record, and a record may take 256 MiB.
pub const LARGEST_MESSAGE: usize = 1 << 30;
/// What one load may have in flight.
pub(crate) const STREAM_WINDOW: u32 = 2 << 20;
/// Never the limit, or a load that waits for a lock would hold up the one that has it.
pub(crate) const CONNECTION_WINDOW: u32 = 1 << 30;
/// Pings find a peer that is frozen.
pub(crate) const PING: Duration = Duration::from_secs(2);
pub(crate) const PING_TIMEOUT: Duration = Duration::from_secs(6);

const PIPELINE: &str = "blobsluice-pipeline";
const GENERATION: &str = "blobsluice-generation";

pub fn route<S>(service: S) -> Router
where
    S: Service<axum::extract::Request, Error = Infallible, Response: IntoResponse, Future: Send>
        + NamedService,
    S: Clone + Send + Sync + 'static,
{
    Router::new().route_service(&format!("/{}/{{*method}}", S::NAME), service)
}

/// How this node calls others.
#[derive(Clone, Debug, Default)]
pub struct Dialer {
    pub token: Option<Token>,
    /// In PEM. Without it, the system's authorities are trusted.
    pub authority: Option<Vec<u8>>,
}

impl Dialer {
    /// It connects when it is first used, and again when it has to.
    pub fn channel(&self, url: &str) -> Result<Channel> {
        let wrong = |error| {
            Fault::needs_person(
                format!("cannot call {url}: {}", chain(&error)),
                "write http://HOST:PORT or https://HOST:PORT, and check `--tls-ca`",
            )
        };
        let mut endpoint =
            Endpoint::from_shared(url.to_owned()).map_err(wrong)?.connect_timeout(Duration::from_secs(3));
        endpoint = endpoint.http2_keep_alive_interval(PING).keep_alive_timeout(PING_TIMEOUT);
        if url.starts_with("https") {
            let tls = ClientTlsConfig::new().timeout(PING_TIMEOUT);
            let tls = self.authority.as_ref().map_or_else(
                || tls.clone().with_native_roots(),
                |pem| tls.clone().ca_certificate(Certificate::from_pem(pem)),
            );
            endpoint = endpoint.tls_config(tls).map_err(wrong)?;
        }
        Ok(endpoint.connect_lazy())
    }

    pub fn request<T>(&self, message: T) -> Request<T> {
        let mut request = Request::new(message);
        if let Some(mut bearer) =
            self.token.as_ref().and_then(|it| it.bearer().parse::<tonic::metadata::AsciiMetadataValue>().ok())
        {
            bearer.set_sensitive(true);
            request.metadata_mut().insert("authorization", bearer);
        }
        request
    }
}

pub fn status_of(fault: Fault) -> Status {
    let code = match fault.class {
        Class::BadFile => Code::InvalidArgument,
        Class::Moved => Code::Aborted,
        Class::Passing => Code::Unavailable,
        Class::NeedsPerson => Code::FailedPrecondition,
    };
    let details: blobsluice_proto::Fault = fault.clone().pack();
    Status::with_details(code, fault.cause, details.encode_to_vec().into())
}

/// The fault that the other node reported, or `None` if it gave no answer.
fn reported(status: &Status) -> Option<Fault> {
    Wire::unpack(blobsluice_proto::Fault::decode(status.details()).ok()?).ok()
}

pub fn fault_of(status: &Status, url: &str) -> Fault {
    reported(status).unwrap_or_else(|| match status.code() {
        Code::Unauthenticated => Fault::needs_person(
            format!("{url} refuses this node"),
            "give every node the same BLOBSLUICE_TOKEN",
        ),
        _ => Fault::passing(format!(
            "{url} does not answer: {}",
            std::error::Error::source(status).map_or_else(|| status.message().to_owned(), chain)
        )),
    })
}
