//! `bench tune`: screens settings, and plans a run that confirms the best on fresh samples.

mod budget;
mod causes;
mod entrants;
mod excerpt;
mod passes;
mod screening;
mod shortened;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;

use self::budget::{Budget, MOST_ROUNDS};
use self::entrants::Entrant;
use self::passes::Passes;
use self::screening::Screening;
use super::choice::{choose, choose_arms};
use super::experiment::LOOKS;
use super::sampler::Sampler;
use super::trial::TrialSample;
use super::{Experiment, Observer, Testbed, fleet, start, trial};
use crate::analysis::tuning::{least_rounds, tuned_metric};
use crate::analysis::unequal_arms;
use crate::base::text::count;
use crate::model::{CandidateStatus, Isolation, Label, Tuning};
use crate::protocol::{Arm, Kind, Proposal, Storage, Way};
use crate::store::{Folder, Manifest, Run};

/// An experiment whose arms are the baseline, the starting arm and the candidates.
pub struct Search {
    pub experiment: Experiment,
    pub tuning: Tuning,
    budget: Budget,
    /// One for each candidate.
    entrants: Vec<Entrant>,
}

impl Experiment {
    /// The arm with this name, as the protocol has it, or else the first sandbox that is to run.
    pub fn arm_to_tune(&self, name: Option<&str>) -> Result<Arm> {
        let protocol = &self.protocol;
        let Some(name) = name else {
            let sandboxes = self.arms.iter().filter(|arm| arm.isolation != Isolation::Namespaces);
            let first = sandboxes.min_by_key(|arm| arm.name == protocol.baseline);
            let arm = first.and_then(|arm| protocol.arm(&arm.name)).cloned();
            return arm.context("no arm of this run is gVisor or Kata; name one with --runtime");
        };
        let (named, _) =
            choose("--runtime", &[name.into()], &protocol.arms, |it| (&it.name, true))?;
        let arm = named.into_iter().next().context("--runtime needs the name of an arm")?;
        ensure!(
            arm.isolation != Isolation::Namespaces,
            "{name} has no settings to tune; give --runtime an arm of gVisor or Kata"
        );
        Ok(arm)
    }

    /// Gives each replay of single logs one way in place of all, since a user runs only one. It is
    /// the agent's own where the logs show that.
    pub fn keep_to_one_way(&mut self) {
        let places = self.traces.values().map(fleet::agents_place).all_equal_value();
        let way = places.ok().flatten().map_or(Way::OneContainer, |(way, _)| way);
        for workload in &mut self.protocol.workloads {
            if let Kind::Replay(replay) = &mut workload.kind
                && self.fleet.is_none()
                && !self.source.user_wrote(&workload.name, "ways")
            {
                replay.ways = vec![way];
                let name = way.name();
                self.deviations.push(format!("tune ran {} in the way {name}", workload.name));
            }
        }
    }

    /// Leaves out the workloads that have no time or rate to improve.
    fn keep_timed_workloads(&mut self) -> Result<()> {
        let all = std::mem::take(&mut self.protocol.workloads).into_iter();
        let (timed, others): (Vec<_>, Vec<_>) = all.partition(|it| tuned_metric(it).is_some());
        let others = others.iter().map(|workload| &workload.name).join(", ");
        ensure!(
            !timed.is_empty(),
            "tune looks for a shorter time, and there is none in {others}; name other --workloads"
        );
        if !others.is_empty() {
            self.deviations.push(format!("tune left out what measures no time: {others}"));
            self.leaves_out_workloads = true;
        }
        self.protocol.workloads = timed;
        Ok(())
    }
}

impl Search {
    /// `rounds` are those of the confirmation. Without them, the budget decides.
    pub fn new(
        mut experiment: Experiment,
        start: Arm,
        proposals: Vec<Proposal>,
        total: Duration,
        rounds: Option<u32>,
    ) -> Result<Self> {
        experiment.keep_timed_workloads()?;
        let protocol = &mut experiment.protocol;
        let least = u32::try_from(least_rounds(&protocol.statistics))?;
        let fewest_rounds = rounds.unwrap_or(least);
        let most_rounds = rounds.unwrap_or(MOST_ROUNDS.max(least));
        ensure!(fewest_rounds >= least, "--rounds must be at least {least} to confirm a gain");
        for workload in &mut protocol.workloads {
            let warmup = workload.warmup_rounds.unwrap_or(protocol.schedule.warmup_rounds);
            workload.warmup_rounds = Some(warmup.min(1));
            workload.rounds = most_rounds;
            // The protocol's own are for its arms against the baseline.
            workload.looks = None;
            workload.decided_by = None;
        }
        let budget = Budget {
            total,
            fewest_rounds,
            most_rounds,
            is_quick: true,
            others: Duration::ZERO,
            start: Duration::ZERO,
            screened: Duration::ZERO,
        };

        let name = start.name.clone();
        protocol.question = format!("Which settings make {name} faster on this work?");
        protocol.arms.retain(|arm| arm.name == protocol.baseline && arm.name != name);
        protocol.arms.push(Arm { optional: false, ..start });
        let confirmed = protocol.arms.len() + 1 + usize::from(protocol.control.is_some());
        let mut tuning = Tuning { start: name, budget: total.as_secs_f64(), ..Tuning::default() };
        let mut entrants = Vec::new();
        for (place, Proposal { candidate, arm, helps, needs_volume }) in
            proposals.into_iter().enumerate()
        {
            entrants.push(Entrant::new(place, &candidate, helps, needs_volume));
            protocol.arms.extend((candidate.status == CandidateStatus::NotTried).then_some(arm));
            tuning.candidates.push(candidate);
        }
        check_candidates(&tuning)?;
        protocol.validate()?;
        protocol.check_scale(confirmed, |name| experiment.traces.get(name))?;
        experiment.arms = choose_arms(protocol, &experiment.source.root, &[])?.0;
        experiment
            .deviations
            .push("tune chose the arms and the rounds, and judges no hypothesis".into());
        Ok(Self { experiment, tuning, budget, entrants })
    }

    /// Lets the confirmation stop at a look, once the gain has a verdict.
    pub fn stop_when_decided(&mut self) -> Result<()> {
        let protocol = &mut self.experiment.protocol;
        let least = u32::try_from(least_rounds(&protocol.statistics))?;
        let usable = least..self.budget.most_rounds;
        let looks = LOOKS.into_iter().filter(|look| usable.contains(look)).collect_vec();
        for workload in &mut protocol.workloads {
            workload.looks = Some(looks.clone());
        }
        let deviation = "tune let the confirmation stop early, with the paired method";
        self.experiment.deviations.push(deviation.into());
        Ok(())
    }

    /// Screens every candidate on all of the work, for as long as the budget allows.
    pub fn be_thorough(&mut self) {
        self.budget.is_quick = false;
    }

    /// The least and the most rounds of the confirmation.
    pub fn rounds(&self) -> (u32, u32) {
        (self.budget.fewest_rounds, self.budget.most_rounds)
    }

    /// Screens the candidates, and writes the folder of the run that is to confirm the winner.
    pub fn start(
        self,
        testbed: &Testbed,
        id: String,
        out: &Path,
        strict: bool,
        observer: &dyn Observer,
    ) -> Result<(Run, Folder)> {
        let Self { experiment, mut tuning, budget, entrants } = self;
        note_failed_probes(&mut tuning, testbed)?;
        let allow_unfaithful = experiment.allow_unfaithful;
        let (mut draft, source) = start::draft(experiment, testbed, id, strict, observer)?;
        let mut tried = Vec::new();
        if draft.manifest.fleet.is_some() {
            draft = fleet::to_tune(&draft, &source.root, testbed, observer)?;
        } else {
            // The trial may try every arm, and the starting one speaks for the candidates.
            let mut plain = draft.clone();
            drop_arms(
                &mut plain.manifest,
                &tuning.candidates.iter().map(|it| &it.name).collect_vec(),
            );
            let root = &source.root;
            tried = trial::replay_once(testbed, &plain, root, allow_unfaithful, observer)?.samples;
        }
        let last = testbed.probes.clone();
        let sampler =
            Sampler { testbed, run: &draft, root: &source.root, attempt: 1, observer, last };
        let run = screen(sampler, tried, tuning, budget, entrants)?;
        for warning in unequal_arms(&run.manifest.arms, &run.manifest.protocol) {
            observer.warn(&warning.message);
        }
        let folder = start::create_folder(out, &run, &source)?;
        Ok((run, folder))
    }
}

fn check_candidates(tuning: &Tuning) -> Result<()> {
    if tuning.with_status(CandidateStatus::NotTried).next().is_some() {
        return Ok(());
    }
    let reasons = tuning.candidates.iter().map(|candidate| {
        format!("\n  {}: {}", candidate.name, candidate.reason.as_deref().unwrap_or_default())
    });
    match reasons.collect::<String>() {
        none if none.is_empty() => {
            bail!("{} has those settings already; name others with --settings", tuning.start)
        }
        reasons => bail!("no candidate for {} can be tried:{reasons}", tuning.start),
    }
}

/// A candidate that cannot do one of the workloads is out of them all.
fn note_failed_probes(tuning: &mut Tuning, testbed: &Testbed) -> Result<()> {
    for lost in &testbed.not_measured {
        let name = lost.runtime.as_deref().unwrap_or_default();
        ensure!(
            name != tuning.start,
            "{} cannot be measured, so it cannot be tuned: {}",
            lost.what(),
            lost.why()
        );
        if let Some(candidate) = tuning.candidates.iter_mut().find(|it| it.name == name) {
            let place = lost.workload.as_ref().map(|workload| format!("in {workload}, "));
            let reason = place.unwrap_or_default() + &lost.reason;
            candidate.rule_out(CandidateStatus::Unavailable, reason);
        }
    }
    check_candidates(tuning)
}

/// Rules out what acts on volumes alone where the work has none, unless nothing else is left.
fn note_idle_settings(tuning: &mut Tuning, entrants: &[Entrant], manifest: &Manifest) {
    let mut variants = manifest.plan.stages.iter().flat_map(|stage| &stage.variants);
    let has_volume = variants.any(|it| Label::Storage.of(it) == Some(Storage::Volume.name()));
    if has_volume || entrants.iter().all(|entrant| entrant.needs_volume) {
        return;
    }
    for entrant in entrants.iter().filter(|entrant| entrant.needs_volume) {
        let reason = "it is for volumes, and this work has none".into();
        tuning.candidates[entrant.place].rule_out(CandidateStatus::Unavailable, reason);
    }
}

/// From the sampler's draft, with every candidate, to a run with only the winner and no sample yet.
fn screen(
    sampler: Sampler,
    tried: Vec<TrialSample>,
    mut tuning: Tuning,
    mut budget: Budget,
    mut entrants: Vec<Entrant>,
) -> Result<Run> {
    let Sampler { run: draft, observer, .. } = sampler;
    let is_open = |tuning: &Tuning, entrant: &Entrant| {
        tuning.candidates[entrant.place].status == CandidateStatus::NotTried
    };
    entrants.retain(|entrant| is_open(&tuning, entrant));
    note_idle_settings(&mut tuning, &entrants, &draft.manifest);
    entrants.retain(|entrant| is_open(&tuning, entrant));
    budget.is_quick &= shortened::has_only_sessions(draft);

    let passes = Passes::new(sampler, tried);
    let (tuning, rounds) = Screening::new(passes, tuning, budget, entrants).run()?;
    let may_stop = draft.manifest.protocol.workloads.iter().any(|it| it.looks.is_some());
    let limit = if may_stop && rounds > budget.fewest_rounds { "at most " } else { "" };
    let fresh = format!("{limit}{}", count(rounds as usize, "fresh round"));
    observer.note(&match tuning.winner() {
        Some(winner) => format!("{} is chosen. Confirming it in {fresh}.", winner.name),
        None => format!("No candidate is left. Measuring {} as it is, in {fresh}.", tuning.start),
    });
    let mut run = draft.clone();
    plan_confirmation(&mut run.manifest, tuning, rounds);
    Ok(run)
}

fn drop_arms(manifest: &mut Manifest, names: &[&String]) {
    manifest.protocol.arms.retain(|arm| !names.contains(&&arm.name));
    manifest.arms.retain(|arm| !names.contains(&&arm.name));
    manifest.not_measured.retain(|it| it.runtime.as_ref().is_none_or(|arm| !names.contains(&arm)));
}

fn plan_confirmation(manifest: &mut Manifest, tuning: Tuning, rounds: u32) {
    let losers = tuning.candidates.iter().filter(|it| it.status != CandidateStatus::Chosen);
    drop_arms(manifest, &losers.map(|candidate| &candidate.name).collect_vec());
    manifest.protocol.workloads.iter_mut().for_each(|workload| workload.rounds = rounds);
    manifest.plan = manifest.new_plan();
    manifest.planned = manifest.plan.blocks();
    manifest.tuning = Some(tuning);
}
