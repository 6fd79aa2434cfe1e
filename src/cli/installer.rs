//! `install` as a publisher's installer runs it, with a channel in front of the user's own flags.

use std::ffi::OsString;

use clap::Command;
use clap::builder::Resettable;

const ABOUT: &str = "Install this plugin, or update it.

It registers a supervisor that starts with your machine and keeps Hermes's gateway running. That \
also installs each new release of the plugin by itself, unless you add --no-follow. \
`hermesctl uninstall` takes all of it back.";

/// Its help then lists only the flags that it takes.
pub fn adapt(cli: Command, arguments: &[OsString]) -> Command {
    if !arguments.iter().any(|word| word == "--installer") {
        return cli;
    }
    cli.mut_subcommand("install", |install| {
        install
            .about(ABOUT)
            .after_help(Resettable::Reset)
            .mut_args(|flag| match flag.get_id().as_str() {
                "channel" => flag.conflicts_with(Resettable::Reset),
                "package" => {
                    flag.help("Install this wheel or requirement, and not the channel's release")
                }
                "sha256" => flag
                    .requires("package")
                    .help("The hash of the wheel in --package"),
                "plugins" | "rev" | "subdirectory" => flag.hide(true),
                _ => flag,
            })
    })
}
