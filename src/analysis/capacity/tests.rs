use super::*;
use crate::analysis::analyse;
use crate::analysis::replay::tests::{self as replays, fail};
use crate::analysis::tests::replay_settings;
use crate::base::units::Unit;
use crate::model::{Failure, FailureKind, Outcome, Profile, Sample, Session, StepResult};
use crate::synthetic;

const MIB: f64 = 1024.0 * 1024.0;

pub const NODE: NodeSize = NodeSize {
    cpus: 8.0,
    memory: 8 << 30,
    pids: 1 << 22,
    pods: None,
    price: Some(0.36),
    cpu_share: 0.8,
    risk: 0.01,
    agent_memory: 0,
};

/// A transcript of 100 s. Under runc its commands take 2 s and 1 s of CPU, and peak at 256 MiB for
/// half of that. Under runsc all is twice as much, and an idle sandbox uses 50 millicores.
pub fn watched(mut run: Run) -> Run {
    for sample in &mut run.samples {
        let factor = if sample.arm == "runsc" { 2.0 } else { 1.0 };
        let reading = &mut sample.reading;
        if sample.workload == "idle-memory" {
            reading.set(Metric::IdleCpu, Unit::Cores.of((factor - 1.0) * 0.05));
            continue;
        }
        let peak = factor * 256.0 * MIB;
        let rest = factor * 8.0 * MIB;
        let footprint = Some(Profile {
            peak,
            tasks: Some(40),
            levels: vec![(rest, factor), (peak, factor)],
            resting: vec![(rest, 1.0)],
            curve: vec![(0.0, rest), (factor, peak)],
        });
        reading.sessions = vec![Session {
            seconds: 2.0 * factor,
            cpu_seconds: Some(factor),
            footprint,
            ..Session::default()
        }];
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
fn the_engines_cpu_takes_room_on_the_node_if_every_round_has_it() {
    let mut run = run();
    for sample in replayed(&mut run) {
        sample.reading.sessions[0].engine_cpu_seconds = Some(1.0);
    }
    let Sizing { session, likely, core_hours_per_1000, .. } = runsc(&run, NODE);
    assert_eq!((session.cpu_seconds, session.engine_cpu_seconds), (Some(7.0), Some(1.0)));
    assert_near(core_hours_per_1000, 8000.0 / 3600.0);
    // 6.4 cores, at 8 s of CPU in 102 s.
    assert_eq!(likely.sessions_per_node, Some(81));

    replayed(&mut run).last().unwrap().reading.sessions[0].engine_cpu_seconds = None;
    let Sizing { session, likely, .. } = runsc(&run, NODE);
    assert_eq!((session.engine_cpu_seconds, likely.sessions_per_node), (None, Some(93)));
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
fn pods_are_a_limit_where_one_is_given_and_on_a_cluster() {
    let large = NodeSize { cpus: 1000.0, memory: 1 << 40, ..NODE };
    let counts = |run: &Run, pods| {
        let Sizing { safe, likely, .. } = runsc(run, NodeSize { pods, ..large });
        [safe, likely].map(|count| (count.sessions_per_node.unwrap(), count.limited_by.unwrap()))
    };
    let mut run = run();
    assert_eq!(counts(&run, None)[0], (2048, Resource::Memory));
    assert_eq!(counts(&run, Some(58)), [(58, Resource::Pods); 2]);
    run.manifest.pool = vec![run.manifest.host.clone()];
    assert_eq!(counts(&run, None), [(110, Resource::Pods); 2]);
    assert_eq!(counts(&run, Some(250)), [(250, Resource::Pods); 2]);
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
        session.cpu_seconds = Some(0.0);
        session.footprint.as_mut().unwrap().peak = MIB;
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
        (|run| replayed(run).for_each(crash), "no valid sample"),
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

fn crash(sample: &mut Sample) {
    sample.reading.outcome = Outcome::Failed(Failure::new(FailureKind::Runtime, ""));
}

fn kill(sample: &mut Sample) {
    sample.reading.outcome = Outcome::Failed(Failure::new(FailureKind::OutOfMemory, ""));
}

/// For each arm, whether it gets a count. One that gets none has no pod size either.
fn counted(run: &Run) -> Vec<bool> {
    let is_counted = |arm: Sizing| {
        let is_counted = arm.safe.sessions_per_node.is_some();
        if !is_counted {
            assert_eq!(
                (arm.likely.sessions_per_node, arm.requests, arm.limits),
                (None, None, None)
            );
            assert!(arm.standing.withheld_by().is_some(), "{arm:?}");
        }
        is_counted
    };
    sized(run, NODE).runtimes.into_iter().map(is_counted).collect()
}

/// A run in which the test step, number 2, takes most of the time and is changed.
fn with_test_step(change: impl Fn(&str, &mut StepResult)) -> Run {
    watched(replays::run(|arm, _, step, result| {
        if step == 2 {
            result.guest_seconds = 3.0;
            result.host_seconds = 3.0;
            change(arm, result);
        }
    }))
}

#[test]
fn an_arm_that_lost_real_work_gets_no_count_and_no_pod_size() {
    assert_eq!(counted(&with_test_step(|_, _| {})), [true, true]);
    let unfaithful = watched(replays::run(|_, _, _, result| fail(result, 127, "")));
    assert_eq!(counted(&unfaithful), [false, false]);
    let cut_off = with_test_step(|_, result| result.exit_code = None);
    assert_eq!(counted(&cut_off), [false, false]);
    let no_pytest =
        with_test_step(|_, it| fail(it, 127, "bash: line 1: pytest: command not found"));
    assert_eq!(counted(&no_pytest), [false, false]);
    let breaks = with_test_step(|arm, result| {
        if arm == "runsc" {
            fail(result, 1, "");
        }
    });
    assert_eq!(counted(&breaks), [true, false]);
    let text = crate::report::capacity::document(&breaks, &sized(&breaks, NODE));
    let text = crate::report::terminal::render(&text);
    let place = |words: &str| text.to_lowercase().find(words).unwrap_or_else(|| panic!("{text}"));
    assert!(
        place("no count for runsc") < place("step 2") && place("step 2") < place("mean cpu"),
        "{text}"
    );
}

#[test]
fn one_session_that_was_cut_short_takes_the_count_and_a_fault_of_the_runtime_does_not() {
    use FailureKind::*;
    for (kind, keeps_count) in [(Timeout, false), (Disk, false), (Exit, false), (Runtime, true)] {
        let mut run = run();
        replayed(&mut run).next().unwrap().reading.outcome =
            Outcome::Failed(Failure::new(kind, ""));
        assert_eq!(counted(&run), [true, keeps_count], "{kind:?}");
    }
}

#[test]
fn the_agents_own_process_is_added_to_every_size_but_the_overhead() {
    let with_agent = runsc(&run(), NodeSize { agent_memory: 512 << 20, ..NODE });
    assert_eq!(with_agent.safe.sessions_per_node, Some(8));
    assert_eq!(with_agent.limits.unwrap().memory, Some(1280.0 * MIB));
    let without = runsc(&run(), NODE);
    assert_near(
        with_agent.session.mean_footprint,
        without.session.mean_footprint.unwrap() + 512.0 * MIB,
    );
    assert_eq!(with_agent.pod_overhead, without.pod_overhead);
}

#[test]
fn pauses_are_not_derived_while_a_command_works_in_the_background() {
    let mut watcher = run();
    watcher.traces.get_mut("mine").unwrap().steps[0].background = true;
    let daemon = watched(replays::run(|_, _, step, result| result.left_running = step > 2));
    for mut run in [watcher, daemon] {
        let Sizing { safe, session, missing, .. } = runsc(&run, NODE);
        assert_eq!((safe.sessions_per_node, session.cpu_seconds), (None, None));
        assert!(missing[0].command.as_ref().unwrap().ends_with("--paced"), "{missing:?}");

        run.traces.get_mut("mine").unwrap().steps[1].pause = Some(1.0);
        replay_settings(&mut run).paced = true;
        assert!(runsc(&run, NODE).safe.sessions_per_node.is_some());
    }
}

#[test]
fn a_long_absence_is_named_and_is_in_no_figure() {
    let mut overnight = run();
    overnight.traces.get_mut("mine").unwrap().steps[2].away = Some(57_600.0);
    let plan = sized(&overnight, NODE);
    assert_eq!(plan.runtimes[1].session.seconds, runsc(&run(), NODE).session.seconds);
    let json = crate::report::capacity::json(&overnight, &plan).unwrap();
    assert!(json.contains("The sandbox is taken to be stopped for that time"), "{json}");
    let page = crate::report::render(crate::report::Format::Markdown, &overnight).unwrap();
    assert!(page.contains("The user was away for") && page.contains("+2.00%"), "{page}");
}

#[test]
fn a_busy_host_takes_the_counts_that_it_could_have_raised() {
    let roomy = NodeSize { cpus: 16.0, memory: 1 << 40, ..NODE };
    let mut run = run();
    for sample in &mut run.samples {
        sample.host.busy_before = Some(1.0);
    }
    // The agent's pauses make up most of this session.
    let with_pauses = runsc(&run, roomy);
    assert_eq!(with_pauses.safe.limited_by, Some(Resource::Cpu));
    assert!(with_pauses.standing.has(DoubtKind::BusyHost));

    // A loop that got half of its core would seem to allow 25 sessions.
    run.traces.get_mut("mine").unwrap().duration = None;
    let loops = runsc(&run, roomy);
    assert_eq!((loops.safe.sessions_per_node, loops.requests), (None, None));
    assert_eq!(loops.standing.withheld_by().unwrap().kind, DoubtKind::BusyHost);
    assert_eq!(runsc(&run, NodeSize { memory: 2 << 30, ..roomy }).safe.sessions_per_node, Some(4));
}
