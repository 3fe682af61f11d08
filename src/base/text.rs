//! Text that comes from users: reading it, and showing it safely.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use encoding_rs_io::DecodeReaderBytesBuilder;
use itertools::Itertools;

/// UTF-8 from UTF-8, or from UTF-16 with its BOM. The BOM is dropped.
pub fn decode(source: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source)
}

/// Reads a whole text file of at most `limit` bytes.
pub fn read(path: &Path, limit: ByteSize) -> Result<String> {
    let mut bytes = Vec::new();
    decode(fs_err::File::open(path)?).take(limit.0 + 1).read_to_end(&mut bytes)?;
    ensure!(
        bytes.len() as u64 <= limit.0,
        "{} is larger than the limit of {limit}",
        path.display()
    );
    let text = String::from_utf8(bytes).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = valid.split(|byte| *byte == b'\n').count();
        anyhow::anyhow!("line {line} is not UTF-8; save the file as UTF-8")
    });
    text.with_context(|| path.display().to_string())
}

/// Spells out control characters, except line feeds and tabs, so that a terminal shows them.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        let reorders = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if reorders || (character.is_control() && !matches!(character, '\n' | '\t')) {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// One line of at most `width` characters.
pub fn shorten(text: &str, width: usize) -> String {
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    if line.chars().count() <= width {
        return line;
    }
    line.chars().take(width.saturating_sub(1)).chain(['…']).collect()
}

/// One line of at most `width` characters, cut in the middle: an error's cause is its last clause.
pub fn abridge(text: &str, width: usize) -> String {
    let line: Vec<char> = shorten(text, usize::MAX).chars().collect();
    if line.len() <= width {
        return line.into_iter().collect();
    }
    let head = width / 4;
    let tail = width.saturating_sub(head + 1);
    line[..head].iter().chain(&['…']).chain(&line[line.len() - tail..]).collect()
}

/// The last line that a failed program printed, which most often says why.
pub fn last_line(output: &str) -> String {
    const MOST_CHARACTERS: usize = 1000;
    abridge(output.trim_end().lines().next_back().unwrap_or_default(), MOST_CHARACTERS)
}

/// That line after a colon, to end a message. Empty if nothing was printed.
pub fn said(output: &str) -> String {
    let line = last_line(output);
    if line.is_empty() { line } else { format!(": {line}") }
}

/// Like `abridge`, for a whole message: it keeps its lines, and says how much is missing.
pub fn bounded(text: &str, most: usize) -> String {
    let length = text.chars().count();
    if length <= most {
        return text.to_owned();
    }
    let head: String = text.chars().take(most / 2).collect();
    let tail: String = text.chars().skip(length - most / 2).collect();
    format!("{head} … ({} more) … {tail}", count(length - most / 2 * 2, "character"))
}

/// A word as it must be typed into a shell.
pub fn quoted(word: &str) -> String {
    shlex::try_quote(word).map_or_else(|_| printable(word), Into::into)
}

/// With one full stop at its end.
pub fn sentence(text: &str) -> String {
    let text = text.trim_end();
    if text.ends_with(['.', '?', '!']) { text.to_owned() } else { format!("{text}.") }
}

/// `1 round`, `2 rounds`.
pub fn count(n: usize, noun: &str) -> String {
    format!("{n} {noun}{}", if n == 1 { "" } else { "s" })
}

/// The items as in a sentence: `a`, `a and b`, or `a, b and c`.
pub fn list<T: AsRef<str>>(items: impl IntoIterator<Item = T>) -> String {
    let items: Vec<T> = items.into_iter().collect();
    match items.split_last() {
        None => String::new(),
        Some((last, [])) => last.as_ref().to_owned(),
        Some((last, rest)) => {
            format!("{} and {}", rest.iter().map(AsRef::as_ref).join(", "), last.as_ref())
        }
    }
}

/// A [`list`] of the first `most` names that counts the rest, as in `a, b and 3 more`.
pub fn some_of(mut names: Vec<String>, most: usize) -> String {
    if names.len() > most {
        let rest = names.split_off(most).len();
        names.push(format!("{rest} more"));
    }
    list(names)
}

/// The candidate that `word` is most likely a misspelling of.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let distance = |candidate: &&str| strsim::damerau_levenshtein(word, candidate);
    candidates.into_iter().min_by_key(distance)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read_bytes(bytes: &[u8], limit: u64) -> Result<String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        read(file.path(), ByteSize(limit))
    }

    #[test]
    fn a_bom_is_dropped_and_utf16_is_decoded() {
        assert_eq!(read_bytes(b"\xef\xbb\xbfab", 9).unwrap(), "ab");
        assert_eq!(read_bytes(b"\xff\xfea\0b\0", 9).unwrap(), "ab");
    }

    #[test]
    fn bad_bytes_and_large_files_are_refused_with_the_place() {
        assert!(format!("{:#}", read_bytes(b"a\nb\xb5", 9).unwrap_err()).contains("line 2"));
        assert!(read_bytes(b"abc", 2).unwrap_err().to_string().contains("limit of 2 B"));
    }

    #[test]
    fn terminal_escapes_are_spelled_out() {
        assert_eq!(printable("a\x1b[2J\r\nb"), "a\\u{1b}[2J\\r\nb");
    }

    #[test]
    fn a_long_cause_keeps_its_last_clause() {
        assert_eq!(abridge("start: créate: shim: exec: no such file", 20), "start…: no such file");
        assert_eq!(abridge("no such\n file", 20), "no such file");
        assert!(last_line(&format!("a\n{}: why\n\n", "b".repeat(5000))).ends_with("b: why"));
    }

    #[test]
    fn a_long_message_keeps_its_start_and_its_end() {
        assert_eq!(bounded("ééé123üüü", 6), "ééé … (3 characters more) … üüü");
        assert_eq!(bounded("ééé", 3), "ééé");
    }

    #[test]
    fn long_text_is_cut_between_characters() {
        assert_eq!(shorten("éé\n éééé", 5), "éé é…");
    }
}
