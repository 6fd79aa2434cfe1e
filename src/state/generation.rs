//! A generation: everything that we own at one moment, named by its hash.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::layout::State;
use super::migrate;
use super::tree::{STARTER_MARK, Tree, TreeInSite};
use super::wanted::Wanted;
use crate::edit::{Claim, Damaged, Format, atomic, versioned};
use crate::hermes::cron::ScheduledJob;
use crate::hermes::{Capabilities, Capability, ENV_FILE, Entries, Entry, Host, HostMark, Pinned};
use crate::model::{GenerationId, Hint, Label, PackageName, PartKey, Sha256, problem};
use crate::os::files;
use crate::package::{BIN_FOLDER, Damage, Packed, Selection, site};
use crate::spec::{Check, Exclusive, Location, PluginOptions, RequiredProgram, SetupStep, Watch};

const CONTENT_FILE: &str = "generation.json";
const ORIGIN_FILE: &str = "origin.json";

/// The name of the generation with nothing in it. It is fixed, since that one is seldom stored.
const EMPTY_ID: &str = "285543e9ba8880d984e2d95f";

/// One complete set of plugins, files and managed values. An apply moves a home from one to the
/// next.
#[derive(Clone, PartialEq)]
pub struct Generation {
    pub id: GenerationId,
    pub content: Content,
    pub origin: Origin,
}

/// The part that is hashed. Secrets appear in it only as the vault's tokens; paths in the home are
/// relative.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Content {
    /// The Hermes that this profile pins for its root.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hermes: Option<Pinned>,
    pub site: Option<String>,
    pub abi: String,
    /// The host's packages that the plugins rely on. Their versions are observed, not owned.
    pub host_packages: BTreeSet<PackageName>,
    pub plugins: BTreeMap<Label, Plugin>,
    pub documents: BTreeMap<PathBuf, Managed>,
    /// Claims on each JSON file that a pattern matches. They are matched late, since files come and
    /// go.
    pub globbed: Vec<(PathBuf, Claim)>,
    pub files: BTreeMap<PathBuf, Placement>,
    /// The plugins' own folders.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub trees: BTreeMap<PathBuf, Tree>,
    pub child_modules: BTreeSet<String>,
    /// What the checks wait for the gateway to log.
    pub log_texts: BTreeSet<String>,
    pub working_dir: Option<PathBuf>,
    /// The skills, and the entries under `[files]`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub archives: BTreeMap<PartKey, PlacedArchive>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub jobs: BTreeMap<Label, ScheduledJob>,
    /// The name that it would have without the parts that Hermes reads as it needs them. A gateway
    /// that has loaded one generation serves all that agree in this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub loads_as: Option<GenerationId>,
}

/// The user's own files, put into the home. Unlike our code, they may be edited there.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct PlacedArchive {
    pub path: PathBuf,
    pub sha256: Sha256,
    /// Whether it is written only where there is nothing, and is not ours from then on.
    pub is_seed: bool,
    pub needs_restart: bool,
}

/// One plugin as a generation has it.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Plugin {
    pub package: PackageName,
    pub version: String,
    /// Its own wheel and those of its dependencies.
    pub wheels: BTreeMap<PackageName, Sha256>,
    /// Those to enable.
    pub entries: Entries,
    /// A fingerprint of its inputs.
    pub inputs: Option<Sha256>,
    pub logs: Vec<PathBuf>,
    pub exclusive: Vec<Exclusive>,
    pub requires: Vec<RequiredProgram>,
    pub steps: Vec<SetupStep>,
    pub watch: Vec<Watch>,
    pub checks: Vec<Check>,
}

/// Our part of a file that others write to as well.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Managed {
    pub format: Format,
    pub claims: Vec<Claim>,
    pub mode: Option<u32>,
    /// The set-once inputs, as `label.input`, that every claim here comes from. If there are any,
    /// the file is left alone until the claims change or one of these is given again.
    pub set_once: BTreeSet<String>,
}

/// A file that is ours as a whole.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Placed {
    Text(String),
    Link(PathBuf),
    /// An executable copy of a file in a site, or of a download.
    Program {
        sha256: Sha256,
        source: Location,
    },
}

/// A whole file that a generation puts in place.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Placement {
    pub placed: Placed,
    pub if_taken: IfTaken,
}

/// What to do when something that we did not put there is in the way.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum IfTaken {
    /// For a plugin's loaders, whose folder must be moved aside with the user's consent.
    Conflict,
    /// It stays, and ours is left out.
    Skip,
    /// It is moved aside, and returns when ours goes.
    Replace,
}

/// How the generation came about. Another file or lock may lead to the same content.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Origin {
    pub wanted: Wanted,
    pub lock: Option<String>,
    pub selection: Selection,
    /// The hash of all that `selection` depends on. While it is the same, no wheel needs to be
    /// opened.
    pub selected_from: Option<Sha256>,
    /// The small files that manifests read from wheels, by the wheel's hash and their path.
    pub wheel_texts: BTreeMap<String, String>,
    /// The host that it was last made for.
    pub host: Option<HostMark>,
    /// The plugins that are wanted, and are left out because they do not fit that host.
    #[serde(rename = "unfit")]
    pub incompatible: BTreeMap<Label, Incompatible>,
    /// The plugin that each placed file belongs to.
    pub owners: BTreeMap<PathBuf, Label>,
    /// The hashes of the claims that each plugin's manifest or inputs have made.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub claims: BTreeMap<Label, BTreeSet<Sha256>>,
}

/// A plugin that is set aside, since it does not fit this Hermes or has been recalled.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Incompatible {
    pub package: PackageName,
    pub version: String,
    pub reason: String,
    /// Whether the cause is Hermes's recall list.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_recalled: bool,
}

/// The file that names the current generation.
#[derive(Serialize, Deserialize)]
pub struct Pointer {
    pub generation: GenerationId,
}

impl Origin {
    /// No migration changes a record that has parts, and that may be long. So it is parsed directly.
    fn read(path: &Path) -> Result<Option<Self>> {
        let text = std::fs::read_to_string(path).unwrap_or_default();
        let likely = Some(text).filter(|it| it.contains("\"parts\":{\""));
        match likely.and_then(|it| versioned::parse::<Self>(it.as_bytes(), path).ok()) {
            Some(origin) if !origin.wanted.parts.is_empty() => Ok(Some(origin)),
            _ => migrate::read(path, migrate::origin),
        }
    }
}

impl Generation {
    pub fn new(content: Content, origin: Origin) -> Self {
        Self {
            id: content.id(),
            content,
            origin,
        }
    }

    /// What a home has before the first apply and after the last remove.
    pub fn empty() -> Self {
        Self::new(Content::default(), Origin::default())
    }

    pub fn is_empty(&self) -> bool {
        self.content == Content::default()
    }

    /// What a gateway must have loaded in order to serve it.
    pub fn loads_as(&self) -> &GenerationId {
        self.content.loads_as.as_ref().unwrap_or(&self.id)
    }

    pub fn current_id(state: &State) -> Result<GenerationId> {
        let pointer: Option<Pointer> = state.read_essential(&state.pointer())?;
        Ok(pointer.map_or_else(|| Self::empty().id, |pointer| pointer.generation))
    }

    pub fn current(state: &State) -> Result<Self> {
        Self::load(state, &Self::current_id(state)?)
    }

    pub fn load(state: &State, id: &GenerationId) -> Result<Self> {
        let folder = state.generation(id);
        let path = folder.join(CONTENT_FILE);
        let bytes = files::if_present(fs_err::read(&path))?;
        let content = bytes
            .map(|bytes| Content::parse(&bytes, id, &path))
            .transpose()
            .hint(versioned::MEND_HINT)?;
        match (content, Origin::read(&folder.join(ORIGIN_FILE))?) {
            (Some(content), Some(origin)) => Ok(Self {
                id: id.clone(),
                content,
                origin,
            }),
            _ if *id == Self::empty().id => Ok(Self::empty()),
            _ => Err(problem(
                format!(
                    "generation {} is missing from {}",
                    id.short(),
                    state.generations().display()
                ),
                versioned::MEND_HINT,
            )),
        }
    }

    /// The files of its content and of its origin.
    pub fn files(state: &State, id: &GenerationId) -> [PathBuf; 2] {
        [CONTENT_FILE, ORIGIN_FILE].map(|name| state.generation(id).join(name))
    }

    /// Writes only what is not already there as it should be.
    pub fn store(&self, state: &State) -> Result<()> {
        let [content, origin] = Self::files(state, &self.id);
        // A record that has been read may not be written with the same bytes, and its name is their hash.
        let is_stored = std::fs::read(&content).is_ok_and(|found| {
            Content::parse(&found, &self.id, &content).is_ok_and(|it| it == self.content)
        });
        if !is_stored {
            atomic::write_private_if_different(&content, &versioned::render(&self.content)?)?;
        }
        atomic::write_private_if_different(&origin, &versioned::render(&self.origin)?)
    }

    pub fn tree_at(&self, path: &Path) -> Option<TreeInSite> {
        Some(TreeInSite {
            site: self.content.site.clone()?,
            tree: self.content.trees.get(path)?.clone(),
        })
    }

    /// Its parts in which the vault's tokens can appear.
    pub fn token_holders(&self) -> (&Content, &Wanted) {
        (&self.content, &self.origin.wanted)
    }

    /// The text of a pointer to this generation.
    pub fn pointer(&self) -> Result<String> {
        versioned::render(&Pointer {
            generation: self.id.clone(),
        })
    }

    /// For mending. An apply moves the pointer through its journal.
    pub fn make_current(&self, state: &State) -> Result<()> {
        atomic::write(&state.pointer(), self.pointer()?.as_bytes(), files::PRIVATE)
    }

    pub fn site(&self, state: &State) -> Option<PathBuf> {
        self.content
            .site
            .as_ref()
            .map(|name| state.sites().join(name))
    }

    /// The `site` of the current generation, for which it reads and checks no more than it must.
    pub fn current_site(state: &State) -> Option<PathBuf> {
        #[derive(Deserialize)]
        struct OnlySite {
            site: Option<String>,
        }
        let [content, _] = Self::files(state, &Self::current_id(state).ok()?);
        let OnlySite { site } = versioned::read_disposable(&content)?;
        Some(state.sites().join(site?))
    }

    /// What the current generation was made from, which is quicker to read than all of it.
    pub fn current_wanted(state: &State) -> Result<Wanted> {
        #[derive(Deserialize)]
        struct OnlyWanted {
            wanted: Wanted,
        }
        let id = Self::current_id(state)?;
        let [_, origin] = Self::files(state, &id);
        match versioned::read_disposable(&origin) {
            // A record with no parts may be of an earlier format.
            Some(OnlyWanted { wanted }) if !wanted.parts.is_empty() => Ok(wanted),
            _ => Ok(Self::load(state, &id)?.origin.wanted),
        }
    }

    pub fn damage(&self, state: &State) -> Damage {
        self.site(state)
            .map(|folder| site::damage(&folder, &self.origin.selection))
            .unwrap_or_default()
    }

    /// How the host differs from the one that this was made for.
    pub fn host_change(&self, host: &Host) -> Option<String> {
        self.origin.host.as_ref()?.change_to(&host.mark())
    }

    /// False if going from `other` to this one switches Hermes.
    pub fn has_same_hermes(&self, other: &Self) -> bool {
        let [ours, theirs] =
            [self, other].map(|it| it.content.hermes.as_ref().map(|it| &it.folder));
        ours == theirs
    }

    /// The Hermes that a stored generation pins. It reads no more than that.
    pub fn pin_of(state: &State, id: &GenerationId) -> Result<Option<Pinned>> {
        #[derive(Deserialize)]
        struct OnlyPin {
            hermes: Option<Pinned>,
        }
        let path = state.generation(id).join(CONTENT_FILE);
        if *id == Self::empty().id {
            return Ok(None);
        }
        let text = fs_err::read_to_string(&path)?;
        // A whole record that never says the word needs no parsing.
        if text.ends_with("}\n") && !text.contains("\"hermes\"") {
            return Ok(None);
        }
        let content: OnlyPin = serde_json::from_str(&text)
            .with_context(|| format!("{} is damaged", path.display()))?;
        Ok(content.hermes)
    }

    /// A package that the two have different wheels of, such as `acme-notes 2.0 and 1.0`.
    pub fn clash_with(&self, other: &Self) -> Option<String> {
        self.origin
            .selection
            .wheels
            .iter()
            .find_map(|(package, ours)| {
                let theirs = other.origin.selection.wheels.get(package)?;
                // Hermes imports a folder once for each profile.
                (theirs.sha256 != ours.sha256 && Packed::plugin_name(package).is_none())
                    .then(|| format!("{package} {} and {}", ours.version, theirs.version))
            })
    }

    /// The plugins that are new since `base`, or differ.
    pub fn changed_since(&self, base: &Self) -> BTreeSet<Label> {
        let plugins = self.content.plugins.iter();
        let changed = plugins.filter(|(label, it)| base.content.plugins.get(*label) != Some(it));
        changed.map(|(label, _)| label.clone()).collect()
    }

    pub fn versions(&self) -> BTreeMap<Label, String> {
        self.content
            .plugins
            .iter()
            .map(|(label, plugin)| (label.clone(), plugin.version.clone()))
            .collect()
    }

    /// Whether it has the parts and the wheels that `other` has. The two may still differ in how
    /// hermesctl has laid them out.
    pub fn has_same_parts(&self, other: &Self) -> bool {
        let [ours, theirs] =
            [self, other].map(|it| it.content.plugins.values().map(|it| &it.wheels));
        self.origin.wanted.fingerprints() == other.origin.wanted.fingerprints()
            && ours.eq(theirs)
            && self.has_same_hermes(other)
    }
}

impl Content {
    pub fn id(&self) -> GenerationId {
        if *self == Self::default() {
            GenerationId::fixed(EMPTY_ID)
        } else {
            GenerationId::of(self)
        }
    }

    /// Fills in `loads_as`, once all else is there.
    pub fn complete(mut self) -> Self {
        let mut archives = std::mem::take(&mut self.archives);
        let jobs = std::mem::take(&mut self.jobs);
        self.archives
            .extend(archives.extract_if(.., |_, it| it.needs_restart));
        self.loads_as = (!archives.is_empty() || !jobs.is_empty()).then(|| self.id());
        self.archives.append(&mut archives);
        Self { jobs, ..self }
    }

    /// Whether it has a part that only the gateway can prove, and that is no plugin.
    pub fn has_skills_or_jobs(&self) -> bool {
        !self.jobs.is_empty() || self.archives.keys().any(|it| it.kind == PartKey::SKILLS)
    }

    /// A record that does not have the hash that names it is damaged. `path` is only for messages.
    pub fn parse(bytes: &[u8], id: &GenerationId, path: &Path) -> Result<Self> {
        let content: Self = versioned::parse(bytes, path)?;
        let has_its_hash = Sha256::of(versioned::content_of(bytes)).name() == id.as_str();
        if has_its_hash || content.id() == *id || migrate::carried_runtime(bytes).is_some() {
            return Ok(content);
        }
        Err(Damaged::altered(path).into())
    }

    /// The plugin that has the entry of this name.
    pub fn owner_of(&self, entry: &str) -> Option<(&Label, &Plugin)> {
        self.plugins
            .iter()
            .find(|(_, it)| it.entries.contains_key(entry))
    }

    pub fn entry(&self, name: &str) -> Option<&Entry> {
        self.plugins.values().find_map(|it| it.entries.get(name))
    }

    /// The plugin's own folders.
    pub fn trees_of<'a>(
        &'a self,
        plugin: &'a Plugin,
    ) -> impl Iterator<Item = (&'a PathBuf, &'a Tree)> {
        let trees = self.trees.iter();
        trees.filter(|(_, tree)| plugin.entries.contains_key(&tree.entry))
    }

    /// The names of the variables that this plugin may read: those that it requires, and those
    /// that we set.
    pub fn variables_for(&self, plugin: &Plugin) -> Vec<String> {
        let required = plugin.entries.values().flat_map(Entry::required_variables);
        let claimed = self.claims_on(ENV_FILE).iter();
        let claimed = claimed.filter_map(|claim| claim.key.first().cloned());
        required.map(|it| it.name).chain(claimed).collect()
    }

    /// Our claims on one of Hermes's own files.
    pub fn claims_on(&self, file: &str) -> &[Claim] {
        let managed = self.documents.get(Path::new(file));
        managed.map_or(&[], |managed| &managed.claims)
    }

    /// Whether only the loaders, the starters and the links to commands differ.
    pub fn differs_only_in_our_code(&self, other: &Self) -> bool {
        let without_code = |content: &Self| {
            let mut content = content.clone();
            content.loads_as = None;
            let commands = Path::new(content.site.as_deref().unwrap_or_default()).join(BIN_FOLDER);
            let is_command = |placed: &Placed| match placed {
                Placed::Link(target) => target.with_file_name("").ends_with(&commands),
                _ => false,
            };
            let files = &mut content.files;
            files.retain(|_, it| it.if_taken != IfTaken::Conflict && !is_command(&it.placed));
            for tree in content.trees.values_mut() {
                let stand_ins = &mut tree.stand_ins;
                stand_ins.retain(|_, text| !text.starts_with(STARTER_MARK));
            }
            content
        };
        without_code(self) == without_code(other)
    }
}

impl Plugin {
    pub fn fingerprint(&self) -> Sha256 {
        Sha256::of_json(self)
    }

    /// Those that it asks for.
    pub fn capabilities(&self) -> impl Iterator<Item = Capability> {
        self.entries.values().flat_map(Entry::capabilities)
    }

    /// Those of `known` that it asks for, and that neither our file nor Hermes's `config.yaml` gives
    /// it.
    pub fn capabilities_not_granted(
        &self,
        known: &Capabilities,
        options: &PluginOptions,
        config: &Value,
    ) -> BTreeSet<Capability> {
        let mut lacking = BTreeSet::new();
        for (name, entry) in &self.entries {
            let asked = entry.capabilities().into_iter().filter(|it| known.has(it));
            lacking.extend(asked.filter(|it| !known.is_granted(it, &entry.key(name), config)));
        }
        &lacking - &options.capabilities
    }

    /// The hash of its own wheel.
    pub fn wheel(&self) -> Option<Sha256> {
        self.wheels.get(&self.package).copied()
    }
}

impl Placed {
    /// The hash and the address, if it is a program that is downloaded.
    pub fn download(&self) -> Option<(Sha256, &Location)> {
        match self {
            Self::Program { sha256, source } if matches!(source, Location::Url(_)) => {
                Some((*sha256, source))
            }
            _ => None,
        }
    }

    /// Programs are the same if their bytes are, wherever they came from.
    pub fn is_same(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Program { sha256: ours, .. }, Self::Program { sha256: theirs, .. }) => {
                ours == theirs
            }
            _ => self == other,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::is_caused_by;

    #[test]
    fn a_record_that_was_altered_is_damaged() {
        let generation = Generation::new(
            Content {
                abi: "cp311".into(),
                ..Content::default()
            },
            Origin::default(),
        );
        let text = versioned::render(&generation.content).unwrap();
        let parse = |text: &str| Content::parse(text.as_bytes(), &generation.id, Path::new(""));
        assert!(parse(&text).is_ok());
        let altered = parse(&text.replace("cp311", "cp27"));
        assert!(altered.is_err_and(|error| is_caused_by::<Damaged>(&error)));
    }
}
