//! Puts damaged and deleted files of ours back from their spare copies.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::loss::report_loss;
use crate::apply::journal::{Edit, Journal};
use crate::edit::{Damaged, atomic, versioned};
use crate::model::{GenerationId, is_caused_by};
use crate::os::files;
use crate::package::SeenRecords;
use crate::profile::Context;
use crate::state::{Binding, Content, Generation, History, Ledger, Origin, Pointer, State, Vault};

type DamageTest = dyn Fn(&[u8]) -> bool;

/// One of our files.
struct Item {
    path: PathBuf,
    is_damaged: Box<DamageTest>,
    has_spare: bool,
    /// What is gone if it cannot be put back, and what to do then. `None` where a later stage says
    /// that.
    loss: Option<(&'static str, &'static str)>,
}

impl Item {
    fn essential<T: DeserializeOwned + 'static>(path: PathBuf) -> Self {
        Self::read_by(path, |bytes| {
            versioned::parse::<T>(bytes, Path::new("")).map(drop)
        })
    }

    fn read_by(path: PathBuf, read: impl Fn(&[u8]) -> Result<()> + 'static) -> Self {
        // A file from a later release is not damaged.
        let is_damaged =
            move |bytes: &[u8]| read(bytes).is_err_and(|error| is_caused_by::<Damaged>(&error));
        Self {
            path,
            is_damaged: Box::new(is_damaged),
            has_spare: true,
            loss: None,
        }
    }

    fn without_spare(self) -> Self {
        Self {
            has_spare: false,
            ..self
        }
    }

    fn or_lose(self, what: &'static str, fix: &'static str) -> Self {
        Self {
            loss: Some((what, fix)),
            ..self
        }
    }

    fn equals_spare(&self, state: &State, bytes: &[u8]) -> bool {
        // A power cut may have left both cut off, or filled with zeros.
        bytes.ends_with(b"}\n")
            && std::fs::read(state.spare_of(&self.path)).is_ok_and(|it| it == bytes)
    }

    /// A file that cannot be read is left alone. During an apply, one may rightly be missing.
    fn needs_mending(&self, state: &State) -> bool {
        match files::if_present(std::fs::read(&self.path)) {
            // Only what is sound gets a spare copy, and comparing a long file is quicker than parsing it.
            Ok(Some(bytes)) if bytes.len() > LONG && self.equals_spare(state, &bytes) => false,
            Ok(Some(bytes)) => (self.is_damaged)(&bytes),
            Ok(None) => {
                self.has_spare
                    && state.spare_of(&self.path).exists()
                    && !state.is_in_journal(&self.path)
            }
            Err(_) => false,
        }
    }
}

/// In bytes.
const LONG: usize = 16 << 10;
const APPLY: &str = "run `hermesctl apply`";

fn items(state: &State) -> Vec<Item> {
    vec![
        // The history comes first, since it gets the record of each loss.
        Item::essential::<History>(state.history()).or_lose(
            "the history, the holds and the generations to roll back to are lost",
            APPLY,
        ),
        Item::read_by(state.journal(), |bytes| {
            Journal::parse(bytes, Path::new("")).map(drop)
        })
        .without_spare()
        .or_lose("the way back from an unfinished apply is lost", APPLY),
        Item::essential::<Binding>(state.binding()),
        Item::essential::<Pointer>(state.pointer()),
        Item::essential::<Ledger>(state.ledger()),
        Item::essential::<Vault>(state.secrets()),
        Item::essential::<IgnoredAny>(state.variables_path()).or_lose(
            "the gateway's PATH and proxies are forgotten, and so is who is notified",
            "run `hermesctl apply` from your usual shell",
        ),
        Item::essential::<IgnoredAny>(state.remembered_path()).or_lose(
            "the settings of the last apply are forgotten, and so is any service that \
             was taken over",
            "run `hermesctl apply`, with -f and --hermes if you used them",
        ),
        Item::essential::<SeenRecords>(state.seen_records()).or_lose(
            "it is forgotten which releases the channels have offered",
            "run `hermesctl update`",
        ),
        Item::essential::<IgnoredAny>(state.baseline()).without_spare(),
        Item::essential::<IgnoredAny>(state.probation()).without_spare(),
        Item::essential::<IgnoredAny>(state.stability()).without_spare(),
    ]
}

fn generation_items(state: &State) -> Vec<Item> {
    Generation::current_id(state).map_or(Vec::new(), |id| items_of(state, &id))
}

/// Inputs that were given only once are named nowhere else.
fn items_of(state: &State, generation: &GenerationId) -> Vec<Item> {
    let [content, origin] = Generation::files(state, generation);
    let id = generation.clone();
    vec![
        Item::read_by(content, move |bytes| {
            Content::parse(bytes, &id, Path::new("")).map(drop)
        }),
        Item::essential::<Origin>(origin),
    ]
}

/// The files whose loss would stop the supervisor's work.
pub fn essential_files(state: &State) -> Vec<PathBuf> {
    let all = items(state).into_iter().chain(generation_items(state));
    all.filter(|item| item.has_spare)
        .map(|item| item.path)
        .collect()
}

pub fn is_due(state: &State) -> bool {
    items(state)
        .iter()
        .chain(&generation_items(state))
        .any(|item| item.needs_mending(state))
}

pub fn mend(context: &Context) -> Result<()> {
    let state = &context.profile.state;
    // Which generation is the current one is known only once the pointer is sound.
    for list in [items, generation_items] {
        for item in list(state).iter().filter(|item| item.needs_mending(state)) {
            mend_item(context, item)?;
        }
    }
    Ok(())
}

fn mend_item(context: &Context, item: &Item) -> Result<()> {
    let state = &context.profile.state;
    let name = context.profile.show(&item.path);
    let journal = Journal::load(state).ok().flatten();
    let in_home = context.profile.home.relative(&item.path);
    let staged = journal.and_then(|it| Edit::of(&it.staged, in_home)?.after.text.clone());
    let spare = staged
        .map(String::into_bytes)
        .or(files::if_present(fs_err::read(state.spare_of(&item.path)))?);
    if let Some(bytes) = spare.filter(|bytes| !(item.is_damaged)(bytes)) {
        files::create_private_dir(&item.path.with_file_name(""))?;
        atomic::write(&item.path, &bytes, files::PRIVATE)?;
        context.report.warn(&format!(
            "{name} was damaged or deleted, and is back from its spare copy"
        ));
        return Ok(());
    }

    // Someone may still be able to read a value out of it.
    let kept = state
        .private_dir()
        .join("damaged")
        .join(files::name_of(&item.path));
    files::create_private_dir(&kept.with_file_name(""))?;
    files::if_present(files::rename(&item.path, kept))?;
    files::remove(&state.spare_of(&item.path))?;
    context
        .report
        .warn(&format!("{name} is damaged, so what it said is forgotten"));
    item.loss
        .map_or(Ok(()), |(what, fix)| report_loss(context, what, fix))
}

/// Brings the spare copies up to date. The caller holds the apply lock.
pub fn keep_spares(state: &State) -> Result<()> {
    // Without a sound pointer, it is not known which generation's copies are outdated.
    let pointer: Option<Pointer> = versioned::read_unless_damaged(&state.pointer())?;
    let of_generation = pointer
        .iter()
        .flat_map(|it| items_of(state, &it.generation));
    let mut in_use = Vec::new();
    for item in items(state)
        .into_iter()
        .chain(of_generation)
        .filter(|item| item.has_spare)
    {
        let spare = state.spare_of(&item.path);
        // A file that someone has deleted since the mending still needs its copy.
        in_use.push(spare.clone());
        if state.is_in_journal(&item.path) {
            continue;
        }
        let Some(bytes) = files::if_present(fs_err::read(&item.path))? else {
            continue;
        };
        if !std::fs::read(&spare).is_ok_and(|kept| kept == bytes) && !(item.is_damaged)(&bytes) {
            files::create_private_dir(&state.spares())?;
            // The original is on the disk already, so a power cut cannot take both.
            atomic::write_unsynced(&spare, &bytes, files::PRIVATE)?;
        }
    }
    if pointer.is_none() {
        return Ok(());
    }
    let mut outdated = files::children(&state.spares())
        .into_iter()
        .filter(|spare| !in_use.contains(spare));
    Ok(outdated.try_for_each(|spare| files::remove(&spare))?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Secret;

    #[test]
    fn a_file_that_is_deleted_during_an_apply_keeps_its_spare_copy() {
        let folder = tempfile::tempdir().unwrap();
        let state = State {
            dir: folder.path().to_owned(),
        };
        files::create_private_dir(&state.private_dir()).unwrap();
        for path in [state.secrets(), state.ledger(), state.history()] {
            let sound = r#"{"schema":1,"salt":"","secrets":{}}"#;
            std::fs::write(&path, sound).unwrap();
            keep_spares(&state).unwrap();
            std::fs::remove_file(&path).unwrap();
            keep_spares(&state).unwrap();
            let spare = std::fs::read_to_string(state.spare_of(&path));
            assert_eq!(spare.ok().as_deref(), Some(sound), "{}", path.display());
        }
    }

    #[test]
    fn a_generation_keeps_its_spare_copies_while_the_pointer_is_damaged() {
        let folder = tempfile::tempdir().unwrap();
        let state = State {
            dir: folder.path().to_owned(),
        };
        let generation = Generation::empty();
        generation.store(&state).unwrap();
        std::fs::write(state.pointer(), generation.pointer().unwrap()).unwrap();
        keep_spares(&state).unwrap();
        std::fs::write(state.pointer(), "").unwrap();
        keep_spares(&state).unwrap();
        for path in Generation::files(&state, &generation.id) {
            assert!(state.spare_of(&path).exists(), "{}", path.display());
        }
    }

    #[test]
    fn a_file_that_is_deleted_after_the_mending_is_not_read_as_empty() {
        let folder = tempfile::tempdir().unwrap();
        let state = State {
            dir: folder.path().to_owned(),
        };
        let [first, second] = ["a", "b"]
            .map(|digit| serde_json::from_value::<GenerationId>(digit.repeat(24).into()).unwrap());
        let mut vault = Vault::default();
        let token = vault.seal(&Secret::new("canary")).unwrap();
        vault.save(&state).unwrap();
        History::update(&state, |history| history.mark_proven(&first)).unwrap();
        let generation = Generation {
            id: first.clone(),
            ..Generation::empty()
        };
        std::fs::write(state.pointer(), generation.pointer().unwrap()).unwrap();
        keep_spares(&state).unwrap();
        for path in [state.secrets(), state.history(), state.pointer()] {
            std::fs::remove_file(path).unwrap();
        }

        assert!(Vault::load(&state).unwrap().can_open(&token));
        assert_eq!(Generation::current_id(&state).unwrap(), first);
        History::update(&state, |history| history.mark_proven(&second)).unwrap();
        assert_eq!(History::load(&state).unwrap().proven, [first, second]);

        // The undo of a first apply takes the pointer away.
        std::fs::write(state.journal(), "").unwrap();
        assert_eq!(
            Generation::current_id(&state).unwrap(),
            Generation::empty().id
        );
    }
}
