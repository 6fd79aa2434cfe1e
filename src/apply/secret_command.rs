//! Values that a program prints, such as a secret manager's.

use std::io::IsTerminal;

use anyhow::{Context as _, Result, bail};

use super::wanted::SpecReader;
use crate::edit::text;
use crate::model::{Hint, Secret, Sha256};
use crate::os::{command, interrupt, signals};
use crate::spec::ValueCommand;
use crate::state::Provided;

/// Stands for a value that nobody has fetched yet, where it only matters that it is new.
const NOT_FETCHED: &str = "not fetched yet";

impl SpecReader<'_> {
    /// A secret manager may ask for a fingerprint or a password. So one that has answered is asked again only by a
    /// person's own command.
    pub(super) fn printed_by(&mut self, source: &ValueCommand, earlier: Option<&Provided>) -> Result<Provided> {
        let command = Some(Sha256::of_json(&source.command));
        let last_good = earlier.filter(|earlier| earlier.command == command);
        let printed = match last_good {
            Some(last_good) if self.request.is_automatic => return Ok(last_good.clone()),
            None if self.request.only_looks => Ok(Secret::new(NOT_FETCHED)),
            _ => self.run(source),
        };
        interrupt::check()?;
        match (printed, last_good) {
            (Ok(secret), _) => {
                Ok(Provided { value: self.vault.seal(&secret)?, variable: None, is_kept: false, command })
            }
            (Err(error), Some(last_good)) => {
                self.workspace.report.warn(&format!("{error:#}\n  the last good value stays in force"));
                Ok(last_good.clone())
            }
            (Err(error), None) => Err(error).hint("check that the command prints the value when you run it yourself"),
        }
    }

    fn run(&self, source: &ValueCommand) -> Result<Secret> {
        let env = &self.workspace.env;
        let (name, arguments) = source.command.split_first().context("the command is empty")?;
        let program = match name.contains(['/', '\\']) {
            true => self.file.resolve(env, name),
            false => env.which(name).with_context(|| format!("there is no program `{name}`"))?,
        };
        let mut program = env.command(program);
        program.args(arguments).current_dir(&self.file.folder);
        // Only the terminal's own group may prompt there. A group of its own lets us end all that it has started.
        if !std::io::stderr().is_terminal() {
            signals::own_group(&mut program);
        }
        let ran = command::run(&mut program, source.timeout.0)?;

        // Its standard output may hold part of the secret, and so is never shown.
        let said = command::last_lines(&ran.stderr, 2);
        let said = if said.is_empty() { said } else { format!(": {said}") };
        let value = text::without_bom(&ran.stdout).trim_end_matches(['\r', '\n']);
        match ran.status {
            None => bail!("`{name}` did not finish in {}{said}", source.timeout),
            Some(status) if !status.success() => bail!("`{name}` ended with {status}{said}"),
            _ if value.is_empty() => bail!("`{name}` printed nothing{said}"),
            _ if value.contains(['\0', char::REPLACEMENT_CHARACTER]) => {
                bail!("`{name}` printed something that is not text")
            }
            _ => Ok(Secret::new(value)),
        }
    }
}
