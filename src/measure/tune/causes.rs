//! A guess at where a session's added time goes, which decides what is tried first.
//!
//! `--explain` measures that, but takes longer than a whole screening. This reads it from the
//! warm-up's two samples and the commands' programs. No report shows it.

use std::collections::BTreeMap;

use super::excerpt::TimedStep;
use crate::base::order::median;
use crate::model::{Action, Cause, Trace};
use crate::transcript::does_work;

/// Starting a shell, as every command does.
const OF_A_START: [Cause; 1] = [Cause::Processes];
/// Such programs as `grep`, `find` and `git`, and edits.
const OF_FILE_WORK: [Cause; 2] = [Cause::FileMetadata, Cause::FileData];
/// Interpreters, compilers and tests.
const OF_OTHER_WORK: [Cause; 4] =
    [Cause::Processes, Cause::Memory, Cause::FileMetadata, Cause::OtherCalls];

/// Added seconds by cause.
#[derive(Debug, Default)]
pub(super) struct LikelyCauses(BTreeMap<Cause, f64>);

impl LikelyCauses {
    pub fn add(&mut self, trace: &Trace, timed: &[TimedStep]) {
        let steps = || trace.steps.iter().map(|step| &step.action).zip(timed);
        let inside = |step: &TimedStep| step.added - step.added_outside;
        let is_command = |action: &Action| matches!(action, Action::Command { .. });
        // Most looks at a file cost no more than their shell.
        let looks = steps().filter(|(action, _)| is_command(action) && !does_work(action));
        let of_a_shell = median(looks.map(|(_, step)| inside(step))).unwrap_or_default();
        for (action, step) in steps() {
            let shell = if is_command(action) { of_a_shell.min(inside(step)) } else { 0.0 };
            self.share(step.added_outside + shell, &OF_A_START);
            let causes: &[Cause] = if does_work(action) { &OF_OTHER_WORK } else { &OF_FILE_WORK };
            self.share(inside(step) - shell, causes);
        }
    }

    fn share(&mut self, seconds: f64, causes: &[Cause]) {
        for cause in causes {
            *self.0.entry(*cause).or_default() += seconds / causes.len() as f64;
        }
    }

    /// The added seconds that a candidate which helps with these causes could act on.
    pub fn behind(&self, causes: &[Cause]) -> f64 {
        let own = self.0.iter().filter(|(cause, _)| causes.contains(cause));
        own.fold(0.0, |sum, (_, seconds)| sum + seconds)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::TraceStep;
    use crate::transcript::Effect;

    fn files_and_processes(steps: &[(&str, f64)]) -> [f64; 2] {
        let mut trace = Trace::default();
        let mut timed = Vec::new();
        for &(command, added) in steps {
            trace.steps.push(TraceStep::new(Action::command(command)));
            let effect = Effect::None;
            timed.push(TimedStep { seconds: added, added, added_outside: 0.0, effect });
        }
        let mut causes = LikelyCauses::default();
        causes.add(&trace, &timed);
        [causes.behind(&OF_FILE_WORK), causes.behind(&OF_A_START)]
    }

    #[test]
    fn a_slow_search_points_to_files_and_what_every_command_pays_to_processes() {
        let searching = [("cat a", 0.25), ("ls", 0.25), ("grep -r a .", 4.25)];
        assert_eq!(files_and_processes(&searching), [4.0, 0.75]);
        let looking = [("cat a", 1.0), ("ls", 1.0), ("grep a b", 1.0)];
        assert_eq!(files_and_processes(&looking), [0.0, 3.0]);
    }
}
