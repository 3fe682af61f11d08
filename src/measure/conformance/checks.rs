//! Whether a witness was treated as a user's command must be, and what to change if it was not.

use crate::base::text::{abridge, last_line};
use crate::isolation::proof::was_there;
use crate::measure::captured::Captured;
use crate::model::{Conformance, Failure, Obstacle};
use crate::protocol::sandbox::SandboxFile;
use crate::runner::wire::{self, Place, Testimony};

/// Each is something that a shell, a template or a parser of options would change.
pub const ARGUMENTS: [&str; 9] =
    ["two words", "", "$HOME", "$(echo run)", "*", "it's", "a\nb", "--help", "{id} é\\"];
pub const VALUE: &str = "$(echo run) $HOME 'a' \"b\", c=d";
pub const EXIT_CODE: i64 = 42;

/// Of a tool's own words in a reason.
const SAID_WIDTH: usize = 300;

/// A check that failed, with what was seen.
#[derive(Debug)]
pub struct Breach {
    check: Conformance,
    seen: String,
}

impl Breach {
    pub fn new(check: Conformance, seen: impl Into<String>) -> Self {
        Self { check, seen: seen.into() }
    }

    pub fn of_failure(check: Conformance, failure: &Failure) -> Self {
        Self::new(check, with_words(&failure.cause, &failure.output))
    }

    /// The witness did not answer.
    pub fn of_silence(check: Conformance, captured: &Captured) -> Self {
        let code = captured.exit_code.unwrap_or_default();
        let seen = format!("a command gave no output of its own, and exited with {code}");
        let said = if captured.errors.is_empty() { &captured.output } else { &captured.errors };
        Self::new(check, with_words(&seen, &String::from_utf8_lossy(said)))
    }

    /// `floor` is a wrap's.
    pub fn explain(&self, file: &SandboxFile, floor: Option<&str>) -> Obstacle {
        let (keys, aim): (&[&str], _) = match self.check {
            Conformance::Start => (&["create", "exec"], "runs the command that follows it"),
            Conformance::Arguments => (&["exec"], "passes each argument on as it is"),
            Conformance::Folder => {
                (&["exec"], "leaves a command in the folder where it was started")
            }
            Conformance::Variables => (&["exec"], "passes variables on as they are"),
            Conformance::LastingFiles => {
                (&["create"], "keeps what is written to the working folder")
            }
            Conformance::Streams => (&["exec"], "passes on all of both streams, and no terminal"),
            Conformance::ExitCodes => (&["exec"], "exits with the command's own code"),
            Conformance::TimeOuts => (&["exec"], "keeps a command among its own descendants"),
            Conformance::CleanUp => (&["remove"], "ends every process of the sandbox at once"),
        };
        let keys = if file.wrap().is_some() { &["prefix"] } else { keys };
        let places: Vec<_> =
            keys.iter().map(|key| format!("`{key}` at {}", file.place(key))).collect();
        let mut fix = format!("change {}, so that it {aim}", places.join(" or "));
        if let Some(wrap) = file.wrap().filter(|_| self.check == Conformance::Start) {
            let floor = floor.unwrap_or_default();
            fix += &format!(", or put it inside another arm if {floor} lacks what it uses");
            if wrap.needs.is_empty() {
                fix += ". One that makes namespaces takes `needs = [\"user-namespaces\"]`";
            }
        }
        let reason =
            format!("it fails the conformance check `{}`: {}", self.check.name(), self.seen);
        Obstacle::new(reason, fix)
    }
}

fn with_words(seen: &str, output: &str) -> String {
    // A program in Rust ends its last words with a note on how to see more.
    let output = output.split("\nnote: ").next().unwrap_or_default();
    match last_line(output) {
        line if line.is_empty() => seen.to_owned(),
        line => format!("{seen} ({})", abridge(&line, SAID_WIDTH)),
    }
}

fn require(holds: bool, check: Conformance, seen: impl Into<String>) -> Result<(), Breach> {
    if holds { Ok(()) } else { Err(Breach::new(check, seen)) }
}

/// The arguments, the folder and the variables.
pub fn testimony(testimony: &Testimony, workspace: &str) -> Result<(), Breach> {
    let Testimony { arguments, folder, variable, .. } = testimony;
    let seen =
        format!("{ARGUMENTS:?} arrived as {}", abridge(&format!("{arguments:?}"), SAID_WIDTH));
    require(*arguments == ARGUMENTS, Conformance::Arguments, seen)?;

    let own = format!("{workspace}/{}", wire::WITNESS_FOLDER);
    let found = folder.as_deref().unwrap_or("no folder");
    let seen = format!("a command that was started in {own} ran in {found}");
    require(found == own, Conformance::Folder, seen)?;

    let seen = match variable {
        Some(value) => format!("the value {VALUE:?} arrived as {value:?}"),
        None => "a variable of the sandbox did not reach the command".into(),
    };
    require(variable.as_deref() == Some(VALUE), Conformance::Variables, seen)
}

/// `later` has looked for what `first` wrote.
pub fn lasting_files(first: &Testimony, later: &Testimony) -> Result<(), Breach> {
    let own = first.marks.iter().find(|mark| mark.place == Place::Workspace);
    let seen = match own.and_then(|mark| mark.error.as_ref()) {
        Some(error) => format!("a command cannot write to the working folder: {error}"),
        None => "a file in the working folder was gone after its command".into(),
    };
    require(was_there(later, Place::Workspace), Conformance::LastingFiles, seen)
}

/// `ending` says how the command really ended.
pub fn exit_code(captured: &Captured, ending: &str, expected: i64) -> Result<(), Breach> {
    let given = captured.exit_code.unwrap_or_default();
    let seen = format!("a command that {ending} gave {given}");
    require(captured.exit_code == Some(expected), Conformance::ExitCodes, seen)
}

/// A tool may print warnings of its own before or after the command's errors.
pub fn streams(captured: &Captured) -> Result<(), Breach> {
    let output = wire::stream_pattern(false);
    let seen = |stream: &str, got: &[u8]| {
        format!("{} bytes of {stream} arrived as {} other bytes", output.len(), got.len())
    };
    let Captured { output: got_output, errors: got_errors, .. } = captured;
    require(*got_output == output, Conformance::Streams, seen("standard output", got_output))?;
    let errors = wire::stream_pattern(true);
    let has_errors = got_errors.windows(errors.len()).any(|part| part == errors);
    require(has_errors, Conformance::Streams, seen("standard error", got_errors))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn faithful() -> Testimony {
        Testimony {
            arguments: ARGUMENTS.map(Into::into).into(),
            folder: Some("/w/inner".into()),
            variable: Some(VALUE.into()),
            ..Testimony::default()
        }
    }

    #[test]
    fn each_thing_that_is_changed_on_the_way_fails_its_own_check() {
        let failed = |seen: Testimony| testimony(&seen, "/w").err().map(|breach| breach.check);
        assert_eq!(failed(faithful()), None);
        let split = ARGUMENTS.join(" ").split(' ').map(Into::into).collect();
        assert_eq!(
            failed(Testimony { arguments: split, ..faithful() }),
            Some(Conformance::Arguments)
        );
        let elsewhere = Testimony { folder: Some("/w".into()), ..faithful() };
        assert_eq!(failed(elsewhere), Some(Conformance::Folder));
        let evaluated = Testimony { variable: Some("run".into()), ..faithful() };
        assert_eq!(failed(evaluated), Some(Conformance::Variables));
    }

    #[test]
    fn streams_must_be_whole_and_apart_but_a_tool_may_add_warnings() {
        let [output, errors] = [false, true].map(wire::stream_pattern);
        let passes = |output: &[u8], errors: &[u8]| {
            streams(&Captured { output: output.into(), errors: errors.into(), exit_code: None })
                .is_ok()
        };
        assert!(passes(&output, &[b"warning\n", &errors[..]].concat()));
        assert!(!passes(&output[1..], &errors) && !passes(&output, &errors[1..]));
        assert!(!passes(&[&output[..], &errors[..]].concat(), b""));
    }
}
