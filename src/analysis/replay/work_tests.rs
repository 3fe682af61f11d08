//! A replay is judged by its work, and an arm by whether it did the baseline's.

use serde_json::{Value, json};

use super::Findings;
use crate::analysis::same_work::Sign;
use crate::analysis::tests::{find, replay_settings};
use crate::analysis::{Analysis, DoubtKind, Verdict, analyse};
use crate::base::units::Unit;
use crate::model::StepResult;
use crate::protocol::Compare;
use crate::redact::{self, Programs};
use crate::store::Run;
use crate::synthetic::{self, HOST_TIME, labels};

/// How a step goes in one arm: its exit code, its seconds and its output.
type Went = (Option<i32>, f64, &'static str);

/// A step of the log, with how it goes under runc and under runsc.
type Step = (Value, Went, Went);

fn logged(command: &str, exit_code: i32, output: &str) -> Value {
    json!({"kind": "command", "command": command, "exit_code": exit_code, "output": output})
}

/// As in a trace of an earlier format.
fn bare(command: &str) -> Value {
    json!({"kind": "command", "command": command, "exit_code": 0})
}

/// It takes twice as long under runsc.
fn everywhere(step: Value, went: Went) -> Step {
    (step, went, (went.0, went.1 * 2.0, went.2))
}

/// Forty looks at files, each of which pays for a slow login shell, and then `steps`.
fn session(steps: &[Step]) -> Run {
    let look = everywhere(logged("cat a.py", 0, "x = 1"), (Some(0), 0.4, "x = 1"));
    let all: Vec<Step> = std::iter::repeat_n(look, 40).chain(steps.iter().cloned()).collect();
    replay(&all)
}

fn replay(steps: &[Step]) -> Run {
    let mut run = synthetic::run(&["runc", "runsc"]);
    run.manifest.protocol.statistics.resamples = 200;
    replay_settings(&mut run).compare = Compare::Each;
    let logged: Vec<&Value> = steps.iter().map(|step| &step.0).collect();
    let trace = json!({"format": 3, "timeout": 60.0, "steps": logged});
    run.traces.insert("mine".into(), serde_json::from_value(trace).unwrap());
    for arm in ["runc", "runsc"] {
        for sample in synthetic::add(&mut run, "agent-replay", arm, HOST_TIME, &[0.0; 5]) {
            let reading = &mut sample.reading;
            reading.labels = labels(&[("trace", "mine"), ("way", "one-container")]);
            for (step, number) in steps.iter().zip(1..) {
                let (exit_code, seconds, output) = if arm == "runc" { step.1 } else { step.2 };
                reading.steps.push(StepResult {
                    name: format!("mine#{number}"),
                    exit_code,
                    guest_seconds: seconds,
                    host_seconds: seconds,
                    output: output.to_owned(),
                    output_bytes: Some(output.len() as u64),
                    ..StepResult::default()
                });
            }
            let inside: f64 = reading.steps.iter().map(|step| step.host_seconds).sum();
            let fixed = if arm == "runc" { 0.3 } else { 0.6 };
            reading.set("host_time", Unit::Seconds.of(fixed + inside));
            reading.set("peak_footprint", Unit::Bytes.of(if arm == "runc" { 2e8 } else { 3e7 }));
        }
    }
    run
}

/// Also checks that a redacted copy, which has no outputs, is judged alike.
fn judged(run: &Run) -> Analysis {
    let analysis = analyse(run);
    let redacted = analyse(&redact::run(run.clone(), Programs::NumberAll).unwrap());
    let gist = |analysis: &Analysis| {
        let verdicts: Vec<_> = analysis.comparisons.iter().map(|it| it.verdict).collect();
        let replays = analysis.replay.iter().map(|it| {
            let lost = ["runc", "runsc"].map(|arm| it.lost_work(arm).is_some());
            (it.fidelity.trusted, it.fidelity.work_done, it.agreement.left_out.clone(), lost)
        });
        (verdicts, replays.collect::<Vec<_>>())
    };
    assert_eq!(gist(&analysis), gist(&redacted));
    analysis
}

fn findings(run: &Run) -> Findings {
    judged(run).replay.remove(0)
}

fn verdicts(analysis: &Analysis) -> [Verdict; 2] {
    ["host_time", "peak_footprint"].map(|metric| find(analysis, metric).verdict)
}

const NO_MODULE: &str = "Traceback\nModuleNotFoundError: No module named 'appdep'";

#[test]
fn forty_looks_at_files_do_not_outvote_the_test_run() {
    let no_pytest = (Some(127), 0.4, "bash: line 1: pytest: command not found");
    for step in [bare("pytest -q"), logged("pytest -q", 0, "9 passed in 2.0s")] {
        let analysis = judged(&session(&[everywhere(step, no_pytest)]));
        let found = &analysis.replay[0];
        assert_eq!((found.fidelity.trusted, found.fidelity.work_done), (false, Some(0.0)));
        assert!(found.warnings[0].message.contains("Step 41, `pytest -q`, exited with 127"));
        assert!(found.lost_work("runc").is_some());
        assert_eq!(verdicts(&analysis), [Verdict::Inconclusive; 2]);
    }
}

#[test]
fn neither_a_slow_look_nor_many_small_scripts_outvote_a_missing_dependency() {
    let script = everywhere(logged("python3 try.py", 0, "ok"), (Some(0), 1.0, "ok"));
    let mut steps = vec![script.clone(); 20];
    steps.push(everywhere(logged("python3 runtests.py", 0, "OK"), (Some(1), 0.6, NO_MODULE)));
    assert!(!findings(&session(&steps)).fidelity.trusted);

    let slow_look = everywhere(logged("git add -A", 0, ""), (Some(0), 20.0, ""));
    let broken = everywhere(logged("python3 try.py", 0, "ok"), (Some(1), 1.0, "KeyError: 1"));
    assert!(!findings(&session(&[script, slow_look, broken])).fidelity.trusted);
}

#[test]
fn a_failure_with_the_logged_code_for_another_reason_is_not_the_same_work() {
    let step = logged("python3 check.py", 1, "AssertionError");
    let found = findings(&session(&[everywhere(step.clone(), (Some(1), 0.5, NO_MODULE))]));
    assert_eq!((found.fidelity.matched, found.fidelity.trusted), (41, false));
    assert!(found.warnings[0].message.contains("could not load appdep"));
    assert_eq!(found.fidelity.mismatches[0].logged_output.as_deref(), Some("AssertionError"));

    let same = (Some(1), 0.5, "Traceback\nAssertionError");
    assert!(findings(&session(&[everywhere(step, same)])).fidelity.trusted);
}

#[test]
fn tests_that_turn_into_errors_behind_a_pipe_are_not_the_same_work() {
    let step = logged("pytest | tail -1", 0, "== 122 passed in 3.1s ==");
    let errors = (Some(0), 0.9, "== 122 errors in 0.4s ==");
    assert!(!findings(&session(&[everywhere(step, errors)])).fidelity.trusted);
}

#[test]
fn a_suite_with_one_more_failure_did_its_work() {
    let step = logged("pytest", 0, "== 122 passed in 3.1s ==");
    let went = (Some(1), 4.0, "== 1 failed, 121 passed in 3.4s ==");
    let found = findings(&session(&[everywhere(step, went)]));
    assert_eq!((found.fidelity.trusted, found.fidelity.work_done), (true, Some(1.0)));
    assert_eq!((found.fidelity.mismatches.len(), found.lost_work("runc")), (1, None));
}

#[test]
fn a_program_that_the_agent_lacked_too_is_no_fault_of_the_image() {
    let step = logged("python3 -m pytest", 1, "/usr/bin/python3: No module named pytest");
    for went in [
        (Some(1), 0.4, "/opt/bin/python3: No module named pytest"),
        (Some(127), 0.4, "bash: line 1: python3: command not found"),
    ] {
        let found = findings(&session(&[everywhere(step.clone(), went)]));
        assert!(found.fidelity.trusted && found.fidelity.mismatches.is_empty());
        assert!(found.warnings.is_empty() && found.lost_work("runsc").is_none());
    }
}

#[test]
fn a_file_that_speaks_of_a_missing_program_lacks_none() {
    let step = everywhere(bare("cat build.log"), (Some(0), 0.4, "gcc: command not found"));
    assert!(findings(&session(&[step])).fidelity.mismatches.is_empty());
}

#[test]
fn a_list_in_which_nearly_all_fail_is_not_faithful() {
    let listed = |command: &str, code, output| {
        everywhere(json!({"kind": "command", "command": command}), (Some(code), 0.01, output))
    };
    let commands = ["cd src", "cat README.md", "grep -r a lib", "ls build", "sh build.sh"];
    let all_fail = commands.map(|command| listed(command, 1, "No such file or directory"));
    let found = findings(&replay(&all_fail));
    assert!(!found.fidelity.trusted && found.warnings[0].message.contains("--repo"));

    let make = listed("make", 2, "No makefile found");
    assert!(!findings(&session(&[make.clone(), make.clone(), make])).fidelity.trusted);
    let tests = listed("pytest", 1, "1 failed, 8 passed in 1.0s");
    assert!(findings(&replay(&[tests.clone(), tests.clone(), tests])).fidelity.trusted);
}

#[test]
fn a_small_loss_leaves_the_time_its_verdict_but_sizes_nothing() {
    let build = everywhere(logged("make", 0, ""), (Some(0), 30.0, ""));
    let mut lint = logged("mypy .", 0, "Success");
    lint["seconds"] = json!(2.0);
    let lint = everywhere(lint, (Some(127), 0.4, "bash: mypy: command not found"));
    let analysis = judged(&session(&[build, lint]));
    assert_eq!(verdicts(&analysis), [Verdict::Slower, Verdict::Inconclusive]);
    assert!(find(&analysis, "host_time").standing.has(DoubtKind::LostWork));
    assert!(analysis.replay[0].lost_work("runc").unwrap().contains("mypy"));
}

#[test]
fn a_time_out_is_work_if_the_agent_had_it_too_and_lost_work_if_not() {
    let hung = json!({"kind": "command", "command": "python loop.py", "timed_out": true});
    let cut_off = (None, 60.0, "");
    let found = findings(&session(&[(hung.clone(), cut_off, cut_off)]));
    assert!(found.fidelity.trusted && found.agreement.left_out.is_empty());
    assert_eq!(found.lost_work("runsc"), None);

    assert!(!findings(&session(&[everywhere(hung, (Some(0), 0.5, ""))])).fidelity.trusted);
    let found = findings(&session(&[(bare("python loop.py"), cut_off, cut_off)]));
    assert!(!found.fidelity.trusted && found.lost_work("runc").unwrap().contains("time limit"));
}

#[test]
fn a_step_far_quicker_than_the_logs_was_not_done_unless_its_output_shows_it() {
    let mut step = bare("make");
    step["seconds"] = json!(29.0);
    let trusted = |step: &Value, seconds, output| {
        findings(&replay(&[everywhere(step.clone(), (Some(0), seconds, output))])).fidelity.trusted
    };
    assert!(!trusted(&step, 0.1, "") && trusted(&step, 6.0, ""));
    step["output"] = json!("== 5 passed in 28s ==");
    assert!(trusted(&step, 0.9, "== 5 passed in 0.8s =="));
}

const RAN: Went = (Some(0), 4.0, "Ran 2 tests in 4.0s\n\nOK");
const SKIPPED: Went = (Some(0), 0.3, "Ran 2 tests in 0.0s\n\nOK (skipped=1)");

#[test]
fn a_test_that_skips_itself_did_other_work_and_wins_nothing() {
    let mut run = replay(&[(bare("python3 -m unittest"), RAN, SKIPPED)]);
    let analysis = judged(&run);
    let found = &analysis.replay[0];
    assert_eq!(found.agreement.other_work[0].sign, Sign::OtherWork);
    assert!(found.agreement.other_work[0].output.contains("skipped=1"));
    assert!(found.lost_work("runsc").is_some() && found.lost_work("runc").is_none());
    let verdicts = analysis.comparisons.iter().map(|it| it.verdict);
    assert!(verdicts.into_iter().all(|verdict| verdict == Verdict::Inconclusive));

    replay_settings(&mut run).compare = Compare::Sum;
    let analysis = judged(&run);
    assert_eq!(analysis.differing_steps[0].name, "mine#1");
    assert_eq!(self::verdicts(&analysis), [Verdict::Inconclusive; 2]);
}

#[test]
fn a_condition_that_fails_under_the_baseline_does_not_make_the_skip_the_baselines() {
    let step = bare("if uname | grep -q x; then echo skipped; else make; fi");
    let mut run = replay(&[(step, (Some(0), 4.0, ""), (Some(0), 0.1, "skipped"))]);
    for sample in run.samples.iter_mut().filter(|sample| sample.arm == "runc") {
        sample.reading.steps[0].pipelines = vec![vec![0, 1]];
    }
    let found = findings(&run);
    assert!(found.lost_work("runsc").is_some() && found.lost_work("runc").is_none());
}

#[test]
fn a_test_that_skips_itself_under_the_baseline_is_the_baselines() {
    let analysis = judged(&session(&[(bare("python3 -m unittest"), SKIPPED, (RAN.0, 9.0, RAN.2))]));
    let found = &analysis.replay[0];
    assert!(found.lost_work("runc").is_some() && found.lost_work("runsc").is_none());
    assert_eq!(found.agreement.left_out, [41]);
}

#[test]
fn either_sign_alone_is_shown_and_withholds_nothing() {
    let quicker = (RAN.0, 0.3, "Ran 2 tests in 0.2s\n\nOK");
    let analysis = judged(&replay(&[(bare("python3 t.py"), RAN, quicker)]));
    assert_eq!(analysis.replay[0].agreement.less_effort.len(), 1);
    assert_eq!(verdicts(&analysis), [Verdict::Faster; 2]);
    let mut step = analysis.replay[0].agreement.less_effort[0].clone();
    assert!(step.in_words("runc").starts_with("took much less effort"));
    // As under Kata, whose exec takes longer than runc's and less of the host's CPU.
    step.seconds = step.baseline_seconds * 2.0;
    assert!(step.in_words("runc").starts_with("used under half of the CPU"));

    let analysis = judged(&replay(&[(bare("python3 t.py"), RAN, (RAN.0, 8.0, SKIPPED.2))]));
    assert_eq!(analysis.replay[0].agreement.different_output.len(), 1);
    assert_eq!(verdicts(&analysis)[0], Verdict::Slower);
}

#[test]
fn a_step_that_fails_only_under_the_baseline_is_the_baselines() {
    let refused = (Some(1), 0.01, "unshare: Operation not permitted");
    let mut run = session(&[(bare("unshare -U true"), refused, (Some(0), 0.02, ""))]);
    let found = findings(&run);
    assert!(found.fidelity.trusted && found.agreement.incompatible.is_empty());
    assert_eq!(found.agreement.broken_by("runc", "runc")[0].step, 41);
    assert!(found.agreement.broken_by("runsc", "runc").is_empty());

    replay_settings(&mut run).compare = Compare::Sum;
    let failed: Vec<_> = judged(&run).failures.into_iter().map(|it| it.runtime).collect();
    assert_eq!(failed, ["runc"]);
}

#[test]
fn a_summed_replay_that_is_not_faithful_gets_no_verdict() {
    let mut run = session(&[everywhere(bare("pytest"), (Some(1), 0.5, NO_MODULE))]);
    replay_settings(&mut run).compare = Compare::Sum;
    assert!(find(&judged(&run), "host_time").standing.has(DoubtKind::Unfaithful));
}
