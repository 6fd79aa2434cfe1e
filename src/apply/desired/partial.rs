//! The first stages of an apply on their own, for commands that go no further.

use std::collections::BTreeMap;

use anyhow::Result;

use super::builder::GenerationBuilder;
use crate::hermes::Host;
use crate::kinds::{open_reader, read_archives, read_wanted};
use crate::model::{Initiator, Label, problem};
use crate::os::Environment;
use crate::package::{MANIFEST_FILE, Pin};
use crate::profile::{ApplyRequest, Context};
use crate::spec::{Artifact, DeclaredSource, Location, Scope, SpecFile};
use crate::state::{Generation, Origin, Wanted, WantedPlugin};

/// The plugins with their manifests, and without their inputs.
pub fn plugin_sources(
    context: &Context,
    file: &SpecFile,
    request: &ApplyRequest,
) -> Result<BTreeMap<Label, WantedPlugin>> {
    let current = Generation::current(&context.profile.state)?;
    open_reader(context, file, request, &current.origin.wanted)?.sources()
}

/// All that the file asks for, held or not.
pub fn asked_by_file(context: &Context, host: &Host, file: &SpecFile) -> Result<Wanted> {
    let current = Generation::current(&context.profile.state)?;
    let request = ApplyRequest {
        initiator: Initiator::Status,
        ..ApplyRequest::new("status")
    };
    let mut reader = open_reader(context, file, &request, &current.origin.wanted)?;
    read_wanted(&mut reader, host)
}

/// The lock's new text, and the wheels for this host. No input is read, since this machine may not
/// be given any.
pub fn lock_only(
    context: &Context,
    host: &Host,
    file: &SpecFile,
    request: &ApplyRequest,
) -> Result<Origin> {
    let current = Generation::current(&context.profile.state)?;
    let mut reader = open_reader(context, file, request, &current.origin.wanted)?;
    reader.host = Some(host.clone());
    let mut wanted = Wanted {
        plugins: reader.sources()?,
        ..Wanted::default()
    };
    read_archives(&mut reader, &mut wanted)?;
    let builder = GenerationBuilder {
        context,
        host,
        file,
        request,
        current: &Generation::empty(),
    };
    builder.lock(&wanted, &wanted, BTreeMap::new())
}

/// All that applying the file would fetch, given its lock.
pub fn artifacts_of(
    origin: &Origin,
    host: &Host,
    file: &SpecFile,
    env: &Environment,
) -> Result<Vec<Artifact>> {
    let wheels = origin.selection.wheels.values();
    let mut artifacts: Vec<Artifact> = wheels
        .map(|wheel| (wheel.location.clone(), Some(wheel.sha256)))
        .collect();
    for (label, plugin) in &origin.wanted.plugins {
        let manifest = plugin.parsed_manifest(label)?;
        let version = origin.selection.wheels[&plugin.source.package()?]
            .version
            .clone();
        let scope = Scope([("version".into(), version.into())].into());
        let binaries = manifest.iter().flat_map(|manifest| &manifest.binaries);
        for download in binaries.filter_map(|binary| binary.platforms.get(&host.binary_platform()))
        {
            let Some(url) = scope.text(&download.url) else {
                let what = format!("the address of a binary of {label} depends on an input");
                return Err(problem(what, "write it out in the manifest"));
            };
            artifacts.push((Location::from_url(url.parse()?)?, Some(download.sha256)));
        }
        let source = file.spec.plugins[label].source(label, &file.folder, env)?;
        if let (Some(Pin::Release(release)), DeclaredSource::Channel(channel)) =
            (&plugin.pin, source)
        {
            artifacts.extend(release.file(&channel, MANIFEST_FILE));
        }
    }
    Ok(artifacts)
}
