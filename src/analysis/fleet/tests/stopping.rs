//! When a run repeats a session or stops, and whether its interval then holds.

#[path = "../../../../tests/support/simulated_folders.rs"]
mod simulated_folders;

use self::simulated_folders::Spread;
use super::*;

#[test]
fn a_run_stops_when_it_is_precise_and_never_before_twenty_sessions() {
    let folder = Folder { arms: &["runc", "runsc", "control"], factor: 1.2, ..Folder::of(500, 30) };
    let mut run = folder.run();
    let mut rule = StoppingRule::default();
    for session in std::mem::take(&mut run.sessions) {
        run.sessions.push(session);
        assert_eq!(rule.is_met(&run), run.sessions.len() >= 20);
    }
    // At 6x, one long session at 1x would change more than a tenth.
    assert!(!StoppingRule::default().is_met(&Folder { factor: 6.0, ..Folder::of(500, 20) }.run()));
}

#[test]
fn a_session_is_repeated_if_an_arm_lost_it() {
    let run = mishaps();
    let wanted = session_runs(&run).filter(|(_, own)| wants_repeat(own));
    assert_eq!(wanted.map(|(session, _)| session.place).collect_vec(), [0, 1, 2, 3]);
}

#[test]
fn the_interval_holds_the_ratio_of_simulated_folders_wherever_the_run_stops() {
    const FOLDERS: usize = 150;
    for spread in Spread::ALL {
        let rules = synthetic::statistics();
        let runs = (0..FOLDERS).map(|seed| simulated_folders::run(spread, 100, None, seed, &rules));
        let held = runs.filter(|run| run.held).count();
        assert!(held * 100 >= FOLDERS * 94, "{spread:?}: {held} of {FOLDERS}");
    }
}
