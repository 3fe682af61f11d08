//! A run's arms against another of them than its protocol's baseline.

use itertools::Itertools;
use serde::Serialize;

use super::{Analysis, Comparison, Effect, analyse, analyse_judged_by, disturbance};
use crate::base::text::shorten;
use crate::store::Run;

/// `run.rebased` in JSON: what the protocol had, and the report leaves out.
#[derive(Clone, Debug, Serialize)]
pub struct Rebased {
    pub protocol_baseline: String,
    /// Their bounds are ratios to that baseline.
    pub hypotheses: Vec<String>,
    /// It repeats that baseline, so against another it would show a cost and not the noise.
    pub control: Option<String>,
}

/// Changes `run` to go with the analysis. The error says why `baseline` cannot be one.
pub fn analyse_against(run: &mut Run, baseline: &str) -> Result<Analysis, String> {
    check(run, baseline)?;
    let registered = analyse(run);
    if baseline == run.manifest.protocol.baseline {
        return Ok(registered);
    }
    // A step that fails in the chosen arm must not become the right result for the others.
    for (sample, judged) in run.samples.iter_mut().zip(&registered.samples) {
        sample.reading.outcome.clone_from(&judged.reading.outcome);
    }
    remove_control(run);
    let protocol = &mut run.manifest.protocol;
    let rebased = Rebased {
        protocol_baseline: std::mem::replace(&mut protocol.baseline, baseline.to_owned()),
        hypotheses: protocol.hypotheses.drain(..).map(|hypothesis| hypothesis.name).collect(),
        control: protocol.control.take(),
    };
    // What tuning gained is always against the arm that it started from.
    let tuning = registered.tuning;
    let failed_controls = disturbance::failed_controls(&registered.comparisons);
    let against = analyse_judged_by(run, &rebased.protocol_baseline, failed_controls);
    let mut analysis = Analysis { rebased: Some(rebased), tuning, ..against };
    for comparison in &mut analysis.comparisons {
        keep_doubts(comparison, &registered.comparisons);
    }
    Ok(analysis)
}

impl Analysis {
    /// Each wrap against its floor, which has the same sandbox and no prefix: the wrap's own cost.
    pub fn against_floors(&self, run: &Run) -> Vec<Comparison> {
        let arms =
            run.manifest.arms.iter().filter(|arm| !run.manifest.protocol.is_control(&arm.name));
        let wraps = arms.filter_map(|arm| Some((arm.proof.as_ref()?.floor.as_ref()?, &arm.name)));
        let wraps = wraps.collect_vec();
        let mut comparisons = Vec::new();
        for floor in wraps.iter().map(|(floor, _)| *floor).unique() {
            let against_it = match *floor == run.manifest.protocol.baseline {
                true => Ok(all_comparisons(self)),
                false => analyse_against(&mut run.clone(), floor).map(|it| all_comparisons(&it)),
            };
            // A wrap is never measured without its floor.
            let against_it = against_it.unwrap_or_default().into_iter();
            comparisons.extend(against_it.filter(|it| wraps.contains(&(floor, &it.runtime))));
        }
        comparisons
    }
}

/// The totals over a folder of sessions are kept apart from the others.
fn all_comparisons(analysis: &Analysis) -> Vec<Comparison> {
    let of_folder = analysis.fleet.iter().flat_map(|fleet| &fleet.arms);
    of_folder.flat_map(|arm| &arm.comparisons).chain(&analysis.comparisons).cloned().collect()
}

fn check(run: &Run, name: &str) -> Result<(), String> {
    let protocol = &run.manifest.protocol;
    let arms = run.manifest.arms.iter().map(|arm| arm.name.as_str());
    let arms = arms.filter(|arm| !protocol.is_control(arm)).collect_vec();
    let problem = match () {
        () if arms.contains(&name) => return Ok(()),
        () if protocol.is_control(name) => {
            format!("is the control, which repeats {}", protocol.baseline)
        }
        () if protocol.arm(name).is_some() => "was not measured in this run".to_owned(),
        () => "is not an arm of this run".to_owned(),
    };
    Err(format!("{:?} {problem}; choose one of {}", shorten(name, 70), arms.join(", ")))
}

fn remove_control(run: &mut Run) {
    let Some(control) = run.manifest.protocol.control.clone() else { return };
    let blocks = run.manifest.blocks();
    let its_own = blocks.iter().filter(|block| !block.warmup && block.arm == control).count();
    run.manifest.planned = run.manifest.planned.saturating_sub(its_own);
    run.manifest.arms.retain(|arm| arm.name != control);
    run.manifest.not_measured.retain(|entry| entry.runtime.as_ref() != Some(&control));
    run.samples.retain(|sample| sample.arm != control);
}

/// An arm did not do the work that was asked for, whichever arm is the baseline.
fn keep_doubts(comparison: &mut Comparison, registered: &[Comparison]) {
    let pair = [comparison.runtime.clone(), comparison.baseline.clone()];
    for earlier in registered.iter().filter(|earlier| pair.contains(&earlier.runtime)) {
        let is_alike = earlier.workload == comparison.workload
            && earlier.labels == comparison.labels
            && earlier.metric == comparison.metric;
        if !is_alike {
            continue;
        }
        for doubt in earlier.standing.doubts() {
            if doubt.kind.is_about_work() && doubt.effect == Effect::Withholds {
                comparison.doubt(doubt.clone());
            }
        }
    }
}
