//! `[env]`: variables in Hermes's `.env`. Each variable is a part.

use anyhow::{Context as _, Result};

use super::composer::Composer;
use super::kind::PartKind;
use super::reader::SpecReader;
use crate::edit::{Claim, Rule};
use crate::hermes::ENV_FILE;
use crate::model::{PartKey, looks_secret, problem};
use crate::spec::ValueSpec;
use crate::state::{Part, Provided, Wanted};

const TABLE: &str = PartKey::ENV;
/// Hermes drops the non-ASCII characters of a variable whose name ends in one of these.
const ASCII_ONLY_ENDINGS: [&str; 3] = ["_KEY", "_TOKEN", "_SECRET"];

pub struct Env;

impl PartKind for Env {
    fn table(&self) -> &'static str {
        TABLE
    }

    fn read(&self, reader: &mut SpecReader, wanted: &mut Wanted) -> Result<()> {
        for (name, spec) in &reader.file.spec.env {
            let key = PartKey::new(TABLE, name);
            let provided = value_of(reader, &key, spec)
                .with_context(|| reader.unusable(&format!("{name} under [env]")))?;
            wanted.parts.insert(key, Part::given(name, provided));
        }
        Ok(())
    }

    fn compose(&self, composer: &mut Composer, wanted: &Wanted) -> Result<()> {
        for (name, provided) in wanted.parts_of(TABLE).flat_map(|(_, part)| &part.given) {
            composer.claim(
                ENV_FILE,
                Claim::new(&[name], Rule::Set(provided.value.clone().into())),
            );
        }
        Ok(())
    }
}

pub fn declares(wanted: &Wanted, name: &str) -> bool {
    wanted.parts.contains_key(&PartKey::new(TABLE, name))
}

fn value_of(reader: &mut SpecReader, key: &PartKey, spec: &ValueSpec) -> Result<Provided> {
    let name = key.name.as_str();
    let is_name = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if !is_name || !name.starts_with(|c: char| !c.is_ascii_digit()) {
        return Err(problem(
            "that is not the name of a variable",
            "use letters, digits and underscores",
        ));
    }
    let is_secret = looks_secret(name) || !matches!(spec, ValueSpec::Literal(_));
    let earlier = reader
        .earlier
        .parts
        .get(key)
        .and_then(|part| part.given.get(name));
    let spec = &match spec {
        ValueSpec::Literal(text) => ValueSpec::Literal(reader.with_folders(text)),
        reference => reference.clone(),
    };
    let profile = &reader.context.profile;
    let provided =
        reader.provide_or_adopt(spec, is_secret, earlier, || profile.stored_variable(name))?;
    let must_be_ascii = ASCII_ONLY_ENDINGS.iter().any(|end| name.ends_with(end));
    if must_be_ascii && !reader.vault.open(&provided.value)?.expose().is_ascii() {
        return Err(problem(
            "Hermes drops the non-ASCII characters of such a variable",
            "check for a look-alike character from pasting",
        ));
    }
    Ok(provided)
}
