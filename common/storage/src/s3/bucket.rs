//! Makes the requests to one bucket, and explains their refusals.

use std::sync::Arc;

use blobsluice_config::{Resolver, S3Source, Transfer};
use blobsluice_model::{Fault, Result};
use futures::{StreamExt, stream};

use super::credentials::{AwsSigner, Credentials, Sts};
use super::listing::Page;
use crate::config_path::{ConfigPath, resolve_name};
use crate::http::object::ObjectService;
use crate::http::{Client, Request, Response, urls};
use crate::store::{ListQuery, Pages};

pub struct Bucket {
    pub name: String,
    pub signer: AwsSigner,
    pub transfer: Transfer,
    url: String,
    /// The path of the source in the pipeline file.
    config: ConfigPath,
    client: Client,
}

impl Bucket {
    pub fn new(source: &S3Source, config: ConfigPath, resolver: &Resolver) -> Result<Self> {
        let name = resolve_name(resolver, &source.bucket, &config.key("bucket"))?;
        let region = match &source.region {
            Some(region) => resolve_name(resolver, region, &config.key("region"))?,
            None => "us-east-1".to_owned(),
        };
        let config_key = config.key(if source.endpoint.is_some() { "endpoint" } else { "region" });
        let endpoint = match &source.endpoint {
            Some(endpoint) => {
                Some(urls::base(&urls::parse(&resolver.text(endpoint, &config_key)?, &config_key)?))
            }
            None => None,
        };
        let domain = aws_domain(&region);
        let url = match &endpoint {
            Some(endpoint) => format!("{endpoint}/{name}"),
            // Amazon's certificate does not cover a host name that holds a bucket name with dots.
            None if name.contains('.') => format!("https://s3.{domain}/{name}"),
            None => format!("https://{name}.s3.{domain}"),
        };
        let transfer = source.transfer();
        let default_endpoint = endpoint.unwrap_or_else(|| format!("https://sts.{domain}"));
        let sts = Sts { region: &region, default_endpoint: &default_endpoint, transfer };
        let credentials = Arc::new(Credentials::new(&source.auth, config.child("auth"), &sts, resolver)?);
        let signer = AwsSigner { credentials, service: "s3", region };
        let client = Client::new(&urls::parse(&url, &config_key)?, config_key, transfer, None)?
            .signed_by(Arc::new(signer.clone()));
        Ok(Self { name, signer, transfer, url, config, client })
    }

    /// The request that reads an object.
    pub fn get_object(&self, name: &str) -> Result<Request> {
        urls::of_object(&self.url, name).map(Request::get)
    }

    /// Lists files and folders. A folder's name ends in `/`.
    pub fn list(&self, query: &ListQuery) -> Pages<'_> {
        let first = Request::get(&self.url)
            .optional_query("delimiter", query.delimiter_parameter())
            .query("encoding-type", "url")
            .query("list-type", "2")
            .optional_query("prefix", query.prefix_parameter());
        stream::try_unfold(Some(first.clone()), move |request| {
            let first = first.clone();
            async move {
                let Some(request) = request else { return Ok(None) };
                let response = self.client.send(&request).await?;
                if !response.is_success() {
                    return Err(self.explain(&response, "s3:ListBucket"));
                }
                let page = Page::parse(&response.body)?;
                if !page.is_truncated {
                    return Ok(Some((page.entries, None)));
                }
                match page.continuation_token.map(|token| first.query("continuation-token", &token)) {
                    Some(next) if next.url != request.url => Ok(Some((page.entries, Some(next)))),
                    _ => Err(Fault::passing("the store cuts the listing short, and gives no next page")),
                }
            }
        })
        .boxed()
    }

    /// Explains why the store refused an IAM `action`. The fault shows only the error's code, because the store's
    /// own message can repeat what was signed.
    fn explain(&self, response: &Response, action: &str) -> Fault {
        let (code, bucket, config) = (response.error_code(), &self.name, &self.config);
        let other_region =
            response.header("x-amz-bucket-region").filter(|region| *region != self.signer.region);
        let (cause, remedy) = match (code.as_str(), response.status, other_region) {
            ("InvalidObjectState", ..) => {
                return Fault::bad_file("the object is archived", "restore it, and it loads by itself");
            }
            ("NoSuchBucket", ..) => {
                (format!("bucket {bucket} does not exist"), format!("create it, or change `{config}.bucket`"))
            }
            (.., Some(region)) => {
                (format!("bucket {bucket} is in {region}"), format!("change `{config}.region`"))
            }
            (_, 401 | 403, _) if self.signer.credentials.is_anonymous() => (
                format!("bucket {bucket} does not allow {action} without signing in"),
                format!("choose another `{config}.auth.type`"),
            ),
            ("AccessDenied", ..) => (
                format!("{action} is not allowed on bucket {bucket}"),
                format!("grant it to the identity in `{config}.auth`"),
            ),
            (_, 401 | 403, _) | ("ExpiredToken" | "InvalidToken", ..) => (
                "the store refuses the credentials".to_owned(),
                format!("check this machine's clock, and `{config}.auth`"),
            ),
            ("InvalidURI" | "KeyTooLongError" | "XMinioInvalidObjectName", ..) => {
                return Fault::bad_file(
                    format!("the store cannot serve this name ({code})"),
                    "rename the object",
                );
            }
            _ => (
                "the store refuses the request".to_owned(),
                format!("check `region`, `bucket` and `{config}.endpoint`"),
            ),
        };
        Fault::needs_person(format!("{cause} ({code})"), remedy)
    }
}

fn aws_domain(region: &str) -> String {
    let suffix = if region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" };
    format!("{region}.{suffix}")
}

impl ObjectService for Bucket {
    fn client(&self) -> &Client {
        &self.client
    }

    fn is_missing(&self, response: &Response) -> bool {
        response.error_code() == "NoSuchKey"
    }

    fn read_fault(&self, response: &Response) -> Fault {
        self.explain(response, "s3:GetObject")
    }
}
