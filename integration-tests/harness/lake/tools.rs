//! A Python process that has the other Delta programs loaded. See `server.py`.

use std::path::Path;
use std::sync::LazyLock;

use serde_json::Value;
use tempfile::TempDir;

use crate::harness::{Aws, Azurite, Process, free_port, request, scratch_folder, tool};

pub struct Tools {
    port: u16,
    _process: Process,
    _home: TempDir,
}

/// Sail takes a store's address and keys only from the environment, so each store has a process of its own.
impl Tools {
    pub fn for_folders() -> &'static Self {
        static SHARED: LazyLock<Tools> = LazyLock::new(|| Tools::start(&[]));
        &SHARED
    }

    pub fn for_azurite() -> &'static Self {
        static SHARED: LazyLock<Tools> = LazyLock::new(|| {
            Tools::start(&[
                // Otherwise they list from an offset, which Azurite ignores.
                ("AZURE_STORAGE_USE_EMULATOR", "true"),
                ("AZURITE_BLOB_STORAGE_URL", &format!("http://127.0.0.1:{}", Azurite::shared().port)),
                ("AZURE_STORAGE_ENDPOINT", &Azurite::shared().endpoint),
                ("AZURE_STORAGE_ACCOUNT_NAME", Azurite::ACCOUNT),
                ("AZURE_STORAGE_ACCOUNT_KEY", Azurite::KEY),
                ("AZURE_ALLOW_HTTP", "true"),
            ])
        });
        &SHARED
    }

    pub fn for_moto() -> &'static Self {
        static SHARED: LazyLock<Tools> = LazyLock::new(|| {
            let aws = Aws::moto();
            Tools::start(&[
                ("AWS_ENDPOINT_URL", &aws.endpoint),
                ("AWS_ACCESS_KEY_ID", &aws.key_id),
                ("AWS_SECRET_ACCESS_KEY", &aws.secret),
                ("AWS_REGION", "us-east-1"),
                ("AWS_ALLOW_HTTP", "true"),
            ])
        });
        &SHARED
    }

    fn start(store: &[(&str, &str)]) -> Self {
        let (port, home) = (free_port(), scratch_folder());
        let server = Path::new(env!("CARGO_MANIFEST_DIR")).join("integration-tests/harness/lake/server.py");
        let mut command = tool("python");
        command.arg("-B").arg(server).arg(port.to_string()).current_dir(home.path());
        command.env_clear().env("HOME", home.path()).envs(store.iter().copied());
        command.env("AWS_EC2_METADATA_DISABLED", "true").env("RUST_LOG", "error");
        for kind in ["TRACES", "METRICS", "LOGS"] {
            command.env(format!("SAIL_TELEMETRY__EXPORT_{kind}"), "false");
        }
        Self { port, _process: Process::serve(&mut command, port), _home: home }
    }

    /// The error is Python's traceback.
    pub fn call(&self, function: &str, arguments: &Value) -> Result<Value, String> {
        let url = format!("http://127.0.0.1:{}/{function}", self.port);
        let reply = request("POST", &url, &[], arguments.to_string());
        if reply.status == 200 { Ok(reply.json()) } else { Err(reply.body) }
    }
}
