//! Simulated runs that stop early. `docs/method.md` quotes what the ignored test prints.

use std::path::Path;

use itertools::Itertools;

use super::*;

const LOOKS: [usize; 3] = [5, 7, 10];

#[derive(Clone, Copy, Debug)]
enum Noise<'a> {
    LogNormal(f64),
    /// And a host that gets 5% slower in every round, and half of that between a round's samples.
    Drifting(f64),
    Drawn(&'a [f64]),
}

impl Noise<'_> {
    /// The logarithms of the two samples of a round.
    fn pair(self, round: usize, random: &mut Random) -> [f64; 2] {
        match self {
            Self::LogNormal(size) => [0; 2].map(|_| size * normal(random)),
            Self::Drifting(size) => [round % 2, 1 - round % 2]
                .map(|place| 0.025 * (2 * round + place) as f64 + size * normal(random)),
            Self::Drawn(residuals) => [0; 2].map(|_| residuals[random.below(residuals.len())]),
        }
    }
}

/// The logarithm of each host time of a real study, less that of its series' median.
fn residuals(folder: &str) -> Vec<f64> {
    let run = Run::open(&Path::new(env!("CARGO_MANIFEST_DIR")).join(folder)).unwrap();
    let timed = run.samples.iter().filter(|sample| !sample.warmup).filter_map(|sample| {
        let series = (&sample.workload, &sample.arm, &sample.reading.labels);
        Some((series, sample.reading.value("host_time")?.ln()))
    });
    let mut residuals = Vec::new();
    for (_, logs) in timed.into_group_map().into_iter().sorted_by_key(|(series, _)| *series) {
        let centre = median(logs.iter().copied()).unwrap();
        residuals.extend(logs.iter().map(|log| log - centre));
    }
    residuals
}

fn paired(arm: &[f64], baseline: &[f64], looks: usize) -> Comparison {
    let [arm, baseline] = [arm, baseline].map(|values| Series::by_round("", values.to_vec()));
    let subject = subject("host_time", Unit::Seconds);
    Comparison::with_looks(&subject, &arm, &baseline, &RULES, Some(looks))
}

static RULES: std::sync::LazyLock<Statistics> = std::sync::LazyLock::new(synthetic::statistics);

#[derive(Debug, Default)]
struct Shares {
    different: f64,
    slower: f64,
    covered: f64,
    rounds: f64,
}

fn simulate(ratio: f64, noise: Noise, looks: &[usize], trials: u32) -> Shares {
    let mut random = Random::new(17);
    let mut shares = Shares::default();
    let part = 1.0 / f64::from(trials);
    for _ in 0..trials {
        let mut arm = Vec::new();
        let mut baseline = Vec::new();
        let mut last = None;
        for look in looks {
            for round in arm.len()..*look {
                let [own, other] = noise.pair(round, &mut random).map(f64::exp);
                arm.push(ratio * own);
                baseline.push(other);
            }
            if last.insert(paired(&arm, &baseline, looks.len())).verdict != Verdict::Inconclusive {
                break;
            }
        }
        let last = last.unwrap();
        let (low, high) = last.interval().unwrap();
        shares.different += part * f64::from(last.verdict.differs());
        shares.slower += part * f64::from(last.verdict == Verdict::Slower);
        shares.covered += part * f64::from((low..=high).contains(&ratio));
        shares.rounds += part * last.n as f64;
    }
    shares
}

fn assert_targets(looks: &[usize], trials: u32) {
    let studies = ["tests/fixtures/run/study-0.3", "tests/fixtures/run/study-0.2"].map(residuals);
    let sizes = [0.05, 0.1, 0.25];
    let noises = [sizes.map(Noise::LogNormal), sizes.map(Noise::Drifting)].concat();
    for noise in noises.into_iter().chain(studies.iter().map(|study| Noise::Drawn(study))) {
        let name = format!("{noise:?}").chars().take(16).collect::<String>();
        let [same, near, slower] = [1.0, 1.15, 1.5].map(|it| simulate(it, noise, looks, trials));
        let covered = same.covered.min(near.covered).min(slower.covered);
        println!(
            "{looks:?} {name}: different {:.4}, covered {covered:.4}, 1.5x slower {:.4} in {:.2}",
            same.different, slower.slower, slower.rounds
        );
        assert!(same.different < 0.005 && covered >= 0.94, "{name}: {same:?} {near:?} {slower:?}");
        if matches!(noise, Noise::LogNormal(0.1) | Noise::Drifting(0.1)) {
            assert!(slower.slower >= 0.99 && slower.rounds <= 7.0, "{name}: {slower:?}");
        }
    }
}

#[test]
fn runs_that_stop_early_meet_their_targets() {
    assert_targets(&LOOKS, 2000);
}

#[test]
#[ignore = "takes two minutes"]
fn runs_that_stop_early_meet_their_targets_in_many_trials() {
    assert_targets(&LOOKS, 20_000);
    assert_targets(&[5, 7, 10, 15, 20, 30], 20_000);
}

/// The expected values are SciPy's, for a confidence of 1 - 0.05 / 6.
#[test]
fn the_paired_interval_is_students_on_the_logarithms() {
    let found = paired(&[3.1, 2.9, 3.6, 2.7, 3.3], &[1.0, 1.1, 1.2, 0.8, 1.0], 3);
    let found = [found.ratio, found.ci_low, found.ci_high].map(Option::unwrap);
    for (found, expected) in found.into_iter().zip([3.0708259, 2.4855185, 3.7939656]) {
        assert!((found - expected).abs() < 1e-6, "{found} {expected}");
    }
}

#[test]
fn a_paired_verdict_needs_its_whole_interval_beyond_the_threshold() {
    let found = paired(&[1.12, 1.13, 1.09, 1.15, 1.11], &[1.0; 5], 3);
    assert!(found.ratio > Some(1.1) && found.ci_low > Some(1.0) && found.ci_low < Some(1.1));
    assert_eq!(found.verdict, Verdict::Inconclusive);
    assert!(found.rounds_needed > Some(5));
}

#[test]
fn a_round_that_one_side_lacks_is_no_pair() {
    let mut arm = Series::by_round("", [2.0; 6]);
    let mut baseline = Series::by_round("", [1.0; 6]);
    arm.points.remove(0);
    baseline.points.remove(1);
    let subject = subject("host_time", Unit::Seconds);
    let found = Comparison::with_looks(&subject, &arm, &baseline, &RULES, Some(1));
    assert_eq!((found.n, found.verdict, found.interval()), (5, Verdict::TooFewSamples, None));
}

#[test]
fn a_zero_gives_a_paired_difference() {
    let found = paired(&[0.0, 0.1, 0.1, 0.1, 0.2], &[1.0; 5], 3);
    assert_eq!((found.ratio, found.verdict), (None, Verdict::Faster));
    assert!((found.difference.unwrap() + 0.9).abs() < 1e-12);
}

#[test]
fn a_change_between_runs_that_stopped_early_is_of_medians_like_its_interval() {
    let [old, new] = [[2.0; 5], [2.0, 2.0, 2.0, 2.0, 20.0]].map(|times| {
        let mut run = synthetic::run(&["runc", "runsc"]);
        run.manifest.protocol.workloads[0].looks = Some(vec![5]);
        synthetic::add(&mut run, "startup", "runc", HOST_TIME, &[1.0; 5]);
        synthetic::add(&mut run, "startup", "runsc", HOST_TIME, &times);
        run
    });
    let found = change::changes(&old, &new, None, |_| true).remove(0);
    assert!(found.new.unwrap().ratio > Some(3.0));
    assert_eq!(found.ratio, Some(1.0));
}

#[test]
fn bare_samples_get_no_verdict_that_the_paired_method_did_not_give() {
    let baseline = [1.0; 5];
    let open = paired(&[1.05, 1.1, 1.15, 1.2, 1.25], &baseline, 3);
    assert_eq!((open.verdict, open.standing.is_clear()), (Verdict::Inconclusive, true));
    assert_eq!(open.standing_of_samples().limit(Verdict::Slower), Verdict::Inconclusive);
    assert!(paired(&[2.0, 2.1, 2.0, 2.1, 2.0], &baseline, 3).standing_of_samples().is_clear());
}
