//! A protocol file as it is written: its values, and the line of each.
//!
//! The values are held as JSON, so that a JSON pointer can name any field. A [`Problem`] carries such
//! a pointer, and this module turns it back into a line of the file.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Result, anyhow};
use serde_json::Value;
use toml_edit::{Item, Key};

use super::lookalike::remark_on_line;
use super::problem::{self, Problem, child};

const MOST_KEYS: usize = 100;

/// A parsed TOML file, before any default is filled in.
pub struct WrittenProtocol {
    /// What messages call the file.
    pub name: String,
    /// Every value but `root`, which says where the file lies and not what it means.
    pub written: Value,
    pub root: Option<Value>,
    toml: toml_edit::Document<String>,
}

impl WrittenProtocol {
    /// Parses `text`. Errors, here and later, call the file `name`.
    pub fn parse(name: &str, text: &str) -> Result<Self> {
        // TOML keeps a CR inside a multi-line string, where it would end up in a shell's script.
        let text = text.replace("\r\n", "\n");
        let toml = toml_edit::Document::parse(text.clone()).map_err(|error| {
            let line = error.span().map_or(1, |span| line_at(&text, span.start));
            let written = text.lines().nth(line - 1).unwrap_or_default();
            let shown = crate::base::text::shorten(written, 100);
            let remark = remark_on_line(written);
            anyhow!("{name}:{line}: this is not valid TOML: {}{remark}\n  {shown}", error.message())
        })?;
        let mut document = Self { name: name.to_owned(), written: Value::Null, root: None, toml };
        let mut written =
            json(document.toml.as_item(), "").map_err(|problem| document.error(vec![problem]))?;
        document.root = written.as_object_mut().and_then(|table| table.remove("root"));
        document.written = written;
        Ok(document)
    }

    /// The file's text, with each CRLF as a line feed.
    pub fn text(&self) -> &str {
        self.toml.raw()
    }

    /// The text with its comments and without the line of `root`, for a copy that lies in its own
    /// root.
    pub fn text_without_root(&self) -> String {
        let mut text = self.toml.raw().to_owned();
        if let Some((key, value)) = self.toml.get_key_value("root")
            && let Some(key) = key.span()
            && let Some(value) = value.span()
        {
            let end = text[value.end..].find('\n').map_or(text.len(), |rest| value.end + rest + 1);
            text.replace_range(key.start..end, "");
        }
        text
    }

    /// One error that lists the problems in the order of the file, each with its line.
    pub fn error(&self, mut problems: Vec<Problem>) -> anyhow::Error {
        problems.sort_by_cached_key(|problem| self.offset(&problem.at));
        problem::error(&problems, |problem| {
            let line = line_at(self.text(), self.offset(&problem.at));
            format!("{}:{line}: {}", self.name, problem.describe(&self.written))
        })
    }

    /// The line of each key of the top level and of its tables, by its dotted name.
    pub fn lines(&self) -> BTreeMap<String, usize> {
        let line = |pointer: &str| line_at(self.text(), self.offset(pointer));
        let mut lines = BTreeMap::new();
        for (key, value) in self.written.as_object().into_iter().flatten() {
            let at = child("", key);
            lines.insert(key.clone(), line(&at));
            // Only as many as a message could be about: each is a pass over the text.
            for (inner, _) in value.as_object().into_iter().flatten().take(MOST_KEYS) {
                lines.insert(format!("{key}.{inner}"), line(&child(&at, inner)));
            }
        }
        lines
    }

    /// Where a field starts or, if it is not written, the table that lacks it.
    fn offset(&self, pointer: &str) -> usize {
        let mut item = self.toml.as_item();
        let mut span: Option<Range<usize>> = None;
        for segment in problem::segments(pointer) {
            let (key, next) = match item.as_table_like() {
                Some(table) => table.get_key_value(&segment).unzip(),
                None => (None, segment.parse::<usize>().ok().and_then(|index| item.get(index))),
            };
            let Some(next) = next else { break };
            span = key.and_then(Key::span).or(next.span()).or(span);
            item = next;
        }
        span.map_or(0, |span| span.start)
    }
}

fn line_at(text: &str, offset: usize) -> usize {
    text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1
}

/// The TOML item at the pointer `at`, as JSON.
fn json(item: &Item, at: &str) -> Result<Value, Problem> {
    use toml_edit::Value::{Boolean, Float, Integer, String};

    if let Some(table) = item.as_table_like() {
        let mut object = serde_json::Map::new();
        for (key, item) in table.iter() {
            object.insert(key.to_owned(), json(item, &child(at, key))?);
        }
        return Ok(Value::Object(object));
    }
    if item.is_array() || item.is_array_of_tables() {
        let mut items = Vec::new();
        while let Some(next) = item.get(items.len()) {
            items.push(json(next, &format!("{at}/{}", items.len()))?);
        }
        return Ok(Value::Array(items));
    }
    match item.as_value() {
        Some(String(text)) if text.value().contains('\0') => {
            Err(Problem::new(at, "holds a NUL character, which no program accepts; remove it"))
        }
        Some(String(text)) => Ok(text.value().as_str().into()),
        Some(Integer(number)) => Ok((*number.value()).into()),
        Some(Boolean(flag)) => Ok((*flag.value()).into()),
        Some(Float(number)) if number.value().is_finite() => Ok((*number.value()).into()),
        Some(Float(_)) => Err(Problem::new(at, "is not a finite number; write one")),
        _ => Err(Problem::new(at, "is a date or a time, which no field takes; put it in quotes")),
    }
}
