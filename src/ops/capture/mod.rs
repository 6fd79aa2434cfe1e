//! `capture` and `init`: write what a home has into `hermesctl.toml` and its sources.
//!
//! A declared part is captured only if the home differs from the generation in place. So an edit to the file that
//! is not applied yet is never undone.

mod archives;
mod draft;
mod jobs;
mod leaks;
mod lived;
mod plugins;
mod settings;

use std::path::Path;

use anyhow::Result;
use serde_json::json;

pub use self::draft::Draft;

use self::lived::Lived;
use super::pin::as_installed;
use crate::apply::Transaction;
use crate::hermes::{DEFAULT_PROFILE, Host, Inventory, shared};
use crate::model::problem;
use crate::os::files;
use crate::profile::{Context, Profile, ProfileChoice};
use crate::spec::{HermesSpec, SpecFile};
use crate::state::{Generation, Ledger};

const HEAD: &str = "\
# This agent, as one file. `hermesctl plan` shows what applying it would do, and `hermesctl apply --takeover`
# does it: plugins that are there now are moved aside, and can be moved back.
# On another machine, `hermesctl init --from THIS_FOLDER` rebuilds the agent.
schema = 1
";

/// What `capture` would write. With `names`, it takes only those parts or kinds.
pub fn draft_capture(context: &Context, names: &[String]) -> Result<Draft> {
    draft_for(
        context,
        &context.find_host()?,
        &context.profile.file()?,
        names,
    )
}

fn draft_for(context: &Context, host: &Host, file: &SpecFile, names: &[String]) -> Result<Draft> {
    let profile = &context.profile;
    let lived = Lived {
        context,
        host,
        file,
        current: Generation::current(&profile.state)?,
        ledger: Ledger::load(&profile.state)?,
        shipped: Inventory::of(&profile.env, host, &profile.home)?,
    };
    let mut draft = Draft::new(profile, file, names);
    let plugin_names = plugins::capture(&lived, &mut draft)?;
    settings::capture_config(&lived, &plugin_names, &mut draft)?;
    settings::capture_env(&lived, &mut draft)?;
    archives::capture(&lived, &mut draft)?;
    jobs::capture(&lived, &mut draft)?;
    Ok(draft)
}

/// `init`. The default profile's file takes in the other profiles, each as a file of its own.
pub fn write_first_file(context: &Context) -> Result<(SpecFile, Vec<String>)> {
    let profile = &context.profile;
    let host = context.find_host()?;
    ensure_no_file(profile)?;
    ensure_unmanaged(profile)?;
    let mut draft = first_draft(context, &host, &profile.file_path)?;
    let own = as_installed(&profile.env, &host, &HermesSpec::default());
    let keys = [
        ("version", json!(own.version)),
        ("package", json!(own.package)),
        ("git", json!(own.git)),
        ("rev", json!(own.rev)),
        ("extras", json!(own.extras)),
    ];
    for (key, value) in keys
        .iter()
        .filter(|(_, it)| own.has_pin() && !it.is_null() && *it != json!([]))
    {
        draft.set(&["hermes", "fallback", key], Some(value))?;
    }
    let mut others = Vec::new();
    for home in profile
        .home
        .with_siblings()
        .iter()
        .skip(1)
        .filter(|_| profile.home.profile == DEFAULT_PROFILE)
    {
        let other = Context::new(
            Profile::open(&profile.env, &ProfileChoice::of(home))?,
            context.report,
        );
        if other.profile.file_path.exists() {
            draft.note(format!(
                "the profile {} has a hermesctl.toml of its own",
                home.profile
            ));
        } else if !shared::is_deleted(home) {
            let path = draft.free_source(&format!("profiles/{}.toml", home.profile));
            draft.set(
                &["profiles", &home.profile, "file"],
                Some(&json!(draft.name_of(&path))),
            )?;
            others.push((first_draft(&other, &host, &path)?, other));
        }
    }
    let mut notes = Vec::new();
    for (draft, context) in others
        .iter()
        .map(|(draft, it)| (draft, it))
        .chain([(&draft, context)])
    {
        write_capture(context, draft)?;
        notes.extend(draft.notes.iter().cloned());
    }
    Ok((profile.file()?, notes))
}

fn first_draft(context: &Context, host: &Host, path: &Path) -> Result<Draft> {
    let file = SpecFile::with_text(path, None)?.edited(|_| Ok(HEAD.into()))?;
    draft_for(context, host, &file, &[])
}

/// A capture passes over what is managed, so a first file would lack it.
fn ensure_unmanaged(profile: &Profile) -> Result<()> {
    let current = Generation::current(&profile.state)?;
    if current.origin.wanted.fingerprints().is_empty() {
        return Ok(());
    }
    let in_use = Profile::open(&profile.env, &ProfileChoice::of(&profile.home))?.file_path;
    let name = profile.env.show(&in_use);
    Err(problem(
        format!("this agent is managed already, by {name}"),
        if in_use.exists() {
            "`hermesctl capture` brings that file up to date; to move the agent, copy it with its lock and its sources, or run `hermesctl bundle`"
        } else {
            "put that file back; or run `hermesctl uninstall`, and start anew"
        },
    ))
}

pub fn ensure_no_file(profile: &Profile) -> Result<()> {
    if profile.file_path.symlink_metadata().is_err() {
        return Ok(());
    }
    Err(problem(
        format!("{} already exists", profile.env.show(&profile.file_path)),
        "`hermesctl capture` adds to it what the home has gained",
    ))
}

/// The file comes last, so that it never names a source that is not there.
pub fn write_capture(context: &Context, draft: &Draft) -> Result<()> {
    let transaction = Transaction::begin(context)?;
    let mut file = draft.file()?;
    if SpecFile::read(&file.path)?.text != file.saved {
        return Err(problem(
            format!(
                "{} changed while hermesctl was at work",
                file.path.display()
            ),
            "run the command again",
        ));
    }
    if files::is_missing(&file.folder) {
        files::create_private_dir(&file.folder)?;
    }
    draft.write_sources()?;
    if let Some(lock) =
        plugins::lock_at_installed_commits(context, &mut file, &draft.installed_commits)?
    {
        transaction.write_plain(&file.lock_path, Some(lock))?;
    }
    transaction.write_plain(&file.path, file.text).map(drop)
}
