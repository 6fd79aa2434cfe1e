//! Finding the `hermes` command, and the Python behind it, by reading scripts rather than by
//! guessing.

use std::collections::HashMap;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use regex_lite::{Captures, Regex};

use super::home::Home;
use crate::model::problem;
use crate::os::{Environment, command, files};

const NAME_IT: &str =
    "name it with `--hermes PATH`, or with `launcher` under [hermes] in hermesctl.toml";
const RUNTIME_FLAG: &str = "--print-runtime-command";
const VENV_BIN: &str = if cfg!(windows) { "Scripts" } else { "bin" };

pub fn program_in_venv(venv: &Path, name: &str) -> PathBuf {
    venv.join(VENV_BIN)
        .join(format!("{name}{}", std::env::consts::EXE_SUFFIX))
}

/// The launcher as it is named: where a symlink leads may change with the next update.
pub fn find(
    env: &Environment,
    home: &Home,
    named: Option<&Path>,
    remembered: Option<&Path>,
) -> Result<PathBuf> {
    if let Some(named) = named {
        let on_path = match named.to_str() {
            Some(name) if named.components().count() == 1 => env.which(name),
            _ => None,
        };
        let path = on_path.unwrap_or_else(|| env.absolute(named));
        return if path.is_file() {
            Ok(path)
        } else {
            Err(problem(format!("no Hermes at {}", path.display()), NAME_IT))
        };
    }
    let usual = [
        env.user_home.join(".local/bin/hermes"),
        program_in_venv(&home.root.join("hermes-agent/venv"), "hermes"),
        PathBuf::from("/opt/hermes/bin/hermes"),
    ];
    let remembered = remembered.filter(|path| path.is_file()).map(Path::to_owned);
    let found = remembered
        .or_else(|| env.which("hermes"))
        .or_else(|| usual.into_iter().find(|path| path.is_file()));
    found.ok_or_else(|| {
        problem(
            "cannot find Hermes: there is no `hermes` on PATH",
            format!("install Hermes Agent, as `hermesctl hermes pin` does, or {NAME_IT}"),
        )
    })
}

/// How Python is reached behind a launcher.
pub enum Interpreter {
    /// This one sees Hermes's packages by itself.
    Direct(PathBuf),
    /// This bare one sees them only after the launcher's bootstrap, which `--run-module` runs.
    Bootstrapped(PathBuf),
}

pub fn interpreter(env: &Environment, launcher: &Path) -> Result<Interpreter> {
    let bootstrapped = || from_runtime_command(env, launcher).map(Interpreter::Bootstrapped);
    let by_banner = || from_version_banner(env, launcher).map(Interpreter::Direct);
    from_script(env, launcher, 0)
        .map(Interpreter::Direct)
        .or_else(bootstrapped)
        .or_else(by_banner)
        .ok_or_else(|| {
            let hint = "pass the `hermes` inside its Python environment, such as `--hermes \
            ~/.hermes/hermes-agent/venv/bin/hermes`";
            problem(
                format!("cannot tell which Python {} runs", launcher.display()),
                hint,
            )
        })
}

fn is_python(path: &Path) -> bool {
    let name = files::name_of(path);
    name.starts_with("python") || name.starts_with("pypy")
}

fn from_script(env: &Environment, script: &Path, depth: usize) -> Option<PathBuf> {
    const MOST_WRAPPERS: usize = 5;
    if depth >= MOST_WRAPPERS {
        return None;
    }
    let real = dunce::canonicalize(script).ok()?;
    let mut head = Vec::new();
    std::fs::File::open(&real)
        .ok()?
        .take(1 << 20)
        .read_to_end(&mut head)
        .ok()?;
    let head = String::from_utf8_lossy(&head);
    if head.contains(RUNTIME_FLAG) {
        return None;
    }
    let folder = real.parent()?;
    let sibling = |name: &str| Some(folder.join(name)).filter(|path| path.is_file());
    let Some(shebang) = head.lines().next()?.strip_prefix("#!").map(str::trim) else {
        return python_in_program(&head)
            .or_else(|| sibling("python.exe"))
            .or_else(|| sibling("../python.exe"))
            .or_else(|| sibling("../venv/Scripts/python.exe"));
    };
    let whole = Path::new(shebang).is_file().then_some(shebang);
    match whole
        .into_iter()
        .chain(shebang.split_whitespace())
        .find(|word| is_python(Path::new(word)))
    {
        Some(python) if Path::new(python).is_absolute() => Some(python.into()),
        Some(name) => sibling(name).or_else(|| env.which(name)),
        None => programs_in_wrapper(env, &head, &real)
            .into_iter()
            .rev()
            .find_map(|program| {
                if is_python(&program) {
                    Some(program)
                } else {
                    from_script(env, &program, depth + 1)
                }
            }),
    }
}

/// The launchers that pip and uv make on Windows hold the path of their Python.
fn python_in_program(bytes: &str) -> Option<PathBuf> {
    let pattern = Regex::new(r#"[A-Za-z]:\\[^\x00-\x1f"<>|:]*python\.exe"#);
    let pattern = pattern.expect("a valid pattern");
    let paths = pattern
        .find_iter(bytes)
        .map(|it| PathBuf::from(it.as_str()));
    paths.filter(|path| path.is_file()).last()
}

/// For each line of a shell wrapper that passes its arguments on, the Python or Hermes that it
/// runs.
fn programs_in_wrapper(env: &Environment, script: &str, path: &Path) -> Vec<PathBuf> {
    let own_folder = Regex::new(
        r#"\$\(dirname (?:-- )?"(?:\$0|\$\((?:realpath|readlink -f) (?:-- )?"\$0"\))"\)"#,
    );
    let variable = Regex::new(r"\$\{(\w+)(?::-([^}]*))?\}|\$(\w+)").expect("a valid pattern");
    let script = own_folder
        .expect("a valid pattern")
        .replace_all(script, "$${__folder}")
        .replace("\\\n", " ");
    let mut assigned = HashMap::from([(
        "__folder".to_owned(),
        path.parent().unwrap_or(path).display().to_string(),
    )]);
    let mut programs = Vec::new();
    for line in script.lines() {
        let mut candidates = Vec::new();
        for word in shlex::split(line).unwrap_or_default() {
            let word = variable.replace_all(&word, |found: &Captures| {
                let name = found
                    .get(1)
                    .or(found.get(3))
                    .map_or("", |name| name.as_str());
                let value = assigned.get(name).map(String::as_str).or(env.get(name));
                value
                    .or(found.get(2).map(|default| default.as_str()))
                    .unwrap_or_default()
                    .to_owned()
            });
            match word.split_once('=').filter(|(name, _)| !name.contains('/')) {
                Some((name, value)) => drop(assigned.insert(name.to_owned(), value.to_owned())),
                None if word.contains('/') => candidates.push(env.absolute(&*word)),
                None => {}
            }
        }
        let runs_hermes = |path: &PathBuf| {
            path.is_file() && (is_python(path) || files::name_of(path).contains("hermes"))
        };
        if line.contains("$@") {
            programs.extend(candidates.into_iter().find(runs_hermes));
        }
    }
    programs
}

/// In a scratch home, since an older Hermes fills its home before it looks at its arguments.
fn ask(env: &Environment, launcher: &Path, flag: &str) -> Option<String> {
    let scratch = files::scratch_dir().ok()?;
    let mut command = env.command(launcher);
    command
        .arg(flag)
        .env("HERMES_HOME", scratch.path())
        .env("PYTHONDONTWRITEBYTECODE", "1");
    Some(
        command::run(&mut command, Duration::from_secs(60))
            .ok()?
            .stdout,
    )
}

fn from_runtime_command(env: &Environment, launcher: &Path) -> Option<PathBuf> {
    serde_json::from_str::<Vec<PathBuf>>(ask(env, launcher, RUNTIME_FLAG)?.lines().last()?)
        .ok()?
        .into_iter()
        .next()
}

/// The last resort, for a wrapper too clever to read: Hermes prints the folder of its code.
fn from_version_banner(env: &Environment, launcher: &Path) -> Option<PathBuf> {
    let banner = ask(env, launcher, "--version")?;
    let code = banner.lines().find_map(|line| {
        line.strip_prefix("Project:")
            .or(line.strip_prefix("Install directory:"))
    })?;
    let code = Path::new(code.trim());
    let mut venvs = [code.join("venv"), code.join(".venv")]
        .into_iter()
        .chain(code.ancestors().map(Path::to_owned));
    let venv = venvs.find(|venv| venv.join("pyvenv.cfg").is_file())?;
    Some(program_in_venv(&venv, "python"))
}

/// The launcher that pip installs beside a Python, which is named by its path or found on `PATH`.
pub fn beside_python(env: &Environment, python: &Path) -> PathBuf {
    let on_path = python.to_str().and_then(|name| env.which(name));
    let python = on_path.unwrap_or_else(|| env.absolute(python));
    python.with_file_name(format!("hermes{}", std::env::consts::EXE_SUFFIX))
}
