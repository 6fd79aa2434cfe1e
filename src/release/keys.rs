//! The publisher's key, in minisign's format.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use minisign::{KeyPair, SecretKey, SecretKeyBox};

use crate::edit::{atomic, text};
use crate::model::{Hint, Reporter, Secret, problem};
use crate::os::{Environment, files};
use crate::spec::PublicKey;

pub const KEY_VARIABLE: &str = "HERMESCTL_SIGNING_KEY";
pub const PASSWORD_VARIABLE: &str = "HERMESCTL_KEY_PASSWORD";

/// Has no `Display` or `Debug`, so it cannot reach output by accident.
pub struct SigningKey {
    secret: SecretKey,
    pub public: PublicKey,
}

impl SigningKey {
    pub fn generate() -> Result<Self> {
        let KeyPair { pk, sk } = KeyPair::generate_unencrypted_keypair()?;
        Ok(Self {
            secret: sk,
            public: PublicKey(pk),
        })
    }

    /// Writes a new pair, and gives the public key and its file.
    pub fn create(path: &Path, password: Option<Secret>) -> Result<(PublicKey, PathBuf)> {
        let public_path = path.with_added_extension("pub");
        if let Some(taken) = [path, &public_path]
            .into_iter()
            .find(|path| path.symlink_metadata().is_ok())
        {
            let hint = "choose another name: clients trust only the key that they were given, \
                so none is ever overwritten";
            return Err(problem(format!("{} already exists", taken.display()), hint));
        }
        let KeyPair { pk, sk } = match password {
            Some(password) => {
                KeyPair::generate_encrypted_keypair(Some(password.expose().to_owned()))
            }
            None => KeyPair::generate_unencrypted_keypair(),
        }?;
        fs_err::create_dir_all(path.with_file_name(""))?;
        atomic::write(
            path,
            sk.to_box(Some("hermesctl secret key"))?
                .into_string()
                .as_bytes(),
            files::PRIVATE,
        )?;
        atomic::write(
            &public_path,
            pk.to_box()?.into_string().as_bytes(),
            files::READABLE,
        )?;
        Ok((PublicKey(pk), public_path))
    }

    /// From the file, or else from the variable.
    pub fn load(env: &Environment, path: Option<&Path>, report: &dyn Reporter) -> Result<Self> {
        let text = match path {
            // What was given may be the key itself, so it is not repeated.
            Some(path) => text::read(&env.absolute(path))
                .ok()
                .flatten()
                .context("--key names no file that can be read"),
            None => env
                .get(KEY_VARIABLE)
                .map(str::to_owned)
                .context("no key was given to sign with"),
        };
        let text = text.hint(format!(
            "name its file with --key, or put its text in {KEY_VARIABLE}; `hermesctl \
             release keygen` makes one"
        ))?;
        let line = text::without_bom(&text)
            .split_whitespace()
            .last()
            .unwrap_or_default();
        let decoded = BASE64_STANDARD
            .decode(line)
            .ok()
            .and_then(|bytes| SecretKey::from_bytes(&bytes).ok());
        let mut secret = decoded
            .context("the key is not a minisign secret key")
            .hint("give KEY, not KEY.pub")?;
        if secret.is_encrypted() {
            let password = env
                .get(PASSWORD_VARIABLE)
                .map(Secret::new)
                .or_else(|| report.ask_secret("Password of the key: "))
                .context("the key has a password")
                .hint(format!("put it in {PASSWORD_VARIABLE}"))?;
            secret = SecretKeyBox::from_string(&format!("\n{line}"))?
                .into_secret_key(Some(password.expose().to_owned()))
                .ok()
                .context("that is not the key's password")
                .hint(format!("check {PASSWORD_VARIABLE}"))?;
        }
        Ok(Self {
            public: PublicKey(minisign::PublicKey::from_secret_key(&secret)?),
            secret,
        })
    }

    /// A signature that also covers `comment`, which is one line.
    pub fn sign(&self, bytes: &[u8], comment: &str) -> Result<String> {
        let signature = minisign::sign(
            Some(&self.public.0),
            &self.secret,
            bytes,
            Some(comment),
            Some("signed by hermesctl"),
        );
        Ok(signature
            .context("cannot sign: the key is damaged")?
            .into_string())
    }
}
