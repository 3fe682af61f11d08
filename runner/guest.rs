//! What the runner can tell of the sandbox and the image that it is in.

use std::time::Duration;
use std::{fs, io, thread};

use crate::sys::{machine, process};
use crate::wire::{Event, Guest, Owner};
use crate::{events, job};

/// Long enough to be looked at, and finite in case `bench` is killed.
const PROBE_LIFE: Duration = Duration::from_secs(120);

/// Tells whom the image runs as, and which shell steps get if they ask for `wanted_shell`.
pub fn tell_owner(wanted_shell: Option<&str>) -> io::Result<()> {
    let owner = Owner {
        uid: process::user(),
        gid: process::group(),
        shell: job::shell_name(wanted_shell),
        has_wanted_shell: wanted_shell.and_then(job::locate_program).is_some(),
    };
    events::send_last(&Event::Owner(owner))
}

/// Tells what the guest sees, and stays so that the host can look at the sandbox.
pub fn probe() -> io::Result<()> {
    events::send(&Event::Guest(Guest {
        kernel: machine::kernel(),
        usable_cpus: machine::usable_cpus(),
        memory_bytes: total_memory(),
        interfaces: connected_interfaces(),
        has_seccomp: has_seccomp(),
    }))?;
    thread::sleep(PROBE_LIFE);
    Ok(())
}

/// In bytes.
pub fn total_memory() -> Option<u64> {
    let text = fs::read_to_string("/proc/meminfo").ok()?;
    let total = text.lines().find_map(|line| line.strip_prefix("MemTotal:"))?;
    let kibibytes: u64 = total.split_whitespace().next()?.parse().ok()?;
    Some(kibibytes * 1024)
}

/// Those with a route or an IPv6 address: some kernels put idle tunnels in every namespace.
fn connected_interfaces() -> Option<u32> {
    let devices = fs::read_to_string("/proc/net/dev").ok()?;
    let routes = fs::read_to_string("/proc/net/route").ok()?;
    let addresses = fs::read_to_string("/proc/net/if_inet6").unwrap_or_default();
    let in_use: Vec<&str> = routes.split_whitespace().chain(addresses.split_whitespace()).collect();
    let mut count = 0;
    for (name, _) in devices.lines().filter_map(|line| line.split_once(':')) {
        let name = name.trim();
        if name != "lo" && in_use.contains(&name) {
            count += 1;
        }
    }
    Some(count)
}

fn has_seccomp() -> Option<bool> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let mode = status.lines().find_map(|line| line.strip_prefix("Seccomp:"))?;
    Some(mode.trim() != "0")
}
