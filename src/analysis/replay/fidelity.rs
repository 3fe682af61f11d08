//! Whether the baseline did what the agent's own machine did.

use std::collections::BTreeMap;

use itertools::Itertools;
use regex::regex;
use serde::Serialize;

use super::ShownStep;
use super::rounds::{Rounds, last_output, usual};
use crate::analysis::{Warning, WarningKind};
use crate::base::text::count;
use crate::model::{Action, Reading, Sample, StepResult, TraceStep};
use crate::transcript::shown;

/// A shell's exit code for a program that it cannot find.
const NOT_FOUND: i32 = 127;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Fidelity {
    pub commands: usize,
    /// Commands of which the transcript says how they ended.
    pub checked: usize,
    pub matched: usize,
    /// Of the other commands, those that failed here.
    pub unchecked_failures: usize,
    pub edits: usize,
    pub failed_edits: usize,
    /// How many commands wanted each.
    pub missing_programs: BTreeMap<String, usize>,
    pub network_failures: usize,
    pub mismatches: Vec<Mismatch>,
    /// The shell that ran commands which need bash, where the image has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wrong_shell: Option<String>,
    /// Whether the protocol gives its containers a network.
    #[serde(skip)]
    has_network: bool,
    /// This way of running cannot keep a background command alive, so nothing else is judged.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub lost_background: bool,
    /// If not, no verdict is given.
    pub trusted: bool,
}

/// A step that did not go as it had for the agent.
#[derive(Clone, Debug, Serialize)]
pub struct Mismatch {
    #[serde(flatten)]
    pub step: ShownStep,
    pub expected: Option<i32>,
    /// Null if it was killed at the limit.
    pub exit_code: Option<i32>,
    pub output: String,
}

impl Fidelity {
    pub(super) fn stranded() -> Self {
        Self { lost_background: true, ..Self::default() }
    }

    pub(super) fn of(rounds: &Rounds, required: f64) -> Self {
        let wrong_shell = (rounds.of(rounds.baseline()))
            .filter(|sample| sample.reading.notes.contains_key(Reading::NEEDED_SHELL))
            .find_map(stand_in_shell);
        let mut fidelity = Self {
            wrong_shell: wrong_shell.map(str::to_owned),
            has_network: rounds.run.manifest.protocol.limits.network != "none",
            ..Self::default()
        };
        for (index, step) in rounds.trace.steps.iter().enumerate() {
            let Some(result) = usual(&rounds.baseline_results(index)) else { continue };
            let faithful = match step.action {
                Action::Command { .. } => fidelity.command(step, result, || rounds.program(index)),
                _ => fidelity.edit(result),
            };
            if !faithful {
                fidelity.mismatches.push(Mismatch {
                    step: rounds.step(index),
                    expected: step.exit_code,
                    exit_code: result.exit_code,
                    output: last_output(result),
                });
            }
        }
        let enough = |good: usize, all: usize| all == 0 || good as f64 / all as f64 >= required;
        let Self { commands, checked, matched, edits, failed_edits, .. } = fidelity;
        fidelity.trusted = wrong_shell.is_none()
            && enough(matched, checked)
            && enough(commands + failed_edits - fidelity.mismatches.len(), commands)
            && enough(edits - failed_edits, edits);
        fidelity
    }

    fn edit(&mut self, result: &StepResult) -> bool {
        let applied = result.exit_code == Some(0);
        self.edits += 1;
        self.failed_edits += usize::from(!applied);
        applied
    }

    fn command(&mut self, step: &TraceStep, result: &StepResult, own: impl Fn() -> String) -> bool {
        let failed = result.exit_code != Some(0);
        let matches = match step.exit_code {
            // For the agent it kept running, so one that fails as it starts is not the same.
            _ if step.background => {
                Some(!failed || step.failed || result.exit_code == step.exit_code)
            }
            Some(_) => Some(result.exit_code == step.exit_code),
            None => step.failed.then_some(failed && result.exit_code.is_some()),
        };
        self.commands += 1;
        self.checked += usize::from(matches.is_some());
        self.matched += usize::from(matches == Some(true));
        self.unchecked_failures += usize::from(matches.is_none() && failed);

        // Even with the agent's own code, such a step failed for another reason than the agent's.
        let missing = missing_program(&result.output)
            .or_else(|| (result.exit_code == Some(NOT_FOUND)).then(own))
            .filter(|_| step.exit_code != Some(NOT_FOUND));
        let offline =
            missing.is_none() && result.ending().failed() && wants_network(&result.output);
        self.network_failures += usize::from(offline);
        if let Some(program) = &missing {
            *self.missing_programs.entry(program.clone()).or_default() += 1;
        }
        matches != Some(false) && missing.is_none() && !offline && result.exit_code.is_some()
    }

    /// A missing test runner may be one command in twenty and most of the real time, so any warns.
    pub(super) fn warning(&self) -> Option<Warning> {
        if let Some(shell) = &self.wrong_shell {
            return Some(missing_bash(shell));
        }
        let mut causes = Vec::new();
        if !self.missing_programs.is_empty() {
            let names = self.missing_programs.keys().join(", ");
            causes.push(format!(
                "The image lacks {names}: use --image to name an image that has them."
            ));
        }
        if self.network_failures > 0 {
            let other = if self.has_network {
                "use an engine whose network reaches it (a private engine's has no route out)"
            } else {
                "set limits.network in a protocol"
            };
            causes.push(format!(
                "{} failed because there is no network: put what they fetch in the image, or \
                 {other}.",
                count(self.network_failures, "command")
            ));
        }
        if self.unchecked_failures * 2 > self.commands {
            causes.push(
                "Most commands failed, and the transcript does not say if they did for the agent."
                    .into(),
            );
        }
        if self.trusted {
            let part = "Part of the agent's work may not have been timed.";
            let message = format!("{part} {}", causes.join(" "));
            return (!causes.is_empty()).then(|| WarningKind::PartialReplay.says(message));
        }
        if causes.is_empty() || self.failed_edits > 0 {
            causes.push("Check that --repo is the checkout as it was when the agent began.".into());
        }
        Some(WarningKind::Fidelity.says(format!(
            "This replay is not faithful, so no verdict is given: {} of {} did not end as they did \
             for the agent. {}",
            self.mismatches.len(),
            count(self.commands + self.edits, "step"),
            causes.join(" ")
        )))
    }
}

/// The shell that ran this sample's steps, if that is known and was not bash.
pub fn stand_in_shell(sample: &Sample) -> Option<&str> {
    sample.reading.notes.get(Reading::SHELL).map(String::as_str).filter(|shell| *shell != "bash")
}

/// Exit codes cannot show this: to dash, `make &>log` starts a job in the background and succeeds.
pub fn missing_bash(shell: &str) -> Warning {
    WarningKind::Fidelity.says(format!(
        "This replay is not faithful, so no verdict is given: its commands were written for bash, \
         and the image has no bash, so {shell} ran them. Use an image that has bash."
    ))
}

pub fn missing_program(output: &str) -> Option<String> {
    // bash; dash and busybox; `python -m`, which unlike a failed import does not quote.
    let missing = regex!(
        r"(?mx) ([^\s:]+):\ command\ not\ found$
            | ^\S*sh:\ (?:.*:\ )?([^\s:]+):\ not\ found$ | ^\S+:\ No\ module\ named\ ([\w.]+)$"
    );
    let name = missing.captures(output)?.iter().skip(1).flatten().next()?;
    Some(shown(name.as_str(), 30))
}

pub fn wants_network(output: &str) -> bool {
    let offline = regex!(
        r"(?x) \b(?: EAI_AGAIN | ENOTFOUND | ENETUNREACH | UnknownHostException )\b
            | (?i: (?:could\ not|couldn't|unable\ to)\ resolve\ (?:host|proxy)
              | network\ (?:is\ )?unreachable | name\ or\ service\ not\ known
              | temporary\ failure\ (?:in\ name\ resolution|resolving)
              | failed\ to\ lookup\ address | dial\ tcp:\ lookup | bad\ address\ ' )"
    );
    offline.is_match(output)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_network_is_known_by_each_tools_words() {
        for output in [
            "curl: (6) Could not resolve host: example.com",
            "npm error code EAI_AGAIN",
            "Err:1 Temporary failure resolving 'example.com'",
            "wget: bad address 'example.com'",
        ] {
            assert!(wants_network(output), "{output}");
        }
    }

    #[test]
    fn a_test_that_fails_as_it_should_lacks_neither_a_network_nor_a_program() {
        for output in [
            "E   ModuleNotFoundError: No module named 'app.totals'",
            "FileNotFoundError: data.txt",
            "ERROR: not found: tests/test_a.py::test_b",
        ] {
            assert_eq!((wants_network(output), missing_program(output)), (false, None), "{output}");
        }
    }
}
