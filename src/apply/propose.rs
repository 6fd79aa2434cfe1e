//! Everything up to the plan. It changes nothing in the home.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use jiff::Timestamp;
use url::Url;

use super::compose::Composer;
use super::observe::Observed;
use super::payload::Payloads;
use super::plan::Planner;
use super::sourcing::{Refresh, has_login, logins};
use super::step::{Snapshot, Step};
use super::wanted::{Reader, well_known};
use super::{GatewayAction, Plan, Workspace};
use crate::activation::{gateway_env, missing_program};
use crate::edit::{atomic, text};
use crate::hermes::Host;
use crate::model::{Secret, Sha256, problem};
use crate::os::{Stamp, files};
use crate::package::{LockMode, Locking, Selection, Sightings, site};
use crate::spec::{Location, Settings, Source, SpecFile};
use crate::state::{Generation, History, Origin, Placed, Vault, Wanted, WantedPlugin};

#[derive(Clone, Default)]
pub struct Request {
    pub lock: LockMode,
    pub offline: bool,
    pub refresh: Refresh,
    /// Inputs from the command line, as `label.input`. Those that are not secret are in the file's text too.
    pub given: BTreeMap<String, Secret>,
    pub may_ask: bool,
    /// Started by the supervisor, with nobody watching.
    pub is_automatic: bool,
}

pub struct Proposal {
    pub host: Host,
    pub generation: Generation,
    pub plan: Plan,
    /// `None` unless it comes from the file.
    pub(super) settings: Option<Settings>,
    pub(super) observed: Observed,
    pub(super) vault: Vault,
    /// The channels' records that were seen, if any was asked.
    pub(super) seen: Option<Sightings>,
    offline: bool,
    logins: Vec<Url>,
}

impl Proposal {
    /// To make the home as `file` says. Its text may be ahead of the disk, as it is for `install`.
    pub fn for_file(workspace: &Workspace, host: Host, file: &SpecFile, request: &Request) -> Result<Self> {
        let current = Generation::current(&workspace.state)?;
        let scope = well_known(workspace, &host);
        let mut reader = Reader::new(workspace, file, request, &current.origin.wanted)?;
        let (seen_before, wanted) = (reader.seen.clone(), reader.read(&scope));
        let (vault, seen) = (reader.vault, Some(reader.seen).filter(|seen| *seen != seen_before));
        workspace.report.conceal(vault.secrets());
        let mut wanted = wanted?;
        if request.refresh == Refresh::Followed {
            wanted = current.origin.wanted.following(wanted);
            History::update(&workspace.state, |history| history.drop_passed_holds(&wanted))?;
        }
        if request.is_automatic {
            let holds = History::load(&workspace.state)?.holds;
            wanted.work_around(holds.iter().filter(|hold| hold.is_in_force(Timestamp::now())), &current.origin.wanted);
        }
        let mut origin = lock(workspace, &host, file, request, wanted, &current.origin)?;
        let logins = logins(workspace, file);
        let fetcher = workspace.fetcher(request.offline, logins.clone());
        let payloads = &mut Payloads { fetcher: &fetcher, known: &current.origin.wheel_texts, used: BTreeMap::new() };
        let composer = Composer {
            home: &workspace.home,
            host: &host,
            selection: &origin.selection,
            scope,
            payloads,
            content: Default::default(),
        };
        let mut content;
        (content, origin.wheel_texts) = composer.compose(&origin.wanted)?;
        // A newer hermesctl's own Python is no reason to restart a gateway unasked.
        if request.is_automatic && content.differs_only_in_our_code(&current.content) {
            content = current.content.clone();
        }
        let (generation, lock) = (Generation::new(content, origin), Some(file.lock_path.as_path()));
        let given = request.given.keys().cloned().collect();
        let mut proposal = Self::new(
            workspace,
            host,
            generation,
            vault,
            current,
            |planner| Planner { given, ..planner }.plan(lock),
            lock,
        )?;
        proposal.plan.steps.splice(0..0, file_edit(workspace, file));
        let settings = (request.refresh != Refresh::Followed).then(|| file.settings(&workspace.env));
        Ok(Self { offline: request.offline, logins, settings, seen, ..proposal })
    }

    /// To run the current generation as it stands, repairing nothing.
    pub fn for_running(workspace: &Workspace, host: Host, restart: bool, mends_mismatch: bool) -> Result<Self> {
        let (current, vault) = (Generation::current(&workspace.state)?, Vault::load(&workspace.state)?);
        let plan = |planner: Planner| {
            let Observed { health, is_staged, .. } = planner.observed;
            let gateway = match (health.gateway, &health.mismatch) {
                (None, _) => GatewayAction::Start,
                _ if restart => GatewayAction::Restart("asked to".into()),
                (_, Some(why)) if *is_staged || mends_mismatch => GatewayAction::Restart(why.clone()),
                _ => GatewayAction::Keep,
            };
            Ok(Plan { steps: planner.commands(), gateway, ..Plan::default() })
        };
        Self::new(workspace, host, current.clone(), vault, current, plan, None)
    }

    /// To return to a stored generation, with the lock that it had.
    pub fn for_generation(workspace: &Workspace, host: Host, generation: Generation) -> Result<Self> {
        let (current, vault) = (Generation::current(&workspace.state)?, Vault::load(&workspace.state)?);
        let lock_path = SpecFile::with_text(&workspace.file_path, None)?.lock_path;
        let lock = (generation.id != current.id && !generation.is_empty()).then_some(lock_path.as_path());
        Self::new(workspace, host, generation, vault, current, |planner| planner.plan(lock), lock)
    }

    fn new(
        workspace: &Workspace,
        host: Host,
        generation: Generation,
        vault: Vault,
        current: Generation,
        plan: impl FnOnce(Planner) -> Result<Plan>,
        lock: Option<&Path>,
    ) -> Result<Self> {
        let observed = Observed::read(workspace, &host, current, &generation, lock)?;
        let (home, given) = (&workspace.home, Default::default());
        let plan = plan(Planner { home, host: &host, wanted: &generation, observed: &observed, vault: &vault, given })?;
        Ok(Self {
            host,
            generation,
            plan,
            settings: None,
            observed,
            vault,
            seen: None,
            offline: true,
            logins: Vec::new(),
        })
    }

    /// Only the lock: its new text, and the wheels for this host.
    pub fn lock_only(workspace: &Workspace, host: &Host, file: &SpecFile, request: &Request) -> Result<Origin> {
        let wanted = Wanted { plugins: Self::sources(workspace, file, request)?, ..Wanted::default() };
        lock(workspace, host, file, request, wanted, &Origin::default())
    }

    /// The plugins with their manifests, and without their inputs.
    pub fn sources(
        workspace: &Workspace,
        file: &SpecFile,
        request: &Request,
    ) -> Result<BTreeMap<String, WantedPlugin>> {
        Reader::new(workspace, file, request, &Generation::current(&workspace.state)?.origin.wanted)?.sources()
    }

    pub fn current(&self) -> &Generation {
        &self.observed.current
    }

    /// All that the file asks for, held or not.
    pub fn asked(workspace: &Workspace, host: &Host, file: &SpecFile) -> Result<Wanted> {
        let (current, request) =
            (Generation::current(&workspace.state)?, &Request { is_automatic: true, ..Request::default() });
        Reader::new(workspace, file, request, &current.origin.wanted)?.read(&well_known(workspace, host))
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

    pub fn has_writes(&self) -> bool {
        self.plan.steps.iter().any(|step| step.path().is_some()) || self.observed.needs_site
    }

    /// Whether anything is left to write or to prove, the state of the gateway aside.
    pub fn has_changes(&self) -> bool {
        self.has_writes() || self.observed.is_staged
    }

    /// Refuses what would only fail halfway, and checks every wheel. With `keep`, the unpacked site stays.
    pub fn verify(&self, workspace: &Workspace, keep: bool) -> Result<()> {
        let fetcher = workspace.fetcher(self.offline, self.logins.clone());
        for step in &self.plan.steps {
            let path = workspace.home.dir.join(step.path().unwrap_or(Path::new("")));
            match step {
                Step::Edit { .. } => atomic::ensure_writable(&path)?,
                Step::Folder { exists: false, .. } | Step::Run { .. } | Step::Disown { .. } => {}
                _ => atomic::ensure_folder_writable(&path)?,
            }
            if let Step::Place { after: Some(Placed::Program { sha256, source: source @ Location::Url(_) }), .. } = step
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

/// Our own edit, against the text as it was read: what someone has saved since must not be written over.
fn file_edit(workspace: &Workspace, file: &SpecFile) -> Option<Step> {
    let mask = if has_login(file) { files::PRIVATE } else { u32::MAX };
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

fn lock(
    workspace: &Workspace,
    host: &Host,
    file: &SpecFile,
    request: &Request,
    wanted: Wanted,
    last: &Origin,
) -> Result<Origin> {
    let sources: Vec<Source> = wanted.plugins.values().map(|plugin| plugin.source.clone()).collect();
    let inputs = |lock: &Option<String>| {
        let stamp = |source: &Source| match source {
            Source::Wheel { location: Location::Path(path), .. } => Stamp::of(path),
            _ => None,
        };
        let stamps: Vec<_> = sources.iter().map(stamp).collect();
        Some(Sha256::of_json(&(
            &sources,
            wanted.pins(),
            stamps,
            lock,
            &file.lock_path,
            &host.packages,
            &host.abi,
            &host.platform,
        )))
    };
    let text = text::read(&file.lock_path)?;
    if matches!(request.lock, LockMode::Keep | LockMode::Frozen) && inputs(&text) == last.selected_from {
        return Ok(Origin { wanted, ..last.clone() });
    }
    let Workspace { package_env: env, home, report, .. } = workspace;
    let fetcher = workspace.fetcher(request.offline, logins(workspace, file));
    let locking =
        Locking { env, home, host, file, fetcher: &fetcher, report: *report, mode: &request.lock, pins: wanted.pins() };
    let (lock, selection) = locking.run(&sources, text.as_deref())?;
    if !matches!(request.lock, LockMode::Update(_)) && lock != text {
        ensure_versions_keep_their_bytes(workspace, &selection, &wanted, last)?;
    }
    Ok(Origin { selected_from: inputs(&lock), wanted, lock, selection, ..Origin::default() })
}

/// A pinned source vouches for its own bytes: a branch build keeps its version from push to push.
fn ensure_versions_keep_their_bytes(
    workspace: &Workspace,
    selection: &Selection,
    wanted: &Wanted,
    last: &Origin,
) -> Result<()> {
    let proven = History::load(&workspace.state)?.proven;
    let known = proven.iter().flat_map(|id| Generation::load(&workspace.state, id)).map(|it| it.origin.selection);
    let known: Vec<Selection> = std::iter::once(last.selection.clone()).chain(known).collect();
    let pinned: Vec<String> = wanted.pins().values().map(|pin| pin.package().to_string()).collect();
    for (package, wheel) in selection.wheels.iter().filter(|(package, _)| !pinned.contains(package)) {
        let name = wheel.location.file_name();
        let same_name =
            known.iter().filter_map(|it| it.wheels.get(package)).filter(|it| it.location.file_name() == name);
        let hashes: Vec<Sha256> = same_name.map(|it| it.sha256).collect();
        if !hashes.is_empty() && !hashes.contains(&wheel.sha256) {
            let what = format!("{name} is not the same file as the one of that name and version installed before");
            return Err(problem(
                what,
                "give the new build a new version; or, if you trust it, name it in hermesctl.toml and run `hermesctl update`",
            ));
        }
    }
    Ok(())
}
