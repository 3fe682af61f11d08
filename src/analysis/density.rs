//! The density workload: not built yet.

use super::Comparison;
use crate::protocol::Workload;
use crate::store::Run;

/// An entry of `density` in JSON.
#[derive(Clone, Debug, Default, serde::Serialize)]
pub struct Findings {
    pub workload: String,
}

pub(super) fn analyse(_run: &Run, workload: &Workload) -> (Vec<Comparison>, Findings) {
    (Vec::new(), Findings { workload: workload.name.clone() })
}
