//! Commands and edits that are easy to misread.

use std::fs;

use sandbox_bench::model::{Action, Edit};
use sandbox_bench::transcript;
use serde_json::json;
use tempfile::tempdir;

use super::records::{call, case, lines, outline, result};
use super::{claude_call, claude_result, import, open};
use crate::support::assert_has;

#[test]
fn a_deletion_by_edit_takes_its_line_feed() {
    let trace = open(case("claude-edit-deletes-line.jsonl")).unwrap();
    let edits = vec![Edit { old: "two\n".into(), ..Edit::default() }];
    assert_eq!(trace.steps[1].action, Action::Replace { path: "/app/a.txt".into(), edits });
}

#[test]
fn a_program_that_was_typed_into_is_skipped_for_that_reason() {
    let skipped = &open(case("atif-typed-input.json")).unwrap().skipped[0];
    assert_eq!(
        (&*skipped.reason, skipped.what.as_deref()),
        ("needed typed input", Some("python3"))
    );
}

#[test]
fn a_list_keeps_what_spans_lines_together() {
    let commands = [
        "cat > a <<E\nSome text.\n\n# more\nE",
        "for a in *; do\n wc $a\ndone",
        "echo it's",
        "mytool",
    ];
    assert_eq!(outline(&open(commands.join("\n")).unwrap()), commands);
}

#[test]
fn a_background_command_and_its_stop_are_recorded() {
    let trace = open(lines(&[
        call("1", "Bash", json!({"command": "serve", "run_in_background": true})),
        result("1", json!({"backgroundTaskId": "b"})),
        call("2", "Bash", json!({"command": "curl localhost"})),
        result("2", json!({})),
        call("3", "KillShell", json!({"shell_id": "b"})),
        json!({"type": "user", "message": {"content": "<bash-input>git status</bash-input>"}}),
    ]))
    .unwrap();
    assert_eq!(outline(&trace), ["serve &", "curl localhost = 0", "git status"]);
    assert_eq!(trace.steps[2].stops, [1]);
}

#[test]
fn a_sub_agents_own_file_is_read_where_it_ran_and_is_missed_if_absent() {
    let session = lines(&[
        call("1", "Task", json!({})),
        result("1", json!({"agentId": "x"})),
        call("3", "Bash", json!({"command": "./t.sh"})),
        result("3", json!({})),
    ]);
    let agent = lines(&[call("2", "Bash", json!({"command": "make"})), result("2", json!({}))]);
    for place in ["s/subagents", "."] {
        let folder = tempdir().unwrap();
        let (main, place) = (folder.path().join("s.jsonl"), folder.path().join(place));
        fs::create_dir_all(&place).unwrap();
        fs::write(&main, &session).unwrap();
        fs::write(place.join("agent-x.jsonl"), &agent).unwrap();
        let other = agent.replace("\"s\"", "\"t\"").replace("\"2\"", "\"4\"");
        fs::write(folder.path().join("agent-y.jsonl"), other).unwrap();
        let imported = transcript::open(&main).unwrap();
        assert_eq!(outline(&imported.trace), ["make = 0", "./t.sh = 0"]);
        assert_eq!(imported.warnings, [""; 0]);
    }
    let stderr = import(0, session, &[]).stderr;
    assert_has(&stderr, "a sub-agent whose calls are not in this transcript");
    assert_has(&stderr, "much of the agent's work is missing: 1 of the 2");
}

#[test]
fn work_on_the_line_of_a_submit_marker_is_kept() {
    let command = "pytest && echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT";
    let asked = json!({"role": "assistant", "content": format!("```bash\n{command}\n```")});
    let messages = json!([asked, {"role": "user", "content": "diff --git"}]);
    assert_eq!(outline(&open(messages.to_string()).unwrap()), [command]);
}

#[test]
fn work_on_the_line_of_a_submit_marker_is_kept_in_atif_too() {
    let command = "rm a && echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT";
    let result = json!({"returncode": -1, "exception_info": "action was not executed"});
    let step = json!({
        "tool_calls": [{"function_name": "bash", "arguments": {"command": command}}],
        "observation": {"results": [{"content": result.to_string()}]},
    });
    let agent = json!({"name": "mini-swe-agent"});
    let atif = json!({"schema_version": "ATIF-v1.7", "agent": agent, "steps": [step]});
    assert_eq!(outline(&open(atif.to_string()).unwrap()), [command]);
}

#[test]
fn an_odd_entry_of_zshs_history_does_not_spoil_the_others() {
    let history = b": 1767600000:0;ls\\\n: 1767600001:0;a\\\nb\n: 1767600002:0;echo \xe9\n";
    let trace = open(&history[..]).unwrap();
    assert_eq!(outline(&trace), ["ls", "a\nb"]);
    assert_eq!(trace.skipped.len(), 1);
}

#[test]
fn a_trace_is_written_in_the_first_format_that_holds_it() {
    let serve = json!({"name": "Shell", "type": "tool_use", "input": {"command": "a", "is_background": true}});
    let with_background = lines(&[json!({"role": "assistant", "message": {"content": [serve]}})]);
    let with_output = claude_call(1, "ls") + &claude_result(1, 1);
    for (log, format) in [("ls\n".to_owned(), 1), (with_background, 2), (with_output, 3)] {
        assert_eq!(open(log).unwrap().format, format);
    }
}
