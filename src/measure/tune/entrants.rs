//! The candidates that are still in the screening, and their order. Nothing here does I/O.

use std::time::Duration;

use crate::base::order::median;
use crate::model::{Candidate, Cause};

/// One sample is noisy, so the first round drops only what takes this many times as long as the best.
const CLEAR_LOSS: f64 = 2.0;
/// Each setting gives something up, so in the ranking it counts as this factor on the time.
const PRICE_OF_A_SETTING: f64 = 1.03;

/// A candidate that has neither failed nor changed a result.
#[derive(Clone, Debug)]
pub(super) struct Entrant {
    /// Its place among the candidates of `Tuning`.
    pub place: usize,
    /// The causes that its settings act on. `None` if one of them does not say.
    pub helps: Option<Vec<Cause>>,
    /// One of its settings acts on volumes alone.
    pub needs_volume: bool,
    /// The names of the settings that it changes.
    settings: Vec<String>,
    pub costs: Vec<f64>,
    /// What its last round took.
    pub pace: Duration,
}

impl Entrant {
    pub fn new(
        place: usize,
        candidate: &Candidate,
        helps: Option<Vec<Cause>>,
        needs_volume: bool,
    ) -> Self {
        Self {
            place,
            helps,
            needs_volume,
            settings: candidate.settings.iter().map(|setting| setting.name.clone()).collect(),
            costs: Vec::new(),
            pace: Duration::ZERO,
        }
    }

    /// Lower is better.
    pub fn score(&self) -> f64 {
        let handicap = PRICE_OF_A_SETTING.powf(self.settings.len() as f64);
        median(self.costs.iter().copied()).map_or(f64::INFINITY, |cost| cost * handicap)
    }
}

/// The entrants, running or dropped.
pub(super) struct Field {
    pub running: Vec<Entrant>,
    /// In the order in which they were dropped, so that the best of them is last.
    pub dropped: Vec<Entrant>,
}

impl Field {
    /// If all that were left are out, the best of the others gets its turn.
    pub fn refill(&mut self) {
        if self.running.is_empty() {
            self.running.extend(self.dropped.pop());
        }
    }

    /// What has a setting of this loser's will probably break in the same way, so it gets its turn last.
    pub fn distrust(&mut self, loser: &Entrant) {
        let is_unlike = |it: &Entrant| it.settings.iter().all(|own| !loser.settings.contains(own));
        self.dropped.sort_by_key(is_unlike);
    }

    /// Leaves the best first. `has_time_for` says whether a further round of that length fits.
    pub fn drop_losers(&mut self, round: u32, has_time_for: impl Fn(Duration) -> bool) {
        // One that the time never reached is neither running nor dropped.
        self.running.retain(|entrant| !entrant.costs.is_empty());
        self.refill();
        self.running.sort_by(|a, b| a.score().total_cmp(&b.score()));
        let Some(best) = self.running.first().map(Entrant::score) else { return };
        let deserving = match round {
            1 => self.running.partition_point(|entrant| entrant.score() <= best * CLEAR_LOSS),
            _ => self.running.len().div_ceil(2),
        };
        let fit = |best: &usize| has_time_for(self.running[..*best].iter().map(|it| it.pace).sum());
        let kept = (2..=deserving).take_while(fit).last().unwrap_or(1);
        self.dropped.extend(self.running.drain(kept..).rev());
    }
}
