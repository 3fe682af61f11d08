//! What a block has to work with, and containers that remove themselves.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use anyhow::Result;

use crate::engine::{ContainerSpec, Engine};
use crate::host::CpuMeter;
use crate::protocol::{Protocol, Workload};
use crate::store::{ArmFacts, Labels};
use crate::transcript::Trace;

pub struct Context<'a> {
    pub engine: &'a dyn Engine,
    pub protocol: &'a Protocol,
    /// Where the protocol's paths start.
    pub root: &'a Path,
    pub traces: &'a BTreeMap<String, Trace>,
    pub workload: &'a Workload,
    /// The variant, as `variants` gave it.
    pub labels: &'a Labels,
    pub arm: &'a ArmFacts,
    /// The id of the workload's image, which has the runner.
    pub image: &'a str,
    pub run: &'a str,
    pub cpu: &'a CpuMeter,
    /// Tells the user how a long block is getting on.
    pub status: &'a (dyn Fn(&str) + Sync),
    /// Every container made so far, so that the next block can wait until they are gone.
    pub created: Mutex<Vec<String>>,
}

impl<'a> Context<'a> {
    pub fn spec(&self, command: Vec<String>) -> ContainerSpec {
        let spec = ContainerSpec::new(
            self.run,
            self.image,
            &self.arm.runtime,
            &self.protocol.limits,
            command,
        );
        ContainerSpec { cgroup_parent: self.cpu.cgroup_parent(), ..spec }
    }

    pub fn create(&self, spec: &ContainerSpec) -> Result<Owned<'a>> {
        let container = Owned::container(self.engine, spec)?;
        self.created.lock().unwrap_or_else(PoisonError::into_inner).push(container.id.clone());
        Ok(container)
    }
}

/// A container or a volume that is removed on every path out.
pub struct Owned<'a> {
    pub id: String,
    engine: &'a dyn Engine,
    remover: Option<Remover>,
}

type Remover = fn(&dyn Engine, &str) -> Result<()>;

impl<'a> Owned<'a> {
    pub fn container(engine: &'a dyn Engine, spec: &ContainerSpec) -> Result<Self> {
        Ok(Self { id: engine.create(spec)?, engine, remover: Some(|engine, id| engine.remove(id)) })
    }

    pub fn volume(engine: &'a dyn Engine, run: &str) -> Result<Self> {
        let id = engine.create_volume(run)?;
        Ok(Self { id, engine, remover: Some(|engine, id| engine.remove_volume(id)) })
    }

    /// Removes it now, and reports a failure to.
    pub fn remove(mut self) -> Result<()> {
        self.remover.take().map_or(Ok(()), |remove| remove(self.engine, &self.id))
    }
}

impl Drop for Owned<'_> {
    fn drop(&mut self) {
        if let Some(remove) = self.remover {
            // An error is already on its way up; the sweep at the end of the run tries again.
            let _ = remove(self.engine, &self.id);
        }
    }
}
