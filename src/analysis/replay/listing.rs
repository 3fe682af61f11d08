//! Every step of a replayed session as it went in each arm, for a reader who wants to look.

use itertools::Itertools;

use super::Findings;
use super::rounds::usual;
use crate::analysis::{counts, output};
use crate::base::order::median;
use crate::model::{Ending, Sample, StepResult, Trace};
use crate::transcript::shown_step;

const COMMAND_WIDTH: usize = 160;

pub struct ListedStep {
    /// From 1.
    pub step: usize,
    pub command: String,
    /// One for each arm that was asked for. `None` if the arm has no valid sample.
    pub arms: Vec<Option<StepInArm>>,
}

pub struct StepInArm {
    /// The median inside the sandbox.
    pub seconds: f64,
    /// The usual one, or else the one in which it differs from the baseline.
    pub ending: Ending,
    /// The analysis found that it ends, works or prints otherwise than under the baseline.
    pub differs: bool,
    /// The end of what it printed. Only of a step that differs in some arm, and only if it was kept.
    pub output: Option<String>,
}

impl Findings {
    /// `samples` are those of this trace in this way of running. The first arm is the baseline.
    pub fn list_steps(&self, trace: &Trace, samples: &[&Sample], arms: &[&str]) -> Vec<ListedStep> {
        let is_whole = |it: &&&Sample| counts(it) && it.reading.steps.len() == trace.steps.len();
        let by_arm = samples.iter().filter(is_whole).into_group_map_by(|it| it.arm.as_str());
        let mut listed = Vec::new();
        for (index, step) in trace.steps.iter().enumerate() {
            let results = |arm: &str| -> Vec<&StepResult> {
                let own = by_arm.get(arm).into_iter().flatten();
                own.map(|sample| &sample.reading.steps[index]).collect()
            };
            let expected = arms.first().and_then(|arm| usual(&results(arm))).map(|it| it.ending());
            let differing = self.arms_that_differ_in(index + 1);
            let in_arm = |arm: &&str| {
                let own = results(arm);
                let differs = differing.contains(arm);
                let odd = own.iter().find(|it| differs && Some(it.ending()) != expected);
                let result = odd.copied().or_else(|| usual(&own))?;
                Some(StepInArm {
                    seconds: median(own.iter().map(|it| it.guest_seconds))?,
                    ending: result.ending(),
                    differs,
                    output: output::shown_if_kept(result).filter(|_| !differing.is_empty()),
                })
            };
            listed.push(ListedStep {
                step: index + 1,
                command: shown_step(&step.action, COMMAND_WIDTH),
                arms: arms.iter().map(in_arm).collect(),
            });
        }
        listed
    }

    fn arms_that_differ_in(&self, step: usize) -> Vec<&str> {
        let agreement = &self.agreement;
        let endings = agreement.incompatible.iter().chain(&agreement.baseline_breaks);
        let endings = endings.map(|it| (&it.step, &it.runtime));
        let signs = [&agreement.other_work, &agreement.different_output, &agreement.less_effort];
        let signs = signs.into_iter().flatten().map(|it| (&it.step, &it.runtime));
        let own = endings.chain(signs).filter(|(shown, _)| shown.step == step);
        own.map(|(_, arm)| arm.as_str()).collect()
    }
}
