//! How long the current workload will still take. Workloads differ a hundredfold, so the pace of
//! one says nothing of the next.

use std::collections::HashMap;
use std::time::Duration;

use crate::model::Labels;
use crate::plan::Block;

#[derive(Default)]
pub(super) struct Pace<'a> {
    spent: HashMap<(&'a str, &'a str, Labels), (Duration, u32)>,
}

impl<'a> Pace<'a> {
    pub(super) fn record(&mut self, block: &Block<'a>, took: Duration) {
        let (total, count) = self.spent.entry(block.series()).or_default();
        *total += took;
        *count += 1;
    }

    pub(super) fn time_left(
        &self,
        workload: &str,
        blocks: impl Iterator<Item = &'a Block<'a>>,
    ) -> Option<Duration> {
        let seen = self.spent.iter().filter(|((name, ..), _)| *name == workload);
        let (total, count) =
            seen.fold((Duration::ZERO, 0), |sum, (_, spent)| (sum.0 + spent.0, sum.1 + spent.1));
        let usual = total.checked_div(count)?;
        let expected = |block: &Block<'a>| {
            self.spent.get(&block.series()).map_or(usual, |(total, count)| *total / *count)
        };
        Some(blocks.filter(|block| block.workload.name == workload).map(expected).sum())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::Source;

    #[test]
    fn each_arm_is_expected_to_keep_its_own_pace() {
        let mut protocol = Source::shipped("quick").unwrap().protocol;
        (protocol.workloads[0].rounds, protocol.workloads[0].warmup_rounds) = (3, Some(0));
        let blocks = crate::plan::blocks(&protocol, &protocol.workloads, &["a", "b"]);
        let (name, mut pace) = (&protocol.workloads[0].name, Pace::default());
        assert_eq!(pace.time_left(name, blocks.iter()), None);
        pace.record(&blocks[0], Duration::from_secs(1));
        pace.record(&blocks[1], Duration::from_secs(10));
        assert_eq!(pace.time_left(name, blocks[2..].iter()), Some(Duration::from_secs(22)));
    }
}
