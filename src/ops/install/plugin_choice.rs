//! Tells which kind of source an argument of `install` or `try` names: a folder, a repository, a
//! wheel or a package.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use pep508_rs::{Requirement, VersionOrUrl};

use crate::model::{Label, Sha256, problem};
use crate::ops::labels::{declared_package, label_for};
use crate::os::files;
use crate::profile::Profile;
use crate::spec::{
    Adjustment, Declaration, Location, PluginOptions, Repository, SourceEdit, SpecFile, WheelName,
    manifest,
};

/// The plugins on the command line, and the flags that describe a single one.
pub struct PluginChoice {
    pub names: Vec<String>,
    pub version: Option<String>,
    /// `--package`: where the named plugin comes from.
    pub package: Option<String>,
    pub sha256: Option<Sha256>,
    pub rev: Option<String>,
    pub subdirectory: Option<String>,
    pub manifest: Option<PathBuf>,
    pub options: PluginOptions,
}

impl PluginChoice {
    /// The edit to the file for one of the names.
    pub(super) fn declaration(
        &self,
        name: &str,
        profile: &Profile,
        file: &SpecFile,
    ) -> Result<Declaration> {
        match self.as_folder(name, profile, file)? {
            Some(declaration) => Ok(declaration),
            None => self.as_package(name, profile, file),
        }
    }

    /// `count` is the number of plugins that the names have turned out to stand for.
    pub(super) fn ensure_details_fit(&self, count: usize) -> Result<()> {
        if count > 1 && self.has_details() {
            let what = "--version, --package, --sha256, --rev, --subdirectory, --manifest, --with, \
                --extra, --build, --allow, --allow-recalled and --allow-dangerous describe a single plugin";
            return Err(problem(what, "install the plugins one at a time"));
        }
        Ok(())
    }

    /// Adds what the flags say besides its source.
    pub(super) fn with_details(
        &self,
        mut declaration: Declaration,
        profile: &Profile,
        file: &SpecFile,
    ) -> Result<Declaration> {
        if let Some(path) = &self.manifest {
            declaration.manifest = Some(file.path_to(&profile.env.absolute(path))?);
        }
        let extras = &declaration.options.extras | &self.options.extras;
        declaration.options = PluginOptions {
            extras,
            ..self.options.clone()
        };
        Ok(declaration)
    }

    /// Whether a flag says that the name is a distribution's.
    pub(super) fn names_package(&self) -> bool {
        self.sha256.is_some()
            || self.manifest.is_some()
            || self.version.is_some()
            || self.package.is_some()
    }

    fn has_details(&self) -> bool {
        self.picks_from_repository() || self.names_package() || !self.options.is_empty()
    }

    fn picks_from_repository(&self) -> bool {
        self.rev.is_some() || self.subdirectory.is_some()
    }

    /// `None` if the text names neither a folder nor a repository.
    fn as_folder(
        &self,
        text: &str,
        profile: &Profile,
        file: &SpecFile,
    ) -> Result<Option<Declaration>> {
        let is_wheel = text
            .split(['#', '?'])
            .next()
            .is_some_and(|path| path.ends_with(".whl"));
        let is_declared_repository = file
            .spec
            .plugins
            .get(text)
            .is_some_and(|plugin| plugin.git.is_some());
        let path = profile.env.absolute(text);
        let is_local = (text.contains(['/', '\\']) || text == ".") && path.is_dir();

        let repository = if is_wheel {
            None
        } else if is_declared_repository {
            let adjustment = Adjustment {
                rev: self.rev.clone(),
                subdirectory: self.subdirectory.clone(),
                ..Adjustment::default()
            };
            return Ok(Some(Declaration::new(
                text.into(),
                SourceEdit::Adjust(adjustment),
            )));
        } else if is_local && !self.picks_from_repository() && !text.ends_with(".git") {
            let label = Label::from(files::name_of(&fs_err::canonicalize(&path)?));
            return Ok(Some(Declaration::new(
                label,
                SourceEdit::Path(file.path_to(&path)?),
            )));
        } else if is_local {
            Some(Repository::new(&file.path_to(&path)?, None, None)?)
        } else {
            Repository::from_argument(text).transpose()?
        };
        let Some(mut repository) = repository else {
            ensure!(
                !self.picks_from_repository(),
                "--rev and --subdirectory go with a Git repository"
            );
            return Ok(None);
        };
        repository.rev = self.rev.clone().or(repository.rev);
        repository.subdirectory = self.subdirectory.clone().or(repository.subdirectory);
        Ok(Some(Declaration::new(
            repository.name().into(),
            SourceEdit::Git(repository),
        )))
    }

    /// A wheel, or a distribution on an index.
    fn as_package(&self, name: &str, profile: &Profile, file: &SpecFile) -> Result<Declaration> {
        // From a channel, `--version` is one move, and is not written into the file.
        let text = match (&self.package, &self.version) {
            (Some(package), _) => package.clone(),
            (None, Some(version)) if !has_channel(file, name) => {
                format!("{name}=={}", version.trim_start_matches(['v', '=']))
            }
            _ => name.to_owned(),
        };
        let declaration = if text.contains(['/', '\\']) || text.ends_with(".whl") {
            self.as_wheel(&text, profile, file)?
        } else {
            self.as_requirement(&text, profile, file)?
        };
        if self.package.is_some()
            && let Some(package) = declared_package(name, profile, file)
            && label_for(&package, profile, file) != declaration.label
        {
            return Err(problem(
                format!("`{text}` is not a package of {name}"),
                "check --package, or install it under its own name",
            ));
        }
        Ok(declaration)
    }

    fn as_wheel(&self, text: &str, profile: &Profile, file: &SpecFile) -> Result<Declaration> {
        let parsed = Location::parse(text, &profile.env, &profile.env.working_dir)?;
        let mut sha256 = self.sha256.map(String::from);
        let location = match &parsed {
            Location::Path(path) => file.path_to(path)?,
            Location::Url(url) => {
                let hash_in_url = url
                    .fragment()
                    .and_then(|fragment| fragment.strip_prefix("sha256="));
                sha256 = sha256.or(hash_in_url.map(str::to_owned));
                text.to_owned()
            }
        };
        let label = label_for(
            &WheelName::parse(&parsed.file_name())?.package,
            profile,
            file,
        );
        let keeps_hash = file
            .spec
            .plugins
            .get(&label)
            .is_some_and(|plugin| plugin.wheel.as_ref() == Some(&location));
        Ok(Declaration::new(
            label,
            SourceEdit::Wheel {
                location,
                sha256,
                keeps_hash,
            },
        ))
    }

    fn as_requirement(
        &self,
        text: &str,
        profile: &Profile,
        file: &SpecFile,
    ) -> Result<Declaration> {
        if file.spec.plugins.contains_key(text) && self.sha256.is_none() {
            return Ok(Declaration::new(text.into(), SourceEdit::Keep));
        }
        let requirement = match text.parse::<Requirement>() {
            Ok(parsed) if parsed.marker.is_true() && self.sha256.is_none() => parsed,
            _ => {
                let hint = "give NAME, NAME==VERSION, or a wheel's path or URL; --sha256 goes \
                    with a wheel";
                return Err(problem(format!("cannot install `{text}`"), hint));
            }
        };
        let extras = requirement.extras.iter().cloned().collect();
        let mut declaration = Self::on_index(requirement, profile, file);
        declaration.options.extras = extras;
        Ok(declaration)
    }

    fn on_index(requirement: Requirement, profile: &Profile, file: &SpecFile) -> Declaration {
        let package = declared_package(requirement.name.as_ref(), profile, file)
            .unwrap_or(requirement.name.into());
        let label = label_for(&package, profile, file);
        let Some(VersionOrUrl::VersionSpecifier(version)) = requirement.version_or_url else {
            return Declaration::new(label, SourceEdit::Keep);
        };
        let version = version.to_string();
        if has_channel(file, &label) {
            let adjustment = Adjustment {
                version: Some(version),
                ..Adjustment::default()
            };
            return Declaration::new(label, SourceEdit::Adjust(adjustment));
        }
        let label_says_package =
            label.as_str() == package.as_str() || manifest::built_in(&label).is_some();
        let package = (!label_says_package).then_some(package);
        Declaration::new(label, SourceEdit::Index { version, package })
    }
}

/// Whether the file takes this plugin from a release channel.
pub fn has_channel(file: &SpecFile, label: &str) -> bool {
    let plugin = file.spec.plugins.get(label);
    plugin.is_some_and(|plugin| plugin.channel.is_some())
}
