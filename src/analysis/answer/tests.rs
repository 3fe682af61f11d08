//! What the answer decides for made-up runs.

use super::*;
use crate::analysis::Standing;
use crate::analysis::capacity::capacity;
use crate::analysis::capacity::tests::{NODE, watched};
use crate::analysis::explain::{Explanation, Part};
use crate::analysis::fleet::tests::{Folder, mishaps, with_missing};
use crate::analysis::replay::tests::{self as replays, fail};
use crate::analysis::tests::{assert_near, replay_settings};
use crate::analysis::{Verdict, analyse};
use crate::model::{Cause, Failure, FailureKind, Label, Metric, Outcome, Session, StepResult};

/// The trace of `replay::tests::run`, named by itself, with its memory watched.
pub fn session(change: impl Fn(&str, u32, usize, &mut StepResult)) -> Run {
    let mut run = watched(replays::run(change));
    replay_settings(&mut run).traces = vec!["mine.json".into()];
    for reading in run.samples.iter_mut().map(|sample| &mut sample.reading) {
        let Some(peak) = Session::peak_of(&reading.sessions) else { continue };
        let cpu = reading.sessions[0].cpu_seconds.unwrap();
        reading.set(Metric::PeakFootprint, Metric::PeakFootprint.unit().of(peak));
        reading.set(Metric::CpuTime, Metric::CpuTime.unit().of(cpu));
    }
    run
}

pub fn all_works() -> Run {
    session(|_, _, _, _| {})
}

/// Under runsc the second step fails in every round.
pub fn one_step_breaks() -> Run {
    session(|arm, _, step, result| match (arm, step) {
        ("runsc", 2) => fail(result, 1, "Operation not supported\n"),
        (_, 2) => result.output = "40 passed\n".into(),
        _ => {}
    })
}

pub fn unfaithful() -> Run {
    session(|_, _, _, result| fail(result, 127, "bash: line 1: git: command not found\n"))
}

/// A folder in which runsc takes `factor` times as much, on a host that was nearly full.
pub fn disturbed(factor: f64) -> Run {
    let mut run = Folder { factor, ..Folder::of(24, 24) }.run();
    for sample in run.sessions.iter_mut().flat_map(|session| &mut session.samples) {
        sample.host.busy_before = Some(0.9);
    }
    run
}

/// `first`, and a second trace, `other`, with the samples of `second`.
pub fn two_sessions(mut first: Run, second: &Run) -> Run {
    replay_settings(&mut first).traces.push("other.json".into());
    first.traces.insert("other".into(), second.traces["mine"].clone());
    for sample in second.samples.iter().filter(|sample| sample.workload == "agent-replay") {
        let mut sample = sample.clone();
        sample.reading.labels.extend(Label::Trace.with("other"));
        for step in &mut sample.reading.steps {
            step.name = step.name.replace("mine", "other");
        }
        first.samples.push(sample);
    }
    first
}

fn answer(run: &Run) -> Answer {
    Answer::of(run, &analyse(run), Some(NODE))
}

fn runsc(run: &Run) -> ArmSessions {
    answer(run).sessions.unwrap().arms.remove(0)
}

#[test]
fn a_session_has_the_figures_of_its_comparisons_and_the_count_of_capacity() {
    let run = all_works();
    let analysis = analyse(&run);
    let arm = runsc(&run);
    let time = analysis.comparisons.iter().find(|it| it.metric == Metric::HostTime).unwrap();
    assert_eq!(
        (arm.time.numbers.ratio, arm.time.numbers.interval()),
        (time.ratio, time.interval())
    );
    assert_near(arm.added_share, 0.02);
    assert_near(arm.cpu_with_pauses.map(|cpu| cpu.value), 7.0);

    let plan = capacity(&run, &analysis, NODE, None, &[]).unwrap();
    let node = answer(&run).node.unwrap();
    assert_eq!(node.arms[1].sessions_per_node, Some(16));
    assert_eq!(node.arms[1].cost_per_1000, plan.runtimes[1].safe.cost_per_1000);
}

#[test]
fn a_broken_step_leaves_the_time_of_the_rest_and_takes_the_memory_and_the_count() {
    let run = one_step_breaks();
    let arm = runsc(&run);
    assert_eq!((arm.working, arm.broken), (0, vec!["mine".to_owned()]));
    assert!(arm.time.standing.lost().arm);
    assert_near(arm.time.numbers.difference, 1.8);
    assert!(arm.peak_memory.standing.is_void() && arm.peak_memory.numbers.value.is_none());
    assert_eq!(answer(&run).node.unwrap().arms[1].sessions_per_node, None);
}

#[test]
fn an_arm_with_no_sample_or_only_failed_ones_does_not_work() {
    let mut run = all_works();
    for sample in run.samples.iter_mut().filter(|sample| sample.arm == "runsc") {
        sample.reading.outcome = Outcome::Failed(Failure::new(FailureKind::OutOfMemory, "killed"));
    }
    let arm = runsc(&run);
    assert_eq!((arm.working, arm.out_of_memory.len(), arm.time.numbers.ratio), (0, 1, None));
    assert!(arm.memory_limit.is_some_and(|limit| limit.enough.is_none()));

    run.samples.retain(|sample| sample.arm != "runsc");
    let arm = runsc(&run);
    assert!(arm.working == 0 && arm.example.is_none() && !arm.time.was_attempted());
}

#[test]
fn named_sessions_are_weighed_by_their_length_and_one_without_a_figure_is_told_of() {
    // 2 s become 4 s in the first, and 8 s become 10 s in the second.
    let longer = session(|_, _, step, result| result.guest_seconds += f64::from(step == 1) * 6.0);
    let arm = runsc(&two_sessions(all_works(), &longer));
    assert_near(arm.time.numbers.ratio, 14.0 / 10.0);
    assert_near(arm.time.numbers.difference, 2.0);
    let (low, high) = arm.time.numbers.interval().unwrap();
    assert!(low < 1.4 && 1.4 < high);
    assert_eq!((arm.working, arm.time.verdict), (2, Verdict::Slower));

    let arm = runsc(&two_sessions(all_works(), &one_step_breaks()));
    assert_eq!((arm.working, arm.broken), (1, vec!["other".to_owned()]));
    assert!(arm.peak_memory.standing.has(DoubtKind::PartOfFolder));

    let sessions = answer(&two_sessions(all_works(), &unfaithful())).sessions.unwrap();
    assert_eq!((sessions.found, sessions.replayed, sessions.arms[0].working), (2, 1, 1));
}

#[test]
fn a_folders_mean_session_agrees_with_its_ratio_of_totals() {
    let arm = runsc(&mishaps());
    let numbers = arm.time.numbers;
    assert_near(numbers.ratio, numbers.value.unwrap() / numbers.baseline_value.unwrap());
    assert_near(numbers.difference, numbers.value.unwrap() - numbers.baseline_value.unwrap());
    assert_eq!((arm.working, arm.timeout.unwrap().enough), (40, Some(120.0)));
}

#[test]
fn a_verdict_that_the_host_takes_goes_with_its_numbers_and_the_others_stay() {
    let arm = runsc(&disturbed(1.3));
    assert!(arm.time.is_disturbed() && arm.time.numbers.ratio.is_none());
    assert!(arm.added_share.is_none() && arm.main_program.is_none());
    assert!(arm.peak_memory.numbers.ratio.is_some());
    assert!(runsc(&disturbed(4.0)).time.numbers.ratio.is_some());
}

#[test]
fn the_main_cause_is_the_largest_part_of_all_that_was_added() {
    let run = all_works();
    let cause_in = |standing: &Standing, files: f64, outside: f64, unexplained: f64| {
        let mut analysis = analyse(&run);
        let cause = Cause::FileMetadata;
        analysis.explanations.push(Explanation {
            workload: "agent-replay".into(),
            labels: analysis.replay[0].labels.clone(),
            runtime: "runsc".into(),
            added_outside_steps: Some(outside),
            unexplained: Some(unexplained),
            causes: vec![Part { cause, count: 1, seconds: Some(files), programs: Vec::new() }],
            standing: standing.clone(),
            ..Explanation::default()
        });
        let found = Answer::of(&run, &analysis, None).sessions.unwrap().arms[0].main_cause.unwrap();
        (found.cause, found.share)
    };
    let mut disturbed = Standing::default();
    let cause_with = |a, b, c| cause_in(&Standing::default(), a, b, c);
    let files = Origin::Steps(Cause::FileMetadata);
    disturbed.add(crate::analysis::DoubtKind::Steal.shown("There was steal time."));
    assert_eq!(cause_in(&disturbed, 1.5, 0.5, 0.0), (files, None));
    assert_eq!(cause_with(1.5, 0.5, 0.0), (files, Some(0.75)));
    assert_eq!(cause_with(0.5, 1.5, 0.0), (Origin::Containers, Some(0.75)));
    assert_eq!(cause_with(0.5, 0.5, 1.0).0, Origin::Unexplained);
    assert_eq!(cause_with(3.0, 0.5, -1.5), (files, None));
    assert_eq!(serde_json::to_value(files).unwrap(), "file-metadata");
}

#[test]
fn the_next_step_mends_what_is_wrong_before_it_adds_anything() {
    let mut unfinished = mishaps();
    unfinished.events.clear();
    let runtime = || "runsc".to_owned();
    let fix = "add --pull".to_owned();
    for (run, expected) in [
        (unfinished, NextStep::Resume),
        (
            with_missing(disturbed(1.3), 4),
            NextStep::MendReplay { sessions: 3, example: "task-0".into(), fix },
        ),
        (disturbed(1.3), NextStep::QuietenHost),
        (mishaps(), NextStep::RaiseLimits { runtime: runtime() }),
        (one_step_breaks(), NextStep::MendWork { runtime: runtime() }),
        (Folder::of(40, 3).run(), NextStep::ReplayMoreSessions),
        (all_works(), NextStep::ReplayFolder),
        (Folder::of(40, 24).run(), NextStep::Explain),
    ] {
        assert_eq!(answer(&run).next_step, Some(expected));
    }
}

#[test]
fn the_floor_that_was_added_for_a_wrap_is_no_choice() {
    let mut run = Folder { arms: &["runc", "bubblewrap", "runc-floor"], ..Folder::of(6, 6) }.run();
    replay_settings(&mut run).traces = vec!["any.json".into()];
    run.manifest.protocol.add_sandboxes(&["bubblewrap".to_owned()]).unwrap();
    let answer = answer(&run);
    let arms = answer.sessions.unwrap().arms.into_iter().map(|arm| arm.runtime).collect_vec();
    assert_eq!(arms, ["bubblewrap"]);
    let counted = answer.node.unwrap().arms.into_iter().map(|arm| arm.runtime).collect_vec();
    assert_eq!(counted, ["runc", "bubblewrap"]);
}
