//! Stopping a step before it fills the engine's disk.

use std::cell::Cell;

use anyhow::{Result, bail};
use bytesize::ByteSize;

use crate::engine::EngineFacts;
use crate::protocol::Limits;
use crate::store::{Failure, FailureKind};

pub(super) struct DiskWatch<'a> {
    engine: &'a EngineFacts,
    allowed: u64,
    reserve: ByteSize,
    free_at_first: Cell<Option<u64>>,
}

impl<'a> DiskWatch<'a> {
    /// The disk cannot tell who wrote, so containers that run at once pool their limits.
    pub fn new(engine: &'a EngineFacts, limits: &Limits, containers: u32) -> Self {
        let allowed = limits.disk.0.saturating_mul(containers.into());
        Self { engine, allowed, reserve: limits.disk_reserve, free_at_first: Cell::new(None) }
    }

    /// The first call sets the level from which a loss is counted.
    pub fn check(&self, during: &str) -> Result<()> {
        self.engine.free_space().map_or(Ok(()), |free| self.judge(free.0, during))
    }

    fn judge(&self, free: u64, during: &str) -> Result<()> {
        let first = self.free_at_first.get().unwrap_or(free);
        self.free_at_first.set(Some(first));
        if first.saturating_sub(free) > self.allowed {
            let limit = ByteSize(self.allowed);
            let cause = format!("stopped in {during}: more than {limit} was written (limits.disk)");
            bail!(Failure::new(FailureKind::Disk, cause));
        }
        self.engine.check_reserve(ByteSize(free), self.reserve)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(first: u64, then: u64) -> Result<()> {
        let (engine, free_at_first) = (&EngineFacts::default(), Cell::new(None));
        let watch = DiskWatch { engine, allowed: 100, reserve: ByteSize(50), free_at_first };
        watch.judge(first, "the start")?;
        watch.judge(then, "step a")
    }

    #[test]
    fn writing_more_than_the_limit_is_the_arms_fault() {
        assert!(after(1000, 900).is_ok());
        assert!(after(1000, 2000).is_ok());
        for left in [899, 10] {
            let failure: Failure = after(1000, left).unwrap_err().downcast().unwrap();
            assert_eq!(failure.kind, FailureKind::Disk);
        }
    }

    #[test]
    fn falling_below_the_reserve_within_the_limit_is_the_hosts_fault() {
        let error = after(60, 49).unwrap_err();
        assert!(!error.is::<Failure>());
        assert!(error.to_string().contains("limits.disk_reserve"));
    }
}
