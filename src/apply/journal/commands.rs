//! The step that runs a manifest's command, or takes its effect back.

use std::path::PathBuf;

use anyhow::{Context as _, Result};
use serde::{Deserialize, Serialize};

use crate::health::invoke;
use crate::model::Hint;
use crate::os::files;
use crate::profile::{Context, Profile};
use crate::spec::Invocation;

#[derive(Clone, Serialize, Deserialize)]
pub struct Run {
    pub name: String,
    pub python: PathBuf,
    pub site: PathBuf,
    pub action: Box<StepCommand>,
    pub undo: Option<Box<StepCommand>>,
    pub hint: Option<String>,
    #[serde(default)]
    pub may_fail: bool,
}

/// What a `Run` does, or what takes it back.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum StepCommand {
    Invoke(Invocation),
    /// Deletes a file, and its folder if that is then empty.
    Delete(PathBuf),
}

impl Run {
    pub fn run(&self, context: &Context) -> Result<()> {
        let name = &self.name;
        let hint = self.hint.as_deref();
        match self.carry_out(&self.action, &context.profile) {
            Err(error) if self.may_fail => {
                context.report.warn(&format!("could not {name}: {error:#}"))
            }
            result => result
                .with_context(|| format!("cannot {name}"))
                .hint(hint.unwrap_or("remove the cause and try again"))?,
        }
        Ok(())
    }

    /// A plugin's own undo must not be able to block the way back for good.
    pub fn undo(&self, context: &Context) -> Result<()> {
        if let Some(undo) = &self.undo
            && let Err(error) = self.carry_out(undo, &context.profile)
        {
            let what = format!("could not undo the step to {}: {error:#}", self.name);
            context.report.warn(&what);
        }
        Ok(())
    }

    fn carry_out(&self, action: &StepCommand, Profile { env, home, .. }: &Profile) -> Result<()> {
        match action {
            StepCommand::Invoke(command) => invoke(command, env, home, &self.python, &self.site),
            StepCommand::Delete(path) => {
                files::remove(path)?;
                let _ = path.parent().map(std::fs::remove_dir);
                Ok(())
            }
        }
    }
}
