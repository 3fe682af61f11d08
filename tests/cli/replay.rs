//! `bench replay import`.

mod agents;
mod checkouts;
mod limits;
mod list;
mod recognition;
mod records;
mod results;
mod sessions;
mod steps;
mod surroundings;

use std::fs;
use std::path::Path;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use sandbox_bench::model::{Action, Trace};
use sandbox_bench::transcript;
use serde_json::{Value, json};
use tempfile::tempdir;

use crate::support::{Ran, assert_has, bench, exits, fixture};

const FIXTURES: [&str; 27] = [
    "responses.jsonl",
    "inspect.json",
    "cursor-cli.jsonl",
    "cursor-transcript.jsonl",
    "amp.json",
    "antigravity.jsonl",
    "codex-code-mode.jsonl",
    "codex-exec.jsonl",
    "gemini-cli.jsonl",
    "copilot-cli.jsonl",
    "opencode.json",
    "pi.jsonl",
    "cursor.json",
    "cline.json",
    "anthropic-messages.json",
    "fish_history",
    "claude-code.jsonl",
    "codex.jsonl",
    "mini-swe-agent.json",
    "mini-swe-agent-old.json",
    "swe-agent.traj",
    "openhands-v0.json",
    "openhands-v1.jsonl",
    "atif.json",
    "bash_history",
    "zsh_history",
    "list.txt",
];

fn sample(name: &str) -> Vec<u8> {
    fs::read(fixture("transcripts").join(name)).unwrap()
}

fn text(name: &str) -> String {
    String::from_utf8(sample(name)).unwrap()
}

/// Imports `content` from a file whose name says nothing of its format.
#[track_caller]
fn import(status: i32, content: impl AsRef<[u8]>, options: &[&str]) -> Ran {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("input"), content).unwrap();
    exits(status, bench(folder.path(), &["replay", "import", "input"]).args(options))
}

fn open(content: impl AsRef<[u8]>) -> anyhow::Result<Trace> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, content).unwrap();
    transcript::open(file.path()).map(|imported| imported.trace)
}

fn actions(trace: Trace) -> Vec<Action> {
    trace.steps.into_iter().map(|step| step.action).collect()
}

#[test]
fn each_format_is_recognised_by_content_and_gives_its_trace() {
    for name in FIXTURES {
        let ran = import(0, sample(name), &[]);
        insta::assert_snapshot!(name, format!("{}\n{}", ran.stdout, ran.stderr));
        let written: Trace = serde_json::from_str(&ran.stdout).unwrap();
        assert_eq!(written, open(sample(name)).unwrap());
        assert_eq!(written, open(&ran.stdout).unwrap());
    }
}

#[test]
fn a_trace_of_each_format_is_read_with_nothing_lost() {
    for name in ["trace-format-1.json", "trace-format-2.json", "trace-format-3.json"] {
        let frozen: Value = serde_json::from_slice(&sample(name)).unwrap();
        assert_eq!(import(0, sample(name), &[]).json(), frozen);
        let stored = transcript::open_stored(&fixture("transcripts").join(name)).unwrap();
        assert_eq!(json!(stored), frozen);
    }
}

#[test]
fn a_bad_trace_is_refused_with_the_place_and_the_fix() {
    for (trace, message) in [
        (r#"{"format": 4, "stages": []}"#, "upgrade bench"),
        (r#"{"format": 3, "steps": [], "timeout": 0}"#, "`timeout` must be more than 0"),
        (r#"{"format": 3, "steps": [], "env": {"A=B": "c"}}"#, "`env` cannot set `A=B`"),
        (r#"{"format": 3, "steps": [], "shell": "bash -x"}"#, "a program's name alone"),
        (
            r#"{"format": 3, "steps": [{"kind": "delete", "path": "a", "seconds": -1}]}"#,
            "steps[0]: `seconds` is negative",
        ),
        (
            r#"{"format": 2, "steps": [{"kind": "delete", "path": "a", "stops": [1]}]}"#,
            "not an earlier",
        ),
        (
            r#"{"format": 2, "steps": [{"kind": "delete", "path": "a", "background": true}]}"#,
            "only a",
        ),
        (r#"{"steps": [{"kind": "command", "command": "ls"}]}"#, "\"format\": 1"),
        (r#"{"format": 1, "steps": [{"kind": "comand"}]}"#, "steps[0]: unknown variant `comand`"),
        (r#"{"format": 1, "steps": [{"kind": "command", "command": "\u0000"}]}"#, "NUL"),
        (r#"{"format": 1, "steps": [{"kind": "command", "command": "ls"}, {"#, "cut short"),
    ] {
        assert_has(&import(1, trace, &[]).stderr, message);
    }
}

#[test]
fn what_is_no_transcript_is_refused_and_not_taken_for_commands() {
    for (content, message) in [
        (&b" \n"[..], "input: the file is empty"),
        (b"{\"name\": \"app\"}", "--format"),
        (b"[1, 2]", "--format"),
        (b"// mine\n{\n\"format\": 1, \"steps\": []}", "line 1 is not valid JSON"),
        (b"ls\rpwd\r", "CR alone"),
        (b"{\"a\": 1}\n{\"a\": 2}\n", "known format"),
        (b"\x1f\x8b\x08\0\0", "unpack it with `gunzip`"),
        (b"\x7fELF\0\0", "line 1 is not text"),
        (b"ls\necho \xe9\n", "line 2 is not UTF-8"),
    ] {
        assert_has(&import(1, content, &[]).stderr, message);
    }
}

#[test]
fn a_named_format_overrides_the_content() {
    let ran = import(0, "#1767600000\n{\"a\"}\n", &["--format", "list"]);
    assert_eq!(ran.json()["source"], "list");
    assert_has(
        &import(1, sample("codex.jsonl"), &["--format", "claude-code"]).stderr,
        "no command",
    );
    import(2, "ls", &["--format", "unknown"]);
}

#[test]
fn a_bom_crlf_blank_lines_and_utf16_change_no_step() {
    for name in FIXTURES.into_iter().filter(|name| *name != "zsh_history") {
        let saved = format!("\u{feff}\r\n{}\r\n\r\n", text(name).replace('\n', "\r\n"));
        let utf16: Vec<u8> = saved.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let clean = actions(open(sample(name)).unwrap());
        assert_eq!(actions(open(saved).unwrap()), clean, "{name}");
        assert_eq!(actions(open(utf16).unwrap()), clean, "{name}");
    }
}

#[test]
fn a_transcript_still_being_written_imports_up_to_its_last_whole_record() {
    for (name, cut_after, steps, place) in [
        ("claude-code.jsonl", "cat lock", 2, "line 6 is incomplete"),
        ("openhands-v0.json", "\"serv", 2, "line 8 is incomplete"),
        ("mini-swe-agent.json", "\"sleep", 2, "is incomplete"),
    ] {
        let whole = text(name);
        let ran = import(0, &whole[..whole.find(cut_after).unwrap() + cut_after.len()], &[]);
        assert_eq!(ran.json()["steps"].as_array().unwrap().len(), steps, "{name}");
        assert_has(&ran.stderr, place);
    }
}

#[test]
fn damage_elsewhere_names_the_line_and_writes_nothing() {
    let whole = text("codex.jsonl");
    for (number, damage) in [(1, "garbage"), (1, "{\"cut"), (5, "{\"cut"), (5, "[]"), (7, "\0\0")] {
        let mut lines: Vec<&str> = whole.lines().collect();
        lines[number - 1] = damage;
        let ran = import(1, lines.join("\n"), &[]);
        assert_has(&ran.stderr, &format!("input: line {number} is not"));
        assert_eq!(ran.stdout, "");
    }
}

#[test]
fn output_cut_between_the_halves_of_a_character_is_no_damage() {
    let with = |output| text("claude-code.jsonl").replace(r"Exit code 2\nerror", output);
    let mended = open(with(r"Exit code 2\n\ud83d")).unwrap();
    assert_eq!(mended, open(with(r"Exit code 2\n\ufffd")).unwrap());
}

#[test]
fn a_folder_of_events_is_read_in_the_order_of_their_numbers() {
    let folder = tempdir().unwrap();
    fs::create_dir(folder.path().join("events")).unwrap();
    for (number, event) in text("openhands-v1.jsonl").lines().enumerate() {
        fs::write(folder.path().join(format!("events/event-{number}-a.json")), event).unwrap();
    }
    let trace = transcript::open(folder.path()).unwrap().trace;
    assert_eq!(trace.steps[2].place.as_deref(), Some("event-10-a.json"));
    assert_eq!(actions(trace), actions(open(sample("openhands-v1.jsonl")).unwrap()));
}

#[test]
fn a_secret_is_kept_and_warned_of_but_not_repeated() {
    let ran = import(0, "ls\nDB_PASSWORD=hunter2 make\n", &[]);
    assert_eq!(ran.json()["steps"][1]["command"], "DB_PASSWORD=hunter2 make");
    assert_has(&ran.stderr, "may hold a secret: step 2, line 2");
    assert!(!ran.stderr.contains("hunter2"));
}

#[test]
fn the_trace_goes_to_a_file_but_never_over_its_transcript() {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("log"), "ls\n").unwrap();
    exits(2, &mut bench(folder.path(), &["replay", "import", "log", "-o", "./log"]));
    let ran = exits(0, &mut bench(folder.path(), &["replay", "import", "log", "-o", "mine.json"]));
    assert_eq!(ran.stdout, "");
    let trace = transcript::open(&folder.path().join("mine.json")).unwrap().trace;
    assert_eq!(actions(trace), [Action::command("ls")]);
}

#[test]
fn a_call_that_never_ends_does_not_hold_back_thousands_of_later_ones() {
    let mut log = claude_call(0, "serve");
    for id in 1..=2500 {
        log += &(claude_call(id, &format!("echo {id}")) + &claude_result(id, 1));
    }
    let trace = open(log + &claude_result(0, 1)).unwrap();
    assert_eq!((trace.steps.len(), trace.skipped.len()), (2500, 1));
    assert_eq!(trace.steps[2499].action, Action::command("echo 2500"));
}

#[test]
fn the_walk_throughs_transcript_has_every_kind_of_step() {
    let path = "workloads/replay/example-transcript.jsonl";
    let imported = transcript::open(&Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap();
    assert!(imported.trace.steps.len() >= 30 && imported.warnings.is_empty());
    let actions = actions(imported.trace);
    let kinds: std::collections::HashSet<_> = actions.iter().map(std::mem::discriminant).collect();
    assert_eq!(kinds.len(), 5);
}

fn claude_call(id: usize, command: &str) -> String {
    let call = json!({"type": "tool_use", "id": id.to_string(), "name": "Bash", "input": {"command": command}});
    format!("{}\n", json!({"type": "assistant", "message": {"content": [call]}}))
}

fn claude_result(id: usize, code: i32) -> String {
    let (id, text) = (id.to_string(), format!("Exit code {code}"));
    let result =
        json!({"type": "tool_result", "tool_use_id": id, "is_error": true, "content": text});
    format!("{}\n", json!({"type": "user", "message": {"content": [result]}}))
}

proptest! {
    #![proptest_config(Config {
        rng_seed: RngSeed::Fixed(17), failure_persistence: None, ..Config::default()
    })]

    #[test]
    fn commands_keep_their_bytes_order_and_codes_whatever_the_order_of_results(
        calls in prop::collection::vec(("x[^\0]{0,30}", 1..256, any::<u8>()), 1..8),
    ) {
        let calls: Vec<_> = calls.into_iter().enumerate().collect();
        let expected: Vec<_> =
            calls.iter().map(|(_, (text, code, _))| (Action::command(text), Some(*code))).collect();
        let mut lines: Vec<_> = calls.iter().map(|(id, call)| claude_call(*id, &call.0)).collect();
        // Each result goes anywhere, before its call too.
        for (id, (_, code, place)) in &calls {
            lines.insert(usize::from(*place) % (lines.len() + 1), claude_result(*id, *code));
        }
        let log = lines.concat();
        let steps = open(log).unwrap().steps.into_iter().map(|step| (step.action, step.exit_code));
        prop_assert_eq!(steps.collect::<Vec<_>>(), expected);
    }

    #[test]
    fn a_line_format_cut_anywhere_gives_only_steps_of_the_whole(
        name in prop::sample::select(&["claude-code.jsonl", "codex.jsonl", "openhands-v1.jsonl"][..]),
        cut in any::<prop::sample::Index>(),
    ) {
        let bytes = sample(name);
        let part = open(&bytes[..700 + cut.index(bytes.len() - 700)]).unwrap();
        let whole = open(bytes).unwrap();
        // What was still running at the cut may later turn out to have needed input.
        prop_assert!(part.steps.iter().filter(|step| !step.background).all(|step| whole.steps.iter().any(|own| {
            (&own.action, own.exit_code) == (&step.action, step.exit_code)
        })), "{:?}", part);
    }

    #[test]
    fn changed_bytes_give_a_trace_that_reads_back_or_an_error(
        name in prop::sample::select(&FIXTURES[..]),
        changes in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..3),
    ) {
        let mut bytes = sample(name);
        for (place, byte) in changes {
            *place.get_mut(&mut bytes) = byte;
        }
        if let Ok(trace) = open(bytes) {
            prop_assert_eq!(open(serde_json::to_vec(&trace).unwrap()).unwrap(), trace);
        }
    }
}
