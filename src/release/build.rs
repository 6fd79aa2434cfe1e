//! Gathers the files of one version. They are the same in every store, and the same from the same
//! inputs.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use pep440_rs::Version;
use serde::{Deserialize, Serialize};

use super::embed::Embedder;
use super::leaks::ensure_no_secrets;
use super::platform::TargetPlatform;
use super::program;
use crate::edit::{text, versioned};
use crate::model::{Hint, PackageName, Sha256, problem};
use crate::os::files;
use crate::package::{self, DEPENDENCY_FOLDER, Fetcher, Lock, MANIFEST_FILE, SUMS_FILE, Sums};
use crate::spec::{Location, Manifest, WheelName, manifest};

const INDEX_FILE: &str = "cli-wheel-index.json";

/// A binary to put into a release.
pub struct BuildInput {
    pub location: Location,
    pub sha256: Option<Sha256>,
}

/// All that `release build` is asked for.
pub struct Build<'a> {
    /// One wheel, or one for each platform.
    pub wheels: Vec<PathBuf>,
    pub binaries: BTreeMap<TargetPlatform, BuildInput>,
    pub binary_name: Option<String>,
    pub binary_version: Option<String>,
    pub hermesctl: BTreeMap<TargetPlatform, BuildInput>,
    pub manifest: Option<PathBuf>,
    /// A lock, or a folder of wheels.
    pub dependencies: Option<PathBuf>,
    pub attachments: Vec<PathBuf>,
    /// The files that are published though they look like secrets.
    pub public_files: &'a [String],
    pub fetcher: &'a Fetcher<'a>,
}

/// The files of one version, ready to be published.
pub struct BuiltRelease {
    pub distribution: PackageName,
    pub version: Version,
    /// All but `SHA256SUMS`, by path.
    pub files: BTreeMap<String, Vec<u8>>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Index {
    distribution: PackageName,
    version: Version,
    cli_version: Option<String>,
    wheels: Vec<IndexedWheel>,
}

#[derive(Serialize, Deserialize)]
struct IndexedWheel {
    /// One of ours, or else the wheel's own tag.
    platform: String,
    file: String,
    sha256: Sha256,
    size: usize,
}

impl Build<'_> {
    pub fn run(&self) -> Result<BuiltRelease> {
        let names = self.wheels.iter().map(|path| {
            package::verify(path)?;
            program::ensure_scripts_fit(path)?;
            WheelName::parse(&files::name_of(path))
        });
        let names = names.collect::<Result<Vec<_>>>()?;
        ensure_no_secrets(&self.wheels, &self.attachments, self.public_files)?;
        let WheelName {
            package: distribution,
            version,
            ..
        } = names.first().context("no wheel was given")?.clone();
        if let Some(other) = names
            .iter()
            .find(|name| (&name.package, &name.version) != (&distribution, &version))
        {
            let what = format!(
                "the wheels are of {distribution} {version} and of {} {}",
                other.package, other.version
            );
            return Err(problem(
                what,
                "a release is one version of one distribution: name only its wheels, and put those of other packages in --dependencies",
            ));
        }
        let own_manifest = self
            .manifest
            .as_deref()
            .map(Manifest::read_text)
            .transpose()?;
        let text = own_manifest
            .as_deref()
            .or(manifest::built_in_for(&distribution).map(|(_, text)| text));
        let manifest = text
            .map(|text| Manifest::parse(text, MANIFEST_FILE))
            .transpose()?;
        if let Some(other) = manifest
            .as_ref()
            .filter(|manifest| manifest.package.name != distribution)
        {
            return Err(problem(
                format!(
                    "the manifest describes {}, not {distribution}",
                    other.package.name
                ),
                "check --manifest",
            ));
        }

        let cli_version = (!self.binaries.is_empty())
            .then(|| self.binary_version.clone().unwrap_or(version.to_string()));
        let mut files = match &cli_version {
            Some(cli_version) => self.platform_wheels(manifest.as_ref(), cli_version)?,
            None => self
                .wheels
                .iter()
                .map(|path| named(path))
                .collect::<Result<_>>()?,
        };
        let wheels = files
            .iter()
            .map(|(name, bytes)| IndexedWheel::new(name, bytes))
            .collect::<Result<_>>()?;
        let index = Index {
            distribution: distribution.clone(),
            version: version.clone(),
            cli_version,
            wheels,
        };
        files.insert(INDEX_FILE.into(), versioned::render(&index)?.into_bytes());
        files.extend(own_manifest.map(|text| (MANIFEST_FILE.to_owned(), text.into_bytes())));
        for (platform, input) in &self.hermesctl {
            files.insert(platform.carried_hermesctl(), self.read(input)?);
        }
        for path in self.dependency_wheels(&distribution)? {
            package::verify(&path)?;
            files.insert(
                format!("{DEPENDENCY_FOLDER}{}", files::name_of(&path)),
                fs_err::read(&path)?,
            );
        }
        for path in &self.attachments {
            let (name, bytes) = named(path)?;
            let is_free = !name.starts_with(SUMS_FILE)
                && !name.ends_with(".whl")
                && files.insert(name.clone(), bytes).is_none();
            ensure!(is_free, "a release cannot have `{name}` as an attachment");
        }
        let built = BuiltRelease {
            distribution,
            version,
            files,
        };
        Sums::parse(built.sums().render().as_bytes()).map(|_| built)
    }

    fn platform_wheels(
        &self,
        manifest: Option<&Manifest>,
        version: &str,
    ) -> Result<BTreeMap<String, Vec<u8>>> {
        let embedder = Embedder::new(&self.wheels[0], manifest)?;
        if self.wheels.len() > 1 || embedder.is_compiled() {
            return Err(problem(
                "binaries can only be added to a single wheel with no compiled code",
                "build such wheels for each platform yourself, and give each with --wheel",
            ));
        }
        let from_file = || {
            let (platform, input) = self.binaries.first_key_value()?;
            Some(
                input
                    .location
                    .file_name()
                    .trim_end_matches(".exe")
                    .trim_end_matches(&format!("-{platform}"))
                    .to_owned(),
            )
        };
        let name = self
            .binary_name
            .clone()
            .or(embedder.known_name.clone())
            .or_else(from_file)
            .unwrap_or_default();
        let is_plain =
            |text: &str| text.starts_with(char::is_alphanumeric) && !text.contains(['/', '\\']);
        ensure!(
            is_plain(&name) && is_plain(version),
            "`{name}` and `{version}` cannot be a program's name and version"
        );
        self.binaries
            .iter()
            .map(|(platform, input)| {
                let bytes = self.read(input)?;
                program::ensure_fits(&input.location.file_name(), &bytes, platform.wheel_tag())?;
                embedder.wheel(*platform, &name, version, bytes)
            })
            .collect()
    }

    fn read(&self, BuildInput { location, sha256 }: &BuildInput) -> Result<Vec<u8>> {
        if matches!(location, Location::Url(_)) && sha256.is_none() {
            return Err(problem(
                format!("{location} has no sha256"),
                "a download must be pinned: end it in #sha256=HASH, or give `sha256` in \
                 release.toml",
            ));
        }
        // The cache would hide a local file that has changed.
        let cached = match location {
            Location::Url(_) => *sha256,
            Location::Path(_) => None,
        };
        let fetched = self.fetcher.fetch(location, cached)?;
        package::ensure_hash(location, *sha256, fetched.sha256)?;
        Ok(fs_err::read(fetched.path)?)
    }

    /// The usable wheels in the lock or folder of dependencies, except those of the package `own`.
    fn dependency_wheels(&self, own: &PackageName) -> Result<Vec<PathBuf>> {
        let Some(path) = &self.dependencies else {
            return Ok(Vec::new());
        };
        let is_useful = |file: &str| {
            WheelName::parse(file).is_ok_and(|name| name.package != *own && may_run(&name))
        };
        if path.is_dir() {
            return Ok(files::children(path)
                .into_iter()
                .filter(|path| is_useful(&files::name_of(path)))
                .collect());
        }
        let text = text::read(path)?
            .with_context(|| format!("there is no {}", path.display()))
            .hint("name a lock in PEP 751 form, or a folder of wheels")?;
        let mut wanted: Vec<_> = Lock::parse(&text, path)?
            .packages
            .into_iter()
            .flat_map(|locked| locked.wheels)
            .collect();
        wanted.retain(|(location, _)| is_useful(&location.file_name()));
        if let Some((unhashed, _)) = wanted.iter().find(|(_, sha256)| sha256.is_none()) {
            return Err(problem(
                format!(
                    "{} has no sha256 for {}",
                    path.display(),
                    unhashed.file_name()
                ),
                "lock again, with hashes",
            ));
        }
        Ok(self
            .fetcher
            .fetch_all(&wanted)?
            .into_iter()
            .map(|fetched| fetched.path)
            .collect())
    }
}

/// Whether some Hermes on one of our platforms could use the wheel.
fn may_run(wheel: &WheelName) -> bool {
    let [python, abi, platforms] = &wheel.tags;
    let minor = python.strip_prefix("cp3").and_then(|it| it.parse().ok());
    let fits_python = python.contains("py3") && !python.starts_with("pp")
        || abi == "abi3"
        || (minor >= Some(11_u32) && !abi.ends_with('t'));
    let is_ours = |tag| TargetPlatform::all().any(|ours| ours.takes(tag));
    fits_python && platforms.split('.').any(is_ours)
}

fn named(path: &Path) -> Result<(String, Vec<u8>)> {
    Ok((files::name_of(path), fs_err::read(path)?))
}

impl IndexedWheel {
    fn new(name: &str, bytes: &[u8]) -> Result<Self> {
        let [.., tag] = WheelName::parse(name)?.tags;
        let platform = TargetPlatform::all()
            .find(|platform| platform.wheel_tag() == tag)
            .map_or(tag, String::from);
        Ok(Self {
            platform,
            file: name.to_owned(),
            sha256: Sha256::of(bytes),
            size: bytes.len(),
        })
    }
}

impl BuiltRelease {
    pub fn sums(&self) -> Sums {
        Sums(
            self.files
                .iter()
                .map(|(name, bytes)| (name.clone(), Sha256::of(bytes)))
                .collect(),
        )
    }

    /// The manifest that its clients will use.
    pub fn manifest(&self) -> Option<String> {
        let carried = self
            .files
            .get(MANIFEST_FILE)
            .map(|bytes| String::from_utf8_lossy(bytes).into_owned());
        carried.or_else(|| Some(manifest::built_in_for(&self.distribution)?.1.to_owned()))
    }

    /// Reads each file that `sums` lists, and checks it.
    pub(super) fn verified(
        sums: &[u8],
        read: impl Fn(&str) -> Result<Option<Vec<u8>>>,
    ) -> Result<Self> {
        let hint = "publish the original build again";
        let checked = |(name, sha256): (String, Sha256)| match read(&name)? {
            Some(bytes) if Sha256::of(&bytes) == sha256 => Ok((name, bytes)),
            Some(_) => Err(problem(
                format!("{name} differs from its sha256 in {SUMS_FILE}"),
                hint,
            )),
            None => Err(problem(format!("{name} is missing"), hint)),
        };
        let listed = Sums::parse(sums).with_context(|| format!("cannot read {SUMS_FILE}"))?;
        let files = listed
            .0
            .into_iter()
            .map(checked)
            .collect::<Result<BTreeMap<_, _>>>()?;
        let index = files
            .get(INDEX_FILE)
            .with_context(|| format!("{SUMS_FILE} does not list {INDEX_FILE}"))?;
        let index: Index = versioned::parse(index, INDEX_FILE.as_ref())?;
        Ok(Self {
            distribution: index.distribution,
            version: index.version,
            files,
        })
    }

    pub fn read(folder: &Path) -> Result<Self> {
        let read = |name: &str| anyhow::Ok(files::if_present(fs_err::read(folder.join(name)))?);
        let sums = read(SUMS_FILE)?
            .with_context(|| format!("{} has no {SUMS_FILE}", folder.display()))
            .hint("name the folder that `hermesctl release build` wrote")?;
        Self::verified(&sums, read)
            .with_context(|| format!("the build in {} is refused", folder.display()))
    }

    /// Replaces an earlier build in the folder, and nothing else.
    pub fn write(&self, folder: &Path) -> Result<()> {
        let is_a_build = folder.join(INDEX_FILE).exists();
        let earlier = if is_a_build {
            fs_err::read(folder.join(SUMS_FILE)).ok()
        } else {
            None
        };
        let earlier = earlier
            .and_then(|bytes| Sums::parse(&bytes).ok())
            .unwrap_or_default()
            .0;
        let is_foreign = |(name, bytes): &(&String, &Vec<u8>)| {
            !earlier.contains_key(*name)
                && std::fs::read(folder.join(name)).is_ok_and(|found| found != **bytes)
        };
        if let Some((name, _)) = self.files.iter().find(is_foreign) {
            return Err(problem(
                format!("{} already has another {name}", folder.display()),
                "give --out a folder of its own",
            ));
        }
        for name in earlier.keys() {
            files::remove(&folder.join(name))?;
        }
        for (name, bytes) in &self.files {
            fs_err::create_dir_all(folder.join(name).with_file_name(""))?;
            fs_err::write(folder.join(name), bytes)?;
        }
        Ok(fs_err::write(folder.join(SUMS_FILE), self.sums().render())?)
    }
}
