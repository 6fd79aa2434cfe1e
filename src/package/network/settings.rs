//! Settles pip's, uv's and our own settings into one.
//!
//! Where only one value can count, `hermesctl.toml` beats a variable, a variable beats a file, and
//! uv's beats pip's. Lists are joined.

use std::collections::HashMap;
use std::path::Path;

use url::Url;

use super::certificates::read_certificates;
use super::pip::PipSettings;
use super::setting::{Origin, Setting};
use super::uv::UvSettings;
use crate::model::Secret;
use crate::os::Environment;
use crate::spec::{Location, SpecFile};

/// The variables by which Python's programs are given a file of certificates.
const CERTIFICATE_VARIABLES: [&str; 2] = ["REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"];

const USUAL_INDEX: &str = "https://pypi.org/simple";

/// What `hermesctl.toml` and the command line add to the machine's settings.
#[derive(Clone, Default)]
pub struct Given {
    index: Option<Setting>,
    /// Addresses in full. Their logins also serve other files on the same server.
    addresses: Vec<Url>,
    /// For the servers of `addresses`.
    token: Option<Secret>,
    /// No login is looked for, as on a stranger's machine.
    is_anonymous: bool,
}

/// The settings that count.
#[derive(Clone, Default)]
pub struct Network {
    /// `None` for uv's usual one.
    pub(super) index: Option<Setting>,
    /// Whether uv finds that by itself.
    pub(super) uv_knows_index: bool,
    pub(super) uv_indexes: Vec<Setting>,
    pub(super) pip_indexes: Vec<Setting>,
    /// pip takes the best version from all of its indexes, and uv from the first that has any.
    pub(super) takes_best_version: bool,
    /// Folders and pages of wheels. uv finds those in its own files by itself.
    pub(super) uv_links: Vec<String>,
    pub(super) pip_links: Vec<String>,
    pub no_index: bool,
    pub(super) cooldowns: Vec<Setting>,
    /// The addresses that hold a login or a signature.
    pub(super) logins: Vec<Url>,
    pub(super) tokens: HashMap<url::Origin, Secret>,
    pub(super) is_anonymous: bool,
    pub(super) uses_keyring: bool,
    /// Files or folders with authorities to trust, besides the system's.
    pub(super) authorities: Vec<Setting>,
    pub(super) client_certificate: Option<Setting>,
    /// Hosts whose certificates are not checked, as `host` or `host:port`.
    pub(super) insecure_hosts: Vec<Setting>,
    pub(super) http_proxy: Option<Setting>,
    pub(super) https_proxy: Option<Setting>,
    pub(super) no_proxy: Vec<Setting>,
    /// Why each setting that cannot be used was left out. The other tool may well work without it.
    pub(super) passed_over: Vec<String>,
}

impl Given {
    pub fn of(file: &SpecFile) -> Self {
        let url = file.spec.index.url.clone();
        let origin = Origin::File {
            path: file.path.clone(),
            key: "index.url".into(),
        };
        Self {
            index: url.map(|value| Setting { value, origin }),
            addresses: file.spec.urls().collect(),
            ..Self::default()
        }
    }

    pub fn address(location: &Location) -> Self {
        Self {
            addresses: Vec::from_iter(location.to_url().ok()),
            ..Self::default()
        }
    }

    pub fn token_for(addresses: Vec<Url>, token: Option<Secret>) -> Self {
        Self {
            addresses,
            token,
            ..Self::default()
        }
    }

    pub fn anonymous() -> Self {
        Self {
            is_anonymous: true,
            ..Self::default()
        }
    }
}

impl Network {
    pub fn read(env: &Environment, given: &Given) -> Self {
        let mut passed_over = Vec::new();
        let pip = PipSettings::read(env, &mut passed_over);
        let uv = UvSettings::read(env);
        let mut network = Self {
            passed_over,
            is_anonymous: given.is_anonymous,
            logins: given.addresses.clone(),
            ..Self::default()
        };
        if let Some(token) = &given.token {
            let servers = given.addresses.iter().map(Url::origin);
            network.tokens = servers.map(|server| (server, token.clone())).collect();
        }
        network.settle_indexes(env, given, &pip, &uv);
        network.settle_links(env, &pip, &uv);
        network.settle_certificates(env, &pip, &uv);
        network.settle_proxies(env, &pip, &uv);

        let of_uv = uv.whole("UV_EXCLUDE_NEWER", "exclude-newer");
        let of_uv = of_uv.filter(|it| it.value != "false");
        network.cooldowns = Vec::from_iter(of_uv.into_iter().chain(pip.get("uploaded-prior-to")));

        let of_uv = uv.get("UV_KEYRING_PROVIDER", "keyring-provider");
        let mut providers = of_uv.into_iter().chain(pip.get("keyring-provider"));
        network.uses_keyring = providers.any(|it| ["subprocess", "import"].contains(&&*it.value));
        let has_secrets = |url: &Url| Location::Url(url.clone()).has_secrets();
        network.logins.retain(has_secrets);
        if given.is_anonymous {
            network.logins.clear();
        }
        network
    }

    /// Whether the user has named an index, and none of those is on this address's server.
    pub fn has_mirror_for(&self, url: &Url) -> bool {
        self.has_own_index() && self.index_on_server_of(url).is_none()
    }

    pub fn find_links(&self) -> impl Iterator<Item = &String> {
        self.uv_links.iter().chain(&self.pip_links)
    }

    /// The addresses of the indexes that are asked, in uv's order.
    pub fn index_addresses(&self) -> Vec<&str> {
        if self.no_index {
            return Vec::new();
        }
        let further = self.uv_indexes.iter().chain(&self.pip_indexes);
        let main = self.index.as_ref().map_or(USUAL_INDEX, |it| &it.value);
        further.map(|it| it.value.as_str()).chain([main]).collect()
    }

    pub fn has_own_index(&self) -> bool {
        self.indexes().next().is_some()
    }

    pub(super) fn indexes(&self) -> impl Iterator<Item = &Setting> {
        let others = self.uv_indexes.iter().chain(&self.pip_indexes);
        self.index.iter().chain(others)
    }

    pub(super) fn index_on_server_of(&self, url: &Url) -> Option<&Setting> {
        self.indexes()
            .find(|index| Url::parse(&index.value).is_ok_and(|it| it.origin() == url.origin()))
    }

    pub(super) fn proxy_for(&self, url: &Url) -> Option<&Setting> {
        let host = url.host_str()?;
        let is_exempt = |entry: &Setting| {
            let domain = entry.value.trim_start_matches(['*', '.']);
            entry.value == "*" || host == domain || host.ends_with(&format!(".{domain}"))
        };
        match url.scheme() {
            _ if self.no_proxy.iter().any(is_exempt) => None,
            "https" => self.https_proxy.as_ref(),
            _ => self.http_proxy.as_ref(),
        }
    }

    pub(super) fn is_insecure(&self, url: &Url) -> bool {
        let host = url.host_str().unwrap_or_default();
        let with_port = format!("{host}:{}", url.port_or_known_default().unwrap_or_default());
        self.insecure_hosts.iter().any(|entry| {
            let named = entry.value.rsplit("://").next().unwrap_or_default();
            let named = named.split('/').next().unwrap_or_default().to_lowercase();
            ["*", host, &with_port].contains(&named.as_str())
        })
    }

    fn settle_indexes(
        &mut self,
        env: &Environment,
        given: &Given,
        pip: &PipSettings,
        uv: &UvSettings,
    ) {
        let mut of_uv = None;
        for index in uv.indexes() {
            let name = index.name.as_deref();
            self.logins
                .extend(name.and_then(|name| named_login(env, name, &index.address.value)));
            self.logins.extend(Url::parse(&index.address.value));
            if index.is_default {
                of_uv.get_or_insert(index.address);
            } else {
                self.uv_indexes.push(index.address);
            }
        }
        let of_pip = pip.get("index-url");
        let candidates = [of_uv.clone(), of_pip.clone()];
        self.index = given.index.clone().or(first_of(candidates));
        self.uv_knows_index = self.index == of_uv;
        // Whoever has named an index to us or to uv must not get a namesake from one of pip's.
        let follows_pip = self.index == of_pip && self.uv_indexes.is_empty();
        let counts = |setting: &Setting| follows_pip || setting.is_from_variable();
        self.pip_indexes = pip.list("extra-index-url");
        self.pip_indexes.retain(counts);
        let strategy = uv.get("UV_INDEX_STRATEGY", "index-strategy");
        self.takes_best_version = follows_pip && strategy.is_none();
        let addresses = self.index.iter().chain(&self.pip_indexes);
        self.logins
            .extend(addresses.flat_map(|it| Url::parse(&it.value)));

        let of_uv = uv.get("UV_NO_INDEX", "no-index");
        let mut switches = of_uv.into_iter().chain(pip.get("no-index").filter(counts));
        self.no_index = switches.any(|switch| switch.is_on());
    }

    fn settle_links(&mut self, env: &Environment, pip: &PipSettings, uv: &UvSettings) {
        let of_uv = env.get("UV_FIND_LINKS").into_iter();
        let of_uv = of_uv.flat_map(|links| links.split(',')).map(str::to_owned);
        // pip passes over a folder that is not there; uv would fail.
        let of_pip = pip.list("find-links").into_iter().map(|link| link.value);
        let of_pip = of_pip.filter(|link| link.contains("://") || env.absolute(link).exists());
        self.uv_links = of_uv.collect();
        self.pip_links = of_pip.collect();

        let in_files = uv.in_files("find-links").into_iter().map(|link| link.value);
        let all: Vec<String> = self.find_links().cloned().chain(in_files).collect();
        self.logins
            .extend(all.iter().flat_map(|link| Url::parse(link)));
    }

    fn settle_certificates(&mut self, env: &Environment, pip: &PipSettings, uv: &UvSettings) {
        let as_path = |it: Setting| it.with_value(env.absolute(&it.value).display().to_string());
        let from_variables = CERTIFICATE_VARIABLES.map(|name| Setting::of_variable(env, name));
        let named = pip.get("cert").into_iter();
        let named = named.chain(from_variables.into_iter().flatten());
        for setting in named.map(as_path) {
            match read_certificates(&setting) {
                Ok(_) => self.authorities.push(setting),
                Err(error) => self.passed_over.push(format!("{error:#}")),
            }
        }
        self.client_certificate = Setting::of_variable(env, "SSL_CLIENT_CERT")
            .or_else(|| pip.get("client-cert"))
            .map(as_path);
        self.insecure_hosts = uv.list("UV_INSECURE_HOST", "allow-insecure-host");
        self.insecure_hosts.extend(pip.list("trusted-host"));
    }

    /// Both tools put a proxy of their own before the one that all programs share.
    fn settle_proxies(&mut self, env: &Environment, pip: &PipSettings, uv: &UvSettings) {
        let shared = |name: &str| {
            Setting::of_variable(env, name)
                .or_else(|| Setting::of_variable(env, &name.to_lowercase()))
        };
        let proxy = |key: &str, variable: &str| {
            let own = uv.in_files(key).into_iter().next().or(pip.get("proxy"));
            own.or_else(|| shared(variable))
                .or_else(|| shared("ALL_PROXY"))
        };
        self.http_proxy = proxy("http-proxy", "HTTP_PROXY");
        self.https_proxy = proxy("https-proxy", "HTTPS_PROXY");
        let listed = shared("NO_PROXY").map(|list| list.with_value(list.value.replace(',', " ")));
        self.no_proxy = listed.iter().flat_map(Setting::words).collect();
        self.no_proxy.extend(uv.in_files("no-proxy"));
    }
}

/// A folder or a page of wheels. A relative path starts at `base`.
pub fn absolute_link(link: &str, env: &Environment, base: &Path) -> String {
    if link.contains("://") {
        link.to_owned()
    } else {
        env.absolute_from(base, link).display().to_string()
    }
}

/// The first that is from a variable, or else the first.
fn first_of(candidates: [Option<Setting>; 2]) -> Option<Setting> {
    let candidates = candidates.into_iter().flatten();
    candidates.min_by_key(|setting| !setting.is_from_variable())
}

/// The index's address with the login that uv's variables give for its name.
fn named_login(env: &Environment, name: &str, address: &str) -> Option<Url> {
    let name = name
        .to_uppercase()
        .replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    let user = env.get(&format!("UV_INDEX_{name}_USERNAME"));
    let password = env.get(&format!("UV_INDEX_{name}_PASSWORD"));
    user.or(password)?;
    let escaped = |text: &str| text.replace('%', "%25");
    let mut url = Url::parse(address).ok()?;
    url.set_username(&escaped(user.unwrap_or_default())).ok()?;
    url.set_password(password.map(escaped).as_deref()).ok()?;
    Some(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settled(files: &[(&str, &str)], variables: &[(&str, &str)]) -> Network {
        let home = tempfile::tempdir().unwrap();
        let mut env = Environment::of_this_process().unwrap();
        env.unset(|_| true);
        let mut env = env.with_user_home(home.path());
        for (name, text) in files {
            let name = name.replace(".conf", if cfg!(windows) { ".ini" } else { ".conf" });
            let path = env.config_dir().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        for (name, value) in variables {
            env.set(name, value);
        }
        Network::read(&env, &Given::default())
    }

    #[test]
    fn a_variable_beats_a_file_and_uv_beats_pip() {
        let pip = ("pip/pip.conf", "[global]\nindex-url = pip-file\n");
        let uv = ("uv/uv.toml", "index-url = 'uv-file'\n");
        let pip_variable = ("PIP_INDEX_URL", "pip-variable");
        let uv_variable = ("UV_DEFAULT_INDEX", "name=uv-variable");
        let cases: [(&[_], &[_], _); 4] = [
            (&[pip], &[], "pip-file"),
            (&[pip, uv], &[], "uv-file"),
            (&[pip, uv], &[pip_variable], "pip-variable"),
            (&[pip, uv], &[pip_variable, uv_variable], "uv-variable"),
        ];
        for (files, variables, expected) in cases {
            assert_eq!(settled(files, variables).index.unwrap().value, expected);
        }
    }

    #[test]
    fn pip_s_file_is_read_as_people_write_it() {
        let text = "\u{feff}# mine\r\n[install]\r\nindex_url: http://a/b;c#d\r\n[global]\r\nindex-url = loses\r\n\
            extra-index-url =\r\n    http://one/\r\n    # http://off/\r\n    http://two/?a=b\r\n";
        let network = settled(&[("pip/pip.conf", text)], &[]);
        let indexes: Vec<&str> = network.indexes().map(|it| it.value.as_str()).collect();
        assert_eq!(
            indexes,
            ["http://a/b;c#d", "http://one/", "http://two/?a=b"]
        );
    }

    #[test]
    fn pip_s_file_does_not_widen_or_shut_an_index_that_uv_has() {
        let text = "[global]\nextra-index-url = http://public/\nno-index = true\n";
        let files = [("pip/pip.conf", text)];
        let alone = settled(&files, &[]);
        assert!(alone.no_index && alone.takes_best_version && alone.pip_indexes.len() == 1);
        let beside = settled(&files, &[("UV_DEFAULT_INDEX", "http://private/")]);
        assert!(!beside.no_index && !beside.takes_best_version && beside.pip_indexes.is_empty());
    }

    #[test]
    fn only_a_named_host_is_insecure() {
        let network = settled(
            &[],
            &[("UV_INSECURE_HOST", "a.example https://b.example:8443")],
        );
        let cases = [
            ("https://a.example:1/", true),
            ("https://b.example:8443/", true),
            ("https://b.example/", false),
            ("https://sub.a.example/", false),
        ];
        for (url, expected) in cases {
            assert_eq!(
                network.is_insecure(&url.parse().unwrap()),
                expected,
                "{url}"
            );
        }
    }
}
