//! Turns the inputs of the manifests named on the command line into flags of `install` and `try`.

use std::collections::BTreeMap;

use anyhow::{Context as _, Result};
use clap::error::{ContextKind, ErrorKind};
use clap::{Arg, ArgAction, ArgMatches, Command, CommandFactory, FromArgMatches};
use pep508_rs::Requirement;

use super::channel::ChannelFlags;
use super::labels::{declared_package, find_declared};
use super::terminal::Terminal;
use super::{Answer, Cli, Exit, Global};
use crate::apply::{Workspace, unknown_input};
use crate::model::{Secret, problem};
use crate::os::Environment;
use crate::release::BuiltRelease;
use crate::spec::manifest::template::as_text;
use crate::spec::manifest::{self, Input, InputType};
use crate::spec::{Declaration, Manifest, SpecFile, WheelName};
use crate::state::{Generation, WantedPlugin};

const COMMANDS: [&str; 2] = ["install", "try"];

#[derive(Default)]
pub struct InputFlags {
    /// By name, with the distribution that first declared each.
    inputs: BTreeMap<String, (String, Input)>,
    given: BTreeMap<String, Secret>,
    /// Why a channel's inputs are not known.
    unreachable: Option<anyhow::Error>,
}

impl InputFlags {
    /// The flags must be known before the line can be parsed, so every word is tried as a plugin.
    pub fn for_this_command_line(env: &Environment) -> Self {
        let words = env.words();
        let Some(start) = words.iter().position(|word| COMMANDS.contains(&word.as_str())) else {
            return Self::default();
        };
        let (terminal, mut flags, mut texts) = (Terminal::new(true, false, false), Self::default(), Vec::new());
        let workspace = lenient_workspace(env, &terminal);
        for (before, word) in words[start..].iter().zip(&words[start + 1..]) {
            let value_of = |flag: &str| {
                word.strip_prefix(flag)
                    .and_then(|rest| rest.strip_prefix('='))
                    .or(Some(word.as_str()).filter(|_| before == flag))
            };
            texts.push(match (value_of("--manifest"), value_of("--release")) {
                (Some(path), _) => Manifest::read_text(&env.absolute(path)).ok(),
                (_, Some(folder)) => BuiltRelease::read(&env.absolute(folder)).ok().and_then(|built| built.manifest()),
                _ => manifest_for(word, workspace.as_ref()),
            });
        }
        match ChannelFlags::among(&words[start..]).look(env, &terminal) {
            Ok(served) => {
                texts.push(served.and_then(|(package, carried)| {
                    carried.or_else(|| manifest_for(package.as_ref(), workspace.as_ref()))
                }))
            }
            Err(error) => flags.unreachable = Some(error),
        }
        for Manifest { package, inputs, .. } in texts.into_iter().flatten().flat_map(|text| Manifest::parse(&text, ""))
        {
            for (name, input) in inputs {
                flags.inputs.entry(name).or_insert((package.name.to_string(), input));
            }
        }
        flags
    }

    /// A flag that is unknown only because its channel was refused is no mistake of the user's.
    pub fn exit_over(&self, mut error: clap::Error, arguments: &[std::ffi::OsString]) -> ! {
        // Someone who meant `--api-key` must not be led to put a secret there.
        if error.get(ContextKind::SuggestedArg).is_some_and(|it| it.to_string() == "--public-key")
            && error.get(ContextKind::InvalidArg).is_some_and(|it| !it.to_string().starts_with("--pub"))
        {
            error.remove(ContextKind::SuggestedArg);
            error.remove(ContextKind::Usage);
        }
        let Some(cause) = self.unreachable.as_ref().filter(|_| error.kind() == ErrorKind::UnknownArgument) else {
            error.exit()
        };
        let terminal = Terminal::new(false, false, arguments.iter().any(|word| word == "--json"));
        terminal.answer(&Answer::refused(&terminal, cause));
        std::process::exit(Exit::Refused as i32)
    }

    pub fn add_to(&self, cli: Command) -> Command {
        if self.inputs.is_empty() {
            return cli;
        }
        let global: Vec<String> =
            cli.get_arguments().filter_map(Arg::get_long).chain(["help"]).map(str::to_owned).collect();
        let add_all = |command: Command| {
            self.inputs.iter().flat_map(|(name, (package, input))| arguments(name, package, input)).fold(
                command,
                |command, argument| {
                    // An input that is named like one of our own flags is still reached with --set.
                    let names = |arg: &Arg| {
                        arg.get_long_and_visible_aliases()
                            .unwrap_or_default()
                            .into_iter()
                            .map(str::to_owned)
                            .collect::<Vec<_>>()
                    };
                    let taken: Vec<String> = command.get_arguments().flat_map(names).chain(global.clone()).collect();
                    if names(&argument).iter().any(|name| taken.contains(name)) {
                        command
                    } else {
                        command.arg(argument)
                    }
                },
            )
        };
        COMMANDS.iter().fold(cli.clone(), |cli, name| cli.mut_subcommand(name, add_all))
    }

    pub fn read(&mut self, matches: &ArgMatches) {
        let Some((_, matches)) = matches.subcommand() else { return };
        for name in self.inputs.keys() {
            let value = |id: String| matches.try_get_one::<String>(&id).ok().flatten();
            let found = value(format!("not {name}")).or(value(format!("input {name}")));
            self.given.extend(found.map(|value| (name.clone(), Secret::new(value))));
        }
    }

    pub fn is_folder_variable(&self, name: &str) -> bool {
        self.inputs
            .values()
            .any(|(_, input)| input.kind == InputType::Folder && input.variable.as_deref() == Some(name))
    }

    pub fn turns_verifying_off(&self, env: &Environment) -> bool {
        self.inputs.iter().filter(|(_, (_, input))| input.verifies).any(|(name, (_, input))| {
            let text = self.given.get(name).map(Secret::expose).or_else(|| env.get(input.variable.as_ref()?));
            text.is_some_and(|text| input.kind.parse(text).is_ok_and(|value| value == false))
        })
    }

    /// The edits to the file for all that was given by flag, `--set` or variable. Secrets go only into `given`.
    pub fn declarations(
        &self,
        plugins: &BTreeMap<String, WantedPlugin>,
        settings: &[String],
        workspace: &Workspace,
        file: &SpecFile,
        given: &mut BTreeMap<String, Secret>,
    ) -> Result<Vec<Declaration>> {
        let env = &workspace.env;
        let malformed = || problem("--set needs INPUT=VALUE", "for example `--set folder=notes`");
        let settings =
            settings.iter().map(|it| it.split_once('=').ok_or_else(malformed)).collect::<Result<BTreeMap<_, _>>>()?;
        let (mut unused, mut known, mut declarations) = (settings.clone(), BTreeMap::new(), Vec::new());
        for (label, wanted) in plugins {
            let plugin = &file.spec.plugins[label];
            let manifest = wanted.manifest.as_ref().map(|text| Manifest::parse(text, label)).transpose()?;
            let mut declaration = Declaration { label: label.clone(), ..Declaration::default() };
            for (name, input) in
                manifest.into_iter().flat_map(|manifest| manifest.inputs).filter(|(_, input)| !input.verifies)
            {
                let keys = [format!("{label}.{name}"), name.clone()];
                unused.retain(|key, _| !keys.iter().any(|it| it == key));
                let explicit = keys
                    .iter()
                    .find_map(|key| settings.get(key.as_str()).copied())
                    .or(self.given.get(&name).map(Secret::expose));
                // A variable does not displace the file's own way to a secret, and folders have their own order.
                let yields = input.kind == InputType::Folder || (input.secret && plugin.inputs.contains_key(&name));
                if let Some(text) = explicit.or_else(|| env.get(input.variable.as_ref().filter(|_| !yields)?)) {
                    let stored = if input.kind.is_path(text) {
                        env.absolute(text).display().to_string()
                    } else {
                        text.to_owned()
                    };
                    let value = (!input.secret && !text.is_empty()).then(|| input.kind.parse(&stored)).transpose();
                    declaration.inputs.push((
                        name.clone(),
                        value.with_context(|| format!("the input `{name}` of {label} cannot be used"))?,
                    ));
                    given.insert(keys[0].clone(), Secret::new(text));
                }
                known.insert(name, input);
            }
            declarations.push(declaration);
        }
        let labels = plugins.keys().cloned().collect::<Vec<_>>().join(" or ");
        unused.keys().next().map_or(Ok(declarations), |name| Err(unknown_input(&labels, name, &known)))
    }
}

fn arguments(name: &str, package: &str, input: &Input) -> Vec<Arg> {
    let mut help = input.help.clone();
    let default = input
        .default
        .as_ref()
        .map(|it| as_text(it).replace("{user-home}", "~").replace("{hermes-bin}", "beside hermes"));
    let choices = Some(input.choices.join(", ")).filter(|choices| !choices.is_empty());
    for (what, value) in [("choices", choices), ("default", default), ("env", input.variable.clone())] {
        help.extend(value.map(|value| format!(" [{what}: {value}]")));
    }
    let flag = |id: &str, prefix: &str| {
        let argument = Arg::new(format!("{id} {name}"))
            .long(format!("{prefix}{name}"))
            .help_heading(format!("Inputs of {package}"));
        argument.visible_aliases(input.flag.iter().map(|flag| format!("{prefix}{flag}")))
    };
    if input.kind != InputType::Boolean {
        return vec![flag("input", "").value_name(if input.secret { "SECRET" } else { "VALUE" }).help(help)];
    }
    let switch = |argument: Arg, value| argument.action(ArgAction::Set).num_args(0).default_missing_value(value);
    vec![
        switch(flag("input", ""), "true").help(help),
        switch(flag("not", "no-"), "false").help(format!("The opposite of --{name}")),
    ]
}

/// The manifest of a label, a distribution or a wheel: the one in the file, the one in use, or the built-in one.
pub fn manifest_for(word: &str, workspace: Option<&Workspace>) -> Option<String> {
    let wheel = word.split(['#', '?']).next()?.rsplit(['/', '\\']).next().and_then(|name| WheelName::parse(name).ok());
    let name = wheel.map(|wheel| wheel.package).or_else(|| Some(word.parse::<Requirement>().ok()?.name))?;
    let declared = |workspace: &Workspace| {
        let file = workspace.file().ok()?;
        let label = [word, name.as_ref()].into_iter().find_map(|name| find_declared(name, workspace, &file).ok())?;
        let in_use = || Generation::current(&workspace.state).ok()?.origin.wanted.plugins.remove(&label)?.manifest;
        let built_in = || Some(manifest::built_in_for(&declared_package(&label, workspace, &file)?)?.1.to_owned());
        file.spec.plugins[&label].own_manifest(&file, &workspace.env).ok()?.or_else(in_use).or_else(built_in)
    };
    let built_in =
        || manifest::built_in(name.as_ref()).or_else(|| Some(manifest::built_in_for(&name)?.1)).map(str::to_owned);
    workspace.and_then(declared).or_else(built_in)
}

/// The one that the command will use, as far as a lenient first parse can tell.
fn lenient_workspace<'a>(env: &Environment, terminal: &'a Terminal) -> Option<Workspace<'a>> {
    let lenient = Cli::command().ignore_errors(true).disable_help_flag(true).try_get_matches_from(&env.arguments).ok();
    let choices = lenient.and_then(|matches| Global::from_arg_matches(&matches).ok()).map(Global::choices);
    Workspace::open(env, &choices.unwrap_or_default(), terminal).ok()
}
