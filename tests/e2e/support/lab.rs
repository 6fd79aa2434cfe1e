//! A scratch user with a Hermes home, and the means to run hermesctl as that user.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use super::{LATER, LATER_INSTALLED, NEWEST, Ran, Value, eventually, fixtures, snapshot};

pub const CONFIG: &str = "# My Hermes\nmodel_catalog:\n  enabled: false  # no network\n";

pub struct Lab {
    pub version: &'static str,
    /// Holds the user's home, the cache, and whatever the test makes.
    pub dir: PathBuf,
    /// The home of the profile that the test works in.
    pub home: PathBuf,
    pub env: BTreeMap<&'static str, OsString>,
    /// The hermesctl that is run.
    pub program: PathBuf,
    /// A command that every other is run through.
    pub wrapper: Vec<String>,
    children: Vec<Child>,
    _scratch: tempfile::TempDir,
}

impl Lab {
    pub fn new(version: &'static str) -> Self {
        Self::inside(&std::env::temp_dir(), version)
    }

    pub fn inside(parent: &Path, version: &'static str) -> Self {
        let scratch = tempfile::Builder::new()
            .prefix("lab ")
            .tempdir_in(parent)
            .unwrap();
        let dir = scratch.path().canonicalize().unwrap();
        let folders = [
            fixtures::hermes(version).join("bin"),
            fixtures::uv_folder(),
            fixtures::no_pip_folder(),
            "/usr/bin".into(),
            "/bin".into(),
        ];
        let mut env: BTreeMap<_, OsString> = BTreeMap::from([
            ("HOME", dir.join("user").into()),
            ("PATH", std::env::join_paths(folders).unwrap()),
            ("HERMESCTL_CACHE_DIR", dir.join("cache").into()),
            ("UV_CACHE_DIR", dir.join("cache/uv-cache").into()),
            ("UV_FIND_LINKS", fixtures::wheelhouse().into()),
        ]);
        let fixed = [
            ("HERMESCTL_SERVICE_MANAGER", "none"),
            ("PIP_NO_INDEX", "1"),
            ("HTTP_PROXY", "http://127.0.0.1:9"),
            ("HTTPS_PROXY", "http://127.0.0.1:9"),
            ("NO_PROXY", "127.0.0.1,localhost"),
            ("TIRITH_ENABLED", "false"),
            ("HERMES_DISABLE_LAZY_INSTALLS", "1"),
            ("AWS_EC2_METADATA_DISABLED", "true"),
        ];
        env.extend(fixed.map(|(name, value)| (name, value.into())));
        let mut lab = Self {
            version,
            home: dir.join("user/.hermes"),
            dir,
            env,
            program: super::PROGRAM.into(),
            wrapper: Vec::new(),
            children: Vec::new(),
            _scratch: scratch,
        };
        assert!(
            super::is_isolated() || !version.starts_with(LATER),
            "the fork of Hermes runs only in namespaces"
        );
        if version == LATER_INSTALLED {
            lab.enter_installed_home();
        }
        lab.furnish("");
        lab
    }

    /// The installer's layout has its own path written all over it. So the lab works on an overlay
    /// in that place, which only this test's namespace sees.
    fn enter_installed_home(&mut self) {
        let user = fixtures::hermes(LATER_INSTALLED).join("home");
        let layers = fixtures::hermes(LATER_INSTALLED).join("bin");
        super::mount(&["-t", "tmpfs"], "tmpfs".as_ref(), &layers);
        for name in ["upper", "work"] {
            fs::create_dir(layers.join(name)).unwrap();
        }
        let options = format!(
            "lowerdir={},upperdir={1}/upper,workdir={1}/work",
            user.display(),
            layers.display()
        );
        super::mount(
            &["-t", "overlay", "-o", &options],
            "overlay".as_ref(),
            &user,
        );
        std::os::unix::fs::symlink(&user, self.dir.join("user")).unwrap();
        self.home = user.join(".hermes");
        self.env.insert("HOME", user.clone().into());
        self.env
            .insert("UV_FIND_LINKS", fixtures::installer_wheelhouse().into());
        self.put_on_path(user.join(".local/bin"));
    }

    /// For tests of what a person's own command does with a file that has been lying there for a
    /// while.
    pub fn without_auto_apply(&mut self) {
        self.env.insert("HERMESCTL_AUTO_APPLY", "0".into());
    }

    /// Makes a home, or a profile, that reaches for no network.
    pub fn furnish(&self, folder: &str) {
        self.write(Path::new(folder).join("config.yaml"), CONFIG);
        self.write(Path::new(folder).join("models_dev_cache.json"), "{}");
    }

    /// The default profile's home.
    pub fn root(&self) -> &Path {
        let profiles = self.home.parent().filter(|it| it.ends_with("profiles"));
        profiles.and_then(Path::parent).unwrap_or(&self.home)
    }

    /// From now on, commands and paths are this profile's. A named one is made if need be.
    pub fn enter_profile(&mut self, name: &str) {
        self.home = match name {
            "default" => self.root().to_owned(),
            _ => self.root().join("profiles").join(name),
        };
        self.env.insert("HERMES_PROFILE", name.into());
        if !self.has("config.yaml") {
            self.furnish("");
        }
    }

    pub fn venv(&self) -> PathBuf {
        fixtures::hermes(self.version)
    }

    /// Installs a Hermes that the test may change, puts it first on `PATH`, and gives its
    /// environment.
    pub fn own_hermes(&mut self) -> PathBuf {
        let venv = self.dir.join("own");
        fixtures::copy_hermes(self.version, &venv);
        self.put_on_path(venv.join("bin"));
        venv
    }

    /// Puts a shell script of that name first on `PATH`.
    pub fn fake_program(&mut self, name: &str, body: &str) {
        self.write_script(
            self.dir.join("fakes").join(name),
            &format!("#!/bin/sh\n{body}\n"),
        );
        self.put_on_path(self.dir.join("fakes"));
    }

    pub fn put_on_path(&mut self, folder: PathBuf) {
        let folders = std::iter::once(folder).chain(std::env::split_paths(&self.env["PATH"]));
        self.env
            .insert("PATH", std::env::join_paths(folders).unwrap());
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut words = self
            .wrapper
            .iter()
            .map(OsStr::new)
            .chain([program.as_ref()]);
        let mut command = Command::new(words.next().unwrap());
        command.args(words);
        command
            .env_clear()
            .envs(&self.env)
            .current_dir(&self.dir)
            .stdin(Stdio::null());
        command
    }

    pub fn hermesctl(&self, args: &[&str]) -> Command {
        let mut command = self.command(&self.program);
        command.args(args);
        command
    }

    pub fn run(&self, args: &[&str]) -> Ran {
        Ran::of(&mut self.hermesctl(args))
    }

    #[track_caller]
    pub fn ok(&self, args: &[&str]) -> Ran {
        self.run(args).exits(0)
    }

    /// Does one of the supervisor's jobs now, and waits for it.
    pub fn run_job(&self, job: &str) -> Ran {
        let order = self.write(
            self.dir.join("order.json"),
            super::json!({ "job": job }).to_string(),
        );
        Ran::of(
            self.hermesctl(&["errand"])
                .stdin(fs::File::open(order).unwrap()),
        )
    }

    /// Exit 1, with every file in the home as it was.
    #[track_caller]
    pub fn refused(&self, args: &[&str]) -> Ran {
        self.refused_in("", args)
    }

    /// The same for one folder, where a gateway is writing to others.
    #[track_caller]
    pub fn refused_in(&self, folder: &str, args: &[&str]) -> Ran {
        let before = snapshot(&self.home.join(folder));
        let ran = self.run(args).exits(1);
        assert_eq!(snapshot(&self.home.join(folder)), before);
        ran
    }

    /// Starts a process that ends with the lab.
    pub fn spawn(&mut self, command: &mut Command) -> u64 {
        self.children.push(command.spawn().unwrap());
        self.children.last().unwrap().id().into()
    }

    pub fn status(&self) -> Value {
        self.run(&["status", "--json"]).json()
    }

    /// The gateway's pid, once all is healthy.
    #[track_caller]
    pub fn healthy(&self) -> u64 {
        eventually("all is healthy", || {
            Some(self.status()).filter(|it| it["ok"] == true)?["gateway"]["pid"].as_u64()
        })
    }

    /// The events of `hermesctl history`, the latest last.
    pub fn events(&self) -> Vec<Value> {
        self.read_json("hermesctl/history.json")["events"]
            .as_array()
            .unwrap()
            .clone()
    }

    /// Waits for the first event of this command with this outcome.
    #[track_caller]
    pub fn wait_for_event(&self, command: &str, outcome: &str) -> Value {
        let is_wanted = |event: &Value| event["command"] == command && event["outcome"] == outcome;
        eventually(&format!("{command} has ended as {outcome}"), || {
            self.events().into_iter().find(is_wanted)
        })
    }

    /// Waits until an apply has taken up this value of a key under `[supervisor]`. That shows an
    /// automatic apply that changes nothing else.
    #[track_caller]
    pub fn wait_for_setting(&self, key: &str, value: u32) {
        super::wait_until("the edit is taken up", || {
            self.read_json("hermesctl/remembered.json")["settings"][key] == value
        });
    }

    /// Kills a process, and waits until it has ended.
    pub fn kill(&self, pid: u64) {
        super::signal(pid, rustix::process::Signal::KILL);
        super::wait_until("the killed process has ended", || !super::is_alive(pid));
    }

    /// The gateway that Hermes's own state file calls running, if it is alive.
    pub fn serving_gateway(&self) -> Option<u64> {
        let state: Value =
            serde_json::from_slice(&fs::read(self.root().join("gateway_state.json")).ok()?).ok()?;
        state["pid"]
            .as_u64()
            .filter(|pid| state["gateway_state"] == "running" && super::is_alive(*pid))
    }

    /// Whether the last gateway has shut down at our request, by Hermes's own log. Its state file
    /// cannot tell: 0.19 may see both the announcement and the signal, and then leaves `running`.
    pub fn has_stopped_as_planned(&self) -> bool {
        let log = self.read(self.root().join("logs/gateway.log"));
        let (_, last_run) = log.rsplit_once("Starting Hermes Gateway").unwrap();
        last_run.contains("as a planned gateway stop") && last_run.contains("Gateway stopped")
    }

    pub fn supervisor(&self) -> u64 {
        self.status()["supervisor"]["pid"].as_u64().unwrap()
    }

    /// Waits until `old` has ended and one other gateway is healthy, and gives its pid.
    #[track_caller]
    pub fn replaced(&self, old: u64) -> u64 {
        super::wait_until("the old gateway has ended", || !super::is_alive(old));
        let new = self.healthy();
        assert_eq!(self.gateways(), 1, "{:#?}", self.processes());
        new
    }

    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        let has_it = |path: &PathBuf| fs::read_to_string(path).is_ok_and(|log| log.contains(text));
        super::wait_until(&format!("our log says `{text}`"), || {
            super::walk(&self.root().join("hermesctl/logs"))
                .iter()
                .any(has_it)
        });
    }

    /// Runs `hermes` by hand, and gives its pid.
    pub fn hermes(&mut self, args: &[&str]) -> u64 {
        self.spawn(
            self.command("hermes")
                .args(args)
                .stdout(Stdio::null())
                .stderr(Stdio::null()),
        )
    }

    pub fn gateway(&self) -> u64 {
        self.status()["gateway"]["pid"].as_u64().unwrap()
    }

    /// How many gateways the supervisor has started.
    pub fn launches(&self) -> u64 {
        self.read_json(self.root().join("hermesctl/run/supervisor.json"))["launches"]
            .as_u64()
            .unwrap()
    }

    /// Paths start at Hermes's home.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.home.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    pub fn write_script(&self, path: impl AsRef<Path>, text: &str) -> PathBuf {
        let path = self.write(path, text);
        super::set_mode(&path, 0o755);
        path
    }

    pub fn append(&self, path: &str, text: &str) {
        self.write(path, self.read(path) + text);
    }

    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        fs::read_to_string(self.home.join(path)).unwrap()
    }

    #[track_caller]
    pub fn read_json(&self, path: impl AsRef<Path>) -> Value {
        serde_json::from_str(&self.read(path)).unwrap()
    }

    pub fn has(&self, path: impl AsRef<Path>) -> bool {
        self.home.join(path).symlink_metadata().is_ok()
    }

    pub fn declare(&self, text: &str) {
        self.write("hermesctl.toml", text);
    }

    /// A file as Hermes's own reader sees it. What JSON cannot hold comes as its `repr`.
    fn read_with(&self, reader: &str, path: &str) -> Value {
        let script = format!(
            "import json, sys, dotenv, yaml\npath = sys.argv[1]\nprint(json.dumps({reader}, default=repr))"
        );
        let mut python = self.command(fixtures::hermes(NEWEST).join("bin/python"));
        serde_json::from_str(&fixtures::run(
            python.args(["-B", "-c", &script]).arg(self.home.join(path)),
        ))
        .unwrap()
    }

    pub fn config(&self) -> Value {
        self.read_with(
            "yaml.safe_load(open(path, encoding='utf-8')) or {}",
            "config.yaml",
        )
    }

    pub fn dotenv(&self) -> Value {
        self.read_with("dotenv.dotenv_values(path)", ".env")
    }

    /// The live processes that have this lab in their arguments or variables.
    pub fn processes(&self) -> Vec<String> {
        let list =
            |options| fixtures::run(Command::new("ps").args([options, "-o", "pid=,command="]));
        let with_variables = list("axeww");
        let plain = list("axww");
        let pid = |line: &str| line.split_whitespace().next().map(str::to_owned);
        let pids: Vec<_> = with_variables
            .lines()
            .filter(|line| line.contains(self.dir.to_str().unwrap()))
            .map(pid)
            .collect();
        plain
            .lines()
            .filter(|line| pids.contains(&pid(line)))
            .map(str::to_owned)
            .collect()
    }

    /// How many gateways run. Hermes's launchd job wraps the gateway in a process that stamps its
    /// log, which is not one.
    pub fn gateways(&self) -> usize {
        self.processes()
            .iter()
            .filter(|command| !command.contains("hermes_cli.stderr_timestamp"))
            .filter(|command| {
                command.contains("python")
                    && (command.contains(" gateway r") || command.contains("'gateway'"))
            })
            .count()
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        self.home = self.root().to_owned();
        let profiles = fs::read_dir(self.home.join("profiles"))
            .into_iter()
            .flatten()
            .map(|it| it.unwrap().path());
        for home in profiles.chain([self.home.clone()]) {
            for log in super::walk(&home.join("hermesctl/logs"))
                .iter()
                .filter(|_| std::thread::panicking())
            {
                println!(
                    "--- {}\n{}",
                    log.display(),
                    fs::read_to_string(log).unwrap_or_default()
                );
            }
            if home.join("hermesctl/run").exists() {
                let profile = if home == self.home {
                    "default"
                } else {
                    home.file_name().unwrap().to_str().unwrap()
                };
                let _ = self
                    .hermesctl(&["stop", "--hermes-profile", profile])
                    .output();
            }
        }
        for child in &mut self.children {
            let _ = (child.kill(), child.wait());
        }
    }
}
