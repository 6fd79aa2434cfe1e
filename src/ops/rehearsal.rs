//! `try` with no plugin named: which of this home's plugins would survive on another Hermes.
//!
//! The throwaway home gets the plugins at their locked versions, and nothing that leads to an
//! account: no secret, no `[env]`, no `[config]`, and few of the user's variables. So it shows that
//! a plugin fits and loads, and never that it connects.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;

use super::throwaway::{Throwaway, TrialHermes};
use crate::apply::{Transaction, apply};
use crate::health::{Assessor, EntryState, Health, OnDisk, Receipt, Survey};
use crate::hermes::{Host, is_harmless_variable};
use crate::kinds::{PLACEHOLDER, stand_in};
use crate::lifecycle::Lease;
use crate::model::{Cause, Label, Period, Tier, explain, is_caused_by, problem};
use crate::os::wait_for;
use crate::package::Unavailable;
use crate::profile::{ApplyRequest, Context, Mode, Profile, RestartPolicy, Target};
use crate::spec::{Input, Manifest, SpecFile, manifest, only_plugins, relocated};
use crate::state::{Generation, SupervisorRecord};

/// How each plugin did.
#[derive(Serialize)]
pub struct Rehearsal {
    /// The version of the Hermes that was tried.
    pub hermes: String,
    pub plugins: BTreeMap<Label, Survival>,
}

/// How one plugin did.
#[derive(Default, Serialize)]
pub struct Survival {
    pub version: Option<String>,
    pub survives: bool,
    pub error: Option<String>,
    /// What it registers and that Hermes does not use.
    pub unused: Vec<String>,
}

/// The inputs that each plugin gets in the throwaway home.
type Cast = BTreeMap<Label, BTreeMap<String, String>>;

impl Survival {
    fn failed(version: Option<String>, error: String) -> Self {
        Self {
            version,
            error: Some(error),
            ..Self::default()
        }
    }
}

/// `own` is the real home's context, which is only read.
pub fn rehearse(own: &Context, hermes: &TrialHermes, request: &ApplyRequest) -> Result<Rehearsal> {
    let profile = &own.profile;
    let file = SpecFile::read(&profile.file_path)?;
    if file.spec.plugins.is_empty() {
        return Err(problem(
            format!(
                "{} names no plugin to rehearse with",
                profile.env.show(&file.path)
            ),
            "name one, as in `hermesctl try PLUGIN`, or name another file with -f",
        ));
    }
    let cast = cast_of(profile, &file)?;
    let throwaway = Throwaway {
        launcher: hermes.launcher(&profile.env, request.offline, own.report)?,
        is_withheld: &|name| !is_harmless_variable(name),
        is_offline: true,
        is_kept: false,
    };
    let work = |context: &Context| {
        let mut stage = Stage {
            context,
            host: context.find_host()?,
            text: relocated(&file.flattened()?, &file.folder)?,
            lock: file.lock_text()?,
            request,
            lease: None,
        };
        stage.rehearse(cast)
    };
    throwaway.run(&profile.env, own.report, work, |_, found| Ok(found))
}

fn cast_of(profile: &Profile, file: &SpecFile) -> Result<Cast> {
    let applied = Generation::current(&profile.state)?.origin.wanted.plugins;
    let mut cast = Cast::new();
    for (label, declared) in &file.spec.plugins {
        let applied = applied.get(label);
        let own = declared.own_manifest(&file.folder, &profile.env)?;
        let text = own
            .as_deref()
            .or(applied.and_then(|it| it.manifest.as_deref()));
        let inputs = match text.or(manifest::built_in(label)) {
            Some(text) => {
                let manifest = Manifest::shared(text, label)?;
                let inputs = manifest.inputs.iter();
                let value = |(name, input): (&String, &Input)| {
                    Some((name.clone(), stand_in(name, input, applied)?))
                };
                inputs.filter_map(value).collect()
            }
            // With no manifest, the inputs are variables.
            None => {
                let given = applied.iter().flat_map(|it| it.inputs.keys());
                let names = declared.inputs.keys().chain(given);
                names
                    .map(|name| (name.clone(), PLACEHOLDER.into()))
                    .collect()
            }
        };
        cast.insert(label.clone(), inputs);
    }
    Ok(cast)
}

/// The throwaway home, and what it is filled from.
struct Stage<'a> {
    context: &'a Context<'a>,
    host: Host,
    text: String,
    lock: Option<String>,
    request: &'a ApplyRequest,
    /// Keeps the supervisor from starting a gateway unasked.
    lease: Option<Lease>,
}

impl Stage<'_> {
    fn rehearse(&mut self, all: Cast) -> Result<Rehearsal> {
        let mut plugins = BTreeMap::new();
        let mut cast = Cast::new();
        // One at a time, so that a plugin which does not fit costs no other its try.
        for (label, inputs) in all {
            cast.insert(label.clone(), inputs);
            match self.put_in_place(&cast) {
                Ok(()) => {}
                // A server that cannot be reached says nothing about the plugin.
                Err(error) if is_caused_by::<Unavailable>(&error) => return Err(error),
                Err(error) => {
                    cast.remove(&label);
                    plugins.insert(label, Survival::failed(None, explain(&error).0));
                }
            }
        }
        while !cast.is_empty() {
            self.put_in_place(&cast)?;
            let generation = Generation::current(&self.context.profile.state)?;
            if let Some(health) = self.start(&generation)? {
                plugins.extend(survivals(health));
                break;
            }
            let label = self.stuck_plugin(&generation)?;
            let version = generation.content.plugins[&label].version.clone();
            let error = "the gateway ends or hangs while it loads".to_owned();
            cast.remove(&label);
            plugins.insert(label, Survival::failed(Some(version), error));
        }
        Ok(Rehearsal {
            hermes: self.host.version().to_owned(),
            plugins,
        })
    }

    fn put_in_place(&mut self, cast: &Cast) -> Result<()> {
        let path = &self.context.profile.file_path;
        let file = SpecFile::with_text(path, Some(only_plugins(&self.text, cast)?))?;
        let transaction = Transaction::begin(self.context)?;
        transaction.write_plain(path, file.text.clone())?;
        // An apply drops from the lock what its file does not name.
        transaction.write_plain(&file.lock_path, self.lock.clone())?;
        let request = ApplyRequest {
            mode: Mode::Write,
            ..self.request.clone()
        };
        self.apply(&transaction, Target::File(&file), &request)
    }

    /// An apply ends the lease along with its own.
    fn apply(
        &mut self,
        transaction: &Transaction,
        target: Target,
        request: &ApplyRequest,
    ) -> Result<()> {
        let applied = apply(transaction, self.host.clone(), target, request);
        drop(self.lease.take());
        self.lease = Some(Lease::take(&self.context.profile.state)?);
        applied.map(drop)
    }

    /// `None` if the gateway ends, or does not report in time.
    fn start(&mut self, generation: &Generation) -> Result<Option<Health>> {
        let profile = &self.context.profile;
        let request = ApplyRequest {
            mode: Mode::Restart,
            is_urgent: true,
            forgives: true,
            ..self.request.clone()
        };
        let transaction = Transaction::begin(self.context)?;
        let target = Target::Running(RestartPolicy::Always);
        self.apply(&transaction, target, &request)?;
        let _bar = self
            .context
            .report
            .begin_routine("Waiting for the gateway", None);
        let assessor = Assessor::new(profile, &self.host, generation);
        let on_disk = OnDisk::inspect(&assessor);
        let launches = SupervisorRecord::live(&profile.state).map_or(0, |it| it.launches);
        let outcome = wait_for(self.request.timeout, || {
            let ending = SupervisorRecord::live(&profile.state).map(|it| it.last_ending);
            if ending.is_none_or(|it| it.is_some_and(|it| it.launch >= launches)) {
                return Some(None);
            }
            let health = assessor.assess_gateway(&on_disk);
            let mut plugins = health.plugins.values();
            let is_known =
                plugins.all(|it| it.status.tier >= Some(Tier::Loaded) || it.has_failed());
            (health.is_up() && health.survey != Survey::Pending && is_known).then_some(Some(health))
        });
        Ok(outcome.flatten())
    }

    /// The plugin whose `register` had not returned when the gateway failed.
    fn stuck_plugin(&self, generation: &Generation) -> Result<Label> {
        let receipts = Receipt::all(&self.context.profile.state);
        let receipts = receipts.filter(|it| it.generation == generation.id);
        let entries = receipts.flat_map(|receipt| receipt.entries);
        let mut loading = entries.filter(|(_, entry)| entry.state == EntryState::Loading);
        let owner = loading.find_map(|(name, _)| generation.content.owner_of(&name));
        let limit = Period(self.request.timeout);
        owner.map(|(label, _)| label.clone()).ok_or_else(|| {
            problem(
                format!("the gateway of that Hermes ended, or did not report in {limit}"),
                "try the plugins one by one, as in `hermesctl try PLUGIN`",
            )
        })
    }
}

fn survivals(health: Health) -> impl Iterator<Item = (Label, Survival)> {
    health.plugins.into_iter().map(|(label, plugin)| {
        let status = plugin.status;
        let survives = status.tier >= Some(Tier::Loaded);
        // The other causes may come from the made-up settings.
        let unused = status.withheld.iter();
        let unused = unused.filter(|it| matches!(it.cause, Cause::Ignored | Cause::Taken));
        let survival = Survival {
            unused: unused.map(ToString::to_string).collect(),
            version: Some(status.version),
            survives,
            error: if survives { None } else { status.error },
        };
        (label, survival)
    })
}
