//! The generation that an apply is to arrive at, with all that it takes to get there.

mod builder;

mod mixed;
mod partial;

mod recipients;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::Result;
use jiff::Timestamp;

pub use self::mixed::{compose_again, mixed_generation};
pub use self::partial::{artifacts_of, asked_by_file, lock_only, plugin_sources};

use self::builder::GenerationBuilder;
use super::feedback;
use super::journal::{Edit, Snapshot, Step};
use crate::edit::atomic;
use crate::hermes::{Home, Host};
use crate::kinds::{ask_for_capabilities, has_login, open_reader, read_wanted};
use crate::model::{Label, PartKey, Sha256};
use crate::os::files;
use crate::package::{Fetcher, Given, SeenRecords};
use crate::profile::{ApplyRequest, Context, Refresh, RestartPolicy, Target};
use crate::spec::{ProofSettings, Settings, SpecFile, set_key};
use crate::state::{
    Generation, History, Hold, HoldTerms, Recipient, Rewrite, State, Upgrades, Vault, Wanted,
    WantedPlugin,
};

/// The wanted side of an apply.
pub struct Desired {
    pub host: Host,
    /// Set if that is another Hermes than the one in use.
    pub switch: Option<Switch>,
    pub generation: Generation,
    /// It has the generation's secrets, which may not be on the disk yet.
    pub vault: Vault,
    pub goal: Goal,
    /// The fingerprint of each part that the file asks for, held or not.
    pub asked: BTreeMap<PartKey, Sha256>,
    /// The included file that each part comes from.
    pub origins: BTreeMap<PartKey, PathBuf>,
    /// The file that gets the generation's lock.
    pub lock_path: Option<PathBuf>,
    /// The edit that `install` or `remove` makes to `hermesctl.toml`.
    pub file_edit: Option<Step>,
    /// `None` unless the whole of the file is taken up.
    pub settings: Option<(Settings, ProofSettings)>,
    /// Who is told of an incident. It is `None` whenever `settings` is.
    pub recipients: Option<Vec<Recipient>>,
    /// The channels' records, if a newer one was seen.
    pub seen: Option<SeenRecords>,
    /// The plugins that go back since their publishers have withdrawn a release.
    pub withdrawn: BTreeSet<Label>,
    /// The hashes of the secrets' commands that have failed. Their last good values may be out of date.
    pub unanswered: BTreeSet<Sha256>,
    /// Set if what the generation takes back is to be held.
    pub hold: Option<HoldTerms>,
    offline: bool,
    given: Given,
}

/// What a change of Hermes adds to an apply.
#[derive(Clone)]
pub struct Switch {
    /// The Hermes that is in use. It may be absent.
    pub from: Host,
    /// What Hermes's migrations do to the files of each profile, or the reverse of that.
    pub rewrites: Vec<Rewrite>,
    /// The record as it is to be afterwards.
    pub upgrades: Upgrades,
    /// Whether `from` could not take over again.
    pub is_one_way: bool,
}

/// Which kind of [`Target`] the generation came from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Goal {
    FollowFile,
    Run(RestartPolicy),
    Return,
    Uninstall,
}

impl Desired {
    pub fn resolve(
        context: &Context,
        host: Host,
        target: Target,
        request: &ApplyRequest,
        current: &Generation,
    ) -> Result<Self> {
        let profile = &context.profile;
        let (generation, goal) = match target {
            Target::File(file) => return Self::from_file(context, host, file, request, current),
            Target::Running(policy) => (current.clone(), Goal::Run(policy)),
            Target::Stored(generation) | Target::Reverted(generation, _) => {
                (generation.clone(), Goal::Return)
            }
            Target::Nothing => (Generation::empty(), Goal::Uninstall),
        };
        let mut desired = Self::stored(host, generation, Vault::load(&profile.state)?, goal);
        if let Target::Reverted(_, terms) = target {
            desired.hold = Some(terms.clone());
        }
        if desired.generation.id != current.id && !desired.generation.is_empty() {
            desired.lock_path = Some(SpecFile::with_text(&profile.file_path, None)?.lock_path);
        }
        Ok(desired)
    }

    /// A generation that needs no file and no network.
    pub fn stored(host: Host, generation: Generation, vault: Vault, goal: Goal) -> Self {
        Self {
            host,
            switch: None,
            generation,
            vault,
            goal,
            asked: BTreeMap::new(),
            origins: BTreeMap::new(),
            lock_path: None,
            file_edit: None,
            settings: None,
            recipients: None,
            seen: None,
            withdrawn: BTreeSet::new(),
            unanswered: BTreeSet::new(),
            hold: None,
            offline: true,
            given: Given::default(),
        }
    }

    /// The Hermes that the current generation runs on.
    pub fn serving_host(&self) -> &Host {
        self.switch
            .as_ref()
            .map_or(&self.host, |switch| &switch.from)
    }

    pub fn is_one_way(&self) -> bool {
        self.switch.as_ref().is_some_and(|switch| switch.is_one_way)
    }

    /// Whether it goes back to an earlier state, so that losing what came since is expected.
    pub fn is_return(&self) -> bool {
        matches!(self.goal, Goal::Return | Goal::Uninstall)
    }

    pub fn fetcher<'a>(&self, context: &Context<'a>) -> Fetcher<'a> {
        context.fetcher(self.offline, self.given.clone())
    }

    fn from_file(
        context: &Context,
        host: Host,
        file: &SpecFile,
        request: &ApplyRequest,
        current: &Generation,
    ) -> Result<Self> {
        let profile = &context.profile;
        let mut reader = open_reader(context, file, request, &current.origin.wanted)?;
        let seen_before = reader.seen.clone();
        let wanted = read_wanted(&mut reader, &host);
        // An error may quote a secret that has only just been read.
        context
            .report
            .conceal(reader.new_secrets(wanted.as_ref().ok()));
        let wanted = wanted?;
        let asked = wanted.fingerprints();
        let mut wanted = apply_holds(&profile.state, wanted, request, current)?;

        let takes_whole_file = request.refresh != Refresh::Followed;
        let recipients = takes_whole_file.then(|| reader.recipients()).transpose()?;

        let builder = GenerationBuilder {
            context,
            host: &host,
            file,
            request,
            current,
        };
        let mut generation = builder.generation(&wanted).inspect_err(|error| {
            feedback::note_refusal(context, request, &wanted, current, error)
        })?;
        let consented = ask_for_capabilities(
            context,
            &host,
            file,
            request,
            &mut wanted,
            &generation,
            current,
        )?;
        if consented.is_some() {
            generation = builder.generation(&wanted)?;
        }
        // Which variables a plugin takes shows only in its wheel.
        reader.ensure_variables_are_known(&generation)?;
        if reader.supply_variables(&mut wanted, &generation, current)? {
            context.report.conceal(reader.new_secrets(Some(&wanted)));
            generation = builder.generation(&wanted)?;
        }

        let edited = with_secrets_named(
            consented.as_ref().unwrap_or(file),
            &wanted,
            current,
            request,
        )?;
        Ok(Self {
            origins: file.origins(asked.keys()),
            asked,
            lock_path: Some(file.lock_path.clone()),
            file_edit: file_edit(&profile.home, &edited),
            settings: takes_whole_file.then(|| (file.settings(&profile.env), file.spec.proof)),
            recipients,
            seen: (reader.seen != seen_before).then_some(reader.seen),
            withdrawn: reader.withdrawn,
            unanswered: reader.unanswered,
            offline: request.offline,
            given: Given::of(file),
            ..Self::stored(host, generation, reader.vault, Goal::FollowFile)
        })
    }
}

/// A secret that has just been typed is in no file. Its name goes into ours, so that a new machine asks for it.
fn with_secrets_named(
    file: &SpecFile,
    wanted: &Wanted,
    current: &Generation,
    request: &ApplyRequest,
) -> Result<SpecFile> {
    let mut edited = file.clone();
    if !request.initiator.is_person() || file.is_from_bundle {
        return Ok(edited);
    }
    for (label, plugin) in &wanted.plugins {
        let earlier = current
            .origin
            .wanted
            .plugins
            .get(label)
            .map(WantedPlugin::typed_secrets)
            .unwrap_or_default();
        let Some(declared) = file.spec.plugins.get(label).map(|it| &it.secrets) else {
            continue;
        };
        let typed = plugin.typed_secrets();
        let names = &(declared - &(&earlier - &typed)) | &(&typed - &earlier);
        if names != *declared && atomic::ensure_writable(&file.path).is_ok() {
            let list = (!names.is_empty()).then(|| serde_json::json!(names));
            edited = edited.edited(|text| {
                set_key(text, &[PartKey::PLUGINS, label, "secrets"], list.as_ref())
            })?;
        }
    }
    Ok(edited)
}

/// A part of the file that was rejected before stays as it is in the current generation, unless a
/// person asks for it.
fn apply_holds(
    state: &State,
    mut wanted: Wanted,
    request: &ApplyRequest,
    current: &Generation,
) -> Result<Wanted> {
    if request.refresh == Refresh::Followed {
        wanted = current.origin.wanted.following(wanted);
        History::update(state, |history| history.drop_passed_holds(&wanted))?;
    }
    let holds = holds_against(state, request)?;
    if holds.is_empty() {
        return Ok(wanted);
    }
    Ok(wanted.without_held(&holds, &current.origin.wanted))
}

/// The holds that this request has to work around.
pub fn holds_against(state: &State, request: &ApplyRequest) -> Result<Vec<Hold>> {
    let mut holds = History::load(state)?.holds;
    holds.retain(|hold| !request.overrides_hold_on(&hold.part));
    // Only the supervisor tries a change again once its hold has lapsed.
    holds.retain(|hold| request.initiator.is_person() || hold.is_in_force(Timestamp::now()));
    Ok(holds)
}

/// The edit is against the text as it was read, so that what someone has saved since is not written
/// over.
fn file_edit(home: &Home, file: &SpecFile) -> Option<Step> {
    if file.text == file.saved {
        return None;
    }
    let mask = if has_login(file) || file.is_from_bundle {
        files::PRIVATE
    } else {
        u32::MAX
    };
    let mode = files::mode_at(&file.path);
    Some(Step::Edit(Edit {
        path: home.relative(&file.path),
        format: None,
        before: Snapshot {
            text: file.saved.clone(),
            mode,
        },
        after: Snapshot {
            text: file.text.clone(),
            mode: Some(mode.unwrap_or(files::READABLE) & mask),
        },
    }))
}
