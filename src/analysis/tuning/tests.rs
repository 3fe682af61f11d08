//! Confirmations of made-up runs.

use super::*;
use crate::analysis::analyse;
use crate::model::{self, Candidate, CandidateStatus, ChangedSetting, Failure, FailureKind};
use crate::model::{Metric, StepResult};
use crate::protocol::Arm;
use crate::synthetic::{self, HOST_TIME};

pub(crate) const WINNER: &str = "runsc.fast";

/// For each workload, the times of runsc and of the winner, each in 8 rounds within `spread`.
pub(crate) fn run(times: &[(f64, f64)], spread: f64) -> Run {
    let mut run = synthetic::run(&["runc", "runsc", WINNER]);
    let protocol = &mut run.manifest.protocol;
    protocol.statistics.resamples = 500;
    let args = vec!["--network=none".into(), "--fast".into()];
    let start = protocol.arm("runsc").unwrap().clone();
    protocol.arms.push(Arm { name: WINNER.into(), args, ..start });
    let startup = protocol.workload("startup").unwrap().clone();
    protocol.workloads.clear();
    for (&(start, winner), seed) in times.iter().zip((0..).step_by(3)) {
        let name = format!("work-{seed}");
        let workload = crate::protocol::Workload { name: name.clone(), ..startup.clone() };
        run.manifest.protocol.workloads.push(workload);
        for (arm, time, seed) in
            [("runc", 1.0, seed), ("runsc", start, seed + 1), (WINNER, winner, seed + 2)]
        {
            let values = synthetic::noisy(time, spread, 8, seed);
            synthetic::add(&mut run, &name, arm, HOST_TIME, &values);
        }
    }
    run.manifest.plan = run.manifest.new_plan();
    run.manifest.arms[2].path = Some("/usr/bin/runsc".into());
    let changes = vec!["--fast=true".into()];
    let gives_up = "Some care.".into();
    let settings = vec![ChangedSetting { name: "fast".into(), changes, gives_up, risk: None }];
    let status = CandidateStatus::Chosen;
    let winner =
        Candidate { name: WINNER.into(), settings, status, rounds: 2, ..Default::default() };
    let start = "runsc".into();
    let candidates = vec![winner];
    run.manifest.tuning = Some(Tuning {
        start,
        budget: 600.0,
        screening_seconds: 60.0,
        candidates,
        ..Tuning::default()
    });
    run
}

fn confirmed(run: &Run) -> Confirmation {
    analyse(run).tuning.unwrap()
}

fn samples<'a>(run: &'a mut Run, arm: &'a str) -> impl Iterator<Item = &'a mut Sample> {
    run.samples.iter_mut().filter(move |sample| sample.arm == arm)
}

#[test]
fn only_an_interval_that_leaves_no_room_for_a_gain_says_that_nothing_helped() {
    for (winner, spread, expected) in [
        (2.0, 0.02, Outcome::Gain),
        (3.8, 0.01, Outcome::NoGain),
        (6.0, 0.02, Outcome::NoGain),
        (3.8, 0.5, Outcome::Inconclusive),
    ] {
        assert_eq!(
            confirmed(&run(&[(4.0, winner)], spread)).outcome,
            expected,
            "{winner} {spread}"
        );
    }
}

#[test]
fn each_variant_counts_equally_and_a_slower_one_is_shown() {
    let found = confirmed(&run(&[(100.0, 200.0), (8.0, 1.0)], 0.0));
    assert!((found.overall.unwrap().ratio.unwrap() - 0.5).abs() < 1e-9);
    let verdicts = found.variants.iter().map(|it| (it.baseline.as_str(), it.verdict)).collect_vec();
    assert_eq!(verdicts, [("runsc", Verdict::Slower), ("runsc", Verdict::Faster)]);
}

#[test]
fn work_that_is_unfinished_failed_or_different_gives_no_ratio() {
    fn fail(sample: &mut Sample) {
        sample.reading.outcome =
            model::Outcome::Failed(Failure::new(FailureKind::Exit, "it broke"));
    }
    fn exit_differently(run: &mut Run) {
        for sample in &mut run.samples {
            let exit_code = Some(i32::from(sample.arm == WINNER && sample.round == 3));
            sample.reading.steps =
                vec![StepResult { name: "s".into(), exit_code, ..Default::default() }];
        }
    }
    type Damage = fn(&mut Run);
    let cases: [(Damage, _, _); 5] = [
        (|run| run.events.clear(), Outcome::Unfinished, "unfinished"),
        (|run| samples(run, WINNER).take(1).for_each(fail), Outcome::Rejected, "it broke"),
        (|run| samples(run, "runsc").take(4).for_each(fail), Outcome::Inconclusive, "too few"),
        (exit_differently, Outcome::Rejected, "step s exited with 1; under runsc it exited with 0"),
        (
            |run| {
                samples(run, WINNER)
                    .for_each(|it| it.reading.set(Metric::Failures, Unit::Count.of(1.0)))
            },
            Outcome::Rejected,
            "some of the containers failed",
        ),
    ];
    for (damage, outcome, reason) in cases {
        let mut run = run(&[(4.0, 2.0)], 0.02);
        damage(&mut run);
        let found = confirmed(&run);
        assert_eq!((found.outcome, &found.overall), (outcome, &None), "{reason}");
        assert!(found.reason.unwrap().contains(reason), "{reason}");
    }
}

#[test]
fn a_protocols_hypotheses_are_not_judged_on_arms_that_tuning_chose() {
    let mut run = run(&[(4.0, 2.0)], 0.02);
    let claim = "name = 'H'\nstatement = '.'\narms = ['runsc']\nmetric = 'host_time'\nworkload = 'work-0'\nbelow = 9.0";
    run.manifest.protocol.hypotheses.push(toml::from_str(claim).unwrap());
    assert!(analyse(&run).hypotheses.is_empty());
    run.manifest.tuning = None;
    assert!(!analyse(&run).hypotheses.is_empty());
}
