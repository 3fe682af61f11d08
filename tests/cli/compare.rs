//! `bench compare`.

use crate::synthetic::{self, HOST_TIME, add, noisy};
use sandbox_bench::base::units::Unit;
use sandbox_bench::model::{Action, Failure, FailureKind, Outcome};
use sandbox_bench::store::Run;
use serde_json::json;

use crate::support::{Ran, assert_has, bench, exits, fixture};

/// 30 rounds of start-up, with each arm's median and the spread of all.
fn run(arms: &[(&str, f64)], spread: f64, seed: u64) -> Run {
    measured(HOST_TIME, arms, spread, seed)
}

fn measured(metric: (&str, Unit), arms: &[(&str, f64)], spread: f64, seed: u64) -> Run {
    let mut run = synthetic::run(&arms.iter().map(|(arm, _)| *arm).collect::<Vec<_>>());
    run.manifest.protocol.workloads.truncate(1);
    for (&(arm, median), seed) in arms.iter().zip(seed * 100..) {
        add(&mut run, "startup", arm, metric, &noisy(median, spread, 30, seed));
    }
    run
}

fn before() -> Run {
    run(&[("runc", 1.0), ("runsc", 1.5)], 0.02, 1)
}

fn again() -> Run {
    run(&[("runc", 1.0), ("runsc", 1.5)], 0.02, 2)
}

#[track_caller]
fn compare(status: i32, old: &Run, new: &Run, options: &str) -> Ran {
    let folder = tempfile::tempdir().unwrap();
    old.save(&folder.path().join("old")).unwrap();
    new.save(&folder.path().join("new")).unwrap();
    exits(status, bench(folder.path(), &["compare", "old", "new"]).args(options.split_whitespace()))
}

fn fail(run: &mut Run, place: usize, kind: FailureKind) {
    run.samples[place].reading.outcome = Outcome::Failed(Failure::new(kind, "made up"));
}

#[test]
fn a_grown_overhead_trips_the_gate_and_only_the_gate() {
    let after = run(&[("runc", 1.0), ("runsc", 1.8)], 0.02, 2);
    let change = compare(0, &before(), &after, "--format json").json()["changes"][0].take();
    assert_eq!(change["verdict"], "slower");
    let bounds =
        ["ci_low", "ratio", "ci_high"].map(|key| format!("{:.6}", change[key].as_f64().unwrap()));
    // Pinned: a later release must give these very bounds.
    assert_eq!(bounds, ["1.188710", "1.208349", "1.223726"]);
    let ran = compare(3, &before(), &after, "--fail-on slower");
    assert_has(&ran.stderr, "runsc in startup, host time: slower 1.2");
    assert_has(&ran.stdout, "The gate failed.");
}

#[test]
fn a_host_that_is_slower_for_every_arm_passes_and_the_pass_states_its_bound() {
    let after = run(&[("runc", 3.0), ("runsc", 4.5)], 0.02, 2);
    let report = compare(0, &before(), &after, "--fail-on inconclusive --format json").json();
    assert_eq!(report["gate"], json!({"fail_on": "inconclusive", "passed": true, "causes": []}));
    let bound = &report["largest_allowed"][0]["ratio"];
    assert_eq!(*bound, report["changes"][0]["ci_high"]);
    let text = compare(0, &before(), &after, "--fail-on slower").stdout;
    assert_has(&text, "The largest regression that the intervals still allow:");
    assert_has(&text, &format!("{:.2}x, for runsc in startup", bound.as_f64().unwrap()));
}

#[test]
fn noise_passes_the_first_gate_and_trips_the_stricter_one() {
    let noisy = run(&[("runc", 1.0), ("runsc", 1.4)], 0.3, 2);
    compare(0, &before(), &noisy, "--fail-on slower");
    assert_has(&compare(3, &before(), &noisy, "--fail-on inconclusive").stderr, "inconclusive");
}

#[test]
fn an_arm_that_is_now_missing_failing_or_short_of_samples_trips_the_gate() {
    let arms = [("runc", 1.0), ("runsc", 1.5), ("kata-clh", 2.0)];
    let old = run(&arms, 0.02, 1);
    let changed = |change: fn(&mut Run)| {
        let mut new = run(&arms, 0.02, 2);
        change(&mut new);
        new
    };
    for (new, lost) in [
        (again(), "missing"),
        (changed(|run| run.samples.truncate(60)), "missing"),
        (changed(|run| fail(run, 89, FailureKind::Exit)), "failing"),
        (changed(|run| fail(run, 0, FailureKind::Timeout)), "failing"),
        (changed(|run| run.samples.truncate(63)), "short-of-samples"),
        (changed(|run| run.samples.truncate(80)), "short-of-samples"),
    ] {
        let report = compare(3, &old, &new, "--fail-on slower --format json").json();
        assert_eq!(report["changes"][1]["lost"], lost);
    }
    let fewer_by_plan = changed(|run| {
        run.manifest.protocol.workloads[0].rounds = 10;
        run.samples.retain(|sample| sample.round <= 10);
    });
    compare(0, &old, &fewer_by_plan, "--fail-on slower");
    assert_has(&compare(0, &again(), &old, "--fail-on inconclusive").stdout, "only in the new run");
}

#[test]
fn a_gate_that_can_compare_nothing_does_not_pass() {
    let mut few = before();
    few.samples.retain(|sample| sample.round <= 3);
    let only_control = run(&[("runc", 1.0), ("control", 1.0)], 0.02, 1);
    for (old, new) in [(&few, &again()), (&only_control, &only_control)] {
        assert_has(&compare(3, old, new, "--fail-on slower").stderr, "nothing could be compared");
    }
    assert_has(&compare(2, &before(), &again(), "--metrics host_time,psss").stderr, "for psss");
}

#[test]
fn survivors_never_show_that_nothing_changed() {
    let (mut old, mut new) = (before(), again());
    fail(&mut old, 59, FailureKind::Timeout);
    fail(&mut new, 59, FailureKind::Timeout);
    assert_has(&compare(3, &old, &new, "--fail-on inconclusive").stderr, "inconclusive");
}

#[test]
fn a_failed_control_warns_and_leaves_no_proof_that_nothing_changed() {
    let with =
        |control, seed| run(&[("runc", 1.0), ("runsc", 1.5), ("control", control)], 0.02, seed);
    let ran = compare(0, &with(1.0, 1), &with(1.3, 2), "--fail-on slower");
    assert_has(
        &ran.stdout,
        "The control changed, so the host itself may have changed: control in startup",
    );
    compare(3, &with(1.0, 1), &with(1.3, 2), "--fail-on inconclusive");
}

#[test]
fn a_change_that_the_hosts_could_account_for_has_no_verdict_and_does_not_pass() {
    let under_steal = |factor: f64| {
        let mut run = run(&[("runc", 1.0), ("runsc", 1.5 * factor)], 0.02, 2);
        run.manifest.host.cpus = Some(2);
        run.samples.iter_mut().for_each(|sample| sample.host.steal = Some(0.3));
        run
    };
    for (factor, verdict) in [(1.4, "inconclusive"), (0.8, "inconclusive"), (3.0, "slower")] {
        let report = compare(3, &before(), &under_steal(factor), "--fail-on slower --format json");
        let change = report.json()["changes"][0].take();
        assert_eq!(change["verdict"], verdict);
        assert_eq!(change["standing"][0]["kind"], "steal");
    }
    compare(0, &before(), &under_steal(1.0), "--fail-on slower");
    compare(3, &before(), &under_steal(1.0), "--fail-on inconclusive --tolerance 1.25");
}

/// The same study on the same machine, on a quiet day and on one with much steal time.
#[test]
fn the_study_on_a_day_with_steal_time_is_no_regression_and_says_why() {
    let quiet = Run::open(&fixture("run/study-0.2")).unwrap();
    let mut disturbed = quiet.clone();
    // For each variant: how much the ratio grew, and the median steal under runc and under runsc.
    let measured = [
        ("agent-replay", "rootfs", 1.63, [0.33, 0.37]),
        ("lua-build", "rootfs", 1.37, [0.10, 0.16]),
        ("small-files", "rootfs", 1.57, [0.08, 0.21]),
        ("small-files", "volume", 1.85, [0.06, 0.23]),
    ];
    for (workload, storage, growth, [of_runc, of_runsc]) in measured {
        for sample in disturbed.samples.iter_mut().filter(|sample| sample.workload == workload) {
            if sample.reading.labels["storage"] != storage {
                continue;
            }
            sample.host.steal = Some(of_runc);
            if sample.arm == "runsc" {
                sample.host.steal = Some(of_runsc);
                sample.reading.metrics.get_mut("host_time").unwrap().value *= growth;
            }
        }
    }
    let options = "--metrics host_time --fail-on slower --format json";
    let report = compare(3, &quiet, &disturbed, options).json();
    assert!(report["changes"].as_array().unwrap().iter().all(|it| it["verdict"] != "slower"));
    let causes = report["gate"]["causes"].as_array().unwrap();
    assert_eq!(causes.len(), measured.len(), "{causes:?}");
    for cause in causes {
        assert_has(cause.as_str().unwrap(), "steal time could account for it");
    }
}

#[test]
fn runs_of_different_traces_or_repositories_have_no_verdict_and_do_not_pass() {
    let old = Run::open(&fixture("run/study-0.2")).unwrap();
    let options = "--workloads agent-replay --metrics host_time --fail-on slower --format json";
    let changed = |change: fn(&mut Run)| {
        let mut new = old.clone();
        change(&mut new);
        new
    };
    let other_trace = changed(|run| {
        let step = &mut run.traces.values_mut().next().unwrap().steps[0];
        step.action = Action::Command { command: "sleep 3".into() };
    });
    let other_repo = changed(|run| {
        run.manifest.repos.insert("--repo".into(), "0".repeat(64));
    });
    for (new, field) in [(other_trace, "traces."), (other_repo, "repos.")] {
        let report = compare(3, &old, &new, options).json();
        let change = &report["changes"][0];
        assert_eq!((&change["verdict"], &change["ratio"]), (&json!("inconclusive"), &json!(null)));
        assert_eq!(change["standing"][0]["kind"], "other-work");
        assert_has(&report["differences"].to_string(), field);
    }
    let other_place = changed(|run| run.traces.values_mut().for_each(|it| it.description = None));
    compare(0, &old, &other_place, options);
}

#[test]
fn less_throughput_is_a_regression_and_a_zero_baseline_gives_a_difference() {
    let with = |metric, runc, runsc| measured(metric, &[("runc", runc), ("runsc", runsc)], 0.02, 1);
    let (throughput, idle) = (("throughput", Unit::PerHour), ("idle_cpu", Unit::Cores));
    compare(3, &with(throughput, 100.0, 80.0), &with(throughput, 100.0, 60.0), "--fail-on slower");
    let ran = compare(0, &with(throughput, 100.0, 60.0), &with(throughput, 100.0, 80.0), "");
    assert_has(&ran.stdout, "- 0.7");
    let ran = compare(3, &with(idle, 0.0, 0.01), &with(idle, 0.0, 0.04), "--fail-on slower");
    assert_has(&ran.stderr, "idle CPU: more CPU +");
}

#[test]
fn the_new_protocol_cannot_loosen_the_gate_and_what_else_differs_is_listed() {
    let mut new = run(&[("runc", 1.0), ("runsc", 1.8), ("kata-clh", 2.0)], 0.02, 2);
    new.manifest.protocol.statistics.slower_above = 9.0;
    new.manifest.host.kernel = Some("7.0".into());
    new.manifest.arms[1].version = Some("2".into());
    new.manifest.images.insert("base".into(), "sha256:1".into());
    let report = compare(3, &before(), &new, "--fail-on slower --format json").json();
    let expected = json!([
        {"field": "arms.kata-clh", "old": null, "new": "present"},
        {"field": "arms.runsc.version", "old": null, "new": "2"},
        {"field": "host.kernel", "old": null, "new": "7.0"},
        {"field": "images.base", "old": null, "new": "sha256:1"},
        {"field": "protocol.statistics.slower_above", "old": "1.1", "new": "9.0"},
    ]);
    assert_eq!(report["differences"], expected);
}

#[test]
fn another_kernel_under_the_same_runsc_is_listed_and_another_folder_is_not() {
    use sandbox_bench::model::{Program, ProgramRole};
    let installed = |mut run: Run, folder: &str, kernel: &str| {
        for (role, sha256) in [(ProgramRole::Runtime, "aa"), (ProgramRole::Sentry, kernel)] {
            let path = format!("{folder}/{}", role.name());
            run.manifest.arms[1].programs.push(Program { role, path, sha256: sha256.into() });
        }
        run
    };
    let old = installed(before(), "/usr/bin", "bb");
    let new = installed(again(), "/opt", "cc");
    let expected =
        json!([{"field": "arms.runsc.programs.sentry.sha256", "old": "bb", "new": "cc"}]);
    assert_eq!(compare(0, &old, &new, "--format json").json()["differences"], expected);
}

#[test]
fn a_step_of_a_trace_that_newly_fails_trips_the_gate_although_its_time_is_left_out() {
    let mut old = crate::export::private();
    for step in old.samples.iter_mut().flat_map(|sample| &mut sample.reading.steps) {
        (step.exit_code, step.output) = (Some(0), String::new());
    }
    let mut new = old.clone();
    for sample in new.samples.iter_mut().filter(|sample| sample.arm == "runsc") {
        sample.reading.steps.iter_mut().take(1).for_each(|step| step.exit_code = Some(1));
    }
    let options = "--workloads agent-replay --fail-on slower";
    compare(0, &old, &old, options);
    assert_has(&compare(3, &old, &new, options).stderr, "failing: more of its work fails");
    let unfaithful = crate::export::private();
    assert_has(&compare(3, &unfaithful, &unfaithful, options).stderr, "nothing could be compared");
}

#[test]
fn a_tolerance_is_the_gates_threshold_in_both_directions() {
    let grown = |factor: f64| run(&[("runc", 1.0), ("runsc", 1.5 * factor)], 0.02, 2);
    for gate in ["slower", "inconclusive"] {
        let ran = compare(0, &before(), &grown(1.2), &format!("--fail-on {gate} --tolerance 1.25"));
        assert_has(&ran.stdout, "within the tolerance");
        compare(3, &before(), &grown(1.3), &format!("--fail-on {gate} --tolerance 1.25"));
        compare(3, &before(), &grown(1.03), &format!("--fail-on {gate} --tolerance 1.02"));
    }
    for wrong in ["25", "0.25", "1", "NaN"] {
        assert_has(
            &compare(2, &before(), &again(), &format!("--tolerance {wrong}")).stderr,
            "1.25",
        );
    }
}

#[test]
fn a_tolerance_holds_for_less_throughput_too() {
    let rate = |rate, seed| {
        measured(("throughput", Unit::PerHour), &[("runc", 100.0), ("runsc", rate)], 0.02, seed)
    };
    let gate = "--fail-on inconclusive --tolerance 1.25";
    compare(0, &rate(60.0, 1), &rate(50.0, 2), gate);
    compare(3, &rate(60.0, 1), &rate(45.0, 2), gate);
}

#[test]
fn a_run_that_lost_work_is_never_within_a_tolerance() {
    let (mut old, mut new) = (before(), again());
    for run in [&mut old, &mut new] {
        fail(run, 40, FailureKind::Timeout);
    }
    compare(3, &old, &new, "--fail-on inconclusive --tolerance 1.25");
}

#[test]
fn a_gate_that_passes_on_too_few_rounds_says_how_many_it_needs() {
    let [old, new] = [1, 2].map(|seed| run(&[("runc", 1.0), ("runsc", 1.5)], 0.5, seed));
    let change = compare(0, &old, &new, "--format json").json()["changes"][0].take();
    let needed = change["rounds_needed"].as_u64().unwrap();
    assert!(needed > 30 && change["ci_high"].as_f64().unwrap() > 1.1, "{change:#}");
    let text = compare(0, &old, &new, "--fail-on slower").stdout;
    assert_has(&text, &format!("about {needed} for runsc in startup, host time"));
    for (old, new, options) in [(&old, &new, "--tolerance 2"), (&before(), &again(), "")] {
        let text = compare(0, old, new, &format!("--fail-on slower {options}")).stdout;
        assert!(!text.contains("too few rounds"), "{text}");
    }
}
