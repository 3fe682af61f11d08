//! What does not change during a run.

use std::path::Path;

use procfs::{CpuInfo, Current, Meminfo};

use crate::model::{EngineFacts, HostFacts};

/// What the engine has `told` of this machine, and all else that can be read here.
pub fn complete_facts(told: HostFacts, engine: &EngineFacts) -> HostFacts {
    let cpu = CpuInfo::current().ok();
    let flags = cpu.as_ref().and_then(|cpu| cpu.flags(0));
    let hybrid = Path::new("/sys/fs/cgroup/unified/cgroup.procs").exists();
    HostFacts {
        cpu: word("/proc/cpuinfo").and_then(|text| super::cpu_model(&text)),
        swap_bytes: Meminfo::current().ok().map(|memory| memory.swap_total),
        // Only x86 has this flag; elsewhere it stays unknown.
        virtual_machine: flags.map(|flags| flags.contains(&"hypervisor")),
        emulated: super::emulation::is_emulated(),
        cgroups: if hybrid { Some("hybrid".into()) } else { told.cgroups.clone() },
        file_system: engine.rootfs_folder.as_deref().and_then(file_system),
        governor: word("/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor"),
        on_battery: on_battery(Path::new("/sys/class/power_supply")),
        ..told
    }
}

fn word(path: impl AsRef<Path>) -> Option<String> {
    Some(std::fs::read_to_string(path).ok()?.trim().to_owned())
}

fn file_system(path: &Path) -> Option<String> {
    let mounts = procfs::process::Process::myself().ok()?.mountinfo().ok()?;
    let above = mounts.into_iter().filter(|mount| path.starts_with(&mount.mount_point));
    Some(above.max_by_key(|mount| mount.mount_point.as_os_str().len())?.fs_type)
}

fn on_battery(supplies: &Path) -> Option<bool> {
    let powers_host = |supply: &Path| {
        let is = |name, value| word(supply.join(name)).as_deref() == Some(value);
        // A mouse has a battery too.
        is("type", "Battery") && is("status", "Discharging") && !is("scope", "Device")
    };
    Some(std::fs::read_dir(supplies).ok()?.flatten().any(|supply| powers_host(&supply.path())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_hosts_own_battery_counts() {
        let supplies = tempfile::tempdir().unwrap();
        let add = |name: &str, scope: &str| {
            let supply = supplies.path().join(name);
            std::fs::create_dir(&supply).unwrap();
            for (file, text) in
                [("type", "Battery\n"), ("status", "Discharging\n"), ("scope", scope)]
            {
                std::fs::write(supply.join(file), text).unwrap();
            }
            on_battery(supplies.path())
        };
        assert_eq!(add("mouse", "Device\n"), Some(false));
        assert_eq!(add("BAT0", "System\n"), Some(true));
    }
}
