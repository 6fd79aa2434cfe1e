//! Fetches uv from the package index. It takes the program out of its wheel, so it needs no Python.

use std::env::consts::{ARCH, EXE_SUFFIX, OS};
use std::io::Read;
use std::path::Path;

use anyhow::{Context as _, Result};
use pep440_rs::Version;
use regex_lite::Regex;
use url::Url;

use crate::edit::atomic;
use crate::os::{Environment, files};
use crate::package::network::absolute_link;
use crate::package::source::Fetcher;
use crate::spec::{Artifact, Location, WheelName};

pub const OLDEST_UV: &str = "0.8.0";
/// This one is taken where it is on offer, since no cooldown can be checked for a newer one.
const TESTED_UV: &str = "0.14.0";

/// Writes the program to `path`.
pub fn install_uv(
    env: &Environment,
    fetcher: &Fetcher,
    links: &[String],
    path: &Path,
) -> Result<()> {
    let (location, sha256) = uv_wheel(env, fetcher, links)?;
    let wheel = fetcher.fetch(&location, sha256)?;
    let mut archive = zip::ZipArchive::new(fs_err::File::open(wheel.path)?)?;
    let version = WheelName::parse(&location.file_name())?.version;
    let mut program = Vec::new();
    archive
        .by_name(&format!("uv-{version}.data/scripts/uv{EXE_SUFFIX}"))?
        .read_to_end(&mut program)?;
    fs_err::create_dir_all(path.with_file_name(""))?;
    atomic::write(path, &program, files::EXECUTABLE)
}

/// The wheel for this machine: from our cache, where a bundle leaves it, or from the first folder,
/// page or index that has one.
pub fn uv_wheel(env: &Environment, fetcher: &Fetcher, links: &[String]) -> Result<Artifact> {
    if let Some(cached) = best(fetcher.cached()) {
        return Ok(cached);
    }
    let network = fetcher.network();
    let of_machine = network
        .find_links()
        .map(|it| absolute_link(it, env, &env.working_dir));
    let indexes = network.index_addresses().into_iter();
    let pages = indexes.map(|index| format!("{}/uv/", index.trim_end_matches('/')));
    let mut failure = None;
    for place in links.iter().cloned().chain(of_machine).chain(pages) {
        match files_at(&Location::parse(&place, env, &env.working_dir)?, fetcher).map(best) {
            Ok(Some(wheel)) => return Ok(wheel),
            Ok(None) => {}
            Err(error) => failure = Some(error),
        }
    }
    failure
        .map_or(Ok(None), Err)?
        .context("no index has a wheel of it for this machine")
}

fn files_at(place: &Location, fetcher: &Fetcher) -> Result<Vec<Artifact>> {
    match place {
        Location::Path(folder) => Ok(Vec::from_iter(
            files::children(folder)
                .into_iter()
                .map(|it| (Location::Path(it), None)),
        )),
        Location::Url(url) => {
            let page = fetcher.read_large(place)?.unwrap_or_default();
            Ok(links_in(&String::from_utf8_lossy(&page), url))
        }
    }
}

/// The files that a page of an index lists, apart from the yanked ones.
fn links_in(page: &str, address: &Url) -> Vec<Artifact> {
    let anchor =
        Regex::new(r#"<a\s[^>]*?href="([^"]+)"(?:"[^"]*"|[^>"])*>"#).expect("a valid pattern");
    let artifact = |link: &str| {
        let mut url = address.join(&link.replace("&amp;", "&")).ok()?;
        let sha256 = url
            .fragment()
            .and_then(|it| it.strip_prefix("sha256=")?.parse().ok());
        url.set_fragment(None);
        Some((Location::Url(url), sha256))
    };
    let anchors = anchor
        .captures_iter(page)
        .filter(|it| !it[0].contains("data-yanked"));
    anchors.filter_map(|it| artifact(&it[1])).collect()
}

fn best(files: Vec<Artifact>) -> Option<Artifact> {
    let rank = |(location, _): &Artifact| {
        let wheel = WheelName::parse(&location.file_name()).ok()?;
        let platforms = &wheel.tags[2];
        let is_usable = wheel.package.as_str() == "uv"
            && Some(&wheel.version) >= OLDEST_UV.parse::<Version>().ok().as_ref()
            && is_for(platforms, OS, ARCH);
        let is_tested = wheel.version.to_string() == TESTED_UV;
        // A build for musl is static, and so runs on every Linux.
        is_usable.then(|| {
            (
                is_tested,
                wheel.version.clone(),
                platforms.contains("musllinux"),
            )
        })
    };
    let ranked = files.into_iter().filter_map(|it| Some((rank(&it)?, it)));
    ranked.max_by(|a, b| a.0.cmp(&b.0)).map(|(_, it)| it)
}

fn is_for(platforms: &str, os: &str, arch: &str) -> bool {
    let (system, processor) = match (os, arch) {
        ("macos", "aarch64") => ("macosx", "arm64"),
        ("macos", _) => ("macosx", arch),
        ("windows", "aarch64") => ("win", "arm64"),
        ("windows", _) => ("win", "amd64"),
        (_, "arm") => ("linux", "armv7l"),
        _ => ("linux", arch),
    };
    platforms.contains(system) && platforms.ends_with(processor)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wheel_is_chosen_by_system_and_processor() {
        let cases = [
            (
                "manylinux_2_17_x86_64.manylinux2014_x86_64",
                "linux",
                "x86_64",
                true,
            ),
            ("musllinux_1_1_aarch64", "linux", "aarch64", true),
            ("macosx_10_12_x86_64", "linux", "x86_64", false),
            ("macosx_11_0_arm64", "macos", "aarch64", true),
            ("win_amd64", "windows", "x86_64", true),
            ("win_arm64", "macos", "aarch64", false),
        ];
        for (platforms, os, arch, expected) in cases {
            assert_eq!(is_for(platforms, os, arch), expected, "{platforms} on {os}");
        }
    }

    #[test]
    fn a_page_gives_its_files_with_their_hashes_and_no_yanked_one() {
        let hash = "a".repeat(64);
        let page = format!(
            r#"<a href="../../a.whl#sha256={hash}" data-requires-python=">=3.8">a</a>
               <a href="b.whl" data-requires-python=">=3.8" data-yanked="">b</a>"#
        );
        let links = links_in(&page, &"http://127.0.0.1/simple/uv/".parse().unwrap());
        let [(location, sha256)] = &links[..] else {
            panic!("{} links", links.len())
        };
        assert_eq!(location.to_string(), "http://127.0.0.1/a.whl");
        assert_eq!(sha256.unwrap().to_string(), hash);
    }
}
