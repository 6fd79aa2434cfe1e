//! Completion in shells. A short script has the shell ask this program, which knows the plugins'
//! names. It never uses the network.

use anyhow::{Context as _, Result};
use clap_complete::env::Shells;
use clap_complete::{CompleteEnv, CompletionCandidate, Shell};

use crate::model::Silent;
use crate::ops::search_plugins;
use crate::os::Environment;
use crate::package::Freshness;
use crate::profile::{Context, Profile, ProfileChoice};

const PROGRAM: &str = "hermesctl";
/// The script sets it to the shell's name.
const VARIABLE: &str = "HERMESCTL_COMPLETE";

/// Ends the process, if a shell has started it to complete a word.
pub fn answer_if_asked(command: fn() -> clap::Command) {
    CompleteEnv::with_factory(command).var(VARIABLE).complete();
}

pub fn script(shell: Shell, env: &Environment) -> Result<String> {
    let shells = Shells::builtins();
    let completer = shells.completer(&shell.to_string());
    let completer = completer.with_context(|| format!("there is no completion for {shell}"))?;
    let mut script = Vec::new();
    // The name outlasts an upgrade that moves the program.
    let program = match env.which(PROGRAM) {
        Some(_) => PROGRAM.into(),
        None => env.own_program().to_string_lossy(),
    };
    completer.write_registration(VARIABLE, PROGRAM, PROGRAM, &program, &mut script)?;
    // People's aliases are completed by the function's name, as in `complete -F _hermesctl hc`.
    Ok(String::from_utf8(script)?.replace("_clap_complete_hermesctl", "_hermesctl"))
}

pub fn declared_plugins() -> Vec<CompletionCandidate> {
    candidates(|context| {
        let labels = context.profile.file()?.spec.plugins.into_keys();
        Ok(labels.map(|label| label.to_string()).collect())
    })
}

pub fn declared_parts() -> Vec<CompletionCandidate> {
    candidates(|context| {
        let parts = crate::kinds::declared_parts(&context.profile.file()?)?.into_iter();
        let named = parts
            .filter(|it| !["config", "env", "supervisor", "hermes"].contains(&it.kind.as_str()));
        Ok(named.map(|it| it.name.to_string()).collect())
    })
}

/// bash breaks a word at its colon, so the catalog's names are offered bare too.
pub fn available_plugins() -> Vec<CompletionCandidate> {
    candidates(|context| {
        let offers = search_plugins(context, &[], Freshness::Local)?.offers;
        let names = offers
            .iter()
            .flat_map(|it| [it.name.clone(), it.argument()]);
        Ok(names.collect())
    })
}

pub fn known_plugins() -> Vec<CompletionCandidate> {
    let mut all = declared_plugins();
    all.extend(available_plugins());
    all
}

/// A shell has no place for an error, so one means no names. A label that a shell would have to
/// quote is left out.
fn candidates(names: impl Fn(&Context) -> Result<Vec<String>>) -> Vec<CompletionCandidate> {
    let found = Environment::of_this_process()
        .and_then(|env| Profile::open(&env, &ProfileChoice::default()))
        .and_then(|profile| names(&Context::new(profile, &Silent)));
    let mut names = found.unwrap_or_default();
    names.retain(|name| {
        name.chars()
            .all(|c| c.is_alphanumeric() || "-_.:".contains(c))
    });
    names.dedup();
    names.into_iter().map(CompletionCandidate::new).collect()
}
