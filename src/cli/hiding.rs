//! Takes arguments that may hold a secret out of the process list.
//!
//! Every user of the machine can read that list, and Hermes writes it to a log when its gateway
//! stops.

use crate::os::Environment;

/// Commands whose flags include a plugin's inputs. Which of those are secret shows only later.
pub const TAKES_INPUTS: [&str; 2] = ["install", "try"];

/// Returns only where there is nothing to hide, or no way to hide it. Windows has none.
#[cfg_attr(windows, expect(unused_variables, reason = "only Unix can hide them"))]
pub fn hide_arguments(env: &Environment, cli: fn() -> clap::Command) {
    let words = env.words();
    if !env.has_hidden_arguments && may_hold_secret(&words) {
        let command = command_among(&words, cli);
        #[cfg(unix)]
        let _ = env.run_again(command);
    }
}

/// The name of the command, which is safe to show.
pub fn command_among(words: &[String], cli: fn() -> clap::Command) -> Option<&str> {
    let cli = cli();
    words
        .iter()
        .map(String::as_str)
        .find(|word| cli.find_subcommand(word).is_some())
}

pub fn may_hold_secret(words: &[String]) -> bool {
    let takes_inputs = words
        .iter()
        .any(|word| TAKES_INPUTS.contains(&word.as_str()));
    let is_private_address = |word: &str| {
        word.split_once("://")
            .is_some_and(|(_, rest)| rest.contains(['@', '?']))
    };
    words
        .iter()
        .any(|word| (takes_inputs && word.starts_with("--")) || is_private_address(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn inputs_and_logins_are_hidden() {
        let cases = [
            ("install notes --api-key k", true),
            ("--json try notes --set=token=k", true),
            ("release verify https://me:pw@host/store", true),
            ("install https://host/a.whl?signature=k", true),
            ("install notes", false),
            ("apply --timeout 5s", false),
            ("release verify https://host/store", false),
        ];
        for (line, expected) in cases {
            let words: Vec<String> = line.split(' ').map(str::to_owned).collect();
            assert_eq!(may_hold_secret(&words), expected, "{line}");
        }
    }
}
