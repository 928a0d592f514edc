//! Amazon S3 and the stores that speak its protocol.

mod credentials;
mod sqs;

use std::sync::Arc;

use async_trait::async_trait;
use blobsluice_config::{Resolver, S3Source, Transfer, Trigger};
use blobsluice_model::file::{FileVersion, ObjectName};
use blobsluice_model::storage::{Inbox, Listed, Opened, Origin};
use blobsluice_model::{Fault, Result};
use futures::{StreamExt, TryStreamExt, stream};

use self::credentials::{Credentials, Signature};
use crate::http::object::{self, Service, unquoted};
use crate::http::{Call, Http, Reply, base_of, parse_url, plain_name, url_of, xml};
use crate::store::{BROWSED_PAGES, Names, Pages, Place, Store};

#[derive(Clone)]
pub struct S3(Arc<Shared>);

struct Shared {
    place: Place,
    bucket: String,
    /// The bucket's URL.
    base: String,
    signature: Signature,
    transfer: Transfer,
    http: Http,
}

impl S3 {
    pub fn new(source: &S3Source, place: Place, resolver: &Resolver) -> Result<Self> {
        let bucket = plain_name(resolver, &source.bucket, &place.key("bucket"))?;
        let region = source
            .region
            .as_ref()
            .map_or(Ok("us-east-1".to_owned()), |it| plain_name(resolver, it, &place.key("region")))?;
        let endpoint = source
            .endpoint
            .as_ref()
            .map(|it| parse_url(&resolver.text(it, &place.key("endpoint"))?, &place.key("endpoint")))
            .transpose()?;
        let base = match &endpoint {
            Some(endpoint) => format!("{}/{bucket}", base_of(endpoint)),
            // Amazon's certificate does not cover a host name with more dots.
            None if bucket.contains('.') => format!("https://s3.{}/{bucket}", amazon(&region)),
            None => format!("https://{bucket}.s3.{}", amazon(&region)),
        };
        let sts = endpoint.as_ref().map_or_else(|| format!("https://sts.{}", amazon(&region)), base_of);
        let credentials =
            Credentials::new(&source.auth, &place.key("auth"), (&region, &sts), source.transfer(), resolver)?;
        let signature = Signature { credentials: Arc::new(credentials), service: "s3", region };
        let key = place.key(if endpoint.is_some() { "endpoint" } else { "region" });
        let http = Http::new(&parse_url(&base, &key)?, key, source.transfer(), None)?
            .signed_by(Arc::new(signature.clone()));
        Ok(Self(Arc::new(Shared { place, bucket, base, signature, transfer: source.transfer(), http })))
    }
}

fn amazon(region: &str) -> String {
    format!("{region}.amazonaws.com{}", if region.starts_with("cn-") { ".cn" } else { "" })
}

impl Shared {
    /// Only the code is shown, since the service's own text can repeat what was signed.
    fn explain(&self, reply: &Reply, action: &str) -> Fault {
        let (code, bucket, region) = (reply.code(), &self.bucket, reply.header("x-amz-bucket-region"));
        let mend = |cause: String, how: &str, key: &str| {
            Fault::needs_person(format!("{cause} ({code})"), format!("{how} `{}`", self.place.key(key)))
        };
        match (code.as_str(), reply.status) {
            ("InvalidObjectState", _) => {
                Fault::bad_file("the object is archived", "restore it, and it loads by itself")
            }
            ("NoSuchBucket", _) => {
                mend(format!("bucket {bucket} does not exist"), "create it, or change", "bucket")
            }
            _ if !region.is_empty() && region != self.signature.region => {
                mend(format!("bucket {bucket} is in {region}"), "change", "region")
            }
            (_, 401 | 403) if self.signature.credentials.is_anonymous() => mend(
                format!("bucket {bucket} does not allow {action} without signing in"),
                "choose another",
                "auth.type",
            ),
            ("AccessDenied", _) => mend(
                format!("{action} is not allowed on bucket {bucket}"),
                "grant it to the identity in",
                "auth",
            ),
            (_, 401 | 403) | ("ExpiredToken" | "InvalidToken", _) => mend(
                "the store refuses the credentials".to_owned(),
                "check this machine's clock, and",
                "auth",
            ),
            ("InvalidURI" | "KeyTooLongError" | "XMinioInvalidObjectName", _) => {
                Fault::bad_file(format!("the store cannot serve this name ({code})"), "rename the object")
            }
            _ => mend("the store refuses the request".to_owned(), "check `region`, `bucket` and", "endpoint"),
        }
    }

    fn pages(&self, names: Names) -> Pages<'_> {
        let next = async |(names, token): (Names, Option<String>)| {
            let Some(token) = token else { return Ok(None) };
            self.page(&names, &token).await.map(|(page, next)| Some((page, (names, next))))
        };
        stream::try_unfold((names, Some(String::new())), next).boxed()
    }

    /// Its folders too, whose names end in `/`.
    async fn page(&self, names: &Names, token: &str) -> Result<(Vec<Listed>, Option<String>)> {
        let delimiter = if names.nested { "" } else { "/" };
        let query = [
            ("continuation-token", token),
            ("delimiter", delimiter),
            ("encoding-type", "url"),
            ("list-type", "2"),
            ("prefix", &names.prefix),
        ];
        let reply = self.http.send(&Call::get(&self.base, &query)).await?;
        if !reply.is_success() {
            return Err(self.explain(&reply, "s3:ListBucket"));
        }
        let (mut page, mut name, mut version) = (Vec::new(), String::new(), FileVersion::default());
        let (mut next, mut is_truncated, mut is_encoded) = (None, false, false);
        xml::walk(&reply.body, "ListBucketResult", |xml::Element { path, text, .. }| match path {
            "/Contents/Key" | "/CommonPrefixes/Prefix" => name = text.to_owned(),
            "/Contents/ETag" => version.etag = unquoted(text),
            "/Contents/LastModified" => version.modified_at = text.parse().unwrap_or_default(),
            "/Contents/Size" => version.size = text.parse().unwrap_or_default(),
            "/Contents" | "/CommonPrefixes" => page.push(Listed {
                object: ObjectName::current(std::mem::take(&mut name)),
                version: std::mem::take(&mut version),
            }),
            "/NextContinuationToken" => next = Some(text.to_owned()),
            "/IsTruncated" => is_truncated = text == "true",
            "/EncodingType" => is_encoded = text == "url",
            _ => {}
        })?;
        for listed in page.iter_mut().filter(|_| is_encoded) {
            listed.object.name = blobsluice_model::names::form_decoded(&listed.object.name);
        }
        match next.filter(|next| !next.is_empty() && next != token) {
            None if is_truncated => Err(Fault::passing("the listing does not move on")),
            next => Ok((page, next.filter(|_| is_truncated))),
        }
    }
}

impl Service for Shared {
    fn http(&self) -> &Http {
        &self.http
    }

    fn refusal(&self, reply: &Reply) -> Option<Fault> {
        (reply.code() != "NoSuchKey").then(|| self.explain(reply, "s3:GetObject"))
    }
}

#[async_trait]
impl Store for S3 {
    fn list(&self, _container: &str, names: Names) -> Pages<'_> {
        let files =
            |page: Vec<Listed>| page.into_iter().filter(|it| !it.object.name.ends_with('/')).collect();
        self.0.pages(names).map_ok(files).boxed()
    }

    async fn browse(&self, _container: &str, folder: &str) -> Result<Vec<String>> {
        let pages = self.0.pages(Names { prefix: folder.to_owned(), nested: false });
        let listed = pages.take(BROWSED_PAGES).try_concat().await?;
        Ok(listed.into_iter().map(|it| it.object.name).filter(|name| name != folder).collect())
    }

    async fn open(&self, _container: &str, object: &ObjectName, head: u64) -> Result<Option<Opened>> {
        let opened =
            object::open(self.0.clone(), Call::get(&url_of(&self.0.base, &object.name)?, &[]), head).await?;
        Ok(opened.map(|(opened, _)| Opened { is_folder: object.name.ends_with('/'), ..opened }))
    }

    fn container_of(&self, origin: &Origin) -> Option<String> {
        matches!(origin, Origin::S3 { bucket } if *bucket == self.0.bucket).then(String::new)
    }

    fn inbox(&self, trigger: &Trigger, resolver: &Resolver) -> Result<Box<dyn Inbox>> {
        let Trigger::Sqs { queue, .. } = trigger else { return Err(Fault::bug("no SQS queue")) };
        Ok(Box::new(sqs::Sqs::new(&self.0, &resolver.text(queue, "triggers.queue")?)?))
    }

    fn is_throttled(&self) -> bool {
        self.0.http.is_throttled()
    }
}
