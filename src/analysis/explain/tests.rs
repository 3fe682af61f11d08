//! On made-up counts and times, whose right answers are known.

use proptest::prelude::*;

use super::*;
use crate::analysis::DoubtKind;
use crate::analysis::tests::{assert_near, fail};
use crate::base::units::Unit;
use crate::model::{ByOperation, Counts, Failure, FailureKind, StepResult, Throttled};

fn by_operation<T: Copy>(pairs: &[(&str, T)]) -> ByOperation<T> {
    pairs.iter().map(|(name, value)| ((*name).to_owned(), *value)).collect()
}

fn traced(name: &str, operations: &[(&str, Cause, &str, u64)]) -> TracedStep {
    let owned = |it: &(&str, Cause, &str, u64)| (it.0.to_owned(), it.1, it.2.to_owned(), it.3);
    let counts = Counts { operations: operations.iter().map(owned).collect(), ..Counts::default() };
    TracedStep { name: name.into(), exit_code: Some(0), counts }
}

/// `arm` adds 1 ms to a fault, and 100 ms to an exec apart from its 50 faults.
fn study() -> Study {
    let mut study = Study::asked("work", Labels::new(), "base");
    study.arms = vec!["arm".into(), "base".into()];
    let steps = vec![
        traced("a", &[("cc", Cause::Processes, "exec", 10), ("cc", Cause::Memory, "fault", 500)]),
        traced("b", &[("ld", Cause::Memory, "fault", 2000)]),
    ];
    study.passes.insert("base".into(), TracedPass { steps, failure: None });
    let steps = vec![traced("a", &[]), traced("b", &[])];
    study.passes.insert("arm".into(), TracedPass { steps, failure: None });
    let probes = &mut study.probes;
    probes.contents.insert("fault".into(), by_operation(&[("fault", 1000)]));
    probes.contents.insert("exec".into(), by_operation(&[("exec", 20), ("fault", 1000)]));
    probes.seconds.insert("base".into(), vec![by_operation(&[("fault", 1.0), ("exec", 1.0)])]);
    probes.seconds.insert("arm".into(), vec![by_operation(&[("fault", 2.0), ("exec", 4.0)])]);
    study
}

fn sample(arm: &str, seconds: [f64; 2]) -> Sample {
    let mut sample = Sample { workload: "work".into(), arm: arm.into(), ..Sample::default() };
    let step =
        |guest_seconds| StepResult { exit_code: Some(0), guest_seconds, ..StepResult::default() };
    sample.reading.steps = seconds.map(step).to_vec();
    sample.reading.set(Metric::GuestTime, Unit::Seconds.of(seconds[0] + seconds[1]));
    sample.reading.set(Metric::HostTime, Unit::Seconds.of(1.5 * (seconds[0] + seconds[1])));
    sample
}

fn samples() -> Vec<Sample> {
    vec![sample("base", [1.0, 1.0]), sample("arm", [3.0, 4.0])]
}

fn explained(study: &Study, samples: &[Sample]) -> Explanation {
    explain(study, "base", samples).into_iter().exactly_one().unwrap()
}

fn pass<'a>(study: &'a mut Study, arm: &str) -> &'a mut TracedPass {
    study.passes.get_mut(arm).unwrap()
}

#[test]
fn the_faults_of_an_exec_are_paid_for_once() {
    let found = explained(&study(), &samples());
    let [memory, processes] = [&found.causes[0], &found.causes[1]];
    assert_eq!([memory.cause, processes.cause], [Cause::Memory, Cause::Processes]);
    assert_near(memory.seconds, 2.5);
    assert_near(processes.seconds, 1.0);
    assert_eq!(memory.programs.iter().map(|it| &it.program).collect_vec(), ["ld", "cc"]);
    assert_near(found.added, 5.0);
    assert_near(found.unexplained, 1.5);
    assert_near(found.added_outside_steps, 2.5);
    assert_eq!((found.steps[0].main_cause, found.steps[0].added), (Cause::Processes, 2.0));
    assert!(found.problems.is_empty() && found.unmeasured.is_empty(), "{found:?}");
}

#[test]
fn the_causes_do_not_follow_the_time_that_they_are_to_explain() {
    let quick = explained(&study(), &[sample("base", [1.0, 1.0]), sample("arm", [1.5, 1.5])]);
    assert_eq!(quick.causes, explained(&study(), &samples()).causes);
    assert_near(quick.unexplained, -2.5);
}

#[test]
fn one_disturbed_round_of_probes_shows_in_the_range_and_not_in_the_causes() {
    let mut study = study();
    for rounds in study.probes.seconds.values_mut() {
        *rounds = vec![rounds[0].clone(); 3];
    }
    study.probes.seconds.get_mut("arm").unwrap()[1].insert("exec".into(), 24.0);
    let found = explained(&study, &samples());
    assert_near(found.unexplained, 1.5);
    assert_near(found.explained_range.map(|range| range[1]), 13.5);
}

#[test]
fn what_has_no_price_or_no_count_is_named_and_is_not_zero() {
    let mut study = study();
    study.probes.seconds.get_mut("arm").unwrap()[0].remove("exec");
    study.probes.contents.insert("pause".into(), by_operation(&[("fault", 3)]));
    let found = explained(&study, &samples());
    assert_eq!(found.unmeasured, ["exec", "pause"]);
    let processes = found.causes.iter().find(|part| part.cause == Cause::Processes);
    assert_eq!(processes.unwrap().seconds, None);
    assert_near(found.unexplained, 2.5);
}

#[test]
fn a_step_that_goes_otherwise_under_the_tracer_is_left_out_on_both_sides() {
    let mut study = study();
    pass(&mut study, "base").steps[1].exit_code = Some(1);
    let found = explained(&study, &samples());
    assert_eq!(found.left_out, ["b"]);
    assert_near(found.added, 2.0);
    assert_near(found.unexplained, 0.5);
}

fn cause(found: &Explanation, cause: Cause) -> Option<&Part> {
    found.causes.iter().find(|part| part.cause == cause)
}

fn throttled(seconds: [f64; 2]) -> Option<Vec<Throttled>> {
    Some(seconds.map(|seconds| Throttled { periods: 4, seconds }).to_vec())
}

#[test]
fn a_study_that_did_not_look_for_timers_or_throttling_does_not_list_them() {
    let found = explained(&study(), &samples());
    assert_eq!((found.causes.len(), found.throttled), (7, None));
}

#[test]
fn throttling_adds_what_the_arm_lost_beyond_the_baseline_in_the_steps_that_count() {
    let mut study = study();
    study.throttled.insert("base".into(), throttled([0.25, 0.25]));
    study.throttled.insert("arm".into(), throttled([0.5, 1.0]));
    let found = explained(&study, &samples());
    assert_eq!(found.throttled, Some(ThrottledTime { runtime: 1.5, baseline: 0.5 }));
    assert_near(cause(&found, Cause::Throttling).unwrap().seconds, 1.0);
    assert_near(found.unexplained, 0.5);

    pass(&mut study, "base").steps[1].exit_code = Some(1);
    assert_near(cause(&explained(&study, &samples()), Cause::Throttling).unwrap().seconds, 0.25);
}

#[test]
fn throttling_that_is_unknown_on_one_side_is_named_and_is_not_zero() {
    let mut study = study();
    study.throttled.insert("base".into(), throttled([0.25, 0.25]));
    study.throttled.insert("arm".into(), None);
    let found = explained(&study, &samples());
    assert_eq!(cause(&found, Cause::Throttling).unwrap().seconds, None);
    assert_eq!(found.unmeasured, ["throttling"]);
    assert_near(found.unexplained, 1.5);
}

#[test]
fn half_a_pass_gives_no_split_and_no_list_of_missing_calls() {
    let mut study = study();
    pass(&mut study, "base").steps.pop();
    pass(&mut study, "base").failure = Some(Failure::new(FailureKind::Runtime, "it died"));
    let found = explained(&study, &samples());
    assert!(found.causes.is_empty());
    assert_eq!((found.unexplained, found.missing_calls), (None, None));
    assert_eq!(found.problems, ["Tracing failed under base: it died"]);
}

#[test]
fn a_call_is_missing_if_it_works_in_that_step_under_the_baseline_and_never_in_the_arm() {
    let mut study = study();
    pass(&mut study, "base").steps[0].counts.worked = vec!["openat2".into(), "access".into()];
    let arm = &mut pass(&mut study, "arm").steps;
    arm[0].counts.failed =
        ["openat2", "access", "clone3"].map(|call| (call.to_owned(), libc::ENOSYS, 2)).to_vec();
    arm[1].counts.worked = vec!["access".into()];
    // It matters most where the arm has no valid sample.
    let mut samples = samples();
    fail(&mut samples[1], FailureKind::Exit);

    let found = explained(&study, &samples);
    let (call, errno, steps) = ("openat2".into(), "ENOSYS".into(), vec!["a".into()]);
    assert_eq!(found.missing_call_details, [MissingCall { call, errno, count: 2, steps }]);
    assert_eq!(found.missing_calls.unwrap(), ["openat2"]);
    assert!(found.added.is_none() && found.causes.is_empty() && found.problems.len() == 1);
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(17),
        ..ProptestConfig::with_cases(64)
    })]

    #[test]
    fn prices_are_recovered_from_probes_that_hold_each_other(
        fork in -1e-3..1e-1_f64,
        inherit in 0.0..1e-3_f64,
        mappings in 1..40_u32,
    ) {
        let mut probes = crate::model::Probes::default();
        let mut times = ByOperation::new();
        for (name, copied) in [("fork", 20 * mappings), ("inherit", 20 * (mappings + 24))] {
            probes.contents.insert(name.into(), by_operation(&[("fork", 20), ("inherit", copied.into())]));
            times.insert(name.into(), 20.0 * fork + f64::from(copied) * inherit);
        }
        probes.seconds.insert("arm".into(), vec![times]);
        probes.seconds.insert("base".into(), vec![by_operation(&[("fork", 0.0), ("inherit", 0.0)])]);
        let prices = Prices::of(&probes, "arm", "base").unwrap().typical;
        assert_near(prices.get("fork").copied(), fork);
        assert_near(prices.get("inherit").copied(), inherit);
    }
}

#[test]
fn a_host_that_was_disturbed_during_the_samples_or_the_probes_is_in_the_standing() {
    let doubts = |in_samples, in_probes| {
        let mut run = crate::analysis::replay::tests::run(|_, _, _, _| {});
        run.samples.iter_mut().for_each(|sample| sample.host.steal = Some(in_samples));
        let timed = run.samples.iter().find(|sample| !sample.reading.steps.is_empty()).unwrap();
        let mut study = Study::asked(&timed.workload, timed.reading.labels.clone(), "runc");
        study.arms = vec!["runc".into(), "runsc".into()];
        let busy_before = Some(in_probes);
        study.probes.host = vec![crate::model::Conditions { busy_before, ..Default::default() }];
        run.studies.push(study);
        let standing = crate::analysis::analyse(&run).explanations.remove(0).standing;
        standing.doubts().iter().map(|doubt| doubt.kind).collect_vec()
    };
    assert_eq!(doubts(0.01, 0.01), []);
    assert_eq!(doubts(0.3, 0.01), [DoubtKind::Steal]);
    assert_eq!(doubts(0.01, 0.6), [DoubtKind::BusyHost]);
}
