//! JSON as agents write it: perhaps unfinished, and with few fields that can be relied on.

use std::borrow::Cow;
use std::sync::LazyLock;

use jiff::Timestamp;
use regex::bytes::{Captures, Regex};
use serde_json::Value;

/// Agents cut long output between the halves of a surrogate pair, which `serde_json` refuses.
pub fn parse(bytes: &[u8]) -> serde_json::Result<Value> {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)\\(?:ud[89ab]..\\ud[c-f]..|(ud[89a-f]..)|\\)").expect("a valid pattern")
    });
    serde_json::from_slice(bytes).or_else(|_| {
        serde_json::from_slice(&ESCAPE.replace_all(bytes, |found: &Captures| {
            found.get(1).map_or_else(|| found[0].to_vec(), |_| br"\ufffd".to_vec())
        }))
    })
}

/// What is wrong, without the place: the parser counts lines from the start of the record.
pub fn fault(error: &serde_json::Error) -> String {
    let message = error.to_string();
    message.rsplit_once(" at line ").map_or(message.as_str(), |(fault, _)| fault).to_owned()
}

/// An unfinished document, closed after the last whole object of a list at or next to its top.
pub fn up_to_last_record(bytes: &[u8]) -> Option<Value> {
    let (mut open, mut in_string, mut escaped) = (Vec::new(), false, false);
    let mut last: Option<(usize, &[u8])> = None;
    for (at, &byte) in bytes.iter().enumerate() {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'"' => in_string = !in_string,
            _ if in_string => {}
            b'{' | b'[' => open.push(byte),
            b'}' | b']' => {
                open.pop();
                match open.as_slice() {
                    b"[" => last = Some((at, b"]")),
                    b"{[" => last = Some((at, b"]}")),
                    _ => {}
                }
            }
            _ => {}
        }
    }
    let (at, closing) = last?;
    parse(&[&bytes[..=at], closing].concat()).ok()
}

pub trait Fields {
    /// Empty unless it is a string.
    fn text(&self) -> &str;
    /// Empty unless it is an array.
    fn items(&self) -> &[Value];
    /// A string that is not empty.
    fn filled(&self) -> Option<String>;
    fn code(&self) -> Option<i32>;
    /// A message's text: a string, or an array of parts.
    fn content(&self) -> Cow<'_, str>;
    /// An object, or a string that holds one.
    fn embedded(&self) -> Cow<'_, Value>;
    /// Seconds since 1970. A time with no zone is read as UTC: only differences are used.
    fn time(&self) -> Option<f64>;
}

impl Fields for Value {
    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn items(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }

    fn filled(&self) -> Option<String> {
        Some(self.text().to_owned()).filter(|text| !text.is_empty())
    }

    fn code(&self) -> Option<i32> {
        self.as_i64()?.try_into().ok()
    }

    fn content(&self) -> Cow<'_, str> {
        match self {
            Value::Array(parts) => {
                parts.iter().map(|part| part["text"].text()).collect::<Vec<_>>().join("\n").into()
            }
            other => other.text().into(),
        }
    }

    fn embedded(&self) -> Cow<'_, Value> {
        match self {
            Value::String(text) => Cow::Owned(parse(text.as_bytes()).unwrap_or_default()),
            other => Cow::Borrowed(other),
        }
    }

    fn time(&self) -> Option<f64> {
        let Value::String(text) = self else { return self.as_f64() };
        let time: Timestamp = text.parse().or_else(|_| format!("{text}Z").parse()).ok()?;
        Some(time.as_duration().as_secs_f64())
    }
}
