//! Judges each session once, as a run of its own, and keeps what the folder's answer needs of it.

use std::collections::{HashMap, HashSet};

use super::{MissingSession, SessionOutcome};
use crate::analysis::explain::Explanation;
use crate::analysis::replay::Findings;
use crate::analysis::session::{Demand, demands};
use crate::analysis::{Analysis, Standing, WarningKind, analyse};
use crate::model::{Label, Outcome, Sample};
use crate::store::{Fleet, Hindrance, Run, TakenSession};

#[derive(Default)]
pub(super) struct Tally {
    pub found: usize,
    /// Of the sessions that have had their turn.
    pub places: HashSet<usize>,
    pub replayed: usize,
    pub not_replayed: Vec<MissingSession>,
    /// By arm.
    outcomes: HashMap<String, Vec<SessionOutcome>>,
    pub findings: Vec<Findings>,
    pub demands: Vec<Demand>,
    pub explanations: Vec<Explanation>,
    /// As they were judged, without their steps.
    pub samples: Vec<Sample>,
}

/// Every arm of the folder's replay but the baseline.
pub(super) fn compared_arms(run: &Run) -> Vec<&str> {
    let manifest = &run.manifest;
    let Some(fleet) = &manifest.fleet else { return Vec::new() };
    let mut arms = manifest.arms_in(&fleet.workload);
    arms.retain(|arm| *arm != manifest.protocol.baseline);
    arms
}

/// Each session that got a sandbox, with the run of its own.
pub fn session_runs(run: &Run) -> impl Iterator<Item = (&TakenSession, Run)> {
    let frame = frame(run);
    run.sessions.iter().filter_map(move |session| Some((session, frame.of_session(session)?)))
}

/// What the sessions' own runs share. Each copies its manifest, so it lists no sessions.
fn frame(run: &Run) -> Run {
    let mut manifest = run.manifest.clone();
    if let Some(fleet) = &mut manifest.fleet {
        fleet.sessions.clear();
    }
    Run {
        manifest,
        samples: Vec::new(),
        events: Vec::new(),
        traces: Default::default(),
        studies: run.studies.clone(),
        sessions: Vec::new(),
    }
}

impl Tally {
    /// Takes in the sessions that it has not seen yet.
    pub fn update(&mut self, run: &Run) {
        self.found = run.manifest.fleet.as_ref().map_or(0, |fleet| fleet.sessions.len());
        let frame = frame(run);
        for session in &run.sessions {
            if self.places.insert(session.place) {
                self.add(run, &frame, session);
            }
        }
    }

    pub fn share_tried(&self) -> f64 {
        self.places.len() as f64 / self.found.max(1) as f64
    }

    pub fn outcomes_of(&self, arm: &str) -> &[SessionOutcome] {
        self.outcomes.get(arm).map_or(&[], Vec::as_slice)
    }

    fn add(&mut self, run: &Run, frame: &Run, session: &TakenSession) {
        let name = run.session_name(session);
        if let Some(why) = &session.not_replayed {
            return self.miss(name, why.kind, &why.reason, &why.fix);
        }
        let Some(own) = frame.of_session(session) else {
            return self.miss(name, Hindrance::Log, "It has no trace.", "Run it again.");
        };
        let mut analysis = analyse(&own);
        match analysis.replay.first() {
            None => self.miss_failed(name, &analysis),
            Some(findings) if !findings.fidelity.trusted => self.miss_unfaithful(name, findings),
            Some(_) => {
                self.replayed += 1;
                for arm in compared_arms(run) {
                    let outcome = SessionOutcome::of(name, session, &own, &analysis, arm);
                    self.outcomes.entry(arm.to_owned()).or_default().push(outcome);
                }
            }
        }
        // The idle sandbox was measured once, for all sessions.
        analysis.sessions = demands(&own, &analysis, run);
        self.keep(analysis, &Fleet::trace_name(session.place), name);
    }

    fn miss(&mut self, name: &str, kind: Hindrance, reason: &str, fix: &str) {
        self.not_replayed.push(MissingSession {
            trace: name.to_owned(),
            kind,
            reason: reason.to_owned(),
            fix: fix.to_owned(),
        });
    }

    fn miss_failed(&mut self, name: &str, analysis: &Analysis) {
        let cause = analysis.failures.first().map(|it| format!(": {}", it.cause));
        let reason =
            format!("It has no valid sample under the baseline{}", cause.unwrap_or_default());
        self.miss(name, Hindrance::Failed, &reason, "Replay it alone to see why.");
    }

    fn miss_unfaithful(&mut self, name: &str, findings: &Findings) {
        let warning = findings.warnings.iter().find(|it| it.kind == WarningKind::Fidelity);
        let reason = warning.map_or("Its replay was not faithful.", |warning| &warning.message);
        let fix = "Replay it alone to see the steps that differ.";
        self.miss(name, Hindrance::Unfaithful, reason, fix);
    }

    /// Keeps a session's findings, with the user's `name` for it in place of `stand_in`.
    fn keep(&mut self, analysis: Analysis, stand_in: &str, name: &str) {
        let label = Label::Trace.with(name);
        for mut findings in analysis.replay {
            name.clone_into(&mut findings.trace);
            findings.labels.extend(label.clone());
            self.findings.push(findings);
        }
        for mut demand in analysis.sessions {
            rename(&mut demand, stand_in, name);
            self.demands.push(demand);
        }
        for mut explanation in analysis.explanations {
            rename_steps(&mut explanation, stand_in, name);
            explanation.labels.extend(label.clone());
            self.explanations.push(explanation);
        }
        for mut sample in analysis.samples {
            let reading = &mut sample.reading;
            reading.labels.extend(label.clone());
            reading.steps = Vec::new();
            reading.sessions = Vec::new();
            if let Outcome::Failed(failure) = &mut reading.outcome {
                failure.cause = failure.cause.replace(stand_in, name);
            }
            self.samples.push(sample);
        }
    }
}

fn rename(demand: &mut Demand, stand_in: &str, name: &str) {
    name.clone_into(&mut demand.trace);
    demand.labels.extend(Label::Trace.with(name));
    let reasons = demand.missing.iter_mut().map(|missing| &mut missing.reason);
    for text in reasons.chain(&mut demand.warnings) {
        *text = text.replace(stand_in, name);
    }
    let mut standing = Standing::default();
    for doubt in demand.standing.doubts() {
        standing.add(doubt.kind.with_effect(doubt.effect, doubt.message.replace(stand_in, name)));
    }
    demand.standing = standing;
}

fn rename_steps(explanation: &mut Explanation, stand_in: &str, name: &str) {
    let Explanation { steps, missing_call_details, left_out, .. } = explanation;
    let explained = steps.iter_mut().map(|step| &mut step.step);
    let with_missing_calls = missing_call_details.iter_mut().flat_map(|call| &mut call.steps);
    for step in explained.chain(with_missing_calls).chain(left_out) {
        *step = step.replacen(stand_in, name, 1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_explanation_names_its_steps_after_the_users_session() {
        let mut explanation =
            Explanation { left_out: vec!["session-6#2".into()], ..Explanation::default() };
        rename_steps(&mut explanation, "session-6", "fix-the-parser");
        assert_eq!(explanation.left_out, ["fix-the-parser#2"]);
    }
}
