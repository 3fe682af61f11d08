//! mini-swe-agent: messages, each command in a fresh shell and its result in the next message.

use std::collections::VecDeque;

use anyhow::{Context, Result};
use regex::regex;
use serde_json::{Value, json};

use crate::transcript::builder::Builder;
use crate::transcript::call::End;
use crate::transcript::json::Fields;
use crate::transcript::reason::Reason;
use crate::transcript::source::Source;
use crate::transcript::tools;

pub fn recognises(document: &Value) -> bool {
    let messages = document.get("messages").unwrap_or(document).items();
    let has_tool_calls = messages.iter().any(|message| !message["tool_calls"].items().is_empty());
    document["trajectory_format"].text().starts_with("mini-swe-agent")
        || messages.iter().any(|message| message["extra"]["actions"].is_array())
        || (!has_tool_calls && messages.iter().any(has_own_mark))
}

fn has_own_mark(message: &Value) -> bool {
    let content = message["content"].content();
    match message["role"].text() {
        "user" => content.trim_start().starts_with("<returncode>"),
        "assistant" => content.contains("```mswea_bash_command") || submits(&content),
        _ => false,
    }
}

/// What a command with the submit marker prints ends the session, so no exit code follows.
pub fn expect_no_code_if_it_submits(id: &str, out: &mut Builder) {
    if let Some(call) = out.waiting(id).filter(|call| call.command().is_some_and(submits)) {
        (call.witnessed, call.unanswered) = (Some(End::Ran), Some(End::Ran));
    }
}

fn submits(command: &str) -> bool {
    ["COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT", "MINI_SWE_AGENT_FINAL_OUTPUT"]
        .iter()
        .any(|marker| command.contains(marker))
}

pub fn read(source: Source, out: &mut Builder) -> Result<()> {
    let document = source.value(out)?;
    let messages = document.get("messages").unwrap_or(&document).as_array();
    let environment = &document["info"]["config"]["environment"];
    out.header().description =
        environment["image"].filled().map(|image| format!("Recorded in the image {image}"));
    let mut asked = VecDeque::new();
    for (message, number) in messages.context("it has no list of `messages`")?.iter().zip(1..) {
        let extra = &message["extra"];
        let time = extra["timestamp"].time().or(message["timestamp"].time());
        out.at(format!("message {number}"), time)?;
        if message["role"] != "assistant" && !extra["actions"].is_array() {
            let named = asked.iter().position(|id: &String| message["tool_call_id"] == *id);
            if let Some(id) = asked.remove(named.unwrap_or(0)) {
                out.end(&id, end(message));
            }
            continue;
        }
        for id in asked.drain(..) {
            out.end(&id, End::Skipped(Reason::Refused));
        }
        let commands = commands(message);
        // An answer with several blocks is sent back to the model.
        let is_run = commands.len() == 1 || extra["actions"].is_array();
        for (index, (id, command)) in commands.into_iter().enumerate() {
            let id = id.unwrap_or_else(|| format!("{number}.{index}"));
            tools::ask(out, &id, "bash", &json!({"command": command}), environment["cwd"].as_str());
            if is_run {
                expect_no_code_if_it_submits(&id, out);
            }
            asked.push_back(id);
        }
    }
    Ok(())
}

/// Each command of an assistant's message, with its id where it has one.
fn commands(message: &Value) -> Vec<(Option<String>, String)> {
    if let Some(actions) = message["extra"]["actions"].as_array() {
        let pair =
            |action: &Value| (action["tool_call_id"].filled(), action["command"].text().into());
        return actions.iter().map(pair).collect();
    }
    let content = message["content"].content();
    let fenced = regex!(r"(?s)```(?:bash|mswea_bash_command)\s*\n(.*?)\n```");
    fenced.captures_iter(&content).take(100).map(|block| (None, block[1].to_owned())).collect()
}

fn end(message: &Value) -> End {
    let (extra, content) = (&message["extra"], message["content"].content());
    let tagged = || content.split_once("<returncode>")?.1.split_once('<')?.0.trim().parse().ok();
    match extra["returncode"].code().or_else(tagged) {
        Some(code) if code >= 0 => End::Exited(code),
        // Python's way to say that a signal ended it.
        Some(code) if code < -1 => End::Failed,
        _ if content.contains("timed out")
            || extra["exception_info"].text().contains("timed out") =>
        {
            End::Skipped(Reason::NeverEnded)
        }
        _ => End::Skipped(Reason::Refused),
    }
}
