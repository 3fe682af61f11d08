//! An agent's file edits. Its tools start no process for them, and so neither does the runner.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;

use crate::job::about;
use crate::wire::{Action, Edit, Match};

/// Relative paths start from the current folder.
pub fn apply(change: &Action) -> io::Result<()> {
    let (path, result) = match change {
        Action::Command(_) => return Err(io::Error::other("a command is not an edit")),
        Action::Write { path, content } => (path, with_folders(path, || fs::write(path, content))),
        Action::Replace { path, edits } => (path, replace(path, edits)),
        Action::Move { path, to } => (path, with_folders(to, || rename(path, to))),
        Action::Delete { path } => (path, fs::remove_file(path)),
    };
    result.map_err(|error| about(path, &error))
}

/// Tries again with the file's folders made, if they were missing.
fn with_folders(file: &str, make: impl Fn() -> io::Result<()>) -> io::Result<()> {
    match (make(), Path::new(file).parent()) {
        (Err(error), Some(folder)) if error.kind() == ErrorKind::NotFound => {
            fs::create_dir_all(folder).and_then(|()| make())
        }
        (result, _) => result,
    }
}

fn rename(from: &str, to: &str) -> io::Result<()> {
    match fs::rename(from, to) {
        // The working folder may be a volume.
        Err(error) if error.kind() == ErrorKind::CrossesDevices => {
            fs::copy(from, to).and_then(|_| fs::remove_file(from))
        }
        result => result,
    }
}

fn replace(path: &str, edits: &[Edit]) -> io::Result<()> {
    let mut text = fs::read(path)?;
    let mut after = 0;
    for (index, edit) in edits.iter().enumerate() {
        after = splice(&mut text, edit, after).ok_or_else(|| {
            io::Error::other(format!("edit {} of {} does not match", index + 1, edits.len()))
        })?;
    }
    fs::write(path, text)
}

/// Makes one edit, given where the one before ended. Gives where this one ends.
fn splice(text: &mut Vec<u8>, edit: &Edit, after: usize) -> Option<usize> {
    let (old, new) = (edit.old.as_bytes(), edit.new.as_bytes());
    let by_lines = matches!(edit.at, Match::NextLines | Match::LastLines);
    // A patch works on lines, and sees the last one as whole even without its line feed.
    if by_lines && text.last().is_some_and(|byte| *byte != b'\n') {
        text.push(b'\n');
    }
    let matches = |at: &usize| {
        text[*at..].starts_with(old) && (!by_lines || *at == 0 || text[*at - 1] == b'\n')
    };
    let start = match edit.at {
        _ if old.is_empty() => (by_lines || text.is_empty()).then_some(text.len()),
        Match::First | Match::All => (0..text.len()).find(matches),
        Match::NextLines => (after..text.len()).find(matches),
        Match::LastLines => (0..text.len()).rfind(matches),
    }?;

    let whole_rest = text.split_off(start);
    let mut rest = &whole_rest[old.len()..];
    text.extend(new);
    if edit.at == Match::All {
        while let Some(at) = (0..rest.len()).find(|at| rest[*at..].starts_with(old)) {
            text.extend([&rest[..at], new].concat());
            rest = &rest[at + old.len()..];
        }
    }
    let end = text.len();
    text.extend(rest);
    // An addition at the end says nothing of where the next hunk is.
    Some(if old.is_empty() { after } else { end })
}
