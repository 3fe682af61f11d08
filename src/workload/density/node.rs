//! The whole host's counters.

use std::time::Instant;

use anyhow::Result;
use procfs::{Current, CurrentSI, KernelStats, LoadAverage};

#[derive(Clone, Copy, Debug)]
pub struct Tick {
    pub at: Instant,
    pub cpus: usize,
    /// In clock ticks since boot, over all CPUs. Stolen time is in `total` alone.
    pub user: u64,
    pub system: u64,
    pub total: u64,
    /// The kernel counts new threads too.
    pub forks: u64,
    pub switches: u64,
    pub load1: f64,
    /// Without the thread that reads it.
    pub runnable: u32,
    /// Processes and threads.
    pub tasks: u32,
    /// `MemAvailable`, with the free pages that it leaves out.
    pub available: u64,
}

impl Tick {
    pub fn now() -> Result<Self> {
        let (kernel, load) = (KernelStats::current()?, LoadAverage::current()?);
        let time = &kernel.total;
        let user = time.user + time.nice;
        let system = time.system + time.irq.unwrap_or(0) + time.softirq.unwrap_or(0);
        let unused = time.idle + time.iowait.unwrap_or(0) + time.steal.unwrap_or(0);
        Ok(Self {
            at: Instant::now(),
            cpus: kernel.cpu_time.len(),
            user,
            system,
            total: user + system + unused,
            forks: kernel.processes,
            switches: kernel.ctxt,
            load1: load.one.into(),
            runnable: load.cur.saturating_sub(1),
            tasks: load.max,
            available: crate::host::available_memory()?.total(),
        })
    }

    /// The share of all CPUs that went to `part` since `earlier`, if any time has passed.
    pub fn share_since(&self, earlier: &Self, part: fn(&Self) -> u64) -> Option<f64> {
        let total = self.total.checked_sub(earlier.total).filter(|total| *total > 0)?;
        Some(part(self).saturating_sub(part(earlier)) as f64 / total as f64)
    }

    pub fn busy(&self) -> u64 {
        self.user + self.system
    }
}

/// The most processes and threads that the kernel allows.
pub fn task_limit() -> Result<u32> {
    let pids = u32::try_from(procfs::sys::kernel::pid_max()?)?;
    Ok(pids.min(procfs::sys::kernel::threads_max()?))
}
