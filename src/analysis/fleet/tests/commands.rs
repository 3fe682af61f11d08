//! What `capacity` and `compare` make of a folder's run.

use super::*;
use crate::analysis::capacity::capacity;
use crate::analysis::capacity::tests::NODE;
use crate::analysis::change::{Change, Gate, Loss, changes};

#[test]
fn capacity_mixes_the_sessions_and_gives_no_count_to_an_arm_that_lost_one() {
    let sized = |run: &Run| capacity(run, &analyse(run), NODE, None, &[]);
    let plan = sized(&with_missing(Folder::of(40, 24).run(), 2)).unwrap();
    assert_eq!((plan.traces.len(), &*plan.traces[0].trace), (22, "task-2"));
    assert!(plan.warnings[0].contains("16 were not drawn, and 2 could not"), "{:?}", plan.warnings);
    assert_eq!(plan.runtimes[1].safe.sessions_per_node, Some(6));

    let plan = sized(&mishaps()).unwrap();
    assert_eq!(plan.runtimes[0].safe.sessions_per_node, Some(6));
    assert_eq!(plan.runtimes[1].safe.sessions_per_node, None);
    assert!(plan.runtimes[1].missing[0].reason.contains("task-0"));
    assert!(sized(&with_missing(Folder::of(3, 3).run(), 3)).is_err());
}

fn change_of_time(old: &Run, new: &Run) -> Change {
    changes(old, new, None, |subject| subject.metric == Metric::HostTime).remove(0)
}

#[test]
fn a_change_is_of_the_sessions_that_both_runs_have() {
    let old = Folder::of(60, 44).run();
    let same = change_of_time(&old, &Folder::of(60, 24).run());
    assert_eq!((same.ratio, same.verdict), (Some(1.0), Verdict::Comparable));
    assert!(!Gate::Inconclusive.trips_on(&same));

    let slower = change_of_time(&old, &Folder { factor: 3.0, ..Folder::of(60, 24) }.run());
    assert_eq!(slower.verdict, Verdict::Slower);
    assert_eq!(change_of_time(&old, &mishaps()).lost, Some(Loss::Failing));
}

#[test]
fn runs_of_other_sessions_have_no_change() {
    let old = Folder::of(24, 24).run();
    let mut renamed = old.clone();
    for session in &mut renamed.manifest.fleet.as_mut().unwrap().sessions[6..] {
        session.name += "-other";
    }
    let mut rewritten = old.clone();
    for session in &mut rewritten.sessions {
        session.trace.as_mut().unwrap().cwd = Some("/elsewhere".into());
    }
    for new in [renamed, rewritten] {
        let change = change_of_time(&old, &new);
        assert_eq!((change.ratio, change.verdict), (None, Verdict::Inconclusive));
        assert!(Gate::Slower.trips_on(&change));
    }
}
