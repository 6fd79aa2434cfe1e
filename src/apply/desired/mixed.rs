//! A generation that is composed from the parts of stored ones.

use std::collections::BTreeSet;

use anyhow::Result;

use super::builder::GenerationBuilder;
use crate::hermes::Host;
use crate::model::Label;
use crate::package::Lock;
use crate::profile::{ApplyRequest, Context};
use crate::spec::SpecFile;
use crate::state::{Generation, Wanted};

/// Composes `wanted`, whose parts are each `current`'s or `earlier`'s. The `reverted` plugins and
/// their dependencies get the versions that `earlier` had locked.
pub fn mixed_generation(
    context: &Context,
    host: &Host,
    wanted: &Wanted,
    [current, earlier]: [&Generation; 2],
    reverted: &BTreeSet<Label>,
) -> Result<Generation> {
    let file = context.profile.file_or_empty()?;
    let lock_of =
        |it: &Generation| Lock::parse_or_empty(it.origin.lock.as_deref(), &file.lock_path);
    let plugins = reverted
        .iter()
        .filter_map(|label| earlier.content.plugins.get(label));
    let returning: Vec<_> = plugins.flat_map(|plugin| plugin.wheels.keys()).collect();
    let plugins = reverted
        .iter()
        .filter_map(|label| current.content.plugins.get(label));
    let leaving: Vec<_> = plugins.map(|plugin| &plugin.package).collect();
    let mut locked_earlier = lock_of(earlier)?.packages;
    locked_earlier.retain(|locked| returning.contains(&&locked.name));
    let mut lock = lock_of(current)?;
    lock.packages
        .retain(|it| !returning.contains(&&it.name) && !leaving.contains(&&it.name));
    lock.replace(locked_earlier);
    lock.pins = wanted.pins();
    if host.pin != current.content.hermes {
        lock.hermes = lock_of(earlier)?.hermes;
    }
    let file = file.with_lock(Some(lock.render(&file.lock_path)?));
    compose_again(context, host, &file, wanted, current)
}

/// Composes parts that were read earlier. Of `file`, only the lock and the indexes count.
pub fn compose_again(
    context: &Context,
    host: &Host,
    file: &SpecFile,
    wanted: &Wanted,
    current: &Generation,
) -> Result<Generation> {
    let request = &ApplyRequest::automatic("probation");
    GenerationBuilder {
        context,
        host,
        file,
        request,
        current,
    }
    .generation(wanted)
}
