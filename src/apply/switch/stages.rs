//! The stages of a switch of Hermes, in their order.

use std::path::Path;

use anyhow::Result;

use super::choice::{choose_hermes, host_of};
use super::copy::{DATABASE, HomeCopy, delete_abandoned_copies};
use super::followers;
use super::own_install::{own_hermes, path_advice};
use super::rehearsal::{Rehearsal, Subject};
use super::safeguard::{safeguard_in, write_now};
use super::verdict::Terms;
use crate::apply::desired::Switch;
use crate::apply::execute::ApplyReport;
use crate::apply::journal::Edit;
use crate::apply::pipeline;
use crate::apply::proposal::Proposal;
use crate::apply::transaction::Transaction;
use crate::edit::text;
use crate::hermes::{CONFIG_FILE, Host};
use crate::model::{Manager, Silent, problem};
use crate::os::{fail, files};
use crate::profile::{ApplyRequest, Context, Mode, Profile, Target};
use crate::service::{self, Ownership};
use crate::spec::SpecFile;
use crate::state::{Generation, HermesId, Outcome, Rewrite, Upgrade, Upgrades};

/// What the rehearsals of a switch have shown.
pub struct Rehearsed {
    /// `None` on a machine with no Hermes.
    pub from: Option<String>,
    pub to: String,
    pub profiles: Vec<Rehearsal>,
    /// The same in words.
    pub lines: Vec<String>,
    /// Why the switch must not be made.
    pub refusal: Option<anyhow::Error>,
}

/// One apply, with the Hermes that it is for.
struct Chosen<'a> {
    context: &'a Context<'a>,
    request: &'a ApplyRequest,
    host: Host,
    given: Target<'a>,
    /// The file of `given`, with that Hermes in its lock.
    file: Option<SpecFile>,
    switch: Option<Switch>,
    followers: Vec<Profile>,
    /// The safeguard that the switch needs, and those of the upgrades that it takes back.
    safeguard: Option<Rewrite>,
    spent_safeguards: Vec<Rewrite>,
}

/// Works out what an apply would do, and makes every check that keeps nothing in the home. `serving`
/// may be absent.
pub fn preview(
    context: &Context,
    serving: Host,
    target: Target,
    request: &ApplyRequest,
) -> Result<(Proposal, Option<Rehearsed>)> {
    let mut chosen = Chosen::new(context, serving, target, request)?;
    let rehearsed = chosen.rehearse()?;
    let proposal = pipeline::preview(
        context,
        chosen.host.clone(),
        chosen.switch.as_ref(),
        chosen.target(),
        request,
    )?;
    Ok((proposal, rehearsed))
}

/// Makes the home as `target` says. An error means that nothing was changed, unless it is an
/// `AfterChange`. `serving` may be absent.
pub fn apply(
    transaction: &Transaction,
    serving: Host,
    target: Target,
    request: &ApplyRequest,
) -> Result<ApplyReport> {
    let context = transaction.context;
    let mut chosen = Chosen::new(context, serving, target, request)?;
    if let Some(rehearsed) = chosen.rehearse()? {
        rehearsed
            .lines
            .iter()
            .for_each(|line| context.report.say(line));
        rehearsed.refusal.map_or(Ok(()), Err)?;
        if rehearsed.profiles.iter().any(|it| it.no_way_back.is_some()) {
            chosen.keep_chats()?;
        }
    }
    if let Some(pin) = &chosen.host.pin {
        pin.lend_environments_to(&context.profile.home)?;
    }
    if chosen.switch.is_none() {
        return chosen.run_pipeline(transaction);
    }
    chosen.switch_over(transaction)
}

impl<'a> Chosen<'a> {
    fn new(
        context: &'a Context<'a>,
        mut serving: Host,
        given: Target<'a>,
        request: &'a ApplyRequest,
    ) -> Result<Self> {
        let profile = &context.profile;
        delete_abandoned_copies(&profile.env);
        let root = profile.pin()?;
        let is_owner = root.as_ref().is_some_and(|it| it.owner == profile.home);
        let in_use = root.map(|it| it.pin);
        // Another apply, or the undoing of one, may have switched Hermes since the caller looked.
        if serving.pin != in_use {
            serving = profile.host().unwrap_or_else(|_| Host::absent());
        }
        let mut file = None;
        let host = match given {
            Target::File(declared) => {
                let choice = choose_hermes(context, &serving, declared, request)?;
                file = Some(choice.file);
                choice.host
            }
            Target::Stored(generation) | Target::Reverted(generation, _) => {
                host_of(context, generation, &serving)?
            }
            Target::Running(_) if is_owner => {
                host_of(context, &Generation::current(&profile.state)?, &serving)?
            }
            Target::Running(_) if serving.is_absent() => profile.host()?,
            // The plugins' own steps are undone with the Hermes that ran them.
            Target::Running(_) | Target::Nothing => serving.clone(),
        };
        let is_switch = match given {
            Target::Nothing => is_owner,
            _ => host.pin.as_ref().map(|it| &it.folder) != in_use.as_ref().map(|it| &it.folder),
        };
        let mut chosen = Self {
            context,
            request,
            host,
            given,
            file,
            switch: None,
            followers: Vec::new(),
            safeguard: None,
            spent_safeguards: Vec::new(),
        };
        if is_switch {
            chosen.begin_switch(serving)?;
        }
        Ok(chosen)
    }

    fn target(&self) -> Target<'_> {
        self.file.as_ref().map_or(self.given, Target::File)
    }

    /// A switch first takes back what the versions beyond its goal have rewritten.
    fn begin_switch(&mut self, from: Host) -> Result<()> {
        let profile = &self.context.profile;
        let goal = match self.given {
            Target::Nothing => own_hermes(profile).ok(),
            _ => Some(self.host.clone()),
        };
        let mut upgrades = Upgrades::load(&profile.state)?;
        let undone = goal
            .map(|it| upgrades.take_back_to(&HermesId::of(&it)))
            .unwrap_or_default();
        let rewrites = undone.iter().flat_map(|it| it.rewrites.iter().rev());
        self.spent_safeguards = undone
            .iter()
            .filter_map(|it| it.safeguard.clone())
            .collect();
        self.followers = profile.others_on_same_hermes();
        self.switch = Some(Switch {
            is_one_way: from.is_absent(),
            from,
            rewrites: rewrites.map(Rewrite::reversed).collect(),
            upgrades,
        });
        Ok(())
    }

    /// `None` where there is no switch, or one that must not wait: the way back after a failure, which
    /// was rehearsed with the upgrade, and one that the user has asked not to verify.
    fn rehearse(&mut self) -> Result<Option<Rehearsed>> {
        let Self {
            context, request, ..
        } = *self;
        let is_return = !matches!(self.given, Target::File(_));
        let is_due = !is_return || (request.initiator.is_person() && request.mode == Mode::Prove);
        let Some(mut switch) = self.switch.clone().filter(|_| is_due) else {
            return Ok(None);
        };
        let proposal = pipeline::propose(
            context,
            self.host.clone(),
            Some(&switch),
            self.target(),
            request,
        )?;
        ensure_gateway_can_follow(context, &proposal, request)?;
        let to = self
            .host
            .pin
            .as_ref()
            .map_or(self.host.version(), |it| &it.version)
            .to_owned();
        let bar = context.report.begin(
            &format!("Rehearsing Hermes {to} on a copy of the home"),
            None,
        );
        let mut profiles = Vec::new();
        let mut rewrites = Vec::new();
        for profile in [&context.profile].into_iter().chain(&self.followers) {
            let rehearsal = self.rehearse_in(profile, &proposal, is_return)?;
            rewrites.extend(rehearsal.rewrites.iter().map(|it| {
                Rewrite {
                    path: context
                        .profile
                        .home
                        .relative(&profile.home.dir.join(&it.path)),
                    ..it.clone()
                }
            }));
            profiles.push(rehearsal);
        }
        drop(bar);

        let terms = Terms {
            from: switch.from.version(),
            to: &to,
            owner: &context.profile.home.profile,
            consent: &self
                .file
                .clone()
                .map_or_else(|| context.profile.file_or_empty(), Ok)?
                .spec
                .hermes,
            is_by_person: request.initiator.is_person(),
        };
        let lines = profiles.iter().flat_map(|it| terms.lines(it)).collect();
        let refusal = profiles.iter().find_map(|it| terms.judge(it).err());
        let from = (!switch.from.is_absent()).then(|| switch.from.version().to_owned());

        let [from_id, to_id] = [&switch.from, &self.host].map(HermesId::of);
        if !to_id.is_older_than(&from_id) {
            self.safeguard = safeguard_in(&proposal);
        }
        if !rewrites.is_empty() || self.safeguard.is_some() {
            let safeguard = self.safeguard.clone();
            switch.upgrades.push(Upgrade {
                from: from_id,
                to: to_id,
                rewrites: rewrites.clone(),
                safeguard,
            });
        }
        switch.rewrites.extend(rewrites);
        switch.is_one_way |= profiles.iter().any(|it| it.no_way_back.is_some());
        self.switch = Some(switch);
        Ok(Some(Rehearsed {
            from,
            to,
            profiles,
            lines,
            refusal,
        }))
    }

    fn rehearse_in(
        &self,
        profile: &Profile,
        proposal: &Proposal,
        is_return: bool,
    ) -> Result<Rehearsal> {
        let owner = &self.context.profile;
        let context = &Context::new(profile.clone(), &Silent);
        let wanted = if profile.home == owner.home {
            proposal.desired.generation.clone()
        } else {
            followers::fitted(context, &self.host)?
        };
        let planned = |name: &Path| {
            let path = profile.home.dir.join(name);
            match Edit::of(&proposal.plan.steps, owner.home.relative(&path)) {
                Some(edit) => Ok(edit.after.text.clone()),
                None => text::read_own(&path),
            }
        };
        let subject = Subject {
            context,
            from: proposal.desired.serving_host(),
            to: &self.host,
            current: &Generation::current(&profile.state)?,
            wanted: &wanted,
            planned: &planned,
            is_return,
        };
        subject.rehearse()
    }

    /// Before a switch with no way back, saves each profile's chats as the earlier Hermes can read them.
    fn keep_chats(&self) -> Result<()> {
        let Context {
            profile, report, ..
        } = self.context;
        let name = format!("before-hermes-{}.{DATABASE}", self.host.version());
        for home in self.followers.iter().chain([profile]).map(|it| &it.home) {
            let [database, kept] = [
                home.dir.join(DATABASE),
                home.dir.join("backups").join(&name),
            ];
            let Some(found) = files::if_present(database.metadata())? else {
                continue;
            };
            files::ensure_room(&kept, 2 * found.len(), "the copy of the chats")?;
            files::create_private_dir(&kept.with_file_name(""))?;
            HomeCopy::empty(&profile.env)?.back_up(&self.host, &database, &kept)?;
            files::make_private(&kept)?;
            report.warn(&format!(
                "this cannot be undone; the chats so far are also in {}",
                profile.env.show(&kept)
            ));
        }
        Ok(())
    }

    fn run_pipeline(&self, transaction: &Transaction) -> Result<ApplyReport> {
        pipeline::apply(
            transaction,
            self.host.clone(),
            self.switch.as_ref(),
            self.target(),
            self.request,
        )
    }

    fn switch_over(&self, transaction: &Transaction) -> Result<ApplyReport> {
        let Context {
            profile, report, ..
        } = self.context;
        fail::point("hermes rehearsed", &profile.home.dir);
        let switch = || {
            if let Some(safeguard) = &self.safeguard {
                write_now(self.context, safeguard)?;
                report.say(&format!(
                    "  ~ {CONFIG_FILE:<13} sessions, before the switch"
                ));
            }
            if !matches!(self.given, Target::Nothing) {
                followers::prepare_served(transaction, &self.followers, &self.host)?;
            }
            self.run_pipeline(transaction)
        };
        let result = switch();
        followers::follow(transaction, &self.followers, self.request);

        let now = profile.pin().ok().flatten().map(|it| it.pin);
        let spent = match result.as_ref().map(|it| it.outcome) {
            Ok(Outcome::Proven) => self.spent_safeguards.as_slice(),
            // `uninstall` has stopped the gateway first.
            Ok(_) if matches!(self.given, Target::Nothing) => self.spent_safeguards.as_slice(),
            Ok(Outcome::RolledBack) | Err(_) if now != self.host.pin => self.safeguard.as_slice(),
            _ => &[],
        };
        if let Err(error) = spent
            .iter()
            .try_for_each(|it| write_now(self.context, &it.reversed()))
        {
            report.warn(&format!("{error:#}"));
        }
        if let Some(advice) = now
            .filter(|_| self.request.initiator.is_person())
            .and_then(|it| path_advice(profile, &it))
        {
            report.warn(&advice);
        }
        result
    }
}

/// The service that `hermes gateway install` has made names the Python of the user's own Hermes.
fn ensure_gateway_can_follow(
    context: &Context,
    proposal: &Proposal,
    request: &ApplyRequest,
) -> Result<()> {
    if proposal.desired.host.pin.is_none() || request.consent.takeover {
        return Ok(());
    }
    let running = match &proposal.observed.owner {
        Some(Ownership::Service(service)) => Some(service.clone()),
        _ => None,
    };
    let service = running
        .or_else(|| service::enabled_service(&context.profile.env, context.profile.gateway_home()));
    match service.filter(|it| it.manager != Manager::Other) {
        Some(service) => Err(problem(
            format!("{service} starts the gateway on your own Hermes, whatever is pinned"),
            "add --takeover, and hermesctl runs the gateway; `hermesctl uninstall` gives it back",
        )),
        None => Ok(()),
    }
}
