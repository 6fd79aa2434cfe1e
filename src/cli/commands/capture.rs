//! `hermesctl init` and `capture`.

use anyhow::Result;
use clap::Args;
use serde::Serialize;

use super::apply::apply_with_profiles;
use crate::cli::flags::ApplyFlags;
use crate::cli::output::{Answer, Exit};
use crate::cli::session::Session;
use crate::model::{AfterChange, Label, PartKey, Reporter, is_caused_by};
use crate::ops::{Fetched, Rebuild, draft_capture, write_capture, write_first_file};
use crate::profile::{Context, ProfileChoice};

#[derive(Args)]
pub struct InitArgs {
    /// Rebuild the agent that a folder or a Git repository describes
    #[arg(long, value_name = "SOURCE", conflicts_with = "file")]
    from: Option<String>,
    #[command(flatten)]
    flags: ApplyFlags,
}

#[derive(Args)]
pub struct CaptureArgs {
    /// A kind or a part, such as skills or cron.digest [default: all]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Only show the diff, and exit with 3 if there is one
    #[arg(long)]
    check: bool,
    /// Do not ask before writing
    #[arg(short, long)]
    yes: bool,
}

#[derive(Serialize)]
struct InitJson {
    path: String,
    plugins: Vec<Label>,
    notes: Vec<String>,
}

#[derive(Serialize)]
struct CaptureJson<'a> {
    written: bool,
    parts: &'a [PartKey],
    diffs: &'a [String],
    notes: &'a [String],
}

impl InitArgs {
    pub fn run(&self, session: &Session) -> Result<Answer> {
        let context = session.context()?;
        let Some(source) = &self.from else {
            let (file, notes) = write_first_file(&context)?;
            notes.iter().for_each(|it| session.terminal.warn(it));
            session
                .terminal
                .say(&format!("Wrote {}:", session.env.show(&file.path)));
            let json = InitJson {
                path: file.path.display().to_string(),
                plugins: file.spec.plugins.into_keys().collect(),
                notes,
            };
            return Ok(Answer::done(&json, file.text.unwrap_or_default()));
        };
        let fetched = Fetched::from(&context, source)?;
        let context = session.open(&ProfileChoice {
            file: Some(fetched.file_path.clone()),
            ..session.choice.clone()
        })?;
        fetched.pin_fallback(&context)?;
        let result = apply_with_profiles(
            session,
            &context,
            self.flags.request("init"),
            Rebuild::Whole,
        );
        if result
            .as_ref()
            .err()
            .is_none_or(is_caused_by::<AfterChange>)
        {
            session.terminal.say(&format!(
                "The agent's file is {}",
                session.env.show(&fetched.file_path)
            ));
            fetched.keep();
        }
        result
    }
}

impl CaptureArgs {
    pub fn run(&self, session: &Session) -> Result<Answer> {
        let context = session.context()?;
        let answer = self.run_in(session, &context)?;
        let if_missing = |name: &str| Ok(session.unless_profile_exists(&context, name, Exit::Done));
        let others =
            session.in_declared_profiles(&context, &context.profile.file()?, if_missing, |it| {
                self.run_in(session, it)
            })?;
        Ok(answer.with_profiles(others))
    }

    fn run_in(&self, session: &Session, context: &Context) -> Result<Answer> {
        let terminal = session.terminal;
        let draft = draft_capture(context, &self.names)?;
        draft.notes.iter().for_each(|it| terminal.warn(it));
        let diffs = draft.diffs();
        let json = |written| CaptureJson {
            written,
            parts: &draft.parts,
            diffs: &diffs,
            notes: &draft.notes,
        };
        if diffs.is_empty() {
            return Ok(Answer::done(&json(false), "Nothing to capture."));
        }
        let shown = diffs.join("\n");
        if self.check {
            return Ok(Answer::new(Exit::Attention, &json(false), shown));
        }
        let asks = !self.yes && terminal.can_ask();
        if asks && !terminal.confirm(&format!("{shown}\nWrite this?")) {
            return Ok(Answer::new(
                Exit::Refused,
                &json(false),
                "Nothing was written.",
            ));
        }
        write_capture(context, &draft)?;
        let has_plugin = draft.parts.iter().any(|it| it.label().is_some());
        let next = if has_plugin {
            "`hermesctl apply --takeover`"
        } else {
            "The supervisor, or else `hermesctl apply`,"
        };
        let shown = if asks { String::new() } else { shown + "\n" };
        Ok(Answer::done(
            &json(true),
            format!("{shown}Captured. {next} puts it under management."),
        ))
    }
}
