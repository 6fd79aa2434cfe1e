//! Sends requests as the settings say.

use std::collections::HashMap;
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use anyhow::{Result, bail};
use reqwest::blocking::{Client, ClientBuilder, RequestBuilder, Response};
use reqwest::redirect::Policy;
use reqwest::{Identity, Method, NoProxy, Proxy, StatusCode, header};
use url::Url;

use super::certificates::{read_certificates, read_pem};
use super::logins::{self, Login};
use super::setting::{Setting, joined};
use super::settings::Network;
use crate::model::{Hint, Reporter, problem};
use crate::os::Environment;
use crate::spec::Location;

const STALL_LIMIT: Duration = Duration::from_secs(30);
const PROBE_LIMIT: Duration = Duration::from_secs(15);
const CORRECT_IT: &str = "correct it there, or take it out";
const MOST_REDIRECTS: usize = 10;

/// The settings, and the clients that follow them.
pub struct Http {
    env: Environment,
    pub network: Network,
    stall_limit: Duration,
    secure: OnceLock<Client>,
    /// For the hosts whose certificates the user does not want checked.
    insecure: OnceLock<Client>,
    /// The stored logins that servers have taken, with what each had refused.
    accepted: Mutex<HashMap<url::Origin, (Option<Login>, Login)>>,
}

impl Http {
    pub fn new(env: &Environment, network: Network) -> Self {
        Self {
            env: env.clone(),
            network,
            stall_limit: STALL_LIMIT,
            secure: OnceLock::new(),
            insecure: OnceLock::new(),
            accepted: Mutex::default(),
        }
    }

    /// A copy with another time limit for each wait for the server.
    pub fn with_stall_limit(&self, stall_limit: Duration) -> Self {
        Self {
            stall_limit,
            ..Self::new(&self.env, self.network.clone())
        }
    }

    /// The settings without the further indexes and pages that do not answer. pip goes on without
    /// such a one, and uv would stop.
    pub fn reachable_network(&self, report: &dyn Reporter) -> Network {
        let answers = |address: &str| {
            let url = Url::parse(address).ok();
            let Some(url) = url.filter(|url| url.scheme().starts_with("http")) else {
                return true;
            };
            let has_answered = self.get(&url, |it| it.timeout(PROBE_LIMIT)).is_ok();
            if !has_answered {
                let shown = Location::Url(url);
                report.warn(&format!("going on without {shown}, which does not answer"));
            }
            has_answered
        };
        let mut network = self.network.clone();
        network.pip_indexes.retain(|index| answers(&index.value));
        network.pip_links.retain(|link| answers(link));
        network
    }

    /// Follows redirects, and gives each server only its own login.
    pub fn get(
        &self,
        url: &Url,
        adjust: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Response> {
        let is_it = |full: &&Url| {
            Location::Url((*full).clone()).without_secrets() == Location::Url(url.clone())
        };
        let first = self.network.logins.iter().find(is_it).unwrap_or(url);
        let mut visited = vec![first.clone()];
        let mut url = first.clone();
        loop {
            let response = self.get_with_login(&url, first, &adjust)?;
            if !response.status().is_redirection() {
                return Ok(response);
            }
            let Some(target) = response.headers().get(header::LOCATION) else {
                return Ok(response);
            };
            url = url.join(&String::from_utf8_lossy(target.as_bytes()))?;
            if let Some(why) = refuse_redirect(&visited, &url) {
                bail!(why);
            }
            visited.push(url.clone());
        }
    }

    /// Sends JSON. It follows no redirect, and uses no login but the
    /// one in the address. An address on this machine is never sent to a proxy.
    pub fn send_json(&self, method: Method, url: &Url, json: String) -> Result<Response> {
        let client = if is_local(url) {
            builder().no_proxy().redirect(Policy::none()).build()?
        } else {
            self.client_for(url)?.clone()
        };
        let request = client
            .request(method, url.clone())
            .header(header::CONTENT_TYPE, "application/json")
            .body(json);
        Ok(request.send().map_err(reqwest::Error::without_url)?)
    }

    /// A login that is kept apart from the address is sent only to a server that refuses without it.
    fn get_with_login(
        &self,
        url: &Url,
        first: &Url,
        adjust: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Response> {
        let bare = Location::Url(url.clone()).without_login().to_url()?;
        let send = |login: Option<&Login>| -> Result<Response> {
            let mut request = adjust(self.client_for(url)?.get(bare.clone()));
            if let Some(login) = login {
                request = login.add_to(request);
            }
            Ok(request.send().map_err(reqwest::Error::without_url)?)
        };
        let known = self.known_login(url, first);
        let response = send(known.as_ref())?;
        let stored = self.stored_login(&bare, response.status(), known.as_ref());
        let Some(login) = stored.filter(|login| Some(login) != known.as_ref()) else {
            return Ok(response);
        };
        let response = send(Some(&login))?;
        if !response.status().is_client_error() {
            let mut accepted = self.accepted.lock().expect("no holder panics");
            accepted.insert(url.origin(), (known, login));
        }
        Ok(response)
    }

    fn known_login(&self, url: &Url, first: &Url) -> Option<Login> {
        if self.network.is_anonymous {
            return None;
        }
        if let Some(token) = self.network.tokens.get(&url.origin()) {
            return Some(Login::Bearer(token.clone()));
        }
        let accepted = self.accepted.lock().expect("no holder panics");
        let addresses = [url, first].into_iter().chain(&self.network.logins);
        let mut own: Vec<&Url> = addresses.filter(|it| it.origin() == url.origin()).collect();
        own.sort_by_key(|address| std::cmp::Reverse(logins::shared_path(address, url)));
        let in_address = own.into_iter().find_map(Login::in_address);
        match accepted.get(&url.origin()) {
            Some((refused, login)) if *refused == in_address => Some(login.clone()),
            _ => in_address,
        }
    }

    /// Some servers answer "not found" to a stranger.
    fn stored_login(&self, url: &Url, status: StatusCode, known: Option<&Login>) -> Option<Login> {
        if self.network.is_anonymous || !matches!(status.as_u16(), 401 | 403 | 404) {
            return None;
        }
        let mut login = logins::stored(&self.env, url);
        if login.is_none() && self.network.uses_keyring && status != StatusCode::NOT_FOUND {
            let index = self.network.index_on_server_of(url);
            let index = index.and_then(|it| Url::parse(&it.value).ok());
            let service = Location::Url(index.unwrap_or(url.clone())).without_secrets();
            login = logins::from_keyring(&self.env, &service.to_url().ok()?, known);
        }
        if login.is_none() && status == StatusCode::UNAUTHORIZED {
            login = logins::from_netrc(&self.env, "default");
        }
        login
    }

    fn client_for(&self, url: &Url) -> Result<&Client> {
        let is_insecure = self.network.is_insecure(url);
        let slot = if is_insecure {
            &self.insecure
        } else {
            &self.secure
        };
        if let Some(client) = slot.get() {
            return Ok(client);
        }
        let client = self
            .configured(builder())?
            .timeout(self.stall_limit)
            .redirect(Policy::none())
            .tls_danger_accept_invalid_certs(is_insecure)
            .build()?;
        Ok(slot.get_or_init(|| client))
    }

    /// With no proxy named, the system's own is used.
    fn configured(&self, mut builder: ClientBuilder) -> Result<ClientBuilder> {
        let network = &self.network;
        let exempt = NoProxy::from_string(&joined(&network.no_proxy, ","));
        if let Some(setting) = &network.http_proxy {
            let proxy = usable(setting, Proxy::http(&setting.value))?;
            builder = builder.proxy(proxy.no_proxy(exempt.clone()));
        }
        if let Some(setting) = &network.https_proxy {
            let proxy = usable(setting, Proxy::https(&setting.value))?;
            builder = builder.proxy(proxy.no_proxy(exempt));
        }
        for setting in &network.authorities {
            builder = builder.tls_certs_merge(read_certificates(setting)?);
        }
        if let Some(setting) = &network.client_certificate {
            let identity = Identity::from_pem(&read_pem(setting).hint(CORRECT_IT)?);
            builder = builder.identity(usable(setting, identity)?);
        }
        Ok(builder)
    }
}

/// The error itself is left out, since it would quote a proxy's password.
fn usable<T>(setting: &Setting, result: reqwest::Result<T>) -> Result<T> {
    result.map_err(|_| problem(setting.complaint(), CORRECT_IT))
}

/// Must come before any HTTP client is made.
pub fn prepare_tls() {
    #[expect(
        deprecated,
        reason = "ring builds for every target with no more than a C compiler"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
}

/// For an address that is no package's. One on this machine is never sent to a proxy.
pub fn direct_client(url: &Url) -> Result<Client> {
    let mut builder = builder();
    if is_local(url) {
        builder = builder.no_proxy();
    }
    Ok(builder.build()?)
}

fn is_local(url: &Url) -> bool {
    match url.host() {
        Some(url::Host::Ipv4(address)) => address.is_loopback() || address.is_unspecified(),
        Some(url::Host::Ipv6(address)) => address.is_loopback() || address.is_unspecified(),
        _ => url.host_str() == Some("localhost"),
    }
}

fn builder() -> ClientBuilder {
    prepare_tls();
    Client::builder()
        .user_agent(concat!("hermesctl/", env!("CARGO_PKG_VERSION")))
        .timeout(STALL_LIMIT)
}

fn refuse_redirect(previous: &[Url], next: &Url) -> Option<&'static str> {
    if next.scheme() != "https" && previous.iter().any(|url| url.scheme() == "https") {
        return Some("it redirects from HTTPS down to HTTP");
    }
    (previous.len() > MOST_REDIRECTS).then_some("it redirects more than 10 times")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn redirects_never_leave_https_or_go_on_for_ever() {
        let [plain, secure] =
            ["http://a.example/", "https://a.example/"].map(|url| Url::parse(url).unwrap());
        assert!(refuse_redirect(&[plain.clone(), secure.clone()], &plain).is_some());
        assert!(refuse_redirect(&vec![secure.clone(); 11], &secure).is_some());
        assert!(refuse_redirect(&[plain], &secure).is_none());
    }
}
