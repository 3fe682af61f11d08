//! On a made-up run. No figure in it was measured.

use super::*;
use crate::analysis::Verdict;
use crate::base::units::Unit::{self, Bytes, Count, Fraction, PerSecond, Seconds};
use crate::model::Reading;
use crate::protocol::{CollectionMode, Density, Kind};
use crate::synthetic;

const MIB: f64 = 1024.0 * 1024.0;

fn add<'a>(
    run: &'a mut Run,
    (arm, phase, count): (&str, &str, u32),
    metrics: &[(&str, Unit, f64)],
) -> &'a mut Reading {
    let labels = synthetic::labels(&[("phase", phase), ("sandboxes", &count.to_string())]);
    let metrics = metrics.iter().map(|(name, unit, value)| ((*name).to_owned(), unit.of(*value)));
    let reading = Reading { labels, metrics: metrics.collect(), ..Reading::default() };
    let sample = Sample {
        workload: "density".into(),
        arm: arm.into(),
        round: 1,
        reading,
        ..Sample::default()
    };
    &mut run.samples.push_mut(sample).reading
}

/// On 2 CPUs and 8 GiB. Each sandbox takes 20 MiB, 30 tasks and `cores`.
fn add_ramp<'a>(run: &'a mut Run, arm: &str, cores: f64, counts: &[u32]) -> &'a mut Reading {
    for (count, noise) in counts.iter().zip([0.001, -0.001].into_iter().cycle()) {
        let n = f64::from(*count);
        let fall = n * 20.0 * MIB;
        let step = [
            ("start_p50", Seconds, 0.3),
            ("start_p95", Seconds, 0.4),
            ("memory_fall", Bytes, fall),
            ("mem_available", Bytes, 8190.0 * MIB - fall),
            ("node_cpu", Fraction, 0.01 + noise + n * cores / 2.0),
            ("tasks", Count, 200.0 + n * 30.0),
        ];
        add(run, (arm, "ramp", *count), &step[if *count == 0 { 2 } else { 0 }..]);
    }
    let host = [("cpus", Count, 2.0), ("task_limit", Count, 32768.0)];
    add(run, (arm, "end", counts[counts.len() - 1]), &host)
}

fn stop(reading: &mut Reading, limit: GuardLimit, reason: &str) {
    reading.notes = synthetic::labels(&[("limit", limit.name()), ("reason", reason)]);
}

fn add_windows(run: &mut Run, count: u32, mode: CollectionMode, windows: usize) {
    let (cpu, peak, latency, caller, subprocesses) = match mode {
        CollectionMode::None => (0.30, 0.35, 0.0, 0.0, 0.0),
        CollectionMode::SubprocessBulk => (0.60, 0.98, 2.0, 0.020, 30.0),
        CollectionMode::SubprocessPaced => (0.60, 0.65, 0.03, 0.020, 30.0),
        CollectionMode::Direct => (0.33, 0.5, 0.002, 0.0002, 0.0),
    };
    for noise in synthetic::noisy(1.0, 0.01, windows, mode as u64) {
        let figures = [
            ("node_cpu", Fraction, cpu * noise),
            ("node_cpu_p95", Fraction, peak * noise),
            ("forks", PerSecond, subprocesses * noise),
            ("duration", Seconds, 180.0),
            ("subprocesses", Count, subprocesses),
            ("missed", Count, 0.0),
            ("overlap", Count, subprocesses.min(4.0)),
            ("call_p95", Seconds, latency * noise),
            ("caller_cpu", Seconds, caller * noise),
        ];
        let figures = &figures[..if mode == CollectionMode::None { 7 } else { 9 }];
        let window = add(run, ("runsc", "collection", count), figures);
        window.labels.insert("collector".into(), mode.name().into());
    }
}

/// runc reaches its count. The guard stops runsc at 30, which then has five windows of each mode.
pub fn run() -> Run {
    let mut run = synthetic::run(&["runc", "runsc"]);
    let workloads = &mut run.manifest.protocol.workloads;
    let kind = Kind::Density(Density { count: 64, ..Density::example() });
    *workloads = vec![Workload { name: "density".into(), kind, ..workloads[0].clone() }];
    add_ramp(&mut run, "runc", 0.0, &[0, 8, 16, 32, 64]);
    let burst = [
        ("size", Count, 16.0),
        ("start_p50", Seconds, 2.0),
        ("start_p95", Seconds, 3.0),
        ("failures", Count, 0.0),
    ];
    add(&mut run, ("runc", "burst", 8), &burst);
    stop(
        add_ramp(&mut run, "runsc", 0.039, &[0, 8, 16, 30]),
        GuardLimit::IdleCpu,
        "31 would be too many",
    );
    stop(
        add(&mut run, ("runsc", "burst", 8), &burst[..1]),
        GuardLimit::IdleCpu,
        "24 would be too many",
    );
    for mode in CollectionMode::ALL {
        add_windows(&mut run, 30, mode, 5);
    }
    run
}

fn findings(run: &Run) -> Findings {
    analyse(run, &run.manifest.protocol.workloads[0])
}

#[test]
fn a_slope_has_the_textbook_interval() {
    // The residuals' squares sum to 2.4, and Student's 97.5% point for 3 degrees is 3.182446.
    let points = [(1.0, 2.0), (2.0, 4.0), (3.0, 5.0), (4.0, 4.0), (5.0, 5.0)];
    let slope = ramp::slope(&points, 0.95).unwrap();
    assert!((slope.value - 0.6).abs() < 1e-9);
    assert!((slope.ci_high.unwrap() - (0.6 + 3.182446 * 0.08_f64.sqrt())).abs() < 1e-4);
    assert_eq!(ramp::slope(&points[..2], 0.95), Some(Bounded::new(2.0, None)));
    assert_eq!(ramp::slope(&points[..1], 0.95), None);
}

#[test]
fn the_first_resource_to_run_out_is_projected_and_noise_is_no_cost() {
    let [runc, runsc] = &findings(&run()).ramps[..] else { panic!("not two ramps") };
    assert!((runc.marginal_memory.unwrap().value - 20.0 * MIB).abs() < 1.0);
    assert!(!runc.marginal_cpu.unwrap().is_above_zero());
    let projected = |sandboxes, resource| Some(Exhaustion { sandboxes, resource, reached: false });
    assert_eq!(runc.runs_out, projected(409.0, Resource::Memory));
    assert!((runsc.marginal_cpu.unwrap().value - 0.039).abs() < 0.0005);
    assert_eq!(runsc.runs_out, projected(50.0, Resource::Cpu));
}

#[test]
fn dev_shm_runs_out_first_only_for_an_arm_that_fills_it() {
    for (each, expected) in [(19.0, Resource::SharedMemory), (0.0, Resource::Memory)] {
        let mut run = run();
        for sample in &mut run.samples {
            let count = f64::from(super::sandboxes(sample).unwrap());
            sample.reading.set("shm_available", Unit::Bytes.of((4000.0 - each * count) * MIB));
        }
        assert_eq!(findings(&run).ramps[0].runs_out.unwrap().resource, expected);
    }
}

#[test]
fn a_hard_limit_is_reached_but_not_by_a_ramp_that_never_began() {
    for (counts, expected) in [(&[0, 8, 16][..], Some(16.0)), (&[0], None)] {
        let mut run = run();
        run.samples.clear();
        stop(add_ramp(&mut run, "runc", 0.0, counts), GuardLimit::Memory, "too little");
        let reached =
            |sandboxes| Exhaustion { sandboxes, resource: Resource::Memory, reached: true };
        assert_eq!(findings(&run).ramps[0].runs_out, expected.map(reached));
    }
}

#[test]
fn modes_are_compared_over_windows() {
    let collection = &findings(&run()).collections[0];
    let bulk = &collection.modes[1];
    assert_eq!(
        (bulk.windows, bulk.value("subprocesses"), bulk.value("overlap")),
        (5, Some(150.0), Some(4.0))
    );
    let above = bulk.above_floor.unwrap();
    assert!(above.ci_low.unwrap() > 0.57 && above.ci_high.unwrap() < 0.63, "{above:?}");
    let verdicts: Vec<_> = collection.pacing.iter().map(|paced| paced.verdict).collect();
    assert_eq!(verdicts, [Verdict::Comparable, Verdict::Faster, Verdict::Faster]);
    assert!((collection.direct.ratio.unwrap() - 0.01).abs() < 0.001);
}

#[test]
fn windows_with_another_count_are_kept_apart() {
    let mut run = run();
    add_windows(&mut run, 29, CollectionMode::Direct, 2);
    let [full, fewer] = &findings(&run).collections[..] else { panic!("not two counts") };
    assert_eq!((full.sandboxes, full.modes[3].windows), (30, 5));
    assert_eq!((fewer.sandboxes, fewer.modes[3].windows), (29, 2));
    assert_eq!(fewer.modes[3].above_floor, None);
    assert_eq!(fewer.direct.verdict, Verdict::TooFewSamples);
}

#[test]
fn a_disturbed_host_puts_its_doubt_on_every_figure_and_takes_a_small_verdict() {
    let found = |steal: f64| {
        let mut run = run();
        run.samples.iter_mut().for_each(|sample| sample.host.steal = Some(steal));
        analyse(&run, &run.manifest.protocol.workloads[0])
    };
    for (steal, is_doubted) in [(0.01, false), (0.7, true)] {
        let Findings { ramps, collections, .. } = found(steal);
        let of_ramps = ramps.iter().map(|ramp| &ramp.standing);
        for standing in of_ramps.chain([&collections[0].standing, &collections[0].direct.standing])
        {
            assert_eq!(standing.has(crate::analysis::DoubtKind::Steal), is_doubted);
        }
        let [_, peak_cpu, latency] = &collections[0].pacing[..] else { panic!("three figures") };
        let small = if is_doubted { Verdict::Inconclusive } else { Verdict::Faster };
        assert_eq!((peak_cpu.verdict, latency.verdict), (small, Verdict::Faster));
    }
}
