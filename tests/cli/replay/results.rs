//! Pairing each command with its result, which says whether it ran and how it ended.

use serde_json::{Value, json};

use super::records::{lines, outline};
use super::{claude_call, claude_result, import, open};
use crate::support::assert_has;

#[test]
fn a_command_ran_if_any_record_says_so() {
    let item = |payload: Value| json!({"type": "response_item", "payload": payload});
    let asked = json!({"type": "function_call", "call_id": "1", "name": "shell_command", "arguments": {"command": "make"}});
    let output = json!({"type": "function_call_output", "call_id": "1", "output": "new wording"});
    let event = json!({"type": "exec_command_end", "call_id": "1", "exit_code": 2});
    for order in [[&asked, &output, &event], [&asked, &event, &output], [&output, &asked, &event]] {
        let log = lines(&order.map(|payload| item(payload.clone())));
        assert_eq!(outline(&open(log).unwrap()), ["make = 2"]);
    }
}

#[test]
fn an_exit_code_may_be_spelled_as_text_or_with_a_point() {
    for code in [json!("2"), json!(2.0)] {
        let item = json!({"type": "command_execution", "command": "make", "exit_code": code});
        let log = lines(&[json!({"type": "item.completed", "item": item})]);
        assert_eq!(outline(&open(log).unwrap()), ["make = 2"]);
    }
}

/// The steps of a code mode script that ended as `header` says, having printed `printed`.
fn script_steps(script: &str, header: &str, printed: &str) -> Vec<String> {
    let call = json!({"type": "custom_tool_call", "name": "exec", "call_id": "a", "input": script});
    let header = format!("{header}\nWall time 0.1 seconds\nOutput:\n");
    let output = [header.as_str(), printed].map(|text| json!({"type": "input_text", "text": text}));
    let result = json!({"type": "custom_tool_call_output", "call_id": "a", "output": output});
    let records = [call, result].map(|item| json!({"type": "response_item", "payload": item}));
    outline(&open(lines(&records)).unwrap())
}

#[test]
fn a_scripts_exit_code_is_found_in_shortened_or_quoted_output() {
    let script = "text(await tools.shell_command({command: 'make'}))";
    let note = "Warning: truncated output (original token count: 9)\nTotal output lines: 9\n\n";
    let result = "Exit code: 2\nWall time: 1 seconds\nOutput:\n";
    for (header, printed) in [
        ("Script completed", format!("{note}{result}")),
        ("Script completed", json!(result).to_string()),
        ("Script failed", format!("{note}Script error:\n{result}")),
    ] {
        assert_eq!(script_steps(script, header, &printed), ["make = 2"], "{printed}");
    }
}

#[test]
fn a_scripts_error_is_not_booked_to_a_command_that_may_have_succeeded() {
    let script = "await tools.shell_command({command: 'true'});\
                  await tools.shell_command({command: 'false'});";
    let error = "Script error:\nExit code: 1\nWall time: 1 seconds\nOutput:\n";
    assert_eq!(script_steps(script, "Script failed", error), ["true"]);
}

#[test]
fn events_of_openhands_resolver_are_read_without_ids() {
    let history = json!([
        {"action": "run", "command": "make", "security_risk": null},
        {"observation": "run", "command": "make", "exit_code": 2},
        {"action": "run", "command": "ls", "security_risk": null},
        {"observation": "run", "command": "ls", "exit_code": 0},
    ]);
    let trace = open(lines(&[json!({"history": history})])).unwrap();
    assert_eq!(outline(&trace), ["make = 2", "ls = 0"]);
}

#[test]
fn a_result_before_its_call_is_paired_in_every_format() {
    let run = json!({"command": "make"});
    let said = "<returncode>2</returncode>";
    let pairs = [
        [
            json!({"type": "response_item", "payload": {"type": "function_call", "call_id": "1", "name": "shell_command", "arguments": run}}),
            json!({"type": "response_item", "payload": {"type": "function_call_output", "call_id": "1", "output": "Exit code: 2\nOutput:\n"}}),
        ],
        [
            json!({"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "bash", "arguments": run}}]}),
            json!({"role": "tool", "tool_call_id": "1", "content": said}),
        ],
        [
            json!({"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "bash", "input": run}]}),
            json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": said}]}),
        ],
        [
            json!({"type": "tool.execution_start", "data": {"toolCallId": "1", "toolName": "bash", "arguments": run}}),
            json!({"type": "tool.execution_complete", "data": {"toolCallId": "1", "result": {"content": "<exited with exit code 2>"}}}),
        ],
        [
            json!({"type": "message", "message": {"content": [{"type": "toolCall", "id": "1", "name": "bash", "arguments": run}]}}),
            json!({"type": "message", "message": {"role": "toolResult", "toolCallId": "1", "isError": true, "content": "Command exited with code 2"}}),
        ],
        [
            json!({"type": "tool_use", "tool_id": "1", "tool_name": "run_shell_command", "parameters": run}),
            json!({"type": "tool_result", "tool_id": "1", "output": "Output: a\nExit Code: 2"}),
        ],
        [
            json!({"id": 1, "action": "run", "args": run}),
            json!({"id": 2, "cause": 1, "observation": "run", "extras": {"exit_code": 2}}),
        ],
        [
            json!({"kind": "ActionEvent", "tool_call_id": "1", "tool_name": "terminal", "action": run}),
            json!({"kind": "ObservationEvent", "tool_call_id": "1", "observation": {"exit_code": 2}}),
        ],
        [
            json!({"type": "tool_call", "subtype": "started", "call_id": "1", "tool_call": {"shellToolCall": {"args": run}}}),
            json!({"type": "tool_call", "subtype": "completed", "call_id": "1", "tool_call": {"shellToolCall": {"args": run, "result": {"failure": {"exitCode": 2}}}}}),
        ],
        [
            json!({"step_index": 1, "source": "MODEL", "type": "PLANNER_RESPONSE", "tool_calls": [{"name": "run_command", "args": {"CommandLine": "make"}}]}),
            json!({"step_index": 2, "source": "MODEL", "type": "RUN_COMMAND", "status": "DONE", "content": "The command failed with exit code: 2"}),
        ],
    ];
    for [call, result] in pairs {
        for order in [[call.clone(), result.clone()], [result, call]] {
            let log = lines(&order);
            let trace = open(&log).unwrap();
            assert_eq!(
                (outline(&trace), trace.skipped.len()),
                (vec!["make = 2".into()], 0),
                "{log}"
            );
        }
    }
}

#[test]
fn a_result_whose_call_never_comes_is_listed() {
    let trace = open(claude_result(7, 1) + &claude_call(1, "ls") + &claude_result(1, 1)).unwrap();
    assert_eq!(trace.skipped[0].reason, "a result whose call is not in the transcript");
    assert_eq!(trace.skipped[0].place.as_deref(), Some("line 1"));
}

#[test]
fn a_rollout_without_results_ran_only_if_the_model_went_on() {
    let call = |id| json!({"type": "function_call", "call_id": id, "name": "bash", "arguments": {"command": id}});
    let said = json!({"type": "message", "role": "assistant", "content": "Next."});
    let rollout =
        |output| json!({"response": {"object": "response", "output": output}}).to_string();
    let several_turns = import(0, rollout(json!([call("ls"), said, call("make")])), &[]);
    assert_has(&several_turns.stderr, "kept 2 commands");
    assert_has(&several_turns.stderr, "it records no results");
    let one_turn = import(0, rollout(json!([call("ls"), call("make")])), &[]);
    assert_has(&one_turn.stderr, "kept 0 commands");
}

#[test]
fn antigravitys_numbers_are_used_again_after_the_user_goes_back() {
    let said = json!({"step_index": 0, "source": "USER_EXPLICIT", "type": "USER_INPUT"});
    let call = |command| {
        let call = json!({"name": "run_command", "args": {"CommandLine": command}});
        json!({"step_index": 1, "source": "MODEL", "type": "PLANNER_RESPONSE", "tool_calls": [call]})
    };
    let result = |code| {
        let content = format!("The command exited with code {code}.");
        json!({"step_index": 2, "source": "MODEL", "type": "GENERIC", "status": "DONE", "content": content})
    };
    let log = lines(&[said.clone(), call("ls"), result(0), said, result(2), call("make")]);
    assert_eq!(outline(&open(&log).unwrap()), ["ls = 0", "make = 2"]);
    assert_has(&import(0, log, &[]).stderr, "went back to an earlier step");
}
