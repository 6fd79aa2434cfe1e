//! `hermesctl release init` and `keygen`.

use std::path::Path;

use anyhow::Result;
use serde::Serialize;

use crate::cli::output::Answer;
use crate::model::{Secret, problem};
use crate::ops::ReleaseProject;
use crate::release::{KEY_VARIABLE, PASSWORD_VARIABLE, SigningKey, scaffold};
use crate::spec::PublicKey;

#[derive(Default, Serialize)]
struct ScaffoldJson {
    written: Vec<String>,
    kept: Vec<String>,
}

#[derive(Serialize)]
struct KeyJson {
    public: String,
    secret_file: String,
    public_file: String,
}

pub fn run_release_init(
    project: &ReleaseProject,
    folder: &Path,
    test_keys: &[String],
    force: bool,
) -> Result<Answer> {
    let env = project.env;
    let test_keys = PublicKey::parse_all(test_keys, env, &env.working_dir)?;
    let mut json = ScaffoldJson::default();
    let mut text = String::new();
    for (name, is_new) in scaffold(
        &env.absolute(folder),
        &project.keys(None)?,
        &test_keys,
        None,
        force,
    )? {
        if is_new {
            text += &format!("  + {name}\n");
            json.written.push(name);
        } else {
            text += &format!("  = {name} (kept)\n");
            json.kept.push(name);
        }
    }
    text += "Next: fill in release.toml. Its comments list the environments and secrets that \
        the workflows need.";
    Ok(Answer::done(&json, text))
}

pub fn run_keygen(project: &ReleaseProject, out: &Path, has_password: bool) -> Result<Answer> {
    let password = if has_password {
        Some(new_password(project)?)
    } else {
        None
    };
    let secret_file = project.env.absolute(out);
    let (key, public_file) = SigningKey::create(&secret_file, password)?;
    let shown = out.display();
    project.report.say(&format!(
        "Wrote {shown} and {shown}.pub. Keep the first out of your repository; CI takes its text in {KEY_VARIABLE}.\n\
         The public key is:"
    ));
    let json = KeyJson {
        public: key.to_string(),
        secret_file: secret_file.display().to_string(),
        public_file: public_file.display().to_string(),
    };
    Ok(Answer::done(&json, key.to_string()))
}

fn new_password(project: &ReleaseProject) -> Result<Secret> {
    if let Some(password) = project.env.get(PASSWORD_VARIABLE) {
        return Ok(Secret::new(password));
    }
    if let Some(first) = project.report.ask_secret("Password: ")
        && !first.expose().is_empty()
        && project.report.ask_secret("The same again: ").as_ref() == Some(&first)
    {
        return Ok(first);
    }
    Err(problem(
        "no password was given, or the two differ",
        format!("type it twice on a terminal, or set {PASSWORD_VARIABLE}"),
    ))
}
