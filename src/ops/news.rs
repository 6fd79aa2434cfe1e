//! `release notify`: tells a publisher's webhook what a workflow has done.

use std::time::Duration;

use anyhow::{Context as _, Result};
use serde_json::json;
use url::Url;

use crate::model::{Hint, find_cause, is_caused_by};
use crate::os::Environment;
use crate::package::{Given, Http, Network};
use crate::spec::WebhookFormat;
use crate::supervisor::inert;
use crate::supervisor::webhook::{self, Deferred, Rejected};

/// The address is a secret, and arguments are public.
const VARIABLE: &str = "NOTIFY_WEBHOOK";
const PAUSES: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(4)];
/// A workflow pays for each minute that it waits.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

pub fn post_news(env: &Environment, format: Option<WebhookFormat>, text: &str) -> Result<()> {
    let url = env.get(VARIABLE).and_then(|it| Url::parse(it.trim()).ok());
    let url = url
        .with_context(|| format!("{VARIABLE} holds no web address"))
        .hint("set it to the webhook's address")?;
    let http = Http::new(env, Network::read(env, &Given::default()));
    let line = inert(text);
    let post = || {
        webhook::post(
            &http,
            &url,
            format,
            &line,
            json!({ "text": line }).to_string(),
        )
    };
    let mut result = post();
    for usual in PAUSES {
        let Err(error) = &result else { break };
        let pause = find_cause::<Deferred>(error).map_or(usual, |it| it.pause);
        if is_caused_by::<Rejected>(error) || pause > LONGEST_PAUSE {
            break;
        }
        std::thread::sleep(pause);
        result = post();
    }
    result
        .context("the webhook did not take the message")
        .hint("check its address; if that does not show the service, give --format")
}
