//! Which wheels run on a host, and which of them fits best.

use crate::hermes::HostPlatform;
use crate::spec::WheelName;

/// `None` if the wheel cannot run there. A greater value is a closer fit.
pub fn fit(wheel: &WheelName, abi: &str, platform: &HostPlatform) -> Option<impl Ord + use<>> {
    let [pythons, abis, platforms] = &wheel.tags;
    let pairs = pythons
        .split('.')
        .flat_map(|python| abis.split('.').map(move |tag| (python, tag)));
    let python = pairs
        .filter_map(|(python, tag)| python_fit(python, tag, abi))
        .max()?;
    platforms
        .split('.')
        .filter_map(|tag| platform_fit(tag, platform))
        .max()
        .map(|fit| (fit.0 > 0, python, fit))
}

fn python_fit(python: &str, abi: &str, host_abi: &str) -> Option<(u8, u32)> {
    let host_minor: u32 = host_abi
        .strip_prefix("cp3")?
        .trim_end_matches('t')
        .parse()
        .ok()?;
    let minor = python
        .get(3..)
        .map(|digits| digits.parse().unwrap_or(0))
        .filter(|minor| *minor <= host_minor)?;
    match (python.get(..3)?, abi) {
        ("cp3", _) if abi == host_abi && minor == host_minor => Some((3, minor)),
        ("cp3", "abi3") if !host_abi.ends_with('t') => Some((2, minor)),
        ("cp3", "none") if minor == host_minor => Some((1, minor)),
        ("py3", "none") => Some((0, minor)),
        _ => None,
    }
}

fn platform_fit(tag: &str, host: &HostPlatform) -> Option<(u8, (u32, u32))> {
    if tag == "any" || tag == host.name {
        return Some((u8::from(tag != "any"), (0, 0)));
    }
    let old_names = [
        ("manylinux1_", "manylinux_2_5_"),
        ("manylinux2010_", "manylinux_2_12_"),
        ("manylinux2014_", "manylinux_2_17_"),
    ];
    let tag = old_names
        .iter()
        .fold(tag.to_owned(), |tag, (old, new)| tag.replace(old, new));
    let [family, major, minor, arch] = tag.splitn(4, '_').collect::<Vec<_>>()[..] else {
        return None;
    };
    let version = (major.parse().ok()?, minor.parse().ok()?);
    let runs = arch == host.arch
        || arch == "universal2"
        || (host.arch == "x86_64" && matches!(arch, "intel" | "universal"));
    (family == host.family && runs && version <= host.version).then_some((2, version))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn best<'a>(host: (&str, &str, (u32, u32), &str), tags: &[&'a str]) -> Option<&'a str> {
        let platform = HostPlatform {
            name: host.0.into(),
            family: host.1.into(),
            version: host.2,
            arch: host.3.into(),
        };
        let fits = |tags: &&'a str| {
            Some((
                fit(
                    &WheelName::parse(&format!("a-1-{tags}.whl")).unwrap(),
                    "cp311",
                    &platform,
                )?,
                *tags,
            ))
        };
        tags.iter().filter_map(fits).max().map(|(_, tags)| tags)
    }

    #[test]
    fn the_closest_wheel_that_runs_wins() {
        let linux = ("linux_x86_64", "manylinux", (2, 28), "x86_64");
        let mut ranked = vec![
            "cp311-cp311-manylinux_2_28_x86_64",
            "cp311-cp311-manylinux2014_x86_64",
            "cp39-abi3-manylinux_2_17_x86_64",
            "py3-none-manylinux1_x86_64",
            "py2.py3-none-any",
        ];
        while !ranked.is_empty() {
            assert_eq!(best(linux, &ranked), Some(ranked[0]));
            ranked.remove(0);
        }
        let incompatible = [
            "cp312-cp312-manylinux_2_17_x86_64",
            "cp310-cp310-manylinux_2_17_x86_64",
            "cp312-abi3-manylinux_2_17_x86_64",
            "cp311-cp311-manylinux_2_34_x86_64",
            "cp311-cp311-musllinux_1_2_x86_64",
            "py3-none-manylinux_2_17_aarch64",
            "py3-none-win_amd64",
            "py2-none-any",
        ];
        assert_eq!(best(linux, &incompatible), None);
    }

    #[test]
    fn macs_and_windows_get_their_own() {
        let tags = [
            "py3-none-macosx_10_9_universal2",
            "py3-none-macosx_15_0_arm64",
            "py3-none-win_amd64",
        ];
        assert_eq!(
            best(("macosx_11_0_arm64", "macosx", (14, 2), "arm64"), &tags),
            Some(tags[0])
        );
        assert_eq!(
            best(("win_amd64", "win_amd64", (0, 0), "amd64"), &tags),
            Some(tags[2])
        );
    }
}
