//! Says in words how far a replay fell short of the agent's work, and what would most likely help.

use itertools::Itertools;

use super::rounds::Rounds;
use super::{Fidelity, Mismatch};
use crate::analysis::{Warning, WarningKind};
use crate::base::text::{count, shorten};
use crate::base::units::Unit;
use crate::protocol::Kind;
use crate::transcript::installs::recognise;

const NAMES_LISTED: usize = 8;
const IMAGE_WIDTH: usize = 120;
const NO_ROOT: &str = "The namespace's `restricted` Pod Security level allows no root, and another \
    user cannot read /root/.bashrc or write root's files. If the agent ran as root, choose a \
    --namespace of the `baseline` level, or an --image that is set up for another user.";

/// `None` for a replay that did all the work, as far as can be seen.
pub(super) fn warning(fidelity: &Fidelity, rounds: &Rounds) -> Option<Warning> {
    if let Some(stand_in) = rounds.stand_in_for_bash() {
        return Some(stand_in.is_unfaithful());
    }
    let mut fixes = fixes(fidelity, rounds);
    if fidelity.trusted {
        let lost = fidelity.lost_work().map(|step| format!("{}.", step.in_words()));
        let sentences = lost.into_iter().chain(fixes).join(" ");
        let message = format!("Part of the agent's work may not have been timed. {sentences}");
        return (!sentences.is_empty()).then(|| WarningKind::PartialReplay.says(message));
    }
    if fixes.is_empty() || fidelity.failed_edits > 0 || fidelity.nearly_all_failed {
        fixes.push("Check that --repo is the checkout as it was when the agent began.".into());
    }
    let backends = &rounds.run.manifest.backends;
    if backends.iter().any(|backend| !backend.capabilities.allows_root) {
        fixes.insert(0, NO_ROOT.into());
    }
    if let Some(image) = &rounds.trace.image {
        fixes.push(format!("The agent's image was {}.", shorten(image, IMAGE_WIDTH)));
    }
    Some(WarningKind::Fidelity.says(format!(
        "This replay is not faithful, so no verdict is given: {}. {}",
        shortfall(fidelity),
        fixes.join(" ")
    )))
}

fn shortfall(fidelity: &Fidelity) -> String {
    if fidelity.nearly_all_failed {
        return format!(
            "{} of {} failed, and the transcript does not say that they did for the agent",
            fidelity.unchecked_failures,
            count(fidelity.commands, "command")
        );
    }
    let mut words = format!(
        "{} of {} did not go as they did for the agent",
        fidelity.mismatches.len(),
        count(fidelity.commands + fidelity.edits, "step")
    );
    if let Some(done) = fidelity.work_done.filter(|done| *done < 1.0) {
        words += &format!(", which is about {:.0}% of its work", (1.0 - done) * 100.0);
    }
    if let Some(lost) = fidelity.lost_work() {
        words += &format!(". {}", lost.in_words());
    }
    words
}

fn fixes(fidelity: &Fidelity, rounds: &Rounds) -> Vec<String> {
    let mut fixes = Vec::from_iter(lost_install(fidelity, rounds));
    if !fidelity.missing_programs.is_empty() {
        let names = fidelity.missing_programs.keys().take(NAMES_LISTED).join(", ");
        fixes.push(format!("The image lacks {names}: use --image to name an image that has them."));
    }
    if !fidelity.missing_modules.is_empty() {
        let names = fidelity.missing_modules.keys().take(NAMES_LISTED).join(", ");
        fixes.push(format!(
            "Programs could not load {names}: install that in the image, or check that the image \
             starts the same interpreter as the agent's did."
        ));
    }
    if fidelity.network_failures > 0 {
        let other = if rounds.run.manifest.protocol.limits.network == "none" {
            "set limits.network in a protocol"
        } else {
            "use an engine whose network reaches it (a private engine's has no route out)"
        };
        fixes.push(format!(
            "{} failed because there is no network: put what they fetch in the image, or {other}.",
            count(fidelity.network_failures, "command")
        ));
    }
    if fidelity.mismatches.iter().any(Mismatch::timed_out) {
        fixes.push(match rounds.trace.timeout {
            Some(seconds) => format!(
                "The agent allowed each command {}: on a slower host, raise `timeout` in the \
                 trace, and in the protocol's replay.",
                Unit::Seconds.of(seconds)
            ),
            None => "To let it finish, raise `timeout` in the protocol's replay.".into(),
        });
    }
    if !fidelity.nearly_all_failed && fidelity.unchecked_failures * 2 > fidelity.commands {
        fixes.push(
            "Most commands failed, and the transcript has no exit codes to compare with.".into(),
        );
    }
    fixes
}

/// It comes first, since whatever else is missing may follow from it.
fn lost_install(fidelity: &Fidelity, rounds: &Rounds) -> Option<String> {
    if fidelity.mismatches.is_empty() {
        return None;
    }
    let installs = recognise(rounds.trace);
    let is_lost = |mismatch: &&Mismatch| {
        let mut own = installs.iter().filter(|install| install.step + 1 == mismatch.step.step);
        own.any(|install| install.is_certain || fidelity.network_failures > 0)
    };
    let step = fidelity.mismatches.iter().find(is_lost)?.step.step;
    let mut workloads = rounds.run.manifest.protocol.workloads.iter();
    let is_allowed =
        workloads.any(|it| matches!(&it.kind, Kind::Replay(replay) if replay.installs));
    Some(if is_allowed {
        format!(
            "Step {step} installs packages: see whether all could be fetched when the run began, \
             and put any others in the image."
        )
    } else {
        format!(
            "Step {step} installs packages: add --allow-installs to fetch them beforehand and \
             replay it offline."
        )
    })
}

impl Fidelity {
    /// What helps an unfaithful session that is one of many, and so has no options of its own.
    pub fn fix_in_a_folder(&self, allows_installs: bool) -> &'static str {
        if self.costliest().next().is_some_and(Mismatch::timed_out) {
            "Replay it on a faster or quieter host."
        } else if self.network_failures > 0 && !allows_installs {
            "Add --allow-installs, or use --sessions to give it an image that has what it fetches."
        } else {
            "Give it the agent's image and checkout with --sessions."
        }
    }
}

impl Mismatch {
    pub fn timed_out(&self) -> bool {
        self.exit_code.is_none()
    }

    /// A sentence without its full stop.
    pub fn in_words(&self) -> String {
        let ended = match (self.exit_code, self.expected) {
            (None, _) => "reached the time limit".to_owned(),
            (Some(code), Some(expected)) if code != expected => {
                format!("exited with {code}, and with {expected} for the agent")
            }
            (Some(code), Some(_)) => format!("exited with {code} as logged, but did other work"),
            (Some(code), None) => format!("exited with {code}"),
        };
        format!("Step {}, `{}`, {ended}", self.step.step, self.step.command)
    }
}
