//! What `audit` prints.

use super::answer::{Answer, Exit};
use crate::model::printable_line;
use crate::ops::{Audit, Vulnerable};

/// In characters.
const LONGEST_SUMMARY: usize = 120;

pub fn audit_answer(audit: &Audit) -> Answer {
    let mut lines: Vec<String> = audit.vulnerable.iter().flat_map(package_lines).collect();
    for (package, why) in &audit.unchecked {
        lines.push(format!("{package} was not checked: {why}"));
    }
    if !audit.folders.is_empty() {
        let names = Vec::from_iter(audit.folders.iter().cloned()).join(", ");
        lines.push(format!(
            "Of {names}, only the dependencies are checked: no database knows a folder."
        ));
    }
    let checked = match audit.checked {
        1 => "1 package".to_owned(),
        count => format!("{count} packages"),
    };
    let (exit, verdict) = match (audit.vulnerable.len(), audit.unchecked.len()) {
        (0, 0) => (Exit::Done, format!("No known vulnerability in {checked}.")),
        (0, count) => (
            Exit::Refused,
            format!("Not a clean result: {count} could not be checked."),
        ),
        (count, _) => (
            Exit::Attention,
            format!("Known vulnerabilities in {count} of {checked}."),
        ),
    };
    lines.push(verdict);
    Answer::new(exit, audit, lines.join("\n"))
}

fn package_lines(found: &Vulnerable) -> Vec<String> {
    let mut head = format!("{} {}", found.package, found.version);
    if !found.plugins.is_empty() {
        head += &format!(", installed for {}", found.plugins.join(", "));
    }
    let mut lines = vec![head];
    for advisory in &found.advisories {
        let cve = advisory.aliases.iter().find(|it| it.starts_with("CVE-"));
        let alias = cve.map(|it| format!(" ({it})")).unwrap_or_default();
        let fix = match &advisory.fixed_in {
            Some(version) => format!("fixed in {version}"),
            None => "no fix is known".to_owned(),
        };
        let line = format!(
            "{}{alias}, {fix}: {:.LONGEST_SUMMARY$}",
            advisory.id, advisory.summary
        );
        lines.push(format!("  {}", printable_line(&line)));
    }
    let can_all_be_fixed = found.advisories.iter().all(|it| it.fixed_in.is_some());
    lines.push(match &found.fixed_in {
        Some(version) if can_all_be_fixed => format!(
            "  fix: `hermesctl update` takes {version} or later, if your index has it and no pin or cooldown holds it back"
        ),
        _ => "  fix: remove the plugin that needs it, or ask its author".to_owned(),
    });
    lines
}
