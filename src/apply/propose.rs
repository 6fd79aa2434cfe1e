//! Everything up to the plan. It changes nothing in the home.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use jiff::Timestamp;
use url::Url;

use super::fitting::GenerationBuilder;
use super::managed::ensure_ours_to_edit;
use super::observe::Observed;
use super::plan::Planner;
use super::sourcing::{Refresh, has_login, logins};
use super::step::{Snapshot, Step};
use super::wanted::{SpecReader, well_known};
use super::{GatewayAction, Plan, Workspace, programs};
use crate::edit::atomic;
use crate::health::{gateway_env, missing_program};
use crate::hermes::Host;
use crate::model::{Secret, problem};
use crate::os::{alongside, files};
use crate::package::signed::MANIFEST_FILE;
use crate::package::site::{self, Damage};
use crate::package::{Fetcher, LockMode, Pin, SeenRecords};
use crate::service::Ownership;
use crate::spec::manifest::template::Scope;
use crate::spec::{Artifact, DeclaredSource, Location, Manifest, ProofSettings, Settings, SpecFile};
use crate::state::{Generation, History, Origin, Placed, Vault, Wanted, WantedPlugin};

#[derive(Clone, Default)]
pub struct ApplyRequest {
    pub lock: LockMode,
    pub offline: bool,
    pub refresh: Refresh,
    /// Inputs from the command line, as `label.input`. Those that are not secret are in the file's text too.
    pub given: BTreeMap<String, Secret>,
    pub may_ask: bool,
    /// The plugins that the command names. What they lack is asked for even if they do not change.
    pub named: Vec<String>,
    /// Started by the supervisor, with nobody watching.
    pub is_automatic: bool,
    /// Nothing will be applied, so no secret manager is asked.
    pub only_looks: bool,
}

pub struct Proposal {
    pub host: Host,
    pub generation: Generation,
    pub plan: Plan,
    /// Whether it returns to a stored generation, so that losing what came since is expected.
    pub(super) is_return: bool,
    /// `None` unless it comes from the file.
    pub(super) settings: Option<(Settings, ProofSettings)>,
    pub(super) observed: Observed,
    pub(super) vault: Vault,
    /// The channels' records that were seen, if any was asked.
    pub(super) seen: Option<SeenRecords>,
    offline: bool,
    logins: Vec<Url>,
}

impl Proposal {
    /// To make the home as `file` says. Its text may be ahead of the disk, as it is for `install`.
    pub fn for_file(workspace: &Workspace, host: Host, file: &SpecFile, request: &ApplyRequest) -> Result<Self> {
        let current = Generation::current(&workspace.state)?;
        // The two take about as long, and are most of an apply with nothing to do.
        let (damage, fitted) =
            alongside(|| current.damage(&workspace.state), || fit(workspace, &host, file, request, &current));
        let (generation, vault, seen) = fitted?;
        let (lock, logins) = (Some(file.lock_path.as_path()), logins(workspace, file));
        let (given, is_automatic) = (request.given.keys().cloned().collect(), request.is_automatic);
        let mut proposal = Self::new(
            workspace,
            host,
            generation,
            vault,
            (current, damage),
            |planner| Planner { given, is_automatic, ..planner }.plan(lock),
            lock,
        )?;
        proposal.plan.steps.splice(0..0, file_edit(workspace, file));
        let settings = (request.refresh != Refresh::Followed).then(|| (file.settings(&workspace.env), file.spec.proof));
        Ok(Self { offline: request.offline, logins, settings, seen, ..proposal })
    }

    /// To run the current generation as it stands, repairing nothing.
    pub fn for_running(workspace: &Workspace, host: Host, restart: bool, mends_mismatch: bool) -> Result<Self> {
        let (current, vault) = (Generation::current(&workspace.state)?, Vault::load(&workspace.state)?);
        let plan = |planner: Planner| {
            let Observed { health, is_staged, owner, .. } = planner.observed;
            let gateway = match (health.gateway, &health.mismatch) {
                (None, _) => GatewayAction::Start,
                _ if restart => GatewayAction::Restart("asked to".into()),
                _ if planner.observed.is_unfinished => GatewayAction::Restart("its proof was cut short".into()),
                (_, Some(why)) if *is_staged || mends_mismatch || *owner == Some(Ownership::Ours) => {
                    GatewayAction::Restart(why.clone())
                }
                _ => GatewayAction::Keep,
            };
            let steps = if planner.observed.is_inherited { Vec::new() } else { planner.commands() };
            Ok(Plan { steps, gateway, excused: planner.excused(), ..Plan::default() })
        };
        Self::new(workspace, host, current.clone(), vault, with_damage(workspace, current), plan, None)
    }

    /// To return to a stored generation, with the lock that it had.
    pub fn for_generation(workspace: &Workspace, host: Host, generation: Generation) -> Result<Self> {
        let (current, vault) = (Generation::current(&workspace.state)?, Vault::load(&workspace.state)?);
        let lock_path = SpecFile::with_text(&workspace.file_path, None)?.lock_path;
        let lock = (generation.id != current.id && !generation.is_empty()).then_some(lock_path.as_path());
        let current = with_damage(workspace, current);
        let proposal = Self::new(workspace, host, generation, vault, current, |planner| planner.plan(lock), lock)?;
        Ok(Self { is_return: true, ..proposal })
    }

    fn new(
        workspace: &Workspace,
        host: Host,
        generation: Generation,
        vault: Vault,
        current: (Generation, Damage),
        plan: impl FnOnce(Planner) -> Result<Plan>,
        lock: Option<&Path>,
    ) -> Result<Self> {
        let observed = Observed::read(workspace, &host, current, &generation, lock)?;
        let (home, given) = (&workspace.home, Default::default());
        let plan = plan(Planner {
            home,
            host: &host,
            wanted: &generation,
            observed: &observed,
            vault: &vault,
            given,
            is_automatic: false,
        })?;
        Ok(Self {
            host,
            generation,
            plan,
            is_return: false,
            settings: None,
            observed,
            vault,
            seen: None,
            offline: true,
            logins: Vec::new(),
        })
    }

    /// Only the lock: its new text, and the wheels for this host.
    pub fn lock_only(workspace: &Workspace, host: &Host, file: &SpecFile, request: &ApplyRequest) -> Result<Origin> {
        let wanted = Wanted { plugins: Self::sources(workspace, file, request)?, ..Wanted::default() };
        GenerationBuilder { workspace, host, file, request, current: &Generation::empty() }.lock(
            &wanted,
            &wanted,
            BTreeMap::new(),
        )
    }

    /// The lock, and all that applying the file would fetch. No input is read, since this machine may not be given any.
    pub fn artifacts<'a>(
        workspace: &Workspace<'a>,
        host: &Host,
        file: &SpecFile,
        request: &ApplyRequest,
    ) -> Result<(Origin, Vec<Artifact>, Fetcher<'a>)> {
        let origin = Self::lock_only(workspace, host, file, request)?;
        let mut artifacts: Vec<Artifact> =
            origin.selection.wheels.values().map(|it| (it.location.clone(), Some(it.sha256))).collect();
        for (label, plugin) in &origin.wanted.plugins {
            let manifest = plugin.manifest.as_ref().map(|text| Manifest::parse(text, label)).transpose()?;
            let version = origin.selection.wheels[plugin.source.package()?.as_ref()].version.clone();
            let scope = Scope([("version".into(), version.into())].into());
            for download in
                manifest.iter().flat_map(|it| &it.binaries).filter_map(|it| it.platforms.get(&host.binary_platform()))
            {
                let url = scope.text(&download.url).ok_or_else(|| {
                    problem(
                        format!("the address of a binary of {label} depends on an input"),
                        "write it out in the manifest",
                    )
                })?;
                artifacts.push((Location::from_url(url.parse()?)?, Some(download.sha256)));
            }
            if let (Some(Pin::Release(release)), DeclaredSource::Channel(channel)) =
                (&plugin.pin, file.spec.plugins[label].source(label, file, &workspace.env)?)
            {
                artifacts.extend(release.file(&channel, MANIFEST_FILE));
            }
        }
        Ok((origin, artifacts, workspace.fetcher(request.offline, logins(workspace, file))))
    }

    /// The plugins with their manifests, and without their inputs.
    pub fn sources(
        workspace: &Workspace,
        file: &SpecFile,
        request: &ApplyRequest,
    ) -> Result<BTreeMap<String, WantedPlugin>> {
        SpecReader::new(workspace, file, request, &Generation::current(&workspace.state)?.origin.wanted)?.sources()
    }

    pub fn current(&self) -> &Generation {
        &self.observed.current
    }

    /// All that the file asks for, held or not.
    pub fn asked(workspace: &Workspace, host: &Host, file: &SpecFile) -> Result<Wanted> {
        let (current, request) = (
            Generation::current(&workspace.state)?,
            &ApplyRequest { is_automatic: true, only_looks: true, ..ApplyRequest::default() },
        );
        SpecReader::new(workspace, file, request, &current.origin.wanted)?.read(&well_known(workspace, host))
    }

    /// A value that someone changed by hand is theirs until they ask for an apply, or we would fight them.
    pub fn leave_hand_edits(&mut self) {
        let is_ours = |step: &Step| matches!(step, Step::Place { .. } | Step::Move { .. });
        if self.generation.id == self.current().id
            && self.generation.origin.lock == self.current().origin.lock
            && !self.plan.steps.iter().any(is_ours)
        {
            self.plan.steps.clear();
        }
    }

    /// Has a manifest's command that fails give a warning, and stop nothing.
    pub fn forgive_failing_commands(&mut self) {
        for step in &mut self.plan.steps {
            if let Step::Run { may_fail, .. } = step {
                *may_fail = true;
            }
        }
    }

    /// Whether all that it would do is to put our own files back.
    pub fn only_repairs(&self) -> bool {
        let is_ours = |step: &Step| matches!(step, Step::Place { .. } | Step::Folder { .. });
        self.generation.id == self.current().id && self.has_writes() && self.plan.steps.iter().all(is_ours)
    }

    pub fn has_writes(&self) -> bool {
        self.plan.steps.iter().any(|step| step.path().is_some()) || self.observed.needs_site || self.observed.needs_code
    }

    /// Whether anything is left to write or to prove, the state of the gateway aside.
    pub fn has_changes(&self) -> bool {
        self.has_writes() || self.observed.is_staged
    }

    /// Refuses what would only fail halfway, and checks every wheel. With `keep`, the unpacked site stays.
    pub fn verify(&self, workspace: &Workspace, keep: bool) -> Result<()> {
        ensure_ours_to_edit(workspace, self)?;
        let fetcher = workspace.fetcher(self.offline, self.logins.clone());
        for step in &self.plan.steps {
            let path = workspace.home.dir.join(step.path().unwrap_or(Path::new("")));
            match step {
                Step::Edit { .. } => atomic::ensure_writable(&path)?,
                Step::Folder { exists: false, .. } | Step::Run { .. } | Step::Disown { .. } => {}
                _ => atomic::ensure_folder_writable(&path)?,
            }
            if let Step::Place { after: Some(Placed::Program { sha256, source: source @ Location::Url(_) }), .. } = step
                && programs::kept(&workspace.state, *sha256).is_none()
            {
                fetcher.fetch(source, Some(*sha256))?;
            }
        }
        // The gateway is about to get this command's PATH, which may lack what its own has.
        let [now, next] =
            [&workspace.state.launch_env(&workspace.env), &workspace.env].map(|env| gateway_env(env, &workspace.home));
        let moves_path = self.settings.is_some() && (self.has_writes() || self.plan.gateway != GatewayAction::Keep);
        for (label, plugin) in &self.generation.content.plugins {
            let matters = self.plan.changed.contains(label) || (moves_path && missing_program(plugin, &now).is_none());
            if let Some(fault) = missing_program(plugin, if moves_path { &next } else { &now }).filter(|_| matters) {
                return Err(problem(format!("{label} cannot work: {}", fault.error), fault.hint.unwrap_or_default()));
            }
        }
        if !self.observed.needs_site {
            return Ok(());
        }
        let folder = self.generation.site(&workspace.state).filter(|_| keep);
        site::build(&self.generation.origin.selection, &self.host.python, &fetcher, folder.as_deref(), workspace.report)
    }
}

/// The generation that the file asks for, its secrets, and the channels' records if any is new.
fn fit(
    workspace: &Workspace,
    host: &Host,
    file: &SpecFile,
    request: &ApplyRequest,
    current: &Generation,
) -> Result<(Generation, Vault, Option<SeenRecords>)> {
    let mut reader = SpecReader::new(workspace, file, request, &current.origin.wanted)?;
    let (seen_before, wanted) = (reader.seen.clone(), reader.read(&well_known(workspace, host)));
    workspace.report.conceal(reader.vault.secrets());
    let mut wanted = wanted?;
    if request.refresh == Refresh::Followed {
        wanted = current.origin.wanted.following(wanted);
        History::update(&workspace.state, |history| history.drop_passed_holds(&wanted))?;
    }
    if request.is_automatic {
        let holds = History::load(&workspace.state)?.holds;
        wanted.work_around(holds.iter().filter(|hold| hold.is_in_force(Timestamp::now())), &current.origin.wanted);
    }
    let fitter = GenerationBuilder { workspace, host, file, request, current };
    let mut generation = fitter.generation(&wanted)?;
    // Which variables a plugin takes shows only in its wheel.
    reader.ensure_variables_are_known(&generation)?;
    if reader.supply_variables(&mut wanted, &generation, current)? {
        workspace.report.conceal(reader.vault.secrets());
        generation = fitter.generation(&wanted)?;
    }
    Ok((generation, reader.vault, Some(reader.seen).filter(|seen| *seen != seen_before)))
}

fn with_damage(workspace: &Workspace, generation: Generation) -> (Generation, Damage) {
    let damage = generation.damage(&workspace.state);
    (generation, damage)
}

/// Our own edit, against the text as it was read: what someone has saved since must not be written over.
fn file_edit(workspace: &Workspace, file: &SpecFile) -> Option<Step> {
    let mask = if has_login(file) || file.bundled.is_some() { files::PRIVATE } else { u32::MAX };
    let mode = file.path.metadata().ok().as_ref().and_then(files::mode_of);
    let after = Snapshot { text: file.text.clone(), mode: Some(mode.unwrap_or(files::READABLE) & mask) };
    let before = Snapshot { text: file.saved.clone(), mode };
    (file.text != file.saved).then(|| Step::Edit {
        path: workspace.home.relative(&file.path),
        format: None,
        before,
        after,
    })
}
