//! `[profiles]`: the other profiles that the default profile's file declares.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};

use crate::hermes::{DEFAULT_PROFILE, Home};
use crate::model::problem;
use crate::os::command;
use crate::profile::{Context, Profile};
use crate::spec::SpecFile;

const LONGEST_NAME: usize = 64;
/// Hermes copies its skills into a new profile.
const CREATION_LIMIT: Duration = Duration::from_secs(180);

/// Each one that is not turned off, with its file.
pub fn declared_profiles(profile: &Profile, file: &SpecFile) -> Result<Vec<(String, PathBuf)>> {
    let mut declared = Vec::new();
    for (name, spec) in file
        .spec
        .profiles
        .iter()
        .filter(|(_, it)| it.enabled != Some(false))
    {
        let path = file.resolve(&profile.env, &spec.file);
        ensure_usable(profile, file, name, &path, &declared)
            .with_context(|| file.unusable(&["profiles", name]))?;
        declared.push((name.clone(), path));
    }
    Ok(declared)
}

fn ensure_usable(
    profile: &Profile,
    file: &SpecFile,
    name: &str,
    path: &std::path::Path,
    earlier: &[(String, PathBuf)],
) -> Result<()> {
    let is_plain = name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name
            .chars()
            .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-_".contains(c));
    let other = SpecFile::read(path)?;
    let mut locks = earlier
        .iter()
        .flat_map(|(_, it)| SpecFile::read(it))
        .map(|it| it.lock_path);
    let (what, hint): (String, _) =
        if !is_plain || name == DEFAULT_PROFILE || name.len() > LONGEST_NAME {
            (
                "that cannot be the name of another profile".into(),
                "use small letters, digits, dashes and underscores",
            )
        } else if other.text.is_none() {
            (
                format!("there is no file {}", path.display()),
                "check the path",
            )
        } else if other.lock_path == file.lock_path || locks.any(|it| it == other.lock_path) {
            (
                "another profile has that file, and its lock".into(),
                "give each its own file, which may `include` what they share",
            )
        } else if profile.home.profile != DEFAULT_PROFILE || !other.spec.profiles.is_empty() {
            (
                "only the default profile's file can declare profiles".into(),
                "move [profiles] there",
            )
        } else {
            return Ok(());
        };
    Err(problem(what, hint))
}

/// Has Hermes make the profile, unless it is there.
pub fn ensure_profile(context: &Context, name: &str) -> Result<()> {
    let Profile { env, home, .. } = &context.profile;
    if Home::named(&home.root, name).dir.is_dir() {
        return Ok(());
    }
    let _bar = context
        .report
        .begin(&format!("Making the profile {name}"), None);
    let mut hermes = env.command(context.profile.launcher()?);
    hermes
        .args(["profile", "create", name])
        .env("HERMES_HOME", &home.root);
    let ran = command::run(&mut hermes, CREATION_LIMIT)?;
    ensure!(
        ran.succeeded(),
        "Hermes cannot make the profile {name}: {}",
        ran.complaint()
    );
    Ok(())
}
