//! `dev`: loads a plugin's folder into a throwaway Hermes at each save.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::throwaway::Throwaway;
use super::trial::ToolCall;
use crate::apply::lock_only;
use crate::edit::{Claim, Document, Rule};
use crate::hermes::{CONFIG_FILE, ENABLED_KEY, Exercise, Host, Standby};
use crate::model::{Reporter, Sha256, explain, problem};
use crate::os::{Environment, files, interrupt};
use crate::package::{Archive, Given, KnownFolders, LIB_FOLDER, site};
use crate::profile::{ApplyRequest, Context};
use crate::spec::{SpecFile, set_key};

const POLL: Duration = Duration::from_millis(30);
/// The files that may declare a plugin's dependencies.
const DECLARATIONS: [&str; 3] = ["plugin.yaml", "pyproject.toml", "requirements.txt"];

/// How one save has gone.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Reload {
    /// Why the plugin is not loaded.
    pub error: Option<String>,
    /// Each such as `tool lookup`.
    pub registered: Vec<String>,
    #[serde(flatten)]
    pub exercise: Exercise,
    /// What the plugin has printed.
    pub printed: String,
    pub seconds: f64,
}

struct Session<'a> {
    context: &'a Context<'a>,
    host: Host,
    source: &'a Path,
    /// Where Hermes finds its copy.
    copy: PathBuf,
    calls: &'a [ToolCall],
    request: &'a ApplyRequest,
    /// The hash of the declarations that the library was made from, and that folder.
    library: Option<(Sha256, PathBuf)>,
}

/// Runs until it is interrupted.
pub fn develop(
    env: &Environment,
    report: &dyn Reporter,
    launcher: PathBuf,
    source: &Path,
    calls: &[ToolCall],
    request: &ApplyRequest,
    show: impl Fn(&Reload),
) -> Result<()> {
    if !source.is_dir() {
        return Err(problem(
            format!("there is no folder {}", source.display()),
            "name a plugin's folder; `hermesctl new NAME` writes one",
        ));
    }
    let _deferral = interrupt::defer()?;
    let scratch = files::scratch_dir_named("hermesctl-dev-")?;
    let throwaway = Throwaway {
        launcher,
        is_withheld: &|_| false,
        is_offline: false,
        is_kept: false,
    };
    let context = &throwaway.open(env, report, scratch.path())?;
    throwaway.ensure_environment(env, context)?;
    let source = &dunce::canonicalize(source)?;
    let mut session = Session {
        copy: context
            .profile
            .home
            .dir
            .join("plugins")
            .join(files::name_of(source)),
        host: context.find_host()?,
        library: None,
        context,
        source,
        calls,
        request,
    };
    report.say(&format!("Watching {}; Ctrl-C ends it", env.show(source)));
    let mut loaded = None;
    loop {
        files::remove_folder(&session.copy)?;
        let mut standby = Standby::start(
            &context.profile.env,
            &session.host,
            &context.profile.home,
            &session.copy,
        )?;
        standby.receive::<Value>(|| false)?;
        let stamp = next_save(source, loaded)?;
        loaded = Some(stamp);
        let start = Instant::now();
        let reload = session.reload(&mut standby, stamp);
        interrupt::check()?;
        let failed = |error| Reload {
            error: Some(explain(&error).0),
            ..Reload::default()
        };
        if let Some(reload) = reload.unwrap_or_else(|error| Some(failed(error))) {
            show(&Reload {
                seconds: start.elapsed().as_secs_f64(),
                ..reload
            });
        }
    }
}

/// Waits until the folder differs from what was `loaded`, and an editor has finished with it.
fn next_save(source: &Path, loaded: Option<Sha256>) -> Result<Sha256> {
    let mut last = KnownFolders::stamp_of_files(source);
    loop {
        interrupt::check()?;
        std::thread::sleep(POLL);
        let now = KnownFolders::stamp_of_files(source);
        if now == last && Some(now) != loaded {
            return Ok(now);
        }
        last = now;
    }
}

/// The author knows nothing of the `hermesctl.toml` that their folder is declared in.
fn without_place_in_file(error: anyhow::Error) -> anyhow::Error {
    let (what, hint) = explain(&error);
    let Some((_, cause)) = what.split_once(" cannot be used\n") else {
        return error;
    };
    problem(textwrap::dedent(cause), hint.unwrap_or_default())
}

impl Session<'_> {
    /// `None` if another save has come first. That is also the way out of a plugin that hangs.
    fn reload(&mut self, standby: &mut Standby, stamp: Sha256) -> Result<Option<Reload>> {
        let _bar = self.context.report.begin_routine("Loading", None);
        let (archive, _) = Archive::read(self.source, None)?;
        let library = self.library_for(&archive)?;
        archive.unpack(&self.copy)?;
        self.enable()?;
        let calls: Vec<_> = self
            .calls
            .iter()
            .map(|it| (&it.tool, &it.arguments))
            .collect();
        standby.send(&json!({ "library": library, "calls": calls }))?;
        let reload: Option<Reload> =
            standby.receive(|| KnownFolders::stamp_of_files(self.source) != stamp)?;
        Ok(reload.map(|mut reload| {
            for text in reload
                .exercise
                .tracebacks
                .iter_mut()
                .chain(&mut reload.error)
            {
                *text = text.replace(
                    &*self.copy.to_string_lossy(),
                    &self.source.to_string_lossy(),
                );
            }
            reload
        }))
    }

    /// Hermes knows it by its folder, or by the name in its manifest.
    fn enable(&self) -> Result<()> {
        let path = self.context.profile.home.dir.join(CONFIG_FILE);
        let mut config = Document::tree_of(&path)?;
        let names = json!([
            files::name_of(&self.copy),
            Document::tree_of(&self.source.join("plugin.yaml"))?["name"]
                .as_str()
                .unwrap_or("")
        ]);
        Claim::new(&ENABLED_KEY, Rule::Set(names)).enforce(&mut config)?;
        Ok(fs_err::write(path, config.to_string())?)
    }

    /// The folder with its dependencies, resolved as `install` would.
    fn library_for(&mut self, archive: &Archive) -> Result<PathBuf> {
        let declared = Sha256::of_json(
            &DECLARATIONS.map(|it| archive.0.get(it).map(|it| Sha256::of(&it.bytes))),
        );
        if let Some((_, library)) = self
            .library
            .as_ref()
            .filter(|(known, _)| *known == declared)
        {
            return Ok(library.clone());
        }
        let profile = &self.context.profile;
        let text = set_key("", &["plugins", "dev", "path"], Some(&json!(self.source)))?;
        let file = SpecFile::with_text(&profile.file_path, Some(text))?;
        let locked = lock_only(self.context, &self.host, &file, self.request);
        let selection = locked.map_err(without_place_in_file)?.selection;
        let folder = profile.state.sites().join(declared.name());
        let fetcher = self.context.fetcher(self.request.offline, Given::of(&file));
        site::build(
            &selection,
            &self.host.script_python(&profile.env.user_home),
            &fetcher,
            Some(&folder),
            self.context.report,
        )?;
        Ok(self
            .library
            .insert((declared, folder.join(LIB_FOLDER)))
            .1
            .clone())
    }
}
