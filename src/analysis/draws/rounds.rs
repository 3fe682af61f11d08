//! Resamples of whole rounds, several at a time.
//!
//! Every comparison starts from the same seed, so those with as many rounds draw the same tallies.
//! These are drawn once, and laid out so that the CPU can walk a series for several resamples at once.

use std::cell::RefCell;
use std::rc::Rc;

use super::shortcut::{LONGEST_DRAWN, Shortcut};
use super::{Medians, Middle, Point, Times, repeat, tally_draws};
use crate::base::random::Random;

/// How many resamples are walked side by side.
const LANES: usize = 16;
/// Bounds the memory of the tallies, which take a byte for each draw.
const MOST_DRAWS_AT_ONCE: usize = 1 << 27;
/// The walk asks after so many values whether every lane has passed its middle.
const STRIDE: usize = 8;

/// For each round, how often each of `LANES` resamples drew it.
type Bundle = Vec<[Times; LANES]>;

/// `count` resamples of whole rounds. Neither side may be empty.
pub fn draw_rounds(
    arm: &[Point],
    baseline: &[Point],
    count: u32,
    random: &mut Random,
) -> Vec<Medians> {
    let mut rounds: Vec<_> = arm.iter().chain(baseline).map(|p| p.round).collect();
    rounds.sort_unstable();
    rounds.dedup();
    let arm = ByRound::new(arm, &rounds);
    let baseline = ByRound::new(baseline, &rounds);
    let count = count as usize;
    let mut draws = Vec::with_capacity(count);
    // Where samples failed, a draw can miss all of an arm's rounds. It is made again.
    let medians = |of_arm: Option<Middle>, of_baseline: Option<Middle>| {
        let arm = of_arm?.median(&arm.values);
        Some(Medians { arm, baseline: of_baseline?.median(&baseline.values) })
    };
    if rounds.len() > LONGEST_DRAWN {
        let mut shortcut = Shortcut::new(rounds.len(), [&arm.places, &baseline.places]);
        while draws.len() < count {
            let [of_arm, of_baseline] = shortcut.resample(random);
            draws.extend(medians(of_arm, of_baseline));
        }
    }
    while draws.len() < count {
        let wanted = (count - draws.len()).min(MOST_DRAWS_AT_ONCE / rounds.len());
        let request = Request { random: random.clone(), count: wanted, rounds: rounds.len() };
        random.skip(wanted * rounds.len());
        for (bundle, first) in request.bundles().iter().zip((0..).step_by(LANES)) {
            let pairs = arm.middles(bundle).into_iter().zip(baseline.middles(bundle));
            draws.extend(pairs.take(wanted - first).filter_map(|(a, b)| medians(a, b)));
        }
    }
    draws
}

/// All that decides the tallies.
#[derive(PartialEq)]
struct Request {
    random: Random,
    count: usize,
    rounds: usize,
}

impl Request {
    fn bundles(self) -> Rc<[Bundle]> {
        thread_local! {
            static LAST: RefCell<Option<(Request, Rc<[Bundle]>)>> = const { RefCell::new(None) };
        }
        let known = LAST.take().filter(|(request, _)| *request == self);
        let bundles = known.map_or_else(|| self.draw(), |(_, bundles)| bundles);
        LAST.set(Some((self, Rc::clone(&bundles))));
        bundles
    }

    /// The last bundle is filled up with resamples that nobody uses.
    fn draw(&self) -> Rc<[Bundle]> {
        let bundle = |room: &mut [Times], random: &mut Random| {
            let tally = &mut room[..self.rounds];
            let mut bundle = vec![[0; LANES]; self.rounds];
            for lane in 0..LANES {
                tally_draws(tally, random);
                bundle.iter_mut().zip(&*tally).for_each(|(row, times)| row[lane] = *times);
            }
            bundle
        };
        let bundles = self.count.div_ceil(LANES);
        repeat(bundles, self.rounds * LANES, &mut self.random.clone(), bundle).into()
    }
}

/// Sorted values, and for each its round's place among all rounds.
struct ByRound {
    values: Vec<f64>,
    places: Vec<usize>,
    /// Set if every round has exactly one value, so that a draw gives as many values as there are.
    total: Option<u32>,
}

impl ByRound {
    fn new(points: &[Point], rounds: &[Option<u32>]) -> Self {
        let mut placed = Vec::with_capacity(points.len());
        let mut sizes = vec![0_usize; rounds.len()];
        for point in points {
            let place = rounds.partition_point(|round| *round < point.round);
            placed.push((point.value, place));
            sizes[place] += 1;
        }
        placed.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (values, places) = placed.into_iter().unzip();
        let is_complete = sizes.iter().all(|size| *size == 1);
        Self { values, places, total: u32::try_from(rounds.len()).ok().filter(|_| is_complete) }
    }

    fn totals(&self, bundle: &Bundle) -> [u32; LANES] {
        if let Some(total) = self.total {
            return [total; LANES];
        }
        let mut totals = [0; LANES];
        for place in &self.places {
            let times = &bundle[*place];
            for lane in 0..LANES {
                totals[lane] += u32::from(times[lane]);
            }
        }
        totals
    }

    /// A rank's place is the number of values up to which no more than that rank have been seen.
    /// Counting those needs no branch. `None` for a resample that has no value.
    fn middles(&self, bundle: &Bundle) -> [Option<Middle>; LANES] {
        let totals = self.totals(bundle);
        let low_ranks = totals.map(|total| total.saturating_sub(1) / 2);
        let high_ranks = totals.map(|total| total / 2);
        let mut seen = [0_u32; LANES];
        let mut low = [0_u32; LANES];
        let mut high = [0_u32; LANES];
        for stride in self.places.chunks(STRIDE) {
            for place in stride {
                let times = &bundle[*place];
                for lane in 0..LANES {
                    seen[lane] += u32::from(times[lane]);
                    low[lane] += u32::from(seen[lane] <= low_ranks[lane]);
                    high[lane] += u32::from(seen[lane] <= high_ranks[lane]);
                }
            }
            if (0..LANES).all(|lane| seen[lane] > high_ranks[lane]) {
                break;
            }
        }
        std::array::from_fn(|lane| {
            let middle = Middle { low: low[lane] as usize, high: high[lane] as usize };
            (totals[lane] > 0).then_some(middle)
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::base::order::median;

    /// As the manual words it.
    fn plainly(
        arm: &[Point],
        baseline: &[Point],
        count: usize,
        random: &mut Random,
    ) -> Vec<Medians> {
        let mut rounds: Vec<_> = arm.iter().chain(baseline).map(|point| point.round).collect();
        rounds.sort_unstable();
        rounds.dedup();
        let mut draws = Vec::new();
        while draws.len() < count {
            let drawn: Vec<_> = rounds.iter().map(|_| rounds[random.below(rounds.len())]).collect();
            let middle = |points: &[Point]| {
                let of = |round| points.iter().filter(move |point| point.round == round);
                median(drawn.iter().copied().flat_map(of).map(|point| point.value))
            };
            let medians = middle(arm).zip(middle(baseline));
            draws.extend(medians.map(|(arm, baseline)| Medians { arm, baseline }));
        }
        draws
    }

    fn points() -> impl Strategy<Value = Vec<Point>> {
        let point = |(round, value)| Point { round: Some(round), value };
        prop::collection::vec((0..12_u32, 0.0..9.0).prop_map(point), 1..30)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(17), ..ProptestConfig::default() })]

        #[test]
        fn the_draws_and_the_rest_of_the_stream_are_those_of_the_plain_way(
            arm in points(), baseline in points(), count in 1..40_u32,
        ) {
            let [mut ours, mut plain] = [3, 3].map(Random::new);
            let expected = plainly(&arm, &baseline, count as usize, &mut plain);
            prop_assert_eq!(draw_rounds(&arm, &baseline, count, &mut ours), expected);
            prop_assert_eq!(ours.below(1 << 30), plain.below(1 << 30));
        }
    }
}
