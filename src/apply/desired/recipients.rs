//! Reads `[[notify]]`.

use anyhow::{Context as _, Result};
use url::Url;

use crate::kinds::SpecReader;
use crate::model::{Initiator, Sha256, problem};
use crate::spec::{NotifySpec, ValueSpec};
use crate::state::{Provided, Recipient, Webhook};

impl SpecReader<'_> {
    pub fn recipients(&mut self) -> Result<Vec<Recipient>> {
        let profile = &self.context.profile;
        let file = self.file;
        let sends_nothing = profile.is_trial || self.request.initiator == Initiator::Status;
        if sends_nothing || file.spec.notify.is_empty() {
            return Ok(Vec::new());
        }
        let earlier = profile.state.remembered()?.recipients;
        let mut recipients = Vec::new();
        for spec in &file.spec.notify {
            let recipient = match spec {
                NotifySpec::Webhook(address, format) => Recipient::Webhook(Webhook {
                    address: self
                        .webhook(address, &earlier)
                        .with_context(|| self.unusable("a `webhook` under [[notify]]"))?,
                    format: *format,
                }),
                NotifySpec::Command(words) => Recipient::Command {
                    words: words.clone(),
                    folder: profile.home.relative(&file.folder),
                },
                NotifySpec::Hermes(target) => Recipient::Hermes(target.clone()),
            };
            if !recipients.contains(&recipient) {
                recipients.push(recipient);
            }
        }
        Ok(recipients)
    }

    /// An address from a variable or a command is kept, as any other value is.
    fn webhook(&mut self, spec: &ValueSpec, earlier: &[Recipient]) -> Result<Provided> {
        let has_same_source = |provided: &&Provided| match spec {
            ValueSpec::Variable(name) => provided.variable.as_ref() == Some(name),
            ValueSpec::Command(source) => {
                provided.command == Some(Sha256::of_json(&source.command))
            }
            _ => false,
        };
        let mut kept = earlier.iter().filter_map(|recipient| match recipient {
            Recipient::Webhook(webhook) => Some(&webhook.address),
            _ => None,
        });
        let mut provided = self.provide(None, spec, false, kept.find(has_same_source))?;
        provided.value = self.vault.open(&provided.value)?.expose().trim().to_owned();
        match Url::parse(&provided.value) {
            Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(provided),
            _ => Err(problem(
                "it is not a web address",
                "give one that begins with https://",
            )),
        }
    }
}
