//! What every command is given.

use anyhow::Result;
use serde::Serialize;
use serde_json::{Map, Value};

use super::input_flags::InputFlags;
use super::output::{Answer, Exit, Terminal, outcome_answer};
use crate::apply::ApplyReport;
use crate::hermes::Home;
use crate::model::Reporter;
use crate::ops::{declared_profiles, migrate_profiles};
use crate::os::Environment;
use crate::profile::{Context, Profile, ProfileChoice};
use crate::spec::SpecFile;

/// The environment, the global flags and the terminal of this run of the program.
pub struct Session<'a> {
    pub env: Environment,
    pub choice: ProfileChoice,
    pub input_flags: InputFlags,
    pub terminal: &'a Terminal,
}

/// The answer of a command with `--all-profiles`.
#[derive(Serialize)]
struct ProfilesJson {
    /// Each profile's own answer, by its name.
    profiles: Map<String, Value>,
}

impl Session<'_> {
    /// Opens the profile that the global flags choose.
    pub fn context(&self) -> Result<Context<'_>> {
        self.open(&self.choice)
    }

    pub fn open(&self, choice: &ProfileChoice) -> Result<Context<'_>> {
        self.open_after(choice, |_| {})
    }

    /// `context`, for a command that is going to apply. The check of its site begins at once.
    pub fn context_for_apply(&self) -> Result<Context<'_>> {
        self.open_after(&self.choice, |it| {
            it.site_check.begin(it.profile.state.clone())
        })
    }

    fn open_after(
        &self,
        choice: &ProfileChoice,
        first: impl FnOnce(&Context),
    ) -> Result<Context<'_>> {
        let profile = Profile::open(&self.env, choice)?;
        let context = Context::new(profile, self.terminal);
        first(&context);
        migrate_profiles(&context);
        self.terminal.conceal(context.profile.known_secrets());
        Ok(context)
    }

    /// Runs an operation that applies something to the chosen profile, and tells how it ended.
    pub fn apply(&self, run: impl FnOnce(&Context) -> Result<ApplyReport>) -> Result<Answer> {
        let context = self.context()?;
        outcome_answer(self.terminal, &context, &run(&context)?)
    }

    /// Runs a command in each profile that `file` declares, with that profile's own file. `prepare` comes
    /// first. It may make the profile, or give an answer in place of the command's.
    pub fn in_declared_profiles(
        &self,
        context: &Context,
        file: &SpecFile,
        prepare: impl Fn(&str) -> Result<Option<Answer>>,
        run: impl Fn(&Context) -> Result<Answer>,
    ) -> Result<Vec<(String, Answer)>> {
        let mut answers = Vec::new();
        for (name, path) in declared_profiles(&context.profile, file)? {
            let choice = ProfileChoice {
                home: Some(context.profile.home.root.clone()),
                profile: Some(name.clone()),
                file: Some(path),
                ..self.choice.clone()
            };
            let result = prepare(&name)
                .and_then(|instead| instead.map_or_else(|| run(&self.open(&choice)?), Ok));
            let answer = result.unwrap_or_else(|error| {
                self.terminal
                    .refuse(&error.context(format!("profile {name}")))
            });
            answers.push((name, answer));
        }
        Ok(answers)
    }

    /// The answer for a declared profile that is still to be made.
    pub fn unless_profile_exists(
        &self,
        context: &Context,
        name: &str,
        exit: Exit,
    ) -> Option<Answer> {
        let is_new = !Home::named(&context.profile.home.root, name).dir.is_dir();
        let text = "`hermesctl apply` makes this profile, and applies its file.";
        is_new.then(|| Answer::new(exit, &serde_json::json!({ "pending": true }), text))
    }

    /// With `all`, runs the command for each profile that has a file, and ends as the worst of them
    /// did.
    pub fn for_profiles(
        &self,
        all: bool,
        run: impl Fn(&Context) -> Result<Answer>,
    ) -> Result<Answer> {
        let chosen = self.context()?;
        if !all {
            return run(&chosen);
        }
        let mut exit = Exit::Done;
        let mut profiles = Map::new();
        let mut texts = Vec::new();
        for home in chosen.profile.home.with_siblings() {
            let name = home.profile;
            let context = self.open(&ProfileChoice {
                home: Some(home.root),
                profile: Some(name.clone()),
                ..self.choice.clone()
            });
            if context
                .as_ref()
                .is_ok_and(|context| !context.profile.file_path.exists())
            {
                continue;
            }
            let result = context.and_then(|context| run(&context));
            let answer = result.unwrap_or_else(|error| {
                self.terminal
                    .refuse(&error.context(format!("profile {name}")))
            });
            exit = exit.worse_of(answer.exit);
            texts.push(format!(
                "[{}]\n{}",
                name.escape_debug(),
                answer.text.trim_end()
            ));
            profiles.insert(name, answer.json());
        }
        if profiles.is_empty() {
            texts.push("No profile has a hermesctl.toml.".into());
        }
        Ok(Answer::styled(
            exit,
            &ProfilesJson { profiles },
            texts.join("\n\n"),
        ))
    }
}
