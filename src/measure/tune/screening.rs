//! The first half of `tune`: tries the candidates, and drops the worse ones round by round.
//!
//! None of its samples is stored. They only choose the winner, whose gain a run of fresh samples then
//! measures. Sessions are screened on their costliest steps, so that the choice takes two minutes.

use std::time::Duration;

use anyhow::{Result, anyhow};
use itertools::Itertools;

use super::budget::Budget;
use super::entrants::{Entrant, Field};
use super::passes::{Pass, Passes};
use super::shortened::{Sessions, Shortened};
use crate::analysis::analyse;
use crate::analysis::tuning::{KnownEndings, cost};
use crate::base::interrupt::Interrupted;
use crate::base::order::median;
use crate::base::random::Random;
use crate::base::text::{count, said};
use crate::model::{CandidateStatus, Sample, Tuning};
use crate::store::Run;
use crate::transcript::Effect;

/// However slow the work is, a quick screening tries this many candidates.
const LEAST_TRIED: usize = 3;

/// A screening in progress.
pub(super) struct Screening<'a> {
    passes: Passes<'a>,
    tuning: Tuning,
    budget: Budget,
    field: Field,
    /// What the candidates run in place of the whole work.
    shortened: Option<Shortened>,
    /// How each step has ended under the starting arm.
    known: KnownEndings,
    /// The starting arm's cost in each round in which it did its work.
    start_costs: Vec<f64>,
}

/// How much of the work a candidate is to do.
#[derive(Clone, Copy, PartialEq)]
enum Extent {
    Screened,
    Whole,
}

/// Why a candidate is out.
struct Elimination {
    status: CandidateStatus,
    reason: String,
}

impl<'a> Screening<'a> {
    /// `budget` has no paces yet.
    pub fn new(passes: Passes<'a>, tuning: Tuning, budget: Budget, running: Vec<Entrant>) -> Self {
        Self {
            passes,
            tuning,
            budget,
            field: Field { running, dropped: Vec::new() },
            shortened: None,
            known: KnownEndings::default(),
            start_costs: Vec::new(),
        }
    }

    /// Gives what became of each candidate, and the rounds that the budget leaves to confirm.
    pub fn run(mut self) -> Result<(Tuning, u32)> {
        let chosen = self.choose();
        if chosen.as_ref().is_err_and(anyhow::Error::is::<Interrupted>) {
            self.note(&self.so_far());
        }
        chosen.map(|()| self.conclude())
    }

    fn choose(&mut self) -> Result<()> {
        self.warm_up()?;
        let mut random = Random::new(self.passes.sampler.run.manifest.protocol.schedule.seed);
        for round in 1.. {
            self.take_round(round)?;
            let spent = self.passes.spent();
            self.field.drop_losers(round, |paces| self.budget.allows_round(spent, paces));
            if self.field.running.len() < 2 {
                break;
            }
            random.shuffle(&mut self.field.running);
        }
        self.tuning.screening_seconds = self.passes.spent().as_secs_f64();
        self.try_winner_on_all_steps()
    }

    fn note(&self, message: &str) {
        self.passes.sampler.observer.note(message);
    }

    fn name(&self, entrant: &Entrant) -> String {
        self.tuning.candidates[entrant.place].name.clone()
    }

    fn take(&mut self, arm: &str, extent: Extent) -> Result<Pass> {
        let shortened = self.shortened.as_ref().filter(|_| extent == Extent::Screened);
        self.passes.take(arm, shortened, self.budget.screening_deadline())
    }

    fn take_start(&mut self, extent: Extent) -> Result<()> {
        let pass = self.take(&self.tuning.start.clone(), extent)?;
        pass.samples.iter().for_each(|sample| self.known.learn(sample));
        self.start_costs.extend(self.cost(&pass));
        Ok(())
    }

    /// Shows whether the starting arm does the work at all, and whether the budget is enough.
    fn warm_up(&mut self) -> Result<()> {
        let run = self.passes.sampler.run;
        let name = self.tuning.start.clone();
        let protocol = &run.manifest.protocol;
        let mut baseline = Pass::default();
        if protocol.baseline != name {
            baseline = self.passes.take(&protocol.baseline, None, self.budget.total)?;
        }
        self.note(&format!("Doing the work once under {name}, to find its pace."));
        let start = self.passes.take(&name, None, self.budget.total)?;
        let control = if protocol.baseline == name { start.took } else { baseline.took };
        let control = if protocol.control.is_some() { control } else { Duration::ZERO };
        self.budget.others = baseline.took + control + start.took;
        self.budget.start =
            if start.cut_short { start.took.max(baseline.took) } else { start.took };
        self.budget.screened = self.budget.start;
        start.samples.iter().for_each(|sample| self.known.learn(sample));

        let is_whole = !baseline.cut_short && !start.cut_short;
        if is_whole {
            check_start(run, [&baseline.samples[..], &start.samples].concat(), &name)?;
        }
        if is_whole && self.budget.is_quick {
            let whole_cost = self.cost(&start);
            self.prepare_quick(&Sessions::new(run, start.samples, &baseline.samples))?;
            if self.shortened.is_none() {
                self.start_costs.extend(whole_cost);
            }
        }
        self.budget.check(self.passes.spent(), self.field.running.len(), is_whole)
    }

    /// Puts the likeliest candidates first, and cuts the sessions to what the time allows.
    fn prepare_quick(&mut self, sessions: &Sessions) -> Result<()> {
        let causes = sessions.causes();
        let promise = |it: &Entrant| it.helps.as_ref().map_or(f64::MAX, |own| causes.behind(own));
        self.field.running.sort_by(|a, b| promise(b).total_cmp(&promise(a)));

        let (in_steps, in_pauses) = sessions.seconds_in_steps_and_pauses();
        let around_steps = (self.budget.start.as_secs_f64() - in_steps - in_pauses).max(0.0);
        let start = self.tuning.start.clone();
        // First as if tests and scripts left nothing behind, and then without that hope.
        for needed in [Effect::Lasting, Effect::Unknown] {
            let each = self.budget.time_for_a_try(self.passes.spent(), self.field.running.len());
            let share = (each.as_secs_f64() - around_steps) / in_steps;
            let Some(shortened) = sessions.shortened(share, needed) else { break };
            let pass = self.passes.take(&start, Some(&shortened), self.budget.total)?;
            let goes_otherwise = |sample: &Sample| {
                self.known.difference(sample, &start).is_some() || shortened.lost_work(sample)
            };
            if let Some(cost) =
                self.cost(&pass).ok().filter(|_| !pass.samples.iter().any(goes_otherwise))
            {
                self.start_costs.push(cost);
                self.budget.screened = pass.took;
                shortened.record(&mut self.tuning);
                self.shortened = Some(shortened);
                break;
            }
            self.note("The costliest steps go otherwise without the rest, so more are kept.");
        }
        Ok(())
    }

    fn take_round(&mut self, round: u32) -> Result<()> {
        let candidates = count(self.field.running.len(), "candidate");
        let steps = self.tuning.excerpt().map(|steps| format!(" on {steps}")).unwrap_or_default();
        self.note(&format!("Screening, round {round}: {candidates}{steps}."));
        if !self.budget.is_quick {
            self.take_start(Extent::Screened)?;
        }
        let mut next = 0;
        while next < self.field.running.len() {
            let spent = self.passes.spent();
            let is_late = next >= LEAST_TRIED && !self.budget.allows_first_try(spent);
            if spent >= self.budget.screening_deadline() || (round == 1 && is_late) {
                break;
            }
            self.note(&format!("  {}", self.name(&self.field.running[next])));
            next += usize::from(self.try_out(next, Extent::Screened)?);
        }
        Ok(())
    }

    /// A step that the excerpt lacks may break under the winner, and the next best then wins. This
    /// is also the winner's warm-up for the confirmation.
    fn try_winner_on_all_steps(&mut self) -> Result<()> {
        while self.shortened.is_some()
            && let Some(winner) = self.field.running.first_mut()
        {
            winner.pace = self.budget.start;
            let name = self.name(&self.field.running[0]);
            let spent = self.passes.spent();
            self.tuning.screening_seconds = spent.as_secs_f64();
            let seconds = spent.as_secs();
            self.note(&format!("{name} looks best after {seconds} s. Trying it on all steps."));
            if self.try_out(0, Extent::Whole)? {
                break;
            }
            self.field.refill();
        }
        Ok(())
    }

    /// Gives one of the running entrants a pass. Says whether it is still running.
    fn try_out(&mut self, index: usize, extent: Extent) -> Result<bool> {
        let name = self.name(&self.field.running[index]);
        let pass = self.take(&name, extent)?;
        let mut judged = self.judge(&pass);
        let differs = judged.as_ref().is_err_and(|it| it.status == CandidateStatus::ChangesResult);
        if differs && self.budget.is_quick {
            // The starting arm has had few passes, and the step may vary under it too.
            self.take_start(extent)?;
            judged = self.judge(&pass);
        }
        match judged {
            Ok(None) => {}
            Ok(Some(cost)) => {
                let entrant = &mut self.field.running[index];
                entrant.pace = pass.took;
                entrant.costs.extend((extent == Extent::Screened).then_some(cost));
            }
            Err(Elimination { status, reason }) => {
                self.note(&format!("  {name} is out: {reason}"));
                let entrant = self.field.running.remove(index);
                self.field.distrust(&entrant);
                let candidate = &mut self.tuning.candidates[entrant.place];
                candidate.rounds = entrant.costs.len();
                candidate.rule_out(status, reason);
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn cost(&self, pass: &Pass) -> Result<f64, String> {
        cost(&self.passes.sampler.run.manifest, &pass.samples.iter().collect_vec())
    }

    /// The candidate's cost in this round, which is `None` if the round was cut short.
    fn judge(&self, pass: &Pass) -> Result<Option<f64>, Elimination> {
        let start = &self.tuning.start;
        if let Some(difference) =
            pass.samples.iter().find_map(|it| self.known.difference(it, start))
        {
            return Err(Elimination { status: CandidateStatus::ChangesResult, reason: difference });
        }
        if pass.cut_short {
            return Ok(None);
        }
        match self.cost(pass) {
            Ok(cost) => Ok(Some(cost)),
            Err(reason) => Err(Elimination { status: CandidateStatus::Failed, reason }),
        }
    }

    /// The answer of a screening that was interrupted.
    fn so_far(&self) -> String {
        let tried = self.field.running.iter().filter(|entrant| !entrant.costs.is_empty());
        let Some(best) = tried.min_by(|a, b| a.score().total_cmp(&b.score())) else {
            return "No setting is recommended: none had come through a try yet.".into();
        };
        let candidate = &self.tuning.candidates[best.place];
        format!(
            "No setting is recommended yet. Of those tried, {} looked best, which may be luck. \
             To go on with it alone, add --settings {}.",
            candidate.changes().join(" "),
            candidate.settings.iter().map(|setting| &setting.name).join(","),
        )
    }

    fn conclude(mut self) -> (Tuning, u32) {
        let start = median(self.start_costs.iter().copied());
        for entrant in self.field.running.iter().chain(&self.field.dropped) {
            let candidate = &mut self.tuning.candidates[entrant.place];
            candidate.status = CandidateStatus::Dropped;
            candidate.rounds = entrant.costs.len();
            let own = median(entrant.costs.iter().copied());
            candidate.screening_ratio = own.zip(start).map(|(own, start)| own / start);
        }
        let Some(winner) = self.field.running.first() else {
            return (self.tuning, self.budget.fewest_rounds);
        };
        let candidate = &mut self.tuning.candidates[winner.place];
        candidate.status = CandidateStatus::Chosen;
        candidate.screening_ratio = None;
        (self.tuning, self.budget.confirmation_rounds(self.passes.spent(), winner.pace))
    }
}

/// Judges the first samples as the report would, which also holds them against the baseline's.
fn check_start(run: &Run, samples: Vec<Sample>, start: &str) -> Result<()> {
    let judged = analyse(&Run { samples, ..run.clone() }).samples;
    let own = judged.iter().filter(|sample| sample.arm == start).collect_vec();
    cost(&run.manifest, &own).map(drop).map_err(|why| {
        let failure = own.iter().find_map(|sample| sample.reading.failure());
        anyhow!(
            "{start} does not do the work, so no gain over it can be measured: {why}{}\nFix that, \
             leave the workload out with --workloads, or start elsewhere with --from or --runtime",
            failure.map(|it| said(&it.output)).unwrap_or_default()
        )
    })
}
