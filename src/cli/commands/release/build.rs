//! `hermesctl release build`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context as _, Result};
use clap::Args;
use serde::Serialize;

use crate::cli::output::Answer;
use crate::model::{PackageName, Secret, Sha256, problem};
use crate::ops::ReleaseProject;
use crate::package::{Fetcher, Given, Sums};
use crate::release::{self, BuildInput, TargetPlatform};
use crate::spec::Location;

/// Holds a bearer token for the servers that the binaries come from.
const TOKEN_VARIABLE: &str = "HERMESCTL_DOWNLOAD_TOKEN";

#[derive(Args)]
pub struct BuildArgs {
    /// The plugin's wheel. Give several if you build one for each platform yourself
    #[arg(long = "wheel", required = true, num_args = 1.., value_name = "WHEEL")]
    wheels: Vec<PathBuf>,
    /// A native binary to embed: a file or a URL, which may end in #sha256=HASH. The platforms are
    /// darwin-arm64, darwin-x64, linux-arm64, linux-x64 and win32-x64
    #[arg(long = "binary", value_name = "PLATFORM=FILE", value_parser = platform_and_file)]
    binaries: Vec<(TargetPlatform, String)>,
    /// The binaries' name in the wheels [default: as the wheel or the manifest has it, or the
    /// file's]
    #[arg(long, value_name = "NAME")]
    binary_name: Option<String>,
    /// The binaries' own version [default: the wheel's]
    #[arg(long, value_name = "VERSION")]
    binary_version: Option<String>,
    /// A list of hashes, as sha256sum writes it, that every binary must be in
    #[arg(long, value_name = "FILE")]
    checksums: Option<PathBuf>,
    /// A hermesctl binary for the installers to fetch
    #[arg(long, value_name = "PLATFORM=FILE", value_parser = platform_and_file)]
    hermesctl: Vec<(TargetPlatform, String)>,
    /// The plugin's manifest, to carry
    #[arg(long, value_name = "FILE")]
    manifest: Option<PathBuf>,
    /// Dependencies to carry: a lock in PEP 751 form, or a folder of wheels
    #[arg(long, value_name = "PATH")]
    dependencies: Option<PathBuf>,
    /// Another file to carry
    #[arg(long = "attach", value_name = "FILE")]
    attachments: Vec<PathBuf>,
    /// Refuse a wheel of any other version, as when a tag and the source disagree
    #[arg(long, value_name = "VERSION")]
    expect_version: Option<pep440_rs::Version>,
    /// The folder to write
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

#[derive(Serialize)]
struct BuildJson<'a> {
    distribution: &'a PackageName,
    version: &'a pep440_rs::Version,
    pre_release: bool,
    files: Sums,
}

fn platform_and_file(text: &str) -> Result<(TargetPlatform, String), String> {
    let (platform, file) = text
        .split_once('=')
        .ok_or("give PLATFORM=FILE, such as linux-x64=./tool")?;
    Ok((platform.parse()?, file.to_owned()))
}

impl BuildArgs {
    pub fn run(&self, project: &ReleaseProject) -> Result<Answer> {
        let ReleaseProject {
            env,
            report,
            ref file,
            ..
        } = *project;
        let chosen = |flag: &Option<PathBuf>, setting: &Option<PathBuf>| {
            flag.as_ref().map(|path| env.absolute(path)).or(setting
                .as_ref()
                .map(|path| env.absolute_from(&file.folder, path)))
        };
        let mut binaries = overlaid(project, file.inputs(&file.binaries, env)?, &self.binaries)?;
        self.pin_to_checksums(project, &mut binaries)?;
        let hermesctl = overlaid(project, file.inputs(&file.hermesctl, env)?, &self.hermesctl)?;
        let inputs = binaries.values().chain(hermesctl.values());
        let addresses = inputs.flat_map(|input| input.location.to_url()).collect();
        let given = Given::token_for(addresses, env.get(TOKEN_VARIABLE).map(Secret::new));
        let build = release::Build {
            wheels: self.wheels.iter().map(|path| env.absolute(path)).collect(),
            binaries,
            binary_name: self.binary_name.clone().or(file.binaries.name.clone()),
            binary_version: self
                .binary_version
                .clone()
                .or(file.binaries.version.clone()),
            hermesctl,
            manifest: chosen(&self.manifest, &file.manifest),
            dependencies: chosen(&self.dependencies, &file.dependencies),
            attachments: self
                .attachments
                .iter()
                .map(|path| env.absolute(path))
                .collect(),
            public_files: &file.public_files,
            fetcher: &Fetcher::new(env, false, given, report),
        };
        let built = build.run()?;
        if let Some(expected) = self
            .expect_version
            .as_ref()
            .filter(|expected| **expected != built.version)
        {
            return Err(problem(
                format!("the wheel is of version {}, not {expected}", built.version),
                "make the tag and the project's version agree",
            ));
        }
        built.write(&env.absolute(&self.out))?;
        if build.hermesctl.is_empty() {
            report.say("Its installers will need hermesctl on PATH; --hermesctl has them fetch it");
        }
        report.say(&format!(
            "Built {} {} in {}",
            built.distribution,
            built.version,
            self.out.display()
        ));
        let text: String = built
            .files
            .keys()
            .map(|name| format!("  {name}\n"))
            .collect();
        let json = BuildJson {
            distribution: &built.distribution,
            version: &built.version,
            pre_release: built.version.any_prerelease(),
            files: built.sums(),
        };
        Ok(Answer::done(&json, text))
    }

    fn pin_to_checksums(
        &self,
        project: &ReleaseProject,
        binaries: &mut BTreeMap<TargetPlatform, BuildInput>,
    ) -> Result<()> {
        let Some(path) = &self.checksums else {
            return Ok(());
        };
        let sums = Sums::parse(&fs_err::read(project.env.absolute(path))?)
            .with_context(|| format!("cannot read {}", path.display()))?;
        for input in binaries.values_mut().filter(|input| input.sha256.is_none()) {
            let name = input.location.file_name();
            let listed = sums.0.iter().find(|(path, _)| {
                input
                    .location
                    .to_string()
                    .replace('\\', "/")
                    .ends_with(&format!("/{path}"))
            });
            let unlisted = || {
                problem(
                    format!("{} has no line for {name}", path.display()),
                    "add its hash there",
                )
            };
            input.sha256 = Some(*listed.ok_or_else(unlisted)?.1);
        }
        Ok(())
    }
}

/// A flag beats the file.
fn overlaid(
    project: &ReleaseProject,
    mut inputs: BTreeMap<TargetPlatform, BuildInput>,
    flags: &[(TargetPlatform, String)],
) -> Result<BTreeMap<TargetPlatform, BuildInput>> {
    let env = project.env;
    for (platform, text) in flags {
        let (from, hash) = text
            .split_once("#sha256=")
            .map_or((text.as_str(), None), |(from, hash)| (from, Some(hash)));
        let sha256 = hash
            .map(str::parse::<Sha256>)
            .transpose()
            .map_err(anyhow::Error::msg)?;
        inputs.insert(
            *platform,
            BuildInput {
                location: Location::parse(from, env, &env.working_dir)?,
                sha256,
            },
        );
    }
    Ok(inputs)
}
