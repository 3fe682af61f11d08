//! Sessions that an arm loses, and the limits that it needs.

use super::*;

#[test]
fn lost_sessions_are_counted_beside_the_ratio_and_only_a_repeat_confirms_them() {
    let arm = runsc(&mishaps());
    assert_eq!(arm.broken, ["task-0", "task-3"]);
    assert_eq!(arm.timed_out, ["task-1"]);
    assert_eq!(arm.unconfirmed, ["task-2"]);
    assert_eq!((arm.replayed, arm.compared, arm.verdict), (44, 40, Verdict::Slower));
    assert_eq!(effect_of(&arm, DoubtKind::LostWork), Some(Effect::FlattersArm));
    assert!(arm.losses[3].reason.contains("task-3#2"));
}

#[test]
fn a_limit_is_needed_only_if_every_session_that_reached_it_then_finished() {
    let mut run = mishaps();
    let arm = runsc(&run);
    assert_eq!((arm.timeout_needed, arm.timeout_limit.most_used), (Some(120.0), Some(75.0)));
    assert_eq!((arm.memory_needed, arm.memory_limit.others_at_most), (None, None));

    run.sessions[1].retries.clear();
    let retry = &mut run.sessions[3].retries[0];
    retry.finished = true;
    retry.sample.reading.outcome = Outcome::Ok;
    let arm = runsc(&run);
    assert_eq!((arm.timeout_needed, arm.timeout_limit.reached), (None, 1));
    assert_eq!(arm.memory_needed, Some(8192.0 * MIB));
}

#[test]
fn an_arm_that_loses_a_session_is_never_faster_and_one_that_loses_all_has_no_ratio() {
    let mut folder = Folder { factor: 0.7, ..Folder::of(24, 24) };
    assert_eq!(runsc(&folder.run()).verdict, Verdict::Faster);
    folder.change = |arm, place, _, step, result| {
        if (arm, place, step) == ("runsc", 0, 2) {
            fail(result, 1, "");
        }
    };
    assert_eq!(runsc(&folder.run()).verdict, Verdict::Inconclusive);

    folder.change = |arm, _, _, step, result| {
        if (arm, step) == ("runsc", 2) {
            fail(result, 1, "");
        }
    };
    let arm = runsc(&folder.run());
    assert_eq!((arm.ratio, arm.compared, arm.losses.len()), (None, 0, 24));
    assert_eq!(arm.timeout_limit.others_at_most, None);
    assert!(StoppingRule::default().is_met(&folder.run()));
}

#[test]
fn tests_that_skip_themselves_break_the_session() {
    let mut folder = Folder::of(24, 24);
    folder.change = |arm, place, _, step, result| {
        if (place, step) != (0, 2) {
            return;
        }
        result.output = if arm == "runsc" { "40 skipped" } else { "40 passed" }.into();
        result.output_bytes = Some(result.output.len() as u64);
        if arm == "runsc" {
            result.guest_seconds = 0.1;
            result.host_seconds = 0.1;
            result.cpu_seconds = Some(0.1);
        }
    };
    let arm = runsc(&folder.run());
    assert_eq!((arm.broken, arm.compared), (vec!["task-0".to_owned()], 23));
}

#[test]
fn what_one_arm_breaks_stays_in_the_total_of_another() {
    let mut folder = Folder { arms: &["runc", "runsc", "kata-qemu"], ..Folder::of(24, 24) };
    let undisturbed = runsc(&folder.run());
    folder.change = |arm, _, _, step, result| {
        if (arm, step) == ("kata-qemu", 2) {
            fail(result, 1, "");
        }
    };
    let arm = runsc(&folder.run());
    assert_eq!((arm.ratio, arm.compared), (undisturbed.ratio, 24));
}

#[test]
fn a_flaky_step_of_the_baseline_takes_the_verdict_only_if_it_could_change_it() {
    let mut folder = Folder::of(5, 5);
    folder.change = |arm, place, round, step, result| {
        if (arm, place, round, step) == ("runc", 0, 2, 1) {
            fail(result, 1, "");
        }
    };
    let arm = runsc(&folder.run());
    assert_eq!((arm.verdict, arm.compared), (Verdict::Slower, 5));
    assert_eq!(arm.comparisons[2].n, 4);

    folder.change = |arm, place, round, step, result| {
        if place < 2 && (arm, round, step) == ("runc", 2, 2) {
            fail(result, 1, "");
        }
    };
    folder.factor = 1.3;
    let arm = runsc(&folder.run());
    assert_eq!((arm.verdict, arm.compared), (Verdict::Inconclusive, 3));
    assert!(arm.standing.lost().baseline);
}
