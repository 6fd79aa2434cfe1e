//! The servers and programs that the built-in plugins talk to.

use std::path::{Path, PathBuf};

use super::{Lab, eventually, fixtures};

impl Lab {
    /// Starts the servers, points every plugin at them, and gives their address.
    pub fn start_standins(&mut self) -> String {
        let sources = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/standins");
        let folder = self
            .write(self.standin("note.txt"), "a note\n")
            .parent()
            .unwrap()
            .to_owned();
        let mut servers = self.command(fixtures::tool_program("python"));
        self.spawn(servers.arg(sources.join("servers.py")).current_dir(&folder));
        let port = eventually("the stand-ins listen", || {
            std::fs::read_to_string(folder.join("port"))
                .ok()
                .filter(|it| it.ends_with('\n'))
        });
        let url = format!("http://127.0.0.1:{}", port.trim());
        self.env.insert(
            "YOOOCLAW_OPENCLAW_RELAY_URL",
            format!("{}/relay", url.replace("http", "ws")).into(),
        );
        self.env.insert(
            "YOOOCLAW_AUTOSTART_TEST_DIR",
            self.dir.join("yoooclaw-autostart").into(),
        );
        self.env.insert("STANDIN_URL", url.clone().into());
        self.env
            .insert("PYTHONPATH", sources.join("redirect").into());
        self.write_script(self.standin("psy"), include_str!("../../standins/psy.sh"));
        url
    }

    /// Declares the five built-in plugins, each with a stand-in to talk to.
    pub fn declare_all_five(&mut self) {
        let url = self.use_scripted_model();
        self.write(self.standin(".wolf/memory.md"), "# Memory\n");
        self.env.insert("YOOOCLAW_KEY", "ock_canary_one".into());
        self.env.insert("AGORADIGEST_TOKEN", "bt_canary_two".into());
        let port = std::net::TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap()
            .port();
        self.declare(&format!(
            "[supervisor]\nworking-dir = {:?}\n[plugins.openwolf]\n\
         [plugins.yoooclaw]\ninputs = {{ api-key = {{ env = \"YOOOCLAW_KEY\" }} }}\n\
         [plugins.psy]\ninputs = {{ actor-id = \"me@example.org\", psy-binary = {:?} }}\n\
         [plugins.aicq]\ninputs = {{ server-url = \"{url}\", master-number = 1000000 }}\n\
         [plugins.a2a-dm]\ninputs = {{ bot-id = \"lab-bot\", webhook = true, webhook-port = {port} }}\n",
            self.standin(""),
            self.standin("psy"),
        ));
    }

    pub fn standin(&self, name: &str) -> PathBuf {
        self.dir.join("standins").join(name)
    }

    /// Sets one of the servers' switches, such as `relay-down`.
    pub fn switch(&self, name: &str, on: bool) {
        if on {
            drop(self.write(self.standin(name), ""))
        } else {
            std::fs::remove_file(self.standin(name)).unwrap()
        }
    }

    /// Waits until `status` has this error for the plugin.
    #[track_caller]
    pub fn wait_for_error(&self, plugin: &str, text: &str) {
        let has_it = || {
            self.status()["plugins"][plugin]["error"]
                .as_str()
                .is_some_and(|error| error.contains(text))
        };
        super::wait_until(&format!("{plugin} says `{text}`"), has_it);
    }

    /// Takes a lock, from this process, until the file is dropped.
    pub fn hold(&self, path: &str) -> std::fs::File {
        let file = std::fs::File::open(self.write(path, "{\"owner\":\"hermes-plugin\",\"pid\":1}"))
            .unwrap();
        file.try_lock().unwrap();
        file
    }
}
