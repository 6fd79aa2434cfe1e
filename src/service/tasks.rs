//! Scheduled tasks, on Windows.

use std::path::Path;

use anyhow::{Context as _, Result};
use quick_xml::escape::partial_escape as escape;

use super::common::{ServiceDefinition, Verb, call};
use super::startup;
use crate::edit::fill;
use crate::model::problem;
use crate::os::Environment;
use crate::os::batch::quote;

const TASK: &str = include_str!("../../templates/supervisor-task.xml");

fn schtasks(env: &Environment, verb: &str, name: &str, options: &[&str]) -> Result<String> {
    call(env, "schtasks", &[&[verb, "/TN", name], options].concat())
}

/// `None` if there is no such task. The XML is read, since all other output is translated.
fn is_task_enabled(env: &Environment, name: &str) -> Option<bool> {
    let xml = schtasks(env, "/Query", name, &["/XML"])
        .ok()?
        .replace('\0', "");
    let settings = xml
        .split_once("<Settings>")
        .and_then(|(_, rest)| rest.split_once("</Settings>"));
    Some(!settings.is_some_and(|(settings, _)| settings.contains("<Enabled>false</Enabled>")))
}

/// Where Hermes may not make a task, it puts a script of the same name in the Startup folder.
pub fn is_enabled(env: &Environment, name: &str) -> bool {
    is_task_enabled(env, name) == Some(true) || startup::is_enabled(env, name)
}

pub fn act(env: &Environment, name: &str, verb: Verb) -> Result<()> {
    if startup::exists(env, name) {
        startup::act(env, name, verb)?;
        if is_task_enabled(env, name).is_none() {
            return Ok(());
        }
    }
    if verb == Verb::Restart {
        let _ = schtasks(env, "/End", name, &[]);
    }
    match verb {
        Verb::Start | Verb::Restart => schtasks(env, "/Run", name, &[]),
        Verb::Stop | Verb::Kill => schtasks(env, "/End", name, &[]),
        Verb::Enable => schtasks(env, "/Change", name, &["/ENABLE"]),
        Verb::Disable => schtasks(env, "/Change", name, &["/DISABLE"]),
    }
    .map(drop)
}

pub fn create(env: &Environment, name: &str, definition: &Path) -> Result<()> {
    schtasks(
        env,
        "/Create",
        name,
        &["/XML", &definition.to_string_lossy(), "/F"],
    )
    .map(drop)
}

pub fn delete(env: &Environment, name: &str) -> Result<()> {
    is_task_enabled(env, name).map_or(Ok(()), |_| {
        schtasks(env, "/Delete", name, &["/F"]).map(drop)
    })
}

/// In UTF-16, which is what `schtasks` reads.
pub fn render(job: &ServiceDefinition, env: &Environment) -> Result<Vec<u8>> {
    // The scheduler expands `%NAME%` and has no escape for it. Any other percent sign is safe.
    let between = job.words.iter().flat_map(|word| {
        word.rsplit_once('%')
            .into_iter()
            .flat_map(|(head, _)| head.split('%').skip(1))
    });
    if let Some(name) = between.into_iter().find(|name| env.get(name).is_some()) {
        return Err(problem(
            format!("Task Scheduler would expand the %{name}% in the path of this home"),
            "move the home to another folder",
        ));
    }
    let user = env.get("USERNAME").context("USERNAME is not set")?;
    // Over SSH, a local account's domain is given as the workgroup, which has no accounts.
    let domain = env.get("USERDOMAIN").filter(|it| *it != "WORKGROUP");
    let user = domain
        .or(env.get("COMPUTERNAME"))
        .map_or(user.to_owned(), |domain| format!("{domain}\\{user}"));
    let arguments: Vec<String> = job.words[1..].iter().map(|word| quote(word)).collect();
    let values = [
        ("DESCRIPTION", &job.description),
        ("USER", &user),
        ("PROGRAM", &quote(&job.words[0])),
        ("ARGUMENTS", &arguments.join(" ")),
    ];
    let values = values.map(|(name, value)| (name, escape(value).into_owned()));
    let xml = fill(
        TASK,
        &values
            .each_ref()
            .map(|(name, value)| (*name, value.as_str())),
    );
    Ok(format!("\u{feff}{xml}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect())
}

/// Marks a Windows program as one that has no console, as `pythonw` is. A wrapper would hide its
/// exit code, and a console can be closed under it at logon.
pub fn without_console(program: &mut [u8]) {
    const GUI_SUBSYSTEM: u8 = 2;
    const HEADER_POINTER: usize = 0x3c;
    const SUBSYSTEM_IN_HEADER: usize = 0x5c;
    if !program.starts_with(b"MZ") {
        return;
    }
    let pointer = program.get(HEADER_POINTER..).and_then(<[u8]>::first_chunk);
    if let Some(field) = pointer
        .map(|bytes| u32::from_le_bytes(*bytes) as usize)
        .and_then(|at| program.get_mut(at + SUBSYSTEM_IN_HEADER))
    {
        *field = GUI_SUBSYSTEM;
    }
}

#[cfg(all(test, windows))]
mod tests {
    #[test]
    fn a_program_still_runs_without_its_console() {
        let original = std::fs::read(std::env::current_exe().unwrap()).unwrap();
        let mut changed = original.clone();
        super::without_console(&mut changed);
        assert_eq!(
            original
                .iter()
                .zip(&changed)
                .filter(|(a, b)| a != b)
                .collect::<Vec<_>>(),
            [(&3, &2)]
        );
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("quiet.exe"), changed).unwrap();
        assert!(
            std::process::Command::new(folder.path().join("quiet.exe"))
                .arg("--list")
                .output()
                .unwrap()
                .status
                .success()
        );
    }
}
