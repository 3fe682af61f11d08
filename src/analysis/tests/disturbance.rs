//! Verdicts on a disturbed host. `docs/evidence.md` quotes what the simulation prints.

use super::*;
use crate::model::Conditions;

fn busy(share: f64) -> Conditions {
    Conditions { busy_before: Some(share), ..Conditions::default() }
}

fn steal(share: f64) -> Conditions {
    Conditions { steal: Some(share), ..Conditions::default() }
}

/// Start-up on a host with two CPUs, where runsc takes `ratio` times as long.
fn disturbed(ratio: f64, of_runc: &Conditions, of_runsc: &Conditions) -> Run {
    let mut run = synthetic::run(&["runc", "runsc"]);
    run.manifest.host.cpus = Some(2);
    add_steady(&mut run, "startup", &[("runc", 1.0), ("runsc", ratio)]);
    for sample in &mut run.samples {
        sample.host.clone_from(if sample.arm == "runc" { of_runc } else { of_runsc });
    }
    run
}

fn effects(comparison: &Comparison) -> Vec<(DoubtKind, Effect)> {
    comparison.standing.doubts().iter().map(|doubt| (doubt.kind, doubt.effect)).collect()
}

#[test]
fn a_verdict_is_withheld_only_where_the_disturbance_could_account_for_it() {
    use Verdict::*;
    for (ratio, host, kind, expected) in [
        (1.2, busy(0.9), DoubtKind::BusyHost, Inconclusive),
        (1.0, busy(0.9), DoubtKind::BusyHost, Inconclusive),
        (0.8, steal(0.3), DoubtKind::Steal, Inconclusive),
        (1.6, busy(0.4), DoubtKind::BusyHost, Slower),
        (2.5, busy(1.0), DoubtKind::BusyHost, Slower),
        (2.5, steal(0.5), DoubtKind::Steal, Slower),
        (0.3, steal(0.3), DoubtKind::Steal, Faster),
    ] {
        let analysis = analyse(&disturbed(ratio, &host, &host));
        let found = find(&analysis, "host_time");
        let effect = if expected == Inconclusive { Effect::Withholds } else { Effect::Shown };
        assert_eq!((found.verdict, effects(found)), (expected, vec![(kind, effect)]), "{ratio}");
        assert!(found.ratio.is_some() && found.rounds_needed.is_none());
    }
    let calm = analyse(&disturbed(1.2, &busy(0.2), &steal(0.04)));
    assert_eq!(find(&calm, "host_time").verdict, Slower);
    assert!(find(&calm, "host_time").standing.is_clear());
}

#[test]
fn a_disturbance_of_one_side_can_only_have_made_that_side_look_worse() {
    let verdict = |of_runc, of_runsc| {
        find(&analyse(&disturbed(1.5, &of_runc, &of_runsc)), "host_time").verdict
    };
    assert_eq!(verdict(steal(0.0), steal(0.2)), Verdict::Inconclusive);
    assert_eq!(verdict(steal(0.2), steal(0.0)), Verdict::Slower);
}

#[test]
fn memory_keeps_its_verdict_on_any_host_and_shows_the_disturbance() {
    let mut run = disturbed(1.2, &busy(1.0), &busy(1.0));
    for sample in &mut run.samples {
        let seconds = sample.reading.value("host_time").unwrap();
        sample.reading.set("footprint", Unit::Bytes.of(seconds * 1e8));
    }
    let analysis = analyse(&run);
    let footprint = find(&analysis, "footprint");
    assert_eq!(footprint.verdict, Verdict::Slower);
    assert_eq!(effects(footprint), [(DoubtKind::BusyHost, Effect::Shown)]);
}

#[test]
fn a_failed_control_takes_the_verdicts_that_are_no_larger_than_its_own() {
    for (ratio, expected) in [(1.35, Verdict::Inconclusive), (2.0, Verdict::Slower)] {
        let mut run = synthetic::run(&["runc", "runsc", "control"]);
        add_steady(&mut run, "startup", &[("runc", 1.0), ("runsc", ratio), ("control", 1.3)]);
        assert_eq!(find(&analyse(&run), "host_time").verdict, expected);

        let rebased = analyse_against(&mut run, "runsc").unwrap();
        let mirrored = expected.mirrored_if(true);
        assert_eq!(rebased.comparisons[0].verdict, mirrored);
        assert!(rebased.comparisons[0].standing.has(DoubtKind::FailedControl));
    }
}

#[test]
fn a_workload_is_not_decided_by_a_verdict_that_is_withheld() {
    let is_decided = |host: Conditions| {
        let run = disturbed(1.3, &host, &host);
        analyse(&run).is_decided(run.manifest.protocol.workload("startup").unwrap())
    };
    assert!(is_decided(busy(0.0)));
    assert!(!is_decided(busy(0.9)));
}

#[test]
fn memory_is_decided_on_the_footprint() {
    let protocol = synthetic::protocol();
    assert_eq!(protocol.workload("idle-memory").unwrap().deciding_metric(), Some("footprint"));
}

#[test]
fn a_hypothesis_is_undecided_where_the_disturbance_reaches_across_its_bound() {
    let outcome = |at_least: f64| {
        let mut run = disturbed(2.5, &busy(0.5), &busy(0.5));
        let claim = serde_json::json!({
            "name": "H", "statement": "", "arms": ["runsc"], "metric": "host_time",
            "workload": "startup", "at_least": at_least,
        });
        run.manifest.protocol.hypotheses = vec![serde_json::from_value(claim).unwrap()];
        analyse(&run).hypotheses[0].outcome
    };
    let expected = [Ruling::Held, Ruling::Undecided, Ruling::Undecided, Ruling::Failed];
    assert_eq!([1.5, 2.0, 3.0, 4.0].map(outcome), expected);
}

#[test]
fn tuning_confirms_no_gain_that_the_disturbance_could_account_for() {
    use tuning::Outcome::*;
    for (winner, expected) in [(3.0, Inconclusive), (4.0, Inconclusive), (1.0, Gain)] {
        let mut run = tuning::tests::run(&[(4.0, winner)], 0.02);
        for sample in &mut run.samples {
            sample.host = busy(0.8);
        }
        let found = analyse(&run).tuning.unwrap();
        assert_eq!((found.outcome, kinds(&found.warnings)), (expected, vec![WarningKind::Busy]));
    }
}

#[test]
fn every_part_of_a_report_shows_the_disturbance_beside_the_figure() {
    let mut run = answer::tests::all_works();
    for sample in &mut run.samples {
        sample.host = busy(0.4);
    }
    let page = crate::report::render(crate::report::Format::Markdown, &run).unwrap();
    for title in ["# What", "What isolation costs", "Summary", "agent-replay"] {
        let section = page.split("\n## ").find(|section| section.starts_with(title)).unwrap();
        assert!(section.contains("about 40% of the host's CPU busy"), "{section}");
    }
}

/// The share of 400 simulated runs of five rounds that say `slower`. Others take about `load` of
/// the CPU, which is read with an error. The arm suffers half as much again as the baseline.
fn share_slower(true_ratio: f64, load: f64, is_recorded: bool) -> f64 {
    const RUNS: u32 = 400;
    let mut random = Random::new(23);
    let mut run = synthetic::run(&["runc", "runsc"]);
    run.manifest.protocol.statistics.resamples = 200;
    let mut slower = 0;
    for _ in 0..RUNS {
        run.samples.clear();
        for (arm, cost, sensitivity) in [("runc", 1.0, 1.0), ("runsc", true_ratio, 1.5)] {
            for sample in synthetic::add(&mut run, "startup", arm, HOST_TIME, &[0.0; 5]) {
                let taken = (load * (1.0 + 0.2 * normal(&mut random))).clamp(0.0, 0.75);
                let noise = (0.03 * normal(&mut random)).exp();
                let seconds = cost * noise / (1.0 - taken).powf(sensitivity);
                sample.reading.set("host_time", Unit::Seconds.of(seconds));
                let read = (taken + 0.05 * normal(&mut random)).clamp(0.0, 1.0);
                sample.host.busy_before = is_recorded.then_some(read);
            }
        }
        slower += u32::from(find(&analyse(&run), "host_time").verdict == Verdict::Slower);
    }
    f64::from(slower) / f64::from(RUNS)
}

#[test]
fn in_simulation_false_verdicts_become_fewer_and_real_costs_are_still_found() {
    for load in [0.4, 0.6] {
        let without_rule = share_slower(1.0, load, false);
        let [equal, start_up, work] = [1.0, 1.6, 2.5].map(|ratio| share_slower(ratio, load, true));
        println!("load {load}: 1x {without_rule} then {equal}; 1.6x {start_up}; 2.5x {work}");
        assert!(equal <= 0.2 && without_rule > 1.5 * equal, "{load}: {without_rule} {equal}");
        assert!(start_up >= 0.75 && work >= 0.9, "{load}: {start_up} {work}");
    }
}
