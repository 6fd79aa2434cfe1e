//! Tells a user whose download has failed which settings were in play, and what to change.

use url::Url;

use super::setting::Setting;
use super::settings::Network;

const NEXT_LINE: &str = "\n      ";
const NAME_AN_INDEX: &str = "to use a mirror, set `url` under [index] in hermesctl.toml, or run \
    `pip config set global.index-url ADDRESS`";

impl Network {
    /// `complaint` is the failure's text. With no `url`, it was the resolver that failed.
    pub fn advice(&self, url: Option<&Url>, complaint: &str) -> String {
        let mut advice = format!("{}{}", remedy(complaint), self.origins(url));
        let is_about_a_package = url.is_none_or(|url| url.path().ends_with(".whl"));
        if is_about_a_package && !self.has_own_index() {
            advice += &format!("{NEXT_LINE}{NAME_AN_INDEX}");
        }
        advice
    }

    /// Lines to add to a hint, which say where the index and the proxy were set.
    pub fn origins(&self, url: Option<&Url>) -> String {
        let indexes: Vec<&Setting> = match url {
            Some(url) => Vec::from_iter(self.index_on_server_of(url)),
            None => self.indexes().collect(),
        };
        let mut lines: String = indexes.iter().map(|it| source_of("index", it)).collect();

        let first_index = indexes.first().and_then(|it| Url::parse(&it.value).ok());
        let proxy = match url.or(first_index.as_ref()) {
            Some(url) => self.proxy_for(url),
            None => self.https_proxy.as_ref(),
        };
        lines.extend(proxy.map(|proxy| source_of("proxy", proxy)));
        if url.is_none() {
            lines.extend(self.cooldowns.iter().map(|it| source_of("cooldown", it)));
        }
        let passed_over = self.passed_over.iter();
        lines.extend(passed_over.map(|why| format!("{NEXT_LINE}passed over: {why}")));
        lines
    }
}

fn remedy(complaint: &str) -> &'static str {
    let has_any = |words: &[&str]| words.iter().any(|word| complaint.contains(word));
    if has_any(&["certificate", "Certificate", "UnknownIssuer"]) {
        "name the file of the server's authority in PIP_CERT or SSL_CERT_FILE"
    } else if has_any(&["407 Proxy", "proxy authorization"]) {
        "put your login for the proxy in its address"
    } else if has_any(&["401 Unauthorized", "403 Forbidden"]) {
        "give your login for that server in its address, or in ~/.netrc, which must then hold only \
         machine, login and password"
    } else {
        "check the address, the network and any proxy, then try again"
    }
}

fn source_of(what: &str, setting: &Setting) -> String {
    let shown = setting.shown();
    format!(
        "{NEXT_LINE}the {what} {shown} comes from {}; change it there",
        setting.origin
    )
}
