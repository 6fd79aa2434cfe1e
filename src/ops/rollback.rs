//! `rollback`: a person returns to an earlier generation.
//!
//! An apply that goes back by itself decides that in `apply/execute/decision.rs`, and a
//! probation in `supervisor/probation.rs` and `supervisor/stabiliser/`.

use anyhow::Result;

use crate::apply::{ApplyReport, Parts, Transaction, revert};
use crate::model::{GenerationId, after_change, problem};
use crate::profile::{ApplyRequest, Context};
use crate::state::{Generation, History, HoldTerms, State};

/// `digits` begin the generation's name. Without them it is the previous proven one.
pub fn roll_back(
    context: &Context,
    digits: Option<&str>,
    request: &ApplyRequest,
) -> Result<ApplyReport> {
    let profile = &context.profile;
    let state = &profile.state;
    let host = context.prepare_host()?;
    let transaction = Transaction::begin(context)?;
    let before = History::load(state)?;
    let left = Generation::current(state)?;
    let target = match digits {
        Some(digits) => named(&before, digits)?,
        None => previous(state, &before, &left)?,
    };
    let target = Generation::load(state, target)?;

    let why = HoldTerms {
        reason: "rolled back by request".into(),
        ..HoldTerms::default()
    };
    let report = revert(&transaction, &host, &Parts::All, &target, &why, request)?;
    if report.generation.id == target.id && target.id != left.id {
        History::update(state, |history| history.walk_back(&before, &target.id))
            .map_err(after_change)?;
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
