use super::*;
use crate::analysis::analyse;
use crate::analysis::replay::tests::{self as replays, fail};
use crate::analysis::tests::replay_settings;
use crate::base::units::Unit;
use crate::model::{Failure, FailureKind, Outcome, Profile, Sample, Session};
use crate::synthetic;

const MIB: f64 = 1024.0 * 1024.0;

pub const NODE: NodeSize = NodeSize {
    cpus: 8.0,
    memory: 8 << 30,
    pids: 1 << 22,
    price: Some(0.36),
    cpu_share: 0.8,
    risk: 0.01,
};

/// A transcript of 100 s. Under runc its commands take 2 s and 1 s of CPU, and peak at 256 MiB for
/// half of that. Under runsc all is twice as much, and an idle sandbox uses 50 millicores.
pub fn watched(mut run: Run) -> Run {
    for sample in &mut run.samples {
        let (factor, reading) =
            (if sample.arm == "runsc" { 2.0 } else { 1.0 }, &mut sample.reading);
        if sample.workload == "idle-memory" {
            reading.set(Metric::IdleCpu, Unit::Cores.of((factor - 1.0) * 0.05));
            continue;
        }
        let (peak, rest) = (factor * 256.0 * MIB, factor * 8.0 * MIB);
        let footprint = Some(Profile {
            peak,
            tasks: Some(40),
            levels: vec![(rest, factor), (peak, factor)],
            resting: vec![(rest, 1.0)],
            curve: vec![(0.0, rest), (factor, peak)],
        });
        reading.sessions =
            vec![Session { seconds: 2.0 * factor, cpu_seconds: Some(factor), footprint }];
    }
    run
}

pub fn run() -> Run {
    watched(replays::run(|_, _, _, _| {}))
}

pub fn sized(run: &Run, node: NodeSize) -> Capacity {
    capacity(run, &analyse(run), node, None, &[]).unwrap()
}

fn runsc(run: &Run, node: NodeSize) -> Sizing {
    sized(run, node).runtimes.remove(1)
}

fn replayed(run: &mut Run) -> impl Iterator<Item = &mut Sample> {
    run.samples.iter_mut().filter(|s| s.arm == "runsc" && s.workload == "agent-replay")
}

#[track_caller]
fn assert_near(value: Option<f64>, expected: f64) {
    assert!((value.unwrap() / expected - 1.0).abs() < 1e-9, "{value:?} is not {expected}");
}

#[test]
fn a_session_has_its_commands_and_an_idle_sandbox_over_the_transcripts_duration() {
    let Sizing { session, safe, likely, core_hours_per_1000, missing, .. } = runsc(&run(), NODE);
    assert_near(session.seconds, 102.0);
    assert_near(session.cpu_seconds, 2.0 + 0.05 * 100.0);
    assert_near(session.mean_footprint, (2.0 * 512.0 + 100.0 * 16.0) / 102.0 * MIB);
    assert_near(core_hours_per_1000, 7000.0 / 3600.0);
    assert_eq!((safe.sessions_per_node, safe.limited_by), (Some(16), Some(Resource::Memory)));
    assert_near(safe.cost_per_1000, 0.36 * 1000.0 * 102.0 / 3600.0 / 16.0);
    // 6.4 cores, at 7 s of CPU in 102 s.
    assert_eq!((likely.sessions_per_node, likely.limited_by), (Some(93), Some(Resource::Cpu)));
    assert_eq!(missing, []);
}

#[test]
fn a_paced_session_is_taken_as_it_was_measured() {
    let mut run = run();
    run.traces.get_mut("mine").unwrap().steps[1].pause = Some(1.0);
    replay_settings(&mut run).paced = true;
    let found = sized(&run, NODE);
    let Average { seconds, cpu_seconds, .. } = found.runtimes[1].session;
    assert_eq!(
        (found.traces[0].pauses, seconds, cpu_seconds),
        (Pauses::Replayed, Some(4.0), Some(2.0))
    );
}

#[test]
fn processes_can_be_the_limit_and_a_node_that_is_too_small_has_no_price() {
    let few = runsc(&run(), NodeSize { pids: 400, ..NODE }).safe;
    assert_eq!((few.sessions_per_node, few.limited_by), (Some(10), Some(Resource::Pids)));
    let Sizing { safe, likely, .. } =
        runsc(&run(), NodeSize { memory: 500 << 20, risk: 0.4, ..NODE });
    assert_eq!([safe.sessions_per_node, likely.sessions_per_node], [Some(0); 2]);
    assert_eq!(
        [safe.cost_per_1000, runsc(&run(), NodeSize { price: None, ..NODE }).safe.cost_per_1000],
        [None; 2]
    );
}

#[test]
fn requests_and_overhead_add_up_to_a_session() {
    let Sizing { pod_overhead, requests, limits, .. } = runsc(&run(), NODE);
    let yaml = [pod_overhead, requests, limits].map(|it| it.unwrap().yaml(""));
    let expected =
        ["cpu: 50m\nmemory: 16Mi\n", "cpu: 36m\nmemory: 496Mi\n", "cpu: 2000m\nmemory: 640Mi\n"];
    assert_eq!(yaml, expected);
}

#[test]
fn rounds_that_differ_widen_the_interval_and_too_few_give_none() {
    let mut run = run();
    for sample in replayed(&mut run) {
        let profile = sample.reading.sessions[0].footprint.as_mut().unwrap();
        profile.peak *= f64::from(sample.round);
    }
    let safe = runsc(&run, NODE).safe;
    let (low, high) = safe.sessions_interval.unwrap();
    assert!(low < 5 && safe.sessions_per_node == Some(5) && 5 < high, "{safe:?}");
    run.samples.retain(|sample| sample.round < 5);
    assert_eq!(runsc(&run, NODE).safe.sessions_interval, None);
}

#[test]
fn a_mix_has_the_weighted_cpu_and_the_highest_peak() {
    let mut run = run();
    run.traces.insert("light".into(), run.traces["mine"].clone());
    for mut sample in run.samples.clone().into_iter().filter(|s| s.workload == "agent-replay") {
        sample.reading.labels = synthetic::labels(&[("trace", "light"), ("way", "one-container")]);
        let session = &mut sample.reading.sessions[0];
        (session.cpu_seconds, session.footprint.as_mut().unwrap().peak) = (Some(0.0), MIB);
        run.samples.push(sample);
    }
    let mixed = |name: &str| {
        let weights = [("mine".to_owned(), 1.0), (name.to_owned(), 3.0)];
        capacity(&run, &analyse(&run), NODE, None, &weights)
    };
    let session = mixed("light").unwrap().runtimes.remove(0).session;
    assert_eq!((session.cpu_seconds, session.peak_footprint), (Some(0.25), Some(256.0 * MIB)));
    assert!(mixed("other").unwrap_err().to_string().ends_with("are light, mine"));
}

#[test]
fn what_was_not_measured_or_not_finished_gives_no_count() {
    type Change = fn(&mut Run);
    let changes: [(Change, &str); 5] = [
        (|run| replayed(run).for_each(|s| s.reading.sessions.clear()), "peak footprint"),
        (|run| replayed(run).for_each(|s| s.reading.sessions[0].cpu_seconds = None), "CPU time"),
        (|run| run.samples.retain(|s| s.workload != "idle-memory"), "neither idle CPU"),
        (|run| replayed(run).take(1).for_each(kill), "killed for memory"),
        (|run| replayed(run).for_each(kill), "no valid sample"),
    ];
    for (change, reason) in changes {
        let mut run = run();
        change(&mut run);
        let Sizing { safe, likely, missing, .. } = runsc(&run, NODE);
        assert_eq!([safe.sessions_per_node, likely.sessions_per_node], [None; 2], "{reason}");
        assert_eq!((safe.cost_per_1000, safe.limited_by), (None, None));
        assert!(missing[0].reason.contains(reason), "{missing:?}");
    }
}

fn kill(sample: &mut Sample) {
    sample.reading.outcome = Outcome::Failed(Failure::new(FailureKind::OutOfMemory, ""));
}

#[test]
fn an_unfaithful_replay_gives_no_count_and_a_broken_step_a_warning() {
    let unfaithful = watched(replays::run(|_, _, _, result| fail(result, 127, "")));
    assert!(sized(&unfaithful, NODE).runtimes.iter().all(|it| it.safe.sessions_per_node.is_none()));
    let broken = watched(replays::run(|arm, _, step, result| {
        if (arm, step) == ("runsc", 2) {
            fail(result, 1, "");
        }
    }));
    assert!(sized(&broken, NODE).warnings[0].contains("ends differently under runsc"));
}
