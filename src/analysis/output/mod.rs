//! Reads what a command printed, for signs of the work that it did.
//!
//! Everything that judges work by output goes through here: `signs` and `test_count` read one text,
//! `against_log` sets a step beside the agent's, and `between_arms` beside the baseline's.

mod against_log;
mod between_arms;
mod signs;
mod stored;
mod test_count;

pub(super) use against_log::evidence;
pub(super) use between_arms::prints_otherwise;
pub use stored::store_evidence;

use crate::model::StepResult;
use crate::transcript::masked;

/// The end of a step's output, as a report may show it.
pub(super) fn shown(result: &StepResult) -> String {
    masked(result.output.trim_end())
}

/// The same, or `None` where the run did not keep it.
pub(super) fn shown_if_kept(result: &StepResult) -> Option<String> {
    kept(result).map(|_| shown(result))
}

/// Earlier releases kept the output of failed steps only.
fn kept(result: &StepResult) -> Option<&str> {
    let is_kept = result.output_bytes.is_some_and(|bytes| bytes == 0)
        || !result.output.is_empty()
        || (result.output_bytes.is_none() && result.ending().failed());
    is_kept.then_some(&result.output)
}

/// Whether the step printed more than was kept.
fn is_cut(result: &StepResult) -> bool {
    result.output_bytes.is_some_and(|bytes| bytes > result.output.len() as u64)
}
