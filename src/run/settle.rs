//! The untimed wait before a sample, so that it does not pay for the one before.

use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process};

use crate::engine::EngineFacts;
use crate::{host, interrupt};

#[derive(Default)]
pub(super) struct Settler {
    /// `sync` cannot be given a deadline, so it runs on a thread that may outlast the wait.
    sync: Option<JoinHandle<()>>,
}

impl Settler {
    /// Whether the processes of `containers` and all pending writes were gone within `limit`.
    pub(super) fn settle(&mut self, containers: &[String], limit: Duration) -> Result<bool> {
        let start = Instant::now();
        let wait_until = |done: &dyn Fn() -> bool| {
            while !done() {
                if start.elapsed() >= limit {
                    return Ok(false);
                }
                interrupt::sleep(Duration::from_millis(10))?;
            }
            anyhow::Ok(true)
        };
        let gone = wait_until(&|| containers.is_empty() || host::remaining(containers) == 0)?;
        self.sync.take_if(|sync| sync.is_finished());
        let sync = self.sync.get_or_insert_with(|| std::thread::spawn(rustix::fs::sync));
        Ok(wait_until(&|| sync.is_finished())? && gone)
    }
}

/// Kills what is left of containers of ours that Docker has removed. After a start that failed,
/// it can leave the shim, the gofer and the sandbox running for good.
pub(super) fn end_strays(engine: &EngineFacts, containers: &[String]) {
    if engine.local {
        for pid in host::remaining_pids(containers).into_iter().filter_map(Pid::from_raw) {
            // It may have ended since; and without root, the next wait reports it.
            let _ = kill_process(pid, Signal::KILL);
        }
    }
}

pub(super) fn drop_page_cache() -> Result<()> {
    fs_err::write("/proc/sys/vm/drop_caches", "3").context("cannot empty the page cache")
}
