//! The former names of public items, which released programs may use.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::middleware::{self, Next};
use axum::response::Response;
use tokio_util::task::TaskTracker;

use crate::access::Permission;
use crate::rpc::{LoaderService, Pipelines};

#[deprecated(note = "renamed to `Permission`")]
pub type Right = Permission;

#[expect(non_upper_case_globals, reason = "these stand in for former variants")]
impl Permission {
    #[deprecated(note = "renamed to `ReadOnly`")]
    pub const Look: Self = Self::ReadOnly;
    #[deprecated(note = "renamed to `ReadWrite`")]
    pub const Act: Self = Self::ReadWrite;
}

impl LoaderService {
    /// The routes own `loads` once, and once more for each load under way.
    #[deprecated(note = "use `router`, which counts loads with a `TaskTracker`")]
    pub fn routes(pipelines: Arc<dyn Pipelines>, loads: Arc<()>) -> Router {
        Self::router(pipelines, TaskTracker::new())
            .layer(middleware::from_fn_with_state(Arc::new(loads), count_load))
    }
}

#[expect(
    clippy::redundant_allocation,
    reason = "the outer `Arc` keeps copies of the state from being counted"
)]
async fn count_load(State(loads): State<Arc<Arc<()>>>, request: Request, next: Next) -> Response {
    let _under_way = request.uri().path().ends_with("/Load").then(|| Arc::clone(&*loads));
    next.run(request).await
}

#[cfg(test)]
#[expect(deprecated)]
mod tests {
    use std::sync::{Mutex, Weak};

    use axum::body::Body;
    use blobsluice_model::load::Loader;
    use tonic::codegen::Service;

    use super::*;

    /// Notes how many owners `loads` has during each call.
    struct Observer {
        loads: Weak<()>,
        owners: Mutex<Vec<usize>>,
    }

    impl Pipelines for Observer {
        fn loader(&self, _pipeline: &str, _generation: u64) -> Option<Arc<dyn Loader>> {
            self.owners.lock().unwrap().push(self.loads.strong_count());
            None
        }
    }

    #[tokio::test]
    async fn the_former_routes_count_a_load_as_one_more_owner() {
        let loads = Arc::new(());
        let observer = Arc::new(Observer { loads: Arc::downgrade(&loads), owners: Mutex::default() });
        let mut routes = LoaderService::routes(observer.clone(), loads.clone());
        for method in ["Load", "Prepare"] {
            let empty_message = Body::from(vec![0; 5]);
            let request = Request::post(format!("/blobsluice.v1.Loader/{method}")).body(empty_message);
            routes.call(request.unwrap()).await.unwrap();
        }
        assert_eq!(*observer.owners.lock().unwrap(), [3, 2]);
    }
}
