//! Whether a replay did what the agent did on its own machine.
//!
//! Two things must hold: most steps end as logged, and most of the work, weighed by its cost, was
//! done. A step that only the baseline breaks is no fault of the image, and counts as done.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Serialize;

use super::ShownStep;
use super::outcome::Replayed;
use super::rounds::Rounds;
use super::weight::weights;
use crate::analysis::output;
use crate::analysis::same_work::is_costly;
use crate::model::Lack;
use crate::transcript::masked;

/// Fewer failures of programs that do work may be a user's own tries.
const FEWEST_FAILURES: usize = 3;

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
    /// The share of the agent's work that was done, by its cost. Null if it only looked and edited.
    pub work_done: Option<f64>,
    /// How many commands wanted each, where the agent had it.
    pub missing_programs: BTreeMap<String, usize>,
    /// The same for modules and shared libraries.
    pub missing_modules: BTreeMap<String, usize>,
    pub network_failures: usize,
    pub mismatches: Vec<Mismatch>,
    /// The shell that ran commands which need bash, where the image has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wrong_shell: Option<String>,
    /// This way of running cannot keep a background command alive, so nothing else is judged.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub lost_background: bool,
    /// Nearly all commands failed, and the transcript does not say that they did for the agent.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub nearly_all_failed: bool,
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
    /// Null where the transcript does not show it.
    pub logged_output: Option<String>,
    /// The seconds of work that were lost with it: from the log, or else estimated.
    pub weight: f64,
    /// It was costly and did not run to its end, so a whole session needs more than was measured.
    pub lost_work: bool,
}

impl Fidelity {
    pub(super) fn stranded() -> Self {
        Self { lost_background: true, ..Self::default() }
    }

    pub(super) fn of(rounds: &Rounds) -> Self {
        let required = rounds.run.manifest.protocol.warnings.fidelity;
        let wrong_shell = rounds.stand_in_for_bash().map(|stand_in| stand_in.shell.to_owned());
        let mut fidelity = Self { wrong_shell, ..Self::default() };

        let steps = (0..rounds.trace.steps.len()).filter_map(|index| best(rounds, index));
        let steps = steps.collect_vec();
        let weights = weights(&steps);
        let all_work: f64 = weights.iter().sum();
        for (index, (replayed, &weight)) in steps.iter().zip(&weights).enumerate() {
            fidelity.count(replayed);
            if !replayed.is_as_logged() {
                fidelity.mismatches.push(mismatch(rounds.step(index), replayed, weight, all_work));
            }
        }
        let undone: f64 = fidelity.mismatches.iter().map(|mismatch| mismatch.weight).sum();
        fidelity.work_done = (all_work > 0.0).then(|| (1.0 - undone / all_work).max(0.0));
        fidelity.nearly_all_failed = nearly_all_failed(&steps, required);

        let enough = |good: usize, all: usize| all == 0 || good as f64 / all as f64 >= required;
        let Self { commands, checked, matched, edits, failed_edits, .. } = fidelity;
        fidelity.trusted = fidelity.wrong_shell.is_none()
            && !fidelity.nearly_all_failed
            && fidelity.work_done.is_none_or(|share| share >= required)
            && enough(matched, checked)
            && enough(commands + failed_edits - fidelity.mismatches.len(), commands)
            && enough(edits - failed_edits, edits);
        fidelity
    }

    fn count(&mut self, replayed: &Replayed) {
        if !replayed.is_command() {
            self.edits += 1;
            self.failed_edits += usize::from(!replayed.was_done);
            return;
        }
        self.commands += 1;
        match replayed.ends_as_logged {
            Some(matches) => {
                self.checked += 1;
                self.matched += usize::from(matches);
            }
            None => self.unchecked_failures += usize::from(replayed.result.exit_code != Some(0)),
        }
        match replayed.evidence.lack.clone() {
            Some(Lack::Program(name)) => *self.missing_programs.entry(name).or_default() += 1,
            Some(Lack::Module(name)) => *self.missing_modules.entry(name).or_default() += 1,
            Some(Lack::Network) => self.network_failures += 1,
            None => {}
        }
    }

    /// The mismatches, with those that lost the most work first.
    pub fn costliest(&self) -> impl Iterator<Item = &Mismatch> {
        self.mismatches.iter().sorted_by(|a, b| b.weight.total_cmp(&a.weight))
    }

    /// The costliest step that no arm ran to its end.
    pub fn lost_work(&self) -> Option<&Mismatch> {
        self.costliest().find(|mismatch| mismatch.lost_work)
    }
}

/// The step under the baseline, or else in an arm that shows that the image can do it.
fn best<'a>(rounds: &Rounds<'a>, index: usize) -> Option<Replayed<'a>> {
    let baseline = Replayed::of(rounds, index, &rounds.baseline_results(index))?;
    if baseline.is_as_logged() && !baseline.is_unchecked_failure() {
        return Some(baseline);
    }
    let mut others = rounds.other_arms().filter_map(|arm| {
        let results = rounds.results(arm, index).collect_vec();
        Replayed::of(rounds, index, &results)
    });
    // An arm that fails in a way of its own may have the logged code by chance.
    let works = |other: &Replayed| other.is_as_logged() && other.result.exit_code == Some(0);
    Some(others.find(works).unwrap_or(baseline))
}

fn mismatch(step: ShownStep, replayed: &Replayed, weight: f64, all_work: f64) -> Mismatch {
    let weight = if replayed.was_done { 0.0 } else { weight };
    let broke_off = replayed.evidence.lack.is_some()
        || replayed.result.exit_code.is_none()
        || replayed.failed_only_here();
    Mismatch {
        step,
        expected: replayed.step.exit_code,
        exit_code: replayed.result.exit_code,
        output: output::shown(replayed.result),
        logged_output: replayed.step.output.as_deref().map(|text| masked(text.trim_end())),
        weight,
        lost_work: broke_off && is_costly(weight, all_work),
    }
}

/// Of all commands, or of those that do work. A test run with failing tests did its work.
fn nearly_all_failed(steps: &[Replayed], share: f64) -> bool {
    let commands = steps.iter().filter(|it| it.is_command()).collect_vec();
    let work = commands.iter().copied().filter(|it| it.evidence.does_work).collect_vec();
    [(commands, 1), (work, FEWEST_FAILURES)].into_iter().any(|(steps, fewest)| {
        let failed = steps.iter().filter(|it| it.is_unchecked_failure());
        let failed = failed.filter(|it| it.evidence.tests.is_none_or(|tests| tests == 0)).count();
        // A protocol that asks for no fidelity still does not call one failure "nearly all".
        failed >= fewest && share > 0.0 && failed as f64 >= share.max(0.5) * steps.len() as f64
    })
}
