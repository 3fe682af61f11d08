//! A user's own traces: not built yet.

use crate::protocol::Workload;
use crate::store::{Run, Sample};

/// An entry of `replay` in JSON.
#[derive(Clone, Debug, Default, serde::Serialize)]
pub struct Findings {}

/// `samples` are copies of the workload's, without warm-up. They are compared as this leaves them.
pub(super) fn analyse(_run: &Run, _workload: &Workload, _samples: &mut [Sample]) -> Vec<Findings> {
    Vec::new()
}
