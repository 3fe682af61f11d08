//! The lifecycle and network workloads on the fake backend, which can neither pause nor checkpoint.

use super::*;
use crate::analysis::{Verdict, analyse};
use crate::report::{Format, render};

const FIRST: &str = "kind = 'first-command'\ncommand = ['true']\nat_once = 1\n";

fn also(name: &str, fields: &str) -> String {
    format!(
        "[[workloads]]\nname = '{name}'\nimage = 'any'\ntimeout = '10s'\nrounds = 1\n{fields}\n"
    )
}

#[test]
fn the_time_to_first_command_has_create_start_and_exec_but_no_teardown() {
    let study = Study::taken(&format!("{FIRST}rounds = 2"), &[]);
    let times = ["a", "b"].map(|arm| millis(&study.readings(arm)[0], "first_command"));
    assert_eq!(times, [Some(10 + 300 + 50), Some(10 + 600 + 50)]);
}

#[test]
fn a_percentile_needs_enough_starts_that_succeeded_and_failures_are_a_share() {
    let study = Study::taken(&format!("{FIRST}rounds = 100"), &[(7, Mishap::Refused)]);
    let run = study.stored();
    let [a, b] = &analyse(&run).first_commands[..] else { panic!() };
    assert_eq!((a.starts, a.failed, a.p99.is_some()), (100, 0, true));
    assert_eq!((b.starts, b.failed_share, b.p95.is_some(), b.p99), (100, 0.01, true, None));
    assert!(render(Format::Table, &run).unwrap().contains("1 (1.00%)"));
}

#[test]
fn a_command_that_fails_gives_no_time() {
    let study = Study::taken(&format!("{}rounds = 2", FIRST.replace("'true'", "'exit', '3'")), &[]);
    let analysis = analyse(&study.stored());
    assert_eq!(
        (analysis.first_commands[0].failed_share, analysis.first_commands[0].p50),
        (1.0, None)
    );
    assert_eq!(analysis.comparisons[0].verdict, Verdict::TooFewSamples);
}

#[test]
fn what_a_backend_does_not_offer_is_not_measured_and_the_rest_is_taken_and_resumed() {
    let guard = "guard = { idle_cpu = 1, load = 9, patience = '1m', memory_reserve = 1, tasks = 1, start_latency = '1m' }";
    let peer = "to = 'peer'\nduration = '1s'\nfetch_size = 1\nfetches_at_once = 1";
    let study = Study::new(
        &[
            format!("{FIRST}rounds = 3\n"),
            also("burst", &format!("{}{guard}", FIRST.replace("= 1", "= 2"))),
            also("pause", "kind = 'pause'\ncommand = ['true']\ncpu_window = '1s'"),
            also("peer", &format!("kind = 'network'\n{peer}")),
        ]
        .concat(),
    );
    // The probe and the trial of a pause come first.
    study.take(backend(&[(3, Mishap::Interrupt)])).unwrap_err();
    study.take(backend(&[])).unwrap();
    study.assert_took_the_plan_in_order();
    let run = study.stored();
    assert!(run.samples.iter().all(|sample| sample.workload == "work") && run.samples.len() == 6);
    let of_b = run.manifest.not_measured.iter().filter(|not| not.runtime.as_deref() == Some("b"));
    let said = of_b.map(ToString::to_string).collect_vec();
    assert_eq!(said.len(), 3);
    for (line, reason) in
        said.iter().zip(["cannot watch the host", "cannot pause", "cannot make a network"])
    {
        assert!(line.contains(reason) && line.contains("Fix: "), "{line}");
    }
}
