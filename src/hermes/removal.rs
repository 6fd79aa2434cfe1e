//! Hermes's commands that take a home away.

use super::command_line::hermes_arguments;
use super::home::Home;
use crate::os::ProcessId;

/// Whether one of them is running for this home. They leave no mark until they are done.
pub fn is_under_way(home: &Home) -> bool {
    ProcessId::all()
        .into_iter()
        .any(|process| takes_away(&process.command_line(), &home.profile))
}

fn takes_away(arguments: &[String], profile: &str) -> bool {
    let Some(arguments) = hermes_arguments(arguments) else {
        return false;
    };
    let words = arguments.iter().map(String::as_str);
    let words: Vec<&str> = words.filter(|word| !word.starts_with('-')).collect();
    let is_about_profile = |three: &[&str]| match three {
        ["profile", "delete" | "rename", name] => name.eq_ignore_ascii_case(profile),
        _ => false,
    };
    let has_subject = ["plugins", "skills", "gateway", "mcp", "gui"]
        .iter()
        .any(|subject| words.contains(subject));
    words.windows(3).any(is_about_profile) || (words.last() == Some(&"uninstall") && !has_subject)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_commands_that_take_this_home_away_count() {
        let cases = [
            ("python /bin/hermes profile delete work --yes", true),
            ("hermes profile delete -y Work", true),
            ("python -m hermes_cli.main profile rename work play", true),
            (
                "python -c sys.argv=['hermes','profile','delete','work'];run('hermes_cli.main')",
                true,
            ),
            ("hermes uninstall --full", true),
            ("hermes profile rename play work", false),
            ("hermes profile export work", false),
            ("hermes gateway uninstall", false),
            ("hermesctl uninstall", false),
            ("other profile delete work", false),
        ];
        for (line, expected) in cases {
            let words: Vec<String> = line.split(' ').map(str::to_owned).collect();
            assert_eq!(takes_away(&words, "work"), expected, "{line}");
        }
    }
}
