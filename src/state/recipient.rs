//! Who is told of an incident: a `[[notify]]` table, with its paths and its address read.

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use url::Url;

use super::wanted::Provided;
use crate::hermes::Host;
use crate::model::{Secret, Sha256};
use crate::os::files;
use crate::spec::WebhookFormat;

/// A path that is shorter than this is a name such as `/alerts`, and no token.
const SHORTEST_SECRET_PATH: usize = 16;

/// It is stored only in the private folder: whoever has a webhook's address can post to it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Recipient {
    Webhook(Webhook),
    Command {
        words: Vec<String>,
        /// Where it runs, and where a relative program is looked for. It starts at the home.
        folder: PathBuf,
    },
    Hermes(String),
}

/// An address that takes a POST.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Webhook {
    #[serde(flatten)]
    pub address: Provided,
    /// `None` goes by the address.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub format: Option<WebhookFormat>,
}

impl Recipient {
    /// Names it among the messages that wait.
    pub fn fingerprint(&self) -> Sha256 {
        match self {
            Self::Webhook(Webhook { address, .. }) => Sha256::of(&address.value),
            other => Sha256::of_json(other),
        }
    }

    /// Its name in messages. Two channels of one chat service differ only in what is secret, so
    /// such look-alikes are numbered in the order of the file.
    pub fn name_among(&self, all: &[Self]) -> String {
        let name = self.to_string();
        let alike: Vec<&Self> = all.iter().filter(|it| it.to_string() == name).collect();
        match alike.iter().position(|it| *it == self) {
            Some(index) if alike.len() > 1 => format!("{name} ({} of {})", index + 1, alike.len()),
            _ => name,
        }
    }

    /// Why no message can reach it from this Hermes.
    pub fn obstacle(&self, host: &Host) -> Option<String> {
        match self {
            Self::Hermes(target) if !host.features.sends_messages => Some(format!(
                "{target} cannot be notified, since Hermes {} has no `hermes send`",
                host.version()
            )),
            _ => None,
        }
    }

    pub fn secrets(&self) -> Vec<Secret> {
        let Self::Webhook(Webhook { address, .. }) = self else {
            return Vec::new();
        };
        let mut secrets = vec![Secret::new(&address.value)];
        if let Ok(url) = Url::parse(&address.value) {
            secrets.extend(url.password().map(Secret::new));
            if url.path().len() >= SHORTEST_SECRET_PATH {
                secrets.push(Secret::new(url.path()));
            }
            // Google Chat, Teams, DingTalk and WeCom have their tokens in the query.
            let values = url.query_pairs().map(|(_, value)| value);
            let tokens = values.filter(|value| value.len() >= SHORTEST_SECRET_PATH);
            secrets.extend(tokens.map(|token| Secret::new(token.as_ref())));
        }
        secrets
    }
}

/// Leaves out all that may be secret: a webhook's path, and a command's arguments.
impl fmt::Display for Recipient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Webhook(Webhook { address, .. }) => {
                let url = Url::parse(&address.value).ok();
                let host = url.as_ref().and_then(Url::host_str).unwrap_or_default();
                match url.as_ref().and_then(Url::port) {
                    Some(port) => write!(f, "the webhook at {host}:{port}"),
                    None => write!(f, "the webhook at {host}"),
                }
            }
            Self::Command { words, .. } => {
                let program = words.first().map(|word| files::name_of(word.as_ref()));
                write!(f, "the command `{}`", program.unwrap_or_default())
            }
            Self::Hermes(target) => write!(f, "{target}, through Hermes"),
        }
    }
}
