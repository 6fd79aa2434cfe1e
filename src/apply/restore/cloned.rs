//! `hermes profile create --clone` copies the settings that turn our plugins on, and not the
//! plugins or our file.

use std::path::Path;

use anyhow::Result;

use crate::edit::{Document, atomic};
use crate::hermes::{CONFIG_FILE, ENV_FILE, Home, Host, Kind};
use crate::os::files;
use crate::profile::{Context, Profile};
use crate::spec::{SpecFile, relocated};
use crate::state::{Binding, Generation, State, Vault};

/// The managed profile that this one was cloned from.
pub struct CloneSource {
    pub home: Home,
    generation: Generation,
}

impl CloneSource {
    /// Hermes keeps no record of a clone. So the source is a profile whose every managed value
    /// stands here too, in a home that has neither a file of its own nor those plugins.
    pub fn of(profile: &Profile, host: &Host) -> Option<Self> {
        let Profile {
            home,
            state,
            file_path,
            ..
        } = profile;
        if file_path.exists() || state.pointer().exists() {
            return None;
        }
        let others = home
            .with_siblings()
            .into_iter()
            .filter(|other| other != home);
        let sources = others.filter_map(|home| {
            Some(Self {
                generation: Generation::current(&State::of(&home)).ok()?,
                home,
            })
        });
        let matching = sources
            .filter(|source| source.is_missing_from(home, host) && source.has_its_values_in(home));
        matching.max_by_key(|source| source.generation.content.plugins.len())
    }

    /// Whether one of its plugins is turned on in `home`, with nothing there to load.
    fn is_missing_from(&self, home: &Home, host: &Host) -> bool {
        let config = Document::peek(&home.dir.join(CONFIG_FILE));
        let orphans = super::orphans::loader_names(home);
        self.generation
            .content
            .plugins
            .values()
            .flat_map(|plugin| &plugin.entries)
            .any(|(name, entry)| {
                let is_in_host = host
                    .packages
                    .values()
                    .any(|package| package.plugins.contains(name));
                let has_folder = home.dir.join(entry.folder(name)).exists();
                let is_turned_on =
                    entry.kind != Kind::Model && entry.switched_off(name, &config).is_none();
                orphans.contains(name) || (is_turned_on && !has_folder && !is_in_host)
            })
    }

    /// This also means that adopting it brings no secret here that Hermes did not copy.
    fn has_its_values_in(&self, home: &Home) -> bool {
        let Ok(vault) = Vault::load(&State::of(&self.home)) else {
            return false;
        };
        let documents = &self.generation.content.documents;
        [CONFIG_FILE, ENV_FILE]
            .iter()
            .filter_map(|name| documents.get_key_value(Path::new(name)))
            .all(|(path, managed)| {
                let tree = Document::peek(&home.dir.join(path));
                let claims = vault.open_claims(&managed.claims, managed.format);
                claims.is_ok_and(|claims| claims.iter().all(|claim| claim.holds_in(&tree)))
            })
    }
}

/// Copies the rest, as `--clone-all` would have. The caller holds the apply lock.
pub fn adopt_clone(context: &Context, host: &Host) -> Result<()> {
    let Some(source) = CloneSource::of(&context.profile, host) else {
        return Ok(());
    };
    let Profile { env, state, .. } = &context.profile;
    let report = context.report;
    let theirs = State::of(&source.home);
    let file = SpecFile::read(&theirs.file_path())?;
    let Some(text) = &file.text else {
        return Ok(());
    };
    let own = SpecFile::with_text(
        &context.profile.file_path,
        Some(relocated(text, &file.folder)?),
    )?;
    report.say(&format!(
        "This profile is a clone of `{}`, so it takes that one's {}",
        source.home.profile,
        files::name_of(&context.profile.file_path)
    ));

    Binding::of(&source.home.dir, &env.user_home)?.save(state)?;
    files::create_private_dir(&state.private_dir())?;
    source.generation.store(state)?;
    let copies = [
        (theirs.secrets(), state.secrets()),
        (theirs.ledger(), state.ledger()),
        (file.lock_path.clone(), own.lock_path.clone()),
    ];
    for (from, to) in copies {
        if let Some(bytes) = files::if_present(fs_err::read(from))? {
            atomic::write(&to, &bytes, files::PRIVATE)?;
        }
    }
    let mode = files::mode_at(&file.path).unwrap_or(files::PRIVATE);
    atomic::write(&own.path, own.text.unwrap_or_default().as_bytes(), mode)?;
    source.generation.make_current(state)?;
    super::run(context)
}
