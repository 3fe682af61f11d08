//! Resamples of very long series, at a cost that grows with the root of their length.
//!
//! A resample's median lies near the middle of the sorted values. Of the values that are far from
//! there it matters only how many are drawn on each side, and that is a binomial draw. So only the
//! units near the middle, which are samples or rounds, are drawn one by one. The medians have the
//! same distribution as when all are, but other places in the random stream.

use std::collections::BTreeMap;
use std::ops::Range;

use statrs::function::factorial::ln_binomial;

use super::Middle;
use crate::base::random::Random;

/// Up to so many samples or rounds, every one is drawn.
pub(super) const LONGEST_DRAWN: usize = 10_000;

/// How far "near" reaches, in standard deviations of the median's place. About two resamples in a
/// thousand million lie beyond, and get the nearest value within.
const REACH: f64 = 6.0;

/// Resamples of the same units for `SIDES` series.
pub(super) struct Shortcut<const SIDES: usize> {
    units: usize,
    /// How many units have a value near the middle of some side. Each has one of the first slots.
    near_units: usize,
    /// The other slots each stand for so many units, which all have as many values below and above.
    class_sizes: Vec<usize>,
    sides: [Side; SIDES],
    /// How often each slot was drawn.
    tally: Vec<usize>,
}

#[derive(Default)]
struct Side {
    /// The place of the first value that is near the middle.
    first: usize,
    /// The slot of each such value.
    slots: Vec<usize>,
    /// For each slot.
    shares: Vec<Share>,
}

/// The values that one draw of a unit gives a side.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Share {
    /// Before those that are near the middle.
    below: usize,
    all: usize,
}

impl<const SIDES: usize> Shortcut<SIDES> {
    /// Each side gives the unit of each of its values, in the order of the values.
    pub fn new(units: usize, places: [&[usize]; SIDES]) -> Self {
        let mut shares = vec![[Share::default(); SIDES]; units];
        let mut slot_of_unit = BTreeMap::new();
        let mut sides: [Side; SIDES] = std::array::from_fn(|_| Side::default());
        for (number, (side, places)) in sides.iter_mut().zip(places).enumerate() {
            places.iter().for_each(|unit| shares[*unit][number].all += 1);
            let near = near_the_middle(places.len(), shares.iter().map(|it| it[number].all));
            places[..near.start].iter().for_each(|unit| shares[*unit][number].below += 1);
            side.first = near.start;
            for unit in &places[near] {
                let next = slot_of_unit.len();
                side.slots.push(*slot_of_unit.entry(*unit).or_insert(next));
            }
        }

        let near_units = slot_of_unit.len();
        let mut of_slots = vec![[Share::default(); SIDES]; near_units];
        let mut classes = BTreeMap::new();
        for (unit, share) in shares.into_iter().enumerate() {
            match slot_of_unit.get(&unit) {
                Some(slot) => of_slots[*slot] = share,
                None => *classes.entry(share).or_default() += 1,
            }
        }
        of_slots.extend(classes.keys());
        for (number, side) in sides.iter_mut().enumerate() {
            side.shares = of_slots.iter().map(|share| share[number]).collect();
        }
        let class_sizes = classes.into_values().collect();
        Self { units, near_units, class_sizes, sides, tally: vec![0; of_slots.len()] }
    }

    /// Draws as many units as there are. `None` for a side that got no value.
    pub fn resample(&mut self, random: &mut Random) -> [Option<Middle>; SIDES] {
        let (near, classes) = self.tally.split_at_mut(self.near_units);
        let mut draws_left = self.units;
        let mut units_left = self.units;
        for (times, size) in classes.iter_mut().zip(&self.class_sizes) {
            *times = binomial(draws_left, *size as f64 / units_left as f64, random);
            draws_left -= *times;
            units_left -= size;
        }
        near.fill(0);
        for _ in 0..draws_left {
            near[random.below(units_left)] += 1;
        }
        self.sides.each_ref().map(|side| side.middle(&self.tally))
    }
}

impl Side {
    fn middle(&self, tally: &[usize]) -> Option<Middle> {
        let mut seen = 0;
        let mut total = 0;
        for (times, share) in tally.iter().zip(&self.shares) {
            seen += times * share.below;
            total += times * share.all;
        }
        let mut passed = 0;
        let mut at_rank = |rank: usize| {
            while seen <= rank && passed < self.slots.len() {
                seen += tally[self.slots[passed]];
                passed += 1;
            }
            self.first + passed.saturating_sub(1)
        };
        Some(Middle { low: at_rank(total.checked_sub(1)? / 2), high: at_rank(total / 2) })
    }
}

/// Units with several values move the median further.
fn near_the_middle(values: usize, sizes: impl Iterator<Item = usize>) -> Range<usize> {
    let deviation = sizes.map(|size| (size as f64).powi(2)).sum::<f64>().sqrt() / 2.0;
    let reach = whole(REACH * deviation) + 1;
    (values / 2).saturating_sub(reach)..values.min(values / 2 + reach)
}

/// The successes in so many trials, by inversion from the likeliest number outwards. `chance` must
/// be above 0 and below 1.
fn binomial(trials: usize, chance: f64, random: &mut Random) -> usize {
    const STEPS: usize = 1 << 53;
    let mut left = random.below(STEPS) as f64 / STEPS as f64;
    let odds = chance / (1.0 - chance);
    let mode = whole((trials + 1) as f64 * chance).min(trials);
    let of_failures = (trials - mode) as f64 * (1.0 - chance).ln();
    let at_mode = ln_binomial(trials as u64, mode as u64) + mode as f64 * chance.ln() + of_failures;
    let mut above = at_mode.exp();
    let mut below = above;
    left -= above;
    let mut step = 0;
    // Rounding can leave a trace of the chances unspent, which goes to the mode.
    while left >= 0.0 && above + below > 0.0 {
        step += 1;
        above *= odds * (trials + 1).saturating_sub(mode + step) as f64 / (mode + step) as f64;
        left -= above;
        if left < 0.0 {
            return mode + step;
        }
        below *= (mode + 1).saturating_sub(step) as f64 / (odds * (trials - mode + step) as f64);
        left -= below;
        if left < 0.0 {
            return mode - step;
        }
    }
    mode
}

#[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "a count")]
fn whole(value: f64) -> usize {
    value as usize
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;
    use statrs::distribution::{Binomial, DiscreteCDF};

    use super::*;
    use crate::analysis::draws::tally_draws;

    const DRAWS: usize = 4000;

    /// Kolmogorov and Smirnov's, between the shares of the draws up to each value and `expected`.
    fn distance(draws: impl Iterator<Item = i64>, expected: impl Fn(i64) -> f64) -> f64 {
        let sorted = draws.sorted().collect_vec();
        let gap = |at: &i64| (share_up_to(&sorted, *at) - expected(*at)).abs();
        sorted.iter().dedup().map(gap).fold(0.0, f64::max)
    }

    fn share_up_to(sorted: &[i64], value: i64) -> f64 {
        sorted.partition_point(|drawn| *drawn <= value) as f64 / sorted.len() as f64
    }

    fn signed(place: usize) -> i64 {
        place.try_into().unwrap()
    }

    // The limits below are passed by chance once in a thousand.
    #[test]
    fn binomial_draws_have_the_binomial_distribution() {
        let mut random = Random::new(1);
        for (trials, chance) in [(0, 0.5), (3, 0.9), (40, 0.01), (1_000_000, 0.37)] {
            let exact = Binomial::new(chance, trials as u64).unwrap();
            let draws = (0..DRAWS).map(|_| signed(binomial(trials, chance, &mut random)));
            let found = distance(draws, |value| exact.cdf(value.unsigned_abs()));
            assert!(found < 0.031, "{trials} {chance}: {found}");
        }
    }

    /// A median is at most at a place if over half of the draws are.
    #[test]
    fn the_median_of_single_samples_has_its_exact_distribution() {
        let length = LONGEST_DRAWN + 1;
        let mut shortcut = Shortcut::new(length, [&(0..length).collect_vec()]);
        let mut random = Random::new(2);
        let draws = (0..DRAWS).map(|_| signed(shortcut.resample(&mut random)[0].unwrap().low));
        let exact = |place: i64| {
            let up_to = Binomial::new((place + 1) as f64 / length as f64, length as u64).unwrap();
            up_to.sf(length as u64 / 2)
        };
        let found = distance(draws, exact);
        assert!(found < 0.031, "{found}");
    }

    /// The sides go together, one lacks some rounds, and the other has some twice.
    #[test]
    fn the_medians_of_rounds_go_together_as_when_every_round_is_drawn() {
        let rounds = 600;
        let mut random = Random::new(3);
        let arm = (0..rounds).filter(|round| round % 7 > 0).collect_vec();
        let baseline = (0..rounds).chain((0..rounds).step_by(3));
        let baseline =
            baseline.sorted_by_cached_key(|round| round + random.below(150)).collect_vec();

        let mut shortcut = Shortcut::new(rounds, [&arm, &baseline]);
        assert!(shortcut.near_units < rounds / 2);
        let quick = (0..DRAWS).map(|_| shortcut.resample(&mut random).map(Option::unwrap));
        let quick = quick.collect_vec();
        let mut tally = vec![0; rounds];
        let mut plain = Vec::new();
        for _ in 0..DRAWS {
            tally_draws(&mut tally, &mut random);
            plain.push([&arm, &baseline].map(|places| {
                let total = places.iter().map(|round| usize::from(tally[*round])).sum();
                Middle::of(total, |at| tally[places[at]])
            }));
        }
        let figures: [fn(&[Middle; 2]) -> i64; 3] = [
            |[arm, _]| signed(arm.low),
            |[_, baseline]| signed(baseline.high),
            |[arm, baseline]| 3 * signed(arm.high) - 2 * signed(baseline.low),
        ];
        for figure in figures {
            let expected = plain.iter().map(figure).sorted().collect_vec();
            let found = distance(quick.iter().map(figure), |value| share_up_to(&expected, value));
            assert!(found < 0.044, "{found}");
        }
    }
}
