//! `uninstall`: takes back everything that hermesctl did to a profile.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context as _, Result};
use jiff::Timestamp;
use serde::Serialize;

use crate::apply::restore::{forget_outside_paths, orphaned_plugins};
use crate::apply::{
    DataChange, Edit, PlannedChange, Proposal, Transaction, apply, collect_pinned, keep_strays,
    own_hermes, preview,
};
use crate::edit::text;
use crate::hermes::{CONFIG_FILE, ENV_FILE, Host};
use crate::lifecycle::{Autostart, Lease, Supervision, client};
use crate::model::{Secret, Service, after_change, problem};
use crate::os::{command, files};
use crate::profile::{ApplyRequest, Context, Mode, Profile, Target};
use crate::service::{self, Ownership, Verb, managers};
use crate::state::{Generation, Neighbours, Provided, SupervisorRecord, Vault};

const START_LIMIT: Duration = Duration::from_secs(120);

/// What `uninstall` has undone.
#[derive(Serialize)]
pub struct Uninstalled {
    changes: Vec<PlannedChange>,
    /// The services that `--takeover` had turned off.
    given_back: Vec<Service>,
}

/// `None` if the profile has nothing of ours. `is_confirmed` answers the question about secrets in
/// advance.
pub fn uninstall_all(context: &Context, is_confirmed: bool) -> Result<Option<Uninstalled>> {
    let Profile {
        env, home, state, ..
    } = &context.profile;
    let has_loaders = || !orphaned_plugins(home, &Generation::empty()).is_empty();
    if !state.dir.exists() && !has_loaders() && client::find_supervisor(state).is_none() {
        return Ok(None);
    }
    if context.profile.is_inside_gateway() {
        return Err(problem(
            "this would stop the gateway that it is running in",
            "run it from a terminal",
        ));
    }
    if SupervisorRecord::live(state).is_some_and(|it| it.ends_its_container()) {
        return Err(problem(
            "this would stop the container that it is running in",
            "stop the container, and run `hermesctl uninstall` as the command of another on the same volume",
        ));
    }
    let host = context.find_host().unwrap_or_else(|error| {
        context.report.warn(&format!(
            "{error:#}\n  so the plugins' own steps cannot be undone"
        ));
        Host::absent()
    });
    ensure_others_keep_hermes(&context.profile)?;
    let transaction = Transaction::seize(context)?;
    let reaches_outside = Generation::current(state)?.content.reaches_outside_home();
    if reaches_outside && let Err(error) = Neighbours::of(env, home) {
        context.report.warn(&format!(
            "{error:#}\n  so the files outside this home stay as they are"
        ));
        forget_outside_paths(context)?;
    }
    // It is planned twice: here to refuse before anything stops, and later for the files as the
    // gateway left them.
    let request = ApplyRequest {
        mode: Mode::Write,
        ..ApplyRequest::new("uninstall")
    };
    let (proposal, _) = preview(context, host.clone(), Target::Nothing, &request)?;
    let secrets = Vec::from_iter(secrets_to_be_lost(&context.profile, &proposal)?).join(", ");
    if !is_confirmed && !secrets.is_empty() {
        confirm_loss_of(context, &secrets)?;
    }
    let undone = take_back(transaction, host, &request).map_err(after_change)?;
    if !secrets.is_empty() {
        context
            .report
            .say(&format!("These secrets are deleted: {secrets}"));
    }
    Ok(Some(undone))
}

/// Whether the machine has no Hermes but the one that this profile has pinned.
fn loses_hermes(profile: &Profile) -> Result<bool> {
    let owns_pin = profile.pin()?.is_some_and(|it| it.owner == profile.home);
    Ok(owns_pin && own_hermes(profile).is_err())
}

fn ensure_others_keep_hermes(profile: &Profile) -> Result<()> {
    if !loses_hermes(profile)? {
        return Ok(());
    }
    let others = profile.others_on_same_hermes();
    let Some(other) = others.iter().find(|it| it.is_managed()) else {
        return Ok(());
    };
    let name = &other.home.profile;
    Err(problem(
        format!(
            "the profile {name} runs on the Hermes that this would delete, and there is no other"
        ),
        format!("run `hermesctl uninstall -p {name}` first, or install a Hermes of your own"),
    ))
}

/// The secrets that were given once, at a prompt, by a flag or by a variable, and that would be nowhere afterwards.
fn secrets_to_be_lost(profile: &Profile, proposal: &Proposal) -> Result<BTreeSet<String>> {
    let mut remaining = String::new();
    for file in [ENV_FILE, CONFIG_FILE] {
        let text = match Edit::of(&proposal.plan.steps, file) {
            Some(edit) => edit.after.text.clone(),
            // No secret is known to remain in a file that cannot be read, so the user is asked.
            None => text::read(&profile.home.dir.join(file)).unwrap_or_default(),
        };
        remaining.extend(text);
    }
    let vault = Vault::load(&profile.state)?;
    let is_lost = |given: &Provided| {
        let is_unset = |variable: &String| profile.env.get(variable).is_none();
        let was_given_once = given.is_kept || given.variable.as_ref().is_some_and(is_unset);
        let goes = |secret: Secret| !remaining.contains(secret.expose());
        was_given_once && Vault::has_token(&given.value) && vault.open(&given.value).is_ok_and(goes)
    };
    let wanted = &proposal.current().origin.wanted;
    let mut names = BTreeSet::new();
    for (label, plugin) in &wanted.plugins {
        let lost = plugin.inputs.iter().filter(|(_, it)| is_lost(it));
        names.extend(lost.map(|(name, _)| format!("{label}'s {name}")));
    }
    let of_parts = wanted.parts.values().flat_map(|part| &part.given);
    names.extend(
        of_parts
            .filter(|(_, it)| is_lost(it))
            .map(|(name, _)| name.clone()),
    );
    Ok(names)
}

/// With no terminal, nobody is asked.
fn confirm_loss_of(context: &Context, secrets: &str) -> Result<()> {
    let question =
        format!("This deletes {secrets}, which you would have to give again. Go on? [y/N] ");
    match context
        .report
        .ask(&question)
        .map(|answer| answer.trim().to_lowercase())
        .as_deref()
    {
        None | Some("y" | "yes") => Ok(()),
        Some(_) => Err(problem(
            "nothing was uninstalled",
            "`hermesctl stop` stops the gateway and deletes nothing",
        )),
    }
}

fn take_back(transaction: Transaction, host: Host, request: &ApplyRequest) -> Result<Uninstalled> {
    let context = transaction.context;
    let profile = &context.profile;
    let mut others = profile.others_in_gateway();
    others.retain(|other| Generation::current(&other.state).is_ok_and(|it| !it.is_empty()));
    let loses_hermes = loses_hermes(profile)?;
    let had_gateway = Supervision::own(context).stop_ours()?;
    let emptied = apply(&transaction, host, Target::Nothing, request)?;
    if let Some(failure) = emptied.failure {
        return Err(problem(failure.message, failure.hint.unwrap_or_default()));
    }
    let given_back = profile.state.remembered()?.taken;
    for service in &given_back {
        give_back(context, service);
    }
    Autostart::of(profile).remove()?;
    // Under the lease, the shared supervisor's monitor writes nothing into this profile.
    let supervised = profile.server.as_ref().filter(|it| it.is_managed());
    let _lease = supervised.map(|it| Lease::take(&it.state)).transpose()?;
    let logs = profile.state.log_policy().files();
    let heir = if had_gateway && profile.server.is_none() {
        others.first()
    } else {
        None
    };
    let next_step = match &profile.server {
        Some(server) => {
            // From here on, the shared supervisor leaves this profile alone.
            profile.state.forget_remembered()?;
            leave_shared_gateway(context, server, others.is_empty())
        }
        None if loses_hermes => {
            "Hermes is gone too, since hermesctl had installed it; its home is kept.".into()
        }
        None if given_back.is_empty() && heir.is_none() => {
            profile.home.address(release_gateway(profile, had_gateway)?)
        }
        None => String::new(),
    };

    Neighbours::leave(&profile.env, &profile.home)?;
    for (path, _) in logs {
        files::remove(&path)?;
    }
    rescue_users_files(context)?;
    transaction
        .delete_state()
        .context("all is undone, but our own folder remains")?;
    collect_pinned(context, None).context("all is undone, but a pinned Hermes remains")?;
    if let Some(heir) = heir {
        start_for(context, heir);
    }
    let file = profile.show(&profile.file_path);
    let message =
        format!("Uninstalled. {file}, its lock and the plugins' data are kept. {next_step}");
    context.report.say(message.trim_end());
    Ok(Uninstalled {
        changes: emptied.changes,
        given_back,
    })
}

/// Has the shared gateway restarted without the plugins, and says what the user has to know.
fn leave_shared_gateway(context: &Context, server: &Profile, is_last: bool) -> String {
    let owner = service::find_gateway(&server.env, &server.home).map(|(_, owner)| owner);
    let is_restarted = || {
        let supervisor = SupervisorRecord::live(&server.state)?;
        // The turns of the other profiles are not to be cut off.
        let patience = server.state.settings().turn_timeout.0;
        let supervision = Supervision::new(context);
        supervision.relaunch(&supervisor, false, patience).ok()
    };
    let gateway = match owner {
        None => "",
        Some(Ownership::Ours | Ownership::Service(_)) if is_restarted().is_some() => {
            "The gateway is restarting without the plugins. "
        }
        Some(_) => "Restart your gateway, which still has the plugins loaded. ",
    };
    if !is_last || !server.is_managed() {
        return gateway.to_owned();
    }
    format!(
        "{gateway}`hermesctl uninstall --hermes-profile {}` removes its supervisor.",
        server.home.profile
    )
}

/// The other profiles of a shared gateway still need it, and a supervisor.
fn start_for(context: &Context, served: &Profile) {
    let name = &served.home.profile;
    let _bar = context.report.begin_routine(
        &format!("Starting the gateway for the profile {name}"),
        None,
    );
    let mut start = served.home.own_command(&served.env, "start");
    match command::run(start.arg("--no-verify"), START_LIMIT) {
        Ok(ran) if ran.succeeded() => context.report.say(&format!(
            "The gateway and its supervisor run on, for the plugins of the profile {name}"
        )),
        _ => context.report.warn(&format!(
            "the gateway is stopped; start it with `hermesctl start --hermes-profile {name}`"
        )),
    }
}

/// Restarts a gateway that a service runs, and says what the user has to know about any other.
fn release_gateway(profile: &Profile, had_gateway: bool) -> Result<&'static str> {
    let Profile { env, home, .. } = profile;
    Ok(match service::find_gateway(env, home) {
        Some((process, Ownership::Service(owner))) => {
            managers::act_on_gateway(env, home, &owner, Some(process), Verb::Restart)?;
            "The gateway is restarting without the plugins."
        }
        Some(_) => "Restart your gateway, which still has the plugins loaded.",
        None if had_gateway => {
            "The gateway is stopped; `hermes gateway run` or `hermes gateway \
                 install` starts it."
        }
        None => "",
    })
}

/// Moves out of our folder whatever in it is not ours.
fn rescue_users_files(context: &Context) -> Result<()> {
    let Profile { home, state, .. } = &context.profile;
    let aside = state.dir.join("aside");
    if !files::children(&aside).is_empty() {
        let kept = home
            .dir
            .join(format!("moved-aside-{}", Timestamp::now().as_second()));
        files::rename(aside, &kept)?;
        context.report.warn(&format!(
            "what could not be moved back is in {}",
            kept.display()
        ));
    }
    DataChange::begin(&context.profile)?.finish_for_good()?;
    for site in files::children(&state.sites()) {
        keep_strays(context, &site)?;
    }
    Ok(())
}

fn give_back(context: &Context, service: &Service) {
    let env = &context.profile.env;
    let result = managers::act(env, service, Verb::Enable)
        .and_then(|()| managers::act(env, service, Verb::Start));
    match result {
        Ok(()) => context
            .report
            .say(&format!("  + {service} runs the gateway again")),
        Err(error) => context.report.warn(&format!("{error:#}")),
    }
}
