//! Lists a bucket's folder that anyone may write to.
//!
//! `object_store` refuses a whole page if one key in it is odd, such as `a//b`. One such upload
//! would keep a bad release from being withdrawn, so the request is made here.

use std::time::Duration;

use anyhow::{Result, ensure};
use object_store::ClientOptions;
use object_store::aws::{AwsAuthorizer, AwsCredential};
use object_store::client::{HttpClient, HttpConnector, HttpRequestBody, ReqwestConnector};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use url::Url;

const PAGE_LIMIT: Duration = Duration::from_secs(60);
const ATTEMPTS: usize = 3;

/// Asks for the pages of one folder.
pub struct Lister<'a> {
    client: HttpClient,
    endpoint: &'a Url,
    authorizer: AwsAuthorizer<'a>,
}

/// Up to 1,000 entries.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Page {
    #[serde(default)]
    pub contents: Vec<Entry>,
    #[serde(default)]
    pub common_prefixes: Vec<serde::de::IgnoredAny>,
    pub next_continuation_token: Option<String>,
}

/// One object.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Entry {
    /// Percent-encoded, since XML cannot hold every character.
    key: String,
    pub size: u64,
}

impl<'a> Lister<'a> {
    pub fn new(endpoint: &'a Url, region: &'a str, credential: &'a AwsCredential) -> Result<Self> {
        let options = ClientOptions::new()
            .with_allow_http(endpoint.scheme() == "http")
            .with_timeout(PAGE_LIMIT);
        Ok(Self {
            client: ReqwestConnector::default().connect(&options)?,
            endpoint,
            authorizer: AwsAuthorizer::new(credential, "s3", region),
        })
    }

    /// `prefix` ends in a slash. `token` is that of the page before.
    pub async fn page(&self, prefix: &str, token: Option<&str>) -> Result<Page> {
        for _ in 1..ATTEMPTS {
            if let Ok(page) = self.ask(prefix, token).await {
                return Ok(page);
            }
        }
        self.ask(prefix, token).await
    }

    async fn ask(&self, prefix: &str, token: Option<&str>) -> Result<Page> {
        let encode = |text| utf8_percent_encode(text, NON_ALPHANUMERIC);
        let mut address = format!(
            "{}?list-type=2&encoding-type=url&delimiter=%2F&prefix={}",
            self.endpoint,
            encode(prefix)
        );
        if let Some(token) = token {
            address += &format!("&continuation-token={}", encode(token));
        }
        let mut request = hyper::Request::get(address).body(HttpRequestBody::empty())?;
        self.authorizer.try_authorize(&mut request, None)?;
        let response = self.client.execute(request).await?;
        let status = response.status();
        ensure!(status.is_success(), "the server answered {status}");
        let body = response.into_body().bytes().await?;
        Ok(quick_xml::de::from_reader(&body[..])?)
    }
}

impl Entry {
    /// Without its folder.
    pub fn name(&self) -> String {
        let key = percent_encoding::percent_decode_str(&self.key).decode_utf8_lossy();
        key.rsplit('/').next().unwrap_or_default().to_owned()
    }
}
