//! `hermesctl release`.

mod build;
mod inspect;
mod moving;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, Subcommand};
use serde_json::json;

use super::{Answer, Session};
use crate::model::{Reporter, Secret, problem};
use crate::release::{KEY_VARIABLE, PASSWORD_VARIABLE, ReleaseFile, SigningKey, scaffold};
use crate::spec::PublicKey;

#[derive(Args)]
pub struct ReleaseArgs {
    #[command(subcommand)]
    command: Command,
    /// The release settings [default: release.toml, if there is one]
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// A key to trust besides those in release.toml: its text, or its .pub file
    #[arg(long = "public-key", global = true, value_name = "KEY")]
    public_keys: Vec<String>,
}

#[derive(Subcommand)]
enum Command {
    /// Write release.toml and four GitHub workflows
    Init {
        /// The repository
        #[arg(default_value = ".", value_name = "DIR")]
        folder: PathBuf,
        /// Replace workflows that are already there
        #[arg(long)]
        force: bool,
    },
    /// Make a signing key, in minisign's format
    Keygen {
        /// The secret key's file. The public key goes to KEY.pub
        #[arg(long, value_name = "KEY")]
        out: PathBuf,
        /// Protect it with a password, from the terminal or from HERMESCTL_KEY_PASSWORD
        #[arg(long)]
        password: bool,
    },
    /// Turn a wheel and native binaries into the files of a release
    Build(build::BuildArgs),
    /// Upload a build, sign it, and point its channel at it
    Publish(moving::PublishArgs),
    /// Copy a version's very bytes to another store, and point its channel there at it
    Promote(moving::PromoteArgs),
    /// Point a channel at the release before, or at a named version
    Rollback(moving::ChannelRollbackArgs),
    /// Show where a store's channels point, and its versions
    Status(inspect::StoreArgs),
    /// Check every signature and byte that a store's clients would fetch
    Verify(inspect::VerifyArgs),
}

/// The settings, and the keys that they and the flags trust.
struct Project<'a> {
    session: &'a Session<'a>,
    file: ReleaseFile,
    keys: Vec<PublicKey>,
    /// Whether the file says which keys clients have.
    lists_keys: bool,
}

impl ReleaseArgs {
    pub fn run(&self, session: &Session) -> Result<Answer> {
        let env = &session.env;
        let (file, given) = (
            ReleaseFile::find(env, self.config.as_deref())?,
            PublicKey::parse_all(&self.public_keys, env, &env.working_dir)?,
        );
        let mut keys = file.keys(env)?;
        let lists_keys = !keys.is_empty();
        given.into_iter().for_each(|key| keys.extend((!keys.contains(&key)).then_some(key)));
        let project = Project { session, file, keys, lists_keys };
        match &self.command {
            Command::Init { folder, force } => init(&project, folder, *force),
            Command::Keygen { out, password } => keygen(session, out, *password),
            Command::Build(command) => command.run(&project),
            Command::Publish(command) => command.run(&project),
            Command::Promote(command) => command.run(&project),
            Command::Rollback(command) => command.run(&project),
            Command::Status(command) => command.status(&project),
            Command::Verify(command) => command.run(&project),
        }
    }
}

fn init(project: &Project, folder: &std::path::Path, force: bool) -> Result<Answer> {
    let files = scaffold(&project.session.env.absolute(folder), &project.keys, force)?;
    let lines = files
        .iter()
        .map(|(name, is_new)| if *is_new { format!("  + {name}\n") } else { format!("  = {name} (kept)\n") });
    let next = "Next: fill in release.toml. Its comments list the environments and secrets that the workflows need.";
    let [written, kept] =
        [true, false].map(|new| files.iter().filter(|it| it.1 == new).map(|it| &it.0).collect::<Vec<_>>());
    Ok(Answer::done(json!({ "written": written, "kept": kept }), lines.collect::<String>() + next))
}

fn keygen(session: &Session, out: &std::path::Path, has_password: bool) -> Result<Answer> {
    let ask = || {
        let first = session.terminal.ask_secret("Password: ").filter(|it| !it.expose().is_empty())?;
        session.terminal.ask_secret("The same again: ").filter(|second| *second == first)
    };
    let none = || {
        problem(
            "no password was given, or the two differ",
            format!("type it twice on a terminal, or set {PASSWORD_VARIABLE}"),
        )
    };
    let password =
        has_password.then(|| session.env.get(PASSWORD_VARIABLE).map(Secret::new).or_else(ask).ok_or_else(none));
    let path = session.env.absolute(out);
    let (key, public_path) = SigningKey::create(&path, password.transpose()?)?;
    session.terminal.say(&format!(
        "Wrote {0} and {0}.pub. Keep the first out of your repository; CI takes its text in {KEY_VARIABLE}.\nThe public key is:",
        out.display()
    ));
    let paths = [path, public_path].map(|path| path.to_string_lossy().into_owned());
    Ok(Answer::done(
        json!({ "public": key.to_string(), "secret_file": paths[0], "public_file": paths[1] }),
        key.to_string(),
    ))
}
