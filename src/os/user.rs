//! The system's accounts, and acting as one of them.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::command;
use super::environment::Environment;

/// The account that owns a file. In a container it may have a number and nothing else.
pub struct User {
    pub id: u32,
    pub name: Option<String>,
    pub home: Option<PathBuf>,
    /// The primary group first.
    groups: Vec<u32>,
}

impl User {
    /// Asks the system's own programs, which know about directory services too.
    pub fn owning(path: &Path, env: &Environment) -> Option<Self> {
        let file = path.metadata().ok()?;
        let id = file.uid().to_string();
        let ask = |program: &str, subject: &str| {
            let mut asking = env.command(Path::new("/usr/bin").join(program));
            let ran = command::run(asking.args([subject, &id]), Duration::from_secs(10)).ok()?;
            ran.succeeded().then(|| ran.stdout.trim().to_owned())
        };
        let groups = ask("id", "-G").unwrap_or_else(|| file.gid().to_string());
        let entry = ask("getent", "passwd").unwrap_or_default();
        Some(Self {
            id: file.uid(),
            name: ask("id", "-un"),
            home: entry
                .split(':')
                .nth(5)
                .map(PathBuf::from)
                .filter(|home| home.is_dir()),
            groups: groups.split_whitespace().flat_map(str::parse).collect(),
        })
    }

    /// Whether the folders above `path` let this user through.
    pub fn can_reach(&self, path: &Path) -> bool {
        let lets_through = |folder: std::fs::Metadata| {
            let is_member = self.groups.contains(&folder.gid());
            folder.uid() == self.id || folder.mode() & if is_member { 0o010 } else { 0o001 } != 0
        };
        path.ancestors()
            .skip(1)
            .flat_map(Path::metadata)
            .all(lets_through)
    }

    /// Gives up root's rights for this user's. That holds for one thread, so the caller must run
    /// the program again.
    #[cfg(target_os = "linux")]
    pub fn assume(&self) -> std::io::Result<()> {
        use rustix::process::{Gid, Uid};
        use rustix::thread::{set_thread_groups, set_thread_res_gid, set_thread_res_uid};

        let groups: Vec<Gid> = self.groups.iter().copied().map(Gid::from_raw).collect();
        let group = *groups.first().ok_or(std::io::ErrorKind::NotFound)?;
        let user = Uid::from_raw(self.id);
        set_thread_groups(&groups)?;
        set_thread_res_gid(group, group, group)?;
        Ok(set_thread_res_uid(user, user, user)?)
    }

    #[cfg(not(target_os = "linux"))]
    pub fn assume(&self) -> std::io::Result<()> {
        Err(std::io::ErrorKind::Unsupported.into())
    }
}
