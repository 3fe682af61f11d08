//! The status of every part of a step's pipelines, which its exit code hides.
//!
//! The command's text is left as it is. Bash runs a `DEBUG` trap before each simple command, and
//! keeps `$?` and `PIPESTATUS` around it. The trap notes the statuses so far and the command to
//! come, and the pipelines are worked out from those notes once the step has been timed.

use std::collections::BTreeMap;
use std::{fs, process};

use super::shell::quoted;

/// A shell stops taking notes after this many commands, so that a long loop is not slowed.
const MOST_COMMANDS: usize = 200;
/// Of one step. They must fit in an event.
const MOST_STATUSES: usize = 1000;
/// The note of a shell that has stopped taking them.
const CUT: &str = "cut";

/// The state is an array because `set -a` cannot export one. It holds the count of commands, the
/// notes not yet written, the shell that they belong to, whether that has an `EXIT` trap, and
/// whether its last command may have ended a pipeline.
///
/// - Notes are written only after a pipeline, so that other commands cost no write.
/// - A subshell gets an `EXIT` trap only as it starts a pipeline: a trap costs it a fork.
/// - No trap runs before `(...)`, so the subshell writes that note for its parent.
/// - The `EXIT` and `RETURN` traps are there to give a last pipeline a command after it.
/// - A trap's last argument gives `$_` its value back.
const SCRIPT: &str = r#"__bench=(0 '' $BASHPID 1 '');
    __bench_note() {
        local IFS=' ' __next=${BASH_COMMAND:0:200};
        if [[ ${__bench[2]} != "$BASHPID" ]]; then
            if [[ ${__bench[4]} && $# -gt 2 ]]; then
                builtin printf '%s%s:(\n' "${__bench[1]}" "${__bench[2]} ${*:1:$#-1}" >>@FILE;
            fi;
            __bench=(${__bench[0]} '' "$BASHPID" '' '');
        fi;
        __bench[1]+="$BASHPID ${*:1:$#-1}:${__next//$'\n'/ }"$'\n';
        if (($# > 2)); then builtin printf %s "${__bench[1]}" >>@FILE; __bench[1]=; fi;
        if ((++__bench[0] > @MOST)); then builtin echo @CUT >>@FILE; builtin trap - DEBUG RETURN; fi;
        case $__next in @TAILS) __bench[4]=1;; *) __bench[4]=;; esac;
        if [[ $__next == *'trap '* ]]; then __bench[3]=1; fi;
        if [[ ${__bench[4]} && ! ${__bench[3]} ]]; then
            __bench[3]=1; builtin trap '{ :; } 2>/dev/null' EXIT;
        fi;
    };
    __bench_last() {
        local IFS=' ';
        ((__bench[0] <= @MOST)) || builtin printf '0 :\n0 %s:\n' "$*" >>@FILE;
    };
    set -T;
    trap '{ : "$_"; } 2>/dev/null' RETURN;
    trap '{ __bench_note "${PIPESTATUS[@]}" "$_" || : "$_"; } 2>/dev/null' DEBUG; "#;

/// For the `EXIT` trap: the last pipeline is noted even by a shell that has stopped taking notes.
pub const AT_EXIT: &str = r#"set -- "${PIPESTATUS[@]}"; __bench_last "$@"; "#;

/// The file of one step's notes. It is removed when this is dropped.
pub struct Watch<'a> {
    file: String,
    /// The plain words that follow a `|` in the command.
    tails: &'a [String],
}

impl<'a> Watch<'a> {
    /// `None` if the notes have nowhere to go.
    pub fn new(folder: &str, step: usize, tails: &'a [String]) -> Option<Self> {
        let file = format!("{folder}/.bench-pipes-{}-{step}", process::id());
        fs::write(&file, "").is_ok().then_some(Self { file, tails })
    }

    /// One line of bash.
    pub fn script(&self) -> String {
        let tails: Vec<_> = self.tails.iter().map(|word| format!("'{word}'*")).collect();
        let lines: Vec<_> = SCRIPT.lines().map(str::trim_start).collect();
        (lines.join(" ").replace("@FILE", &quoted(&self.file)))
            .replace("@MOST", &MOST_COMMANDS.to_string())
            .replace("@CUT", CUT)
            .replace("@TAILS", &tails.join("|"))
    }

    /// The statuses of each pipeline, and whether some may be missing.
    pub fn read(&self) -> (Vec<Vec<i32>>, bool) {
        let Ok(bytes) = fs::read(&self.file) else { return (Vec::new(), true) };
        let text = String::from_utf8_lossy(&bytes);
        let mut pipelines = merge(runs(&text, self.tails));
        let found = pipelines.len();
        let mut statuses = 0;
        pipelines.retain(|parts| {
            statuses += parts.len();
            statuses <= MOST_STATUSES
        });
        let cut = pipelines.len() < found || text.lines().any(|line| line == CUT);
        (pipelines, cut)
    }
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.file);
    }
}

/// What a shell knew just before a command.
struct Note<'a> {
    line: usize,
    /// Of the last pipeline that had ended.
    statuses: Vec<i32>,
    command: &'a str,
}

/// One run of a pipeline.
struct Run<'a> {
    line: usize,
    commands: Vec<&'a str>,
    statuses: Vec<i32>,
}

/// The runs of pipelines with several parts, in the order in which they ended.
fn runs<'a>(text: &'a str, tails: &[String]) -> Vec<Run<'a>> {
    let mut shells: BTreeMap<&str, Vec<Note>> = BTreeMap::new();
    for (line, note) in text.lines().enumerate() {
        let Some((numbers, command)) = note.split_once(':') else { continue };
        let Some((shell, statuses)) = numbers.split_once(' ') else { continue };
        let statuses = statuses.split(' ').filter_map(|status| status.parse().ok()).collect();
        shells.entry(shell).or_default().push(Note { line, statuses, command });
    }
    let mut runs = Vec::new();
    for notes in shells.values() {
        // Each part of a pipeline has a note that repeats the statuses from before the pipeline.
        // Only the next statuses tell how many parts there were, so the notes are read backwards.
        let mut notes = notes.as_slice();
        while let [before @ .., last] = notes
            && let Some(previous) = before.last()
        {
            // `for`, `case`, `exit` and the start of a function leave the statuses as they were.
            if previous.statuses == last.statuses
                && !tails.iter().any(|tail| previous.command.starts_with(tail))
            {
                notes = before;
                continue;
            }
            let own = before.iter().rev().take(last.statuses.len().max(1));
            let own = own.take_while(|note| note.statuses == previous.statuses);
            let commands: Vec<_> = own.map(|note| note.command).collect();
            notes = &before[..=before.len() - commands.len()];
            if last.statuses.len() > 1 {
                runs.push(Run { line: last.line, commands, statuses: last.statuses.clone() });
            }
        }
    }
    runs.sort_by_key(|run| run.line);
    runs
}

/// One entry for a pipeline that ran many times: its first run with a hidden failure, or else its
/// last. A loop that tries until the pipeline succeeds then gives the same however long it took.
fn merge(runs: Vec<Run>) -> Vec<Vec<i32>> {
    let mut merged: Vec<Run> = Vec::new();
    for run in runs {
        match merged.iter_mut().find(|known| known.commands == run.commands) {
            Some(known) if hides_a_failure(&known.statuses) => {}
            Some(known) => *known = run,
            None => merged.push(run),
        }
    }
    merged.into_iter().map(|run| run.statuses).collect()
}

fn hides_a_failure(statuses: &[i32]) -> bool {
    statuses.last() == Some(&0) && statuses.iter().any(|status| part_failed(*status))
}

/// Whether SIGPIPE ends a writer depends on a race with its reader, as in `cat file | head`.
pub fn part_failed(status: i32) -> bool {
    const BROKEN_PIPE: i32 = 128 + 13;
    status != 0 && status != BROKEN_PIPE
}
