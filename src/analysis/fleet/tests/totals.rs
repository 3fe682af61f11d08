//! The ratios of a folder's totals, and their standing.

use super::*;

#[test]
fn a_long_session_weighs_more_than_a_short_one() {
    let figures = [(100.0, 100.0), (9.0, 1.0), (11.0, 1.0)];
    let figures = figures.map(|round| SessionFigure::of(&[round]).unwrap());
    assert_near(Totals::of(&figures).ratio(), 120.0 / 102.0);
    assert_eq!(SessionFigure::of(&[(0.0, 1.0)]), None);
}

#[test]
fn each_total_has_a_ratio_an_interval_and_a_verdict() {
    let run = Folder::of(40, 24).run();
    let arm = runsc(&run);
    assert_eq!((arm.sessions, arm.tried, arm.replayed, arm.compared), (40, 24, 24, 24));
    assert!(arm.whole_folder && arm.standing.is_clear());
    for comparison in &arm.comparisons {
        let (low, high) = comparison.interval().unwrap();
        assert!(1.8 < low && low < 2.0 && 2.0 < high && high < 2.2, "{low} to {high}");
        assert_eq!(comparison.verdict, Verdict::Slower);
    }
    assert_eq!((&*arm.worst[0].trace, &*arm.worst[0].steps[0].name), ("task-11", "pytest -q"));
    assert_eq!((arm.timeout_needed, arm.timeout_limit.reached), (None, 0));
    assert_near(arm.timeout_limit.others_at_most, 1.0 - 0.05_f64.powf(1.0 / 24.0));
    assert!(analyse(&run).comparisons.is_empty());
}

#[test]
fn a_whole_folder_keeps_the_noise_of_its_rounds() {
    let width = |run: &Run| {
        let arm = runsc(run);
        arm.ci_high.unwrap() - arm.ci_low.unwrap()
    };
    let mut run = Folder::of(12, 12).run();
    let with_repeats = width(&run);
    assert!(0.0 < with_repeats && with_repeats < 0.05, "{with_repeats}");
    // Without a second round, noise cannot be told from the spread between sessions.
    run.sessions.iter_mut().for_each(|session| session.samples.truncate(2));
    assert!(width(&run) > 0.15);
}

#[test]
fn a_few_sessions_have_a_verdict_only_if_they_are_the_whole_folder() {
    let few = runsc(&Folder::of(40, 3).run());
    assert_eq!((few.verdict, few.ci_low, few.whole_folder), (Verdict::TooFewSamples, None, false));
    assert_eq!(runsc(&Folder::of(3, 3).run()).verdict, Verdict::Slower);
    assert_eq!(runsc(&Folder::of(1, 1).run()).verdict, Verdict::TooFewSamples);
}

#[test]
fn sessions_that_are_missing_or_unfaithful_are_in_no_ratio_and_many_narrow_the_answer() {
    assert!(runsc(&with_missing(Folder::of(24, 24).run(), 2)).whole_folder);

    let mut folder = Folder::of(24, 24);
    folder.change = |_, place, _, step, result| {
        if place >= 22 && step == 2 {
            fail(result, 127, "bash: line 1: pytest: command not found\n");
        }
    };
    let fleet = analyse(&with_missing(folder.run(), 2)).fleet.unwrap();
    let kinds = fleet.not_replayed.iter().map(|session| session.kind).dedup_with_count();
    assert_eq!(kinds.collect_vec(), [(2, Hindrance::Image), (2, Hindrance::Unfaithful)]);
    let arm = &fleet.arms[0];
    assert_eq!((arm.replayed, arm.whole_folder, arm.verdict), (20, false, Verdict::Slower));
    assert!(!has_valid_sample(&analyse(&with_missing(folder.run(), 24))));
}

#[test]
fn a_busy_host_takes_a_small_verdict_and_leaves_a_large_one() {
    for (factor, verdict) in [(1.3, Verdict::Inconclusive), (4.0, Verdict::Slower)] {
        let mut run = Folder { factor, ..Folder::of(24, 24) }.run();
        for sample in run.sessions.iter_mut().flat_map(|session| &mut session.samples) {
            sample.host.busy_before = Some(0.9);
        }
        let arm = runsc(&run);
        assert!(arm.standing.has(DoubtKind::BusyHost));
        assert_eq!((arm.verdict, arm.comparisons[2].verdict), (verdict, Verdict::Slower));
    }
}
