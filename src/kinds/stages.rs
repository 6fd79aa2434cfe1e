//! The stages of an apply in which each kind has its turn.

use std::path::PathBuf;

use anyhow::Result;
use schemars::{Schema, SchemaGenerator};

use super::KINDS;
use super::composer::Composer;
use super::kind::Activation;
use super::reader::{SpecReader, well_known};
use crate::hermes::Host;
use crate::model::PartKey;
use crate::os::Environment;
use crate::profile::{ApplyRequest, Context};
use crate::spec::{Spec, SpecFile};
use crate::state::{Content, Wanted};

/// Refuses a file with a table that nothing reads.
pub fn open_reader<'a>(
    context: &'a Context,
    file: &'a SpecFile,
    request: &'a ApplyRequest,
    earlier: &'a Wanted,
) -> Result<SpecReader<'a>> {
    file.ensure_tables_are_known(KINDS.iter().map(|kind| kind.table()))?;
    SpecReader::new(context, file, request, earlier)
}

/// The key of each part that the file declares.
pub fn declared_parts(file: &SpecFile) -> Result<Vec<PartKey>> {
    let of_kinds = KINDS.iter().map(|kind| kind.declared(file));
    Ok(of_kinds.collect::<Result<Vec<_>>>()?.concat())
}

pub fn read_wanted(reader: &mut SpecReader, host: &Host) -> Result<Wanted> {
    reader.scope = well_known(&reader.context.profile, host);
    reader.host = Some(host.clone());
    let mut wanted = Wanted::default();
    for kind in KINDS {
        kind.read(reader, &mut wanted)?;
    }
    Ok(wanted)
}

pub fn compose(composer: &mut Composer, wanted: &Wanted) -> Result<Content> {
    if *wanted == Wanted::default() {
        return Ok(Content::default());
    }
    composer.begin()?;
    for kind in KINDS {
        kind.compose(composer, wanted)?;
    }
    Ok(composer.finish())
}

pub fn activation(part: &PartKey, loaded: &Content, wanted: &Content) -> Activation {
    let kind = KINDS.iter().find(|kind| kind.table() == part.kind);
    kind.map_or(Activation::Restart, |kind| {
        kind.activation(part, loaded, wanted)
    })
}

/// The other files that applying `file` reads.
pub fn watched_paths(file: &SpecFile, env: &Environment) -> Vec<PathBuf> {
    let of_kinds = KINDS.iter().flat_map(|kind| kind.watched_paths(file, env));
    file.named_paths(env).into_iter().chain(of_kinds).collect()
}

/// The JSON Schema of `hermesctl.toml`.
pub fn file_schema(mut generator: SchemaGenerator) -> Schema {
    let tables = KINDS
        .iter()
        .filter_map(|kind| Some((kind.table(), kind.schema(&mut generator)?)));
    let tables: Vec<_> = tables.collect();
    let mut schema = generator.into_root_schema_for::<Spec>();
    if let Some(properties) = schema.get_mut("properties") {
        for (name, table) in tables {
            properties[name] = table.into();
        }
    }
    schema
}

/// Adds the parts that the lock has archives for. They need no input.
pub fn read_archives(reader: &mut SpecReader, wanted: &mut Wanted) -> Result<()> {
    let kinds = KINDS.iter();
    let mut locked = kinds.filter(|it| [PartKey::SKILLS, PartKey::FILES].contains(&it.table()));
    locked.try_for_each(|kind| kind.read(reader, wanted))
}
