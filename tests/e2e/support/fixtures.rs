//! Real Hermes installs and real wheels, fetched once into Cargo's scratch folder.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Once;

pub const OLDEST: &str = "0.14.0";
pub const NEWEST: &str = "0.19.0";
/// The newest, with the package that MCP servers need.
pub const WITH_MCP: &str = "0.19.0-mcp";
/// A third party's fork, since Hermes publishes no package after 0.19. It runs only in namespaces.
pub const LATER: &str = "0.22.2";
/// The same, as its installer lays it out.
pub const LATER_INSTALLED: &str = "0.22.2-installed";
/// No Hermes yet, but the wheels and the Python from which hermesctl can install one.
pub const NONE_YET: &str = "none-yet";
/// No Hermes, but a gateway that starts in a tenth of the time. It is only for sweeps.
pub const STAND_IN: &str = "stand-in";
const INSTALLER_PYTHON: &str = "HERMESCTL_TEST_INSTALLER_PYTHON";
const OTHER_PYTHON: &str = "HERMESCTL_TEST_OTHER_PYTHON";
const PYTHONS: &str = ">=3.11,<3.14";
/// What to download: each line is a requirement, then any options for pip.
const WHEELS: &[&str] = &[
    "openwolf-hermes==0.1.0",
    "psy-core-hermes==0.1.4",
    "aicq-hermes==1.4.2",
    "a2a-dm-hermes==0.1.5",
    "yoooclaw-hermes-plugin==0.10.0",
    "yoooclaw-hermes-plugin==0.11.0",
    "mnemosyne-hermes==0.7.0",
    "mnemosyne-hermes==0.7.1",
    "uv",
    "hatchling",
    "hermes-agent==0.13.0 --no-deps",
];
/// How many of those, from the top, are the built-in plugins.
const BUILT_IN_WHEELS: usize = 6;

pub fn root() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("fixtures")
}

/// A folder with nothing in it but uv.
pub fn uv_folder() -> PathBuf {
    root().join("uv")
}

/// A folder with a `pip` that only fails. Hermes runs `pip --version` as it starts, and the machine's
/// own takes a tenth of that start.
pub fn no_pip_folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/standins/no-pip")
}

pub fn hermes(version: &str) -> PathBuf {
    root().join(format!("hermes-{version}"))
}

pub fn hermes_on_another_python() -> Option<PathBuf> {
    if std::env::var_os(OTHER_PYTHON).is_none() {
        super::skip(&format!("{OTHER_PYTHON} names no second version of Python"));
        return None;
    }
    Some(hermes("other-python"))
}

pub fn wheelhouse() -> PathBuf {
    root().join("wheels")
}

/// The built-in plugins again, for the Python of the installer's layout.
pub fn installer_wheelhouse() -> PathBuf {
    root().join("installer-wheels")
}

/// uv's cache, from which a Hermes can be installed again with no network.
pub fn uv_cache() -> PathBuf {
    root().join("uv-cache")
}

pub fn uv() -> Command {
    let mut command = Command::new(uv_folder().join("uv"));
    command
        .args(["--quiet", "--no-python-downloads"])
        .env("UV_CACHE_DIR", uv_cache())
        .env_remove("VIRTUAL_ENV");
    command
}

#[track_caller]
pub fn run(command: &mut Command) -> String {
    let output = command
        .output()
        .unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(
        output.status.success(),
        "{command:?} failed:\n{stdout}{stderr}"
    );
    stdout
}

/// A venv as `uv` makes them, so with no pip.
pub fn install_hermes(venv: &Path, version: &str, options: &[&str]) {
    install_hermes_on(PYTHONS, venv, version, options);
}

/// A copy keeps the bytecode, which takes far longer to make than an install does.
pub fn copy_hermes(version: &str, venv: &Path) {
    run(Command::new("cp").arg("-a").arg(hermes(version)).arg(venv));
    let launcher = venv.join("bin/hermes");
    let script = fs::read_to_string(&launcher).unwrap();
    let body = &script[script.find("import sys").unwrap()..];
    // This is how uv starts a Python whose path has a space in it.
    let python = venv.join("bin/python");
    let head = format!(
        "#!/bin/sh\n'''exec' '{}' \"$0\" \"$@\"\n' '''\n",
        python.display()
    );
    fs::write(launcher, head + body).unwrap();
}

fn install_hermes_on(python: &str, venv: &Path, version: &str, options: &[&str]) {
    create_venv(python, venv);
    run(uv()
        .args([
            "pip",
            "install",
            &format!("hermes-agent=={version}"),
            "--python",
        ])
        .arg(venv)
        .args(options));
}

fn create_venv(python: &str, venv: &Path) {
    // A link on PATH may lie where the systemd tests' machine cannot see it.
    let found = run(Command::new(uv_folder().join("uv")).args([
        "python",
        "find",
        "--system",
        "--no-project",
        python,
    ]));
    run(uv()
        .args(["venv", "--clear", "--no-project", "--python"])
        .arg(fs::canonicalize(found.trim()).unwrap())
        .arg(venv));
    collect_garbage_less_often(venv);
}

/// A seventh of a gateway's start goes to the garbage collector, which finds next to nothing then.
fn collect_garbage_less_often(prefix: &Path) {
    let mut folders = super::walk(prefix).into_iter();
    let packages = folders
        .find(|path| path.ends_with("site-packages"))
        .unwrap();
    fs::write(
        packages.join("fewer_collections.pth"),
        "import gc; gc.set_threshold(100_000)\n",
    )
    .unwrap();
}

/// Its code is read from `tests/standins`, so an edit there needs no new install.
fn install_stand_in(venv: &Path) {
    create_venv(PYTHONS, venv);
    let main = concat!(
        "import runpy\nmain = runpy.run_path(r'",
        env!("CARGO_MANIFEST_DIR"),
        "/tests/standins/gateway.py')['main']\n"
    );
    let mut wheel = super::Wheel::new("hermes-agent", NEWEST)
        .entry_point("console_scripts", "hermes", "hermes_cli.main:main")
        .file("hermes_cli/main.py", main).file("hermes_constants.py", "import os, pathlib\nget_hermes_home = lambda: pathlib.Path(os.environ['HERMES_HOME'])\n");
    for empty in [
        "hermes_cli/__init__",
        "hermes_cli/gateway",
        "gateway/__init__",
        "gateway/run",
        "run_agent",
    ] {
        wheel = wheel.file(&format!("{empty}.py"), "");
    }
    let path = venv.join(wheel.file_name());
    fs::write(&path, wheel.bytes()).unwrap();
    run(uv()
        .args([
            "pip",
            "install",
            "--compile-bytecode",
            "pyyaml",
            "python-dotenv",
            "--python",
        ])
        .args([venv, &path]));
}

/// As uv downloads a Python: an archive with one folder, `python`.
fn pack_other_python(archive: &Path) {
    let python = PathBuf::from(std::env::var(OTHER_PYTHON).expect(OTHER_PYTHON));
    let prefix = python.ancestors().nth(2).unwrap();
    let mut tar = Command::new("tar");
    tar.args([
        "--create",
        "--use-compress-program=gzip -1",
        "--exclude=*.a",
        "--transform=s,^[.],python,S",
        "--file",
    ]);
    run(tar
        .arg(archive)
        .arg("--directory")
        .arg(prefix)
        .args(["./bin", "./lib"]));
}

/// Fetches a Hermes that only some tests use.
pub fn ensure_hermes(version: &str) {
    let folder = hermes(version);
    let standins = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/standins");
    let fetch = || match version {
        WITH_MCP => install_hermes(
            &folder,
            NEWEST,
            &["--compile-bytecode", "hermes-agent[mcp]"],
        ),
        LATER => {
            create_venv(PYTHONS, &folder);
            let mut install = uv();
            install
                .args([
                    "pip",
                    "install",
                    "--no-build",
                    "--compile-bytecode",
                    "--python",
                ])
                .arg(&folder);
            install
                .arg("--requirements")
                .arg(standins.join("later-hermes.txt"));
            // Hermes's API server needs this, and Hermes does not depend on it.
            run(install.arg("aiohttp"));
        }
        LATER_INSTALLED => {
            let python = std::env::var(INSTALLER_PYTHON).expect(INSTALLER_PYTHON);
            run(Command::new(standins.join("installer/lay-out.sh"))
                .arg(&folder)
                .arg(uv_folder().join("uv"))
                .arg(python));
            for line in &WHEELS[..BUILT_IN_WHEELS] {
                let line = format!("{line} --python-version 3.14");
                download(&line, &installer_wheelhouse());
            }
        }
        NONE_YET => {
            for version in [OLDEST, NEWEST] {
                download(&format!("hermes-agent=={version}"), &folder);
            }
            download(
                &format!("hermes-agent=={NEWEST} --python-version 3.13"),
                &folder,
            );
            pack_other_python(&folder.join("python.tar.gz"));
        }
        STAND_IN => install_stand_in(&folder),
        other => panic!("there is no way to fetch Hermes {other}"),
    };
    ensure();
    if !is_done(version) {
        let lock = fs::File::create(root().join(format!("{version}.lock"))).unwrap();
        lock.lock().unwrap();
        once(version, fetch);
    }
}

pub fn ensure() {
    static FETCH: Once = Once::new();
    FETCH.call_once(|| {
        fs::create_dir_all(root()).unwrap();
        let lock = fs::File::create(root().join("lock")).unwrap();
        lock.lock().unwrap();
        let tools = root().join("tools");
        once("uv", || {
            run(Command::new("python3")
                .args(["-m", "venv", "--clear"])
                .arg(&tools));
            run(Command::new(tools.join("bin/pip")).args(["install", "--quiet", "uv"]));
            fs::create_dir_all(uv_folder()).unwrap();
            fs::copy(tools.join("bin/uv"), uv_folder().join("uv")).unwrap();
        });
        ensure_tools(&["aiohttp"]);
        for version in [OLDEST, NEWEST] {
            // With its bytecode in place, a running Hermes writes nothing into its own environment.
            once(version, || {
                install_hermes(&hermes(version), version, &["--compile-bytecode"])
            });
        }
        if let Ok(python) = std::env::var(OTHER_PYTHON) {
            once("other-python", || {
                install_hermes_on(&python, &hermes("other-python"), NEWEST, &[])
            });
        }
        for line in WHEELS {
            once(&format!("wheel {line}"), || download(line, &wheelhouse()));
        }
    });
}

fn download(line: &str, folder: &Path) {
    let mut pip = Command::new(tool_program("pip"));
    pip.arg("--python").arg(hermes(NEWEST).join("bin/python"));
    pip.args(["download", "--quiet", "--only-binary", ":all:"])
        .args(line.split(' '));
    run(pip.arg("--dest").arg(folder));
}

/// Installs Python packages beside the tests' own pip.
pub fn ensure_tools(packages: &[&str]) {
    for package in packages {
        once(package, || {
            drop(run(
                Command::new(tool_program("pip")).args(["install", "--quiet", package])
            ))
        });
    }
}

pub fn tool_program(name: &str) -> PathBuf {
    root().join("tools/bin").join(name)
}

fn once(name: &str, fetch: impl FnOnce()) {
    if !is_done(name) {
        fetch();
        fs::write(marker(name), "").unwrap();
    }
}

fn is_done(name: &str) -> bool {
    marker(name).exists()
}

fn marker(name: &str) -> PathBuf {
    root().join(format!("{name}.done"))
}
