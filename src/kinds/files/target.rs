//! The paths in a home that `[files]` may write to.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::edit::atomic;
use crate::hermes::Home;
use crate::model::problem;

/// Each entry is a path from the home, or with a `*` the start of one.
const RESERVED: [(&[&str], &str); 7] = [
    (
        &[
            "hermesctl",
            "hermesctl.toml",
            "hermesctl-edits",
            "pylock.*",
            "hooks/hermesctl",
            "plugin-leftovers",
            ".hermesctl-*",
        ],
        "it is hermesctl's own",
    ),
    (
        &[".env", ".env.*", ".op.env"],
        "it holds secrets; use [env]",
    ),
    (
        &[
            "auth.*",
            "auth",
            ".anthropic_oauth.json",
            "google_token.json",
            "mcp-tokens",
            "pairing",
            "platforms",
            "whatsapp",
            "webhook_subscriptions.json",
        ],
        "it holds Hermes's logins",
    ),
    (
        &["config.yaml", "shell-hooks-allowlist.json"],
        "use [config] for Hermes's settings",
    ),
    (&["cron"], "use [cron] for jobs"),
    (
        &["profiles", "active_profile"],
        "use [profiles] for other profiles",
    ),
    (
        &[
            "hermes-agent",
            "state.db*",
            "sessions",
            "logs",
            "gateway.*",
            "gateway_state.json",
        ],
        "Hermes keeps its own state there",
    ),
];
const HERMES_FOLDERS: [&str; 8] = [
    "agent-hooks",
    "hooks",
    MEMORIES,
    "plugins",
    "scripts",
    "skill-bundles",
    "skills",
    "skins",
];
/// What the agent writes to as it learns.
const MEMORIES: &str = "memories";

/// The key of an entry as a path from the home.
pub fn target_of(key: &str) -> Result<PathBuf> {
    let names: Vec<&str> = key
        .split('/')
        .filter(|it| !matches!(*it, "" | "."))
        .collect();
    let is_odd =
        key.starts_with(['/', '~']) || key.contains(|c: char| c.is_control() || "\\:".contains(c));
    if is_odd || names.is_empty() || names.contains(&"..") {
        return Err(problem(
            "that is not a path inside Hermes's home",
            "write it from the home, with `/`, as in \"scripts/check.sh\"",
        ));
    }
    Ok(PathBuf::from_iter(names))
}

/// A link in the home may lead to a reserved path too.
pub fn ensure_may_write(home: &Home, path: &Path, is_seed: bool) -> Result<()> {
    let full = atomic::real_path(&home.dir.join(path))?;
    let real = full
        .ancestors()
        .find_map(|it| Some(it.canonicalize().ok()?.join(full.strip_prefix(it).ok()?)));
    let behind_links = real
        .zip(home.dir.canonicalize().ok())
        .and_then(|(real, home)| Some(real.strip_prefix(home).ok()?.to_owned()));
    // Hermes's own folders may be links to anywhere. A link at the path itself is never written through.
    let leaves_home =
        behind_links.is_none() && home.dir.exists() && !home.dir.join(path).is_symlink();
    if leaves_home && !HERMES_FOLDERS.iter().any(|it| path.starts_with(it)) {
        return Err(problem(
            format!("a link takes {} out of Hermes's home", path.display()),
            "take it out of [files]",
        ));
    }
    for candidate in [path].into_iter().chain(behind_links.as_deref()) {
        if let Some(why) = why_reserved(candidate, is_seed) {
            return Err(problem(
                format!("{} cannot be declared: {why}", path.display()),
                "take it out of [files]",
            ));
        }
    }
    Ok(())
}

fn why_reserved(path: &Path, is_seed: bool) -> Option<&'static str> {
    // Some file systems ignore case, and Windows a dot or a space at the end of a name.
    let names = path.iter().map(|it| {
        it.to_string_lossy()
            .trim_end_matches(['.', ' '])
            .to_lowercase()
    });
    let path = Vec::from_iter(names).join("/");
    let covers = |pattern: &&str| match pattern.strip_suffix('*') {
        Some(start) => path.starts_with(start),
        None => Path::new(&path).starts_with(pattern),
    };
    if covers(&MEMORIES) && !is_seed {
        return Some("the agent's memories are its own; `once = true` gives it a first one");
    }
    RESERVED
        .iter()
        .find(|(patterns, _)| patterns.iter().any(covers))
        .map(|(_, why)| *why)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_users_own_paths_can_be_declared() {
        let is_taken = |key: &str, is_seed| {
            target_of(key).is_ok_and(|it| why_reserved(&it, is_seed).is_none())
        };
        for key in [
            "SOUL.md",
            "./scripts//a b.sh",
            "hooks/mine/handler.py",
            "authors.md",
            "cronies/x",
            "skills/DESCRIPTION.md",
        ] {
            assert!(is_taken(key, false), "{key}");
        }
        let refused = [
            "",
            ".",
            "../x",
            "a/../../x",
            "/etc/passwd",
            "~/x",
            "C:/x",
            "a\\..\\x",
            "a\nb",
            ".env",
            "./.ENV",
            ".env.",
            "auth.json",
            "config.yaml",
            "hermesctl/current.json",
            "hermesctl.toml",
            "pylock.hermesctl.toml",
            "hooks/hermesctl/handler.py",
            "cron/jobs.json",
            "state.db-wal",
            "profiles/work/.env",
        ];
        for key in refused {
            assert!(!is_taken(key, true), "{key}");
        }
        assert_eq!(
            [true, false].map(|it| is_taken("memories/USER.md", it)),
            [true, false]
        );
    }
}
