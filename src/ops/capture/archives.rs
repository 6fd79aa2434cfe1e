//! Captures the skills, the soul, and the other files that a person or the agent has written.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::json;

use super::draft::Draft;
use super::lived::Lived;
use crate::edit::text;
use crate::health::{Scan, ScanVerdict};
use crate::hermes::{CONFIG_FILE, ENV_FILE};
use crate::kinds::{SKILL_FILE, ensure_may_write};
use crate::model::{PartKey, Sha256, explain};
use crate::os::files;
use crate::package::{Archive, ArchivedFile};
use crate::state::PlacedArchive;

const SOUL: &str = "SOUL.md";
/// What Hermes reads from a home, apart from its settings, skills and plugins. A `*` is each thing in a folder.
const USUAL: [&str; 9] = [
    SOUL,
    "AGENTS.md",
    "BOOT.md",
    "scripts",
    "agent-hooks",
    "hooks/*",
    "skins",
    "skill-bundles",
    "dashboard-themes",
];

pub fn capture(lived: &Lived, draft: &mut Draft) -> Result<()> {
    let mut skills = Vec::new();
    let mut taken = declared_paths(lived)?;
    for (part, placed) in lived
        .current
        .content
        .archives
        .iter()
        .filter(|(_, it)| !it.is_seed)
    {
        if taken.values().any(|it| it == part) && draft.wants(part) {
            skills.extend(capture_edit(lived, part, placed, draft)?);
        }
        taken.insert(placed.path.clone(), part.clone());
    }
    for (part, path) in new_skills(lived, &taken)
        .into_iter()
        .chain(new_files(lived)?)
    {
        let overlaps = |other: &PathBuf| other.starts_with(&path) || path.starts_with(other);
        if taken.keys().any(overlaps) || !draft.wants(&part) {
            continue;
        }
        if let Some(archive) = read(lived, &part, &path, draft) {
            let is_declared = declare(lived, &part, &path, &archive, draft)?;
            taken.insert(path, part.clone());
            skills.extend(is_declared.then_some((part, archive)));
        }
    }
    skills.retain(|(part, _)| part.kind == PartKey::SKILLS);
    consent_to_scan(lived, skills, draft)
}

/// The path in the home of each skill and each entry under `[files]`, whether or not it is applied.
fn declared_paths(lived: &Lived) -> Result<BTreeMap<PathBuf, PartKey>> {
    let mut paths = BTreeMap::new();
    for (label, keys) in lived.file.table::<toml::Table>(PartKey::SKILLS)? {
        let category = keys
            .get("category")
            .and_then(toml::Value::as_str)
            .unwrap_or_default();
        paths.insert(
            Path::new(PartKey::SKILLS).join(category).join(&label),
            PartKey::new(PartKey::SKILLS, &label),
        );
    }
    for name in lived.file.table::<toml::Table>(PartKey::FILES)?.keys() {
        paths.insert(
            name.trim_start_matches("./").into(),
            PartKey::new(PartKey::FILES, name),
        );
    }
    Ok(paths)
}

/// `None`, with a note, for files that must not or cannot be copied.
pub fn read(lived: &Lived, part: &PartKey, path: &Path, draft: &mut Draft) -> Option<Archive> {
    let (mut archive, mut private) =
        match Archive::read(&lived.context.profile.home.dir.join(path), None) {
            Ok(read) => read,
            Err(error) => {
                draft.note(format!("{part} is left out: {}", explain(&error).0));
                return None;
            }
        };
    let top = lived.context.profile.home.dir.join(path);
    let is_secret = |name: &String, file: &mut ArchivedFile| {
        let path = Archive::path_of(&top, name);
        let leads_to_private = !name.is_empty()
            && path.is_symlink()
            && files::mode_at(&path).is_some_and(|it| it & 0o077 == 0);
        leads_to_private || draft.has_secret(&file.bytes)
    };
    private.extend(archive.0.extract_if(.., is_secret).map(|(name, _)| name));
    private.extend(top.join(ENV_FILE).exists().then(|| ENV_FILE.to_owned()));
    if private.iter().any(|it| {
        it.is_empty() || it == SKILL_FILE || it.ends_with(".py") && part.label().is_some()
    }) {
        draft.note(format!(
            "{part} is left out, since it seems to have a secret in it; have it read a variable"
        ));
        return None;
    }
    if !private.is_empty() {
        draft.note(format!(
            "these files of {part} look like secrets, and are left out: {}",
            private.join(", ")
        ));
    }
    Some(archive).filter(|it| !it.0.is_empty())
}

/// Gives the files if they have changed.
fn capture_edit(
    lived: &Lived,
    part: &PartKey,
    placed: &PlacedArchive,
    draft: &mut Draft,
) -> Result<Option<(PartKey, Archive)>> {
    let profile = &lived.context.profile;
    let keys = &lived.file.layers.merged()[&part.kind][part.name.as_str()];
    let main_file = Archive::path_of(
        &placed.path,
        if part.kind == PartKey::SKILLS {
            SKILL_FILE
        } else {
            ""
        },
    );
    if keys.get("enabled").and_then(toml::Value::as_bool) == Some(false) {
        return Ok(None);
    }
    if files::is_missing(&profile.home.dir.join(main_file)) {
        return draft.remove(part).map(|()| None);
    }
    let Some(archive) =
        read(lived, part, &placed.path, draft).filter(|it| it.hash() != placed.sha256)
    else {
        return Ok(None);
    };
    let source = keys
        .get("path")
        .and_then(toml::Value::as_str)
        .map(|it| lived.file.resolve(&profile.env, it));
    let text = keys.get("text").and_then(toml::Value::as_str);
    let declared = match (&source, text) {
        (Some(path), _) if path.exists() => Some(Archive::read(path, None)?.0),
        (_, Some(text)) => Some(Archive::of_file(text.into(), text.starts_with("#!"))),
        _ => None,
    };
    let hash: Sha256 = declared.as_ref().map_or(placed.sha256, Archive::hash);
    if hash == archive.hash() {
        return Ok(None);
    }
    if hash != placed.sha256
        || lived
            .ledger
            .archives
            .get(&placed.path)
            .is_some_and(|it| it.has_diverged)
    {
        draft.note_conflict(part);
        return Ok(None);
    }
    // An included file's sources may be a whole team's.
    let is_own = lived.file.origins([part].into_iter()).is_empty();
    let new_text = archive
        .0
        .get("")
        .and_then(|it| std::str::from_utf8(&it.bytes).ok());
    match (source.zip(declared), text.and(new_text)) {
        (Some((path, before)), _) if is_own => draft.put_source(path, before, archive.clone()),
        (_, Some(text)) => draft.set(&[&part.kind, &part.name, "text"], Some(&json!(text)))?,
        _ => {
            if !is_own || keys.get("git").is_some() {
                draft.note(format!(
                    "{part} becomes a copy of your own, and no longer follows its source"
                ));
            }
            for key in ["git", "rev", "subdirectory", "text"] {
                draft.set(&[&part.kind, &part.name, key], None)?;
            }
            copy_to_sources(part, &archive, draft)?;
        }
    }
    draft.parts.push(part.clone());
    Ok(Some((part.clone(), archive)))
}

pub fn copy_to_sources(part: &PartKey, archive: &Archive, draft: &mut Draft) -> Result<()> {
    let source = draft.free_source(&format!("{}/{}", part.kind, part.name));
    draft.set(
        &[&part.kind, &part.name, "path"],
        Some(&json!(draft.name_of(&source))),
    )?;
    draft.put_source(source, Archive::default(), archive.clone());
    Ok(())
}

/// What a link leads to is its source, and the link stays. False if it is declared only as a link.
fn declare(
    lived: &Lived,
    part: &PartKey,
    path: &Path,
    archive: &Archive,
    draft: &mut Draft,
) -> Result<bool> {
    let home = &lived.context.profile.home.dir;
    let real = dunce::canonicalize(home.join(path))?;
    if !real.starts_with(dunce::canonicalize(home)?) {
        let target = draft.name_of(&real);
        let is_elsewhere = target.starts_with('~') || Path::new(&target).is_absolute();
        if is_elsewhere && real.is_dir() && home.join(path).is_symlink() {
            // Another machine may lack that checkout, and can do without it.
            let link = as_file(path);
            draft.set(&[&link.kind, &link.name, "link"], Some(&json!(target)))?;
            draft.parts.push(link);
            return Ok(false);
        }
        if is_elsewhere {
            draft.note(format!(
                "{part} stays in {target}, which another machine has to have too"
            ));
        }
        draft.set(&[&part.kind, &part.name, "path"], Some(&json!(target)))?;
    } else {
        copy_to_sources(part, archive, draft)?;
    }
    let category = path
        .parent()
        .and_then(|it| it.strip_prefix(PartKey::SKILLS).ok());
    if let Some(category) =
        category.filter(|it| part.kind == PartKey::SKILLS && !it.as_os_str().is_empty())
    {
        draft.set(
            &[&part.kind, &part.name, "category"],
            Some(&json!(category.to_string_lossy().replace('\\', "/"))),
        )?;
    }
    draft.parts.push(part.clone());
    Ok(true)
}

/// The skills that are not just as Hermes ships them, with the descriptions of the categories that are all the user's.
fn new_skills(lived: &Lived, taken: &BTreeMap<PathBuf, PartKey>) -> Vec<(PartKey, PathBuf)> {
    let all = &lived.shipped.skills;
    let mut labels: BTreeSet<PartKey> = taken.values().cloned().collect();
    let mut found = Vec::new();
    for folder in all
        .iter()
        .filter(|(_, is_shipped)| !**is_shipped)
        .map(|(folder, _)| Path::new(folder))
    {
        let path = Path::new(PartKey::SKILLS).join(folder);
        let part = PartKey::new(PartKey::SKILLS, &files::name_of(folder));
        let is_plain = folder
            .iter()
            .all(|it| !it.as_encoded_bytes().starts_with(b"."));
        if is_plain && !taken.contains_key(&path) {
            // Two folders of one name cannot both be under [skills].
            let part = if labels.insert(part.clone()) {
                part
            } else {
                as_file(&path)
            };
            found.push((part, path));
        }
        for category in folder
            .ancestors()
            .skip(1)
            .filter(|it| !it.as_os_str().is_empty())
        {
            let description = Path::new(PartKey::SKILLS)
                .join(category)
                .join("DESCRIPTION.md");
            let is_users = !all
                .iter()
                .any(|(other, is_shipped)| *is_shipped && Path::new(other).starts_with(category));
            if is_users && lived.context.profile.home.dir.join(&description).exists() {
                found.push((as_file(&description), description));
            }
        }
    }
    found
}

fn as_file(path: &Path) -> PartKey {
    PartKey::new(PartKey::FILES, &path.to_string_lossy().replace('\\', "/"))
}

/// Those in the usual places, and those that `config.yaml` names, such as the scripts of shell hooks.
fn new_files(lived: &Lived) -> Result<Vec<(PartKey, PathBuf)>> {
    let profile = &lived.context.profile;
    let home = &profile.home;
    let mut paths: Vec<PathBuf> = USUAL
        .iter()
        .flat_map(|it| files::expand(&home.dir.join(it)))
        .filter(|it| it.exists())
        .collect();
    let config = text::read(&home.dir.join(CONFIG_FILE))?.unwrap_or_default();
    let config: String = config
        .lines()
        .filter(|it| !it.trim_start().starts_with('#'))
        .map(|it| format!("{it}\n"))
        .collect();
    for start in [
        home.dir.display().to_string(),
        profile.env.show(&home.dir),
        "${HERMES_HOME}".into(),
    ] {
        let rests = config
            .split(&format!("{start}/"))
            .skip(1)
            .map(str::to_owned)
            .collect::<Vec<_>>();
        let names = rests
            .iter()
            .filter_map(|it| it.split([' ', '\r', '\n', '"', '\'', ',', ']', '}']).next());
        let is_script = |it: &PathBuf| {
            it.is_file()
                && it.extension().is_some_and(|it| {
                    ["sh", "py", "js", "md", "txt"]
                        .iter()
                        .any(|known| it == *known)
                })
        };
        paths.extend(names.map(|it| home.dir.join(it)).filter(is_script));
    }
    let is_default_soul = |it: &Path| {
        it == Path::new(SOUL)
            && std::fs::read_to_string(home.dir.join(SOUL))
                .is_ok_and(|it| it.trim() == lived.shipped.soul.trim())
    };
    let own = paths
        .iter()
        .map(|it| home.relative(it))
        .filter(|it| !is_default_soul(it) && ensure_may_write(home, it, false).is_ok());
    Ok(own.map(|path| (as_file(&path), path)).collect())
}

/// The agent has these skills already. Without the line, another machine would refuse them.
fn consent_to_scan(
    lived: &Lived,
    skills: Vec<(PartKey, Archive)>,
    draft: &mut Draft,
) -> Result<()> {
    let (parts, archives): (Vec<_>, Vec<_>) = skills.into_iter().unzip();
    if parts.is_empty() {
        return Ok(());
    }
    let scans = Scan::of_skills(&lived.context.profile.env, lived.host, &archives)?;
    for (part, scan) in parts
        .iter()
        .zip(scans)
        .filter(|(_, it)| it.verdict == ScanVerdict::Dangerous)
    {
        draft.set(
            &[&part.kind, &part.name, "allow-dangerous"],
            Some(&true.into()),
        )?;
        draft.note(format!(
            "{}\nIts table says `allow-dangerous`, since the agent has it already.",
            scan.describe(&part.to_string().into())
        ));
    }
    Ok(())
}
