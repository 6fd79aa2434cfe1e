//! Turns the inputs of the manifests named on the command line into flags of `install` and `try`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use clap::error::{ContextKind, ErrorKind};
use clap::{Arg, ArgAction, ArgMatches, Command};

use super::hiding::TAKES_INPUTS;
use super::output::{Exit, Terminal};
use crate::model::{Secret, Silent};
use crate::ops::{ChannelChoice, manifest_for};
use crate::os::Environment;
use crate::profile::{Profile, ProfileChoice};
use crate::release::BuiltRelease;
use crate::spec::{Input, InputType, Manifest, as_text};

/// An input could have one of these names before we did, and keeps it. Our flag is then
/// `--plugin-NAME`.
const YIELDING_FLAGS: [&str; 6] = [
    "with",
    "extra",
    "build",
    "allow",
    "allow-recalled",
    "allow-dangerous",
];

/// The flags that plugins add to the command line, and the values that were given for them.
#[derive(Default)]
pub struct InputFlags {
    /// By name, with the distribution that first declared each.
    inputs: BTreeMap<String, (String, Input)>,
    pub given: BTreeMap<String, Secret>,
    /// Why a channel's inputs are not known.
    unreachable: Option<anyhow::Error>,
}

impl InputFlags {
    /// The flags must be known before the line can be parsed, so every word is tried as a plugin.
    pub fn for_this_command_line(env: &Environment) -> Self {
        let mut flags = Self::default();
        let words = env.words();
        let Some(start) = words
            .iter()
            .position(|word| TAKES_INPUTS.contains(&word.as_str()))
        else {
            return flags;
        };
        let profile = profile_among(env, &words);
        let words = &words[start + 1..];

        let mut texts: Vec<String> = words
            .iter()
            .filter_map(|word| manifest_for(word, profile.as_ref()))
            .collect();
        for path in values_of(&["--manifest"], words) {
            texts.extend(Manifest::read_text(&env.absolute(path)).ok());
        }
        for folder in values_of(&["--release"], words) {
            texts.extend(
                BuiltRelease::read(&env.absolute(folder))
                    .ok()
                    .and_then(|built| built.manifest()),
            );
        }
        let is_offline = words.iter().any(|word| word == "--offline");
        match channel_among(words).offer(env, is_offline, &Silent) {
            Ok(Some(offer)) => texts.extend(
                offer
                    .manifest
                    .or_else(|| manifest_for(offer.package.as_str(), profile.as_ref())),
            ),
            Ok(None) => {}
            Err(error) => flags.unreachable = Some(error),
        }
        for Manifest {
            package, inputs, ..
        } in texts.iter().flat_map(|text| Manifest::parse(text, ""))
        {
            for (name, input) in inputs {
                flags
                    .inputs
                    .entry(name)
                    .or_insert((package.name.to_string(), input));
            }
        }
        flags
    }

    /// A flag that is unknown only because its channel was refused is no mistake of the user's.
    pub fn exit_over(&self, mut error: clap::Error, arguments: &[std::ffi::OsString]) -> ! {
        // Someone who meant `--api-key` must not be led to put a secret there.
        if error
            .get(ContextKind::SuggestedArg)
            .is_some_and(|suggested| suggested.to_string() == "--public-key")
            && error
                .get(ContextKind::InvalidArg)
                .is_some_and(|invalid| !invalid.to_string().starts_with("--pub"))
        {
            error.remove(ContextKind::SuggestedArg);
            error.remove(ContextKind::Usage);
        }
        let (Some(cause), ErrorKind::UnknownArgument) = (&self.unreachable, error.kind()) else {
            error.exit()
        };
        let terminal = Terminal::new(false, false, arguments.iter().any(|word| word == "--json"));
        terminal.answer(&terminal.refuse(cause));
        std::process::exit(Exit::Refused as i32)
    }

    pub fn add_to(&self, mut cli: Command) -> Command {
        if self.inputs.is_empty() {
            return cli;
        }
        let mut global: Vec<String> = cli.get_arguments().flat_map(long_names).collect();
        global.push("help".into());
        for name in TAKES_INPUTS {
            cli = cli.mut_subcommand(name, |command| self.add_to_command(command, &global));
        }
        cli
    }

    /// An input that is named like one of our own flags gets no flag, and is still reached with
    /// `--set`.
    fn add_to_command(&self, mut command: Command, global: &[String]) -> Command {
        for argument in self
            .inputs
            .iter()
            .flat_map(|(name, (package, input))| arguments(name, package, input))
        {
            let wanted = long_names(&argument);
            command = command.mut_args(|ours| match ours.get_long().map(str::to_owned) {
                Some(name) if YIELDING_FLAGS.contains(&name.as_str()) && wanted.contains(&name) => {
                    ours.long(format!("plugin-{name}"))
                }
                _ => ours,
            });
            let taken: Vec<String> = command.get_arguments().flat_map(long_names).collect();
            if !wanted
                .iter()
                .any(|name| taken.contains(name) || global.contains(name))
            {
                command = command.arg(argument);
            }
        }
        command
    }

    /// The variables through which the plugins are told their folders.
    pub fn folder_variables(&self) -> Vec<String> {
        let folders = self
            .inputs
            .values()
            .filter(|(_, input)| input.kind == InputType::Folder);
        folders
            .filter_map(|(_, input)| input.variable.clone())
            .collect()
    }

    pub fn read(&mut self, matches: &ArgMatches) {
        let Some((_, matches)) = matches.subcommand() else {
            return;
        };
        for name in self.inputs.keys() {
            let value = |id: String| matches.try_get_one::<String>(&id).ok().flatten();
            let found = value(format!("not {name}")).or(value(format!("input {name}")));
            self.given
                .extend(found.map(|value| (name.clone(), Secret::new(value))));
        }
    }

    pub fn turns_verifying_off(&self, env: &Environment) -> bool {
        self.inputs
            .iter()
            .filter(|(_, (_, input))| input.verifies)
            .any(|(name, (_, input))| {
                let text = self
                    .given
                    .get(name)
                    .map(Secret::expose)
                    .or_else(|| env.get(input.variable.as_ref()?));
                text.is_some_and(|text| input.kind.parse(text).is_ok_and(|value| value == false))
            })
    }
}

fn arguments(name: &str, package: &str, input: &Input) -> Vec<Arg> {
    let mut help = input.help.clone();
    let default = input.default.as_ref().map(|default| {
        as_text(default)
            .replace("{user-home}", "~")
            .replace("{hermes-bin}", "beside hermes")
    });
    let choices = Some(input.choices.join(", ")).filter(|choices| !choices.is_empty());
    for (what, value) in [
        ("choices", choices),
        ("default", default),
        ("env", input.variable.clone()),
    ] {
        help.extend(value.map(|value| format!(" [{what}: {value}]")));
    }
    let flag = |id: &str, prefix: &str| {
        let argument = Arg::new(format!("{id} {name}"))
            .long(format!("{prefix}{name}"))
            .help_heading(format!("Inputs of {package}"));
        argument.visible_aliases(input.flag.iter().map(|flag| format!("{prefix}{flag}")))
    };
    if input.kind != InputType::Boolean {
        return vec![
            flag("input", "")
                .value_name(if input.secret { "SECRET" } else { "VALUE" })
                .help(help),
        ];
    }
    let switch = |argument: Arg, value| {
        argument
            .action(ArgAction::Set)
            .num_args(0)
            .default_missing_value(value)
    };
    vec![
        switch(flag("input", ""), "true").help(help),
        switch(flag("not", "no-"), "false").help(format!("The opposite of --{name}")),
    ]
}

fn long_names(argument: &Arg) -> Vec<String> {
    let names = argument.get_long_and_visible_aliases().unwrap_or_default();
    names.into_iter().map(str::to_owned).collect()
}

/// The profile that the command will use, as far as it can be told from a command line that has not
/// been parsed.
fn profile_among(env: &Environment, words: &[String]) -> Option<Profile> {
    let choice = ProfileChoice {
        launcher: None,
        home: values_of(&["--hermes-home"], words)
            .pop()
            .map(PathBuf::from),
        profile: values_of(&["--hermes-profile", "-p"], words).pop(),
        file: values_of(&["--file", "-f"], words).pop().map(PathBuf::from),
    };
    Profile::open(env, &choice).ok()
}

/// The channel, as far as it can be told from a command line that has not been parsed.
fn channel_among(words: &[String]) -> ChannelChoice {
    ChannelChoice {
        address: values_of(&["--channel", "--oss-base-url"], words).pop(),
        track: values_of(&["--track"], words).pop(),
        public_keys: values_of(&["--public-key"], words),
        ..ChannelChoice::default()
    }
}

/// The values of a flag with one of these names, whether written as `--flag value` or as
/// `--flag=value`.
fn values_of(names: &[&str], words: &[String]) -> Vec<String> {
    let mut values = Vec::new();
    for (index, word) in words.iter().enumerate() {
        match word.split_once('=') {
            Some((name, value)) if names.contains(&name) => values.push(value.to_owned()),
            _ if names.contains(&word.as_str()) => values.extend(words.get(index + 1).cloned()),
            _ => {}
        }
    }
    values
}
