//! `bundle`, and the file that `apply` takes from one.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Serialize;

use crate::apply::{Choice, artifacts_of, choose_hermes, installer_for, lock_only};
use crate::edit::{atomic, text};
use crate::hermes::Host;
use crate::logs::Redactor;
use crate::model::{
    Secret, Sha256, has_token, is_named_secret, looks_like_key, may_be_secret, problem,
};
use crate::os::{Environment, files};
use crate::package::{ARCHIVE_NAME, Bundle, Fetcher, Given, Lock, LockMode, LockedArchive, Pin};
use crate::profile::{ApplyRequest, Context};
use crate::spec::{
    Adjustment, Artifact, Declaration, DeclaredSource, Location, Source, SourceEdit, SpecFile,
    declare, set_key, without_own_hermes, without_secrets,
};
use crate::state::{Origin, Wanted};

/// The result of `bundle`.
#[derive(Serialize)]
pub struct WrittenBundle {
    path: String,
    /// The Hermes that it suits.
    #[serde(skip)]
    pub host: Host,
    /// The names of the files that it carries.
    pub artifacts: Vec<String>,
    /// The variables that stand for the secrets which the file spells out.
    pub variables: Vec<String>,
}

/// A bundle's `hermesctl.toml`. What was put beside it is removed again, unless that file stays in
/// place.
pub struct Unpacked {
    pub file: SpecFile,
    added: Vec<PathBuf>,
}

pub fn write_bundle(
    context: &Context,
    path: &Path,
    request: &ApplyRequest,
) -> Result<WrittenBundle> {
    let env = &context.profile.env;
    let serving = context.unless_ours_to_install(context.find_host())?;
    let Choice { host, file } =
        choose_hermes(context, &serving, &context.profile.file()?, request)?;
    let origin = lock_only(context, &host, &file, request)?;
    let mut artifacts = artifacts_of(&origin, &host, &file, env)?;
    let fetcher = context.fetcher(request.offline, Given::of(&file));
    artifacts.extend(artifacts_of_hermes(context, &host, &file, &fetcher)?);
    if !file.spec.profiles.is_empty() {
        context
            .report
            .warn("the bundle leaves [profiles] out\n  make one for each, with --hermes-profile");
    }
    let mut bundle = portable(&file, env)?;
    let is_secret =
        |label: &str, name: &str, value: &str| is_secret_input(&origin.wanted, label, name, value);
    let mut known = context.profile.unmistakable_secrets();
    let spelt_out = origin.wanted.unsealed_secrets().into_iter();
    known.extend(spelt_out.filter(|it| looks_like_key(it.expose())));
    let variables;
    (bundle.file, variables) = without_secrets(text::without_bom(&bundle.file), &known, is_secret)?;
    bundle.file = without_secret_comments(&bundle.file, &context.profile.redactor());
    ensure_no_secret(&env.show(&file.path), &bundle.file, &known)?;
    for text in bundle.manifests.values() {
        ensure_no_secret("a plugin's manifest", text, &known)?;
    }
    ensure_no_secret_in_plugins(&origin, &fetcher, &known)?;
    for (part, LockedArchive { sha256, .. }) in origin.wanted.archives() {
        let archive = context.profile.archive(sha256)?;
        for (name, file) in &archive.0 {
            ensure_no_secret(
                format!("{part} {name}").trim_end(),
                &String::from_utf8_lossy(&file.bytes),
                &known,
            )?;
        }
        archive.keep(&fetcher)?;
        artifacts.push((
            Location::Path(fetcher.path_of(sha256, ARCHIVE_NAME)),
            Some(sha256),
        ));
    }
    bundle.lock = origin.lock;
    let written = bundle.write(path, &artifacts, &fetcher)?;
    Ok(WrittenBundle {
        path: path.display().to_string(),
        host,
        artifacts: written
            .artifacts
            .into_values()
            .filter(|it| it != ARCHIVE_NAME)
            .chain(origin.wanted.archives().keys().map(ToString::to_string))
            .collect(),
        variables,
    })
}

/// A pinned Hermes from the package index travels with the bundle.
fn artifacts_of_hermes(
    context: &Context,
    host: &Host,
    file: &SpecFile,
    fetcher: &Fetcher,
) -> Result<Vec<Artifact>> {
    let locked = Lock::hermes_in(file.lock_text()?.as_deref(), &file.lock_path)?;
    let (Some(pin), Some(locked)) = (file.hermes_pin()?, locked) else {
        return Ok(Vec::new());
    };
    let installer = installer_for(context, file, fetcher, host);
    let resolved = installer.resolve(
        &pin,
        Some(&locked),
        &LockMode::Keep,
        host.python_version().as_deref(),
    )?;
    Ok(installer.artifacts(&resolved)?.unwrap_or_else(|| {
        context.report.warn(
            "the bundle locks Hermes's commit, and does not carry it\n  \
             Hermes's package manager builds it there, which needs the network once",
        );
        Vec::new()
    }))
}

fn ensure_no_secret(name: &str, text: &str, known: &[Secret]) -> Result<()> {
    let Some(at) = known.iter().find_map(|secret| text.find(secret.expose())) else {
        return Ok(());
    };
    let line = text[..at].matches('\n').count() + 1;
    Err(problem(
        format!("no bundle is written, since {name} has one of your secrets near line {line}"),
        "take it out there, and have it read from a variable",
    ))
}

/// A plugin's folder or wheel on this machine may have a key in it.
fn ensure_no_secret_in_plugins(origin: &Origin, fetcher: &Fetcher, known: &[Secret]) -> Result<()> {
    for (label, plugin) in &origin.wanted.plugins {
        let wheel = &origin.selection.wheels[&plugin.source.package()?];
        let is_local = match &plugin.pin {
            Some(Pin::Folder(_)) => !plugin.is_published_folder(),
            _ => matches!(wheel.location, Location::Path(_)),
        };
        if !is_local {
            continue;
        }
        let fetched = fetcher.fetch_all(&[(wheel.location.clone(), Some(wheel.sha256))])?;
        let mut archive = zip::ZipArchive::new(fs_err::File::open(&fetched[0].path)?)?;
        for index in 0..archive.len() {
            let mut entry = archive.by_index(index)?;
            let mut bytes = Vec::new();
            entry.read_to_end(&mut bytes)?;
            let name = format!("{} of {label}", files::name_of(Path::new(&*entry.name()?)));
            ensure_no_secret(&name, &String::from_utf8_lossy(&bytes), known)?;
        }
    }
    Ok(())
}

/// A manifest's word that an input is not secret counts, unless the value looks like a key.
fn is_secret_input(wanted: &Wanted, label: &str, name: &str, value: &str) -> bool {
    let plugin = wanted.plugins.get(label);
    let manifest = plugin.and_then(|it| it.parsed_manifest(label).ok()?);
    match manifest.as_ref().and_then(|it| it.inputs.get(name)) {
        Some(input) => input.secret || is_named_secret(name) || has_token(value),
        None => may_be_secret(name, value),
    }
}

/// People keep an earlier key in a comment.
fn without_secret_comments(text: &str, redactor: &Redactor) -> String {
    let shared = |line: &str| {
        if line.trim_start().starts_with('#') {
            redactor.hide_all(line)
        } else {
            line.to_owned()
        }
    };
    text.split_inclusive('\n').map(shared).collect()
}

/// The other machine has none of the files that this one names, so the bundle carries or spells out
/// each.
fn portable(saved: &SpecFile, env: &Environment) -> Result<Bundle> {
    let mut file = saved.edited(|_| {
        set_key(
            &without_own_hermes(&saved.flattened()?)?,
            &["profiles"],
            None,
        )
    })?;
    let mut manifests = BTreeMap::new();
    for (label, plugin) in &saved.spec.plugins {
        let mut adjustment = Adjustment::default();
        match plugin.source(label, &saved.folder, env)? {
            DeclaredSource::Channel(channel) => {
                adjustment.public_keys =
                    Some(channel.keys.iter().map(ToString::to_string).collect());
            }
            // The path is written as the lock has it, since `~` is another folder there.
            DeclaredSource::Fixed(Source::Wheel {
                location: Location::Path(path),
                ..
            }) => {
                adjustment.wheel = Some(saved.path_to(&path)?);
            }
            _ => {}
        }
        let mut declaration = Declaration::new(label.clone(), SourceEdit::Adjust(adjustment));
        if let Some(text) = plugin.own_manifest(&saved.folder, env)? {
            let name = format!("hermesctl-manifest-{}.toml", short_hash(&text));
            declaration.manifest = Some(name.clone());
            manifests.insert(name, text);
        }
        file = file.edited(|text| declare(text, &declaration))?;
    }
    Ok(Bundle {
        file: file.text.unwrap_or_default(),
        lock: None,
        manifests,
        artifacts: BTreeMap::new(),
    })
}

fn short_hash(text: &str) -> String {
    Sha256::of(text).name()[..8].to_owned()
}

impl Unpacked {
    pub fn from(path: &Path, context: &Context) -> Result<Self> {
        let profile = &context.profile;
        let bundle = Bundle::unpack(
            &profile.env.absolute(path),
            &context.fetcher(true, Given::default()),
        )?;
        let file = SpecFile {
            saved: text::read(&profile.file_path)?,
            other_lock: Some(bundle.lock),
            is_from_bundle: true,
            ..SpecFile::with_text(&profile.file_path, Some(bundle.file))?
        };
        let mut beside = bundle.manifests;
        if let Some(earlier) = &file.saved
            && file.saved != file.text
        {
            let name = format!(
                "{}.replaced-{}",
                files::name_of(&file.path),
                short_hash(earlier)
            );
            beside.insert(name, earlier.clone());
        }
        let mut unpacked = Self {
            file,
            added: Vec::new(),
        };
        for (name, text) in beside {
            let path = unpacked.file.folder.join(name);
            if !path.exists() {
                atomic::write(&path, text.as_bytes(), files::PRIVATE)?;
                unpacked.added.push(path);
            }
        }
        Ok(unpacked)
    }
}

impl Drop for Unpacked {
    fn drop(&mut self) {
        if std::fs::read_to_string(&self.file.path).ok() != self.file.text {
            for path in &self.added {
                let _ = files::remove(path);
            }
        }
    }
}
