//! One thing that is to be sent, and how a child process sends it.

use std::io::{Seek, Write};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use derive_more::Display;
use jiff::Timestamp;
use reqwest::Method;
use serde::{Deserialize, Serialize};
use url::Url;

use super::webhook;
use crate::edit::{atomic, text, versioned};
use crate::hermes::GATEWAY_MARK;
use crate::model::{Sha256, problem};
use crate::os::{FileLock, command, files, signals};
use crate::package::{Given, Http, Network, Report};
use crate::profile::Profile;
use crate::spec::{Location, WebhookFormat};
use crate::state::{Recipient, Webhook};
use crate::supervisor::notifications::Message;

const LONGEST_COMPLAINT: usize = 500;
const PROGRAM_LIMIT: Duration = Duration::from_secs(60);

/// A message for one recipient, or a report for one publisher.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Parcel {
    /// The fingerprint of where it goes. Parcels with one route are sent in order.
    pub route: Sha256,
    pub queued_at: Timestamp,
    pub content: Content,
}

/// What is in a parcel.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Display)]
#[serde(rename_all = "lowercase")]
pub enum Content {
    #[display("the {}", _0.title())]
    Message(Message),
    #[display("the report on {}", report.version)]
    Report { url: Url, report: Report },
}

impl Parcel {
    /// A child that outlives its supervisor may have sent it already. So each child waits for the
    /// route's last one, and looks at what that noted.
    pub fn send_once(&self, profile: &Profile) -> Result<()> {
        let note = profile.state.run(&format!("sent-{}", self.route.name()));
        let _lock = FileLock::take(&note.with_extension("lock"), || {})?;
        let fingerprint = Sha256::of_json(self).to_string();
        if text::read(&note)?.as_ref() == Some(&fingerprint) {
            return Ok(());
        }
        self.send(profile)?;
        // On a full disk it has been sent all the same.
        let _ = atomic::write_unsynced(&note, fingerprint.as_bytes(), files::PRIVATE);
        Ok(())
    }

    fn send(&self, profile: &Profile) -> Result<()> {
        match &self.content {
            Content::Report { url, report } => put_report(profile, url, report),
            Content::Message(message) => {
                let recipients = profile.state.remembered()?.recipients;
                match recipients.iter().find(|it| it.fingerprint() == self.route) {
                    Some(recipient) => notify(
                        profile,
                        recipient,
                        &recipient.name_among(&recipients),
                        message,
                    ),
                    None => Ok(()),
                }
            }
        }
    }
}

/// Sends one message now, and waits for the answer. `name` is the recipient's, for an error.
pub fn notify(
    profile: &Profile,
    recipient: &Recipient,
    name: &str,
    message: &Message,
) -> Result<()> {
    try_to_notify(profile, recipient, message).with_context(|| format!("cannot notify {name}"))
}

fn try_to_notify(profile: &Profile, recipient: &Recipient, message: &Message) -> Result<()> {
    let env = &profile.state.launch_env(&profile.env);
    let json = versioned::render(message)?;
    match recipient {
        Recipient::Webhook(Webhook { address, format }) => {
            let url = address.value.parse()?;
            webhook::post(&http(profile), &url, *format, &message.text, json)
        }
        Recipient::Command { words, folder } => {
            let folder = profile.home.dir.join(folder);
            let (name, arguments) = words.split_first().context("it names no program")?;
            let mut program = env.command(env.find_program(name, &folder)?);
            program
                .args(arguments)
                .current_dir(folder)
                .env_remove(GATEWAY_MARK)
                .env("HERMESCTL_TEXT", &message.text);
            run_with_input(profile, program, &json)
        }
        Recipient::Hermes(target) => {
            let host = profile.remembered_host()?;
            if let Some(why) = recipient.obstacle(&host) {
                return Err(problem(
                    why,
                    "upgrade Hermes, or use a `webhook` or a `command`",
                ));
            }
            let mut hermes = host.command_in(env, &profile.home);
            hermes
                .args(["send", &format!("--to={target}")])
                .env("PYTHONIOENCODING", "utf-8");
            run_with_input(profile, hermes, &message.text)
        }
    }
}

fn run_with_input(profile: &Profile, mut program: Command, input: &str) -> Result<()> {
    let mut file = tempfile::tempfile()?;
    file.write_all(input.as_bytes())?;
    file.rewind()?;
    program.stdin(file);
    let ran = command::run(signals::own_group(&mut program), PROGRAM_LIMIT)?;

    ensure!(
        ran.succeeded(),
        "{:.LONGEST_COMPLAINT$}",
        profile.gateway_redactor().hide_all(&ran.complaint())
    );
    Ok(())
}

fn put_report(profile: &Profile, url: &Url, report: &Report) -> Result<()> {
    let base = Location::from_url(url.clone())?;
    let json = versioned::render(report)?;
    let result = match base.join(&report.path()) {
        Location::Url(url) => http(profile)
            .send_json(Method::PUT, &url, json)
            .and_then(|response| webhook::ensure_taken(WebhookFormat::Json, response)),
        Location::Path(path) => write_report(&path, &json),
    };
    result.with_context(|| format!("cannot report to {base}"))
}

fn write_report(path: &Path, json: &str) -> Result<()> {
    fs_err::create_dir_all(path.with_file_name(""))?;
    atomic::write(path, json.as_bytes(), files::READABLE)
}

fn http(profile: &Profile) -> Http {
    let env = &profile.state.launch_env(&profile.env);
    Http::new(env, Network::read(env, &Given::default()))
}
