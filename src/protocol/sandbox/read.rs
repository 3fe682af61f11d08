//! Reads a sandbox's file, with errors that name the line, the key and the fix.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value};

use super::{Common, FORMAT, SandboxFile, Shape, built_in_names, built_in_text};
use crate::base::text;
use crate::protocol::check::Checker;
use crate::protocol::document::WrittenProtocol;
use crate::protocol::fingerprint::Fingerprint;
use crate::protocol::load;
use crate::protocol::problem::{Problem, unknown};
use crate::protocol::source::MAX_SIZE;

/// `shape`, and the keys of `Common`.
const COMMON: [&str; 7] =
    ["shape", "format", "stands_for", "leaves_out", "install", "tools", "expect"];
const SHAPES: [&str; 2] = ["wrap", "session"];
const MAX_TOOLS: usize = 100;
const MAX_SENTENCE: usize = 2000;

impl SandboxFile {
    /// Whether a word names a file, and not a built-in sandbox.
    pub fn is_path(word: &str) -> bool {
        word.contains('/') || word.to_ascii_lowercase().ends_with(".toml")
    }

    /// A built-in sandbox, or a file whose path starts from `root`.
    pub fn named(word: &str, root: &Path) -> Result<Self> {
        if !Self::is_path(word) {
            return Self::built_in(word);
        }
        let path = root.join(word);
        ensure!(
            path.is_file(),
            "there is no file {}; `bench sandbox show NAME` prints one to start from",
            path.display()
        );
        Self::parse(word, &text::read(&path, MAX_SIZE)?)
    }

    pub fn built_in(name: &str) -> Result<Self> {
        let text = built_in_text(name).with_context(|| {
            let unknown = unknown("built-in sandbox", name, &built_in_names());
            format!("{unknown}. The name of a file of your own ends in .toml")
        })?;
        Self::parse(name, text)
    }

    /// Errors, here and later, call the file `source`.
    pub fn parse(source: &str, text: &str) -> Result<Self> {
        let document = WrittenProtocol::parse(source, text)?;
        // A heading for several problems would call the file a protocol.
        let refuse = |problem| document.error(vec![problem]);
        let mut written = document.written.clone();
        if let Some(root) = &document.root {
            written["root"] = root.clone();
        }
        let (common, shape) = typed(&written).map_err(refuse)?;
        let sha256 = Fingerprint::of(&written).hash();
        let file = Self { source: source.into(), sha256, lines: document.lines(), common, shape };
        match file.problems().into_iter().next() {
            Some(problem) => Err(refuse(problem)),
            None => Ok(file),
        }
    }

    pub(super) fn problems(&self) -> Vec<Problem> {
        let mut problems = Vec::new();
        let mut check = Checker::new(&mut problems);
        let Common { format, stands_for, leaves_out, install, tools, expect: _ } = &self.common;
        check.range("format", *format, 1..=FORMAT);
        for (key, sentence) in
            [("stands_for", stands_for), ("leaves_out", leaves_out), ("install", install)]
        {
            let Some(sentence) = sentence else { continue };
            check.text(key, sentence);
            let message = format!("is over {MAX_SENTENCE} bytes; shorten it");
            check.require(sentence.len() <= MAX_SENTENCE, key, message);
        }
        // A wrap finds them side by side in `{tools}`.
        let file_names = tools.iter().map(|tool| tool.rsplit('/').next().unwrap_or_default());
        check.list("tools", file_names, 0..=MAX_TOOLS);
        for (index, tool) in tools.iter().enumerate().take(MAX_TOOLS) {
            check_program(&mut check, &format!("tools/{index}"), tool);
        }
        match &self.shape {
            Shape::Wrap(wrap) => wrap.check(&mut check),
            Shape::Session(session) => session.check(&mut check),
        }
        problems
    }
}

/// serde loses the place of an error inside a flattened enum, so the shape's keys are read apart.
fn typed(written: &Value) -> Result<(Common, Shape), Problem> {
    // First, since a newer format's keys would otherwise be reported as mistakes.
    if let Some(format) = written["format"].as_u64().filter(|format| *format > FORMAT.into()) {
        let message = format!("is {format}, and this bench reads up to {FORMAT}; upgrade bench");
        return Err(Problem::new("/format", message));
    }
    let mut own: Map<_, _> = written.as_object().cloned().unwrap_or_default();
    own.retain(|key, _| !COMMON.contains(&key.as_str()));
    let own = &Value::Object(own);
    let shape = match written["shape"].as_str() {
        Some("wrap") => Shape::Wrap(load::read(own, "", &COMMON)?),
        Some("session") => Shape::Session(load::read(own, "", &COMMON)?),
        Some(other) => return Err(Problem::new("/shape", unknown("shape", other, &SHAPES))),
        None => return Err(Problem::new("/shape", r#"must be "wrap" or "session"; add it"#)),
    };
    Ok((load::read(written, "", &[])?, shape))
}

/// A program that is looked for on the host.
pub(super) fn check_program(check: &mut Checker, key: &str, program: &str) {
    let is_name = !program.is_empty() && !program.contains(['/', ' ', '\t']);
    let is_path = program.starts_with('/') && !program.ends_with('/');
    check.require(
        (is_name || is_path) && !program.contains('{'),
        key,
        "must be a program's name on PATH, or its absolute path; each argument is a word of its own",
    );
}
