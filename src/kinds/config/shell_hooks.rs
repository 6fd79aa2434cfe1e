//! The shell hooks under `[config.hooks]`: Hermes's consent to them, and whether they can run.

use std::path::Path;

use serde_json::{Value, json};

use crate::edit::{Claim, Rule};
use crate::health::{Finding, Health, Subject};
use crate::kinds::composer::Composer;
use crate::kinds::kind::Evidence;
use crate::model::PartKey;
use crate::os::{Environment, files};

const CONSENTS_FILE: &str = "shell-hooks-allowlist.json";
const CONSENTS_KEY: [&str; 1] = ["approvals"];

/// Hermes runs a shell hook only once someone has agreed to it. Declaring it is that agreement.
pub fn consent(composer: &mut Composer, key: &[String], value: &Value) {
    let [table, event] = key else { return };
    if table != "hooks" {
        return;
    }
    let hooks = value.as_array().into_iter().flatten();
    for command in hooks.filter_map(|it| it["command"].as_str()) {
        // Hermes compares the command after it has filled in its variables.
        let command = command
            .trim()
            .replace("${HOME}", &composer.user_home.to_string_lossy());
        let command = command.replace("${HERMES_HOME}", &composer.home.dir.to_string_lossy());
        let approval = json!({ "event": event, "command": command });
        composer.claim(
            CONSENTS_FILE,
            Claim::new(&CONSENTS_KEY, Rule::Add(approval)),
        );
    }
}

/// Hermes lets a tool run if the hook that guards it cannot start.
pub fn assess(evidence: &Evidence, health: &mut Health) {
    for claim in evidence
        .assessor
        .generation
        .content
        .claims_on(CONSENTS_FILE)
    {
        if let Rule::Add(hook) = &claim.rule
            && let (Some(event), Some(command)) = (hook["event"].as_str(), hook["command"].as_str())
            && let Some(why) = obstacle(evidence.assessor.env, command)
        {
            health.add_harm(Finding::harm(
                Subject::Part(PartKey::new(PartKey::CONFIG, &format!("hooks.{event}"))),
                format!("a shell hook for {event} cannot run: {why}"),
                "correct its `command`; if [files] has the script, `hermesctl apply` restores it",
            ));
        }
    }
}

/// Only a program, or an interpreter's script, that is named by its whole path is looked for.
fn obstacle(env: &Environment, command: &str) -> Option<String> {
    let words = shlex::split(command)?;
    let is_path = |word: &&String| Path::new(word).is_absolute() || word.starts_with("~/");
    let is_script = |word: &&String| [".sh", ".py", ".js"].iter().any(|it| word.ends_with(it));
    let program = words.first().filter(is_path).map(|it| env.absolute(it));
    let script = words
        .get(1)
        .filter(is_path)
        .filter(is_script)
        .map(|it| env.absolute(it));
    if let Some(missing) = program
        .iter()
        .chain(&script)
        .find(|it| files::is_missing(it))
    {
        return Some(format!("there is no {}", env.show(missing)));
    }
    let program = program.filter(|it| {
        it.metadata()
            .is_ok_and(|found| !files::is_executable(&found))
    })?;
    Some(format!("{} is not executable", env.show(&program)))
}
