//! Makes the records of a transcript, and sums up the trace that they give.

use sandbox_bench::model::{Action, Trace};
use serde_json::{Value, json};

use super::sample;

pub fn case(name: &str) -> Vec<u8> {
    sample(&format!("cases/{name}"))
}

/// Each step as `WHAT`, then `= CODE` for a command that has one, or `&` in the background.
pub fn outline(trace: &Trace) -> Vec<String> {
    let mut lines = Vec::new();
    for step in &trace.steps {
        lines.push(match (&step.action, step.exit_code) {
            (Action::Command { command }, _) if step.background => format!("{command} &"),
            (Action::Command { command }, Some(code)) => format!("{command} = {code}"),
            (Action::Command { command }, None) => command.clone(),
            (Action::Write { path, .. }, _) => format!("write {path}"),
            (edit, _) => format!("edit {}", edit.subject()),
        });
    }
    lines
}

pub fn lines(records: &[Value]) -> String {
    records.iter().map(|record| format!("{record}\n")).collect()
}

pub fn call(id: &str, tool: &str, input: Value) -> Value {
    let block = json!({"type": "tool_use", "id": id, "name": tool, "input": input});
    json!({"type": "assistant", "sessionId": "s", "message": {"content": [block]}})
}

pub fn result(id: &str, details: Value) -> Value {
    let block = json!({"type": "tool_result", "tool_use_id": id, "content": ""});
    json!({"type": "user", "message": {"content": [block]}, "toolUseResult": details})
}
