//! An S3-compatible bucket.

use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};
use futures_util::{StreamExt, stream};
use object_store::aws::{AmazonS3, AmazonS3Builder, AwsCredential};
use object_store::path::Path as Key;
use object_store::{
    Attribute, Attributes, ClientOptions, ObjectStore, ObjectStoreExt, PutMode, PutOptions,
    RetryConfig, UpdateVersion,
};
use url::Url;

use super::config::StoreSpec;
use super::listing::Lister;
use super::object::{Limits, Object, WriteCondition};
use crate::model::problem;
use crate::os::Environment;

const PARALLEL_READS: usize = 16;
const TRANSFER_LIMIT: Duration = Duration::from_secs(1800);

/// How a bucket is reached.
pub struct Address {
    name: String,
    prefix: String,
    region: String,
    /// The bucket's own address, in whichever style its server wants.
    endpoint: Url,
    pub has_conditional_writes: bool,
}

/// Reads and writes the objects under one prefix.
pub struct Bucket {
    pub address: Address,
    client: AmazonS3,
    credential: AwsCredential,
    runtime: tokio::runtime::Runtime,
}

impl Address {
    /// `path` is what follows `s3://`.
    pub fn new(path: &str, spec: &StoreSpec, env: &Environment) -> Result<Self> {
        let (name, prefix) = path.split_once('/').unwrap_or((path, ""));
        let first_of = |names: &[&str]| {
            names
                .iter()
                .find_map(|name| env.get(name))
                .map(str::to_owned)
        };
        let server = spec
            .endpoint
            .clone()
            .or_else(|| first_of(&["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"]));
        let region = spec
            .region
            .clone()
            .or_else(|| first_of(&["AWS_REGION", "AWS_DEFAULT_REGION"]));
        Self::decide(name, prefix, server, region, spec)
            .with_context(|| format!("the endpoint of s3://{path} is not valid"))
    }

    /// Aliyun OSS takes the bucket only as part of the host's name, and refuses a conditional
    /// write.
    fn decide(
        name: &str,
        prefix: &str,
        server: Option<String>,
        region: Option<String>,
        spec: &StoreSpec,
    ) -> Result<Self> {
        let is_amazon = server.is_none();
        let server = server.unwrap_or_else(|| {
            format!(
                "s3.{}.amazonaws.com",
                region.as_deref().unwrap_or("us-east-1")
            )
        });
        let mut endpoint = Url::parse(&if server.contains("://") {
            server
        } else {
            format!("https://{server}")
        })?;
        let host = endpoint.host_str().context("it names no host")?.to_owned();
        let is_aliyun = host.ends_with(".aliyuncs.com");
        if spec.custom_domain {
            // The domain names the bucket already.
        } else if !spec
            .virtual_hosted
            .unwrap_or(is_aliyun || (is_amazon && !name.contains('.')))
        {
            endpoint.set_path(&format!("{}/{name}", endpoint.path().trim_end_matches('/')));
        } else if !host.starts_with(&format!("{name}.")) {
            endpoint.set_host(Some(&format!("{name}.{host}")))?;
        }
        let in_host = || {
            Some(
                host.split('.')
                    .rev()
                    .nth(2)?
                    .strip_prefix("oss-")?
                    .trim_end_matches("-internal")
                    .to_owned(),
            )
        };
        Ok(Self {
            name: name.to_owned(),
            prefix: prefix.trim_matches('/').to_owned(),
            region: region
                .or_else(|| if is_aliyun { in_host() } else { None })
                .unwrap_or("us-east-1".into()),
            endpoint,
            has_conditional_writes: spec.conditional_writes.unwrap_or(!is_aliyun),
        })
    }

    /// The `s3://` form of a web address, if that lies in this bucket or in another of its server.
    pub fn location_of(&self, url: &str) -> Option<String> {
        let endpoint = self.endpoint.as_str().trim_end_matches('/');
        let path = match endpoint.strip_suffix(&format!("/{}", self.name)) {
            Some(server) => below(url, server)?,
            None => format!("{}/{}", self.name, below(url, endpoint)?),
        };
        Some(format!("s3://{path}"))
    }

    pub fn public_url(&self) -> String {
        format!(
            "{}/{}",
            self.endpoint.as_str().trim_end_matches('/'),
            self.prefix
        )
    }
}

/// Reads the login from variables only, so that a missing one is an error and not a search of the
/// network.
pub fn find_credential(spec: &StoreSpec, env: &Environment) -> Result<AwsCredential> {
    let [id, secret, token] = ["ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "SESSION_TOKEN"]
        .map(|end| format!("{}_{end}", spec.credentials.as_deref().unwrap_or("AWS")));
    match (env.get(&id), env.get(&secret)) {
        (Some(id), Some(secret)) => Ok(AwsCredential {
            key_id: id.into(),
            secret_key: secret.into(),
            token: env.get(&token).map(Into::into),
        }),
        _ => Err(problem(
            format!("there are no credentials for {}", spec.location),
            format!("set {id} and {secret}"),
        )),
    }
}

impl Bucket {
    pub fn open(address: Address, credential: AwsCredential) -> Result<Self> {
        crate::package::prepare_tls();
        let options = ClientOptions::new()
            .with_allow_http(address.endpoint.scheme() == "http")
            .with_timeout(TRANSFER_LIMIT);
        let mut builder = AmazonS3Builder::new()
            .with_bucket_name(&address.name)
            .with_region(&address.region)
            .with_endpoint(address.endpoint.as_str().trim_end_matches('/'))
            // This only says that the endpoint already names the bucket.
            .with_virtual_hosted_style_request(true)
            .with_access_key_id(&credential.key_id)
            .with_secret_access_key(&credential.secret_key)
            .with_client_options(options)
            .with_retry(RetryConfig {
                max_retries: 3,
                ..RetryConfig::default()
            });
        if let Some(token) = &credential.token {
            builder = builder.with_token(token);
        }
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        Ok(Self {
            address,
            client: builder.build()?,
            credential,
            runtime,
        })
    }

    pub fn get(&self, name: &str) -> Result<Option<Object>> {
        self.runtime.block_on(async {
            match self.client.get(&self.key(name)?).await {
                Ok(found) => Ok(Some(Object {
                    tag: found.meta.e_tag.clone(),
                    bytes: found.bytes().await.map_err(flat)?.into(),
                })),
                Err(object_store::Error::NotFound { .. }) => Ok(None),
                Err(error) => Err(flat(error)),
            }
        })
    }

    /// False if the condition does not hold.
    pub fn put(&self, name: &str, bytes: &[u8], condition: WriteCondition) -> Result<bool> {
        let mode = match condition {
            WriteCondition::Still(None) => PutMode::Create,
            WriteCondition::Still(Some(old)) => PutMode::Update(UpdateVersion {
                e_tag: old.tag.clone(),
                version: None,
            }),
            WriteCondition::Any => PutMode::Overwrite,
        };
        // Only what lies directly in a release's folder, or among its dependencies, never changes.
        let is_fixed =
            name.contains('/') && !name.contains("/installer/") && !name.ends_with(".minisig");
        let kind = if str::from_utf8(bytes).is_ok() {
            "text/plain; charset=utf-8"
        } else {
            "application/octet-stream"
        };
        let caching = if is_fixed {
            "public, max-age=31536000, immutable"
        } else {
            "no-cache"
        };
        let attributes = Attributes::from_iter([
            (Attribute::ContentType, kind),
            (Attribute::CacheControl, caching),
        ]);
        let options = PutOptions {
            mode,
            attributes,
            ..PutOptions::default()
        };
        match self.runtime.block_on(self.client.put_opts(
            &self.key(name)?,
            bytes.to_vec().into(),
            options,
        )) {
            Ok(_) => Ok(true),
            Err(
                object_store::Error::AlreadyExists { .. }
                | object_store::Error::Precondition { .. },
            ) => Ok(false),
            Err(error) => Err(flat(error)),
        }
    }

    pub fn names(&self) -> Result<Vec<String>> {
        let listed = self
            .runtime
            .block_on(self.client.list_with_delimiter(Some(&self.key("")?)))
            .map_err(flat)?;
        let keys = listed
            .common_prefixes
            .iter()
            .chain(listed.objects.iter().map(|object| &object.location));
        Ok(keys.filter_map(Key::filename).map(str::to_owned).collect())
    }

    /// Calls `found` with the name and the size of each object in a folder that strangers write
    /// to. False if it stopped at a limit.
    pub fn visit(
        &self,
        folder: &str,
        limits: Limits,
        mut found: impl FnMut(String, u64),
    ) -> Result<bool> {
        let prefix = format!("{}/", self.key(folder)?);
        let lister = Lister::new(
            &self.address.endpoint,
            &self.address.region,
            &self.credential,
        )?;
        let start = Instant::now();
        let mut count = 0;
        let mut token = None;
        while count < limits.names && start.elapsed() < limits.time {
            let page = self
                .runtime
                .block_on(lister.page(&prefix, token.as_deref()))?;
            count += page.contents.len() + page.common_prefixes.len();
            for entry in page.contents {
                found(entry.name(), entry.size);
            }
            token = page.next_continuation_token.filter(|it| !it.is_empty());
            if token.is_none() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Reads the objects in parallel, and keeps their order. An object that is too large comes back
    /// empty, and one that could not be read in time as `None`.
    pub fn read_small(&self, names: &[String], limits: Limits) -> Vec<Option<Vec<u8>>> {
        let deadline = tokio::time::Instant::now() + limits.time;
        let read = async |name: &String| {
            let found = self.client.get(&self.key(name).ok()?).await.ok()?;
            // It may have been replaced since it was listed.
            if found.meta.size > limits.size {
                return Some(Vec::new());
            }
            Some(found.bytes().await.ok()?.into())
        };
        let reads = stream::iter(names)
            .map(|name| async { tokio::time::timeout_at(deadline, read(name)).await.ok()? });
        self.runtime
            .block_on(reads.buffered(PARALLEL_READS).collect())
    }

    fn key(&self, name: &str) -> Result<Key> {
        Ok(Key::parse(format!("{}/{name}", self.address.prefix))?)
    }
}

/// The part of `url` that follows the folder `base`.
pub fn below(url: &str, base: &str) -> Option<String> {
    let rest = url
        .strip_prefix(base.trim_end_matches('/'))?
        .strip_prefix('/')?;
    let decoded = percent_encoding::percent_decode_str(rest)
        .decode_utf8()
        .ok()?;
    Some(decoded.trim_end_matches('/').to_owned())
}

/// Drops the error's chain of causes, since `object_store` repeats each of them in its message.
fn flat(error: object_store::Error) -> anyhow::Error {
    match error {
        object_store::Error::PermissionDenied { .. } => problem(
            error.to_string(),
            "allow the login s3:GetObject, s3:PutObject and s3:ListBucket; without the last, a \
             bucket says \"forbidden\" of a file that it does not have yet",
        ),
        _ => anyhow::anyhow!("{error}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn address(server: Option<&str>, spec: &StoreSpec) -> (String, String, bool) {
        let address =
            Address::decide("acme", "notes/", server.map(Into::into), None, spec).unwrap();
        (
            address.public_url(),
            address.region,
            address.has_conditional_writes,
        )
    }

    #[test]
    fn each_server_is_addressed_in_its_own_style() {
        let usual = StoreSpec::default();
        let aliyun = (
            "https://acme.oss-cn-hangzhou.aliyuncs.com/notes".into(),
            "cn-hangzhou".into(),
            false,
        );
        assert_eq!(
            address(Some("oss-cn-hangzhou.aliyuncs.com"), &usual),
            aliyun
        );
        assert_eq!(
            address(Some("https://acme.oss-cn-hangzhou.aliyuncs.com/"), &usual),
            aliyun
        );
        assert_eq!(
            address(None, &usual).0,
            "https://acme.s3.us-east-1.amazonaws.com/notes"
        );
        assert_eq!(
            address(Some("http://127.0.0.1:9000"), &usual),
            (
                "http://127.0.0.1:9000/acme/notes".into(),
                "us-east-1".into(),
                true
            )
        );
        let mut own = usual.clone();
        own.custom_domain = true;
        assert_eq!(
            address(Some("downloads.example"), &own).0,
            "https://downloads.example/notes"
        );
        let hosted = StoreSpec {
            virtual_hosted: Some(true),
            ..usual
        };
        assert_eq!(
            address(Some("https://s3.example"), &hosted).0,
            "https://acme.s3.example/notes"
        );
    }
}
