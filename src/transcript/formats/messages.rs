//! The messages of OpenAI's and Anthropic's APIs, as many agents save them, and Cline and Roo too.

use std::collections::VecDeque;
use std::sync::LazyLock;

use anyhow::Result;
use regex::{Regex, regex};
use serde_json::Value;

use super::text_calls;
use crate::transcript::builder::Builder;
use crate::transcript::json::Fields;
use crate::transcript::source::Source;
use crate::transcript::tools::{self, Flag};

/// What Cline and OpenHands put before a result that they give as plain text.
static HEADING: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?s)^(?:\[(\w+)(?: for .*?)?\] Result:|EXECUTION RESULT of \[(\w+)\]:)\s*")
        .expect("a valid pattern")
});

/// A message with a call. Plain talk is no agent's mark.
pub fn recognises(message: &Value) -> bool {
    let content = &message["content"];
    match message["role"].text() {
        "assistant" => {
            message["tool_calls"][0]["function"].is_object()
                || message["function_call"].is_object()
                || content.items().iter().any(|block| block["type"] == "tool_use")
                || text_calls::find(&content.content()).next().is_some()
        }
        _ => message["type"] == "function_call" && message["call_id"].is_string(),
    }
}

pub fn read(source: Source, out: &mut Builder) -> Result<()> {
    let mut reader = Reader::default();
    source.records(out, |message, out| reader.message(message, out))
}

#[derive(Default)]
struct Reader {
    /// The id and the tool of each call in the last answer, for results that give no id.
    asked: VecDeque<(String, String)>,
    calls: usize,
}

impl Reader {
    fn message(&mut self, message: &Value, out: &mut Builder) {
        let (content, id) = (&message["content"], message.first_of(&["tool_call_id", "call_id"]));
        match (message["role"].text(), message["type"].text()) {
            ("assistant", _) => self.assistant(message, out),
            (_, "function_call") => self.ask(id, message, &message["arguments"], out),
            (_, "function_call_output") => answer(id.text(), &message["output"], false, out),
            ("tool" | "function", _) => {
                let next = self.asked.pop_front().unwrap_or_default().0;
                let id = id.as_str().or(message["tool_call_ids"][0].as_str()).unwrap_or(&next);
                answer(id, content, false, out);
            }
            ("user", _) => self.user(content, out),
            _ => {}
        }
    }

    fn assistant(&mut self, message: &Value, out: &mut Builder) {
        self.asked.clear();
        for call in message["tool_calls"].items() {
            let function = call.get("function").unwrap_or(call);
            self.ask(&call["id"], function, function.first_of(&["arguments", "args"]), out);
        }
        if let Some(function) = message.get("function_call").filter(|call| call.is_object()) {
            self.ask(&Value::Null, function, &function["arguments"], out);
        }
        for block in message["content"].items().iter().filter(|block| block["type"] == "tool_use") {
            self.ask(&block["id"], block, &block["input"], out);
        }
        if self.asked.is_empty() {
            for call in text_calls::find(&message["content"].content()) {
                self.ask(&Value::Null, &call, &call["input"], out);
            }
        }
    }

    fn ask(&mut self, id: &Value, call: &Value, arguments: &Value, out: &mut Builder) {
        self.calls += 1;
        let id = id.filled().unwrap_or_else(|| format!("call {}", self.calls));
        let tool = call["name"].text();
        tools::ask(out, &id, tool, &arguments.embedded(), None);
        if call["type"] != "function_call" {
            self.asked.push_back((id, tool.to_owned()));
        }
    }

    fn user(&mut self, content: &Value, out: &mut Builder) {
        let blocks = content.as_array().map_or(std::slice::from_ref(content), Vec::as_slice);
        for (index, block) in blocks.iter().enumerate() {
            let text = block.get("text").unwrap_or(block).text();
            out.works_in(clines_folder(text));
            if block["type"] == "tool_result" {
                answer(
                    block["tool_use_id"].text(),
                    &block["content"],
                    block["is_error"] == true,
                    out,
                );
            } else if let Some(heading) = HEADING.captures(text) {
                let tool = heading.get(1).or(heading.get(2)).map_or("", |tool| tool.as_str());
                let asked = self.asked.iter().take(100).position(|(_, asked)| asked == tool);
                let Some((id, _)) = asked.and_then(|at| self.asked.remove(at)) else { continue };
                // Older releases of Cline give the heading a block of its own.
                let body = match &text[heading[0].len()..] {
                    "" => content[index + 1]["text"].text(),
                    body => body,
                };
                tools::answer(out, &id, body, Flag::Nothing);
            }
        }
    }
}

fn answer(id: &str, content: &Value, is_error: bool, out: &mut Builder) {
    let flag = if is_error { Flag::Error } else { Flag::Nothing };
    tools::answer(out, id, &HEADING.replace(&content.content(), ""), flag);
}

fn clines_folder(text: &str) -> Option<&str> {
    let note = regex!(r"(?m)^# Current Work(?:ing|space) Directory \((.+)\) Files");
    Some(note.captures(text)?.get(1)?.as_str())
}
