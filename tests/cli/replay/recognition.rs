//! Which format a file is taken for, and what is said of one that has none.

use serde_json::json;

use super::records::{case, lines, outline};
use super::{claude_call, claude_result, import, open};
use crate::support::assert_has;

#[test]
fn each_case_gives_its_format_folder_and_steps() {
    let commit = "git commit -am \"Stop reading .claude/settings.json\" = 0";
    let deletion = ["write /app/a.txt", "edit /app/a.txt", "test $(wc -l < a.txt) = 2 = 0"];
    let sub_agent = ["write /app/t.sh", "chmod +x t.sh = 0", "./t.sh = 0"];
    let gemini = ["write a.py", "edit a.py", "python3 a.py && false = 1"];
    let typed = ["cat > a.sh << 'EOF'\necho one\nEOF", "sh a.sh"];
    let reordered = [
        "write /app/t.sh",
        "edit /app/t.sh",
        "sh t.sh = 0",
        "ls = 0",
        "wc t.sh = 0",
        "cat t.sh = 0",
    ];
    let in_meta = ["edit /home/dev/app/a.txt", "grep -c two /home/dev/app/a.txt"];
    let cases: [(&str, &str, &str, &[&str]); 27] = [
        ("claude-result-before-call.jsonl", "claude-code", "/app", &reordered),
        ("messages-codex-denied.json", "messages", "/app", &["mkdir out = 0"]),
        ("messages-folder-in-meta.json", "messages", "/home/dev/app", &in_meta),
        ("messages-powershell.json", "messages", r"C:\dev\app", &["Get-ChildItem -Force = 0"]),
        ("responses-rollouts.jsonl", "responses", "", &["make = 0", "make check = 2"]),
        ("inspect-log.json", "inspect", "", &["make", "make test"]),
        ("cursor-cli-stream.jsonl", "cursor-cli", "/app", &["make = 0", "make check = 2"]),
        ("cursor-agent-transcript.jsonl", "cursor-transcript", "", &["make"]),
        ("amp-thread.json", "amp", "/app", &["edit /app/a.txt"]),
        ("antigravity.jsonl", "antigravity", "/app", &["make = 0"]),
        ("fish_history", "fish-history", "", &["cd src", "make"]),
        ("pi.jsonl", "pi", "/app", &["make"]),
        ("claude-subagent-inline.jsonl", "claude-code", "/app", &sub_agent),
        ("claude-edit-deletes-line.jsonl", "claude-code", "/app", &deletion),
        ("claude-commit-mentions-config.jsonl", "claude-code", "/app", &[commit, "git log -1 = 0"]),
        (
            "claude-two-records-on-a-line.jsonl",
            "claude-code",
            "/app",
            &["make = 0", "make test = 0"],
        ),
        ("codex-code-mode.jsonl", "codex", "/app", &["write a.txt", "cat a.txt"]),
        ("codex-failed-in-sandbox.jsonl", "codex", "/app", &["rg absent src = 1"]),
        ("codex-early-rollout.jsonl", "codex", "/app", &["make = 0"]),
        ("atif-gemini-edits.json", "atif", "", &gemini),
        ("atif-keys-without-newline.json", "atif", "/app", &typed),
        ("atif-typed-input.json", "atif", "/app", &["cat > notes.txt <<EOF\nrm -r build\nEOF"]),
        ("swe-agent-relative-path.traj", "swe-agent", "/app", &["edit /app/a.py", "python a.py"]),
        ("openhands-output.jsonl", "openhands-v0", "/app", &["make = 0"]),
        ("openai-messages.json", "messages", "", &["make test = 0"]),
        ("cline-messages.json", "messages", "", &["make = 0"]),
        ("qwen-code.jsonl", "qwen-code", "/app", &["make = 0"]),
    ];
    for (name, format, folder, steps) in cases {
        let trace = open(case(name)).unwrap();
        assert_eq!(outline(&trace), steps, "{name}");
        assert_eq!(trace.source.unwrap(), format, "{name}");
        assert_eq!(trace.cwd.unwrap_or_default(), folder, "{name}");
    }
}

#[test]
fn other_text_is_not_taken_for_commands() {
    assert_has(&import(1, case("aider-history.md"), &[]).stderr, "not look like a list");
    for text in [
        "# Build\n\nRun this:\n\n```sh\nmake\nmake test\n```\n",
        "make sure that the tests pass\nthen tell the others\n",
        "runtime,time\nrunc,1.0\n",
        "import os\nprint(os.getcwd())\nexit()\n",
        "name: ci\non: push\n",
        "apple\npear\n",
        "flask==3.0\nuvicorn[standard]==0.24\npytest >= 8\n",
        "PORT=80\nNAME=\"my app\"\nMODE=\n",
        "A history looks like this:\n: 1767600000:0;ls\n",
    ] {
        assert!(open(text).is_err(), "{text}");
    }
    assert_has(&import(0, "ls\nDear all,\n", &["--format", "list"]).stderr, "the first is line 2");
}

#[test]
fn json_of_an_unknown_agent_is_called_that() {
    let stderr = import(1, case("unknown-json-lines.jsonl"), &[]).stderr;
    assert_has(&stderr, "JSON Lines of an agent that is not known");
    for json in [
        json!({"kind": "ClickEvent"}),
        json!({"action": "run", "args": {}}),
        json!({"format": 1, "name": "a"}),
        json!({"trajectory": [[0, 1]]}),
        json!({"type": "user", "message": {"text": "a"}}),
        json!([{"role": "assistant", "content": "```bash\nrm -r src\n```"}]),
    ] {
        assert_has(&import(1, json.to_string(), &[]).stderr, "an agent that is not known");
    }
}

#[test]
fn one_of_several_instances_can_be_picked() {
    let file = String::from_utf8(case("openhands-output.jsonl")).unwrap().replacen("make", "ls", 1);
    let first = import(0, &file, &[]);
    assert_eq!(first.json()["steps"][0]["command"], "ls");
    assert_has(&first.stderr, "2 instances (a, b), and only a was read");
    assert_eq!(import(0, &file, &["--instance", "b"]).json()["steps"][0]["command"], "make");
    assert_has(&import(1, &file, &["--instance", "c"]).stderr, "it has a, b");
    assert_has(&import(1, "ls", &["--instance", "a"]).stderr, "--instance is for");
}

#[test]
fn a_session_on_windows_is_called_that() {
    assert_has(&import(0, case("messages-powershell.json"), &[]).stderr, "ran on Windows");
    let log = claude_call(1, "Get-Content a.txt") + &claude_result(1, 1);
    assert_has(&import(0, log, &[]).stderr, "in PowerShell");
}

#[test]
fn valid_json_is_never_called_invalid() {
    for (text, message) in [
        ("[1, 2]\n[3, 4]\n".to_owned(), "JSON Lines of an agent that is not known"),
        ("{\n\"a\": 1\n}\n{\n\"a\": 2\n}\n".to_owned(), "one JSON document after another"),
        (format!("{{\"a\": {}{}}}", "[".repeat(200), "]".repeat(200)), "nested more than 127 deep"),
        (r#"{"a": [NaN, -Infinity]}"#.to_owned(), "JSON of an agent that is not known"),
    ] {
        assert_has(&import(1, text, &[]).stderr, message);
    }
}

#[test]
fn a_stream_in_the_shape_of_claude_codes_is_not_taken_for_its_own() {
    let said =
        json!({"type": "user", "session_id": "s", "message": {"role": "user", "content": "Go."}});
    assert_has(&import(1, lines(&[said.clone(), said]), &[]).stderr, "agent that is not known");
    let start =
        json!({"type": "system", "subtype": "init", "cwd": "/app", "tools": ["Bash", "edit_file"]});
    let asked = json!({"type": "tool_use", "id": "1", "name": "Bash", "input": {"cmd": "make"}});
    let output = json!({"output": "", "exitCode": 2}).to_string();
    let answer = json!({"type": "tool_result", "tool_use_id": "1", "content": output});
    let trace = open(lines(&[
        start,
        json!({"type": "assistant", "message": {"role": "assistant", "content": [asked]}}),
        json!({"type": "user", "message": {"role": "user", "content": [answer]}}),
    ]))
    .unwrap();
    assert_eq!(outline(&trace), ["make = 2"]);
    assert_eq!((trace.source.unwrap(), trace.timeout), ("messages".to_owned(), None));
}
