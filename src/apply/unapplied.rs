//! What `hermesctl.toml` declares and no apply has brought about, and who is told of that.

use anyhow::Result;

use crate::health::{Finding, Subject};
use crate::kinds::{SpecReader, declared_parts};
use crate::model::{PartKey, explain};
use crate::os::files;
use crate::profile::{ApplyRequest, Context, Profile};
use crate::spec::SpecFile;
use crate::state::{Generation, Hold, SupervisorRecord};

const MOST_NAMED: usize = 5;

/// Set if a declared part is neither in the generation nor held. A file with a mistake in it
/// counts where nothing runs at all, or where it still shows a plugin that is missing.
pub fn unapplied(profile: &Profile, generation: &Generation, holds: &[Hold]) -> Option<Finding> {
    // `uninstall` leaves the file, and nothing of it is then meant to run.
    let is_in_use = profile.is_managed() || SupervisorRecord::last(&profile.state).is_some();
    if !is_in_use || files::is_missing(&profile.file_path) {
        return None;
    }
    let hint = "run `hermesctl apply`, which installs it or says why it cannot";
    let declared = match profile.file().and_then(|file| declared_parts(&file)) {
        Ok(declared) => declared,
        Err(error) if generation.is_empty() => {
            let what = format!(
                "nothing that hermesctl.toml declares is running: {}",
                explain(&error).0
            );
            return Some(Finding::harm(Subject::File, what, "correct the file"));
        }
        Err(_) => plugins_of_faulty_file(profile)?,
    };
    let origin = &generation.origin;
    let is_in_place = |part: &PartKey| match part.label() {
        Some(label) => {
            origin.wanted.plugins.contains_key(label) || origin.incompatible.contains_key(label)
        }
        None => origin.wanted.parts.contains_key(part),
    };
    let is_held = |part: &PartKey| holds.iter().any(|hold| hold.part == *part);
    let missing = declared
        .iter()
        .filter(|part| !is_in_place(part) && !is_held(part));
    let mut names: Vec<String> = missing.map(PartKey::to_string).collect();
    if names.len() > MOST_NAMED {
        let others = names.split_off(MOST_NAMED).len();
        names.push(format!("and {others} more"));
    }
    let what = format!(
        "declared in hermesctl.toml, but not running: {}",
        names.join(", ")
    );
    (!names.is_empty()).then(|| Finding::harm(Subject::File, what, hint))
}

/// `None` unless the file is at least TOML.
fn plugins_of_faulty_file(profile: &Profile) -> Option<Vec<PartKey>> {
    let file: toml::Table = std::fs::read_to_string(&profile.file_path)
        .ok()?
        .parse()
        .ok()?;
    let labels = file.get(PartKey::PLUGINS)?.as_table()?.keys();
    Some(labels.map(|label| PartKey::plugin(label)).collect())
}

/// Takes up the recipients and the monitor's address of a file that cannot be applied, so that
/// someone learns of that. Those that are known already stay.
pub fn remember_who_to_tell(context: &Context, file: &SpecFile) -> Result<()> {
    let state = &context.profile.state;
    let request = ApplyRequest::automatic("auto-apply");
    let wanted = Generation::current(state)?.origin.wanted;
    let declared = &file.spec.supervisor;
    state.remember(|remembered| {
        remembered.settings.listen = remembered.settings.listen.or(declared.listen);
    })?;
    if !state.remembered()?.recipients.is_empty() {
        return Ok(());
    }
    let recipients = SpecReader::new(context, file, &request, &wanted)?.recipients()?;
    state.remember(|remembered| {
        remembered.recipients = recipients;
        remembered.settings.notify_after = declared.notify_after;
    })
}
