//! How `tune` shares its time between the screening and the confirmation.
//!
//! The confirmation comes first, and the screening gets what that leaves. Both are planned from the
//! pace of the first samples. A quick screening, which is that of sessions, has an aim of its own.

use std::time::Duration;

use anyhow::{Result, ensure};

use crate::base::text::count;

/// The most rounds of a confirmation, unless the user names a number. More would narrow the
/// interval little.
pub const MOST_ROUNDS: u32 = 20;
/// The largest share of the budget that the screening may use to tell close candidates apart.
const SCREENING_SHARE: f64 = 0.5;
/// A quick screening aims to end by then, with its winner's pass through all the steps. Two minutes
/// also hold the engine's start, the probes and a copy of the image.
const QUICK_AIM: Duration = Duration::from_secs(95);
/// For longer work the aim is this many times the starting arm's pace, since the warm-up alone
/// takes up to two of them.
const PACES_IN_THE_AIM: u32 = 3;

/// The time that the user gave, and the paces from which it is planned.
#[derive(Clone, Copy, Debug)]
pub(super) struct Budget {
    pub total: Duration,
    /// The bounds of the confirmation's rounds.
    pub fewest_rounds: u32,
    pub most_rounds: u32,
    /// Whether the screening is to choose within its aim.
    pub is_quick: bool,
    /// What a round of the confirmation takes without the winner.
    pub others: Duration,
    /// What the starting arm takes for a round. Until it is measured, a candidate takes the same.
    pub start: Duration,
    /// The same for the part of the work on which candidates are screened.
    pub screened: Duration,
}

impl Budget {
    /// When the screening must end, for the shortest confirmation to fit.
    pub fn screening_deadline(&self) -> Duration {
        self.total.saturating_sub(self.shortest_confirmation())
    }

    fn shortest_confirmation(&self) -> Duration {
        (self.others + self.start) * self.fewest_rounds
    }

    /// Fails unless each candidate can be tried once, and one confirmed. `paces_are_whole` is false
    /// if the time ran out during the warm-up, so that the true paces are slower still.
    pub fn check(&self, spent: Duration, candidates: usize, paces_are_whole: bool) -> Result<()> {
        // The one whole pass is the starting arm's first round, or else the winner's check.
        let tries = self.screened.mul_f64(candidates as f64) + self.start;
        let needed = spent + tries + self.shortest_confirmation();
        // The next try will find another pace, and should not be refused for that.
        let advised = Duration::from_secs(needed.mul_f64(1.2).as_secs().div_ceil(60) * 60);
        ensure!(
            paces_are_whole && needed <= self.total,
            "--budget {} is too small to try {} once and confirm the best in {}. Give it {} {}, or \
             make the work smaller with --settings, --workloads or --ways",
            humantime::format_duration(self.total),
            count(candidates, "candidate"),
            count(self.fewest_rounds as usize, "round"),
            if paces_are_whole { "about" } else { "at least" },
            humantime::format_duration(advised).to_string().replace(' ', ""),
        );
        Ok(())
    }

    /// When the screening should end, once every candidate has been tried.
    fn aim(&self) -> Duration {
        let longest = self.screening_deadline().min(self.total.mul_f64(SCREENING_SHARE));
        if self.is_quick { longest.min(self.quick_aim()) } else { longest }
    }

    fn quick_aim(&self) -> Duration {
        QUICK_AIM.saturating_sub(self.start).max(self.start * PACES_IN_THE_AIM)
    }

    /// How long a try may take, for the starting arm and each candidate to have one within the
    /// aim, the better half a second, and the best two a third.
    pub fn time_for_a_try(&self, spent: Duration, candidates: usize) -> Duration {
        let tries = 1 + candidates + candidates.div_ceil(2) + 2;
        self.aim().saturating_sub(spent).div_f64(tries as f64)
    }

    /// Whether one more candidate may have its first try.
    pub fn allows_first_try(&self, spent: Duration) -> bool {
        !self.is_quick || spent + self.screened <= self.quick_aim()
    }

    /// Whether a further round fits, of candidates that take `paces` together.
    pub fn allows_round(&self, spent: Duration, paces: Duration) -> bool {
        let start = if self.is_quick { Duration::ZERO } else { self.start };
        spent + start + paces <= self.aim()
    }

    /// As many rounds as fit, and never fewer than the least. `winner` is the winner's time for a
    /// round.
    pub fn confirmation_rounds(&self, spent: Duration, winner: Duration) -> u32 {
        let left = self.total.saturating_sub(spent);
        let fits = |rounds: &u32| (self.others + winner) * *rounds <= left;
        let allowed = self.fewest_rounds..=self.most_rounds;
        allowed.take_while(fits).last().unwrap_or(self.fewest_rounds)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn budget(seconds: u32) -> Budget {
        let total = SECOND * seconds;
        let others = SECOND * 12;
        let start = SECOND * 10;
        let screened = start;
        Budget {
            total,
            fewest_rounds: 5,
            most_rounds: 20,
            is_quick: false,
            others,
            start,
            screened,
        }
    }

    #[test]
    fn a_budget_must_hold_one_try_of_each_and_the_shortest_confirmation() {
        assert!(budget(12 + 50 + 110).check(SECOND * 12, 4, true).is_ok());
        let error = budget(171).check(SECOND * 12, 4, true).unwrap_err().to_string();
        assert!(error.contains("Give it about 4m,"), "{error}");
    }

    #[test]
    fn the_confirmation_takes_the_rounds_that_fit_within_its_bounds() {
        let rounds = |total| budget(total).confirmation_rounds(SECOND * 100, SECOND * 8);
        assert_eq!([90, 279, 280, 9000].map(rounds), [5, 8, 9, 20]);
    }
}
