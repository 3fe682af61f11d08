//! The runner's checks as a plain process. `tests/engine` has them all, in sandboxes.

use std::process::Stdio;
use std::time::Duration;

use super::plain_process;
use super::wire::{self, Event, Verdict};

fn start_checks(folder: &str, limit: &str, names: &[&str]) -> std::process::Child {
    let mut runner = plain_process();
    runner.args(["checks", folder, folder, limit, "none", "none"]).args(names);
    runner.stdout(Stdio::piped()).spawn().unwrap()
}

/// Without a neighbour, the first waits for one.
fn start(folder: &str, limit: &str) -> std::process::Child {
    start_checks(folder, limit, &["lock-from-outside", "none-such", "deleted-file"])
}

fn check(folder: &str, limit: &str, names: &[&str]) -> Vec<Verdict> {
    answers(start_checks(folder, limit, names))
}

fn answers(runner: std::process::Child) -> Vec<Verdict> {
    let printed = String::from_utf8(runner.wait_with_output().unwrap().stdout).unwrap();
    let mut answers = Vec::new();
    for line in printed.lines() {
        if let Event::CheckEnds { verdict, .. } = wire::decode(line).unwrap() {
            answers.push(verdict);
        }
    }
    answers
}

fn works(answers: &[Verdict]) -> Vec<Option<bool>> {
    let works = |answer: &Verdict| match answer {
        Verdict::Works => Some(true),
        Verdict::Fails(_) => Some(false),
        Verdict::Unchecked(_) => None,
    };
    answers.iter().map(works).collect()
}

#[test]
fn a_check_that_hangs_is_not_checked_and_the_others_go_on() {
    let folder = tempfile::tempdir().unwrap();
    let answers = answers(start(folder.path().to_str().unwrap(), "3"));
    assert_eq!(works(&answers), [None, None, Some(true)]);
    assert_eq!(answers[0], Verdict::Unchecked("it did not finish within 3s".into()));
}

#[test]
fn a_check_that_is_killed_fails_and_the_others_go_on() {
    let folder = tempfile::tempdir().unwrap();
    let runner = start(folder.path().to_str().unwrap(), "60");
    while !folder.path().join("lock-from-outside").exists() {
        std::thread::sleep(Duration::from_millis(5));
    }
    let children = format!("/proc/{0}/task/{0}/children", runner.id());
    let check = std::fs::read_to_string(children).unwrap().trim().parse().unwrap();
    let check = rustix::process::Pid::from_raw(check).unwrap();
    rustix::process::kill_process(check, rustix::process::Signal::KILL).unwrap();
    assert_eq!(works(&answers(runner)), [Some(false), None, Some(true)]);
}

#[test]
fn what_linux_does_with_polls_terminals_times_and_a_neighbours_socket_counts_as_working() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path().to_str().unwrap();
    let mut neighbour = plain_process().args(["neighbour", folder, "60"]).spawn().unwrap();
    let found =
        check(folder, "60", &["poll-events", "pty-drain", "truncate-time", "socket-from-outside"]);

    // As under gVisor, where a socket is not on the volume at all.
    std::fs::remove_file(format!("{folder}/neighbour.sock")).unwrap();
    std::fs::remove_dir(format!("{folder}/socket-from-outside")).unwrap();
    let without_socket = check(folder, "60", &["socket-from-outside"]);
    neighbour.kill().unwrap();
    neighbour.wait().unwrap();
    assert_eq!(works(&found), [Some(true); 4], "{found:?}");
    assert_eq!(works(&without_socket), [Some(false)]);
}

#[test]
fn a_neighbour_is_alive_although_its_file_does_not_seem_to_grow_and_a_dead_one_is_not() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path().to_str().unwrap();
    let mut neighbour = plain_process().args(["neighbour", folder, "60"]).spawn().unwrap();
    let with_its_file = check(folder, "60", &["inotify-from-outside"]);

    // As under Dragonball, which keeps the size that it first saw, and has locks of its own.
    std::fs::remove_file(format!("{folder}/neighbour")).unwrap();
    std::fs::write(format!("{folder}/neighbour"), ".").unwrap();
    let with_a_copy = check(folder, "60", &["lock-from-outside"]);
    neighbour.kill().unwrap();
    neighbour.wait().unwrap();
    assert_eq!(with_its_file, [Verdict::Works]);
    assert_eq!(with_a_copy, [Verdict::Fails("both sandboxes hold the same lock".into())]);
    assert_eq!(works(&check(folder, "1", &["socket-from-outside"])), [None]);
}
