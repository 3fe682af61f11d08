//! How often tuning claims a gain, in seeded trials with much noise.

use std::sync::Mutex;

use super::*;
use crate::analysis::Analysis;
use crate::analysis::tuning::confirm;
use crate::base::random::Random;
use crate::store::{Event, EventKind};

/// How many of the trials claim a gain, when every start takes up to 2 s longer at random. They
/// take the samples that a run folder would hold, without writing one, and stop as a run does.
/// Without `rounds`, that is at the first look with a verdict.
fn claims(trials: u64, rounds: Option<u32>, slowdown: &[(&str, u32)]) -> usize {
    let case = study(STARTUP);
    let mut search = case.search(HOUR, rounds).unwrap();
    if rounds.is_none() {
        search.stop_when_decided().unwrap();
    }
    let Search { experiment, tuning, budget, entrants } = search;
    let slowdown = slowdown.iter().map(|&(arm, factor)| (arm.into(), factor)).collect();
    let noise = Some(Mutex::new(Random::new(0)));
    let backend = Arc::new(FakeBackend { slowdown, noise, ..FakeBackend::default() });
    let testbed = &probe(&backend, &experiment);
    let (draft, source) = start::draft(experiment, testbed, "id".into(), false, &Silent).unwrap();
    let root = &source.root;
    let mut claims = 0;
    for seed in 0..trials {
        *backend.noise.as_ref().unwrap().lock().unwrap() = Random::new(seed);
        backend.starts.lock().unwrap().clear();
        backend.specs.lock().unwrap().clear();
        let last = Vec::new();
        let sampler = Sampler { testbed, run: &draft, root, attempt: 1, observer: &Silent, last };
        let mut run =
            screen(sampler, Vec::new(), tuning.clone(), budget, entrants.clone()).unwrap();
        run.events.push(Event { time: run.manifest.started, kind: EventKind::Finished });
        let last = Vec::new();
        let sampler = Sampler { testbed, run: &run, root, attempt: 1, observer: &Silent, last };
        claims += usize::from(confirmation(sampler) == Outcome::Gain);
    }
    claims
}

fn confirmation(mut sampler: Sampler) -> Outcome {
    let run = sampler.run;
    let workload = &run.manifest.protocol.workloads[0];
    let mut blocks = run.manifest.blocks().into_iter().peekable();
    let mut analysis = Analysis::default();
    for look in workload.early_looks().chain([workload.rounds]) {
        while let Some(block) = blocks.next_if(|block| block.round <= look) {
            analysis.samples.extend(sampler.take(&block).unwrap());
        }
        let found = confirm(run, run.manifest.tuning.as_ref().unwrap(), &analysis);
        assert!(found.overall.is_some());
        if found.is_decided {
            return found.outcome;
        }
    }
    Outcome::Inconclusive
}

/// With the fewest rounds, and noise far above the threshold for a gain, which is the worst case.
#[test]
fn with_equal_candidates_a_gain_is_claimed_in_at_most_5_percent_of_1000_trials() {
    let claims = claims(1000, Some(5), &[]);
    println!("in 5 fixed rounds, {claims} of 1000 trials claim a gain");
    assert!(claims <= 50, "{claims}");
}

#[test]
fn with_equal_candidates_stopping_early_claims_a_gain_in_at_most_1_percent_of_1000_trials() {
    let claims = claims(1000, None, &[]);
    println!("with five looks, {claims} of 1000 trials claim a gain");
    assert!(claims <= 10, "{claims}");
}

#[test]
fn in_the_same_noise_a_real_gain_is_nearly_always_found() {
    let slowdown = ["s", "s.w", "s.x", "s.z", "s.w.x"].map(|arm| (arm, 2));
    for rounds in [Some(20), None] {
        let claims = claims(50, rounds, &slowdown);
        println!("with rounds of {rounds:?}, {claims} of 50 trials find the gain");
        assert!(claims >= 40, "{claims}");
    }
}
