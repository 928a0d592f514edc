//! An HTTP server whose replies a test writes, for what no emulator does.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use axum::extract::Request;
use axum::http::{HeaderMap, Response};

use super::block_on;

#[derive(Clone, Debug)]
pub struct Asked {
    pub path: String,
    /// From the query and from a form in the body.
    pub fields: HashMap<String, String>,
    pub headers: HeaderMap,
    pub body: String,
}

impl Asked {
    /// Empty if there is none.
    pub fn field(&self, name: &str) -> &str {
        self.fields.get(name).map_or("", String::as_str)
    }
}

/// The status, the headers and the body.
pub type Answer = (u16, Vec<(&'static str, String)>, String);

pub struct Mock {
    pub url: String,
    log: Arc<Mutex<Vec<Asked>>>,
}

impl Mock {
    pub fn start(answer: impl FnMut(&Asked) -> Answer + Send + 'static) -> Self {
        Self::start_on(0, answer)
    }

    pub fn start_on(port: u16, answer: impl FnMut(&Asked) -> Answer + Send + 'static) -> Self {
        let (answer, log) = (Arc::new(Mutex::new(answer)), Arc::<Mutex<Vec<_>>>::default());
        let shared = log.clone();
        let handle = move |request: Request| async move {
            let (head, body) = request.into_parts();
            let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
            let pairs = [head.uri.query().unwrap_or_default().as_bytes(), &body]
                .into_iter()
                .flat_map(url::form_urlencoded::parse);
            let fields = pairs.map(|(name, value)| (name.into_owned(), value.into_owned())).collect();
            let asked = Asked {
                path: head.uri.path().to_owned(),
                fields,
                headers: head.headers.clone(),
                body: String::from_utf8_lossy(&body).into_owned(),
            };
            let (status, headers, body) = answer.lock().unwrap()(&asked);
            shared.lock().unwrap().push(asked);
            headers
                .into_iter()
                .fold(Response::builder().status(status), |it, (name, value)| it.header(name, value))
                .body(body)
                .unwrap()
        };
        let address = block_on(async move {
            let server = blobsluice_node::Server::bind(([127, 0, 0, 1], port).into(), None).await.unwrap();
            let address = server.address;
            blobsluice_tasks::spawn(
                "serving a mock",
                server.serve(axum::Router::new().fallback(handle), Default::default()),
            );
            address
        });
        Self { url: format!("http://{address}"), log }
    }

    pub fn requests(&self) -> Vec<Asked> {
        self.log.lock().unwrap().clone()
    }
}
