//! Sets up the agent that an event happens to.

use std::path::PathBuf;
use std::process::Command;

use crate::event::Run;
use crate::support::{Lab, PROGRAM, Wheel, fixtures, mount, pager, wait_until};

/// It stands for 30 seconds. All other times are a third of their defaults too, or less.
pub const LIMIT_SECONDS: u64 = 10;
const TIMES: &str = "heartbeat-interval = \"2s\"\nstale-after = \"10s\"\ncheck-interval = \"2s\"\nnotify-after = \"10s\"\n";
const WELL_BEHAVED: &str = "def register(ctx):\n    ctx.register_hook('post_tool_call', lambda **_: None)\n    \
    tool(ctx, 'lookup', lambda args, **_: '{\"found\": []}')\n";
/// Notes which version each gateway has loaded.
const NOTES_LOADING: &str =
    "\n_register = register\ndef register(ctx):\n    _register(ctx)\n    _note_loading()\n";

pub struct Scene<'a> {
    pub lab: Lab,
    run: &'a Run,
}

impl<'a> Scene<'a> {
    /// Leaves a gateway that has the new version, unless the upgrade to that has gone back.
    pub fn new(run: &'a Run) -> Self {
        let mut scene = Self {
            lab: Lab::new(run.hermes),
            run,
        };
        scene.furnish();
        if run.is_on_probation {
            scene.apply(false, "0s");
            fixtures::run(&mut scene.steps("chat()"));
            scene.apply(true, "10m");
        } else {
            scene.apply(true, "1s");
            wait_until("the probation is over", || {
                scene.lab.status()["probation"].is_null()
            });
        }
        scene
    }

    /// A file that the benchmark shares with the plugins and the steps. It is outside the home.
    pub fn file(&self, name: &str) -> PathBuf {
        self.lab.standin(name)
    }

    pub fn steps(&self, code: &str) -> Command {
        let mut python = self.lab.command(fixtures::tool_program("python"));
        python
            .arg("-c")
            .arg(format!("{}\n{code}", include_str!("steps.py")));
        python
            .env("HERMES_HOME", &self.lab.home)
            .env("HERMESCTL", PROGRAM);
        python
    }

    fn furnish(&mut self) {
        let (lab, event) = (&mut self.lab, &self.run.event);
        if event.small_disk {
            mount(
                &["-t", "tmpfs", "-o", "size=96m"],
                "tmpfs".as_ref(),
                &lab.home,
            );
            lab.furnish("");
        }
        lab.open_chat();
        lab.offer_tools_directly();
        lab.env.insert("PAGER_FOLDER", lab.standin("").into());
        lab.env
            .insert("LIMIT_SECONDS", LIMIT_SECONDS.to_string().into());
        let reads_file = serde_json::json!([["read_file", { "path": lab.standin("note.txt") }]]);
        lab.write(
            lab.standin("model-calls"),
            event.calls.clone().unwrap_or(reads_file.to_string()),
        );
        lab.append(
            "config.yaml",
            &format!(
                "{}\nplugins:\n  hook_callback_timeout: {LIMIT_SECONDS}\n",
                event.config
            ),
        );
        if let Some(code) = &event.unmanaged {
            lab.write("plugins/by_hand/plugin.yaml", "name: by_hand\n");
            lab.write("plugins/by_hand/__init__.py", module(code, true));
            lab.append("config.yaml", "  enabled: [by_hand]\n");
        }
    }

    fn apply(&self, is_new: bool, probation: &str) {
        let (lab, event) = (&self.lab, &self.run.event);
        let code = event.plugin.as_deref().unwrap_or(WELL_BEHAVED).to_owned() + NOTES_LOADING;
        let group = match event.kind.as_deref() {
            Some("memory") => "hermes_agent.memory_providers",
            _ => "hermes_agent.plugins",
        };
        let subject = wheel(
            "subject",
            if is_new { "2.0" } else { "1.0" },
            group,
            &module(&code, is_new),
        );
        let mut wheels = vec![("pager", pager("1.0", "")), ("subject", subject)];
        if let Some(code) = &event.neighbour {
            wheels.push((
                "neighbour",
                wheel(
                    "neighbour",
                    "1.0",
                    "hermes_agent.plugins",
                    &module(code, true),
                ),
            ));
        }
        let record = format!(
            "(date +%s.%N; tr -d '\\n'; echo) | paste -s >> '{}'",
            self.file("messages").display()
        );
        let mut file = format!(
            "[[notify]]\ncommand = [\"sh\", \"-c\", {record:?}]\n[supervisor]\n{TIMES}probation = {probation:?}\n"
        );
        for (name, wheel) in wheels {
            file += &format!("[plugins.{name}]\nwheel = {:?}\n", wheel.save(lab));
        }
        lab.declare(&file);
        let ran = lab.run(&["apply"]);
        let has_judged_new_version = is_new && [4, 5].contains(&ran.code);
        assert!(ran.code == 0 || has_judged_new_version, "{}", ran.stderr);
    }
}

fn module(code: &str, is_new: bool) -> String {
    let new = if is_new { "True" } else { "False" };
    format!("{}\nNEW = {new}\n{code}", include_str!("plugin.py"))
}

fn wheel(name: &str, version: &str, group: &str, code: &str) -> Wheel {
    Wheel::new(name, version)
        .entry_point(group, name, name)
        .file(&format!("{name}/__init__.py"), code)
}
