//! Runs of many sessions. Arm b takes twice as long as a.

use serde_json::json;

use super::nodes::cluster;
use super::*;
use crate::redact::{self, Programs};
use crate::store::{Folder, Hindrance, TakenSession};

const REPLAY: &str = "kind = 'replay'\ntraces = ['trace.json']\ncompare = 'each'\n";

impl Study {
    /// With so many sessions in the folder `logs`, of which each sleeps for a second or two.
    fn of_sessions(count: usize) -> Self {
        let study = Self::new(REPLAY);
        std::fs::create_dir(study.0.path().join("logs")).unwrap();
        for number in 0..count {
            study.add_session(&format!("secret-{number}"), &format!("sleep {}", 1 + number % 2));
        }
        study
    }

    /// The agent allowed the command 6 s, and it succeeded.
    fn add_session(&self, name: &str, command: &str) {
        let steps = json!([{"kind": "command", "command": command, "exit_code": 0}]);
        let trace = json!({"format": 3, "timeout": 6, "steps": steps});
        self.write(&format!("logs/{name}.json"), &trace.to_string());
    }

    fn overrides(&self, sample: Option<usize>) -> Overrides {
        Overrides { trace: vec![self.0.path().join("logs")], sample, ..Overrides::default() }
    }

    fn take_sessions(&self, backend: FakeBackend, sample: Option<usize>) -> Result<()> {
        self.take_with(&[Arc::new(backend)], &self.overrides(sample), &Silent)
    }
}

fn named<'a>(run: &'a Run, name: &str) -> &'a TakenSession {
    run.sessions.iter().find(|session| run.session_name(session) == name).unwrap()
}

fn replayed(run: &Run) -> usize {
    run.sessions.iter().filter(|session| session.is_replayed()).count()
}

#[test]
fn sessions_that_agree_stop_the_run_after_the_first_twenty_of_the_draw() {
    let study = Study::of_sessions(60);
    study.take_sessions(backend(&[]), None).unwrap();
    let run = study.stored();
    assert!(run.is_finished());
    assert_eq!(run.sessions.iter().map(|it| it.place).collect_vec(), (0..20).collect_vec());
    let rounds = run.sessions.iter().map(TakenSession::rounds).dedup_with_count();
    assert_eq!(rounds.collect_vec(), [(5, 2), (15, 1)]);

    let names = run.manifest.fleet.unwrap().sessions.into_iter().map(|it| it.name).collect_vec();
    assert!(names.len() == 60 && !names.is_sorted(), "{names:?}");
}

#[test]
fn bad_sessions_are_recorded_with_their_reasons_and_the_others_are_replayed() {
    let study = Study::of_sessions(3);
    study.add_session("fails", "exit 3");
    study.write("logs/damaged.json", r#"{"format": 3, "steps": [{"kind": 7}]}"#);
    study.write("table.csv", "name,image\nsecret-0,absent\nsecret-1,its-own\n");
    let sessions = Some(study.0.path().join("table.csv"));
    let overrides = Overrides { sessions, ..study.overrides(None) };
    study.take_with(&[Arc::new(backend(&[]))], &overrides, &Silent).unwrap();

    let run = study.stored();
    let hindrance = |name| named(&run, name).not_replayed.as_ref().map(|why| why.kind);
    assert_eq!(
        ["fails", "damaged", "secret-0"].map(hindrance),
        [Hindrance::Unfaithful, Hindrance::Log, Hindrance::Image].map(Some)
    );
    let image = |name| named(&run, name).samples[1].image.clone();
    assert_eq!(["secret-1", "secret-2"].map(image), ["its-own", "any"]);
}

#[test]
fn a_session_that_is_too_slow_under_the_baseline_is_not_told_to_change_its_image() {
    let study = Study::of_sessions(1);
    study.add_session("slow", "sleep 7");
    study.add_session("fails", "exit 3");
    study.take_sessions(backend(&[]), None).unwrap();
    let run = study.stored();
    let fix = |name| named(&run, name).not_replayed.clone().unwrap().fix;
    assert_eq!(fix("slow"), "Replay it on a faster or quieter host.");
    assert!(fix("fails").contains("--sessions"));
}

#[test]
fn a_sample_counts_only_the_sessions_that_were_replayed() {
    let study = Study::of_sessions(6);
    for number in 0..6 {
        study.add_session(&format!("fails-{number}"), "exit 3");
    }
    study.take_sessions(backend(&[]), Some(5)).unwrap();
    let run = study.stored();
    assert_eq!(replayed(&run), 5);
    assert!(run.sessions.len() > 5 && run.sessions.last().unwrap().is_replayed());
}

#[test]
fn a_session_that_passes_its_trial_and_fails_its_rounds_is_replaced_in_a_sample() {
    let study = Study::of_sessions(6);
    // The baseline's starts 0 and 1 are the probe and the first trial.
    let mishaps = [2, 3].map(|start| (("a".into(), start), Mishap::OutOfMemory)).into();
    study.take_sessions(FakeBackend { mishaps, ..backend(&[]) }, Some(3)).unwrap();
    let run = study.stored();
    let answer = crate::analysis::analyse(&run).fleet.unwrap();
    assert_eq!((replayed(&run), answer.tried, answer.replayed), (4, 4, 3));
}

#[test]
fn a_run_in_which_nothing_can_be_replayed_fails() {
    let study = Study::of_sessions(0);
    study.add_session("one", "exit 3");
    let error = study.take_sessions(backend(&[]), None).unwrap_err().to_string();
    assert!(error.starts_with("no session could be replayed"), "{error}");
}

#[test]
fn a_time_out_is_confirmed_and_then_repeated_with_a_higher_limit() {
    let study = Study::of_sessions(25);
    study.add_session("slow", "sleep 4");
    study.take_sessions(backend(&[]), Some(26)).unwrap();
    let run = study.stored();
    let slow = named(&run, "slow");
    assert_eq!(slow.rounds(), 2);
    let [retry] = &slow.retries[..] else { panic!("{:?}", slow.retries) };
    assert_eq!((retry.timeout, retry.memory, retry.finished), (Some(12.0), None, true));
    assert_eq!((&*retry.sample.arm, retry.sample.reading.steps[0].guest_seconds), ("b", 8.0));
    assert_eq!(run.sessions.iter().filter(|session| !session.retries.is_empty()).count(), 1);
}

#[test]
fn an_arm_that_keeps_running_out_of_memory_gets_three_doublings() {
    let study = Study::of_sessions(1);
    let mut killed = backend(&[]);
    killed.node.host.memory_bytes = None;
    // The probe is spared.
    killed.mishaps.extend((1..20).map(|start| (("b".into(), start), Mishap::LosesAProcess)));
    study.take_sessions(killed, None).unwrap();
    let run = study.stored();
    let usual = run.manifest.protocol.limits.memory.unwrap().0;
    let tried = run.sessions[0].retries.iter().map(|it| (it.memory.unwrap() / usual, it.finished));
    assert_eq!(tried.collect_vec(), [(2, false), (4, false), (8, false)]);
}

#[test]
fn an_interrupt_loses_no_finished_session_and_the_resume_takes_the_others() {
    let study = Study::of_sessions(8);
    let error = study.take_sessions(backend(&[(8, Mishap::Interrupt)]), None).unwrap_err();
    assert!(error.is::<Interrupted>(), "{error}");
    let before = study.stored().sessions;
    assert!((1..8).contains(&before.len()) && before.iter().all(TakenSession::is_replayed));

    study.take_sessions(backend(&[]), None).unwrap();
    let run = study.stored();
    assert!(run.is_finished() && replayed(&run) == 8);
    assert_eq!(run.sessions[..before.len()], before);
}

#[test]
fn a_dead_engine_stops_the_run_and_is_held_against_no_session() {
    let study = Study::of_sessions(8);
    let error = study.take_sessions(backend(&[(6, Mishap::BackendDies)]), None).unwrap_err();
    assert_eq!(error.to_string(), "the backend has died");
    assert!(study.stored().sessions.iter().all(TakenSession::is_replayed));
}

#[test]
fn each_session_stays_on_one_node_and_a_lost_nodes_goes_to_another() {
    let study = Study::of_sessions(30);
    let nodes = cluster(3, |place, node| {
        if place == 2 {
            node.mishaps.insert(("b".into(), 2), Mishap::BackendDies);
        }
    });
    study.take_with(&nodes, &study.overrides(Some(24)), &Silent).unwrap();
    let run = study.stored();
    assert_eq!(run.sessions.iter().map(|it| it.place).collect_vec(), (0..24).collect_vec());
    let node_of = |it: &TakenSession| it.samples.iter().map(|it| it.node).all_equal_value().ok();
    let used = run.sessions.iter().map(|session| node_of(session).unwrap().unwrap());
    assert_eq!(used.unique().sorted().collect_vec(), [0, 1]);
    assert!(run.events.iter().any(|it| matches!(it.kind, EventKind::NodeLost { node: 2, .. })));
}

#[test]
fn a_redacted_copy_has_the_same_figures_and_no_name() {
    let study = Study::of_sessions(3);
    study.add_session("secret-fails", "secret; exit 3");
    study.take_sessions(backend(&[]), None).unwrap();
    let copy = study.0.path().join("copy");
    redact::run(study.stored(), Programs::NumberAll).unwrap().save(&copy).unwrap();
    for file in Folder::records(&copy).filter(|path| path.is_file()) {
        let text = std::fs::read_to_string(&file).unwrap();
        assert!(!text.contains("secret") && !text.contains("logs"), "{text}");
    }
    let figures = |run: &Run| {
        let json = crate::report::render(crate::report::Format::Json, run).unwrap();
        let arm = &serde_json::from_str::<serde_json::Value>(&json).unwrap()["fleet"][0];
        ["sessions", "replayed", "ratio"].map(|key| arm[key].as_f64().unwrap())
    };
    assert_eq!(figures(&Run::open(&copy).unwrap()), figures(&study.stored()));
}
