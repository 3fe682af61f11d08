//! The plots of a run: not built yet.

use crate::analysis::Analysis;
use crate::protocol::Workload;
use crate::report::Block;
use crate::store::Run;

/// Under the summary: the forest plot.
pub(super) fn overview(_run: &Run, _analysis: &Analysis) -> Vec<Block> {
    Vec::new()
}

/// Under a workload's tables: samples as points and in time order, phases, memory by process.
pub(super) fn workload(_run: &Run, _analysis: &Analysis, _workload: &Workload) -> Vec<Block> {
    Vec::new()
}
