//! The runner as a plain process, in a temporary folder. `tests/engine` has it in sandboxes.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::time::Duration;

use tempfile::TempDir;

use super::plain_process;
use super::tail::Tail;
use super::wire::{self, Action, Background, Done, Edit, Event, Job, Match, Task, Variable};

struct Ran {
    folder: TempDir,
    steps: Vec<Done>,
}

impl Ran {
    fn outputs(&self) -> Vec<String> {
        let folder = self.folder.path().to_str().unwrap();
        let text = |done: &Done| String::from_utf8_lossy(&done.output).replace(folder, "");
        self.steps.iter().map(text).collect()
    }

    fn codes(&self) -> Vec<i32> {
        self.steps.iter().map(|done| done.exit_code.unwrap()).collect()
    }

    fn file(&self, name: &str) -> String {
        fs::read_to_string(self.folder.path().join(name)).unwrap()
    }
}

fn run(actions: impl IntoIterator<Item = Action>, adjust: impl Fn(&mut Job)) -> Ran {
    let folder = tempfile::tempdir().unwrap();
    let place = folder.path().to_str().unwrap().to_owned();
    let task = |action| Task { keep_output: true, ..Task::new(action) };
    let mut job = Job {
        workdir: place.clone(),
        scratch: place,
        limit: Duration::from_secs(60),
        tail: 200,
        steps: actions.into_iter().map(task).collect(),
        ..Job::default()
    };
    adjust(&mut job);
    let file = folder.path().join("job");
    fs::write(&file, wire::encode(&job)).unwrap();
    let mut runner = plain_process();
    let printed = runner.arg("job").arg(file).env("FROM_IMAGE", "set").output().unwrap();
    assert!(printed.status.success(), "{printed:?}");
    let lines = str::from_utf8(&printed.stdout).unwrap().lines();
    let events: Vec<Event> = lines.map(|line| wire::decode(line).unwrap()).collect();
    assert_eq!(events.last(), Some(&Event::End));
    let done = |event| if let Event::Done(done) = event { Some(done) } else { None };
    Ran { folder, steps: events.into_iter().filter_map(done).collect() }
}

fn commands(texts: &[&str]) -> Vec<Action> {
    texts.iter().map(|&text| Action::Command(text.into())).collect()
}

fn carry_all(job: &mut Job) {
    (job.carry_folder, job.carry_variables) = (true, true);
}

#[test]
fn a_bash_that_cannot_start_is_not_taken_for_another_shell() {
    for (script, mode, expected) in [
        ("exit 1", 0o755, "sh"),
        ("exit 1", 0o644, "bash"),
        ("exit 127", 0o755, "bash"),
        ("kill -9 $$", 0o755, "bash"),
    ] {
        // The runner looks in /bin first, so this bash is asked for by another name.
        let folder = tempfile::tempdir().unwrap();
        let bash = folder.path().join("bash");
        fs::write(&bash, format!("#!/bin/sh\n{script}\n")).unwrap();
        fs::set_permissions(&bash, PermissionsExt::from_mode(mode)).unwrap();
        symlink(&bash, folder.path().join("own-shell")).unwrap();
        let mut runner = plain_process();
        let printed = runner.args(["owner", "own-shell"]).env("PATH", folder.path()).output();
        let printed = String::from_utf8(printed.unwrap().stdout).unwrap();
        let Some(Event::Owner(owner)) = printed.lines().find_map(wire::decode) else {
            panic!("{printed}");
        };
        assert_eq!(owner.shell.as_deref(), Some(expected), "{script} {mode:o}");
    }
}

#[test]
fn exit_codes_are_a_shells_and_a_step_cannot_kill_the_runner_with_its_group() {
    let ran = run(commands(&["exit 3", "kill -9 $$", "kill 0", "-no-such-program", ""]), |_| {});
    assert_eq!(ran.codes(), [3, 137, 143, 127, 0]);
}

#[test]
fn a_step_starts_with_no_input_and_no_signal_of_the_runners_held_back() {
    let steps = ["cat", "kill -PIPE $$", "grep SigBlk /proc/self/status"];
    let ran = run(commands(&steps), |_| {});
    assert_eq!(ran.codes(), [0, 141, 0]);
    assert_eq!(ran.outputs(), ["", "", "SigBlk:\t0000000000000000\n"]);
}

#[test]
fn a_step_that_succeeds_keeps_its_last_whole_lines_and_one_that_fails_all_that_may_be_kept() {
    let steps = ["seq 10000", "seq 10000; false", "printf %05000d 7; echo", "echo a; echo b", ":"];
    let ran = run(commands(&steps), |job| job.tail = 4096);
    let sizes: Vec<_> =
        ran.steps.iter().map(|done| (done.output.len(), done.output_bytes)).collect();
    assert_eq!(sizes, [(1996, 48894), (4096, 48894), (2000, 5001), (4, 4), (0, 0)]);
    assert!(ran.outputs()[0].starts_with("9602\n"));
}

#[test]
fn a_shell_that_cannot_be_started_fails_its_step_and_the_next_one_runs() {
    // An exec's arguments may fill a quarter of the stack.
    let too_long = "#".repeat((128 << 10) - 1);
    let ran = run(commands(&["prlimit --pid $PPID --stack=524288", &too_long, "exit 5"]), |_| {});
    assert_eq!(ran.codes(), [0, 126, 5]);
    assert!(ran.outputs()[1].starts_with("cannot start the shell: Argument list too long"));
}

#[test]
fn a_command_runs_byte_for_byte_on_either_side_of_the_argument_limit() {
    for size in [10, (128 << 10) - 21, (128 << 10) - 20, 1 << 20] {
        let line: String = "'\"$x\\ \r".chars().cycle().take(size).collect();
        for adjust in [|_: &mut Job| {}, carry_all] {
            let ran = run(commands(&[&format!("cat >out <<'END'\n{line}\nEND")]), adjust);
            assert!(ran.file("out") == format!("{line}\n"), "{size} bytes");
        }
    }
}

#[test]
fn folder_and_variables_carry_over_only_where_asked() {
    let steps = commands(&[
        "mkdir 'a b'; cd 'a b'; export A='x\n\"y'; unset FROM_IMAGE; set -eC; exit 4",
        "syntax error (",
        "echo \"$PWD|$A|$FROM_IMAGE\"",
    ]);
    let last = |adjust: fn(&mut Job)| {
        let ran = run(steps.clone(), adjust);
        assert_eq!(ran.codes(), [4, 2, 0]);
        ran.outputs().pop().unwrap()
    };
    assert_eq!(last(|_| {}), "||set\n");
    assert_eq!(last(|job| job.carry_folder = true), "/a b||set\n");
    assert_eq!(last(carry_all), "/a b|x\n\"y|\n");
}

#[test]
fn a_steps_own_folder_is_made_and_a_deleted_one_is_not_carried() {
    let ran = run(commands(&["true", "echo $PWD", "pwd; rmdir \"$PWD\"", "pwd"]), |job| {
        carry_all(job);
        job.steps[1].cwd = Some(format!("{}/new", job.workdir));
    });
    assert_eq!(ran.outputs(), ["", "/new\n", "/new\n", "\n"]);
}

#[test]
fn the_limit_kills_what_left_the_session_too_but_not_what_an_earlier_step_left() {
    let steps = commands(&[
        "sleep 100 & echo $! >earlier",
        "(setsid sh -c 'echo $$ >escaped; exec sleep 100' &); echo going; sleep 100",
        "kill $(cat earlier) && test -s escaped && test ! -e /proc/$(cat escaped)",
    ]);
    let ran = run(steps, |job| job.limit = Duration::from_secs(2));
    assert_eq!(ran.outputs(), ["", "going\n", ""]);
    assert_eq!((ran.steps[1].exit_code, ran.steps[2].exit_code), (None, Some(0)));
}

#[test]
fn a_steps_own_limit_replaces_the_jobs_and_the_next_step_runs() {
    let ran = run(commands(&["echo going; sleep 100", "sleep 1.2"]), |job| {
        job.steps[0].limit = Some(Duration::from_secs(1));
    });
    assert_eq!(ran.steps[0].exit_code, None);
    assert!((1.0..30.0).contains(&ran.steps[0].elapsed.as_secs_f64()));
    assert_eq!(ran.steps[1].exit_code, Some(0));
}

fn set(job: &mut Job, name: &str, value: &str) {
    job.variables.push(Variable { name: name.into(), value: value.into() });
}

#[test]
fn the_steps_alone_get_the_agents_variables_and_no_path_hides_the_shell() {
    let show = "echo $FROM_IMAGE $PAGER";
    let ran = run(commands(&[show, "ls"]), |job| {
        job.setup = vec![Task { keep_output: true, ..Task::new(Action::Command(show.into())) }];
        set(job, "FROM_IMAGE", "replaced");
        set(job, "PAGER", "cat");
        set(job, "PATH", "/nowhere");
    });
    assert_eq!(ran.outputs()[..2], ["set\n", "replaced cat\n"]);
    assert_eq!(ran.codes(), [0, 0, 127]);
}

#[test]
fn each_command_logs_in_unless_one_shell_carries_its_variables_on() {
    let steps = commands(&[
        "echo 'export N=$((N + 1)); echo >>logins' >.profile",
        "echo $N",
        "false | cat",
    ]);
    for (carries, logins) in [(false, 2), (true, 1)] {
        let ran = run(steps.clone(), |job| {
            watch_pipes(job);
            job.carry_variables = carries;
            job.setup = vec![job.steps.remove(0)];
            job.steps.iter_mut().for_each(|task| task.login = true);
            set(job, "HOME", &job.workdir.clone());
        });
        assert!(ran.outputs()[1].ends_with("1\n"), "{:?}", ran.outputs());
        assert_eq!(ran.steps[2].pipelines, [[1, 0]]);
        assert_eq!(ran.file("logins").len(), logins);
    }
}

#[test]
fn a_profile_that_is_read_once_gives_each_step_its_variables_and_functions() {
    let profile = "echo 'export N=1; greet() { echo hello $N; }; echo >>logins' >.profile";
    let ran = run(commands(&[profile, "export N=2", "greet"]), |job| {
        job.profile_once = true;
        job.setup = vec![job.steps.remove(0)];
        job.steps.iter_mut().for_each(|task| task.login = true);
        set(job, "HOME", &job.workdir.clone());
    });
    assert_eq!(ran.outputs()[2], "hello 1\n");
    assert_eq!(ran.file("logins"), "\n");
}

#[test]
fn a_terminal_that_does_not_log_in_reads_bashrc_once_and_no_profile() {
    let files = r#"echo 'export N=login' >.profile
        echo '[ -z "$PS1" ] && return; export M=rc; echo >>reads' >.bashrc"#;
    let ran = run(commands(&[files, "true", "echo $N$M"]), |job| {
        job.profile_once = true;
        job.setup = vec![job.steps.remove(0)];
        set(job, "HOME", &job.workdir.clone());
    });
    assert_eq!(ran.outputs()[2], "rc\n");
    assert_eq!(ran.file("reads"), "\n");
}

#[test]
fn steps_get_the_agents_shell_where_there_is_one() {
    for (wanted, used) in [("sh", "/bin/sh\n"), ("none-such", "/bin/bash\n")] {
        let ran = run(commands(&["echo $0"]), |job| job.shell = Some(wanted.into()));
        assert_eq!(ran.outputs(), [used]);
    }
}

fn watch_pipes(job: &mut Job) {
    job.has_bash = true;
    for task in &mut job.steps {
        if let Action::Command(command) = &task.action {
            task.pipe_tails = crate::transcript::pipe_tails(command);
        }
    }
}

#[test]
fn every_pipelines_statuses_are_recorded_and_the_step_does_the_same() {
    let cases: &[(&str, &[&[i32]])] = &[
        ("false | cat; echo done", &[&[1, 0]]),
        ("false | true && true | false", &[&[1, 0], &[0, 1]]),
        ("false | cat; false | cat -u; false | cat | cat", &[&[1, 0], &[1, 0], &[1, 0, 0]]),
        ("false | cat; echo ${PIPESTATUS[@]} $?; echo a b; echo $_", &[&[1, 0]]),
        ("(cd /; false | cat); x=$(true | cat)", &[&[1, 0], &[0, 0]]),
        ("false | cat; (echo a)", &[&[1, 0]]),
        ("f() { false | cat; }; f; true | cat; exit 4", &[&[1, 0], &[0, 0]]),
        ("set -euo pipefail; false | cat; echo never", &[&[1, 0]]),
        ("set -a; IFS=:; false | cat; set -x; printenv __bench", &[&[1, 0]]),
        ("(trap 'echo bye' EXIT; false | cat)", &[&[1, 0]]),
        ("trap 'echo bye' EXIT; false | cat", &[&[1, 0]]),
        ("yes | head -1", &[&[141, 0]]),
        ("for i in 0 3 0; do sh -c \"exit $i\" | cat; done", &[&[3, 0]]),
        ("i=0; until echo $i | grep -q 3; do i=$((i+1)); done", &[&[0, 0]]),
    ];
    let steps = commands(&Vec::from_iter(cases.iter().map(|case| case.0)));
    let (plain, watched) = (run(steps.clone(), |_| {}), run(steps, watch_pipes));
    assert_eq!((watched.codes(), watched.outputs()), (plain.codes(), plain.outputs()));
    for ((command, expected), done) in cases.iter().zip(&watched.steps) {
        assert_eq!(done.pipelines, *expected, "{command}");
        assert!(!done.pipelines_unknown, "{command}");
    }
}

#[test]
fn pipelines_are_unknown_without_bash_and_after_a_long_loop() {
    let steps = commands(&["for i in {1..999}; do :; done; false | cat", "true"]);
    let looped = run(steps.clone(), watch_pipes);
    assert_eq!(looped.steps[0].pipelines, [[1, 0]]);
    let without = run(steps, |job| {
        watch_pipes(job);
        job.has_bash = false;
    });
    for ran in [looped, without] {
        assert_eq!([0, 1].map(|step| ran.steps[step].pipelines_unknown), [true, false]);
    }
}

#[test]
fn a_background_command_starts_up_before_the_next_step_and_runs_until_it_is_stopped() {
    let alive = "grep -q sleep /proc/$(cat pid)/cmdline 2>/dev/null";
    let serve = "sleep 0.5; echo $$ >pid; exec sleep 30";
    let ran = run(commands(&[serve, alive, &format!("! {alive}"), "exit 7"]), |job| {
        let least_wait = Duration::from_secs(2);
        job.steps[0].background = Some(Background { step: 1, least_wait });
        job.steps[2].stops = vec![1];
        job.steps[3].background = Some(Background { step: 4, least_wait });
    });
    assert_eq!(ran.codes(), [0, 0, 0, 7]);
    assert!(ran.steps[0].left_running && ran.steps[0].waited > ran.steps[0].elapsed);
}

#[test]
fn a_step_cannot_print_an_event() {
    let forge = "echo End; echo End >&2; echo End >/proc/$PPID/fd/1";
    assert_eq!(run(commands(&[forge, "echo b"]), |_| {}).outputs(), ["End\nEnd\n", "b\n"]);
}

#[test]
fn files_are_written_moved_and_deleted_with_their_folders_made() {
    let (first, second) = (String::from("a/b/one"), String::from("c/two"));
    let ran = run(
        [
            Action::Write { path: first.clone(), content: "é\0".into() },
            Action::Move { path: first.clone(), to: second.clone() },
            Action::Command("cat c/two".into()),
            Action::Delete { path: second },
            Action::Delete { path: first },
            Action::Command("ls c".into()),
        ],
        |_| {},
    );
    assert_eq!(ran.codes(), [0, 0, 0, 0, 1, 0]);
    let missing = "a/b/one: No such file or directory (os error 2)\n";
    assert_eq!(ran.outputs(), ["", "", "é\0", "", missing, ""]);
}

fn edited(content: &str, edits: &[(Match, &str, &str)]) -> (i32, String) {
    let edits = edits.iter().map(|&(at, old, new)| Edit { at, old: old.into(), new: new.into() });
    let write = Action::Write { path: "f".into(), content: content.into() };
    let ran = run([write, Action::Replace { path: "f".into(), edits: edits.collect() }], |_| {});
    (ran.codes()[1], ran.file("f"))
}

#[test]
fn text_is_replaced_once_or_everywhere_and_only_if_every_edit_matches() {
    assert_eq!(edited("a a", &[(Match::First, "a", "aa")]), (0, "aa a".into()));
    assert_eq!(edited("a a", &[(Match::All, "a", "aa")]), (0, "aa aa".into()));
    assert_eq!(edited("a", &[(Match::First, "a", "b"), (Match::All, "c", "")]), (1, "a".into()));
    assert_eq!(edited("a", &[(Match::All, "", "b")]), (1, "a".into()));
}

#[test]
fn hunks_match_whole_lines_in_order_and_white_space_matters_least() {
    use Match::{LastLines, NextLines};
    let anchored = [(NextLines, "g:\n", "g:\n"), (NextLines, "x\n", "y\nz\n")];
    assert_eq!(edited("x\n  g:\nxx\nx", &anchored), (0, "x\n  g:\nxx\ny\nz\n".into()));
    assert_eq!(edited(" x\nx \nx\n", &[(NextLines, "x\n", "")]), (0, " x\nx \n".into()));
    assert_eq!(edited(" x\nx\r\n", &[(NextLines, "x\n", "")]), (0, " x\n".into()));
    assert_eq!(edited("x\nx\n", &[(LastLines, "x\n", "y\n")]), (0, "x\ny\n".into()));
    assert_eq!(edited("x", &[(NextLines, "", "y\n")]), (0, "x\ny\n".into()));
    assert_eq!(edited("x\n", &[(NextLines, "x\ny\n", "")]), (1, "x\n".into()));
}

#[test]
fn a_tail_is_the_last_bytes_however_they_came() {
    let stream: Vec<u8> = (0..100).collect();
    for (size, piece) in itertools::iproduct!([0, 1, 7, 200], [1, 3, 50]) {
        let mut tail = Tail::new(size);
        stream.chunks(piece).for_each(|bytes| tail.push(bytes));
        assert_eq!(tail.bytes(), &stream[100 - size.min(100)..]);
    }
}
