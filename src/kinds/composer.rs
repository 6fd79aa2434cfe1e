//! Collects the files and the keys that the parts of one generation want.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::loaders::LOADER;
use super::payload::Payloads;
use crate::edit::{Claim, Format};
use crate::hermes::{CONFIG_FILE, ENV_FILE, GENERATED, HERMES_PACKAGE, Home, Host};
use crate::model::{Label, PartKey, Sha256, with_hint};
use crate::os::batch;
use crate::package::{Recalls, Selection, site};
use crate::spec::Scope;
use crate::state::{Content, IfTaken, Managed, Placed, PlacedArchive, Placement, State};

/// Builds up the content of one generation.
pub struct Composer<'a> {
    pub home: &'a Home,
    pub user_home: &'a Path,
    pub host: &'a Host,
    /// Whether another profile's gateway serves this one.
    pub is_served: bool,
    pub selection: &'a Selection,
    pub recalls: &'a Recalls,
    /// The generation that is in place.
    pub current: &'a Content,
    /// The names that every manifest has.
    pub scope: Scope,
    pub payloads: Payloads<'a>,
    pub content: Content,
    /// The claims that come after those of all kinds, with their files.
    pub last_claims: Vec<(&'static str, Claim)>,
    /// The path that each skill and each entry under `[files]` has taken, in lower case and with
    /// a slash after each name.
    pub taken: BTreeMap<String, PartKey>,
    /// Gets the plugin of each program that is placed.
    pub owners: &'a mut BTreeMap<PathBuf, Label>,
    /// Gets the hashes of each plugin's claims.
    pub claims: &'a mut BTreeMap<Label, BTreeSet<Sha256>>,
}

/// A part wants a path that something else has.
#[derive(Debug, thiserror::Error)]
#[error("{other} has {} too", path.display())]
pub struct TwoOwners {
    pub part: PartKey,
    other: String,
    path: PathBuf,
}

impl Composer<'_> {
    /// Every generation has a site for its wheels, and the hook that brings the runtime into the gateway.
    pub(super) fn begin(&mut self) -> Result<()> {
        let needed = self.selection.needed().cloned();
        let provided = needed.filter(|name| !self.selection.wheels.contains_key(name));
        self.content = Content {
            site: site::name(self.selection, &self.host.script_python(self.user_home)),
            abi: self.host.abi.clone(),
            host_packages: provided.chain([HERMES_PACKAGE.parse()?]).collect(),
            ..Content::default()
        };
        let hook = "name: hermesctl\nevents: [\"gateway:startup\"]\n";
        let folder = Path::new("hooks").join("hermesctl");
        self.place_code(folder.join("handler.py"), LOADER.into());
        self.place_code(folder.join("HOOK.yaml"), format!("{GENERATED}\n{hook}"));
        Ok(())
    }

    pub(super) fn finish(&mut self) -> Content {
        for (file, claim) in std::mem::take(&mut self.last_claims) {
            self.claim(file, claim);
        }
        std::mem::take(&mut self.content).complete()
    }

    /// Refuses a path that lies in, or around, one that another part has.
    pub fn take_path(&mut self, part: PartKey, path: &Path) -> Result<()> {
        // Some file systems ignore case.
        let names = path
            .iter()
            .map(|it| it.to_string_lossy().to_lowercase() + "/");
        let folded = String::from_iter(names);
        let overlaps = |other: &&PathBuf| other.starts_with(path) || path.starts_with(other);
        let mut ends = folded.match_indices('/').map(|(at, _)| at);
        let above = ends.find_map(|end| self.taken.get(&folded[..=end]));
        let below = self
            .taken
            .range(folded.clone()..)
            .next()
            .filter(|(it, _)| it.starts_with(&folded));
        let content = &self.content;
        let mut ours = content
            .files
            .keys()
            .chain(content.trees.keys())
            .chain(content.documents.keys());
        let other = match above.or(below.map(|(_, owner)| owner)) {
            Some(owner) => Some(owner.to_string()),
            None => ours
                .find(overlaps)
                .map(|_| "a plugin, or hermesctl itself,".to_owned()),
        };
        if let Some(other) = other {
            let clash = TwoOwners {
                part,
                other,
                path: path.to_owned(),
            };
            return Err(with_hint(clash.into(), "give each file one owner"));
        }
        self.taken.insert(folded, part);
        Ok(())
    }

    pub fn place_archive(&mut self, part: PartKey, placed: PlacedArchive) -> Result<()> {
        self.take_path(part.clone(), &placed.path)?;
        self.content.archives.insert(part, placed);
        Ok(())
    }

    /// A file that is ours as a whole. A relative path starts at the home.
    pub fn place(&mut self, path: PathBuf, placed: Placed, if_taken: IfTaken) {
        self.content
            .files
            .insert(path, Placement { placed, if_taken });
    }

    /// A file that hermesctl generates, and that nothing else may stand in for.
    pub fn place_code(&mut self, path: PathBuf, text: String) {
        self.place(path, Placed::Text(text), IfTaken::Conflict);
    }

    /// A claim that no other can override, such as the one that turns a plugin on.
    pub fn claim_last(&mut self, file: &'static str, claim: Claim) {
        self.last_claims.push((file, claim));
    }

    /// Symlinks need a privilege on Windows, so a batch file stands in.
    pub fn link(&mut self, path: &str, target: &Path, if_taken: IfTaken) {
        let (path, placed) = if cfg!(windows) {
            (
                format!("{path}.cmd"),
                Placed::Text(batch::running(target, self.user_home, None)),
            )
        } else {
            (path.to_owned(), Placed::Link(target.to_owned()))
        };
        self.place(self.path(&path), placed, if_taken);
    }

    /// A claim on one of Hermes's own files.
    pub fn claim(&mut self, file: &str, claim: Claim) {
        let managed = self.managed(file.into(), Format::of(Path::new(file)), BTreeSet::new());
        managed.claims.push(claim);
    }

    fn managed(
        &mut self,
        path: PathBuf,
        format: Format,
        set_once: BTreeSet<String>,
    ) -> &mut Managed {
        self.content.documents.entry(path).or_insert(Managed {
            format,
            claims: Vec::new(),
            mode: None,
            set_once,
        })
    }

    /// A claim on any other file that others write to as well. `mode` is for a file that has to be made.
    /// `set_once` is as in `Managed`, and is mostly empty.
    pub fn claim_in(
        &mut self,
        path: PathBuf,
        format: Format,
        claim: Claim,
        mode: Option<u32>,
        set_once: BTreeSet<String>,
    ) -> Result<()> {
        ensure!(
            ![CONFIG_FILE, ENV_FILE]
                .iter()
                .any(|own| path == Path::new(own)),
            "use [[config]] or [[env]] to change {}",
            path.display()
        );
        let managed = self.managed(path, format, set_once.clone());
        ensure!(
            managed.format == format,
            "one file cannot be both JSON and text"
        );
        if set_once.is_empty() || managed.set_once.is_empty() {
            managed.set_once.clear()
        } else {
            managed.set_once.extend(set_once)
        }
        managed.mode = managed.mode.or(mode);
        managed.claims.push(claim);
        Ok(())
    }

    /// A relative path in a manifest starts at the home.
    pub fn path(&self, text: &str) -> PathBuf {
        self.home
            .relative(&Path::new(text).components().collect::<PathBuf>())
    }

    pub fn site(&self) -> PathBuf {
        State::of(self.home)
            .sites()
            .join(self.content.site.as_deref().unwrap_or_default())
    }
}
