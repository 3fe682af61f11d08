//! Whether a workload may stop at a look.

use super::{Analysis, Comparison};
use crate::protocol::Workload;

impl Analysis {
    /// Whether the deciding metric has a verdict in every variant, for every arm but the control.
    /// In a run of `bench tune`, whether the winner's gain has one.
    pub fn is_decided(&self, workload: &Workload) -> bool {
        if let Some(confirmation) = &self.tuning {
            return confirmation.is_decided;
        }
        let variants = self.leading_groups().filter(|it| it.subject.workload == workload.name);
        let deciding = self.deciding(workload);
        let mut variants = variants.peekable();
        variants.peek().is_some()
            && variants.all(|group| deciding.iter().any(|it| it.labels == group.subject.labels))
            && self.undecided(workload).is_empty()
    }

    /// The deciding comparisons that have no verdict.
    pub fn undecided(&self, workload: &Workload) -> Vec<&Comparison> {
        self.deciding(workload).into_iter().filter(|it| it.verdict.is_open()).collect()
    }

    fn deciding(&self, workload: &Workload) -> Vec<&Comparison> {
        let metric = workload.deciding_metric();
        let own = self.comparisons.iter().filter(|it| it.workload == workload.name && !it.control);
        own.filter(|it| metric.is_some_and(|metric| it.metric == metric)).collect()
    }
}
