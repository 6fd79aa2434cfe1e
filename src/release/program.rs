//! Whether a native program runs on every machine that its wheel's tag promises.

use std::io::Read;
use std::path::Path;

use anyhow::Result;
use object::{Architecture, BinaryFormat, Object, ObjectSection};
use regex_lite::Regex;

use crate::model::problem;
use crate::package::Wheel;
use crate::spec::WheelName;

/// Such as 2.17 of glibc, or 11.0 of macOS.
type SystemVersion = (u32, u32);

/// What a program needs of a machine.
#[derive(Debug)]
struct Needs {
    format: BinaryFormat,
    processor: Architecture,
    /// `None` if it is static, or does not say.
    version: Option<SystemVersion>,
    /// Whether it is loaded by musl's library.
    is_for_musl: bool,
}

/// A file that is no native program, such as a script, passes.
pub fn ensure_fits(name: &str, bytes: &[u8], tag: &str) -> Result<()> {
    let Some(why) = Needs::of(bytes).and_then(|needs| needs.unmet_by(tag)) else {
        return Ok(());
    };
    Err(problem(
        format!("{name} does not match the tag {tag}: {why}"),
        "give the program that was built for that platform; for Linux, build it static",
    ))
}

/// Checks the programs that a wheel puts on `PATH`.
pub fn ensure_scripts_fit(path: &Path) -> Result<()> {
    let mut wheel = Wheel::open(path)?;
    let [.., tags] = WheelName::parse(&wheel.file_name)?.tags;
    for index in 0..wheel.archive.len() {
        let mut member = wheel.archive.by_index(index)?;
        let name = member.name()?.into_owned();
        if name.contains(".data/scripts/") {
            let mut bytes = Vec::new();
            member.read_to_end(&mut bytes)?;
            for tag in tags.split('.') {
                ensure_fits(&name, &bytes, tag)?;
            }
        }
    }
    Ok(())
}

impl Needs {
    fn of(bytes: &[u8]) -> Option<Self> {
        let file = object::File::parse(bytes).ok()?;
        let text_of = |section| {
            let data = file.section_by_name(section).and_then(|it| it.data().ok());
            String::from_utf8_lossy(data.unwrap_or_default()).into_owned()
        };
        let version = match &file {
            object::File::MachO64(program) => {
                let built_for = program.build_version().ok().flatten();
                let oldest = built_for.map(|(it, _)| it.minos.get(program.endian()));
                oldest.map(|it| (it.major().into(), it.minor().into()))
            }
            _ => newest_glibc(&text_of(".dynstr")),
        };
        Some(Self {
            format: file.format(),
            processor: file.architecture(),
            version,
            is_for_musl: text_of(".interp").contains("musl"),
        })
    }

    fn unmet_by(&self, tag: &str) -> Option<String> {
        let (format, system) = match tag.split('_').next()? {
            "macosx" => (BinaryFormat::MachO, "macOS"),
            "win" => (BinaryFormat::Pe, "Windows"),
            family if family.contains("linux") => (BinaryFormat::Elf, "glibc"),
            _ => return None,
        };
        let has_processor = |names: [&str; 2]| names.iter().any(|name| tag.ends_with(name));
        let is_other_processor = (has_processor(["x86_64", "amd64"])
            && self.processor != Architecture::X86_64)
            || (has_processor(["aarch64", "arm64"]) && self.processor != Architecture::Aarch64);
        if self.format != format {
            return Some("it is for another system".into());
        }
        if is_other_processor {
            return Some(format!("it is for the processor {:?}", self.processor));
        }
        if self.is_for_musl && tag.starts_with("manylinux") {
            return Some("it needs musl's library".into());
        }
        let needed @ (major, minor) = self.version?;
        (needed > promised_version(tag)?).then(|| format!("it needs {system} {major}.{minor}"))
    }
}

/// A program names each version of glibc that it takes a function from.
fn newest_glibc(names: &str) -> Option<SystemVersion> {
    let pattern = Regex::new(r"GLIBC_(\d+)\.(\d+)").expect("a valid pattern");
    let found = pattern.captures_iter(names);
    found
        .filter_map(|it| Some((it[1].parse().ok()?, it[2].parse().ok()?)))
        .max()
}

fn promised_version(tag: &str) -> Option<SystemVersion> {
    let mut parts = tag.split('_');
    match parts.next()? {
        "manylinux2014" => Some((2, 17)),
        "musllinux" => Some((0, 0)),
        _ => Some((parts.next()?.parse().ok()?, parts.next()?.parse().ok()?)),
    }
}

#[cfg(test)]
mod tests {
    use object::Architecture::{Aarch64, X86_64};
    use object::BinaryFormat::{Elf, MachO, Pe};

    use super::*;

    #[test]
    fn a_program_fits_only_a_tag_whose_oldest_machine_runs_it() {
        let cases = [
            (Elf, X86_64, None, "manylinux_2_17_x86_64", true),
            (Elf, X86_64, None, "musllinux_1_2_x86_64", true),
            (Elf, X86_64, Some((2, 17)), "manylinux2014_x86_64", true),
            (Elf, X86_64, Some((2, 34)), "manylinux_2_17_x86_64", false),
            (Elf, X86_64, Some((2, 34)), "manylinux_2_34_x86_64", true),
            (Elf, X86_64, Some((2, 2)), "musllinux_1_2_x86_64", false),
            (Elf, X86_64, None, "manylinux_2_17_aarch64", false),
            (Elf, X86_64, None, "win_amd64", false),
            (Pe, X86_64, None, "win_amd64", true),
            (MachO, Aarch64, Some((11, 0)), "macosx_11_0_arm64", true),
            (MachO, Aarch64, Some((14, 0)), "macosx_11_0_arm64", false),
            (MachO, Aarch64, None, "macosx_10_12_x86_64", false),
        ];
        for (format, processor, version, tag, fits) in cases {
            let needs = Needs {
                format,
                processor,
                version,
                is_for_musl: false,
            };
            assert_eq!(needs.unmet_by(tag).is_none(), fits, "{needs:?} {tag}");
        }
    }
}
