//! moto's S3, STS and SQS with their signature checks on, or the S3 store that TEST_S3_ENDPOINT names.

use std::sync::LazyLock;

use object_store::aws::{AwsAuthorizer, AwsCredential};
use serde_json::{Value, json};

use super::azurite::in_path;
use super::{Process, Reply, free_port, request, tool, unique_name};

pub const ALLOW_ALL: &str =
    r#"{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Action":"*","Resource":"*"}]}"#;

pub struct Aws {
    pub endpoint: String,
    pub key_id: String,
    pub secret: String,
    _process: Option<Process>,
}

impl Aws {
    pub fn moto() -> &'static Self {
        static SHARED: LazyLock<Aws> = LazyLock::new(|| {
            let port = free_port();
            let mut command = tool("moto_server");
            // Three calls make a user, and every later one is checked.
            command
                .args(["-H", "127.0.0.1", "-p", &port.to_string()])
                .env("INITIAL_NO_AUTH_ACTION_COUNT", "3");
            let process = Process::serve(&mut command, port);
            let aws = Aws {
                endpoint: format!("http://127.0.0.1:{port}"),
                key_id: "none".into(),
                secret: "none".into(),
                _process: Some(process),
            };
            aws.iam("CreateUser", &[("UserName", "tests")]);
            aws.iam(
                "PutUserPolicy",
                &[("UserName", "tests"), ("PolicyName", "all"), ("PolicyDocument", ALLOW_ALL)],
            );
            let key = aws.iam("CreateAccessKey", &[("UserName", "tests")]);
            Aws { key_id: key.element("AccessKeyId"), secret: key.element("SecretAccessKey"), ..aws }
        });
        &SHARED
    }

    /// Another store takes its keys from TEST_S3_KEY_ID and TEST_S3_SECRET.
    pub fn store() -> &'static Self {
        static OTHER: LazyLock<Option<Aws>> = LazyLock::new(|| {
            let [endpoint, key_id, secret] =
                ["ENDPOINT", "KEY_ID", "SECRET"].map(|name| std::env::var(format!("TEST_S3_{name}")).ok());
            Some(Aws { endpoint: endpoint?, key_id: key_id?, secret: secret?, _process: None })
        });
        OTHER.as_ref().unwrap_or_else(|| Self::moto())
    }

    pub fn iam(&self, action: &str, fields: &[(&str, &str)]) -> Reply {
        let form = url::form_urlencoded::Serializer::new(format!("Action={action}&Version=2010-05-08"))
            .extend_pairs(fields)
            .finish();
        self.send(
            "iam",
            "POST",
            "/",
            &[("content-type", "application/x-www-form-urlencoded")],
            form.as_bytes(),
        )
    }

    pub fn sqs(&self, action: &str, body: Value) -> Value {
        let headers = [
            ("content-type", "application/x-amz-json-1.0"),
            ("x-amz-target", &format!("AmazonSQS.{action}")),
        ];
        self.send("sqs", "POST", "/", &headers, body.to_string().as_bytes()).json()
    }

    pub fn new_bucket(&'static self) -> Bucket {
        let name = unique_name();
        self.send("s3", "PUT", &format!("/{name}"), &[], b"");
        Bucket { name, aws: self }
    }

    /// It must succeed.
    fn send(&self, service: &str, method: &str, path: &str, headers: &[(&str, &str)], body: &[u8]) -> Reply {
        let reply = self.ask(service, method, path, headers, body);
        assert!(reply.status < 300, "{method} {path}: {reply:?}");
        reply
    }

    fn ask(&self, service: &str, method: &str, path: &str, headers: &[(&str, &str)], body: &[u8]) -> Reply {
        let url = format!("{}{path}", self.endpoint);
        let unsigned =
            headers.iter().fold(axum::http::Request::builder(), |it, (name, value)| it.header(*name, *value));
        let mut signed = unsigned.method(method).uri(&url).body(body.to_vec().into()).unwrap();
        let credential =
            AwsCredential { key_id: self.key_id.clone(), secret_key: self.secret.clone(), token: None };
        AwsAuthorizer::new(&credential, service, "us-east-1").try_authorize(&mut signed, None).unwrap();
        let headers: Vec<_> =
            signed.headers().iter().map(|(name, value)| (name.as_str(), value.to_str().unwrap())).collect();
        request(method, &url, &headers, body)
    }
}

#[derive(Clone)]
pub struct Bucket {
    pub name: String,
    pub aws: &'static Aws,
}

impl Bucket {
    pub fn source(&self) -> Value {
        let auth = json!({"type": "access_key", "access_key_id": self.aws.key_id, "secret_access_key": self.aws.secret});
        json!({"type": "s3", "bucket": self.name, "endpoint": self.aws.endpoint, "auth": auth})
    }

    pub fn put(&self, name: &str, content: impl AsRef<[u8]>) {
        self.aws.send(
            "s3",
            "PUT",
            &format!("/{}/{}", self.name, in_path(name)),
            &[("content-type", "text/csv")],
            content.as_ref(),
        );
    }

    pub fn read(&self, name: &str) -> Option<Vec<u8>> {
        self.aws.ask("s3", "GET", &format!("/{}/{}", self.name, in_path(name)), &[], b"").found()
    }

    /// The names of the first 1,000 objects.
    pub fn list(&self) -> Vec<String> {
        self.aws.send("s3", "GET", &format!("/{}", self.name), &[], b"").elements("Key")
    }

    /// With an empty name, the bucket itself.
    pub fn remove(&self, name: &str) {
        self.aws.send(
            "s3",
            "DELETE",
            format!("/{}/{}", self.name, in_path(name)).trim_end_matches('/'),
            &[],
            b"",
        );
    }
}
