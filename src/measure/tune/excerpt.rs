//! The few steps of a session on which candidates are screened. Nothing here does I/O.
//!
//! An excerpt has the steps to which the starting arm adds the most, and before them every step
//! that they may depend on. That is a guess, so `screening` tries it under the starting arm.

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::model::{Sample, Trace};
use crate::transcript::{Effect, effects};

/// With this share of the added time, more steps would tell little more.
const ENOUGH: f64 = 0.8;
/// A step that adds this share of what the costliest does can stand for it.
const AS_GOOD: f64 = 0.5;
/// An excerpt that takes more of the time than this is not worth its risk.
const LONGEST: f64 = 0.9;

/// What the warm-up showed of one step.
#[derive(Clone, Copy, Debug)]
pub(super) struct TimedStep {
    /// Under the starting arm, on the host's clock.
    pub seconds: f64,
    /// Beyond the baseline's. It is 0 for a step that did not end alike in both.
    pub added: f64,
    /// The part of that which went to its exec or its container.
    pub added_outside: f64,
    pub effect: Effect,
}

impl TimedStep {
    /// One for each step of the trace. Where the baseline is the starting arm or has no result,
    /// all of a step's time counts as added.
    pub fn of(trace: &Trace, start: &Sample, baseline: Option<&Sample>) -> Vec<Self> {
        let mut steps = Vec::new();
        for (index, (own, effect)) in start.reading.steps.iter().zip(effects(trace)).enumerate() {
            let usual = baseline.and_then(|sample| sample.reading.steps.get(index));
            let is_alike = usual.is_none_or(|usual| usual.ending() == own.ending());
            let mut added = 0.0;
            let mut added_inside = 0.0;
            if is_alike && own.exit_code.is_some() {
                added = (own.host_seconds - usual.map_or(0.0, |it| it.host_seconds)).max(0.0);
                added_inside = own.guest_seconds - usual.map_or(0.0, |it| it.guest_seconds);
            }
            let starts_something =
                own.left_running && (index == 0 || !start.reading.steps[index - 1].left_running);
            steps.push(Self {
                seconds: own.host_seconds,
                added,
                added_outside: (added - added_inside).clamp(0.0, added),
                effect: if starts_something { Effect::Lasting } else { effect },
            });
        }
        steps
    }
}

/// The indices of the steps to keep, in order, or `None` if the whole session is as good.
///
/// They take at most `allowance` seconds, unless none of the costliest steps fits into that. An
/// earlier step is kept with them if its effect is at least `needed`.
pub(super) fn choose(steps: &[TimedStep], needed: Effect, allowance: f64) -> Option<Vec<usize>> {
    let whole: f64 = steps.iter().map(|step| step.seconds).sum();
    if whole <= allowance {
        return None;
    }
    let by_cost = (0..steps.len()).filter(|index| steps[*index].added > 0.0);
    let by_cost = by_cost.sorted_by(|a, b| steps[*b].added.total_cmp(&steps[*a].added));
    let by_cost = by_cost.collect_vec();
    let most = steps[*by_cost.first()?].added;
    let mut choice = Choice::new(steps, needed);

    let costliest = || by_cost.iter().copied().filter(|it| steps[*it].added >= most * AS_GOOD);
    let quickest = costliest().min_by(|a, b| choice.with(*a).total_cmp(&choice.with(*b)));
    choice.add(costliest().find(|index| choice.with(*index) <= allowance).or(quickest)?);

    let enough = ENOUGH * steps.iter().map(|step| step.added).sum::<f64>();
    for index in by_cost {
        if choice.added < enough && choice.with(index) <= allowance {
            choice.add(index);
        }
    }
    (choice.with(choice.last) <= whole * LONGEST).then(|| choice.kept())
}

/// The steps that were chosen for their cost so far.
struct Choice<'a> {
    steps: &'a [TimedStep],
    needed: Effect,
    /// For each step, the seconds of the needed ones up to and with it.
    needed_seconds: Vec<f64>,
    chosen: BTreeSet<usize>,
    last: usize,
    /// Of the chosen steps that are not needed anyway.
    own_seconds: f64,
    added: f64,
}

impl<'a> Choice<'a> {
    fn new(steps: &'a [TimedStep], needed: Effect) -> Self {
        let mut needed_seconds = Vec::new();
        let mut sum = 0.0;
        for step in steps {
            sum += if step.effect >= needed { step.seconds } else { 0.0 };
            needed_seconds.push(sum);
        }
        let chosen = BTreeSet::new();
        Self { steps, needed, needed_seconds, chosen, last: 0, own_seconds: 0.0, added: 0.0 }
    }

    fn own_seconds_of(&self, index: usize) -> f64 {
        let step = &self.steps[index];
        if step.effect >= self.needed || self.chosen.contains(&index) { 0.0 } else { step.seconds }
    }

    /// What the excerpt would take with this step too.
    fn with(&self, index: usize) -> f64 {
        self.needed_seconds[self.last.max(index)] + self.own_seconds + self.own_seconds_of(index)
    }

    fn add(&mut self, index: usize) {
        self.own_seconds += self.own_seconds_of(index);
        self.last = self.last.max(index);
        if self.chosen.insert(index) {
            self.added += self.steps[index].added;
        }
    }

    fn kept(&self) -> Vec<usize> {
        let is_kept =
            |index: &usize| self.steps[*index].effect >= self.needed || self.chosen.contains(index);
        (0..=self.last).filter(is_kept).collect()
    }
}

/// The trace with only these steps.
pub(super) fn cut(trace: &Trace, kept: &[usize]) -> Trace {
    let renumbered = |number: &usize| Some(kept.binary_search(&number.checked_sub(1)?).ok()? + 1);
    let mut steps = Vec::new();
    for index in kept {
        let mut step = trace.steps[*index].clone();
        step.stops = step.stops.iter().filter_map(renumbered).collect();
        steps.push(step);
    }
    Trace { steps, ..trace.clone() }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::model::{Action, TraceStep};
    use Effect::{Lasting, Unknown};

    /// The starting arm doubles each.
    fn timed(steps: &[(f64, Effect)]) -> Vec<TimedStep> {
        let step = |&(seconds, effect)| TimedStep {
            seconds,
            added: seconds / 2.0,
            added_outside: 0.0,
            effect,
        };
        steps.iter().map(step).collect()
    }

    #[test]
    fn the_costliest_step_comes_with_what_was_written_before_it_and_nothing_after() {
        let steps = timed(&[
            (0.5, Effect::None),
            (0.1, Lasting),
            (2.0, Unknown),
            (0.1, Lasting),
            (9.0, Unknown),
            (0.1, Lasting),
        ]);
        assert_eq!(choose(&steps, Lasting, 9.25), Some(vec![1, 3, 4]));
        assert_eq!(choose(&steps, Lasting, 1.0), Some(vec![1, 3, 4]));
        assert_eq!(choose(&steps, Unknown, 9.5), None);
        assert_eq!(choose(&steps, Lasting, 12.0), None);
    }

    #[test]
    fn of_steps_that_cost_about_the_same_one_with_less_before_it_is_taken() {
        let steps = timed(&[(3.0, Unknown), (5.0, Lasting), (0.2, Effect::None), (4.0, Unknown)]);
        assert_eq!(choose(&steps, Lasting, 3.5), Some(vec![0]));
    }

    #[test]
    fn a_stop_names_its_background_step_by_the_new_number() {
        let mut steps = vec![TraceStep::new(Action::command("x")); 4];
        steps[3].stops = vec![3];
        assert_eq!(cut(&Trace { steps, ..Trace::default() }, &[2, 3]).steps[1].stops, [1]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(17), ..ProptestConfig::default() })]

        #[test]
        fn no_needed_step_before_the_last_is_left_out(
            steps in prop::collection::vec((0.0..5.0, prop::sample::select(&[Effect::None, Unknown, Lasting])), 0..40),
            allowance in -1.0..30.0,
        ) {
            let steps = timed(&steps);
            if let Some(kept) = choose(&steps, Lasting, allowance) {
                let mut earlier = 0..*kept.last().unwrap();
                prop_assert!(earlier.all(|it| steps[it].effect != Lasting || kept.contains(&it)));
                let free = kept.iter().filter(|it| steps[**it].effect != Lasting).count();
                let seconds: f64 = kept.iter().map(|it| steps[*it].seconds).sum();
                prop_assert!(free <= 1 || seconds <= allowance + 1e-9);
            }
        }
    }
}
