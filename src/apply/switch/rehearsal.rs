//! Has another Hermes meet a copy of one profile, and notes what it does there.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::contents::{memories_in, pause_jobs, write_tree};
use super::copy::HomeCopy;
use super::masks::{Masks, isolated};
use crate::apply::desired::compose_again;
use crate::apply::pipeline;
use crate::apply::transaction::Transaction;
use crate::edit::{Claim, Document, Format, Rule, lookup};
use crate::health::{EntryState, ImportFailure, Receipt};
use crate::hermes::cron::JOBS_FILE;
use crate::hermes::{CONFIG_FILE, DryTurn, DryTurnResult, ENV_FILE, Host};
use crate::kinds::{well_known, with_stand_ins};
use crate::model::{Silent, explain, find_cause};
use crate::os::files;
use crate::profile::{ApplyRequest, Context, Mode, Profile, ProfileChoice, Target};
use crate::state::{Generation, HermesId, Rewrite, State, Wanted};

/// The files with keys that a migration may rewrite.
const SETTINGS: [&str; 3] = [CONFIG_FILE, ENV_FILE, JOBS_FILE];

/// What another Hermes has done to the copy of one profile.
#[derive(Default, Serialize)]
pub struct Rehearsal {
    pub profile: String,
    pub replaced_files: Vec<PathBuf>,
    pub deleted_files: Vec<PathBuf>,
    pub deleted_chats: Chats,
    /// The files of memories that have lost a line.
    pub deleted_memories: Vec<PathBuf>,
    /// The scheduled jobs, by their names.
    pub deleted_jobs: Vec<String>,
    /// The plugins that load in the copy with neither Hermes, so that nothing is known of them.
    pub untested_plugins: Vec<String>,
    /// Each plugin that loads now and would not, with the reason.
    pub lost_plugins: BTreeMap<String, String>,
    /// `None` if the dry turn has passed.
    pub dry_turn_error: Option<String>,
    /// Why the Hermes in use could not take the home back afterwards.
    pub no_way_back: Option<String>,
    /// Set if it deletes chats after so many days, and the one in use keeps them longer.
    pub new_retention_days: Option<f64>,
    /// Whether the Hermes in use cannot hold a turn in any home.
    #[serde(skip)]
    pub is_old_broken: bool,
    /// Their paths start at the profile's home.
    #[serde(skip)]
    pub rewrites: Vec<Rewrite>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Chats {
    pub count: u64,
    /// The newest few, each with its id, its source and its date.
    pub examples: Vec<String>,
}

/// One profile, before and after the switch.
pub struct Subject<'a> {
    pub context: &'a Context<'a>,
    /// It may be absent.
    pub from: &'a Host,
    pub to: &'a Host,
    pub current: &'a Generation,
    pub wanted: &'a Generation,
    /// Gives a file's text as the apply would leave it, by its path in the profile's home.
    pub planned: &'a dyn Fn(&Path) -> Result<Option<String>>,
    /// Whether `wanted` has been proven before, so that only the home has to be tried.
    pub is_return: bool,
}

impl Subject<'_> {
    pub fn rehearse(&self) -> Result<Rehearsal> {
        let profile = &self.context.profile;
        let copy = HomeCopy::of(profile, self.current, self.to)?;
        let memories = memories_in(&copy)?;
        let mut rehearsal = Rehearsal {
            profile: profile.home.profile.clone(),
            ..Rehearsal::default()
        };
        let [config_before, config_after] = self.migrate(&copy, &mut rehearsal)?;
        if rehearsal.dry_turn_error.is_some() {
            return Ok(rehearsal);
        }

        // The variables would have the gateway connect to the user's platforms.
        let variables = Document::tree_of(&copy.home.dir.join(ENV_FILE))?;
        files::remove(&copy.home.dir.join(ENV_FILE))?;
        let jobs = pause_jobs(&copy)?;
        let new = self.hold_turn(&copy, self.to, self.wanted, &config_after)?;
        rehearsal.deleted_jobs = self.lost_jobs(&copy, &jobs, &new)?;
        self.compare_files(&copy, &memories, &mut rehearsal)?;
        let has_control = !self.from.is_absent() && !self.is_return;
        let old = has_control
            .then(|| self.hold_turn(&copy, self.from, self.current, &config_before))
            .transpose()?;
        if let Some(old) = &old {
            rehearsal.lost_plugins = lost_plugins(old, &new);
            rehearsal.untested_plugins = failing_in_both(old, &new);
        }
        if !rehearsal.untested_plugins.is_empty() {
            let configs = [&config_before, &config_after];
            self.load_with_variables(&copy, variables, configs, &mut rehearsal)?;
        }
        rehearsal.lost_plugins.extend(self.set_aside());
        let mut errors = [new.error, old.and_then(|it| it.error)];
        if errors[1].is_some() {
            // A plugin may refuse every turn that has no network, or that comes from a stranger.
            errors[1] = self.hold_bare_turn(&copy, self.from, &config_before)?;
            if errors[0].is_some() && errors[1].is_none() {
                errors[0] = self.hold_bare_turn(&copy, self.to, &config_after)?;
            }
        }
        [rehearsal.dry_turn_error, rehearsal.no_way_back] = errors;
        if rehearsal.no_way_back.is_some() {
            let control = HomeCopy::empty(&profile.env)?;
            rehearsal.is_old_broken = self
                .hold_bare_turn(&control, self.from, &json!({}))?
                .is_some();
        }
        if rehearsal.dry_turn_error.is_none() {
            self.count_lost_chats(&copy, [&config_before, &config_after], &mut rehearsal)?;
        }
        Ok(rehearsal)
    }

    /// Gives the masked config as it is before the migration, and after it.
    fn migrate(&self, copy: &HomeCopy, rehearsal: &mut Rehearsal) -> Result<[Value; 2]> {
        let mut masks = Masks::default();
        let mut written = Vec::new();
        for name in SETTINGS.map(Path::new) {
            let Some(text) = (self.planned)(name)? else {
                continue;
            };
            let format = Format::of(name);
            let document = Document::parse(format, Some(text));
            let tree = document
                .with_context(|| {
                    format!(
                        "{} does not parse",
                        self.context.profile.home.dir.join(name).display()
                    )
                })?
                .tree;
            write_tree(copy, name, &masks.hide(format, tree))?;
            written.push((name, Document::tree_of(&copy.home.dir.join(name))?));
        }
        let config = || Document::tree_of(&copy.home.dir.join(CONFIG_FILE));
        let config_before = config()?;
        let [from, to] = [self.from, self.to].map(HermesId::of);
        // Hermes takes a config with no version for an ancient one, and would clear keys that are in use.
        let has_version = config_before.get("_config_version").is_some();
        if has_version
            && from != to
            && !to.is_older_than(&from)
            && let Err(error) = copy.step::<()>(self.to, "migrate", json!({}))
        {
            rehearsal.dry_turn_error = Some(format!(
                "it cannot migrate the settings: {}",
                explain(&error).0
            ));
        }
        for (name, before) in written {
            let path = copy.home.dir.join(name);
            let [before, mut after] =
                [before, Document::tree_of(&path)?].map(|it| masks.reveal(it));
            keep_claimed_values(
                self.wanted.content.claims_on(&name.to_string_lossy()),
                &before,
                &mut after,
            )?;
            rehearsal
                .rewrites
                .extend(Rewrite::between(name.into(), before, after));
        }
        Ok([config_before, config()?])
    }

    /// A plugin may need a variable to load, and not have declared it. So the untested ones get
    /// another try, with the masked `variables`. Only what loads counts there, and not the turn.
    fn load_with_variables(
        &self,
        copy: &HomeCopy,
        variables: Value,
        configs: [&Value; 2],
        rehearsal: &mut Rehearsal,
    ) -> Result<()> {
        let variables = isolated(variables, copy.scratch.path());
        let load = |host, generation, config| {
            write_tree(copy, Path::new(ENV_FILE), &variables)?;
            self.hold_turn(copy, host, generation, config)
        };
        let new = load(self.to, self.wanted, configs[1])?;
        let old = load(self.from, self.current, configs[0])?;
        rehearsal.lost_plugins.extend(lost_plugins(&old, &new));
        let has_loaded = |name: &String| old.plugins.get(name) == Some(&None);
        rehearsal.untested_plugins.retain(|name| !has_loaded(name));
        Ok(files::remove(&copy.home.dir.join(ENV_FILE))?)
    }

    /// With the plugins that both generations have, as `generation` has them.
    fn hold_turn(
        &self,
        copy: &HomeCopy,
        host: &Host,
        generation: &Generation,
        config: &Value,
    ) -> Result<DryTurnResult> {
        write_tree(
            copy,
            Path::new(CONFIG_FILE),
            &isolated(config.clone(), copy.scratch.path()),
        )?;
        let refused = self.install_plugins(copy, host, generation)?;
        let state = State::of(&copy.home);
        files::remove_folder(&state.run(""))?;
        let mut result = dry_turn(copy, host)?;
        for (name, entry) in Receipt::all(&state).flat_map(|receipt| receipt.entries) {
            let is_loaded = entry.state == EntryState::Loaded;
            let error = entry
                .error
                .unwrap_or("the gateway ends or hangs while it loads".into());
            result.plugins.insert(name, (!is_loaded).then_some(error));
        }
        result
            .plugins
            .extend(refused.into_iter().map(|(name, why)| (name, Some(why))));
        Ok(result)
    }

    /// With no plugin. Gives the error, if there is one.
    fn hold_bare_turn(
        &self,
        copy: &HomeCopy,
        host: &Host,
        config: &Value,
    ) -> Result<Option<String>> {
        let mut config = isolated(config.clone(), copy.scratch.path());
        for key in [
            &["plugins"][..],
            &["memory", "provider"],
            &["context", "engine"],
        ] {
            Claim::new(key, Rule::Unset).enforce(&mut config)?;
        }
        write_tree(copy, Path::new(CONFIG_FILE), &config)?;
        Ok(dry_turn(copy, host)?.error)
    }

    /// Gives the entries that cannot even be imported, each with the reason.
    fn install_plugins(
        &self,
        copy: &HomeCopy,
        host: &Host,
        generation: &Generation,
    ) -> Result<BTreeMap<String, String>> {
        let mut refused = BTreeMap::new();
        let is_in_both = |label| {
            [self.current, self.wanted]
                .iter()
                .all(|it| it.content.plugins.contains_key(label))
        };
        let mut plugins = Vec::from_iter(
            generation
                .origin
                .wanted
                .plugins
                .iter()
                .filter(|(label, _)| is_in_both(*label)),
        );
        if plugins.is_empty() || self.is_return {
            return Ok(refused);
        }
        let choice = ProfileChoice {
            launcher: Some(host.launcher.clone()),
            ..ProfileChoice::default()
        };
        let mut profile = Profile::open(&copy.env, &choice)?;
        profile.is_trial = true;
        let mut context = Context::new(profile, &Silent);
        context.package_env = self.context.package_env.clone();
        let file = self
            .context
            .profile
            .file_or_empty()?
            .with_lock(generation.origin.lock.clone());
        let scope = well_known(&context.profile, host);
        let request = ApplyRequest {
            mode: Mode::Write,
            ..ApplyRequest::automatic("rehearsal")
        };
        loop {
            let mut wanted = Wanted::default();
            for (label, plugin) in &plugins {
                wanted.plugins.insert(
                    (*label).clone(),
                    with_stand_ins(label, plugin, &scope, &copy.env)?,
                );
            }
            let staged = compose_again(&context, host, &file, &wanted, &Generation::empty())?;
            let transaction = Transaction::begin(&context)?;
            let Err(error) = pipeline::apply(
                &transaction,
                host.clone(),
                None,
                Target::Stored(&staged),
                &request,
            ) else {
                return Ok(refused);
            };
            let Some(failure) = find_cause::<ImportFailure>(&error) else {
                return Err(error.context("cannot install the plugins in the copy of the home"));
            };
            let entries = staged.content.plugins[&failure.label].entries.keys();
            refused.extend(entries.map(|name| (name.clone(), failure.message.clone())));
            plugins.retain(|(label, _)| **label != failure.label);
        }
    }
}

fn dry_turn(copy: &HomeCopy, host: &Host) -> Result<DryTurnResult> {
    let turn = DryTurn {
        scratch: Some(copy.scratch.path()),
        ..DryTurn::default()
    };
    turn.run(&copy.env, host, &copy.home)
}

/// A value that `hermesctl.toml` sets beats a migration's.
fn keep_claimed_values(claims: &[Claim], before: &Value, after: &mut Value) -> Result<()> {
    for claim in claims
        .iter()
        .filter(|it| matches!(it.rule, Rule::Set(_) | Rule::Unset))
    {
        let rule = lookup(before, &claim.key)
            .cloned()
            .map_or(Rule::Unset, Rule::Set);
        Claim::new(&claim.key, rule).enforce(after)?;
    }
    Ok(())
}

fn lost_plugins(old: &DryTurnResult, new: &DryTurnResult) -> BTreeMap<String, String> {
    // A gateway that ended early has not said what it loaded.
    let has_reported = new.error.is_none();
    let why_lost = |name: &String| match new.plugins.get(name) {
        Some(error) => error.clone(),
        None => {
            has_reported.then(|| "it is installed in the Python of the Hermes in use".to_owned())
        }
    };
    let loaded = old.plugins.iter().filter(|(_, error)| error.is_none());
    loaded
        .filter_map(|(name, _)| Some((name.clone(), why_lost(name)?)))
        .collect()
}

/// A plugin that the user has not enabled is left out.
fn failing_in_both(old: &DryTurnResult, new: &DryTurnResult) -> Vec<String> {
    let fails = |turn: &DryTurnResult, name: &String| {
        let error = turn.plugins.get(name).and_then(Option::as_deref);
        error.is_some_and(|it| !it.starts_with("not enabled") && !it.starts_with("disabled"))
    };
    let names = old.plugins.keys();
    let failing = names.filter(|name| fails(old, name) && fails(new, name));
    failing.cloned().collect()
}
