//! `hermesctl release notify`.

use anyhow::Result;
use clap::Args;

use crate::cli::output::Answer;
use crate::cli::session::Session;
use crate::ops::post_news;
use crate::spec::WebhookFormat;

#[derive(Args)]
pub struct NotifyArgs {
    /// What to say
    text: String,
    /// The chat service, where the address does not show it
    #[arg(long, value_parser = parse_format)]
    format: Option<WebhookFormat>,
}

impl NotifyArgs {
    pub fn run(&self, session: &Session) -> Result<Answer> {
        post_news(&session.env, self.format, &self.text)?;
        Ok(Answer::empty())
    }
}

fn parse_format(name: &str) -> Result<WebhookFormat, serde_json::Error> {
    serde_json::from_value(name.into())
}
