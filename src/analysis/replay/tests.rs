//! What made-up replays are found to cost, and which of their steps are left out.

use serde_json::json;

use crate::analysis::tests::{assert_near, find, replay_settings};
use crate::analysis::{Analysis, Comparison, Verdict, WarningKind, analyse};
use crate::base::units::Unit;
use crate::model::StepResult;
use crate::protocol::Compare;
use crate::store::Run;
use crate::synthetic::{self, HOST_TIME, labels};

const COMMANDS: [&str; 5] =
    ["git status", "API_TOKEN=abcd1234 pytest -q", "cd src && git diff", "ls", "pip install x"];

/// Five commands that exit 0. Under runc step N takes N/10 s and start-up 0.5 s; under runsc
/// everything takes twice as long. `change` may alter each result, by arm, round and step.
pub fn run(change: impl Fn(&str, u32, usize, &mut StepResult)) -> Run {
    let mut run = synthetic::run(&["runc", "runsc", "control"]);
    replay_settings(&mut run).compare = Compare::Each;
    let steps = COMMANDS.map(|text| json!({"kind": "command", "command": text, "exit_code": 0}));
    let trace = json!({"format": 1, "duration": 100.0, "steps": steps});
    run.traces.insert("mine".into(), serde_json::from_value(trace).unwrap());
    for (arm, factor) in [("runc", 1.0), ("runsc", 2.0), ("control", 1.0)] {
        synthetic::add(&mut run, "idle-memory", arm, ("footprint", Unit::Bytes), &[factor * 8e6]);
        for sample in synthetic::add(&mut run, "agent-replay", arm, HOST_TIME, &[0.0; 5]) {
            let reading = &mut sample.reading;
            reading.labels = labels(&[("trace", "mine"), ("way", "one-container")]);
            for step in 1..=COMMANDS.len() {
                let (name, seconds) = (format!("mine#{step}"), factor * step as f64 / 10.0);
                let mut result = StepResult { name, exit_code: Some(0), ..Default::default() };
                (result.guest_seconds, result.host_seconds) = (seconds, seconds);
                change(arm, sample.round, step, &mut result);
                reading.steps.push(result);
            }
            let inside: f64 = reading.steps.iter().map(|step| step.guest_seconds).sum();
            let fixed = factor * 0.5 + (f64::from(sample.round) - 3.0) / 100.0;
            let times =
                [("host", fixed + inside), ("guest", inside), ("fixed", fixed), ("cpu", 1.0)];
            for (clock, seconds) in times {
                reading.set(format!("{clock}_time"), Unit::Seconds.of(seconds));
            }
        }
    }
    run
}

pub fn fail(result: &mut StepResult, code: i32, output: &str) {
    (result.exit_code, result.output) = (Some(code), output.to_owned());
}

fn host_time(analysis: &Analysis) -> &Comparison {
    find(analysis, "host_time")
}

#[test]
fn the_answer_gives_seconds_added_their_share_memory_and_where_they_go() {
    let analysis = analyse(&run(|_, _, _, _| {}));
    let cost = &analysis.replay[0].costs[1];
    assert_near(cost.added, 2.0);
    assert!(cost.added_low < cost.added && cost.added < cost.added_high);
    assert_near(cost.added_share, 0.02);
    assert_near(cost.memory.as_ref().unwrap().footprint, 16e6);
    assert_eq!(cost.worst_steps[0].name, "pip install x");
    let git = cost.programs.iter().find(|loss| loss.name == "git").unwrap();
    assert_near(Some(git.added), 0.4);
    assert_eq!(host_time(&analysis).verdict, Verdict::Slower);
    assert!(!serde_json::to_string(&analysis.replay).unwrap().contains("API_TOKEN"));
}

#[test]
fn start_up_is_under_a_tenth_from_the_derived_count_and_not_before() {
    let analysis = analyse(&run(|_, _, _, result| result.host_seconds = 0.4));
    // 1 s of 1 + 22 x 0.4 s is 10.2%, and of 1 + 23 x 0.4 s is 9.8%.
    assert_eq!(analysis.replay[0].costs[1].break_even_commands, Some(23));
}

#[test]
fn a_step_that_fails_only_in_the_sandbox_is_listed_and_left_out_of_every_arm() {
    let analysis = analyse(&run(|arm, round, step, result| {
        if (arm, step) == ("runsc", 2) && round > 3 {
            fail(result, 1, "not supported");
        }
    }));
    let agreement = &analysis.replay[0].agreement;
    let found = &agreement.incompatible[0];
    assert_eq!((found.step.step, found.differing_rounds, &*found.output), (2, 2, "not supported"));
    assert_near(agreement.left_out_share, 0.1);
    let comparison = host_time(&analysis);
    assert_eq!((comparison.n, comparison.failed), (5, 0));
    assert_near(comparison.baseline_median, 1.8);
    assert_near(comparison.median, 3.6);
    assert!(analysis.comparisons.iter().all(|comparison| comparison.metric != "cpu_time"));
}

#[test]
fn a_step_that_varies_in_the_baseline_or_its_control_is_flaky_and_nobodys_fault() {
    for varying in ["runc", "control"] {
        let analysis = analyse(&run(|arm, round, step, result| {
            if step == 4 && (arm == "runsc" || (arm, round) == (varying, 2)) {
                fail(result, 1, "");
            }
        }));
        let agreement = &analysis.replay[0].agreement;
        assert_eq!(agreement.flaky[0].exit_codes, [Some(0), Some(1)]);
        assert!(agreement.incompatible.is_empty());
        assert_eq!(agreement.left_out, [4]);
    }
}

#[test]
fn missing_programs_and_a_missing_network_withhold_the_verdict() {
    let analysis = analyse(&run(|_, _, step, result| match step {
        1 => fail(result, 127, "sh: 1: git: not found\n"),
        2 => fail(result, 127, "bash: line 1: pytest: command not found\n"),
        5 => fail(result, 1, "Temporary failure in name resolution"),
        _ => {}
    }));
    let fidelity = &analysis.replay[0].fidelity;
    assert_eq!((fidelity.matched, fidelity.checked, fidelity.network_failures), (2, 5, 1));
    assert_eq!(fidelity.missing_programs.keys().collect::<Vec<_>>(), ["git", "pytest"]);
    let advises_installs = |allowed| fidelity.fix_in_a_folder(allowed).contains("--allow-installs");
    assert_eq!([false, true].map(advises_installs), [true, false]);
    assert_eq!(host_time(&analysis).verdict, Verdict::Inconclusive);
    assert_eq!(host_time(&analysis).warnings[0].kind, WarningKind::Fidelity);
}

#[test]
fn a_transcript_without_exit_codes_is_still_not_trusted_with_programs_missing() {
    let mut run = run(|_, _, _, result| fail(result, 127, ""));
    run.traces.get_mut("mine").unwrap().steps.iter_mut().for_each(|step| step.exit_code = None);
    let fidelity = &analyse(&run).replay[0].fidelity;
    assert_eq!((fidelity.checked, fidelity.trusted), (0, false));
    assert_eq!(fidelity.missing_programs["git"], 2);
}

#[test]
fn one_missing_program_that_only_looks_warns_but_leaves_the_verdict() {
    let analysis = analyse(&run(|_, _, step, result| {
        if step == 4 {
            fail(result, 127, "bash: ls: command not found\n");
        }
    }));
    assert_eq!(host_time(&analysis).verdict, Verdict::Slower);
    assert_eq!(host_time(&analysis).warnings[0].kind, WarningKind::PartialReplay);
}

#[test]
fn an_arm_whose_step_timed_out_is_not_called_faster_on_the_rest() {
    let analysis = analyse(&run(|arm, _, step, result| match (arm, step) {
        ("runsc", 1) => result.exit_code = None,
        ("runsc", _) => (result.guest_seconds, result.host_seconds) = (0.01, 0.01),
        _ => {}
    }));
    assert!(host_time(&analysis).ci_high < Some(0.9));
    assert_eq!(host_time(&analysis).verdict, Verdict::Inconclusive);
}

#[test]
fn with_no_step_in_agreement_no_time_is_compared() {
    let analysis = analyse(&run(|arm, _, _, result| {
        if arm == "runsc" {
            fail(result, 1, "");
        }
    }));
    assert_eq!(analysis.replay[0].costs[1].added, None);
    assert!(analysis.comparisons.iter().all(|comparison| comparison.metric != "host_time"));
}

#[test]
fn traces_are_never_pooled() {
    let mut run = run(|_, _, _, _| {});
    run.traces.insert("other".into(), run.traces["mine"].clone());
    let mut copies = run.samples.clone();
    copies.retain(|sample| sample.workload == "agent-replay");
    for sample in &mut copies {
        sample.reading.labels.insert("trace".into(), "other".into());
        sample.reading.steps[0].exit_code = Some((sample.arm == "runsc").into());
    }
    run.samples.extend(copies);
    let findings = analyse(&run).replay;
    let left_out: Vec<_> =
        findings.iter().map(|f| (&*f.trace, f.agreement.left_out.len())).collect();
    assert_eq!(left_out, [("mine", 0), ("other", 1)]);
}

/// Step 2 is a piped test, whose first part has this status.
pub fn piped(status: impl Fn(&str, u32) -> (i32, &'static str)) -> Run {
    run(|arm, round, step, result| {
        if step == 2 {
            let (status, output) = status(arm, round);
            (result.pipelines, result.output) = (vec![vec![status, 0]], output.to_owned());
        }
    })
}

#[test]
fn a_failure_inside_a_pipeline_is_incompatible_and_fails_a_sum() {
    let mut run = piped(|arm, _| (i32::from(arm == "runsc"), ""));
    let agreement = &analyse(&run).replay[0].agreement;
    assert_eq!(agreement.left_out, [2]);
    assert_eq!(agreement.incompatible[0].failed_parts[0].exit_code, 1);

    replay_settings(&mut run).compare = Compare::Sum;
    assert_eq!(host_time(&analyse(&run)).failed, 5);
}

#[test]
fn a_unit_fails_by_a_part_of_its_pipeline() {
    let mut run = piped(|_, _| (0, ""));
    for sample in run.samples.iter_mut().filter(|sample| sample.workload == "agent-replay") {
        let reading = &mut sample.reading;
        reading.labels.extend(labels(&[("concurrency", "2")]));
        let mut steps = reading.steps.clone();
        for status in [0, i32::from(sample.arm == "runsc")] {
            steps[1].pipelines[0][0] = status;
            let endings = steps.iter().map(StepResult::ending).collect();
            reading.units.push(crate::model::FinishedUnits::new(endings, vec![1.0]));
        }
    }
    for sample in analyse(&run).samples.iter().filter(|it| it.workload == "agent-replay") {
        let failures = sample.reading.metrics.get("failures").map(|count| count.value);
        assert_eq!(failures, (sample.arm == "runsc").then_some(1.0));
    }
}

#[test]
fn a_broken_pipe_is_no_failure() {
    let run = piped(|arm, round| (if arm == "runsc" || round == 2 { 141 } else { 0 }, ""));
    assert!(analyse(&run).replay[0].agreement.left_out.is_empty());
}

#[test]
fn output_differs_by_its_words_and_counts_but_not_by_its_times() {
    for (output, expected) in [("== 1 failed in 12.50s ==", 0), ("=== 2 failed in 0.31s ===", 1)] {
        let run =
            piped(|arm, _| (1, if arm == "runsc" { output } else { "=== 1 failed in 0.31s ===" }));
        let agreement = &analyse(&run).replay[0].agreement;
        assert_eq!((agreement.different_output.len(), agreement.left_out.len()), (expected, 0));
    }
}

#[test]
fn a_step_that_is_left_out_takes_only_its_own_cpu_with_it() {
    let analysis = analyse(&run(|arm, _, step, result| {
        result.cpu_seconds = Some(if arm == "runsc" { 0.125 } else { 0.0625 });
        if (arm, step) == ("runsc", 2) {
            fail(result, 1, "");
        }
    }));
    let cpu = find(&analysis, "cpu_time");
    assert_eq!((cpu.median, cpu.baseline_median), (Some(0.875), Some(0.9375)));
}

#[test]
fn a_server_started_with_an_ampersand_is_lost_only_if_a_later_step_misses_it() {
    for code in [0, 7] {
        let mut run = run(|_, _, step, result| match step {
            1 => result.left_running = true,
            2 => fail(result, code, ""),
            _ => {}
        });
        for sample in run.samples.iter_mut().filter(|sample| sample.workload == "agent-replay") {
            sample.reading.labels = labels(&[("trace", "mine"), ("way", "container-per-command")]);
        }
        let findings = &analyse(&run).replay[0];
        assert_eq!(
            (findings.fidelity.trusted, findings.costs[1].added.is_some()),
            (code == 0, code == 0)
        );
    }
}

#[test]
fn a_result_finds_its_step_only_by_a_name_that_has_one() {
    let mut run = run(|_, _, _, _| {});
    let trace = run.traces.values().next().unwrap().clone();
    let last = trace.steps.len();
    run.traces.insert("a#b".into(), trace);
    let index = |name: &str| super::logged_place(&run, name).map(|(_, index)| index);
    assert_eq!([index("a#b#1"), index(&format!("a#b#{last}"))], [Some(0), Some(last - 1)]);
    for name in ["a#b", "a#b#0", &format!("a#b#{}", last + 1), "other#1", "build"] {
        assert_eq!(index(name), None, "{name}");
    }
}
