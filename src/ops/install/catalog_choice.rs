//! Decides whether an argument of `install` or `try` means an entry of Hermes's catalog.

use anyhow::{Result, ensure};

use super::plugin_choice::PluginChoice;
use crate::apply::lock_only;
use crate::model::{PackageName, is_caused_by, with_hint};
use crate::ops::labels::find_declared;
use crate::package::{Catalog, CatalogEntry, Freshness, LockMode, Unavailable};
use crate::profile::{ApplyRequest, Context};
use crate::spec::{Declaration, Repository, SourceEdit, SpecFile, declare, manifest};

pub const CATALOG_PREFIX: &str = "catalog:";

/// What it takes to look one name up.
pub struct CatalogChoice<'a> {
    pub choice: &'a PluginChoice,
    pub context: &'a Context<'a>,
    pub file: &'a SpecFile,
    pub request: &'a ApplyRequest,
}

impl CatalogChoice<'_> {
    /// `None` if the argument means something else.
    pub fn declaration(&self, argument: &str) -> Result<Option<Declaration>> {
        if let Some(name) = argument.strip_prefix(CATALOG_PREFIX) {
            ensure!(
                !self.choice.names_package() && self.choice.subdirectory.is_none(),
                "of the flags that pick a source, only --rev goes with the catalog"
            );
            return self.of_entry(name).map(Some);
        }
        let declared = self.file.spec.plugins.get(argument);
        if let Some(name) = declared.and_then(|it| it.catalog.as_ref())
            && self.choice.rev.is_some()
        {
            return self.of_entry(name).map(Some);
        }
        let is_bare = CatalogEntry::is_name(argument) && !self.choice.names_package();
        if !is_bare || find_declared(argument, &self.context.profile, self.file).is_ok() {
            return Ok(None);
        }
        self.of_bare_name(argument)
    }

    /// A built-in plugin or a plugin on the index wins. Other packages there are someone else's.
    fn of_bare_name(&self, name: &str) -> Result<Option<Declaration>> {
        let is_built_in = manifest::built_in(name).is_some();
        let catalog = self.catalog(is_built_in)?;
        if !catalog.mentions(name)? {
            return Ok(None);
        }
        let report = self.context.report;
        if !is_built_in && !self.is_plugin_on_index(name)? {
            let declaration = self.of_entry(name)?;
            report.say(&format!("Taking {name} from Hermes's catalog"));
            return Ok(Some(declaration));
        }
        if let Ok(entry) = catalog.entry(name) {
            let taken = if is_built_in {
                "the built-in plugin"
            } else {
                "the plugin on the package index"
            };
            report.say(&format!(
                "Taking {taken}. Hermes's catalog has a {name} too, from {}; for that one, install \
                 {CATALOG_PREFIX}{name}",
                entry.repository
            ));
        }
        Ok(None)
    }

    /// With `--rev`, the commit is the user's choice and not the catalog's.
    fn of_entry(&self, name: &str) -> Result<Declaration> {
        let entry = self.catalog(false)?.entry(name)?;
        for issue in &entry.known_issues {
            let warning = format!("the catalog knows of an issue with {name}: {issue}");
            self.context.report.warn(&warning);
        }
        let source = match self.choice.rev.as_deref() {
            Some(rev) => {
                let folder = entry.subdirectory.as_deref();
                SourceEdit::Git(Repository::new(&entry.repository, Some(rev), folder)?)
            }
            None => SourceEdit::Catalog(name.into()),
        };
        Ok(Declaration::new(name.into(), source))
    }

    fn catalog(&self, is_only_for_mention: bool) -> Result<&Catalog> {
        let freshness = if is_only_for_mention && self.choice.names.len() == 1 {
            Freshness::Local
        } else {
            self.request.freshness()
        };
        self.context.catalog(self.file, freshness)
    }

    /// It downloads the package, and runs none of it.
    fn is_plugin_on_index(&self, name: &str) -> Result<bool> {
        let Ok(package) = name.parse::<PackageName>() else {
            return Ok(false);
        };
        let declaration = Declaration::new(name.into(), SourceEdit::Keep);
        let mut alone = self.file.edited(|text| declare(text, &declaration))?;
        alone.spec.plugins.retain(|label, _| label.as_str() == name);
        let request = ApplyRequest {
            lock: LockMode::Keep,
            ..self.request.clone()
        };
        let host = self.context.profile.host()?;
        match lock_only(self.context, &host, &alone, &request) {
            Ok(origin) => {
                let wheel = origin.selection.wheels.get(&package);
                Ok(wheel.is_some_and(|wheel| !wheel.plugins.is_empty()))
            }
            // An index that does not answer may well have such a plugin.
            Err(error) if is_caused_by::<Unavailable>(&error) => Err(with_hint(
                anyhow::anyhow!(
                    "cannot tell whether the package index has a plugin called {name}\n{error:#}"
                ),
                format!("for the one in Hermes's catalog, install {CATALOG_PREFIX}{name}"),
            )),
            Err(_) => Ok(false),
        }
    }
}
