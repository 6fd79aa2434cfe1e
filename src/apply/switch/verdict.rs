//! Whether the rehearsals allow a switch of Hermes, and what the user is told of them. It does no I/O.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;

use super::rehearsal::Rehearsal;
use crate::hermes::DEFAULT_PROFILE;
use crate::model::problem;
use crate::spec::HermesSpec;

/// A folder with more changed files than this is shown by their number.
const MOST_LISTED: usize = 3;

/// What the verdict rests on besides the rehearsals.
pub struct Terms<'a> {
    pub from: &'a str,
    pub to: &'a str,
    /// The profile whose file pins Hermes.
    pub owner: &'a str,
    pub consent: &'a HermesSpec,
    pub is_by_person: bool,
}

impl Terms<'_> {
    pub fn judge(&self, rehearsal: &Rehearsal) -> Result<()> {
        let Self { from, to, .. } = *self;
        let place = self.place(rehearsal);
        if let Some(error) = &rehearsal.dry_turn_error {
            return Err(problem(
                format!("Hermes {to} cannot hold a turn{place}, so it is not switched to\n{error}"),
                "pin another version",
            ));
        }
        if let Some(loss) = data_loss(rehearsal) {
            let what = format!("Hermes {to} would delete {loss}{place}");
            if !self.names_new_version(&self.consent.allow_data_loss) {
                let keep = self.way_to_keep(rehearsal);
                let hint = format!(
                    "to keep them, {keep}\nto let them go, add `allow-data-loss = \"{to}\"` under [hermes]"
                );
                return Err(problem(what, hint));
            }
            self.ensure_by_person(what)?;
        }
        if !rehearsal.lost_plugins.is_empty() {
            let lines = rehearsal
                .lost_plugins
                .iter()
                .map(|(name, why)| format!("\n{name}: {why}"));
            return Err(problem(
                format!(
                    "with Hermes {to}, these plugins would be lost{place}{}",
                    String::from_iter(lines)
                ),
                "install a version of each that fits, with `hermesctl install` or `hermesctl update`; \
                 or go without it, with `hermesctl remove` or `hermes plugins disable`",
            ));
        }
        if let Some(why) = rehearsal
            .no_way_back
            .as_ref()
            .filter(|_| !rehearsal.is_old_broken)
        {
            let what = format!(
                "there is no way back from Hermes {to}: once it has run{place}, Hermes {from} fails\n{why}"
            );
            if !self.names_new_version(&self.consent.allow_one_way) {
                let hint = format!(
                    "to go ahead all the same, add `allow-one-way = \"{to}\"` under [hermes], and run this again"
                );
                return Err(problem(what, hint));
            }
            self.ensure_by_person(what)?;
        }
        Ok(())
    }

    /// What a rehearsal has shown, apart from the settings, which the plan has.
    pub fn lines(&self, rehearsal: &Rehearsal) -> Vec<String> {
        let mut lines = vec![format!(
            "On a copy of the profile {}, Hermes {}:",
            rehearsal.profile, self.to
        )];
        let mut add = |what: &str, detail: String| {
            lines.push(format!("  {what:<9} {detail}").trim_end().to_owned())
        };
        for (verb, paths) in [
            ("replaces", &rehearsal.replaced_files),
            ("deletes", &rehearsal.deleted_files),
        ] {
            summary_of(paths)
                .into_iter()
                .for_each(|line| add(verb, line));
        }
        let chats = &rehearsal.deleted_chats;
        for chat in &chats.examples {
            add("deletes", format!("the chat {chat}"));
        }
        if let others @ 1.. = chats.count - chats.examples.len() as u64 {
            add("deletes", format!("{others} older chats"));
        }
        for path in &rehearsal.deleted_memories {
            add("deletes", format!("memories in {}", path.display()));
        }
        for name in &rehearsal.deleted_jobs {
            add("deletes", format!("the job {name}"));
        }
        if let Some(days) = rehearsal.new_retention_days {
            add(
                "deletes",
                format!(
                    "each chat {days} days after its end, unless `sessions.auto_prune` is false"
                ),
            );
        }
        for name in rehearsal.lost_plugins.keys() {
            add("loses", format!("the plugin {name}"));
        }
        for name in &rehearsal.untested_plugins {
            add(
                "untested",
                format!("the plugin {name}, which loads there with neither version"),
            );
        }
        match (&rehearsal.dry_turn_error, &rehearsal.no_way_back) {
            (Some(_), _) => add("fails", "a dry turn".into()),
            (None, None) => add("passes", "a dry turn".into()),
            (None, Some(_)) => add(
                "passes",
                format!("a dry turn, and leaves no way back to {}", self.from),
            ),
        }
        lines
    }

    fn place(&self, rehearsal: &Rehearsal) -> String {
        match rehearsal.profile.as_str() {
            DEFAULT_PROFILE if self.owner == DEFAULT_PROFILE => String::new(),
            name => format!(" in the profile {name}"),
        }
    }

    fn way_to_keep(&self, rehearsal: &Rehearsal) -> String {
        let is_pruning = rehearsal.new_retention_days.is_some()
            && rehearsal.deleted_memories.is_empty()
            && rehearsal.deleted_jobs.is_empty();
        match rehearsal.profile.as_str() {
            _ if !is_pruning => format!("stay with `version = \"{}\"` under [hermes]", self.from),
            name if name == self.owner => {
                "add `sessions.auto_prune = false` under [config] in hermesctl.toml".into()
            }
            name => format!("run `hermes -p {name} config set sessions.auto_prune false`"),
        }
    }

    /// Consent is for one version, so that a line left in the file allows nothing later.
    fn names_new_version(&self, consent: &Option<String>) -> bool {
        consent.as_deref() == Some(self.to)
    }

    fn ensure_by_person(&self, what: String) -> Result<()> {
        if self.is_by_person {
            return Ok(());
        }
        Err(problem(
            what,
            "that cannot be undone, so it is never automatic; run `hermesctl apply`",
        ))
    }
}

fn data_loss(rehearsal: &Rehearsal) -> Option<String> {
    let chats = match rehearsal.deleted_chats.count {
        0 => None,
        1 => Some("1 chat".to_owned()),
        count => Some(format!("{count} chats")),
    };
    let memories = rehearsal
        .deleted_memories
        .iter()
        .map(|it| format!("memories in {}", it.display()));
    let jobs = rehearsal
        .deleted_jobs
        .iter()
        .map(|it| format!("the job {it}"));
    let losses: Vec<String> = chats.into_iter().chain(memories).chain(jobs).collect();
    (!losses.is_empty()).then(|| losses.join(" and "))
}

fn summary_of(paths: &[PathBuf]) -> Vec<String> {
    let mut by_top: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for path in paths {
        by_top
            .entry(path.iter().next().unwrap_or_default())
            .or_default()
            .push(path);
    }
    let lines = by_top
        .into_iter()
        .flat_map(|(top, paths)| match paths.len() {
            ..=MOST_LISTED => Vec::from_iter(paths.iter().map(|it| it.display().to_string())),
            count => vec![format!("{count} files in {}", top.display())],
        });
    lines.collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::apply::switch::rehearsal::Chats;
    use crate::model::explain;

    #[test]
    fn each_harm_is_refused_unless_a_person_has_consented_for_this_version() {
        let pruning = || Rehearsal {
            deleted_chats: Chats {
                count: 2,
                examples: Vec::new(),
            },
            new_retention_days: Some(90.0),
            ..Rehearsal::default()
        };
        let forgetting = || Rehearsal {
            deleted_memories: vec!["memories/USER.md".into()],
            ..Rehearsal::default()
        };
        let one_way = || Rehearsal {
            no_way_back: Some("newer schema".into()),
            ..Rehearsal::default()
        };
        let both = "allow-data-loss = '2'\nallow-one-way = '2'";
        let cases = [
            (Rehearsal::default(), "", false, None),
            (
                Rehearsal {
                    dry_turn_error: Some("x".into()),
                    ..Rehearsal::default()
                },
                both,
                true,
                Some("cannot hold a turn"),
            ),
            (
                pruning(),
                "",
                true,
                Some("`sessions.auto_prune = false` under [config]"),
            ),
            (
                pruning(),
                "allow-data-loss = '1'",
                true,
                Some("add `allow-data-loss = \"2\"`"),
            ),
            (pruning(), both, true, None),
            (pruning(), both, false, Some("never automatic")),
            (forgetting(), "", true, Some("stay with `version = \"1\"`")),
            (
                Rehearsal {
                    lost_plugins: [("a".into(), "b".into())].into(),
                    ..Rehearsal::default()
                },
                both,
                true,
                Some("a: b"),
            ),
            (
                one_way(),
                "allow-data-loss = '2'",
                true,
                Some("add `allow-one-way = \"2\"`"),
            ),
            (one_way(), both, false, Some("never automatic")),
            (one_way(), both, true, None),
            (
                Rehearsal {
                    is_old_broken: true,
                    ..one_way()
                },
                "",
                true,
                None,
            ),
        ];
        for (rehearsal, consent, is_by_person, expected) in cases {
            let consent = &toml::from_str(consent).unwrap();
            let terms = Terms {
                from: "1",
                to: "2",
                owner: "",
                consent,
                is_by_person,
            };
            let refusal = terms.judge(&rehearsal).err().map(|error| {
                let (what, hint) = explain(&error);
                what + &hint.unwrap()
            });
            match (&refusal, expected) {
                (Some(refusal), Some(expected)) => assert!(refusal.contains(expected), "{refusal}"),
                _ => assert_eq!(refusal.as_deref(), expected),
            }
        }
    }
}
