//! Reads the command line of a process that may be one of Hermes's commands.

use crate::os::files;

/// An interpreter and its options may come before the word that stands for Hermes.
const LEADING_WORDS: usize = 8;

/// The arguments that `hermes` was given. `None` if the process is no `hermes`.
pub fn hermes_arguments(words: &[String]) -> Option<Vec<String>> {
    let is_hermes = |word: &String| {
        let name = files::name_of(word.as_ref());
        matches!(name.as_str(), "hermes" | "hermes.exe") || word.contains("hermes_cli.main")
    };
    let at = words.iter().take(LEADING_WORDS).position(is_hermes)?;
    Some(arguments_in_code(&words[at]).unwrap_or_else(|| words[at + 1..].to_vec()))
}

/// A launcher that starts itself again puts its arguments, as a Python list, inside the code that
/// it passes with `-c`.
fn arguments_in_code(code: &str) -> Option<Vec<String>> {
    let mut uses = code.split("sys.argv").skip(1);
    let list = uses.find_map(|rest| {
        rest.trim_start()
            .strip_prefix('=')?
            .trim_start()
            .strip_prefix('[')
    })?;
    let quoted = list.split_once(']')?.0.split('\'').skip(1).step_by(2);
    Some(quoted.skip(1).map(str::to_owned).collect())
}
