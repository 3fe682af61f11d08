//! Docker as a `Backend`, with volumes that remove themselves.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::advice::{self, Attempt};
use super::networks::DockerNetwork;
use super::sandbox::DockerSandbox;
use super::{Docker, DockerSession, images};
use crate::backend::{
    Ability, Backend, InternalNetwork, Note, Registered, Sandbox, SandboxSpec, Site, Volumes,
};
use crate::image;
use crate::model::{
    ArmFacts, BackendFacts, Capabilities, EngineFacts, Failure, Fault, NotMeasured,
};
use crate::node::Node;
use crate::protocol::{Arm, Image, Limits};

impl Backend for DockerSession {
    fn facts(&self) -> BackendFacts {
        describe(self.docker.facts())
    }

    fn engine_facts(&self) -> EngineFacts {
        self.docker.facts().clone()
    }

    fn site(&self) -> Option<Site> {
        Some(Site { state: self.state.clone(), deadline: self.docker.deadline() })
    }

    fn node(&self) -> &dyn Node {
        self.node.as_ref()
    }

    fn check_health(&self) -> Result<()> {
        self.docker.check_health()
    }

    fn runtime(&self, arm: &Arm) -> Result<Registered, NotMeasured> {
        self.runtimes[&arm.name].clone()
    }

    fn explain(&self, arm: &Arm, limits: &Limits, failure: &Failure) -> NotMeasured {
        match &self.runtimes[&arm.name] {
            Ok(registered) => {
                Attempt { arm, registered, engine: self.docker.facts(), limits }.explain(failure)
            }
            Err(missing) => missing.clone(),
        }
    }

    fn place_of_runtime(&self, arm: &Arm) -> Option<String> {
        let is_users = !self.docker.facts().private;
        is_users.then(|| format!("how {} is registered in Docker", arm.runtime()))
    }

    fn image_store(&self) -> Option<&dyn image::Store> {
        Some(&self.docker)
    }

    fn probe_image(&self) -> Result<String> {
        image::probe(&self.docker)
    }

    fn prepare_image(&self, key: &str, image: &Image, root: &Path, note: Note) -> Result<String> {
        image::ensure(&self.docker, key, image, root, note)
    }

    fn image_with_files(
        &self,
        spec: &SandboxSpec,
        folder: &str,
        name: &str,
    ) -> Result<Option<String>> {
        images::with_files(&self.docker, spec, folder, name)
    }

    fn create(&self, spec: &SandboxSpec) -> Result<Box<dyn Sandbox + '_>, Fault> {
        Ok(DockerSandbox::create(&self.docker, spec)?)
    }

    /// Creation fails for a shim that this Docker is too old to take by name.
    fn create_probe(&self, spec: &SandboxSpec) -> Result<Box<dyn Sandbox + '_>, Fault> {
        Ok(DockerSandbox::create(&self.docker, spec).map_err(|error| self.docker.blame(error))?)
    }

    /// Through a container that never starts. Docker copies an image's own files into an empty
    /// volume as it creates a container, and that must not happen in a timed one.
    fn create_volumes(
        &self,
        folders: &[String],
        spec: &SandboxSpec,
    ) -> Result<Box<dyn Volumes + '_>, Fault> {
        let mut volumes = NamedVolumes { docker: &self.docker, names: BTreeMap::new() };
        for folder in folders {
            volumes.names.insert(folder.clone(), self.docker.create_volume(&spec.run)?);
        }
        let spec = SandboxSpec { volumes: volumes.mounts(), ..spec.clone() };
        let carrier = DockerSandbox::create(&self.docker, &spec)?;
        carrier.upload()?;
        carrier.remove()?;
        Ok(Box::new(volumes))
    }

    fn create_network(&self, run: &str) -> Result<Box<dyn InternalNetwork + '_>, Fault> {
        Ok(Box::new(DockerNetwork::create(&self.docker, run)?))
    }

    fn fix_for(&self, ability: Ability, arm: &ArmFacts, failure: &Failure) -> String {
        let experimental = self.docker.info.experimental_build == Some(true);
        advice::fix_for(ability, arm, failure, experimental).into()
    }
}

fn describe(engine: &EngineFacts) -> BackendFacts {
    let daemon = if engine.private { "private" } else { "your own" };
    BackendFacts {
        name: "docker".into(),
        version: engine.version.clone(),
        capabilities: Capabilities {
            shares_volumes: true,
            pauses: true,
            checkpoints: true,
            makes_networks: true,
            allows_root: true,
            leaves_network_open: false,
            pooled: false,
            faults_pass: false,
        },
        settings: BTreeMap::from([
            ("engine".into(), daemon.into()),
            ("storage_driver".into(), engine.storage_driver.clone()),
            ("cgroup_driver".into(), engine.cgroup_driver.clone()),
        ]),
        images: BTreeMap::new(),
    }
}

struct NamedVolumes<'a> {
    docker: &'a Docker,
    names: BTreeMap<String, String>,
}

impl Volumes for NamedVolumes<'_> {
    fn mounts(&self) -> BTreeMap<String, String> {
        self.names.clone()
    }

    fn on_host(&self) -> Option<BTreeMap<String, PathBuf>> {
        let facts = self.docker.facts();
        let place = |name: &str| facts.data_root.join("volumes").join(name).join("_data");
        let places = self.names.iter().map(|(folder, name)| (folder.clone(), place(name)));
        facts.local.then(|| places.collect())
    }

    fn remove(mut self: Box<Self>) -> Result<(), Fault> {
        while let Some((_, name)) = self.names.pop_first() {
            self.docker.remove_volume(&name)?;
        }
        Ok(())
    }
}

impl Drop for NamedVolumes<'_> {
    fn drop(&mut self) {
        for name in self.names.values() {
            // As for a container: the sweep at the end of the run tries again.
            let _ = self.docker.remove_volume(name);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::Manifest;

    /// Otherwise a run of an older format could not be resumed on the engine that it began on.
    #[test]
    fn docker_describes_itself_as_the_migration_does() {
        for name in ["format-1", "format-2", "format-3"] {
            let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/run");
            let manifest = Manifest::open(&folder.join(name)).unwrap();
            assert_eq!(manifest.backends, [describe(&manifest.engine)]);
            assert!(manifest.arms.iter().all(|arm| arm.backend == "docker"));
        }
    }
}
