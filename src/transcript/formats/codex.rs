//! Codex's rollouts: JSON Lines of `{type, payload}`, in which a call and its output share a
//! `call_id`. Early releases wrote the payloads alone.

use anyhow::Result;
use regex::regex;
use serde_json::Value;

use super::code_mode::Scripts;
use super::codex_exec;
use crate::transcript::builder::Builder;
use crate::transcript::call::{End, Key};
use crate::transcript::json::Fields;
use crate::transcript::reason::Reason;
use crate::transcript::source::Source;
use crate::transcript::tools::{self, Flag, Status};

pub fn recognises(record: &Value) -> bool {
    match record["type"].text() {
        "session_meta" | "turn_context" | "response_item" | "event_msg" => {
            record["payload"].is_object()
        }
        "function_call" => record["name"] == "shell" && record["call_id"].is_string(),
        "" => {
            let is_header = record.get("instructions").is_some() && record["timestamp"].is_string();
            record["record_type"] == "state" || (is_header && record["id"].is_string())
        }
        _ => false,
    }
}

pub fn read(source: Source, out: &mut Builder) -> Result<()> {
    let mut reader = Reader::default();
    source.records(out, |record, out| reader.record(record, out))
}

#[derive(Default)]
struct Reader {
    cwd: Option<String>,
    scripts: Scripts,
}

impl Reader {
    fn record(&mut self, record: &Value, out: &mut Builder) {
        let payload = record.get("payload").or(record.get("msg")).unwrap_or(record);
        let (id, tool) = (payload.first_of(&["call_id", "id"]).text(), payload["name"].text());
        match (record["type"].text(), payload["type"].text()) {
            ("session_meta" | "turn_context", _) => self.moves_to(payload["cwd"].as_str(), out),
            ("item.started" | "item.completed", _) => codex_exec::item(record, out),
            (_, "message") if payload["role"] == "user" => {
                self.moves_to(folder(&payload["content"].content()), out);
            }
            (_, "function_call") => self.call(id, tool, &payload["arguments"].embedded(), out),
            (_, "custom_tool_call") => self.call(id, tool, payload, out),
            (_, "local_shell_call") => self.call(id, "shell", &payload["action"], out),
            (_, "web_search_call" | "tool_search_call") => out.skip("web_search", Reason::OwnTool),
            (_, kind) if kind.ends_with("_call") => out.skip(kind, Reason::UnknownTool),
            (_, kind) if kind.ends_with("_call_output") => self.output(id, &payload["output"], out),
            (_, "exec_command_begin") => self.event(id, payload, None, out),
            (_, "exec_command_end") => self.event(id, payload, payload["exit_code"].code(), out),
            (_, "item_completed") if payload["item"]["type"] == "CommandExecution" => {
                let item = &payload["item"];
                self.event(item["id"].text(), item, item["exit_code"].code(), out);
            }
            (_, "patch_apply_end") if payload["success"] == true => {
                out.witness(id, End::Exited(0));
            }
            _ => {}
        }
    }

    fn moves_to(&mut self, folder: Option<&str>, out: &mut Builder) {
        self.cwd =
            folder.filter(|folder| !folder.is_empty()).map(str::to_owned).or(self.cwd.take());
        out.works_in(self.cwd.as_deref());
    }

    fn call(&mut self, id: &str, tool: &str, arguments: &Value, out: &mut Builder) {
        out.is_repeat(Key::of(id));
        self.scripts.ask(id, tool, arguments, self.cwd.as_deref(), out);
    }

    fn output(&mut self, id: &str, output: &Value, out: &mut Builder) {
        if self.scripts.answer(id, output, out) {
            return;
        }
        let text = match output.get("content") {
            None if output.is_object() => output.to_string().into(),
            content => content.unwrap_or(output).content(),
        };
        let succeeded = match tools::codex_status(&text) {
            Some(status) => status == Status::Ended(End::Exited(0)),
            None => text.starts_with("Success"),
        };
        tools::answer(out, id, &text, if succeeded { Flag::Success } else { Flag::Refusal });
    }

    /// Codex's own note that a command began or ended. Most repeat a call, but those of the user's
    /// commands and of commands that a script computed do not.
    fn event(&mut self, id: &str, event: &Value, code: Option<i32>, out: &mut Builder) {
        if event["status"] == "declined" {
            return;
        }
        let argv: Vec<&str> = event["command"].items().iter().map(Fields::text).collect();
        let command = tools::from_argv(&argv);
        let end = code.map_or(End::Ran, End::Exited);
        if let Some(call) = self.scripts.call_of(&command, code.is_some(), out) {
            out.witness(&call, end);
        } else if !out.witness(id, end) && !argv.is_empty() && !out.is_repeat(Key::of(id)) {
            let cwd = event["cwd"].as_str().map(|cwd| cwd.trim_start_matches("file://"));
            let arguments = serde_json::json!({"command": command});
            tools::ask(out, id, "shell", &arguments, cwd.or(self.cwd.as_deref()));
            out.witness(id, end);
        }
    }
}

/// The folder in the note on its surroundings that Codex gives the model.
fn folder(message: &str) -> Option<&str> {
    let note =
        regex!(r"^\s*<environment_context>\s*(?:<cwd>|Current working directory: )([^<\n]+)");
    Some(note.captures(message)?.get(1)?.as_str())
}
