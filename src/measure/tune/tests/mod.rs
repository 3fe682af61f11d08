//! Tuning on the fake backend. Arm `a` is the baseline, and `s` the starting arm.

mod sessions;
mod simulation;

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::*;
use crate::analysis::analyse;
use crate::analysis::tuning::{Confirmation, Outcome};
use crate::backend::fake::{FakeBackend, Mishap};
use crate::base::interrupt::Interrupted;
use crate::measure::tests::Study;
use crate::measure::{Overrides, Silent, measure, resume};
use crate::model::Candidate;
use crate::protocol::{Catalogue, Installed, Selection};
use CandidateStatus::{ChangesResult, Chosen, Dropped, Failed, NotTried, Unavailable};

const HEAD: &str = r#"
    baseline = "a"
    arms = [{ name = "a", isolation = "namespaces" }, { name = "s", isolation = "gvisor" }]
    schedule = { warmup_rounds = 0, pause = "0s" }
    statistics = { resamples = 200 }
    images.any.reference = "any"

    [[workloads]]
    name = "work"
    image = "any"
    timeout = "100s"
"#;

const STARTUP: &str = "kind = 'startup'\ncommand = ['sleep', '1']";
const REPLAY: &str = "kind = 'replay'\ntraces = ['trace.json']\ncompare = 'each'\n\
                      storage = ['volume']\nways = ['one-container']";
const TRACE: &str = r#"{"format": 1, "steps": [{"kind": "command", "command": "sleep 1"}]}"#;
const SETTINGS: [&str; 4] = ["w", "x", "y", "z"];
const HOUR: u64 = 3600;

fn study(workload: &str) -> Study {
    Study::of(&[HEAD, workload].concat(), TRACE)
}

impl Study {
    /// The candidates are `s.w`, `s.x`, `s.y`, `s.z` and `s.w.x`.
    fn search(&self, seconds: u64, rounds: Option<u32>) -> Result<Search> {
        let experiment = Experiment::new(self.source()?, &Overrides::default())?;
        let settings = SETTINGS.map(|name| {
            let hints = match name {
                "w" => "helps = []",
                "y" => "helps = ['processes', 'memory']",
                "z" => "helps = ['network']",
                _ => "helps = ['processes']",
            };
            format!(
                "{{ name = '{name}', isolation = 'gvisor', args = ['-{name}'], gives_up = '.', {hints} }}"
            )
        });
        let file = format!("combinations = [['w', 'x']]\nsettings = [{}]", settings.join(", "));
        let defaults = SETTINGS.map(|name| (name.to_owned(), None)).into();
        let (start, installed) =
            (experiment.arm_to_tune(None)?, Installed { defaults, ..Installed::default() });
        let catalogue = Catalogue::default().with("test", &file)?;
        let proposals = catalogue.propose(&start, &installed, &Selection::default())?;
        Search::new(experiment, start, proposals, Duration::from_secs(seconds), rounds)
    }

    /// Gives the stored run, and how long it all took. Nothing may be left, however it ends.
    fn tune(&self, backend: FakeBackend, seconds: u64) -> Result<(Run, Duration)> {
        self.carry_out(self.search(seconds, None)?, backend)
    }

    fn carry_out(&self, search: Search, backend: FakeBackend) -> Result<(Run, Duration)> {
        let backend = Arc::new(backend);
        let testbed = probe(&backend, &search.experiment);
        let began = testbed.clock().now();
        let started = search.start(&testbed, "id".into(), &self.out(), false, &Silent);
        let ended = started.and_then(|(run, folder)| measure(&testbed, &run, &folder, 1, &Silent));
        assert_eq!(backend.alive.load(Ordering::Relaxed), 0);
        ended?;
        Ok((self.stored(), testbed.clock().since(began)))
    }

    fn resume_tuning(&self) -> Run {
        let run = self.stored();
        let protocol = &run.manifest.protocol;
        let testbed =
            Testbed::probe(Arc::new(backend(&[])), protocol, &protocol.arms, "id", &Silent)
                .unwrap();
        let (folder, attempt) = resume(&run, &self.out(), &testbed, &Silent).unwrap();
        measure(&testbed, &run, &folder, attempt, &Silent).unwrap();
        self.stored()
    }
}

fn probe(backend: &Arc<FakeBackend>, experiment: &Experiment) -> Testbed {
    Testbed::probe(backend.clone(), &experiment.protocol, &experiment.arms, "id", &Silent).unwrap()
}

/// `s.x` and `s.w.x` take half the time of `s`, `s.y` a little more, and `s.z` twice as long.
fn backend(mishaps: &[(&str, usize, Mishap)]) -> FakeBackend {
    let slowdown = [("s", 8), ("s.w", 8), ("s.x", 4), ("s.w.x", 4), ("s.y", 5), ("s.z", 16)];
    FakeBackend {
        slowdown: slowdown.map(|(arm, factor)| (arm.into(), factor)).into(),
        mishaps: mishaps
            .iter()
            .map(|&(arm, start, mishap)| ((arm.into(), start), mishap))
            .collect(),
        ..FakeBackend::default()
    }
}

fn candidates(run: &Run) -> &[Candidate] {
    &run.manifest.tuning.as_ref().unwrap().candidates
}

fn statuses(run: &Run) -> Vec<CandidateStatus> {
    candidates(run).iter().map(|candidate| candidate.status).collect()
}

fn confirmed(run: &Run) -> Confirmation {
    analyse(run).tuning.unwrap()
}

#[test]
fn losers_go_early_the_simpler_of_two_equals_wins_and_only_fresh_samples_are_stored() {
    let (run, _) = study(STARTUP).tune(backend(&[]), HOUR).unwrap();
    assert_eq!(statuses(&run), [Dropped, Chosen, Dropped, Dropped, Dropped]);
    assert_eq!(candidates(&run).iter().map(|it| it.rounds).collect_vec(), [2, 3, 2, 1, 3]);
    assert_eq!(candidates(&run)[1].screening_ratio, None);

    let taken = run.samples.iter().counts_by(|sample| sample.arm.as_str());
    assert_eq!(taken, [("a", 20), ("s", 20), ("s.x", 20)].into());
    let found = confirmed(&run);
    assert_eq!(found.outcome, Outcome::Gain);
    assert!((found.overall.unwrap().ratio.unwrap() - 5.23 / 10.43).abs() < 1e-9);
}

#[test]
fn a_round_that_the_budget_cannot_hold_whole_is_taken_by_the_best() {
    let (run, _) = study(STARTUP).tune(backend(&[]), 205).unwrap();
    assert_eq!(candidates(&run).iter().map(|it| it.rounds).collect_vec(), [1, 2, 1, 1, 2]);
}

#[test]
fn a_confirmation_stops_all_its_workloads_once_the_gain_is_decided_also_after_a_resume() {
    let second = format!("[[workloads]]\nname = 'more'\nimage = 'any'\n{STARTUP}");
    let case = study(&format!("{STARTUP}\n{second}"));
    let mut search = case.search(HOUR, None).unwrap();
    search.stop_when_decided().unwrap();
    // Its starts so far: a probe, three rounds of screening, and two and a half of the confirmation.
    let error = case.carry_out(search, backend(&[("s.x", 12, Mishap::Interrupt)])).unwrap_err();
    let run = case.stored();
    assert!(error.is::<Interrupted>());
    assert_eq!(["work", "more"].map(|workload| run.rounds_taken(workload) >= 2), [true; 2]);

    let run = case.resume_tuning();
    let found = confirmed(&run);
    assert_eq!([run.stopped_after("work"), run.stopped_after("more")], [Some(5); 2]);
    assert_eq!((found.outcome, run.samples.len()), (Outcome::Gain, 30));
    assert_eq!(found.overall.unwrap().method, crate::analysis::Method::Paired);
}

#[test]
fn a_protocols_looks_do_not_stop_the_confirmation() {
    let case = study(&format!("{STARTUP}\nlooks = [5, 7]"));
    assert_eq!(case.tune(backend(&[]), HOUR).unwrap().0.samples.len(), 60);
}

#[test]
fn a_budget_is_kept_or_refused_with_one_that_is_enough() {
    for seconds in [190, 240, 400] {
        let (run, took) = study(STARTUP).tune(backend(&[]), seconds).unwrap();
        assert!((seconds - 20..=seconds).contains(&took.as_secs()), "{took:?} of {seconds}");
        assert_eq!(confirmed(&run).outcome, Outcome::Gain);
    }
    for (seconds, advice) in [(60, "Give it about 4m,"), (1, "Give it at least")] {
        let case = study(STARTUP);
        let error = case.tune(backend(&[]), seconds).unwrap_err().to_string();
        assert!(error.contains(advice) && !case.out().exists(), "{error}");
    }
}

#[test]
fn candidates_that_a_slow_one_leaves_no_time_for_are_said_to_be_untried() {
    let mut backend = backend(&[]);
    backend.slowdown.insert("s.y".into(), 90);
    let (run, _) = study(STARTUP).tune(backend, 190).unwrap();
    assert_eq!(statuses(&run), [Dropped, Chosen, Dropped, NotTried, NotTried]);
}

#[test]
fn a_candidate_that_fails_is_out_however_fast_and_the_next_best_takes_its_place() {
    let mishaps = [
        ("s.x", 0, Mishap::Refused),
        ("s.w.x", 2, Mishap::OutOfMemory),
        ("s.y", 2, Mishap::Refused),
    ];
    let mut backend = backend(&mishaps);
    // So slow that it is dropped in the first round, before the others fail. It is still ahead of
    // `s.z`, but shares a setting with one that failed.
    backend.slowdown.insert("s.w".into(), 10);
    let (run, _) = study(STARTUP).tune(backend, HOUR).unwrap();
    assert_eq!(statuses(&run), [Dropped, Unavailable, Failed, Chosen, Failed]);
    assert_eq!((confirmed(&run).outcome, run.manifest.not_measured.len()), (Outcome::NoGain, 0));
}

#[test]
fn a_candidate_that_changes_a_steps_result_is_out() {
    let exit_codes = ["s.x", "s.w.x"].map(|arm| (arm.into(), 7)).into();
    let (run, _) = study(REPLAY).tune(FakeBackend { exit_codes, ..backend(&[]) }, HOUR).unwrap();
    assert_eq!(statuses(&run), [Dropped, ChangesResult, Chosen, Dropped, ChangesResult]);
    let reason = candidates(&run)[1].reason.clone().unwrap();
    assert!(reason.ends_with("step trace#1 exited with 7; under s it exited with 0"), "{reason}");
}

#[test]
fn with_every_candidate_out_the_run_measures_the_start_alone() {
    let mishaps = ["s.w", "s.x", "s.y", "s.z", "s.w.x"].map(|arm| (arm, 1, Mishap::Refused));
    let (run, _) = study(STARTUP).tune(backend(&mishaps), HOUR).unwrap();
    assert_eq!((statuses(&run), run.samples.len()), (vec![Failed; 5], 10));
    assert_eq!((confirmed(&run).outcome, confirmed(&run).overall), (Outcome::NoGain, None));
}

#[test]
fn a_start_that_does_not_work_ends_the_search_before_any_candidate_is_tried() {
    for (start, expected) in [(0, "s cannot be measured"), (1, "s does not do the work")] {
        let case = study(STARTUP);
        let error = case.tune(backend(&[("s", start, Mishap::Refused)]), HOUR).unwrap_err();
        assert!(error.to_string().starts_with(expected) && !case.out().exists(), "{error}");
    }
}

#[test]
fn a_workload_that_the_start_cannot_do_is_named() {
    let case = study("kind = 'pause'\nrounds = 5\ncommand = ['true']\ncpu_window = '1s'");
    let error = case.tune(backend(&[]), HOUR).unwrap_err().to_string();
    assert!(error.starts_with("s in work cannot be measured"), "{error}");
}

#[test]
fn an_interrupted_screening_leaves_nothing_and_an_interrupted_confirmation_resumes() {
    let case = study(STARTUP);
    let error = case.tune(backend(&[("s.x", 2, Mishap::Interrupt)]), HOUR).unwrap_err();
    assert!(error.is::<Interrupted>() && !case.out().exists());

    let error = case.tune(backend(&[("s.x", 15, Mishap::Interrupt)]), HOUR).unwrap_err();
    let run = case.stored();
    assert!(error.is::<Interrupted>() && run.samples.len() > 30);
    assert_eq!((confirmed(&run).outcome, confirmed(&run).overall), (Outcome::Unfinished, None));

    assert_eq!(confirmed(&case.resume_tuning()).outcome, Outcome::Gain);
}
