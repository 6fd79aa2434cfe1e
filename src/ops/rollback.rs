//! `rollback`: a person returns to an earlier generation.
//!
//! An apply that goes back by itself decides that in `apply/execute/decision.rs`, and a
//! probation in `supervisor/probation.rs` and `supervisor/stabiliser/`.

use anyhow::Result;

use super::parts::find_part;
use crate::apply::{ApplyReport, Parts, Transaction, revert};
use crate::model::{GenerationId, PartKey, after_change, problem};
use crate::profile::{ApplyRequest, Context};
use crate::state::{Generation, History, HoldTerms, Plugin, State};

/// `name` is that of one part, or the first digits of a generation's. With none, all goes back by one proven change.
pub fn roll_back(
    context: &Context,
    name: Option<&str>,
    request: &ApplyRequest,
) -> Result<ApplyReport> {
    let profile = &context.profile;
    let state = &profile.state;
    let host = context.prepare_host()?;
    let transaction = Transaction::begin(context)?;
    let before = History::load(state)?;
    let left = Generation::current(state)?;
    let (parts, target) = match name {
        None => (Parts::All, previous(state, &before, &left)?),
        Some(name) => match with_other_part(state, &before, &left, name) {
            Err(_) if name.chars().all(|c| c.is_ascii_hexdigit()) => {
                (Parts::All, named(&before, name)?)
            }
            found => found?,
        },
    };
    let target = Generation::load(state, target)?;

    let why = HoldTerms {
        reason: "rolled back by request".into(),
        ..HoldTerms::default()
    };
    let report = revert(&transaction, &host, &parts, &target, &why, request)?;
    if report.generation.id == target.id && target.id != left.id {
        History::update(state, |history| history.walk_back(&before, &target.id))
            .map_err(after_change)?;
    }
    if report.generation.id != left.id {
        let file = profile.show(&profile.file_path);
        context.report.say(&format!(
            "{file} is as you left it; `hermesctl apply` follows it again"
        ));
    }
    Ok(report)
}

/// A generation with the same parts is passed over if there is an earlier one. A newer hermesctl or
/// Hermes has replaced it, and no change of the user's.
fn previous<'a>(
    state: &State,
    history: &'a History,
    current: &Generation,
) -> Result<&'a GenerationId> {
    let earlier = history.earlier(&current.id);
    let is_the_same =
        |id: &GenerationId| Generation::load(state, id).is_ok_and(|it| current.has_same_parts(&it));
    let changed = earlier.iter().find(|id| !is_the_same(id));
    changed.or(earlier.first()).copied().ok_or_else(|| {
        problem(
            "there is no earlier proven generation",
            match current.content.hermes {
                Some(_) => "`hermesctl hermes unpin` returns to your own Hermes, and `hermesctl hermes pin VERSION` to another",
                None => "to take a plugin out, use `hermesctl remove PLUGIN`",
            },
        )
    })
}

/// The nearest generation that has the part otherwise than it is, and otherwise than it was rolled back from.
fn with_other_part<'a>(
    state: &State,
    history: &'a History,
    current: &Generation,
    name: &str,
) -> Result<(Parts, &'a GenerationId)> {
    let ids = history.earlier(&current.id).into_iter();
    let earlier: Vec<_> = ids
        .filter_map(|id| Some((id, Generation::load(state, id).ok()?)))
        .collect();
    let all = earlier.iter().map(|(_, it)| it).chain([current]);
    let part = find_part(
        name,
        all.flat_map(|it| it.origin.wanted.fingerprints().into_keys()),
    )?;
    let standing = |generation: &Generation| {
        let plugin = part
            .label()
            .and_then(|it| generation.content.plugins.get(it));
        let hermes = generation
            .content
            .hermes
            .as_ref()
            .filter(|_| part == PartKey::hermes());
        let fingerprint = generation.origin.wanted.fingerprints().remove(&part);
        (
            fingerprint,
            plugin.and_then(Plugin::wheel),
            hermes.map(|it| it.folder.clone()),
        )
    };
    let held = history
        .holds
        .iter()
        .filter(|it| it.part == part)
        .flat_map(|it| &it.generation);
    let mut unwanted = Vec::from_iter(
        held.flat_map(|id| Generation::load(state, id))
            .map(|it| standing(&it)),
    );
    unwanted.push(standing(current));
    match earlier
        .iter()
        .find(|(_, it)| !unwanted.contains(&standing(it)))
    {
        Some((id, _)) => Ok((Parts::Only([part].into()), id)),
        None => Err(problem(
            format!("no earlier version of {name} is kept"),
            match part.kind.as_str() {
                PartKey::HERMES => "`hermesctl hermes unpin` returns to your own Hermes".into(),
                _ => format!("`hermesctl disable {name}` turns it off"),
            },
        )),
    }
}

fn named<'a>(history: &'a History, digits: &str) -> Result<&'a GenerationId> {
    let matching: Vec<_> = history
        .proven
        .iter()
        .filter(|id| id.as_str().starts_with(digits))
        .collect();
    if let [only] = matching[..] {
        return Ok(only);
    }
    let kept: Vec<&str> = history.proven.iter().map(GenerationId::short).collect();
    let hint = if kept.is_empty() {
        "none is kept yet".into()
    } else {
        format!("choose one of: {}", kept.join(", "))
    };
    Err(problem(
        format!("`{digits}` does not name one proven generation that is kept"),
        hint,
    ))
}
