//! The tracer and the probes as plain processes. `tests/engine` has them in sandboxes.

use std::fs;
use std::process::Command;
use std::time::Duration;

use itertools::Itertools;

use super::plain_process;
use super::wire::{self, Action, Event, Job, Task};
use crate::model::{Cause, Counts};

/// Each event of the traced runner, with the counts that came before it.
fn events_of(runner: &mut Command) -> Vec<(Counts, Event)> {
    let printed = runner.output().unwrap();
    assert!(printed.status.success(), "{printed:?}");
    let lines = str::from_utf8(&printed.stdout).unwrap().lines();
    let mut events = Vec::new();
    for (counts, event) in lines.map(|line| wire::decode(line).unwrap()).tuples() {
        let Event::Counts(counts) = counts else { panic!("{counts:?}") };
        events.push((counts.into(), event));
    }
    events
}

fn count(mode: &str) -> (Command, tempfile::TempDir) {
    let mut runner = plain_process();
    let folder = tempfile::tempdir().unwrap();
    runner.args(["count", mode]).arg(folder.path());
    (runner, folder)
}

/// Each command's exit code and counts.
fn trace(mode: &str, commands: &[&str]) -> Vec<(Option<i32>, Counts)> {
    let (mut runner, folder) = count(mode);
    let place = folder.path().to_str().unwrap().to_owned();
    let task = |text: &&str| Task::new(Action::Command((*text).into()));
    let job = Job {
        workdir: place.clone(),
        scratch: place,
        limit: Duration::from_secs(60),
        steps: commands.iter().map(task).collect(),
        ..Job::default()
    };
    let file = folder.path().join("job");
    fs::write(&file, wire::encode(&job)).unwrap();
    let mut steps = Vec::new();
    for (counts, event) in events_of(runner.arg(file)) {
        if let Event::Done(done) = event {
            steps.push((done.exit_code, counts));
        }
    }
    assert_eq!(steps.len(), commands.len());
    steps
}

fn times(counts: &Counts, program: &str, operation: &str) -> u64 {
    let matching = counts.operations.iter().filter(|it| it.0 == program && it.2 == operation);
    matching.map(|it| it.3).sum()
}

#[test]
fn work_is_counted_by_step_by_program_and_by_place() {
    let steps = trace(
        "steps",
        &[
            "/bin/true; /bin/true; /bin/true; exit 3",
            "dd if=/dev/zero of=file bs=100 count=70 status=none",
            "dd if=file bs=1000 status=none | dd of=/dev/null bs=1 status=none",
            "touch file new; mkdir folder; mv new folder; rm file",
            r#"cp /bin/true 'a"b\'; './a"b\'"#,
        ],
    );
    let [started, written, piped, changed, odd] = [0, 1, 2, 3, 4].map(|step| &steps[step].1);
    assert_eq!((steps[0].0, times(started, "true", "exec")), (Some(3), 3));
    assert!(times(started, "true", "fault") > 0);
    assert_eq!(times(written, "true", "exec"), 0);
    assert_eq!(times(written, "dd", "write-work"), 70);
    assert_eq!(times(written, "dd", "write-byte-work"), 7000);
    assert_eq!(times(piped, "dd", "read-byte-work"), 7000);
    assert_eq!(times(piped, "dd", "pipe-byte"), 14_000);
    assert!(piped.amounts[&Cause::Signalling] > 7000);
    assert_eq!(times(changed, "touch", "create-work"), 1);
    assert_eq!(times(changed, "mkdir", "make-folder-work"), 1);
    assert_eq!(times(changed, "mkdir", "path-part-work"), 1);
    assert_eq!(times(changed, "mv", "rename-work"), 1);
    assert_eq!(times(changed, "rm", "remove-work"), 1);
    assert_eq!(times(odd, r#"a"b\"#, "exec"), 1);
}

#[test]
fn a_timer_is_counted_only_if_it_ran_out_while_nothing_else_happened() {
    let steps = trace(
        "steps",
        &[
            // Long enough for the shell to begin its wait in the first half, even on a busy host.
            "sleep 0.8; sleep 0.8; sleep 0.8",
            "while :; do :; done & sleep 0.5; kill $!",
            "sleep 60 & kill $!; wait",
            // Other work ends early in the sleep, and then late in it.
            "sleep 2 & timeout 0.1 tail -f /dev/null; wait",
            "sleep 2 & timeout 1.5 tail -f /dev/null; wait",
        ],
    );
    let timers = steps.iter().map(|step| times(&step.1, "sleep", "timer")).collect_vec();
    assert_eq!(timers, [3, 0, 0, 1, 0]);
    assert_eq!(steps[0].1.amounts[&Cause::Timers], 3);
}

#[test]
fn a_call_that_only_fails_is_named_with_its_errno() {
    let steps = trace("results", &["rmdir absent", "mkdir made; rmdir absent made"]);
    let removes = |call: &str| ["rmdir", "unlinkat"].contains(&call);
    let failed = steps[0].1.failed.iter().find(|(call, ..)| removes(call)).unwrap();
    assert_eq!((failed.1, failed.2), (libc::ENOENT, 1));
    assert!(!steps[1].1.failed.iter().any(|(call, ..)| removes(call)));
    assert!(steps[1].1.worked.iter().any(|call| removes(call)));
}

#[test]
fn signals_reach_a_traced_step_and_a_stopped_process_stays_stopped() {
    let stopped = "sh -c 'kill -STOP $$; touch woke' & sleep 0.3; test ! -e woke || exit 1
        until test -e woke; do kill -CONT $!; sleep 0.05; done";
    let steps =
        trace("steps", &["trap 'exit 7' USR1; kill -USR1 $$; sleep 9", "kill -9 $$", stopped]);
    assert_eq!(steps.iter().map(|step| step.0).collect_vec(), [7, 137, 0].map(Some));
}

#[test]
fn every_probe_runs_does_its_own_operation_and_leaves_nothing() {
    let (mut runner, folder) = count("probes");
    let mut probes = 0;
    for (counts, event) in events_of(&mut runner) {
        assert!(!matches!(event, Event::ProbeFailed { .. }), "{event:?}");
        let Event::Probed { operation, .. } = event else { continue };
        let own = counts.operations.iter().filter(|it| it.2 == operation).map(|it| it.3);
        assert!(own.sum::<u64>() >= 10, "{operation} {counts:?}");
        probes += 1;
    }
    // 19 operations, and 16 on files in each of two places.
    assert_eq!(probes, 51);
    assert_eq!(fs::read_dir(folder).unwrap().count(), 0);
}
