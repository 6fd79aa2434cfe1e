//! Turns one of Hermes's packs into tables of `hermesctl.toml`.

use anyhow::{Context as _, Result};

use crate::edit::{Document, lookup};
use crate::hermes::CONFIG_FILE;
use crate::kinds::config_leaves;
use crate::model::Hint;
use crate::os::Environment;
use crate::package::{Given, Pack, PackSource};
use crate::profile::{ApplyRequest, Context};
use crate::spec::{Declaration, Location, Repository, SourceEdit, SpecFile, set_config};

/// A page of a repository may have such an ending too, and names the repository.
pub fn is_pack(argument: &str, env: &Environment) -> bool {
    let path = argument.split(['?', '#']).next().unwrap_or_default();
    (path.ends_with(".yaml") || path.ends_with(".yml"))
        && !(path.starts_with("https://github.com/") && path.contains("/blob/"))
        && !env.absolute(argument).is_dir()
}

/// Adds the pack's settings to the file, and gives its plugins.
pub fn take(
    argument: &str,
    context: &Context,
    file: &mut SpecFile,
    request: &ApplyRequest,
) -> Result<Vec<Declaration>> {
    let env = &context.profile.env;
    let location = Location::parse(argument, env, &env.working_dir)?;
    let bytes = context
        .fetcher(request.offline, Given::default())
        .read(&location)?;
    let pack = bytes
        .context("there is no such file")
        .and_then(Pack::parse)
        .with_context(|| format!("cannot use the pack {location}"))
        .hint("check the path; `hermes plugins pack export` writes a pack")?;

    let config = Document::tree_of(&context.profile.home.dir.join(CONFIG_FILE))?;
    let declared = config_leaves(file)?;
    for (plugin, name, value) in &pack.settings {
        let key = ["plugins", "entries", plugin, name];
        let is_declared = declared
            .iter()
            .any(|(it, _)| it.iter().take(key.len()).eq(&key));
        // As with Hermes, a pack only suggests values.
        if !is_declared && lookup(&config, &key).is_none() {
            *file = file.edited(|text| set_config(text, &key, value))?;
        }
    }
    if !pack.skills.is_empty() {
        context.report.warn(&format!(
            "the pack also names skills, which `hermes skills install` adds: {}",
            pack.skills.join(", ")
        ));
    }

    let declaration = |source| match source {
        PackSource::Git(repository) => Ok(Declaration::new(
            repository.name().into(),
            SourceEdit::Git(repository),
        )),
        PackSource::Catalog { name, commit } => {
            let entry = context.catalog(file, request.freshness())?.entry(&name)?;
            let repository = Repository {
                rev: Some(commit),
                ..entry.source()
            };
            Ok(Declaration::new(name.into(), SourceEdit::Git(repository)))
        }
    };
    pack.plugins.into_iter().map(declaration).collect()
}
