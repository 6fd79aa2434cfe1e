//! Plans the skills and the entries under `[files]`, file by file. No edit to one of them is lost.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use super::files::FilePlan;
use super::planner::Planner;
use crate::apply::conflict::Conflict;
use crate::apply::desired::Goal;
use crate::apply::found_archives::FoundArchive;
use crate::apply::journal::{FilesChange, Step};
use crate::model::PartKey;
use crate::os::files;
use crate::package::Archive;
use crate::state::{ArchiveRecord, Ledger, PlacedArchive};

/// Where the user's own files wait while ours are in their place. Hermes looks for nothing there.
const ASIDE: &str = ".hermesctl-aside";

/// What becomes of one file.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Fate {
    Stays,
    /// It is as we wrote it, and becomes what is wanted.
    Swapped,
    /// Nothing is there.
    Written,
    /// Someone's edit is put away, and ours takes its place.
    SetBack,
}

/// `may_set_back` is asked with whether our own version of the file changes.
fn fate_of(found: &FoundArchive, name: &str, may_set_back: impl Fn(bool) -> bool) -> Fate {
    let is_new = !found.wanted.agrees_with(&found.written, name);
    if found.now.agrees_with(&found.wanted, name) {
        Fate::Stays
    } else if !found.now.0.contains_key(name) {
        if is_new || may_set_back(false) {
            Fate::Written
        } else {
            Fate::Stays
        }
    } else if found.now.agrees_with(&found.written, name) {
        Fate::Swapped
    } else if found.wanted.0.contains_key(name) && may_set_back(is_new) {
        Fate::SetBack
    } else {
        Fate::Stays
    }
}

impl Planner<'_> {
    pub fn plan_archives(&self, ledger: &mut Ledger, plan: &mut FilePlan) {
        let wanted = &self.wanted.content.archives;
        let records = &self.observed.found.ledger.archives;
        let staying: HashSet<&PathBuf> = wanted.values().map(|it| &it.path).collect();
        let mut vacated = BTreeSet::new();
        for (path, record) in records.iter().filter(|(path, _)| !staying.contains(path)) {
            if !record.is_taken_out {
                vacated.extend(self.remove_archive(path, record, plan));
            } else if self.gives_back(&record.part) {
                self.give_back_disabled(path, record, plan);
            }
            if !record.adopted.is_empty() && !self.gives_back(&record.part) {
                let record = ArchiveRecord {
                    is_taken_out: true,
                    ..record.clone()
                };
                ledger.archives.insert(path.clone(), record);
            }
        }
        for (part, placed) in wanted {
            let record = records.get(&placed.path);
            let mut adopted = record.map(|it| it.adopted.clone()).unwrap_or_default();
            let mut has_diverged = false;
            if let Some(found) = self.observed.found.archives.get(&placed.path) {
                let found = &without(found, &placed.path, &vacated);
                match record {
                    _ if placed.is_seed => self.sow(part, placed, found, plan),
                    Some(record) if !record.is_taken_out => {
                        has_diverged = self.update_archive(part, placed, record, found, plan)
                    }
                    _ => adopted.extend(self.add_archive(part, placed, found, ledger, plan)),
                }
            }
            if !placed.is_seed {
                let record = ArchiveRecord {
                    part: part.clone(),
                    written: placed.sha256,
                    adopted,
                    has_diverged,
                    is_taken_out: false,
                };
                ledger.archives.insert(placed.path.clone(), record);
            }
        }
    }

    /// Whether the files that the user had already stay when their part goes. Whoever disables a skill, or takes it
    /// out of the file, wants it gone. Other files are only no longer managed.
    fn gives_back(&self, part: &PartKey) -> bool {
        let is_disabled = self.wanted.origin.wanted.parts.contains_key(part);
        part.kind != PartKey::SKILLS || (self.goal != Goal::FollowFile && !is_disabled)
    }

    /// A skill of the user's own that is only disabled returns when we stop managing it.
    fn give_back_disabled(&self, path: &Path, record: &ArchiveRecord, plan: &mut FilePlan) {
        let found = &self.observed.found.archives[path];
        let part = self.observed.current.origin.wanted.parts.get(&record.part);
        if let Some(archive) = part.and_then(|it| it.archive.as_ref())
            && found.now.0.is_empty()
            && !found.is_odd
        {
            let names = record.adopted.iter().cloned().collect();
            let change = FilesChange::of(&record.part, path, names, None, Some(archive.sha256));
            plan.placing.extend(change.map(Step::Files));
        }
    }

    /// Gives the files that go. What has been edited stays whole, there or among the kept edits.
    fn remove_archive(
        &self,
        path: &Path,
        record: &ArchiveRecord,
        plan: &mut FilePlan,
    ) -> Vec<PathBuf> {
        let found = &self.observed.found.archives[path];
        let gives_back = self.gives_back(&record.part);
        let mut names: Vec<String> = found.now.0.keys().cloned().collect();
        names.retain(|name| !(gives_back && record.adopted.contains(name)));
        let is_edited = names
            .iter()
            .any(|name| !found.now.agrees_with(&found.written, name));
        if is_edited && !gives_back && !found.is_odd {
            self.put_away(path.to_owned(), "is removed", plan);
        } else if !names.is_empty() && (is_edited || found.is_odd) {
            let why = if is_edited {
                "it has been edited"
            } else {
                "it is a link"
            };
            plan.warnings
                .push(format!("{} stays as your own, since {why}", path.display()));
            return Vec::new();
        } else {
            plan.removing.extend(
                FilesChange::of(
                    &record.part,
                    path,
                    names.clone(),
                    Some(record.written),
                    None,
                )
                .map(Step::Files),
            );
        }
        names
            .iter()
            .map(|name| Archive::path_of(path, name))
            .collect()
    }

    fn sow(
        &self,
        part: &PartKey,
        placed: &PlacedArchive,
        found: &FoundArchive,
        plan: &mut FilePlan,
    ) {
        let is_new = self.observed.current.content.archives.get(part) != Some(placed);
        if is_new || self.may_set_back(&part.name, false) {
            write_all(part, placed, found, plan);
        }
    }

    /// Gives the files that are there already, just as they are wanted.
    fn add_archive(
        &self,
        part: &PartKey,
        placed: &PlacedArchive,
        found: &FoundArchive,
        ledger: &mut Ledger,
        plan: &mut FilePlan,
    ) -> BTreeSet<String> {
        let (same, others): (BTreeSet<String>, BTreeSet<String>) = found
            .names()
            .into_iter()
            .partition(|name| found.now.agrees_with(&found.wanted, name));
        let in_the_way: Vec<&String> = others
            .iter()
            .filter(|name| found.now.0.contains_key(*name))
            .collect();
        let is_skill = part.kind == PartKey::SKILLS;
        let mut move_aside = |from: &Path, plan: &mut FilePlan| {
            let name = format!(
                "{}-{}-{}",
                self.observed.at.as_millisecond(),
                ledger.aside.len(),
                files::name_of(from)
            );
            plan.move_aside(from, Path::new(ASIDE).join(name), None, ledger);
        };
        if !others.is_empty() && (found.is_odd || (is_skill && !in_the_way.is_empty())) {
            // Hermes gives every home a `SOUL.md`, so a lone file needs no consent. A folder may hold much else.
            let is_lone_file = found.wanted.0.contains_key("") && !found.now.0.is_empty();
            if !is_lone_file {
                plan.conflicts.push(Conflict {
                    what: format!(
                        "{} is in the way of {part}, and hermesctl did not put it there",
                        self.home.dir.join(&placed.path).display()
                    ),
                    is_allowed: self.consent.takeover,
                });
            }
            move_aside(&placed.path, plan);
            write_all(part, placed, found, plan);
            return BTreeSet::new();
        }
        for name in in_the_way {
            move_aside(&Archive::path_of(&placed.path, name), plan);
        }
        plan.placing.extend(
            FilesChange::of(
                part,
                &placed.path,
                Vec::from_iter(others),
                None,
                Some(placed.sha256),
            )
            .map(Step::Files),
        );
        same
    }

    /// Says whether the two sides have diverged.
    fn update_archive(
        &self,
        part: &PartKey,
        placed: &PlacedArchive,
        record: &ArchiveRecord,
        found: &FoundArchive,
        plan: &mut FilePlan,
    ) -> bool {
        let with_fate = |wanted: &[Fate]| -> Vec<String> {
            let names = found.names().into_iter();
            names
                .filter(|name| {
                    wanted.contains(&fate_of(found, name, |is_new| {
                        self.may_set_back(&part.name, is_new)
                    }))
                })
                .collect()
        };
        if found.is_odd {
            if !found.holds(&found.wanted)
                && self.may_set_back(&part.name, record.written != placed.sha256)
            {
                self.put_away(placed.path.clone(), "is set back", plan);
                write_all(part, placed, found, plan);
                return false;
            }
            return !found.holds(&found.wanted)
                && (record.has_diverged || record.written != placed.sha256);
        }
        for name in with_fate(&[Fate::SetBack]) {
            self.put_away(Archive::path_of(&placed.path, &name), "is set back", plan);
        }
        let after = Some(placed.sha256);
        plan.placing.extend(
            FilesChange::of(
                part,
                &placed.path,
                with_fate(&[Fate::Swapped]),
                Some(record.written),
                after,
            )
            .map(Step::Files),
        );
        plan.placing.extend(
            FilesChange::of(
                part,
                &placed.path,
                with_fate(&[Fate::Written, Fate::SetBack]),
                None,
                after,
            )
            .map(Step::Files),
        );
        let mut edits = with_fate(&[Fate::Stays]);
        edits.retain(|name| {
            found.now.0.contains_key(name) && !found.now.agrees_with(&found.wanted, name)
        });
        let mut has_diverged = record.has_diverged && !edits.is_empty();
        for name in edits
            .iter()
            .filter(|name| !found.wanted.agrees_with(&found.written, name))
        {
            plan.warnings.push(format!(
                "{} has been edited, and stays as it is",
                Archive::path_of(&placed.path, name).display()
            ));
            has_diverged = true;
        }
        has_diverged
    }

    fn put_away(&self, from: PathBuf, fate: &str, plan: &mut FilePlan) {
        let to = self.place_for_edit(&from);
        plan.warnings.push(format!(
            "{} {fate}; the edited one is kept as {}",
            from.display(),
            to.display()
        ));
        plan.removing.push(Step::Move { from, to });
    }
}

fn write_all(part: &PartKey, placed: &PlacedArchive, found: &FoundArchive, plan: &mut FilePlan) {
    let names = found.wanted.0.keys().cloned().collect();
    plan.placing.extend(
        FilesChange::of(part, &placed.path, names, None, Some(placed.sha256)).map(Step::Files),
    );
}

/// What will be found once the `vacated` files have gone.
fn without(found: &FoundArchive, top: &Path, vacated: &BTreeSet<PathBuf>) -> FoundArchive {
    let mut found = found.clone();
    found
        .now
        .0
        .retain(|name, _| !vacated.contains(&Archive::path_of(top, name)));
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_is_never_swapped_away() {
        use Fate::{SetBack, Stays, Swapped, Written};
        // What we wrote, what is wanted and what is there. Then the fate under `apply`, under another command of a
        // person's, and with nobody watching. A dash is no file.
        let cases = [
            ("aaa", [Stays, Stays, Stays]),
            ("abb", [Stays, Stays, Stays]),
            ("aba", [Swapped, Swapped, Swapped]),
            ("a-a", [Swapped, Swapped, Swapped]),
            ("-b-", [Written, Written, Written]),
            ("ab-", [Written, Written, Written]),
            ("aa-", [Written, Stays, Stays]),
            ("aax", [SetBack, Stays, Stays]),
            ("abx", [SetBack, SetBack, Stays]),
            ("-bx", [SetBack, SetBack, Stays]),
            ("a-x", [Stays, Stays, Stays]),
        ];
        let rules: [fn(bool) -> bool; 3] = [|_| true, |is_new| is_new, |_| false];
        for (sides, expected) in cases {
            let side = |at: usize| match sides.as_bytes()[at] {
                b'-' => Archive::default(),
                byte => Archive::of_file(vec![byte], false),
            };
            let found = FoundArchive {
                written: side(0),
                wanted: side(1),
                now: side(2),
                is_odd: false,
            };
            assert_eq!(
                rules.map(|rule| fate_of(&found, "", rule)),
                expected,
                "{sides}"
            );
        }
    }
}
