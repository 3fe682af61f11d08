//! The quick screening of sessions. Under `s` each `sleep` takes 8 times as long as it says.

use super::*;

const ON_ROOTFS: &str = "kind = 'replay'\ntraces = ['trace.json']\ncompare = 'each'\n\
                         storage = ['rootfs']\nways = ['one-container']";

fn session(workload: &str, commands: &[&str]) -> Study {
    let steps = commands.iter().map(|it| serde_json::json!({"kind": "command", "command": it}));
    let trace = serde_json::json!({"format": 1, "steps": steps.collect_vec()});
    Study::of(&[HEAD, workload].concat(), &trace.to_string())
}

fn tuning(run: &Run) -> &Tuning {
    run.manifest.tuning.as_ref().unwrap()
}

/// 160 s under `s`, of which the third step has 16.
fn long_session() -> Study {
    let mut commands = vec!["sleep 1; ls", "touch a", "sleep 2; make"];
    commands.extend(["sleep 1; ls"; 17]);
    session(ON_ROOTFS, &commands)
}

fn quickly(case: &Study, backend: FakeBackend) -> Run {
    case.carry_out(case.search(10 * HOUR, Some(5)).unwrap(), backend).unwrap().0
}

#[test]
fn a_session_is_screened_on_its_costliest_steps_and_confirmed_on_all() {
    let case = long_session();
    let mut search = case.search(10 * HOUR, Some(5)).unwrap();
    for with_w in [0, 4] {
        search.entrants[with_w].needs_volume = true;
    }
    let (run, _) = case.carry_out(search, backend(&[])).unwrap();
    assert_eq!(statuses(&run), [Unavailable, Chosen, Dropped, Dropped, Unavailable]);
    assert_eq!(
        candidates(&run)[0].reason.as_deref(),
        Some("it is for volumes, and this work has none")
    );
    assert_eq!(tuning(&run).excerpt().unwrap(), "3 of the 20 steps");
    assert!(tuning(&run).screening_seconds < 3.0 * 170.0, "{}", tuning(&run).screening_seconds);
    let rough = candidates(&run)[2].screening_ratio.unwrap();
    assert!((rough - 5.0 / 8.0).abs() < 0.01, "{rough}");
    assert!(run.samples.iter().all(|sample| sample.reading.steps.len() == 20));
    assert_eq!((run.samples.len(), confirmed(&run).outcome), (15, Outcome::Gain));
}

#[test]
fn a_thorough_screening_runs_every_step() {
    let case = long_session();
    let mut search = case.search(10 * HOUR, Some(5)).unwrap();
    search.be_thorough();
    let (run, _) = case.carry_out(search, backend(&[])).unwrap();
    assert_eq!((tuning(&run).excerpt(), statuses(&run)[1]), (None, Chosen));
}

#[test]
fn a_winner_that_fails_on_all_steps_gives_way_to_the_best_without_its_setting() {
    let usual = quickly(&long_session(), backend(&[]));
    let tries = candidates(&usual)[1].rounds;
    let run = quickly(&long_session(), backend(&[("s.x", tries + 1, Mishap::OutOfMemory)]));
    assert_eq!((statuses(&run)[1], candidates(&run)[1].rounds), (Failed, tries));
    assert_eq!(statuses(&run)[4], Dropped);
    assert_eq!((statuses(&run)[2], confirmed(&run).outcome), (Chosen, Outcome::Gain));
}

#[test]
fn a_session_of_20_seconds_has_its_choice_checked_on_all_steps_within_100() {
    let slowdown = [("s", 4), ("s.w", 4), ("s.x", 2), ("s.w.x", 3), ("s.y", 3), ("s.z", 4)];
    let slowdown = slowdown.map(|(arm, factor)| (arm.into(), factor)).into();
    // With the start and the copy of its files, a pass under `s` takes 20 s.
    let case = session(ON_ROOTFS, &["sleep 1; make"; 3]);
    let run = quickly(&case, FakeBackend { slowdown, ..backend(&[]) });
    assert!(tuning(&run).excerpt().is_some());
    assert_eq!(statuses(&run)[1], Chosen);
    assert!(tuning(&run).screening_seconds + 20.0 < 100.0, "{}", tuning(&run).screening_seconds);
}

#[test]
fn a_changed_result_names_the_step_as_the_whole_session_does() {
    let mut commands = vec!["ls"; 5];
    commands.extend(["sleep 2; make"; 10]);
    let exit_codes = [("s.x".into(), 7)].into();
    let run = quickly(&session(ON_ROOTFS, &commands), FakeBackend { exit_codes, ..backend(&[]) });
    let reason = candidates(&run)[1].reason.clone().unwrap();
    assert!(tuning(&run).excerpt().is_some());
    assert!(reason.contains("step trace#6 exited with 7"), "{reason}");
}

#[test]
fn where_one_step_is_all_the_work_the_time_goes_to_the_settings_that_its_causes_point_to() {
    let run = quickly(&session(REPLAY, &["sleep 9; make"]), backend(&[]));
    assert_eq!(tuning(&run).excerpt(), None);
    assert_eq!(statuses(&run), [NotTried, Chosen, Dropped, NotTried, Dropped]);
}
