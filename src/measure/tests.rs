//! The run loop on the fake backend, whose times are exact.

mod backends;
mod fleet;
mod lifecycle;
mod looks;
mod nodes;
mod preparation;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::Result;
use itertools::Itertools;
use tempfile::TempDir;

use super::{Experiment, Observer, Overrides, Silent, Testbed, measure, resume, start};
use crate::backend::Backend;
use crate::backend::fake::{FakeBackend, Mishap};
use crate::base::interrupt::Interrupted;
use crate::model::{FailureKind, Reading};
use crate::protocol::Source;
use crate::store::{EventKind, Run};

const HEAD: &str = r#"
    baseline = "a"
    arms = [{ name = "a", isolation = "namespaces" }, { name = "b", isolation = "namespaces" }]
    schedule = { warmup_rounds = 0, give_up_after = 2 }
    images.any.reference = "any"

    [[workloads]]
    name = "work"
    image = "any"
    timeout = "10s"
"#;

const STARTUP: &str = "kind = 'startup'\nrounds = 4\ncommand = ['sleep', '1']";

const TRACE: &str = r#"{"format": 1, "steps": [
    {"kind": "command", "command": "sleep 1"},
    {"kind": "command", "command": "sleep 2; exit 3"}
]}"#;

/// A protocol with one workload, and the folder of its run.
pub(super) struct Study(TempDir);

impl Study {
    fn new(workload: &str) -> Self {
        Self::of(&[HEAD, workload].concat(), TRACE)
    }

    pub(super) fn of(protocol: &str, trace: &str) -> Self {
        let study = Self(tempfile::tempdir().unwrap());
        study.write("protocol.toml", protocol);
        study.write("trace.json", trace);
        study
    }

    /// One whose run has ended, on a `backend` with these mishaps.
    fn taken(workload: &str, mishaps: &[(usize, Mishap)]) -> Self {
        let study = Self::new(workload);
        study.take(backend(mishaps)).unwrap();
        study
    }

    fn write(&self, name: &str, text: &str) {
        std::fs::write(self.0.path().join(name), text).unwrap();
    }

    pub(super) fn source(&self) -> Result<Source> {
        Source::open(self.0.path())
    }

    pub(super) fn out(&self) -> PathBuf {
        self.0.path().join("out")
    }

    fn take(&self, backend: FakeBackend) -> Result<()> {
        self.take_with(&[Arc::new(backend)], &Overrides::default(), &Silent)
    }

    /// Starts the run, or resumes it. Nothing may be left on any node, however it ends.
    fn take_with(
        &self,
        nodes: &[Arc<FakeBackend>],
        overrides: &Overrides,
        observer: &dyn Observer,
    ) -> Result<()> {
        let it = Experiment::new(self.source()?, overrides)?;
        let out = self.out();
        let backends = nodes.iter().map(|node| node.clone() as Arc<dyn Backend>).collect();
        let mut testbed = Testbed::probe_nodes(backends, &it.protocol, &it.arms, "id", observer)?;
        testbed.allow_pulls(true);
        let (run, (folder, attempt)) = if out.exists() {
            (self.stored(), resume(&self.stored(), &out, &testbed, observer)?)
        } else {
            let (run, folder) = start(it, &testbed, "id".into(), &out, false, observer)?;
            (run, (folder, 1))
        };
        let ended = measure(&testbed, &run, &folder, attempt, observer);
        assert!(nodes.iter().all(|node| node.alive.load(Ordering::Relaxed) == 0));
        ended
    }

    pub(super) fn stored(&self) -> Run {
        Run::open(&self.out()).unwrap()
    }

    fn readings(&self, arm: &str) -> Vec<Reading> {
        self.stored().samples.into_iter().filter(|it| it.arm == arm).map(|it| it.reading).collect()
    }

    /// `None` stands for a failed sample.
    fn host_times(&self, arm: &str) -> Vec<Option<u64>> {
        self.readings(arm).iter().map(|reading| millis(reading, "host_time")).collect()
    }

    fn assert_took_the_plan_in_order(&self) {
        let run = self.stored();
        let taken = run.samples.iter().map(|sample| (sample.round, sample.arm.as_str()));
        let planned = run.manifest.blocks().into_iter().map(|block| (block.round, block.arm));
        assert_eq!(taken.collect_vec(), planned.collect_vec());
        assert!(run.is_finished());
    }
}

#[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "seconds, rounded")]
fn millis(reading: &Reading, metric: &str) -> Option<u64> {
    reading.metrics.get(metric).map(|seconds| (seconds.value * 1000.0).round() as u64)
}

/// Arm b takes twice as long as a, and has these mishaps at the starts with these numbers.
fn backend(mishaps: &[(usize, Mishap)]) -> FakeBackend {
    FakeBackend {
        slowdown: [("b".into(), 2)].into(),
        mishaps: mishaps.iter().map(|&(start, mishap)| (("b".into(), start), mishap)).collect(),
        ..FakeBackend::default()
    }
}

/// One round of the trace, on a volume.
fn replay(way: &str, compare: &str) -> String {
    format!(
        "kind = 'replay'\nrounds = 1\ntraces = ['trace.json']\ncompare = '{compare}'\n\
         storage = ['volume']\nways = ['{way}']\n"
    )
}

#[test]
fn a_run_takes_its_plan_in_order_and_times_each_phase() {
    let study = Study::taken(STARTUP, &[]);
    study.assert_took_the_plan_in_order();
    assert_eq!(study.host_times("a"), [Some(1330); 4]);
    let phases = ["create_time", "start_time", "wait_time", "remove_time", "cpu_time"];
    let reading = &study.readings("b")[0];
    assert_eq!(phases.map(|phase| millis(reading, phase)), [10, 600, 2000, 20, 2630].map(Some));
}

#[test]
fn a_run_with_other_limits_opens_as_long_as_it_says_so() {
    let study = Study::new(&format!("{STARTUP}\n[limits]\ncpus = 1\nmemory = '1 GiB'"));
    let memory = Some(bytesize::ByteSize::mib(300));
    let overrides = Overrides { cpus: Some(0.3), memory, ..Overrides::default() };
    study.take_with(&[Arc::new(backend(&[]))], &overrides, &Silent).unwrap();
    let limits = study.stored().manifest.protocol.limits;
    assert_eq!((limits.cpus, limits.memory), (Some(0.3), memory));

    let path = study.out().join("manifest.json");
    let manifest = std::fs::read_to_string(&path).unwrap();
    std::fs::write(&path, manifest.replace("--memory ", "--rounds ")).unwrap();
    assert!(format!("{:#}", Run::open(&study.out()).err().unwrap()).contains("limits.memory"));
}

#[test]
fn an_arm_is_given_up_only_after_failures_in_a_row() {
    let study = Study::taken(STARTUP, &[(1, Mishap::Refused), (3, Mishap::OutOfMemory)]);
    assert_eq!(study.host_times("b"), [None, Some(2630), None, Some(2630)]);
    assert_eq!(study.readings("b")[2].failure().unwrap().kind, FailureKind::OutOfMemory);

    let study = Study::taken(STARTUP, &[(2, Mishap::Refused), (3, Mishap::Refused)]);
    assert_eq!(study.host_times("b"), [Some(2630), None, None]);
    assert_eq!(study.host_times("a").len(), 4);
    let events = study.stored().events.into_iter().map(|event| event.kind).collect_vec();
    assert!(matches!(events[..], [EventKind::GaveUp { .. }, EventKind::Finished]), "{events:?}");
}

#[test]
fn a_run_that_is_interrupted_at_any_start_resumes_with_each_sample_once() {
    for start in 1..=4 {
        let study = Study::new(STARTUP);
        let error = study.take(backend(&[(start, Mishap::Interrupt)])).unwrap_err();
        assert!(error.is::<Interrupted>() && !study.stored().is_finished());
        assert_eq!(study.host_times("b").len(), start - 1);
        study.take(backend(&[])).unwrap();
        study.assert_took_the_plan_in_order();
        assert_eq!(study.stored().samples.last().unwrap().attempt, 2);
    }
}

#[test]
fn failures_in_a_row_are_counted_across_a_resume() {
    let study = Study::new(STARTUP);
    study.take(backend(&[(1, Mishap::Refused), (2, Mishap::Interrupt)])).unwrap_err();
    study.take(backend(&[(1, Mishap::Refused)])).unwrap();
    assert_eq!(study.host_times("b"), [None, None]);
}

#[test]
fn a_dying_backend_and_a_full_disk_stop_the_run_and_are_held_against_no_arm() {
    let study = Study::new(STARTUP);
    let error = study.take(backend(&[(2, Mishap::BackendDies)])).unwrap_err();
    assert_eq!(error.to_string(), "the backend has died");
    assert_eq!(study.host_times("b"), [Some(2630)]);

    let mut full = backend(&[]);
    full.node.fills_after = Some(Duration::from_secs(2));
    assert!(study.take(full).unwrap_err().to_string().contains("is full"));
    assert!(study.stored().samples.iter().all(|sample| sample.reading.failure().is_none()));
}

#[test]
fn a_sample_in_which_time_stood_still_is_taken_again() {
    let study = Study::taken(STARTUP, &[(2, Mishap::Suspension)]);
    assert_eq!(study.host_times("b"), [Some(2630); 4]);
    assert!(matches!(study.stored().events[0].kind, EventKind::Suspended { seconds: 14.0, .. }));
}

#[test]
fn an_arm_whose_probe_fails_is_not_measured() {
    let error = Study::new(STARTUP).take(backend(&[(0, Mishap::Refused)])).unwrap_err();
    assert!(error.to_string().starts_with("only the baseline"), "{error}");
}

#[test]
fn a_container_that_still_runs_fails_if_it_lost_a_process_for_memory_or_cannot_say() {
    for (mishap, kind) in [
        (Mishap::LosesAProcess, FailureKind::OutOfMemory),
        (Mishap::CannotBeAsked, FailureKind::Runtime),
    ] {
        let study = Study::taken(&replay("exec-per-command", "each"), &[(1, mishap), (2, mishap)]);
        assert_eq!(study.readings("b")[0].failure().unwrap().kind, kind);
    }
}

#[test]
fn each_way_of_replay_times_its_own_costs_and_never_the_set_up_or_the_copy() {
    // Under b: create 10, start 600, exec 50, remove 20, and commands of 2000 and 4000.
    let ways = [
        ("one-container", 6630, 630, [2.0, 4.0]),
        ("exec-per-command", 6730, 630, [2.05, 4.05]),
        ("container-per-command", 7260, 0, [2.63, 4.63]),
    ];
    for ((way, host, fixed, steps), copies_at_start) in itertools::iproduct!(ways, [false, true]) {
        let study = Study::new(&(replay(way, "each") + "setup = ['sleep 4']"));
        study.take(FakeBackend { copies_at_start, ..backend(&[]) }).unwrap();
        let reading = &study.readings("b")[0];
        let times = ["host_time", "cpu_time", "fixed_time", "guest_time"];
        assert_eq!(
            times.map(|it| millis(reading, it)),
            [host, host, fixed, 6000].map(Some),
            "{way}"
        );
        let found = reading.steps.iter().map(|step| (step.host_seconds, step.exit_code));
        assert_eq!(found.collect_vec(), [(steps[0], Some(0)), (steps[1], Some(3))], "{way}");
        let cpu = reading.steps.iter().map(|step| step.cpu_seconds);
        assert_eq!(cpu.collect_vec(), steps.map(Some), "{way}");
    }
}

#[test]
fn the_wait_for_a_background_command_is_in_no_time_and_a_way_that_loses_it_has_no_figure() {
    let trace = r#"{"format": 2, "steps": [
        {"kind": "command", "command": "sleep 999", "background": true},
        {"kind": "command", "command": "sleep 1", "pause": 3}
    ]}"#;
    let ways =
        [("one-container", 2630), ("exec-per-command", 2730), ("container-per-command", 3260)];
    for ((way, host), compare) in itertools::iproduct!(ways, ["each", "sum"]) {
        let study = Study::new(&replay(way, compare));
        study.write("trace.json", trace);
        study.told(&Arc::new(backend(&[])), &preparation::going_on()).unwrap();
        let reading = &study.readings("b")[0];
        let times = ["host_time", "guest_time", "cpu_time"].map(|it| millis(reading, it));
        assert_eq!(times, [host, 2000, host + 3000].map(Some), "{way}");

        let comparison = &crate::analysis::analyse(&study.stored()).comparisons[0];
        let lost = way == "container-per-command";
        assert_eq!(
            (
                comparison.median.is_none(),
                comparison.standing.has(crate::analysis::DoubtKind::Unfaithful)
            ),
            (lost, lost),
            "{way}"
        );
    }
}

#[test]
fn a_step_at_the_time_limit_fails_its_sample_and_leaves_no_figure() {
    let study =
        Study::taken("kind = 'steps'\nrounds = 1\nsteps = [{ name = 'x', run = 'sleep 6' }]", &[]);
    assert!(study.host_times("a").iter().all(|time| *time == Some(6330)));
    let reading = &study.readings("b")[0];
    assert_eq!(reading.failure().unwrap().kind, FailureKind::Timeout);
    assert!(reading.metrics.is_empty());
}

/// The fake runner cannot trace, so every pass fails.
#[test]
fn an_explanation_that_is_cut_short_or_fails_says_so_and_changes_no_sample() {
    let study =
        Study::taken("kind = 'steps'\nrounds = 1\nsteps = [{ name = 's', run = 'sleep 1' }]", &[]);
    let timed = study.stored();
    let folder = crate::store::Folder::reopen(&study.out()).unwrap();
    let explain = |mishaps| {
        let protocol = &timed.manifest.protocol;
        let backend = Arc::new(backend(mishaps));
        let testbed = Testbed::probe(backend.clone(), protocol, &protocol.arms, "id", &Silent);
        let ended = super::explain(&testbed.unwrap(), &folder, &Silent);
        assert_eq!(backend.alive.load(Ordering::Relaxed), 0);
        assert_eq!(study.stored().samples, timed.samples);
        let found = crate::analysis::analyse(&study.stored()).explanations.remove(0);
        assert!(found.causes.is_empty() && found.unexplained.is_none(), "{found:?}");
        assert_eq!((found.added, &found.missing_calls), (Some(1.0), &None));
        (ended, found.problems)
    };
    super::ask_to_explain(&timed, &folder, &Silent).unwrap();

    let (ended, problems) = explain(&[(1, Mishap::Interrupt)]);
    assert!(ended.unwrap_err().is::<Interrupted>() && study.stored().has_pending_studies());
    assert!(problems[0].starts_with("It has not been traced yet"), "{problems:?}");

    let (ended, problems) = explain(&[]);
    assert!(ended.is_ok() && !study.stored().has_pending_studies());
    assert!(problems[0].starts_with("Tracing failed under a: the runner ended"), "{problems:?}");
}

#[test]
fn replayed_pauses_are_in_a_session_and_in_no_time() {
    // The first is longer than a step may take.
    let trace = r#"{"format": 1, "steps": [
        {"kind": "command", "command": "sleep 1", "pause": 500},
        {"kind": "command", "command": "sleep 2", "pause": 7}
    ]}"#;
    let ways =
        [("one-container", 6630), ("exec-per-command", 6730), ("container-per-command", 7260)];
    for ((way, host), paced) in itertools::iproduct!(ways, [false, true]) {
        let study = Study::new(&format!("{}paced = {paced}", replay(way, "each")));
        study.write("trace.json", trace);
        study.take(backend(&[])).unwrap();
        let reading = &study.readings("b")[0];
        assert_eq!(millis(reading, "host_time"), Some(host), "{way}");
        let paused = reading.sessions[0].seconds - reading.value("host_time").unwrap();
        assert!((paused - if paced { 507.0 } else { 0.0 }).abs() < 1e-6, "{way}: {paused}");
        // This node shows no memory.
        assert!(reading.unmeasured.contains_key("peak_footprint"), "{reading:?}");
    }
}
