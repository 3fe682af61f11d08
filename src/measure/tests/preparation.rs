//! What comes before the first sample: the containers' settings, the ways, and the trial.

use std::sync::{Arc, Mutex};

use anyhow::Result;
use itertools::Itertools;

use super::{STARTUP, Study, backend};
use crate::analysis::analyse;
use crate::backend::fake::{FakeBackend, Mishap};
use crate::measure::{Experiment, Observer, Overrides};
use crate::protocol::{Kind, Source, Storage, Way};
use crate::redact::{self, Programs};
use crate::store::Run;

const REPLAY: &str = "kind = 'replay'\nrounds = 10\ntraces = ['trace.json']\ncompare = 'each'\n\
                      storage = ['volume']\n";

const UNFAITHFUL: &str = r#"{"format": 1, "steps": [
    {"kind": "command", "command": "sleep 1", "exit_code": 0},
    {"kind": "command", "command": "pytest ; exit 127", "exit_code": 0}
]}"#;

#[derive(Default)]
struct Heard(Mutex<String>);

impl Observer for Heard {
    fn note(&self, message: &str) {
        *self.0.lock().unwrap() += &format!("{message}\n");
    }
    fn warn(&self, message: &str) {
        self.note(&format!("warning: {message}"));
    }
}

impl Study {
    fn edit(&self, old: &str, new: &str) {
        let text = std::fs::read_to_string(self.0.path().join("protocol.toml")).unwrap();
        assert!(text.contains(old));
        self.write("protocol.toml", &text.replacen(old, new, 1));
    }

    /// Gives what the user was told.
    pub(super) fn told(&self, backend: &Arc<FakeBackend>, overrides: &Overrides) -> Result<String> {
        let heard = Heard::default();
        self.take_with(std::slice::from_ref(backend), overrides, &heard)?;
        Ok(heard.0.into_inner().unwrap())
    }
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}

pub(super) fn going_on() -> Overrides {
    Overrides { allow_unfaithful: true, ..Overrides::default() }
}

#[test]
fn an_unfaithful_trial_stops_the_run_before_any_other_arm_has_worked() {
    let (study, fake) = (Study::new(REPLAY), Arc::new(backend(&[])));
    study.write("trace.json", UNFAITHFUL);
    let error = study.told(&fake, &Overrides::default()).unwrap_err().to_string();
    for part in
        ["lacks pytest", "Step 2, `pytest ; exit 127`, exited with 127", "--allow-unfaithful"]
    {
        assert_has(&error, part);
    }
    assert_eq!(fake.starts.lock().unwrap().iter().filter(|arm| *arm == "b").count(), 1);
    assert!(!study.out().exists());

    assert_has(&study.told(&fake, &going_on()).unwrap(), "warning: trace: This replay is not");
    study.assert_took_the_plan_in_order();
    assert!(!analyse(&study.stored()).replay[0].fidelity.trusted);
}

#[test]
fn a_trial_that_fails_stops_the_run_and_one_under_concurrency_is_still_judged() {
    let study = Study::new(REPLAY);
    let mut fake = backend(&[]);
    fake.mishaps.insert(("a".into(), 1), Mishap::Refused);
    let error = study.told(&Arc::new(fake), &Overrides::default()).unwrap_err();
    assert_has(&error.to_string(), "It failed under a: the runtime refused");

    let study = Study::new(&format!("{REPLAY}concurrency = [4]"));
    study.write("trace.json", UNFAITHFUL);
    assert_has(&study.take(backend(&[])).unwrap_err().to_string(), "lacks pytest");
}

#[test]
fn a_faithful_trial_is_not_stored_and_foretells_the_time_at_the_baselines_pace() {
    let study = Study::new(&format!("{REPLAY}ways = ['container-per-command', 'one-container']"));
    study.write(
        "trace.json",
        r#"{"format": 1, "steps": [{"kind": "command", "command": "sleep 9"}]}"#,
    );
    let told = study.told(&Arc::default(), &Overrides::default()).unwrap();
    // 40 blocks of 9 seconds' work, two copies of 7 seconds, and a start or two.
    assert_has(&told, "Expect about 1");
    let minutes: u32 = told.split("about ").nth(1).unwrap()[..2].parse().unwrap();
    assert!((16..=17).contains(&minutes) && !told.contains("warning"), "{told}");
    study.assert_took_the_plan_in_order();
}

#[test]
fn a_summed_replay_has_no_trial() {
    let study = Study::new(&REPLAY.replace("each", "sum"));
    study.write("trace.json", UNFAITHFUL);
    assert!(!study.told(&Arc::default(), &Overrides::default()).unwrap().contains("Trying"));
}

fn ways_of(source: Source, overrides: &Overrides) -> (Vec<Way>, Vec<Storage>, String) {
    let experiment = Experiment::new(source, overrides).unwrap();
    let replay = experiment.protocol.workloads.into_iter().find_map(|it| match it.kind {
        Kind::Replay(replay) => Some(replay),
        _ => None,
    });
    let replay = replay.unwrap();
    (replay.ways, replay.storage, experiment.deviations.join("\n"))
}

#[test]
fn a_users_trace_runs_in_the_ways_of_the_flag_or_of_their_protocol_or_else_in_all() {
    let (named, silent) =
        (Study::new(&format!("{REPLAY}ways = ['exec-per-command']")), Study::new(REPLAY));
    let mut own = Overrides { trace: vec![named.0.path().join("trace.json")], ..going_on() };
    assert_eq!(ways_of(named.source().unwrap(), &own).0, [Way::ExecPerCommand]);
    assert_eq!(ways_of(silent.source().unwrap(), &own).0.len(), 3);
    assert_eq!(ways_of(Source::shipped("quick").unwrap(), &own).0.len(), 3);

    own.ways = vec![Way::OneContainer; 2];
    let (ways, _, deviations) = ways_of(named.source().unwrap(), &own);
    assert_eq!(ways, [Way::OneContainer]);
    assert_has(&deviations, "--ways one-container in place of exec-per-command for work");
}

#[test]
fn ways_bring_the_volume_that_they_need_and_are_refused_without_a_replay() {
    let overrides = Overrides { ways: vec![Way::ExecPerCommand], ..Overrides::default() };
    let (_, storage, deviations) = ways_of(Source::shipped("default").unwrap(), &overrides);
    assert!(storage.contains(&Storage::Volume) && deviations.contains("with the volume"));
    let error = Study::new(STARTUP).told(&Arc::default(), &overrides).unwrap_err();
    assert_has(&error.to_string(), "--ways is for replays");
}

/// Arm b has settings of its own.
fn with_settings() -> Study {
    let study = Study::new(STARTUP);
    study.write("filter.json", r#"{"defaultAction": "SCMP_ACT_ALLOW"}"#);
    study.edit(
        r#"name = "b","#,
        r#"name = "b", container = { user = "secret-b", env.SECRET_KEY = "secret-2", capabilities = ["cap_sys_admin"], seccomp = "filter.json" },"#,
    );
    study.edit(
        "images.any",
        "control = 'again'\n\
         container = { user = 'secret-a', env = { SECRET_KEY = 'secret-1', CI = 'secret-3' }, capabilities = ['BPF'] }\n\
         images.any",
    );
    study
}

#[test]
fn an_arms_settings_lie_over_the_shared_ones_and_the_control_has_the_baselines() {
    let (study, fake) = (with_settings(), Arc::new(backend(&[])));
    study.told(&fake, &Overrides::default()).unwrap();
    let specs = fake.specs.lock().unwrap();
    let given = specs.iter().map(|spec| {
        let it = &spec.settings;
        let (env, added) = (it.env.values().join(","), it.capabilities.join(","));
        format!("{} {:?} [{env}] {added} {}", spec.runtime, it.user, it.seccomp.is_some())
    });
    // The probes' image has no users.
    let expected = [
        ("a None [] BPF false", 1),
        ("a Some(\"secret-a\") [secret-3,secret-1] BPF false", 8),
        ("b None [] BPF,SYS_ADMIN true", 1),
        ("b Some(\"secret-b\") [secret-3,secret-2] BPF,SYS_ADMIN true", 4),
    ];
    assert_eq!(given.counts(), expected.map(|(spec, times)| (spec.to_owned(), times)).into());
    assert!(study.out().join("protocol/filter.json").is_file());
}

fn beside_the_verdict(run: &Run, arm: &str) -> String {
    let comparisons = analyse(run).comparisons;
    let comparison = comparisons.iter().find(|it| it.runtime == arm).unwrap();
    comparison.warnings.iter().map(|warning| &warning.message).join("\n")
}

#[test]
fn unequal_settings_and_an_ignored_profile_are_told_also_by_a_redacted_copy() {
    let study = with_settings();
    study.take(backend(&[])).unwrap();
    let mut run = study.stored();
    assert!(!beside_the_verdict(&run, "b").contains("is ignored"));
    assert!(!beside_the_verdict(&run, "again").contains("settings differ"));
    run.manifest.arms[1].guest.applies_profile = Some(false);
    assert_has(
        &beside_the_verdict(&run, "b"),
        "b has the user secret-b, the capability SYS_ADMIN, the seccomp profile filter.json; a has \
         the user secret-a; the variable SECRET_KEY has another value in each.",
    );

    let run = redact::run(run, Programs::NumberAll).unwrap();
    let kept = serde_json::to_string(&run.manifest).unwrap().to_lowercase();
    assert!(!kept.contains("secret") && !kept.contains("filter.json"), "{kept}");
    for part in ["SYS_ADMIN", "has another value in each", "profile is ignored in b"] {
        assert_has(&beside_the_verdict(&run, "b"), part);
    }
}
