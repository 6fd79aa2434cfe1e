//! The comparison as a table: a report before, a report after, and the verdict.

use super::*;
use crate::health::samples::*;
use crate::model::{CallTiming, Calls, GenerationId, RunningCall};

const CHANGED: bool = true;
const UNCHANGED: bool = false;
const GO_BACK: bool = true;
const KEEP: bool = false;

#[test]
fn a_plugin_is_worse_only_where_the_change_has_cost_something_that_worked() {
    let left_out = || {
        failing(Finding {
            symptom: Symptom::LeftOut,
            ..Finding::certain(Tier::Loaded, "out", "wait")
        })
    };
    let cases = [
        ("a new one loads", None, loaded(&[]), CHANGED, KEEP),
        (
            "a new one does not load",
            None,
            failing_at(Tier::Loaded),
            CHANGED,
            GO_BACK,
        ),
        (
            "a new one is not live",
            None,
            failing_at(Tier::Live),
            CHANGED,
            KEEP,
        ),
        (
            "a new one lacks a key",
            None,
            withheld(tool(), Cause::MissingVariable),
            CHANGED,
            KEEP,
        ),
        (
            "it stops loading",
            Some(loaded(&[])),
            failing_at(Tier::Loaded),
            UNCHANGED,
            GO_BACK,
        ),
        (
            "it stops being live",
            Some(live(&[])),
            failing_at(Tier::Live),
            UNCHANGED,
            GO_BACK,
        ),
        (
            "it was not live before either",
            Some(failing_at(Tier::Live)),
            failing_at(Tier::Live),
            CHANGED,
            KEEP,
        ),
        (
            "it did not load before either",
            Some(failing_at(Tier::Loaded)),
            failing_at(Tier::Loaded),
            UNCHANGED,
            KEEP,
        ),
        (
            "an upgrade still does not load",
            Some(failing_at(Tier::Loaded)),
            failing_at(Tier::Loaded),
            CHANGED,
            GO_BACK,
        ),
        (
            "an upgrade is healthy at a lower tier",
            Some(live(&[])),
            upgraded(loaded(&[])),
            CHANGED,
            GO_BACK,
        ),
        (
            "the user drops its manifest",
            Some(live(&[])),
            loaded(&[]),
            CHANGED,
            KEEP,
        ),
        (
            "an upgrade drops its platform",
            Some(live(&[platform()])),
            upgraded(live(&[])),
            CHANGED,
            GO_BACK,
        ),
        (
            "its platform does not start",
            Some(live(&[platform()])),
            withheld(platform(), Cause::NotStarted),
            CHANGED,
            GO_BACK,
        ),
        (
            "the user turns its platform off",
            Some(live(&[platform()])),
            withheld(platform(), Cause::SwitchedOff),
            UNCHANGED,
            KEEP,
        ),
        (
            "an upgrade has other tools",
            Some(loaded(&[tool()])),
            upgraded(loaded(&[])),
            CHANGED,
            KEEP,
        ),
        (
            "an upgrade needs a key",
            Some(loaded(&[tool()])),
            upgraded(withheld(tool(), Cause::MissingVariable)),
            CHANGED,
            KEEP,
        ),
        (
            "another takes its tool",
            Some(loaded(&[tool()])),
            withheld(tool(), Cause::Taken),
            UNCHANGED,
            GO_BACK,
        ),
        (
            "a setting costs it a tool",
            Some(loaded(&[tool()])),
            loaded(&[]),
            UNCHANGED,
            GO_BACK,
        ),
        (
            "the user turns its tool off",
            Some(loaded(&[tool()])),
            withheld(tool(), Cause::SwitchedOff),
            UNCHANGED,
            KEEP,
        ),
        (
            "its tool cannot be asked about",
            Some(loaded(&[tool()])),
            withheld(tool(), Cause::Unknown),
            UNCHANGED,
            KEEP,
        ),
        (
            "its file cannot be read",
            Some(live(&[])),
            failing(Finding::unknown(Tier::Live, "denied")),
            CHANGED,
            KEEP,
        ),
        (
            "it is in quarantine",
            Some(live(&[])),
            left_out(),
            UNCHANGED,
            KEEP,
        ),
        (
            "an upgrade always raises",
            Some(called(0, 0)),
            called(3, 3),
            CHANGED,
            GO_BACK,
        ),
        (
            "a new one always raises",
            None,
            called(3, 3),
            CHANGED,
            GO_BACK,
        ),
        (
            "an upgrade has raised twice",
            Some(called(0, 0)),
            called(2, 2),
            CHANGED,
            KEEP,
        ),
        (
            "an upgrade has also worked",
            Some(called(0, 0)),
            called(9, 8),
            CHANGED,
            KEEP,
        ),
        (
            "it always raised before too",
            Some(called(3, 3)),
            called(3, 3),
            CHANGED,
            KEEP,
        ),
        (
            "it raises, and was never called before",
            Some(called(0, 0)),
            called(3, 3),
            UNCHANGED,
            KEEP,
        ),
        (
            "it raises, and worked before",
            Some(called(1, 0)),
            called(3, 3),
            UNCHANGED,
            KEEP,
        ),
    ];
    for (name, before, after, is_changed, goes_back) in cases {
        let found = regressions(
            &baseline(&report(before, vec![])),
            &report(Some(after), vec![]),
            &change(is_changed),
        );
        assert_eq!(!found.is_empty(), goes_back, "{name}: {found:?}");
    }
}

#[test]
fn calls_send_a_change_back_only_if_they_are_its_own_and_did_better_before() {
    let tool_calls = |count, errors| with_calls(&[calls(tool(), count, errors)]);
    let defect_in = |defect_turns| {
        with_calls(&[Calls {
            defect_turns,
            ..calls(tool(), 9, 9)
        }])
    };
    let hook_in_outage = with_calls(&[Calls {
        is_outage: true,
        ..calls(hook(), 9, 9)
    }]);
    let wrong_arguments_in = |argument_turns| {
        with_calls(&[Calls {
            argument_turns,
            ..calls(hook(), 9, 9)
        }])
    };
    let mut chat_with_bad_hook = called(3, 3);
    chat_with_bad_hook.status.provides = Some(Provides([hook(), platform()].into()));
    let worked = || Some(tool_calls(1, 0));
    let cases = [
        (
            "a tool raises for no known defect",
            worked(),
            tool_calls(9, 9),
            KEEP,
        ),
        (
            "a tool raises after it has worked",
            worked(),
            tool_calls(9, 3),
            KEEP,
        ),
        (
            "a hook meets wrong arguments in one turn",
            Some(called(1, 0)),
            wrong_arguments_in(1),
            KEEP,
        ),
        (
            "a hook raises on the arguments of three turns",
            Some(called(1, 0)),
            wrong_arguments_in(3),
            GO_BACK,
        ),
        ("a defect in two turns", worked(), defect_in(2), KEEP),
        ("a defect in three turns", worked(), defect_in(3), GO_BACK),
        (
            "the earlier tool was never asked",
            Some(tool_calls(0, 0)),
            defect_in(3),
            KEEP,
        ),
        (
            "the earlier tool had begun to raise",
            Some(tool_calls(9, 3)),
            defect_in(3),
            KEEP,
        ),
        ("a new plugin's tool has a defect", None, defect_in(3), KEEP),
        (
            "a hook's server is down",
            Some(called(1, 0)),
            hook_in_outage,
            KEEP,
        ),
        (
            "a new chat platform's hook raises",
            None,
            chat_with_bad_hook,
            KEEP,
        ),
        (
            "a new plugin's hook raises, and its tool works",
            None,
            with_calls(&[calls(hook(), 3, 3), calls(tool(), 1, 0)]),
            KEEP,
        ),
    ];
    for (name, before, after, goes_back) in cases {
        let before = baseline(&report(before, vec![]));
        let after = report(Some(after), vec![]);
        assert!(!after.is_ok(), "{name}: it is told in any case");
        let found = regressions(&before, &after, &change(CHANGED));
        assert_eq!(!found.is_empty(), goes_back, "{name}");
        assert_eq!(
            regressions(&before, &after, &change(UNCHANGED)),
            [],
            "{name}"
        );
    }
}

#[test]
fn a_bad_schema_is_a_loss_only_in_new_code() {
    let before = baseline(&report(Some(loaded(&[tool()])), vec![]));
    let bad = || withheld(tool(), Cause::BadSchema);
    for (after, is_changed, goes_back) in [
        (upgraded(bad()), CHANGED, GO_BACK),
        (bad(), CHANGED, KEEP),
        (bad(), UNCHANGED, KEEP),
    ] {
        let found = regressions(&before, &report(Some(after), vec![]), &change(is_changed));
        assert_eq!(!found.is_empty(), goes_back, "{found:?}");
    }
}

#[test]
fn a_lack_that_may_be_old_is_no_reason_to_go_back() {
    let lacking = |mut plugin: PluginHealth| {
        plugin.fail(Finding {
            symptom: Symptom::Lacks,
            ..Finding::certain(Tier::Live, "it cannot import `a`", "add it")
        });
        plugin
    };
    let backend = Item {
        kind: ItemKind::Provider,
        name: "tts:voice".into(),
    };
    let unavailable = || withheld(backend.clone(), Cause::Check);
    let cases = [
        (tool(), lacking(loaded(&[tool()])), CHANGED, GO_BACK),
        (tool(), lacking(loaded(&[tool()])), UNCHANGED, KEEP),
        (tool(), lacking(loaded(&[])), UNCHANGED, GO_BACK),
        (backend.clone(), lacking(unavailable()), UNCHANGED, KEEP),
        (backend.clone(), upgraded(unavailable()), UNCHANGED, GO_BACK),
    ];
    for (item, after, is_changed, goes_back) in cases {
        let before = baseline(&report(Some(loaded(&[item])), vec![]));
        let found = regressions(&before, &report(Some(after), vec![]), &change(is_changed));
        assert_eq!(!found.is_empty(), goes_back, "{found:?}");
    }
}

#[test]
fn a_hang_sends_a_change_back_only_if_it_is_a_hooks_own_and_is_new() {
    let stuck = |item, quick_calls, call| {
        timed(
            item,
            CallTiming {
                running: vec![call],
                quick_calls,
                ..CallTiming::default()
            },
        )
    };
    let hook_hangs = |returned| with_calls(&[stuck(hook(), returned, running(60))]);
    let outside = RunningCall {
        waits_outside: true,
        ..running(600)
    };
    let slow = CallTiming {
        slow_calls: 3,
        slow_in_a_row: 3,
        recent_seconds: 25.0,
        ..CallTiming::default()
    };
    let worked = || Some(called(1, 0));
    let cases = [
        ("it hangs", worked(), hook_hangs(0), GO_BACK),
        (
            "it hangs at its second call",
            worked(),
            hook_hangs(1),
            GO_BACK,
        ),
        ("it hung before", Some(hook_hangs(0)), hook_hangs(0), KEEP),
        (
            "it is too soon to say",
            worked(),
            with_calls(&[stuck(hook(), 0, running(40))]),
            KEEP,
        ),
        (
            "its server does not answer",
            worked(),
            with_calls(&[stuck(hook(), 0, outside)]),
            KEEP,
        ),
        (
            "a tool hangs",
            worked(),
            with_calls(&[stuck(tool(), 0, running(600))]),
            KEEP,
        ),
        (
            "it is only slow",
            worked(),
            with_calls(&[timed(hook(), slow)]),
            KEEP,
        ),
        (
            "a new plugin lets no turn end",
            None,
            with_calls(&[stuck(hook(), 0, running(60)), calls(tool(), 1, 0)]),
            GO_BACK,
        ),
        ("a new plugin's hook has worked", None, hook_hangs(1), KEEP),
    ];
    for (name, before, after, goes_back) in cases {
        let before = baseline(&report(before, vec![]));
        let after = report(Some(after), vec![]);
        assert!(!after.is_ok(), "{name}: it is told in any case");
        assert_eq!(
            !regressions(&before, &after, &change(CHANGED)).is_empty(),
            goes_back,
            "{name}"
        );
        assert_eq!(
            regressions(&before, &after, &change(UNCHANGED)),
            [],
            "{name}"
        );
    }
}

#[test]
fn a_call_that_returned_is_remembered_for_as_long_as_the_code_is_the_same() {
    let id = GenerationId::of(&"before");
    let idle = || with_calls(&[calls(tool(), 0, 0)]);
    let updated = |stored: &Baseline, id: &GenerationId, plugin| {
        Baseline::updated(Some(stored), id, &report(Some(plugin), vec![]))
    };
    let has_returned = |it: &Baseline| it.plugins["notes"].returned.contains(&tool());
    let proven = baseline(&report(Some(idle()), vec![]));
    let used = updated(&proven, &id, with_calls(&[calls(tool(), 1, 0)]));
    let next = GenerationId::of(&"next");
    assert!(has_returned(&used) && has_returned(&updated(&used, &id, idle())));
    assert!(has_returned(&updated(&used, &next, idle())));
    assert!(!has_returned(&updated(&used, &next, upgraded(idle()))));
}

#[test]
fn the_agent_is_worse_where_a_part_that_worked_fails_and_unproven_where_it_is_unknown() {
    use ComponentState::*;
    let cases = [
        (model(Working), model(Working), KEEP, false),
        (model(Working), model(Failing), GO_BACK, false),
        (model(Working), model(Unknown), KEEP, true),
        (model(Working), vec![], KEEP, false),
        (model(Failing), model(Failing), KEEP, false),
        (model(Failing), model(Unknown), KEEP, false),
        (vec![], model(Failing), KEEP, false),
    ];
    for (before, after, goes_back, is_unproven) in cases {
        let name = format!("{before:?} to {after:?}");
        let before = baseline(&report(None, before));
        let after = report(None, after);
        assert_eq!(
            !regressions(&before, &after, &ChangeScope::default()).is_empty(),
            goes_back,
            "{name}"
        );
        assert_eq!(unproven(&before, &after).is_some(), is_unproven, "{name}");
    }
}

#[test]
fn what_hermes_or_the_user_has_done_is_not_held_against_the_change() {
    let before = baseline(&report(
        Some(loaded(&[tool()])),
        model(ComponentState::Working),
    ));
    let excused = ChangeScope {
        excused: ["notes".into()].into(),
        ..ChangeScope::default()
    };
    assert_eq!(
        regressions(
            &before,
            &report(Some(failing_at(Tier::Loaded)), vec![]),
            &excused
        ),
        []
    );
    let returning = ChangeScope {
        only_faults: true,
        ..ChangeScope::default()
    };
    assert_eq!(
        regressions(
            &before,
            &report(Some(loaded(&[])), model(ComponentState::Failing)),
            &returning
        ),
        []
    );
    assert_eq!(
        regressions(
            &before,
            &report(Some(failing_at(Tier::Loaded)), vec![]),
            &returning
        )
        .len(),
        1
    );
}

#[test]
fn differences_name_what_was_gained_and_lost() {
    let only = |item: Item| Provides([item].into());
    let before = baseline(&report(Some(loaded(&[tool()])), vec![]));
    let after = report(Some(loaded(&[platform()])), vec![]);
    let expected = Difference {
        plugin: "notes".into(),
        gained: only(platform()),
        lost: only(tool()),
    };
    assert_eq!(differences(&before, &after, &change(CHANGED)), [expected]);
    assert_eq!(
        differences(&before, &report(None, vec![]), &ChangeScope::default())[0].lost,
        only(tool())
    );
    assert_eq!(
        differences(&Baseline::default(), &after, &change(UNCHANGED)),
        [],
        "it is not known what it had"
    );
}

#[test]
fn a_failure_never_becomes_the_stored_baseline() {
    let id = GenerationId::of(&"before");
    let good = baseline(&report(
        Some(live(&[tool()])),
        model(ComponentState::Working),
    ));
    let bad = report(
        Some(failing_at(Tier::Loaded)),
        model(ComponentState::Failing),
    );
    assert_eq!(Baseline::updated(Some(&good), &id, &bad), good);
    assert_eq!(
        Baseline::updated(Some(&good), &GenerationId::of(&"next"), &bad).agent,
        good.agent
    );
    assert!(
        Baseline::updated(Some(&good), &id, &report(None, vec![]))
            .agent
            .is_empty(),
        "it is no longer configured"
    );
}

#[test]
fn a_part_of_another_kind_is_worse_only_if_it_was_not_failing_before() {
    let subject = crate::health::Subject::Part(crate::model::PartKey::new("files", "SOUL.md"));
    let well = report(None, vec![]);
    let failing = Health {
        parts: vec![Finding {
            subject,
            ..Finding::without_hint("gone")
        }],
        ..well.clone()
    };
    assert!(!failing.is_ok());
    for (before, count) in [(&well, 1), (&failing, 0)] {
        assert_eq!(
            regressions(&baseline(before), &failing, &ChangeScope::default()).len(),
            count
        );
    }
}
