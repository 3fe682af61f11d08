//! The disk under the engine's data.

use anyhow::{Result, ensure};
use bytesize::ByteSize;

use super::EngineFacts;

impl EngineFacts {
    /// One system call, whatever was written: a walk of a container's files would be timed.
    pub fn free_space(&self) -> Result<ByteSize, String> {
        if !self.local {
            return Err("the engine's disk is on another host".into());
        }
        let disk = rustix::fs::statvfs(&self.data_root)
            .map_err(|error| format!("cannot read the free space of the engine's disk: {error}"))?;
        Ok(ByteSize(disk.f_bavail.saturating_mul(disk.f_frsize)))
    }

    /// A fault of the host if less than `reserve` is free. A disk that cannot be seen passes.
    pub fn check_disk(&self, reserve: ByteSize) -> Result<()> {
        self.free_space().map_or(Ok(()), |free| self.check_reserve(free, reserve))
    }

    pub fn check_reserve(&self, free: ByteSize, reserve: ByteSize) -> Result<()> {
        ensure!(
            free >= reserve,
            "the disk under {} is full: it has {free} free, and limits.disk_reserve is {reserve}; free some space",
            self.data_root.display()
        );
        Ok(())
    }
}
