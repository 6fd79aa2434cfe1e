//! The logins that the user keeps outside addresses: in `.netrc`, in uv's store, or in a keyring.

use std::path::PathBuf;
use std::time::Duration;

use netrc::Netrc;
use percent_encoding::percent_decode_str;
use reqwest::blocking::RequestBuilder;
use serde::Deserialize;
use url::Url;

use crate::edit::text;
use crate::model::Secret;
use crate::os::{Environment, command};

const KEYRING_LIMIT: Duration = Duration::from_secs(60);

/// What a server is given to let us in.
#[derive(Clone, PartialEq)]
pub enum Login {
    /// Some servers take a token for the user's name, and no password.
    Basic(Secret, Option<Secret>),
    Bearer(Secret),
}

/// The file that `uv auth login` writes.
#[derive(Default, Deserialize)]
#[serde(default)]
struct UvStore {
    credential: Vec<UvCredential>,
}

#[derive(Deserialize)]
struct UvCredential {
    service: Url,
    username: Option<String>,
    password: Option<String>,
    token: Option<String>,
}

impl Login {
    pub fn in_address(url: &Url) -> Option<Self> {
        let decoded = |text| Secret::new(percent_decode_str(text).decode_utf8_lossy());
        let has_one = !url.username().is_empty() || url.password().is_some();
        has_one.then(|| Self::Basic(decoded(url.username()), url.password().map(decoded)))
    }

    pub fn add_to(&self, request: RequestBuilder) -> RequestBuilder {
        match self {
            Self::Basic(user, password) => {
                request.basic_auth(user.expose(), password.as_ref().map(Secret::expose))
            }
            Self::Bearer(token) => request.bearer_auth(token.expose()),
        }
    }

    fn basic(user: &str, password: &str) -> Self {
        Self::Basic(Secret::new(user), Some(Secret::new(password)))
    }
}

/// The one for this very server, from `.netrc` or uv's store. As for pip and uv, a file that cannot
/// be read has none.
pub fn stored(env: &Environment, url: &Url) -> Option<Login> {
    from_netrc(env, url.host_str()?).or_else(|| from_uv_store(env, url))
}

/// `machine` is a host, or `default`.
pub fn from_netrc(env: &Environment, machine: &str) -> Option<Login> {
    let usual = [".netrc", "_netrc"].map(|name| env.user_home.join(name));
    let usual = usual.into_iter().find(|path| path.exists());
    let text = text::read(&env.path("NETRC").or(usual)?).ok()??;
    let netrc: Netrc = text::without_bom(&text).parse().ok()?;
    let entry = netrc.hosts.get(machine)?;
    Some(Login::basic(&entry.login, &entry.password))
}

/// Asks the `keyring` program for the address, and then for its host.
pub fn from_keyring(env: &Environment, url: &Url, known: Option<&Login>) -> Option<Login> {
    let program = env.which("keyring")?;
    let user = match known {
        Some(Login::Basic(user, _)) => Some(user.expose()),
        _ => None,
    };
    let ask = |service: &str| {
        let mut keyring = env.command(&program);
        keyring.args(["get", service]);
        match user {
            Some(user) => keyring.arg(user),
            None => keyring.args(["--mode", "creds"]),
        };
        let ran = command::run(&mut keyring, KEYRING_LIMIT).ok()?;
        if !ran.succeeded() {
            return None;
        }
        let mut lines = ran.stdout.lines();
        let user = user.or_else(|| lines.next())?;
        Some(Login::basic(user, lines.next()?))
    };
    let with_port = &url[url::Position::BeforeHost..url::Position::AfterPort];
    let with_scheme = url.origin().ascii_serialization();
    [url.as_str(), with_port, &with_scheme]
        .into_iter()
        .find_map(ask)
}

fn from_uv_store(env: &Environment, url: &Url) -> Option<Login> {
    let text = text::read(&uv_store_folder(env).join("credentials.toml")).ok()??;
    let store: UvStore = toml::from_str(&text).ok()?;
    let own = store.credential.into_iter();
    let own = own.filter(|it| it.service.origin() == url.origin());
    let nearest = own.max_by_key(|it| shared_path(&it.service, url));
    nearest.map(|it| match it.token {
        Some(token) => Login::Bearer(Secret::new(token)),
        None => Login::basic(
            &it.username.unwrap_or_default(),
            &it.password.unwrap_or_default(),
        ),
    })
}

fn uv_store_folder(env: &Environment) -> PathBuf {
    let data = if cfg!(windows) {
        env.config_dir().join("uv").join("data")
    } else {
        let usual = || env.user_home.join(".local/share");
        env.path("XDG_DATA_HOME").unwrap_or_else(usual).join("uv")
    };
    env.path("UV_CREDENTIALS_DIR")
        .unwrap_or(data.join("credentials"))
}

/// How many folders two addresses have in common. One server may have indexes with different logins.
pub fn shared_path(first: &Url, second: &Url) -> usize {
    let pairs = first.path().split('/').zip(second.path().split('/'));
    pairs.take_while(|(a, b)| a == b).count()
}
