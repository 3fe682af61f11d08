//! A reader for each format. `editor`, `patch` and `terminal` are tools that several agents share.

mod atif;
mod bash_history;
mod claude_code;
mod codex;
mod editor;
mod list;
mod mini_swe_agent;
mod native;
mod openhands_v0;
mod openhands_v1;
mod patch;
mod swe_agent;
mod terminal;
mod zsh_history;

use anyhow::Result;
use clap::ValueEnum;
use serde_json::Value;

use super::builder::Builder;
use super::json::Fields;
use super::source::Source;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Format {
    ClaudeCode,
    Codex,
    MiniSweAgent,
    SweAgent,
    OpenhandsV0,
    OpenhandsV1,
    Atif,
    BashHistory,
    ZshHistory,
    List,
    Trace,
}

impl Format {
    /// As `--format` spells it.
    pub fn name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
    }

    pub(super) fn is_text(self) -> bool {
        matches!(self, Self::BashHistory | Self::ZshHistory | Self::List)
    }

    pub(super) fn of_text(head: &[u8]) -> Self {
        match head {
            _ if zsh_history::recognises(head) => Self::ZshHistory,
            _ if bash_history::recognises(head) => Self::BashHistory,
            _ => Self::List,
        }
    }

    pub(super) fn of_record(record: &Value) -> Option<Self> {
        match record {
            _ if codex::recognises(record) => Some(Self::Codex),
            _ if claude_code::recognises(record) => Some(Self::ClaudeCode),
            _ if openhands_v1::recognises(record) => Some(Self::OpenhandsV1),
            _ if openhands_v0::recognises(record) => Some(Self::OpenhandsV0),
            _ => None,
        }
    }

    pub(super) fn of_document(document: &Value) -> Option<Self> {
        match document {
            _ if atif::recognises(document) => Some(Self::Atif),
            _ if native::recognises(document) => Some(Self::Trace),
            _ if swe_agent::recognises(document) => Some(Self::SweAgent),
            _ if mini_swe_agent::recognises(document) => Some(Self::MiniSweAgent),
            _ => document.items().iter().find_map(Self::of_record),
        }
    }

    pub(super) fn read(self, source: Source, out: &mut Builder) -> Result<()> {
        match self {
            Self::ClaudeCode => claude_code::read(source, out),
            Self::Codex => codex::read(source, out),
            Self::MiniSweAgent => mini_swe_agent::read(source, out),
            Self::SweAgent => swe_agent::read(source, out),
            Self::OpenhandsV0 => openhands_v0::read(source, out),
            Self::OpenhandsV1 => openhands_v1::read(source, out),
            Self::Atif => atif::read(source, out),
            Self::BashHistory => bash_history::read(source, out),
            Self::ZshHistory => zsh_history::read(source, out),
            Self::List => list::read(source, out),
            Self::Trace => native::read(source, out),
        }
    }
}
