//! Recognises a transcript's format by its content.

use std::io::{BufRead, Cursor, Read};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use regex::bytes::regex;
use serde_json::Value;

use super::json::{self, Fields};
use super::source::{self, Document, LINE_LIMIT, Source};
use super::tally::clip;
use super::{Format, Options};
use crate::base::text;

/// Enough to get past the records of unknown types that a transcript may start with.
const HEAD_LINES: usize = 1000;

const NAME_ONE: &str = "if it is in a known format after all, name that with `bench replay import \
                        --format`, which `--help` lists";

pub struct Found {
    pub format: Format,
    pub source: Source,
    pub warning: Option<String>,
}

/// What the first lines of a file show.
#[derive(Clone, Copy, PartialEq)]
enum Shape {
    Records(Format),
    /// A whole session on each line, of which there may be only one.
    Sessions,
    UnknownRecords,
    Document,
    Text,
}

pub fn open(path: &Path, options: &Options) -> Result<Found> {
    if path.is_dir() {
        return folder(path, options.format);
    }
    // The head is kept rather than read twice, so that a pipe works too.
    let mut rest = source::stream(path)?;
    let (head, shape) = read_head(&mut rest)?;
    ensure!(!head.trim_ascii().is_empty(), "the file is empty");
    ensure!(
        head.contains(&b'\n') || !head.trim_ascii().contains(&b'\r'),
        "its lines end in CR alone; save it with LF or CRLF"
    );
    ensure!(
        options.instance.is_none() || shape == Shape::Sessions,
        "--instance is for a file that has a whole session on each line, and this is not one"
    );
    let of_lines = match (shape, options.format) {
        (_, Some(named)) if named.is_text() => Some(named),
        (Shape::Sessions | Shape::Document, _) => None,
        (_, Some(named)) => Some(named),
        (Shape::Records(format), None) => Some(format),
        (Shape::Text, None) => Some(Format::of_text(&head)?),
        (Shape::UnknownRecords, None) => {
            bail!("this is JSON Lines of an agent that is not known; {NAME_ONE}")
        }
    };
    let source = Source::Stream(Box::new(Cursor::new(head).chain(rest)));
    if let Some(format) = of_lines {
        return Ok(Found { format, source, warning: None });
    }
    let (document, warning) = match shape {
        Shape::Sessions => pick_session(source, options.instance.as_deref())?,
        _ => (source.document()?, None),
    };
    let format = options.format.or_else(|| Format::of_document(&document.value));
    let format = format
        .with_context(|| format!("this is JSON of an agent that is not known; {NAME_ONE}"))?;
    let document = Document { value: format.unwrapped(document.value), ..document };
    Ok(Found { format, source: Source::Document(document), warning })
}

/// The first lines, up to one that shows a known format.
fn read_head(stream: &mut impl BufRead) -> Result<(Vec<u8>, Shape)> {
    let (mut head, mut stream) = (Vec::new(), stream.take(LINE_LIMIT.0));
    let (mut lines, mut records) = (0, 0);
    for _ in 0..HEAD_LINES {
        let start = head.len();
        if stream.read_until(b'\n', &mut head)? == 0 {
            break;
        }
        let line = head[start..].trim_ascii();
        lines += usize::from(!line.is_empty());
        let is_open = line.starts_with(b"[") || matches!(line.last(), Some(b'{' | b'[' | b','));
        if lines == 1 && is_open && looks_like_json(line) {
            return Ok((head, Shape::Document));
        }
        let parsed = line.starts_with(b"{").then(|| json::parse_line(line).ok()).flatten();
        let Some(record) = parsed.as_ref().and_then(|records| records.first()) else { continue };
        if records + 1 == lines && Format::of_document(record).is_some() {
            return Ok((head, Shape::Sessions));
        }
        if let Some(format) = Format::of_record(record) {
            return Ok((head, Shape::Records(format)));
        }
        records += 1;
    }
    let shape = match looks_like_json(&head) {
        true if records > 0 && lines > 1 && records * 2 >= lines => Shape::UnknownRecords,
        true => Shape::Document,
        false => Shape::Text,
    };
    Ok((head, shape))
}

/// The session with this `instance_id` or line number, or else the first.
fn pick_session(source: Source, wanted: Option<&str>) -> Result<(Document, Option<String>)> {
    const NAMED: usize = 5;
    let (mut sessions, mut names, mut picked) = (0, Vec::new(), None);
    // The line is parsed again at the end, so that two sessions are never in memory together.
    source.lines(|number, line| {
        if line.trim_ascii().is_empty() {
            return Ok(());
        }
        sessions += 1;
        if picked.is_some() && names.len() == NAMED {
            return Ok(());
        }
        let (session, number) = (json::parse(line).unwrap_or(Value::Null), number.to_string());
        let name = session["instance_id"].filled().unwrap_or_else(|| number.clone());
        let is_wanted = match wanted {
            Some(wanted) => wanted == name || wanted == number,
            None => Format::of_document(&session).is_some(),
        };
        if names.len() < NAMED {
            names.push(clip(&name, 60));
        }
        if is_wanted && picked.is_none() {
            picked = Some((clip(&name, 60), number, line.to_vec()));
        }
        Ok(())
    })?;
    let names = format!("{}{}", names.join(", "), if sessions > NAMED { " and more" } else { "" });
    let Some((name, number, line)) = picked else {
        let Some(wanted) = wanted else { bail!("a line holds more than one JSON document") };
        bail!("it has no instance {}; it has {names}", clip(wanted, 60))
    };
    let value = json::parse(&line).with_context(|| format!("line {number} cannot be read"))?;
    let warning = (sessions > 1 && wanted.is_none()).then(|| {
        format!(
            "it holds {sessions} instances ({names}), and only {name} was read; pick another with \
             `bench replay import --instance ID`"
        )
    });
    Ok((Document { value, torn_at: None }, warning))
}

/// `[ -f x ]` and `{ make; }` are commands. JSON under a comment is damaged, and no list.
fn looks_like_json(head: &[u8]) -> bool {
    let start =
        regex!(r#"^\s*((#|//|```).*\n\s*)*(\{\s*("|\}|$)|\[\s*(\{|\]|$|"[^"]*"\s*,)|\[["0-9])"#);
    start.is_match(head)
}

/// The `.json` files of a folder, or of its `events` folder, in the order of their numbers.
fn folder(path: &Path, named: Option<Format>) -> Result<Found> {
    let events = path.join("events");
    let mut files = Vec::new();
    for entry in fs_err::read_dir(if events.is_dir() { &events } else { path })? {
        let file = entry?.path();
        if file.extension().is_some_and(|extension| extension == "json") && file.is_file() {
            files.push(file);
        }
    }
    files.sort_by_cached_key(|file| {
        let name = super::name(file);
        let mut numbers = name.split(|character: char| !character.is_ascii_digit());
        (numbers.find_map(|digits| digits.parse::<u64>().ok()), name.clone())
    });
    let of_file = |file: &Path| {
        Format::of_record(&json::parse(text::read(file, LINE_LIMIT).ok()?.as_bytes()).ok()?)
    };
    let format = named.or_else(|| files.iter().take(HEAD_LINES).find_map(|file| of_file(file)));
    let format = format.context("a folder with no OpenHands events; name a transcript's file")?;
    Ok(Found { format, source: Source::Files(files), warning: None })
}
