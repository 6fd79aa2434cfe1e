//! Hands uv the settings that it would not find by itself. They go in variables, since an address
//! may hold a password and arguments are public.

use std::path::Path;

use anyhow::Result;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::certificates::read_pem;
use super::setting::joined;
use super::settings::Network;
use crate::os::Environment;

impl Network {
    /// `folder` is private, and lasts while uv runs.
    pub fn env_for_uv(&self, env: &Environment, folder: &Path) -> Result<Environment> {
        let mut env = env.clone();
        if !self.uv_knows_index
            && let Some(index) = &self.index
        {
            env.unset(|name| name == "UV_INDEX_URL");
            env.set("UV_DEFAULT_INDEX", &index.value);
        }
        if !self.pip_indexes.is_empty() {
            let own = env.get("UV_EXTRA_INDEX_URL").unwrap_or_default();
            let all = format!("{own} {}", joined(&self.pip_indexes, " "));
            env.set("UV_EXTRA_INDEX_URL", all.trim());
            if self.takes_best_version {
                env.set("UV_INDEX_STRATEGY", "unsafe-best-match");
            }
        }
        if self.uses_keyring {
            env.set("UV_KEYRING_PROVIDER", "subprocess");
        }
        if !self.insecure_hosts.is_empty() {
            env.set("UV_INSECURE_HOST", joined(&self.insecure_hosts, " "));
        }
        if let Some(certificate) = &self.client_certificate {
            env.set("SSL_CLIENT_CERT", &certificate.value);
        }
        if !self.authorities.is_empty() {
            let bundle = folder.join("authorities.pem");
            fs_err::write(&bundle, self.all_authorities()?)?;
            env.set("SSL_CERT_FILE", bundle);
        }
        self.set_proxies(&mut env);
        Ok(env)
    }

    fn set_proxies(&self, env: &mut Environment) {
        let proxies = [
            ("HTTP_PROXY", &self.http_proxy),
            ("HTTPS_PROXY", &self.https_proxy),
        ];
        for (name, proxy) in proxies {
            if let Some(proxy) = proxy {
                env.unset(|other| other.eq_ignore_ascii_case(name));
                env.set(name, &proxy.value);
            }
        }
    }

    /// uv takes one file in place of the system's authorities, so those go into it too.
    fn all_authorities(&self) -> Result<Vec<u8>> {
        let mut bundle = Vec::new();
        for setting in &self.authorities {
            bundle.extend(read_pem(setting)?);
            bundle.push(b'\n');
        }
        for certificate in rustls_native_certs::load_native_certs().certs {
            let text = BASE64_STANDARD.encode(certificate);
            let block = format!("-----BEGIN CERTIFICATE-----\n{text}\n-----END CERTIFICATE-----\n");
            bundle.extend(block.as_bytes());
        }
        Ok(bundle)
    }
}
