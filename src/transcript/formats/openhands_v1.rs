//! OpenHands V1: events as lines or as files, paired by `tool_call_id`.

use anyhow::Result;
use serde_json::Value;

use super::terminal::Terminal;
use crate::model::Carries;
use crate::transcript::builder::Builder;
use crate::transcript::call::{End, Key};
use crate::transcript::json::Fields;
use crate::transcript::reason::Reason;
use crate::transcript::source::Source;
use crate::transcript::tools::{self, Status, editor};

pub fn recognises(event: &Value) -> bool {
    match event["kind"].text() {
        "ActionEvent" | "ObservationEvent" => event["tool_call_id"].is_string(),
        "MessageEvent" => event["llm_message"].is_object(),
        kind => matches!(kind, "SystemPromptEvent" | "ConversationStateUpdateEvent"),
    }
}

pub fn read(source: Source, out: &mut Builder) -> Result<()> {
    out.header().carries = Carries::FolderAndVariables;
    let mut terminal = Terminal::default();
    source.records(out, |event, out| {
        let (id, tool) = (event["tool_call_id"].text(), event["tool_name"].text());
        let is_terminal = matches!(tool, "terminal" | "execute_bash");
        let (action, result) = (&event["action"], &event["observation"]);
        match event["kind"].text() {
            // The model's call was not valid, so nothing was made of it.
            "ActionEvent" if action.is_null() => out.skip(tool, Reason::Refused),
            "ActionEvent" => {
                out.is_repeat(Key::of(id));
                tools::ask(out, id, tool, action, None);
            }
            "ObservationEvent" if out.awaits_command(id) => match exit_code(result) {
                None if result["is_error"] != true => {
                    tools::conclude(out, id, Status::Ended(End::Ran))
                }
                code => terminal.end(out, id, code, &result["metadata"]),
            },
            "ObservationEvent" if is_terminal && !out.is_repeat(Key::of(id)) => {
                out.skip(tool, Reason::NoCall);
            }
            "ObservationEvent" => {
                let failed = result["is_error"] == true || result["error"].is_string();
                editor::end(out, id, failed, result);
            }
            "UserRejectObservation" | "AgentErrorEvent" => {
                tools::conclude(out, id, Status::Ended(End::Skipped(Reason::Refused)));
            }
            _ => {}
        }
    })
}

/// Early releases give the code only in the metadata, where -1 is what stands there by default.
fn exit_code(result: &Value) -> Option<i32> {
    let noted = result["metadata"]["exit_code"].code().filter(|code| *code >= 0);
    result["exit_code"].code().or(noted)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_code_may_stand_only_in_the_metadata() {
        for (noted, expected) in [(127, Some(127)), (-1, None)] {
            let result = json!({"exit_code": null, "metadata": {"exit_code": noted}});
            assert_eq!(exit_code(&result), expected);
        }
    }
}
