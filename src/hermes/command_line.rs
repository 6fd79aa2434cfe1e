//! Reads the command line of a process that may be one of Hermes's commands.

use crate::os::files;

/// The arguments that `hermes` was given. `None` if the process is no `hermes`.
pub fn hermes_arguments(words: &[String]) -> Option<Vec<String>> {
    let name_of = |word: &String| files::name_of(word.as_ref()).to_lowercase();
    let first = name_of(words.first()?);
    let is_interpreter = first.starts_with("python") || ["sh", "bash", "dash"].contains(&&*first);
    // What an interpreter runs comes after its own options. Only `-X` takes a value.
    let is_program = |at: &usize| !words[*at].starts_with('-') && words[at - 1] != "-X";
    let at = if is_interpreter {
        (1..words.len()).find(is_program)?
    } else {
        0
    };
    let is_hermes = matches!(name_of(&words[at]).as_str(), "hermes" | "hermes.exe")
        || words[at].contains("hermes_cli.main");
    is_hermes.then(|| arguments_in_code(&words[at]).unwrap_or_else(|| words[at + 1..].to_vec()))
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
