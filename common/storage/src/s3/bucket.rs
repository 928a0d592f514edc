//! Makes the requests to one bucket.

use std::sync::Arc;

use async_trait::async_trait;
use blobsluice_config::{Resolver, S3Auth, S3Source, Transfer};
use blobsluice_model::storage::Unreadable;
use blobsluice_model::{Fault, Result};
use futures::{StreamExt, stream};

use super::credentials::{AwsSigner, Credentials, Sts};
use super::endpoints::{default_sts, regional_domain};
use super::listing::{ARCHIVED, Page};
use super::refusal::{Action, Refusal};
use crate::config_path::{ConfigPath, resolve_name};
use crate::fan_out::{self, Pager};
use crate::http::object::ObjectService;
use crate::http::{Client, Request, Response, urls};
use crate::reloading::Reloading;
use crate::store::{ListQuery, Pages};

pub struct Bucket {
    pub name: String,
    pub signer: AwsSigner,
    pub transfer: Transfer,
    url: String,
    is_anonymous: bool,
    requester_pays: bool,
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
            Some(endpoint) => Some(urls::parse(&resolver.text(endpoint, &config_key)?, &config_key)?),
            None => None,
        };
        let domain = regional_domain(&region);
        let url = match &endpoint {
            Some(endpoint) => format!("{}/{name}", urls::base(endpoint)),
            // Amazon's certificate does not cover a host name that holds a bucket name with dots.
            None if name.contains('.') => format!("https://s3.{domain}/{name}"),
            None => format!("https://{name}.s3.{domain}"),
        };
        let transfer = source.transfer();
        let default_endpoint = default_sts(endpoint.as_ref(), &region);
        let sts = Sts { region: region.clone(), default_endpoint, transfer };
        let (settings, auth) = (source.auth.clone(), config.child("auth"));
        let credentials = Reloading::new(resolver, move |resolver| {
            Credentials::new(&settings, auth.clone(), &sts, resolver)
        })?;
        let signer = AwsSigner { credentials: Arc::new(credentials), service: "s3", region };
        let client = Client::new(&urls::parse(&url, &config_key)?, config_key, transfer, None)?
            .signed_by(Arc::new(signer.clone()));
        let (is_anonymous, requester_pays) =
            (matches!(source.auth, S3Auth::Anonymous {}), source.requester_pays);
        Ok(Self { name, signer, transfer, url, is_anonymous, requester_pays, config, client })
    }

    /// The request that reads an object.
    pub fn get_object(&self, name: &str) -> Result<Request> {
        Ok(self.get(&urls::of_object(&self.url, name)?))
    }

    /// Lists files and folders. A folder's name ends in `/`. With `is_patient`, each page waits minutes for
    /// throttling to end.
    pub fn list(&self, query: &ListQuery, is_patient: bool) -> Pages<'_> {
        let query = query.clone();
        let next = move |token: Option<Option<String>>| {
            let query = query.clone();
            async move {
                let Some(token) = token else { return Ok(None) };
                let page = self.page_of_objects(&query, token.as_deref(), is_patient).await?;
                Ok(Some((page.entries, page.continuation_token.map(Some))))
            }
        };
        stream::try_unfold(Some(None), next).boxed()
    }

    /// The page has a token only if another follows.
    async fn page_of_objects(
        &self,
        query: &ListQuery,
        token: Option<&str>,
        is_patient: bool,
    ) -> Result<Page> {
        let request = self
            .list_request(query)
            .optional_query("continuation-token", token)
            .header("x-amz-optional-object-attributes", "RestoreStatus");
        let response = self.client.send(&request.patient(is_patient)).await?;
        if !response.is_success() {
            return Err(self.explain(&response, Action::ListBucket));
        }
        let mut page = Page::parse(&response.body)?;
        page.continuation_token.take_if(|next| !page.is_truncated || Some(next.as_str()) == token);
        if page.is_truncated && page.continuation_token.is_none() {
            return Err(Fault::passing("the store cuts the listing short, and gives no next page"));
        }
        Ok(page)
    }

    /// Asks for one entry of a listing. HeadBucket would be refused by a policy with a condition on `s3:prefix`.
    pub async fn probe(&self, query: &ListQuery) -> Result<()> {
        match self.client.probe(&self.list_request(query).query("max-keys", "1")).await? {
            Some(refusal) => Err(self.explain(&refusal, Action::ListBucket)),
            None => Ok(()),
        }
    }

    fn list_request(&self, query: &ListQuery) -> Request {
        self.get(&self.url)
            .optional_query("delimiter", query.delimiter_parameter())
            .query("encoding-type", "url")
            .query("list-type", "2")
            .optional_query("prefix", query.prefix_parameter())
    }

    fn get(&self, url: &str) -> Request {
        let request = Request::get(url);
        if self.requester_pays { request.header("x-amz-request-payer", "requester") } else { request }
    }

    pub fn explain(&self, response: &Response, action: Action) -> Fault {
        let Self { name, signer, is_anonymous, requester_pays, config, .. } = self;
        let (is_anonymous, requester_pays) = (*is_anonymous, *requester_pays);
        Refusal { action, bucket: name, region: &signer.region, is_anonymous, requester_pays, config }
            .explain(response)
    }
}

#[async_trait]
impl Pager for Bucket {
    async fn page(&self, query: &ListQuery, after: Option<&str>) -> Result<fan_out::Page> {
        let page = self.page_of_objects(query, after, true).await?;
        let (folders, files): (Vec<_>, _) =
            page.entries.into_iter().partition(|it| it.object.name.ends_with('/'));
        // A folder's own placeholder is listed with what is in it.
        let folders = folders
            .into_iter()
            .map(|it| it.object.name)
            .filter(|name| !query.nested && *name != query.prefix);
        Ok(fan_out::Page { files, folders: folders.collect(), next: page.continuation_token })
    }

    async fn probe(&self, query: &ListQuery) -> Result<()> {
        Self::probe(self, query).await
    }
}

impl ObjectService for Bucket {
    fn client(&self) -> &Client {
        &self.client
    }

    fn is_missing(&self, response: &Response) -> bool {
        response.error_code() == "NoSuchKey"
    }

    fn unreadable(&self, response: &Response) -> Option<Unreadable> {
        (!response.is_success() && response.error_code() == "InvalidObjectState").then_some(ARCHIVED)
    }

    fn read_fault(&self, response: &Response) -> Fault {
        self.explain(response, Action::GetObject)
    }
}
