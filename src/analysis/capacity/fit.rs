//! How many sessions fit on a node, given what one of them needs.

use serde::Serialize;

/// The tilts at which Chernoff's bound is tried, for sizes that are shares of the highest. Any
/// tilt gives a true bound, so a coarse list can only lower the count, and by under 1%.
const TILTS: usize = 96;
const LOWEST_TILT: f64 = 0.001;
const TILT_STEP: f64 = 1.15;

/// What the sessions may have of a node.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct NodeSize {
    pub cpus: f64,
    pub memory: u64,
    pub pids: u32,
    /// How many pods it takes. `None` is no limit, or the kubelet's default for a run on a cluster.
    pub pods: Option<u32>,
    /// For an hour.
    pub price: Option<f64>,
    /// How full its CPUs may be, on average.
    pub cpu_share: f64,
    /// For the likely count: the share of the time in which memory may be short.
    pub risk: f64,
    /// What the agent's own process holds in each sandbox. No replay includes it.
    pub agent_memory: u64,
}

impl NodeSize {
    /// Linux allows no more.
    pub const MOST_PIDS: u32 = 1 << 22;
    pub const CPU_SHARE: f64 = 0.8;
    pub const RISK: f64 = 0.001;

    /// With the defaults of `bench capacity` for all else.
    pub fn new(cpus: f64, memory: u64, price: Option<f64>) -> Self {
        Self {
            cpus,
            memory,
            pids: Self::MOST_PIDS,
            pods: None,
            price,
            cpu_share: Self::CPU_SHARE,
            risk: Self::RISK,
            agent_memory: 0,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Resource {
    Cpu,
    Memory,
    Pids,
    Pods,
}

/// How long a footprint is at each size, in a form in which sessions can be added up.
#[derive(Clone, Debug)]
pub(super) struct Spread {
    pub seconds: f64,
    pub byte_seconds: f64,
    /// For each tilt, the sum of seconds × exp(tilt × (size / highest − 1)).
    moments: [f64; TILTS],
}

impl Default for Spread {
    fn default() -> Self {
        Self { seconds: 0.0, byte_seconds: 0.0, moments: [0.0; TILTS] }
    }
}

fn tilts() -> impl Iterator<Item = f64> {
    std::iter::successors(Some(LOWEST_TILT), |tilt| Some(tilt * TILT_STEP))
}

impl Spread {
    /// `highest` must be the same for all that are added up.
    pub fn of(levels: &[(f64, f64)], highest: f64) -> Self {
        let mut spread = Self::default();
        for (bytes, seconds) in levels {
            spread.seconds += seconds;
            spread.byte_seconds += bytes * seconds;
            for (moment, tilt) in spread.moments.iter_mut().zip(tilts()) {
                *moment += seconds * (tilt * (bytes / highest - 1.0)).exp();
            }
        }
        spread
    }

    pub fn add(&mut self, other: &Self, weight: f64) {
        self.seconds += other.seconds * weight;
        self.byte_seconds += other.byte_seconds * weight;
        for (moment, more) in self.moments.iter_mut().zip(&other.moments) {
            *moment += more * weight;
        }
    }

    /// How many independent sessions need more than `memory` for at most `risk` of the time.
    pub fn likely_count(&self, highest: f64, memory: f64, risk: f64) -> f64 {
        let mut most = 0.0_f64;
        for (moment, tilt) in self.moments.iter().zip(tilts()) {
            let each = tilt + (moment / self.seconds).ln();
            if each > 0.0 {
                most = most.max((tilt * memory / highest + risk.ln()) / each);
            }
        }
        most
    }
}

#[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "it saturates")]
pub(super) fn whole(sessions: f64) -> u32 {
    // An exact fit must not be lost to rounding.
    (sessions * (1.0 + 1e-9)) as u32
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use statrs::distribution::{Binomial, DiscreteCDF};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(17),
            ..ProptestConfig::with_cases(200)
        })]

        /// With two sizes the true risk is a binomial tail.
        #[test]
        fn the_likely_count_keeps_its_risk_and_wastes_little(
            busy in 0.01..0.9_f64,
            low in 0.0..0.5_f64,
            memory in 20.0..2000.0_f64,
            risk in 0.001..0.1_f64,
        ) {
            let spread = Spread::of(&[(low, 1.0 - busy), (1.0, busy)], 1.0);
            let true_risk = |count: u32| {
                let at_peak = whole((memory - f64::from(count) * low) / (1.0 - low));
                Binomial::new(busy, count.into()).unwrap().sf(at_peak.into())
            };
            let count = whole(spread.likely_count(1.0, memory, risk));
            prop_assert!(true_risk(count) <= risk);
            prop_assert!(true_risk(count + count / 3 + 2) > risk);
        }
    }
}
