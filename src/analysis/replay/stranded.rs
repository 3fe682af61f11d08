//! With a container per command, what a step leaves running ends with that step's container.
//!
//! The steps that needed it then fail in every arm, so such samples give no figure at all.

use super::logged_place;
use crate::analysis::{Warning, WarningKind};
use crate::model::{Label, Labels, Sample, StepResult, TraceStep};
use crate::protocol::Way;
use crate::store::Run;

/// Takes every figure from a variant that lost a background command, and gives its warning.
pub fn withdraw(run: &Run, labels: &Labels, samples: &mut [&mut Sample]) -> Option<Warning> {
    if Label::Way.of(labels).and_then(Way::named) != Some(Way::ContainerPerCommand) {
        return None;
    }
    let own = samples.iter().filter(|sample| sample.arm == run.manifest.protocol.baseline);
    let warning = warning(own.rev().find_map(|sample| first_lost(run, &sample.reading.steps))?);
    for Sample { reading, .. } in samples {
        for metric in std::mem::take(&mut reading.metrics).into_keys() {
            let reason = "this way cannot keep a background command running";
            reading.unmeasured.insert(metric, reason.to_owned());
        }
    }
    Some(warning)
}

/// A background step that another ran beside. A plain command that left something running, as
/// `server &` does, counts only if a later step fails that did not for the agent.
fn first_lost<'a>(run: &Run, results: &'a [StepResult]) -> Option<&'a StepResult> {
    results.iter().enumerate().find_map(|(index, result)| {
        let (trace, place) = logged_place(run, &result.name)?;
        let (step, later) = trace.steps[place..].split_first()?;
        let lost = if step.background {
            later.first().is_some_and(|next| !next.stops.contains(&(place + 1)))
        } else {
            result.left_running && later.iter().zip(&results[index + 1..]).any(fails_only_here)
        };
        lost.then_some(result)
    })
}

fn fails_only_here((step, result): (&TraceStep, &StepResult)) -> bool {
    !step.failed && step.exit_code.is_none_or(|code| code == 0) && result.ending().failed()
}

fn warning(step: &StepResult) -> Warning {
    WarningKind::Fidelity.says(format!(
        "A container per command cannot keep a background command running: what step {} started \
         ended with its container, and the next steps ran without it. That is not the agent's \
         work, so this way has no figures and no verdict. Read one of the other ways.",
        step.name
    ))
}
