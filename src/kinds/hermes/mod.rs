//! `[hermes] version`: a pinned Hermes. `apply/switch` has chosen and built it by the time that the
//! parts are composed, so this only records it and places its commands.

use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::composer::Composer;
use super::kind::{Evidence, PartKind};
use super::reader::SpecReader;
use crate::health::{Finding, Health, Subject};
use crate::hermes::GENERATED;
use crate::hermes::pinned::COMMANDS;
use crate::model::{PartKey, Sha256};
use crate::os::batch;
use crate::spec::{HermesPin, SpecFile};
use crate::state::{IfTaken, Part, Placed, Wanted};

pub struct Hermes;

#[derive(Serialize, Deserialize)]
struct Declared {
    pin: HermesPin,
    /// Whether another profile pins Hermes for the root, and this one only agrees.
    follows: bool,
}

impl PartKind for Hermes {
    fn table(&self) -> &'static str {
        PartKey::HERMES
    }

    fn read(&self, reader: &mut SpecReader, wanted: &mut Wanted) -> Result<()> {
        let Some(pin) = reader.file.hermes_pin()? else {
            return Ok(());
        };
        let profile = &reader.context.profile;
        let declared = Declared {
            pin: pin.without_login(),
            follows: profile.pin()?.is_some_and(|it| it.owner != profile.home),
        };
        let part = Part {
            fingerprint: pin_fingerprint(&pin),
            ..Part::of(&declared)?
        };
        wanted.parts.insert(PartKey::hermes(), part);
        Ok(())
    }

    fn declared(&self, file: &SpecFile) -> Result<Vec<PartKey>> {
        Ok(Vec::from_iter(
            file.hermes_pin()?.map(|_| PartKey::hermes()),
        ))
    }

    fn compose(&self, composer: &mut Composer, wanted: &Wanted) -> Result<()> {
        let (Some(part), Some(pin)) = (wanted.parts.get(&PartKey::hermes()), &composer.host.pin)
        else {
            return Ok(());
        };
        if part.parse::<Declared>()?.follows {
            return Ok(());
        }
        for name in COMMANDS {
            let program = pin.program(name);
            let (file_name, text) = if cfg!(windows) {
                (
                    format!("{name}.cmd"),
                    batch::running(&program, composer.user_home, None),
                )
            } else {
                // A link would let Hermes's installer write through it, into our folder.
                let program = shlex::try_quote(&program.to_string_lossy())?.into_owned();
                (
                    name.to_owned(),
                    format!("#!/bin/sh\n{GENERATED}\nexec {program} \"$@\"\n"),
                )
            };
            let path = composer.home.relative(&pin.commands.join(file_name));
            composer.place(path, Placed::Text(text), IfTaken::Replace);
        }
        composer.content.hermes = Some(pin.clone());
        Ok(())
    }

    fn assess(&self, evidence: &Evidence, health: &mut Health) {
        let assessor = evidence.assessor;
        let Some(pin) = &assessor.generation.content.hermes else {
            return;
        };
        // The command is a batch file there, which `program_behind` does not read.
        if cfg!(windows) {
            return;
        }
        let command = pin.commands.join("hermes");
        if program_behind(&command) != Some(pin.launcher()) {
            health.add_harm(Finding::harm(
                Subject::Part(PartKey::hermes()),
                format!(
                    "{} no longer runs the pinned Hermes",
                    assessor.env.show(&command)
                ),
                "`hermesctl apply` restores it; `hermesctl hermes unpin` goes back to your own",
            ));
        }
    }
}

/// A hold on the part lasts for as long as this stays the same.
pub fn pin_fingerprint(pin: &HermesPin) -> Sha256 {
    Sha256::of_json(&pin.without_login())
}

/// What `[hermes]` said when `wanted` was read.
pub fn declared_pin(wanted: &Wanted) -> Option<HermesPin> {
    let declared: Declared = wanted.parts.get(&PartKey::hermes())?.parse().ok()?;
    Some(declared.pin)
}

/// The program that the command at `path` runs, if hermesctl has written that command.
pub fn program_behind(path: &Path) -> Option<std::path::PathBuf> {
    let text = std::fs::read_to_string(path).ok()?;
    let (_, command) = text.split_once(GENERATED)?;
    Some(shlex::split(command)?.get(1)?.into())
}
