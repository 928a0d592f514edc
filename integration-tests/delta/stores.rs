//! Pipelines from a local folder to Delta tables, with a SQLite ledger.

use serde_json::json;

use crate::harness::{Aws, Azurite, Lake, Pipeline, Proxy};

/// Only the request that publishes a load holds this text.
pub const PUBLISH: &str = r#""txn":"#;

pub fn in_folder() -> Pipeline {
    Pipeline::sqlite().into_local_lake()
}

pub fn in_azure() -> Pipeline {
    Pipeline::sqlite().into_lake(Lake::Azure(Azurite::shared().new_container()))
}

pub fn in_s3() -> Pipeline {
    Pipeline::sqlite().into_lake(Lake::S3(Aws::moto().new_bucket()))
}

/// The loader reaches Azurite through the proxy, and the readers do not.
pub fn behind_proxy() -> (Pipeline, Proxy) {
    let (mut p, proxy) = (in_azure(), Proxy::to(Azurite::shared().port));
    p.config["destination"]["storage"]["endpoint"] = json!(proxy.reroute(&Azurite::shared().endpoint));
    (p, proxy)
}
