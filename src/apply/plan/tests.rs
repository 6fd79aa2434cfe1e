//! The planner as tables: what is wanted and what is observed go in, and the plan comes out.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde_json::json;

use super::gateway::{self, GatewayAction};
use super::{Plan, make_plan};
use crate::apply::desired::{Desired, Goal};
use crate::apply::found::FoundFile;
use crate::apply::found_home::FoundHome;
use crate::apply::journal::{Edit, Snapshot, Step};
use crate::apply::observe::Observed;
use crate::edit::{Document, Format, versioned};
use crate::health::{Health, samples};
use crate::hermes::{CONFIG_FILE, Entry, GENERATED, Home, Host, Kind};
use crate::model::{GatewayState, Manager, Service, Tier};
use crate::os::{ProcessId, files};
use crate::profile::{ApplyRequest, Mode, RestartPolicy};
use crate::service::Ownership;
use crate::state::{
    Content, Generation, IfTaken, Managed, Origin, Placed, Placement, Plugin, State, Vault,
};

const CONFIG: &str = "# Mine\nmodel: x\n";
const LOADER: &str = "plugins/notes/__init__.py";

/// The inputs of one plan. It starts as a person's upgrade of `notes`, under a gateway of ours.
struct Case {
    desired: Desired,
    observed: Observed,
    request: ApplyRequest,
}

/// One row of a table changes the case in this way.
type Change = fn(&mut Case);

fn home() -> Home {
    Home::named(Path::new("/home"), "default")
}

fn generation(version: &str) -> Generation {
    let entry = Entry::new("notes".into(), Kind::General, Default::default());
    let managed = Managed {
        format: Format::Yaml,
        claims: entry.switches("notes"),
        mode: None,
        set_once: BTreeSet::new(),
    };
    let loader = Placement {
        placed: Placed::Text(GENERATED.into()),
        if_taken: IfTaken::Conflict,
    };
    let plugin = Plugin {
        version: version.into(),
        entries: [("notes".into(), entry)].into(),
        ..Plugin::default()
    };
    let content = Content {
        plugins: [("notes".into(), plugin)].into(),
        documents: [(CONFIG_FILE.into(), managed)].into(),
        files: [(LOADER.into(), loader)].into(),
        ..Content::default()
    };
    Generation::new(content, Origin::default())
}

impl Case {
    /// A first install into a home with a config of its own.
    fn first_install() -> Self {
        let state = State::of(&home());
        let plain = [state.pointer(), state.ledger()]
            .map(|path| (home().relative(&path), Snapshot::default()));
        let observed = Observed {
            at: Timestamp::UNIX_EPOCH,
            current: Generation::empty().into(),
            health: Health {
                gateway: Some(ProcessId::current()),
                ..samples::report(None, Vec::new())
            },
            owner: Some(Ownership::Ours),
            enabled_service: None,
            server: None,
            can_reload: false,
            is_inside_gateway: false,
            is_stopped_on_purpose: false,
            needs_site: false,
            needs_code: false,
            outdated_link: None,
            is_staged: false,
            is_unfinished: false,
            base: Generation::empty().into(),
            is_inherited: false,
            was_rejected: false,
            found: FoundHome {
                files: [(LOADER.into(), FoundFile::Nothing)].into(),
                plain: plain.into(),
                ..FoundHome::default()
            },
        };
        let desired = Desired::stored(
            Host::absent(),
            generation("1.0"),
            Vault::default(),
            Goal::FollowFile,
        );
        let mut case = Self {
            desired,
            observed,
            request: ApplyRequest {
                resets_drift: true,
                ..ApplyRequest::new("apply")
            },
        };
        case.set_config(CONFIG);
        case
    }

    /// The same home once that plan has run, with nothing more wanted.
    fn installed() -> Self {
        let mut case = Self::first_install();
        case.take_up_plan();
        case.observed.current = generation("1.0").into();
        case.observed.base = generation("1.0").into();
        case
    }

    fn take_up_plan(&mut self) {
        for step in self.plan().steps {
            match step {
                Step::Edit(edit) if edit.path == Path::new(CONFIG_FILE) => {
                    self.set_config(&edit.after.text.unwrap())
                }
                Step::Edit(edit) if edit.path.ends_with("ledger.json") => {
                    self.observed.found.ledger =
                        versioned::parse(edit.after.text.unwrap().as_bytes(), &edit.path).unwrap();
                }
                Step::Place { path, after, .. } => {
                    self.observed
                        .found
                        .files
                        .insert(path, FoundFile::File(after.unwrap()));
                }
                _ => {}
            }
        }
    }

    fn set_config(&mut self, text: &str) {
        let document = Document::parse(Format::Yaml, Some(text.into())).unwrap();
        self.observed
            .found
            .documents
            .insert(CONFIG_FILE.into(), (document, Some(0o644)));
    }

    fn upgrade(&mut self) {
        self.desired.generation = generation("2.0");
    }

    fn stop_gateway(&mut self) {
        self.observed.health.gateway = None;
        self.observed.owner = None;
        self.observed.is_stopped_on_purpose = true;
    }

    fn run_gateway_by_hand(&mut self) {
        self.observed.owner = Some(Ownership::Manual { displaced: false });
    }

    fn plan(&self) -> Plan {
        make_plan(
            &home(),
            &self.desired,
            &self.observed,
            &self.request,
            &self.request.consent,
        )
        .unwrap()
    }
}

fn plan_after(change: Change) -> Plan {
    let mut case = Case::installed();
    change(&mut case);
    case.plan()
}

fn file_names(plan: &Plan) -> Vec<String> {
    plan.steps
        .iter()
        .filter_map(Step::path)
        .map(files::name_of)
        .collect()
}

fn config_after(plan: &Plan) -> Option<String> {
    Edit::of(&plan.steps, CONFIG_FILE)?.after.text.clone()
}

#[test]
fn the_pointer_comes_before_the_loader_and_the_loader_before_its_switch() {
    let plan = Case::first_install().plan();
    assert_eq!(
        file_names(&plan),
        ["current.json", "__init__.py", "config.yaml", "ledger.json"]
    );
    let config = config_after(&plan).unwrap();
    assert!(config.starts_with(CONFIG));
    assert_eq!(
        Document::parse(Format::Yaml, Some(config)).unwrap().tree["plugins"]["enabled"],
        json!(["notes"])
    );
}

#[test]
fn taking_everything_out_gives_the_config_back_byte_for_byte() {
    let plan = plan_after(|case| case.desired.generation = Generation::empty());
    assert_eq!(config_after(&plan).as_deref(), Some(CONFIG));
}

#[test]
fn the_gateway_restarts_only_for_a_reason() {
    let restart = |why: &str| GatewayAction::Restart(why.into());
    let table: [(Change, GatewayAction); 8] = [
        (|_| {}, GatewayAction::Keep),
        (Case::upgrade, restart("its plugins or settings change")),
        (Case::stop_gateway, GatewayAction::Start),
        (
            |case| case.observed.health.state = GatewayState::Stale,
            restart("it is frozen"),
        ),
        (
            |case| case.observed.needs_site = true,
            restart("files of a plugin are being restored"),
        ),
        (
            |case| case.set_config(CONFIG),
            restart("a managed value is being restored"),
        ),
        (
            |case| case.observed.health.mismatch = Some("why".into()),
            restart("why"),
        ),
        (
            |case| case.desired.goal = Goal::Run(RestartPolicy::Always),
            restart("asked to"),
        ),
    ];
    for (row, (change, expected)) in table.into_iter().enumerate() {
        let plan = plan_after(change);
        assert_eq!(
            (plan.is_idle, plan.gateway),
            (row == 0, expected),
            "row {row}"
        );
    }
}

#[test]
fn an_automatic_apply_stages_where_the_gateway_is_not_ours_to_start() {
    let table: [(Change, Mode); 3] = [
        (|_| {}, Mode::Prove),
        (Case::stop_gateway, Mode::Stage),
        (Case::run_gateway_by_hand, Mode::Stage),
    ];
    for (row, (change, expected)) in table.into_iter().enumerate() {
        let mut case = Case::installed();
        case.upgrade();
        change(&mut case);
        assert_eq!(case.plan().mode, Mode::Prove, "row {row}");
        case.request = ApplyRequest::automatic("auto-apply");
        assert_eq!(case.plan().mode, expected, "row {row}");
    }
}

#[test]
fn only_a_person_turns_a_plugin_on_again() {
    let mut case = Case::installed();
    case.set_config(CONFIG);
    assert!(config_after(&case.plan()).unwrap().contains("notes"));
    case.request = ApplyRequest::automatic("auto-apply");
    let plan = case.plan();
    assert!(plan.steps.is_empty() && !plan.turned_off.is_empty());
}

#[test]
fn a_gateway_that_is_run_by_hand_is_replaced_only_with_consent() {
    // Each row ends with whether the plan is blocked, and whether it replaces the gateway.
    let table: [(Change, [bool; 2]); 5] = [
        (|_| {}, [true, false]),
        (|case| case.request.consent.takeover = true, [false, true]),
        (
            |case| case.request.consent.manual_gateway = true,
            [false, true],
        ),
        (|case| case.request.mode = Mode::Stage, [false, false]),
        (
            |case| case.desired.generation = generation("1.0"),
            [false, false],
        ),
    ];
    for (row, (change, expected)) in table.into_iter().enumerate() {
        let mut case = Case::installed();
        case.upgrade();
        case.run_gateway_by_hand();
        change(&mut case);
        let plan = case.plan();
        assert_eq!(
            [plan.blocked_by.is_some(), plan.replaces_gateway],
            expected,
            "row {row}"
        );
    }
}

#[test]
fn takeover_turns_another_service_off_as_a_step_of_the_plan() {
    let mut case = Case::installed();
    let service = Service {
        manager: Manager::SystemdUser,
        name: "hermes-gateway.service".into(),
    };
    case.observed.owner = Some(Ownership::Service(service));
    assert!(case.plan().is_idle);
    case.request.consent.takeover = true;
    let plan = case.plan();
    assert!(matches!(plan.steps[..], [Step::Disown { .. }]) && plan.replaces_gateway);
}

#[test]
fn another_copy_is_moved_aside_first_and_needs_consent() {
    let table: [(Change, bool); 3] = [
        (|_| {}, false),
        (|case| case.request.consent.takeover = true, true),
        (
            |case| case.request.consent.copies_of = vec!["notes".into()],
            true,
        ),
    ];
    for (row, (change, is_allowed)) in table.into_iter().enumerate() {
        let mut case = Case::first_install();
        case.observed.found.files.insert(
            PathBuf::from(LOADER),
            FoundFile::File(Placed::Text("theirs".into())),
        );
        change(&mut case);
        let plan = case.plan();
        assert!(
            matches!(&plan.steps[0], Step::Move { from, .. } if from == Path::new("plugins/notes")),
            "row {row}"
        );
        let allowed = Vec::from_iter(plan.conflicts.iter().map(|it| it.is_allowed));
        assert_eq!(allowed, [is_allowed], "row {row}");
    }
}

#[test]
fn a_file_that_ours_replaces_is_moved_aside_whole_and_returns() {
    for found in [
        FoundFile::Other,
        FoundFile::File(Placed::Text("mine".into())),
    ] {
        let mut case = Case::installed();
        let files = &mut case.desired.generation.content.files;
        let mut placement = files[Path::new(LOADER)].clone();
        placement.if_taken = IfTaken::Replace;
        files.insert("note".into(), placement);
        case.observed.found.files.insert("note".into(), found);
        assert!(matches!(&case.plan().steps[0], Step::Move { from, .. } if from == "note"));
        case.take_up_plan();
        assert!(!case.plan().has_writes);
        case.desired.generation = generation("1.0");
        let is_return = |it: &Step| matches!(it, Step::Move { to, .. } if to == "note");
        assert!(case.plan().steps.iter().any(is_return));
    }
}

#[test]
fn a_command_inside_the_gateway_hands_its_restart_over() {
    let mut case = Case::installed();
    case.observed.is_inside_gateway = true;
    assert!(!case.plan().hands_over);
    case.upgrade();
    assert!(case.plan().hands_over);
}

#[test]
fn a_gateway_that_lacks_a_staged_plugin_gets_a_restart_before_the_proof() {
    let not_loaded = || samples::failing_at(Tier::Loaded);
    for (plugin, is_staged, restarts) in [
        (not_loaded(), true, true),
        (not_loaded(), false, false),
        (samples::loaded(&[]), true, false),
    ] {
        let mut observed = Case::installed().observed;
        observed.health.plugins = [("notes".into(), plugin)].into();
        observed.is_staged = is_staged;
        let action = gateway::action_for_running(&observed, RestartPolicy::OnMismatch);
        assert_eq!(action.starts_a_process(), restarts, "{action:?}");
    }
}
