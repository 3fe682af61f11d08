//! Made-up folders of sessions, and what the answer says of them.

#[path = "../../../tests/support/simulated_folders.rs"]
mod simulated_folders;

use std::time::Duration;

use serde_json::json;

use self::simulated_folders::Spread;
use super::*;
use crate::analysis::capacity::capacity;
use crate::analysis::capacity::tests::NODE;
use crate::analysis::change::{Change, Gate, Loss, changes};
use crate::analysis::replay::tests::fail;
use crate::analysis::tests::{assert_near, replay_settings};
use crate::analysis::{Effect, analyse, has_valid_sample};
use crate::base::units::Unit;
use crate::model::{Failure, FailureKind, Outcome, Profile, Session, StepResult};
use crate::protocol::{Storage, Way};
use crate::store::{Fleet, FoundSession, NotReplayed, Retry, SessionSetting, TakenSession};
use crate::synthetic;

const MIB: f64 = 1024.0 * 1024.0;
const COMMANDS: [&str; 2] = ["git status", "pytest -q"];

/// The session at place N is `task-N`. Under runc its steps take 0.1 s and 2 to 5 s, and it peaks at
/// 100 MiB. The first five have two rounds, and the others one.
pub struct Folder {
    pub found: usize,
    pub tried: usize,
    pub arms: &'static [&'static str],
    /// How many times as much every other arm takes, give or take a tenth.
    pub factor: f64,
    /// Alters a step, by arm, place, round and the step's number.
    pub change: fn(&str, usize, u32, usize, &mut StepResult),
}

impl Folder {
    pub fn of(found: usize, tried: usize) -> Self {
        Self { found, tried, arms: &["runc", "runsc"], factor: 2.0, change: |_, _, _, _, _| {} }
    }

    pub fn run(&self) -> Run {
        let mut run = synthetic::run(self.arms);
        replay_settings(&mut run).traces.clear();
        run.manifest.protocol.workloads.retain(|workload| workload.name == "agent-replay");
        let found = |place| FoundSession { name: format!("task-{place}"), ..Default::default() };
        run.manifest.fleet = Some(Fleet {
            workload: "agent-replay".into(),
            sessions: (0..self.found).map(found).collect(),
            ..Fleet::default()
        });
        run.sessions = (0..self.tried).map(|place| self.session(place)).collect();
        run
    }

    fn session(&self, place: usize) -> TakenSession {
        let steps =
            COMMANDS.map(|text| json!({"kind": "command", "command": text, "exit_code": 0}));
        let mut samples = Vec::new();
        for round in 1..=if place < 5 { 2 } else { 1 } {
            samples.extend(self.arms.iter().map(|arm| self.sample(arm, place, round)));
        }
        TakenSession {
            place,
            setting: Some(SessionSetting {
                images: Default::default(),
                way: Way::OneContainer,
                storage: Storage::Rootfs,
                timeout: Duration::from_secs(60),
                repo: None,
            }),
            trace: serde_json::from_value(json!({"format": 1, "steps": steps})).unwrap(),
            samples,
            ..TakenSession::default()
        }
    }

    fn sample(&self, arm: &str, place: usize, round: u32) -> Sample {
        let trace = Fleet::trace_name(place);
        let factor = match arm {
            "runc" | "control" => 1.0,
            _ => self.factor * [0.9, 1.0, 1.1][place % 3] + f64::from(round - 1) / 100.0,
        };
        let mut sample =
            Sample { workload: "agent-replay".into(), arm: arm.into(), round, ..Sample::default() };
        let reading = &mut sample.reading;
        reading.labels = synthetic::labels(&[
            ("storage", "rootfs"),
            ("trace", &trace),
            ("way", "one-container"),
        ]);
        for (number, seconds) in [(1, 0.1), (2, 2.0 + (place % 4) as f64)] {
            let mut result = StepResult {
                name: format!("{trace}#{number}"),
                exit_code: Some(0),
                guest_seconds: seconds * factor,
                host_seconds: seconds * factor,
                cpu_seconds: Some(seconds * factor),
                ..StepResult::default()
            };
            (self.change)(arm, place, round, number, &mut result);
            reading.steps.push(result);
        }
        let seconds: f64 = reading.steps.iter().map(|step| step.host_seconds).sum();
        let peak = factor * 100.0 * MIB;
        reading.set(Metric::HostTime, Unit::Seconds.of(seconds));
        reading.set(Metric::CpuTime, Unit::Seconds.of(seconds));
        reading.set(Metric::PeakFootprint, Unit::Bytes.of(peak));
        let footprint = Some(Profile { peak, levels: vec![(peak, seconds)], ..Profile::default() });
        reading.sessions = vec![Session { seconds, cpu_seconds: Some(seconds), footprint }];
        sample
    }
}

/// The first `missing` sessions were not replayed, most for want of an image.
pub fn with_missing(mut run: Run, missing: usize) -> Run {
    for (place, session) in run.sessions.iter_mut().enumerate().take(missing) {
        let (kind, reason, fix) = match place % 4 {
            3 => (Hindrance::Unfaithful, "the image lacks pytest".into(), "use --image"),
            _ => (Hindrance::Image, format!("there is no image task-{place}"), "add --pull"),
        };
        let not_replayed = Some(NotReplayed { kind, reason, fix: fix.into() });
        *session = TakenSession { place, not_replayed, ..TakenSession::default() };
    }
    run
}

/// Under runsc, task-0 breaks, task-1 times out until it gets 120 s, task-2 fails once, and task-3
/// is killed for memory even with 8 GiB.
pub fn mishaps() -> Run {
    let mut folder = Folder::of(60, 44);
    folder.change = |arm, place, round, step, result| match (arm, place, round, step) {
        ("runsc", 0, _, 2) | ("runsc", 2, 1, 2) => fail(result, 1, "Operation not supported\n"),
        ("runsc", 1, _, 2) => result.exit_code = None,
        _ => {}
    };
    let mut run = folder.run();
    let mut sample = Folder::of(60, 44).sample("runsc", 1, 1);
    sample.reading.steps[1].guest_seconds = 75.0;
    run.sessions[1].retries =
        vec![Retry { timeout: Some(120.0), memory: None, finished: true, sample }];

    let killed = &mut run.sessions[3];
    for sample in killed.samples.iter_mut().filter(|sample| sample.arm == "runsc") {
        let cause = "step session-4#2 ran out of memory";
        sample.reading.outcome = Outcome::Failed(Failure::new(FailureKind::OutOfMemory, cause));
    }
    let sample = killed.samples[1].clone();
    killed.retries = vec![Retry { timeout: None, memory: Some(8 << 30), finished: false, sample }];
    run
}

fn runsc(run: &Run) -> ArmAnswer {
    analyse(run).fleet.unwrap().arms.remove(0)
}

fn effect_of(arm: &ArmAnswer, kind: DoubtKind) -> Option<Effect> {
    arm.standing.doubts().iter().find(|doubt| doubt.kind == kind).map(|doubt| doubt.effect)
}

#[test]
fn a_long_session_weighs_more_than_a_short_one() {
    let figures = [(100.0, 100.0), (9.0, 1.0), (11.0, 1.0)];
    let figures = figures.map(|round| SessionFigure::of(&[round]).unwrap());
    assert_near(Totals::of(&figures).ratio(), 120.0 / 102.0);
    assert_eq!(SessionFigure::of(&[(0.0, 1.0)]), None);
}

#[test]
fn each_total_has_a_ratio_an_interval_and_a_verdict() {
    let run = Folder::of(40, 24).run();
    let arm = runsc(&run);
    assert_eq!((arm.sessions, arm.tried, arm.replayed, arm.compared), (40, 24, 24, 24));
    assert!(arm.whole_folder && arm.standing.is_clear());
    for comparison in &arm.comparisons {
        let (low, high) = comparison.interval().unwrap();
        assert!(1.8 < low && low < 2.0 && 2.0 < high && high < 2.2, "{low} to {high}");
        assert_eq!(comparison.verdict, Verdict::Slower);
    }
    assert_eq!((&*arm.worst[0].trace, &*arm.worst[0].steps[0].name), ("task-11", "pytest -q"));
    assert_eq!((arm.timeout_needed, arm.timeout_limit.reached), (None, 0));
    assert_near(arm.timeout_limit.others_at_most, 1.0 - 0.05_f64.powf(1.0 / 24.0));
    assert!(analyse(&run).comparisons.is_empty());
}

#[test]
fn a_whole_folder_keeps_the_noise_of_its_rounds() {
    let width = |run: &Run| {
        let arm = runsc(run);
        arm.ci_high.unwrap() - arm.ci_low.unwrap()
    };
    let mut run = Folder::of(12, 12).run();
    let with_repeats = width(&run);
    assert!(0.0 < with_repeats && with_repeats < 0.05, "{with_repeats}");
    // Without a second round, noise cannot be told from the spread between sessions.
    run.sessions.iter_mut().for_each(|session| session.samples.truncate(2));
    assert!(width(&run) > 0.15);
}

#[test]
fn a_few_sessions_have_a_verdict_only_if_they_are_the_whole_folder() {
    let few = runsc(&Folder::of(40, 3).run());
    assert_eq!((few.verdict, few.ci_low, few.whole_folder), (Verdict::TooFewSamples, None, false));
    assert_eq!(runsc(&Folder::of(3, 3).run()).verdict, Verdict::Slower);
    assert_eq!(runsc(&Folder::of(1, 1).run()).verdict, Verdict::TooFewSamples);
}

#[test]
fn lost_sessions_are_counted_beside_the_ratio_and_only_a_repeat_confirms_them() {
    let arm = runsc(&mishaps());
    assert_eq!(arm.broken, ["task-0", "task-3"]);
    assert_eq!(arm.timed_out, ["task-1"]);
    assert_eq!(arm.unconfirmed, ["task-2"]);
    assert_eq!((arm.replayed, arm.compared, arm.verdict), (44, 40, Verdict::Slower));
    assert_eq!(effect_of(&arm, DoubtKind::LostWork), Some(Effect::FlattersArm));
    assert!(arm.losses[3].reason.contains("task-3#2"));
}

#[test]
fn a_limit_is_needed_only_if_every_session_that_reached_it_then_finished() {
    let mut run = mishaps();
    let arm = runsc(&run);
    assert_eq!((arm.timeout_needed, arm.timeout_limit.most_used), (Some(120.0), Some(75.0)));
    assert_eq!((arm.memory_needed, arm.memory_limit.others_at_most), (None, None));

    run.sessions[1].retries.clear();
    let retry = &mut run.sessions[3].retries[0];
    retry.finished = true;
    retry.sample.reading.outcome = Outcome::Ok;
    let arm = runsc(&run);
    assert_eq!((arm.timeout_needed, arm.timeout_limit.reached), (None, 1));
    assert_eq!(arm.memory_needed, Some(8192.0 * MIB));
}

#[test]
fn an_arm_that_loses_a_session_is_never_faster_and_one_that_loses_all_has_no_ratio() {
    let mut folder = Folder { factor: 0.7, ..Folder::of(24, 24) };
    assert_eq!(runsc(&folder.run()).verdict, Verdict::Faster);
    folder.change = |arm, place, _, step, result| {
        if (arm, place, step) == ("runsc", 0, 2) {
            fail(result, 1, "");
        }
    };
    assert_eq!(runsc(&folder.run()).verdict, Verdict::Inconclusive);

    folder.change = |arm, _, _, step, result| {
        if (arm, step) == ("runsc", 2) {
            fail(result, 1, "");
        }
    };
    let arm = runsc(&folder.run());
    assert_eq!((arm.ratio, arm.compared, arm.losses.len()), (None, 0, 24));
    assert_eq!(arm.timeout_limit.others_at_most, None);
    assert!(StoppingRule::default().is_met(&folder.run()));
}

#[test]
fn tests_that_skip_themselves_break_the_session() {
    let mut folder = Folder::of(24, 24);
    folder.change = |arm, place, _, step, result| {
        if (place, step) != (0, 2) {
            return;
        }
        result.output = if arm == "runsc" { "40 skipped" } else { "40 passed" }.into();
        result.output_bytes = Some(result.output.len() as u64);
        if arm == "runsc" {
            result.guest_seconds = 0.1;
            result.host_seconds = 0.1;
            result.cpu_seconds = Some(0.1);
        }
    };
    let arm = runsc(&folder.run());
    assert_eq!((arm.broken, arm.compared), (vec!["task-0".to_owned()], 23));
}

#[test]
fn what_one_arm_breaks_stays_in_the_total_of_another() {
    let mut folder = Folder { arms: &["runc", "runsc", "kata-qemu"], ..Folder::of(24, 24) };
    let undisturbed = runsc(&folder.run());
    folder.change = |arm, _, _, step, result| {
        if (arm, step) == ("kata-qemu", 2) {
            fail(result, 1, "");
        }
    };
    let arm = runsc(&folder.run());
    assert_eq!((arm.ratio, arm.compared), (undisturbed.ratio, 24));
}

#[test]
fn a_flaky_step_of_the_baseline_takes_the_verdict_only_if_it_could_change_it() {
    let mut folder = Folder::of(5, 5);
    folder.change = |arm, place, round, step, result| {
        if (arm, place, round, step) == ("runc", 0, 2, 1) {
            fail(result, 1, "");
        }
    };
    let arm = runsc(&folder.run());
    assert_eq!((arm.verdict, arm.compared), (Verdict::Slower, 5));
    assert_eq!(arm.comparisons[2].n, 4);

    folder.change = |arm, place, round, step, result| {
        if place < 2 && (arm, round, step) == ("runc", 2, 2) {
            fail(result, 1, "");
        }
    };
    folder.factor = 1.3;
    let arm = runsc(&folder.run());
    assert_eq!((arm.verdict, arm.compared), (Verdict::Inconclusive, 3));
    assert!(arm.standing.lost().baseline);
}

#[test]
fn sessions_that_are_missing_or_unfaithful_are_in_no_ratio_and_many_narrow_the_answer() {
    assert!(runsc(&with_missing(Folder::of(24, 24).run(), 2)).whole_folder);

    let mut folder = Folder::of(24, 24);
    folder.change = |_, place, _, step, result| {
        if place >= 22 && step == 2 {
            fail(result, 127, "bash: line 1: pytest: command not found\n");
        }
    };
    let fleet = analyse(&with_missing(folder.run(), 2)).fleet.unwrap();
    let kinds = fleet.not_replayed.iter().map(|session| session.kind).dedup_with_count();
    assert_eq!(kinds.collect_vec(), [(2, Hindrance::Image), (2, Hindrance::Unfaithful)]);
    let arm = &fleet.arms[0];
    assert_eq!((arm.replayed, arm.whole_folder, arm.verdict), (20, false, Verdict::Slower));
    assert!(!has_valid_sample(&analyse(&with_missing(folder.run(), 24))));
}

#[test]
fn a_busy_host_takes_a_small_verdict_and_leaves_a_large_one() {
    for (factor, verdict) in [(1.3, Verdict::Inconclusive), (4.0, Verdict::Slower)] {
        let mut run = Folder { factor, ..Folder::of(24, 24) }.run();
        for sample in run.sessions.iter_mut().flat_map(|session| &mut session.samples) {
            sample.host.busy_before = Some(0.9);
        }
        let arm = runsc(&run);
        assert!(arm.standing.has(DoubtKind::BusyHost));
        assert_eq!((arm.verdict, arm.comparisons[2].verdict), (verdict, Verdict::Slower));
    }
}

#[test]
fn a_run_stops_when_it_is_precise_and_never_before_twenty_sessions() {
    let folder = Folder { arms: &["runc", "runsc", "control"], factor: 1.2, ..Folder::of(500, 30) };
    let mut run = folder.run();
    let mut rule = StoppingRule::default();
    for session in std::mem::take(&mut run.sessions) {
        run.sessions.push(session);
        assert_eq!(rule.is_met(&run), run.sessions.len() >= 20);
    }
    // At 6x, one long session at 1x would change more than a tenth.
    assert!(!StoppingRule::default().is_met(&Folder { factor: 6.0, ..Folder::of(500, 20) }.run()));
}

#[test]
fn a_session_is_repeated_if_an_arm_lost_it() {
    let run = mishaps();
    let wanted = session_runs(&run).filter(|(_, own)| wants_repeat(own));
    assert_eq!(wanted.map(|(session, _)| session.place).collect_vec(), [0, 1, 2, 3]);
}

#[test]
fn the_interval_holds_the_ratio_of_simulated_folders_wherever_the_run_stops() {
    const FOLDERS: usize = 150;
    for spread in Spread::ALL {
        let rules = synthetic::statistics();
        let runs = (0..FOLDERS).map(|seed| simulated_folders::run(spread, 100, None, seed, &rules));
        let held = runs.filter(|run| run.held).count();
        assert!(held * 100 >= FOLDERS * 94, "{spread:?}: {held} of {FOLDERS}");
    }
}

#[test]
fn capacity_mixes_the_sessions_and_gives_no_count_to_an_arm_that_lost_one() {
    let sized = |run: &Run| capacity(run, &analyse(run), NODE, None, &[]);
    let plan = sized(&with_missing(Folder::of(40, 24).run(), 2)).unwrap();
    assert_eq!((plan.traces.len(), &*plan.traces[0].trace), (22, "task-2"));
    assert!(plan.warnings[0].contains("16 were not drawn, and 2 could not"), "{:?}", plan.warnings);
    assert_eq!(plan.runtimes[1].safe.sessions_per_node, Some(6));

    let plan = sized(&mishaps()).unwrap();
    assert_eq!(plan.runtimes[0].safe.sessions_per_node, Some(6));
    assert_eq!(plan.runtimes[1].safe.sessions_per_node, None);
    assert!(plan.runtimes[1].missing[0].reason.contains("task-0"));
    assert!(sized(&with_missing(Folder::of(3, 3).run(), 3)).is_err());
}

fn change_of_time(old: &Run, new: &Run) -> Change {
    changes(old, new, None, |subject| subject.metric == Metric::HostTime).remove(0)
}

#[test]
fn a_change_is_of_the_sessions_that_both_runs_have() {
    let old = Folder::of(60, 44).run();
    let same = change_of_time(&old, &Folder::of(60, 24).run());
    assert_eq!((same.ratio, same.verdict), (Some(1.0), Verdict::Comparable));
    assert!(!Gate::Inconclusive.trips_on(&same));

    let slower = change_of_time(&old, &Folder { factor: 3.0, ..Folder::of(60, 24) }.run());
    assert_eq!(slower.verdict, Verdict::Slower);
    assert_eq!(change_of_time(&old, &mishaps()).lost, Some(Loss::Failing));
}

#[test]
fn runs_of_other_sessions_have_no_change() {
    let old = Folder::of(24, 24).run();
    let mut renamed = old.clone();
    for session in &mut renamed.manifest.fleet.as_mut().unwrap().sessions[6..] {
        session.name += "-other";
    }
    let mut rewritten = old.clone();
    for session in &mut rewritten.sessions {
        session.trace.as_mut().unwrap().cwd = Some("/elsewhere".into());
    }
    for new in [renamed, rewritten] {
        let change = change_of_time(&old, &new);
        assert_eq!((change.ratio, change.verdict), (None, Verdict::Inconclusive));
        assert!(Gate::Slower.trips_on(&change));
    }
}
