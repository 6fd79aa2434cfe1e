//! `working-dir` under `[supervisor]`: the folder that the gateway runs in. It is the only setting
//! there that is a part, since the gateway itself depends on it.

use anyhow::Result;

use super::composer::Composer;
use super::kind::PartKind;
use super::reader::SpecReader;
use crate::model::{PartKey, problem};
use crate::spec::SpecFile;
use crate::state::{Part, Wanted};

const TABLE: &str = "supervisor";
const NAME: &str = "working-dir";

pub struct WorkingDir;

impl PartKind for WorkingDir {
    fn table(&self) -> &'static str {
        TABLE
    }

    fn read(&self, reader: &mut SpecReader, wanted: &mut Wanted) -> Result<()> {
        let Some(folder) = reader
            .file
            .settings(&reader.context.profile.env)
            .working_dir
        else {
            return Ok(());
        };
        if !folder.is_dir() {
            let what = format!("the working-dir {} is not a folder", folder.display());
            return Err(problem(what, "create it, or choose another"));
        }
        wanted
            .parts
            .insert(PartKey::new(TABLE, NAME), Part::of(&folder)?);
        Ok(())
    }

    fn declared(&self, file: &SpecFile) -> Result<Vec<PartKey>> {
        let folder = file.spec.supervisor.working_dir.iter();
        Ok(folder.map(|_| PartKey::new(TABLE, NAME)).collect())
    }

    fn compose(&self, composer: &mut Composer, wanted: &Wanted) -> Result<()> {
        for (_, part) in wanted.parts_of(TABLE) {
            composer.content.working_dir = Some(part.parse()?);
        }
        Ok(())
    }
}
