//! The draws of the bootstrap of two medians. Each is pinned: `docs/method.md` gives the algorithm,
//! and a change to it changes published intervals.

mod rounds;
mod shortcut;

use std::cell::RefCell;
use std::rc::Rc;
use std::thread::available_parallelism;

pub use self::rounds::draw_rounds;
use self::shortcut::{LONGEST_DRAWN, Shortcut};
use crate::base::order::{between, percentile_interval, sorted};
use crate::base::parallel;
use crate::base::random::Random;

/// How often a place was drawn. A byte keeps a long tally in the CPU's cache, and the chance that
/// one place comes up 256 times is below 1 in 256 factorial.
type Times = u8;

/// Fewer draws than this are not worth a thread.
const DRAWS_PER_PART: usize = 1 << 24;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Point {
    /// Unknown in some data of other people's, which then cannot be resampled by round.
    pub round: Option<u32>,
    pub value: f64,
}

/// The medians of one resample.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Medians {
    pub arm: f64,
    pub baseline: f64,
}

impl Medians {
    /// Infinite where the baseline is not above zero.
    pub fn ratio(self) -> f64 {
        if self.baseline > 0.0 { self.arm / self.baseline } else { f64::INFINITY }
    }

    pub fn difference(self) -> f64 {
        self.arm - self.baseline
    }
}

/// The interval of what `of` makes of each resample. `None` unless both ends are finite.
pub fn interval_of(
    draws: &[Medians],
    of: fn(Medians) -> f64,
    confidence: f64,
) -> Option<(f64, f64)> {
    percentile_interval(draws.iter().copied().map(of).collect(), confidence)
}

/// `count` resamples of single points. Neither side may be empty.
pub fn draw_samples(
    arm: &[Point],
    baseline: &[Point],
    count: u32,
    random: &mut Random,
) -> Vec<Medians> {
    let [arm, baseline] = [arm, baseline].map(|points| sorted(points.iter().map(|it| it.value)));
    let request = Request { random: random.clone(), count, lengths: [arm.len(), baseline.len()] };
    random.skip(count as usize * (arm.len() + baseline.len()));
    let medians = |[of_arm, of_baseline]: &[Middle; 2]| Medians {
        arm: of_arm.median(&arm),
        baseline: of_baseline.median(&baseline),
    };
    request.middles().iter().map(medians).collect()
}

/// All that decides which places are the middle of each resample of single points.
#[derive(PartialEq)]
struct Request {
    random: Random,
    count: u32,
    /// Of the arm and of the baseline.
    lengths: [usize; 2],
}

/// For each resample, that of the arm and that of the baseline.
type Middles = Rc<[[Middle; 2]]>;

impl Request {
    /// Every comparison starts from the same seed, so those of the same lengths draw the same
    /// places. Most of a report's have the lengths of the one before.
    fn middles(self) -> Middles {
        thread_local! {
            static LAST: RefCell<Option<(Request, Middles)>> = const { RefCell::new(None) };
        }
        let known = LAST.take().filter(|(request, _)| *request == self);
        let middles = known.map_or_else(|| self.draw(), |(_, middles)| middles);
        LAST.set(Some((self, Rc::clone(&middles))));
        middles
    }

    fn draw(&self) -> Middles {
        let [arm, baseline] = self.lengths;
        if arm.max(baseline) > LONGEST_DRAWN {
            return self.draw_by_shortcut();
        }
        let draw = |tally: &mut [Times], random: &mut Random| {
            tally_draws(tally, random);
            Middle::of(tally.len(), |place| tally[place])
        };
        let resample = |tally: &mut [Times], random: &mut Random| {
            [draw(&mut tally[..arm], random), draw(&mut tally[arm..], random)]
        };
        repeat(self.count as usize, arm + baseline, &mut self.random.clone(), resample).into()
    }

    /// All of the arm's resamples come first. They take fewer draws than the stream has for them.
    fn draw_by_shortcut(&self) -> Middles {
        let mut random = self.random.clone();
        let [arm, baseline] = self.lengths.map(|length| {
            let mut shortcut = Shortcut::new(length, [&Vec::from_iter(0..length)]);
            let middles = (0..self.count).filter_map(|_| shortcut.resample(&mut random)[0]);
            middles.collect::<Vec<_>>()
        });
        arm.into_iter().zip(baseline).map(<[Middle; 2]>::from).collect()
    }
}

/// Calls `resample` so many times, with room for a tally. Each call must make `draws` draws. Long
/// work is shared among the CPUs, each of which skips to its place in the stream, so the results
/// are those of one thread.
fn repeat<T: Send>(
    count: usize,
    draws: usize,
    random: &mut Random,
    resample: impl Fn(&mut [Times], &mut Random) -> T + Sync,
) -> Vec<T> {
    let per_part = DRAWS_PER_PART.div_ceil(draws);
    let part = |first: usize| {
        let mut random = random.clone();
        random.skip(first * draws);
        let mut tally = vec![0; draws];
        let own = first..count.min(first + per_part);
        own.map(|_| resample(&mut tally, &mut random)).collect::<Vec<T>>()
    };
    let threads = if count > per_part { available_parallelism().map_or(1, usize::from) } else { 1 };
    let parts = parallel::map((0..count).step_by(per_part), threads, part);
    random.skip(count * draws);
    parts.into_iter().flatten().collect()
}

/// Draws as many places as there are, and counts how often each came up.
fn tally_draws(tally: &mut [Times], random: &mut Random) {
    // On some CPUs a draw stalls behind the count before it, so several are drawn and then counted.
    const AT_ONCE: usize = 4;
    let len = tally.len();
    tally.fill(0);
    for _ in 0..len / AT_ONCE {
        for place in [(); AT_ONCE].map(|()| random.below(len)) {
            tally[place] += 1;
        }
    }
    for _ in 0..len % AT_ONCE {
        tally[random.below(len)] += 1;
    }
}

/// The places of the two middle values among sorted ones. Of an odd number they are the same.
#[derive(Clone, Copy)]
struct Middle {
    low: usize,
    high: usize,
}

impl Middle {
    /// Each place is taken `times(place)` times, and `total` times in all. Walking the counts spares
    /// a sort for each resample.
    fn of(total: usize, times: impl Fn(usize) -> Times) -> Self {
        let mut place = 0;
        let mut seen = usize::from(times(0));
        let mut at_rank = |rank: usize| {
            while seen <= rank {
                place += 1;
                seen += usize::from(times(place));
            }
            place
        };
        Self { low: at_rank((total - 1) / 2), high: at_rank(total / 2) }
    }

    fn median(self, sorted: &[f64]) -> f64 {
        between(sorted[self.low], sorted[self.high], 0.5)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_that_skip_ahead_draw_what_one_thread_would() {
        // Each resample draws one index, and passes over the rest of its share of the stream.
        let draws = DRAWS_PER_PART / 2 - 1;
        let resample = |_: &mut [Times], random: &mut Random| {
            let first = random.below(1 << 30);
            random.skip(draws - 1);
            first
        };
        let mut alone = Random::new(5);
        let expected: Vec<_> = (0..10).map(|_| resample(&mut [], &mut alone)).collect();
        let mut shared = Random::new(5);
        assert_eq!(repeat(10, draws, &mut shared, resample), expected);
        assert_eq!(shared.below(1 << 30), alone.below(1 << 30));
    }

    #[test]
    fn skipping_is_the_same_as_drawing() {
        for draws in [0, 1, 31, 32, 33, 1000] {
            let [mut drawn, mut skipped] = [7, 7].map(Random::new);
            for _ in 0..2 {
                for _ in 0..draws {
                    drawn.below(2);
                }
                skipped.skip(draws);
                assert_eq!(drawn.below(1 << 30), skipped.below(1 << 30), "{draws}");
            }
        }
    }

    #[test]
    fn the_interval_of_a_very_long_series_is_pinned_too_and_as_wide_as_that_of_a_shorter_one() {
        let intervals = |length: u32| {
            let point = |n, value| Point { round: Some(n), value };
            let arm = Vec::from_iter((0..length).map(|n| point(n, f64::from(n))));
            let baseline = Vec::from_iter((0..length).map(|n| point(n, f64::from(n * 7 % 10_007))));
            [draw_samples, draw_rounds].map(|draw| {
                let draws = draw(&arm, &baseline, 400, &mut Random::new(17));
                interval_of(&draws, Medians::difference, 0.5).unwrap()
            })
        };
        let long = intervals(10_001);
        assert_eq!(long, [(-37.0, 46.0), (-51.0, 48.0)]);
        for ((low, high), (plain_low, plain_high)) in long.into_iter().zip(intervals(10_000)) {
            assert!(((high - low) / (plain_high - plain_low)).ln().abs() < 0.25);
        }
    }

    #[test]
    fn places_are_drawn_anew_for_another_seed_or_length() {
        let draw = |seed, length: u32| {
            let point = |n| Point { round: None, value: f64::from(n) };
            let points: Vec<_> = (0..length).map(point).collect();
            draw_samples(&points, &points, 50, &mut Random::new(seed))
        };
        let first = draw(1, 9);
        assert_eq!(draw(1, 9), first);
        assert_ne!(draw(2, 9), first);
        assert_ne!(draw(2, 19), draw(2, 9));
    }
}
