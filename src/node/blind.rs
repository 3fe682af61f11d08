//! The node of a session whose processes cannot be told from the rest of their machine.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Result;

use super::installation::Installation;
use super::{CpuMeter, NoMeter, Node, Probe};
use crate::base::parallel::lock;
use crate::isolation::{Processes, Sighting};
use crate::model::{ArmFacts, ContainerState, HostFacts, Obstacle};

/// It gives times alone. The programs that reach its sandboxes are on this host, and are hashed.
pub struct BlindNode {
    /// `None` for another machine.
    host: Option<HostFacts>,
    /// Why it measures neither memory nor CPU.
    obstacle: Obstacle,
    tools: Mutex<Installation>,
}

impl BlindNode {
    pub fn new(host: Option<HostFacts>, obstacle: Obstacle) -> Self {
        Self { host, obstacle, tools: Mutex::default() }
    }
}

impl Node for BlindNode {
    fn facts(&self) -> HostFacts {
        self.host.clone().unwrap_or_default()
    }

    fn check_memory_readable(&self) -> Result<(), Obstacle> {
        Err(self.obstacle.clone())
    }

    fn sight(&self, _: &ContainerState) -> Sighting {
        match self.host {
            Some(_) => Sighting { processes: Processes::Unseen, ..Sighting::OTHER_HOST },
            None => Sighting::OTHER_HOST,
        }
    }

    fn describe_arm(&self, probe: &Probe, facts: &mut ArmFacts) {
        let tools = Installation::default().with_tools_of(probe.arm);
        tools.describe(facts);
        *lock(&self.tools) = tools;
    }

    fn check_program(&self, _arm: &str) -> Result<()> {
        lock(&self.tools).check_unchanged()
    }

    fn cpu_meter(&self) -> Arc<dyn CpuMeter> {
        Arc::new(NoMeter(self.obstacle.reason.clone()))
    }

    fn sandbox_cpu(&self, _: &ContainerState) -> Result<(Duration, Instant), String> {
        Err(self.obstacle.reason.clone())
    }
}
