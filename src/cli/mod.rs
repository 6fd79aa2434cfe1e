//! Arguments and output. What a command decides is in `ops`.
//!
//! `command_line` lists the commands, `commands` has the arguments of each, and `output` has what
//! they print.

mod command_line;
mod commands;
mod completion;
mod flags;
mod help;
mod hiding;
mod input_flags;
mod installer;
mod output;
#[cfg(unix)]
mod owner;
#[cfg(test)]
mod reference;
mod session;

use std::ffi::OsString;
use std::process::ExitCode;
use std::sync::Arc;

use clap::{ArgMatches, CommandFactory, FromArgMatches};

use self::command_line::Cli;
use self::hiding::{TAKES_INPUTS, hide_arguments};
use self::input_flags::InputFlags;
use self::output::{Exit, Terminal, show_diagnostics};
use self::session::Session;
use crate::os::{Environment, interrupt};

pub fn main() -> ExitCode {
    completion::answer_if_asked(Cli::command);
    let env = Environment::of_this_process();
    let mut arguments: Vec<OsString> = std::env::args_os().collect();
    let mut input_flags = InputFlags::default();
    if let Ok(env) = &env {
        hide_arguments(env, Cli::command);
        arguments = env.arguments.clone();
        input_flags = InputFlags::for_this_command_line(env);
    }
    let parsed = parse(&arguments, &input_flags);
    let matches = parsed.unwrap_or_else(|error| input_flags.exit_over(error, &arguments));
    let Cli { command, global } =
        Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    input_flags.read(&matches);

    let terminal = Arc::new(Terminal::new(global.quiet, global.verbose, global.json));
    let result = env.and_then(|env| {
        show_diagnostics(&terminal, &env);
        command.run(&Session {
            env,
            choice: global.choice,
            input_flags,
            terminal: &terminal,
        })
    });
    let answer = result.unwrap_or_else(|error| terminal.refuse(&error));
    terminal.answer(&answer);
    // An interrupt that came too late to matter does not make a success look like a failure.
    if interrupt::was_requested() && answer.exit != Exit::Done {
        return ExitCode::from(interrupt::EXIT_CODE);
    }
    ExitCode::from(answer.exit as u8)
}

/// Most command lines need neither the help nor a plugin's flags, and those take time to define.
fn parse(arguments: &[OsString], input_flags: &InputFlags) -> Result<ArgMatches, clap::Error> {
    let takes_inputs = |word: &OsString| TAKES_INPUTS.iter().any(|name| word == name);
    if !arguments.iter().any(takes_inputs)
        && let Ok(matches) = Cli::command().try_get_matches_from(arguments)
    {
        return Ok(matches);
    }
    let cli = installer::adapt(help::with_help(Cli::whole()), arguments);
    input_flags.add_to(cli).try_get_matches_from(arguments)
}
