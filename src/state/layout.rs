//! Where each piece of state lies.

use std::path::PathBuf;

use crate::hermes::Home;
use crate::logs::LogPolicy;
use crate::model::GenerationId;
use crate::spec::Settings;

/// Our folder in a home.
#[derive(Clone)]
pub struct State {
    pub dir: PathBuf,
}

impl State {
    pub fn of(home: &Home) -> Self {
        Self {
            dir: home.dir.join("hermesctl"),
        }
    }

    /// Names the generation that a starting process loads.
    pub fn pointer(&self) -> PathBuf {
        self.dir.join("current.json")
    }

    pub fn generations(&self) -> PathBuf {
        self.dir.join("generations")
    }

    pub fn generation(&self, id: &GenerationId) -> PathBuf {
        self.generations().join(id.as_str())
    }

    pub fn runtimes(&self) -> PathBuf {
        self.dir.join("runtimes")
    }

    pub fn sites(&self) -> PathBuf {
        self.dir.join("sites")
    }

    /// Copies of what kept generations have fetched or read, each named by its hash.
    pub fn kept_file(&self, sha256: crate::model::Sha256) -> PathBuf {
        self.kept_files().join(sha256.name())
    }

    pub fn kept_files(&self) -> PathBuf {
        self.dir.join("programs")
    }

    pub fn history(&self) -> PathBuf {
        self.dir.join("history.json")
    }

    pub fn seen_records(&self) -> PathBuf {
        self.dir.join("channels.json")
    }

    pub fn home_id_path(&self) -> PathBuf {
        self.dir.join("id.json")
    }

    pub fn baseline(&self) -> PathBuf {
        self.dir.join("baseline.json")
    }

    pub fn probation(&self) -> PathBuf {
        self.dir.join("probation.json")
    }

    pub fn stability(&self) -> PathBuf {
        self.dir.join("stability.json")
    }

    pub fn autostart(&self) -> PathBuf {
        self.dir.join("autostart.json")
    }

    pub fn remembered_path(&self) -> PathBuf {
        self.dir.join("remembered.json")
    }

    pub fn log_policy(&self) -> LogPolicy {
        let Settings {
            log_dir,
            log_days,
            log_max_mb,
            redact_logs,
            ..
        } = self.settings();
        let folder = log_dir.unwrap_or_else(|| self.dir.join("logs"));
        LogPolicy {
            folder,
            days: log_days,
            max_bytes: log_max_mb.saturating_mul(1_000_000),
            redacts: redact_logs,
        }
    }

    /// The outermost folder that exports leave out.
    pub fn private_root(&self) -> PathBuf {
        self.dir.join(".env")
    }

    /// The folder for all that can hold a secret.
    ///
    /// `hermes profile export` makes an archive for sharing. It leaves out `.env` at any depth in a named
    /// profile, and `package.json` at any depth in the default one. No single name is left out of both
    /// on every version, so this path has the two. Hermes's backups and clones keep it.
    pub fn private_dir(&self) -> PathBuf {
        self.private_root().join("package.json")
    }

    pub fn ledger(&self) -> PathBuf {
        self.private_dir().join("ledger.json")
    }

    pub fn journal(&self) -> PathBuf {
        self.private_dir().join("journal.json")
    }

    pub fn secrets(&self) -> PathBuf {
        self.private_dir().join("secrets.json")
    }

    pub fn variables_path(&self) -> PathBuf {
        self.private_dir().join("variables.json")
    }

    pub fn upgrades(&self) -> PathBuf {
        self.private_dir().join("upgrades.json")
    }

    pub fn outbox(&self) -> PathBuf {
        self.private_dir().join("outbox.json")
    }

    pub fn apply_lock(&self) -> PathBuf {
        self.dir.join("apply.lock")
    }

    pub fn lease(&self) -> PathBuf {
        self.run("lease.json")
    }

    pub fn supervisor_lock(&self) -> PathBuf {
        self.run("supervisor.lock")
    }

    /// The home that this state belongs to.
    pub fn home_dir(&self) -> &std::path::Path {
        self.dir.parent().unwrap_or(&self.dir)
    }

    /// For a user who can write nowhere else. Hermes leaves a folder of this name out of its
    /// backups.
    pub fn spare_cache(&self) -> PathBuf {
        self.dir.join(".cache")
    }

    /// For what is true only while processes live.
    pub fn run(&self, name: &str) -> PathBuf {
        self.dir.join("run").join(name)
    }
}
