//! The runner's cost per step against a bare fork and exec of the same shell.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::{Subject, interleave, print_ratio, steps_workload};

const SHELLS: u32 = 200;

/// Compiles `fork_loop.rs` into `root`, and gives the two workloads.
pub fn workloads(root: &Path) -> Result<String> {
    fs_err::create_dir(root.join("bare"))?;
    let built = Command::new("rustc")
        .args(["--edition=2024", "-O", "-Ctarget-feature=+crt-static", "-o"])
        .arg(root.join("bare/fork_loop"))
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/benches/overhead/fork_loop.rs"))
        .status()?;
    ensure!(built.success(), "cannot compile the bare loop");
    let bare = steps_workload("bare", &format!("./fork_loop {SHELLS}"), 1);
    Ok(steps_workload("steps", "true", SHELLS) + &bare + "files = 'bare'\n")
}

/// On the host's clock, which unlike the guest's also sees what the runner does between steps.
pub fn compare(subject: &Subject, pairs: u32) -> Result<()> {
    let per_shell = |workload| {
        let seconds: f64 = subject.take(workload)?.steps.iter().map(|step| step.host_seconds).sum();
        Ok(seconds / f64::from(SHELLS))
    };
    let taken = interleave(pairs, || per_shell("steps"), || per_shell("bare"))?;
    print_ratio(&format!("{}: a step / a bare fork and exec", subject.arm.name), taken, 0.0..=1.1)
}
