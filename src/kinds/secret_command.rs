//! Values that a program prints, such as a secret manager's.

use std::io::IsTerminal;

use anyhow::{Context as _, Result, bail};

use crate::edit::text;
use crate::model::Secret;
use crate::os::{Environment, command, signals};
use crate::spec::{SpecFile, ValueCommand};

pub fn run(source: &ValueCommand, env: &Environment, file: &SpecFile) -> Result<Secret> {
    let (name, arguments) = source
        .command
        .split_first()
        .context("the command is empty")?;
    let mut program = env.command(env.find_program(name, &file.folder)?);
    program.args(arguments).current_dir(&file.folder);
    // Only the terminal's own group may prompt there. A group of its own lets us end all that it
    // has started.
    if !std::io::stderr().is_terminal() {
        signals::own_group(&mut program);
    }
    let ran = command::run(&mut program, source.timeout.0)?;

    // Its standard output may hold part of the secret, and so is never shown.
    let said = command::last_lines(&ran.stderr, 2);
    let said = if said.is_empty() {
        said
    } else {
        format!(": {said}")
    };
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
