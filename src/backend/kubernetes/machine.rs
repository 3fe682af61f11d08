//! A node, as far as a pod on it can see. Reading the Node object needs rights to the whole cluster.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::pod::Pod;
use crate::backend::Note;
use crate::base::interrupt;
use crate::base::text::last_line;
use crate::isolation::{Sighting, is_gvisors_kernel};
use crate::model::{ContainerState, HostFacts, Obstacle};
use crate::node::{CpuMeter, Disks, NoMeter, Node};

const FACTS: &str =
    "cat /proc/sys/kernel/osrelease /proc/version /proc/meminfo /proc/cpuinfo /proc/uptime";

/// For this long after its boot, a node may still be pulling and starting its DaemonSets.
const FIRST_BOOT: Duration = Duration::from_secs(180);

pub struct NodeFromPod(pub HostFacts);

impl NodeFromPod {
    /// `pod` runs under the default runtime. Waits for a node that has only just booted.
    pub fn seen_from(pod: &Pod, name: &str, note: Note) -> Result<Self> {
        let (code, said) = pod.ask(FACTS, &[])?;
        ensure!(code == 0, "cannot read /proc in a pod: {}", last_line(&said));
        if let Some(rest) = rest_of_boot(&said) {
            note(&format!(
                "{name} has just booted. Waiting {} s for it to settle.",
                rest.as_secs()
            ));
            interrupt::sleep(rest)?;
        }
        let name = Some(name.into());
        let architecture = Some(std::env::consts::ARCH.into());
        Ok(Self(HostFacts { name, architecture, ..parse(&said) }))
    }
}

fn rest_of_boot(said: &str) -> Option<Duration> {
    let uptime = said.lines().last()?.split(' ').next()?.parse().ok()?;
    let rest = FIRST_BOOT.checked_sub(Duration::try_from_secs_f64(uptime).ok()?);
    rest.filter(|_| !is_gvisors_kernel(said))
}

fn parse(said: &str) -> HostFacts {
    // Where gVisor is the default runtime, all of this is made up.
    if is_gvisors_kernel(said) {
        return HostFacts::default();
    }
    let fields = Vec::from_iter(said.lines().filter_map(|line| line.split_once(':')));
    let values = |key: &'static str| {
        fields.iter().filter(move |(name, _)| name.trim() == key).map(|(_, value)| value.trim())
    };
    let bytes =
        |key| values(key).next()?.strip_suffix(" kB")?.parse::<u64>().ok()?.checked_mul(1024);
    HostFacts {
        kernel: said.lines().next().map(str::to_owned),
        cpu: crate::host::cpu_model(said),
        cpus: u32::try_from(values("processor").count()).ok().filter(|count| *count > 0),
        memory_bytes: bytes("MemTotal"),
        swap_bytes: bytes("SwapTotal"),
        virtual_machine: values("flags")
            .next()
            .map(|it| it.split(' ').any(|it| it == "hypervisor")),
        ..HostFacts::default()
    }
}

impl Node for NodeFromPod {
    fn facts(&self) -> HostFacts {
        self.0.clone()
    }

    fn check_memory_readable(&self) -> Result<(), Obstacle> {
        Err(Obstacle::new(
            "a pod's memory can be read only on its node, where bench has no agent",
            "add --node-agent, which runs a privileged pod on each node",
        ))
    }

    fn sight(&self, _: &ContainerState) -> Sighting {
        Sighting::UNSEEN_POD
    }

    fn cpu_meter(&self) -> Arc<dyn CpuMeter> {
        Arc::new(NoMeter("a pod's CPU time can be read only on its node, with --node-agent".into()))
    }

    fn disks(&self) -> Disks<'_> {
        let reason = "bench cannot see a node's disk, so it is the pod's ephemeral-storage limit, \
                      which the kubelet checks only now and then";
        Disks([(); 2].map(|()| Err(reason.into())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_is_read_from_proc_unless_gvisor_made_it_up() {
        let rest =
            "MemTotal:  4 kB\nprocessor\t: 0\nmodel name\t: Z: 9\nflags\t: fpu\nprocessor\t: 1\n";
        let facts = parse(&format!("6.1.0\nLinux version 6.1.0 #1 SMP 10:00:00\n{rest}"));
        assert_eq!((facts.kernel.unwrap(), facts.cpu.unwrap()), ("6.1.0".into(), "Z: 9".into()));
        assert_eq!((facts.cpus, facts.memory_bytes, facts.swap_bytes), (Some(2), Some(4096), None));
        assert_eq!(facts.virtual_machine, Some(false));
        let gvisor = "4.4.0\nLinux version 4.4.0 #1 SMP Sun Jan 10 15:06:54 PST 2016\n";
        assert_eq!(parse(&format!("{gvisor}{rest}")), HostFacts::default());
    }

    #[test]
    fn only_a_node_that_has_just_booted_is_waited_for() {
        assert_eq!(rest_of_boot("6.1.0\n50.00 91.20\n"), Some(Duration::from_secs(130)));
        assert_eq!(rest_of_boot("6.1.0\n181.00 91.20\n"), None);
        let gvisor = "4.4.0\nLinux version 4.4.0 #1 SMP Sun Jan 10 15:06:54 PST 2016\n0.50 0.00\n";
        assert_eq!(rest_of_boot(gvisor), None);
    }
}
