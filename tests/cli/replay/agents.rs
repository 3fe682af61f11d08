//! What single agents do differently, as their sources and real logs show.

use sandbox_bench::model::Trace;
use serde_json::{Value, json};

use super::records::{call, case, lines, result};
use super::{import, open, sample};
use crate::support::{assert_has, bench, exits};

fn outputs(trace: &Trace) -> Value {
    trace.steps.iter().map(|step| json!(step.output)).collect()
}

#[test]
fn only_the_agents_that_log_in_get_a_login_shell() {
    let step = json!({"action": "make", "observation": ""});
    let config = json!({"agent": {"tools": {"env_variables": {"PAGER": "less"}}}});
    let new = open(json!({"trajectory": [step], "replay_config": config}).to_string()).unwrap();
    assert_eq!(json!([new.env["PAGER"], new.env["LANG"]]), json!(["less", "C.UTF-8"]));
    let old = open(json!({"trajectory": [step]}).to_string()).unwrap();
    let v0 = open(sample("openhands-v0.json")).unwrap();
    let v1 = open(sample("openhands-v1.jsonl")).unwrap();
    for (trace, logs_in) in [(new, false), (old, true), (v0, true), (v1, false)] {
        assert_eq!((trace.login_shell, trace.profile_once), (logs_in, true), "{:?}", trace.source);
    }
}

#[test]
fn early_releases_of_swe_agent_and_opencode_state_their_limits() {
    let note = "\nEXECUTION TIMED OUT BECAUSE THE COMMAND WAS RUNNING FOR MORE THAN 25.0 SECONDS.";
    let swe_agent = json!({"trajectory": [{"action": "make", "observation": note}]});
    let state = json!({
        "status": "completed", "input": {"command": "make"}, "metadata": {"exit": null},
        "output": "so far\n\n(Command timed out after 60000 ms)"
    });
    let opencode = json!({"info": {}, "messages": [{"parts": [{"tool": "bash", "state": state}]}]});
    for (log, limit, output) in [(swe_agent, 25.0, None), (opencode, 60.0, Some("so far"))] {
        let step = &open(log.to_string()).unwrap().steps[0];
        assert_eq!((step.timed_out, step.timeout), (true, Some(limit)));
        assert_eq!(step.output.as_deref(), output);
    }
}

#[test]
fn a_command_that_outlasted_claude_codes_usual_limit_is_not_held_to_it() {
    for (ended, limit) in [("10:01:00", 120.0), ("10:05:00", 3600.0)] {
        let mut asked = call("1", "Bash", json!({"command": "make"}));
        asked["timestamp"] = json!("2026-05-01T10:00:00Z");
        let mut answer = result("1", Value::Null);
        answer["timestamp"] = json!(format!("2026-05-01T{ended}Z"));
        let trace = open(lines(&[asked, answer])).unwrap();
        assert_eq!(trace.timeout_of(&trace.steps[0]), Some(limit));
    }
}

#[test]
fn a_submitted_patch_that_speaks_of_a_time_out_is_none() {
    let submit = "```bash\necho COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT && git diff\n```";
    let log = json!({
        "info": {"config": {"environment": {"timeout": 60}}},
        "messages": [
            {"role": "assistant", "content": submit},
            {"role": "user", "content": "diff --git a/a b/a\n+raise Error('timed out')\n"}
        ]
    });
    assert!(!open(log.to_string()).unwrap().steps[0].timed_out);
}

#[test]
fn pacing_a_log_with_only_request_times_is_refused_with_the_reason() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("log.json"), case("known-from-log.traj.json")).unwrap();
    let args = ["run", "--dry-run", "--paced", "--trace", "log.json"];
    let ran = exits(1, &mut bench(folder.path(), &args));
    assert_has(&ran.stderr, "stamps only the requests to the model");
    assert_has(&ran.stderr, "Leave out --paced");
}

#[test]
fn amps_shell_is_not_codexs_and_its_stream_is_not_claude_codes() {
    let calls = [
        ("shell_command", json!({"command": "make"}), json!({"output": "no\n", "exitCode": 2})),
        (
            "shell_command",
            json!({"command": "make check", "timeout_ms": 5000}),
            json!({"output": "one\n", "running": true, "pid": 7}),
        ),
        ("shell_command_status", json!({"pid": 7}), json!({"output": "two\n", "exitCode": 0})),
    ];
    let mut messages = Vec::new();
    let mut stream = vec![json!({"type": "system", "subtype": "init", "session_id": "T-1"})];
    for (number, (tool, input, fields)) in calls.into_iter().enumerate() {
        let id = format!("TU-{number}");
        let asked = json!({"type": "tool_use", "id": id, "name": tool, "input": input});
        let run = json!({"status": "done", "result": fields});
        messages.push(json!({"content": [asked]}));
        messages.push(json!({"content": [{"type": "tool_result", "toolUseID": id, "run": run}]}));
        let said = json!({"type": "tool_result", "tool_use_id": id, "content": fields.to_string()});
        stream.push(json!({"type": "assistant", "message": {"content": [asked]}}));
        stream.push(json!({"type": "user", "message": {"content": [said]}}));
    }
    for log in [json!({"v": 1, "id": "T-1", "messages": messages}).to_string(), lines(&stream)] {
        let trace = open(log).unwrap();
        assert_eq!((trace.source.as_deref(), trace.login_shell), (Some("amp"), false));
        assert_eq!(outputs(&trace), json!(["no\n", "one\ntwo\n"]));
        let ends = trace.steps.iter().map(|step| json!([step.exit_code, trace.timeout_of(step)]));
        assert_eq!(Value::from_iter(ends), json!([[2, null], [0, null]]));
    }
}

#[test]
fn copilot_in_vs_code_has_its_own_name_and_edits_and_shows_no_output() {
    let edit = |path: &str| json!({"filePath": path, "oldString": "a", "newString": "b"});
    let start = json!({"producer": "copilot-agent", "vscodeVersion": "1.119.0"});
    let mut events = vec![json!({"type": "session.start", "data": start})];
    for (tool, arguments) in [
        ("run_in_terminal", json!({"command": "make"})),
        ("replace_string_in_file", edit("/one")),
        ("multi_replace_string_in_file", json!({"replacements": [edit("/two"), edit("/three")]})),
    ] {
        let asked = json!({"toolCallId": tool, "toolName": tool, "arguments": arguments});
        events.push(json!({"type": "tool.execution_start", "data": asked}));
        let ended = json!({"toolCallId": tool, "success": true});
        events.push(json!({"type": "tool.execution_complete", "data": ended}));
    }
    let trace = open(lines(&events)).unwrap();
    assert_eq!(trace.source.as_deref(), Some("copilot-vscode"));
    let subjects: Vec<&str> = trace.steps.iter().map(|step| step.action.subject()).collect();
    assert_eq!(subjects, ["make", "/one", "/two", "/three"]);
    assert_eq!((trace.steps[0].exit_code, trace.steps[0].output.as_deref()), (None, None));
}

#[test]
fn an_invalid_call_of_antigravitys_is_no_missing_work() {
    let step = |index: u32, source: &str, kind: &str, content: &str| {
        let mut step = json!({"step_index": index, "source": source, "type": kind});
        step["status"] = json!("DONE");
        step["content"] = json!(content);
        step["tool_calls"] = json!([{"name": "run_command", "args": {"CommandLine": "make"}}]);
        step
    };
    let log = lines(&[
        step(1, "MODEL", "PLANNER_RESPONSE", ""),
        step(2, "SYSTEM", "ERROR_MESSAGE", "Error invalid tool call: no such argument"),
        step(3, "MODEL", "PLANNER_RESPONSE", ""),
        step(4, "MODEL", "RUN_COMMAND", "The command completed successfully."),
    ]);
    let said = import(0, log, &[]).stderr;
    assert_has(&said, "1  refused, so it never ran");
    assert!(!said.contains("missing"), "{said}");
}

/// The outputs of a session of Terminus's, given each step's keys and its screen.
fn seen_by_terminus(turns: &[(&[&str], &str)]) -> Value {
    let mut steps = Vec::new();
    for (typed, screen) in turns {
        let press = |keys: &&str| json!({"arguments": {"keystrokes": keys}});
        let calls: Value = typed.iter().map(press).collect();
        let content = format!("New Terminal Output:\n{}", screen.replace('%', "root@box:/app#"));
        steps
            .push(json!({"tool_calls": calls, "observation": {"results": [{"content": content}]}}));
    }
    outputs(&open(json!({"schema_version": "ATIF-v1.7", "steps": steps}).to_string()).unwrap())
}

#[test]
fn terminuss_output_stands_between_a_commands_echo_and_the_next_prompt() {
    let screen = "% ls\na b\n% cat >f <<E\n> x\n> E\n(venv) % make\none\n";
    let turns: [(&[&str], &str); 2] =
        [(&["ls\n", "cat >f <<E\nx\nE\n", "make\n"], screen), (&[""], "two\n%\n")];
    assert_eq!(seen_by_terminus(&turns), json!(["a b\n", "", "two\n"]));
    let silent: [(&[&str], &str); 2] = [(&["make\n"], "% make\n"), (&["ls\n"], "\n% ls\na\n%\n")];
    assert_eq!(seen_by_terminus(&silent), json!([null, "a\n"]));
    let again = "% make\nold\n% make\nnew\n%\n";
    assert_eq!(seen_by_terminus(&[(&["make\n"], again)]), json!(["new\n"]));
}

#[test]
fn terminuss_command_gets_no_output_that_may_be_anothers() {
    let gap = "[... output limited to 10000 bytes; 9 interior bytes omitted ...]";
    for (screen, expected) in [
        ("% make\none\npwd\ntwo\n% pwd\n/app\n%\n".to_owned(), json!([null, "/app\n"])),
        (format!("% make\none\n{gap}\nhalf\n/app\n%\n"), json!([null, null])),
        (format!("% make\n{gap}\nhalf\nend\n% pwd\n/app\n%\n"), json!(["end\n", "/app\n"])),
        ("% make\n42% pwd\n".to_owned(), json!([null, null])),
    ] {
        assert_eq!(seen_by_terminus(&[(&["make\n", "pwd\n"], &screen)]), expected, "{screen}");
    }
}
