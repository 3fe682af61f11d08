//! The backend of an arm whose sandbox a file describes by its commands on the host.
//!
//! `create` makes a sandbox that waits. Every command then goes in through `exec` and the runner's
//! `enter`, and `remove` ends it. The engine supplies the images and the volumes, so that they are
//! the baseline's. A cgroup of ours supplies the limits and the accounting, where `trial` shows that
//! the sandbox stays in it.

mod call;
mod entry;
mod exec;
mod home;
mod images;
mod leftovers;
mod mounts;
mod sandbox;
mod trial;
mod volumes;

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result};

use self::home::Home;
pub use self::leftovers::{Swept, sweep};
use self::sandbox::SessionSandbox;
use super::{Ability, Backend, Note, PLAIN_IMAGE, Registered, Sandbox, SandboxSpec, Site, Volumes};
use crate::base::{caller, interrupt, text};
use crate::host::Containment;
use crate::image;
use crate::model::{ArmFacts, BackendFacts, Capabilities, Failure, Fault, NotMeasured, Obstacle};
use crate::node::{BlindNode, Node};
use crate::protocol::sandbox::{ImageForm, SandboxFile, Session};
use crate::protocol::{Arm, Image, Kind, Limits, Protocol, Workload};

/// For the engine's containers that only carry files, and are never started.
const CARRIER_RUNTIME: &str = "runc";

pub fn open(arm: &Arm, engine: &Arc<dyn Backend>) -> Option<Arc<dyn Backend>> {
    Some(Arc::new(SessionBackend {
        tried: OnceLock::new(),
        session: arm.session()?.clone(),
        file: arm.sandbox.clone()?,
        arm: arm.clone(),
        engine: Arc::clone(engine),
    }))
}

struct SessionBackend {
    // Dropped first: its leftovers may use the engine's volumes.
    tried: OnceLock<Tried>,
    session: Session,
    file: SandboxFile,
    arm: Arm,
    engine: Arc<dyn Backend>,
}

/// What there is once the file has passed its trial.
struct Tried {
    home: Arc<Home>,
    version: Option<String>,
    containment: Containment,
    /// In place of the engine's, if the cgroup does not hold the whole sandbox.
    blind: Option<BlindNode>,
}

impl SessionBackend {
    fn tried(&self) -> Result<&Tried> {
        interrupt::check()?;
        self.tried.get().context("a session's file was used before its trial")
    }

    fn store(&self) -> Result<&dyn image::Store> {
        self.engine.image_store().context("a session's images come from Docker")
    }

    fn has_own_images(&self) -> bool {
        self.session.image == ImageForm::Reference
    }

    /// Fails unless the file's commands can be tried here.
    fn site(&self) -> Result<Site, Obstacle> {
        let on_docker = "run it with Docker on this host, which makes its images";
        let site = self.engine.site().ok_or_else(|| {
            Obstacle::new("a session's commands run on this host, and not on a cluster", on_docker)
        })?;
        if !self.session.remote && !self.engine.engine_facts().local {
            let reason = "its sandboxes would be on this host, and the baseline's are on another";
            return Err(Obstacle::new(reason, on_docker));
        }
        if !self.session.remote && !caller::is_root() {
            let reason = "its limits and its accounting need a cgroup, which only root can create";
            return Err(Obstacle::new(reason, format!("run `{}`", caller::sudo_command())));
        }
        Ok(site)
    }

    fn try_out(&self) -> Result<Tried, NotMeasured> {
        let lost = |it: Obstacle| NotMeasured::arm(&self.arm.name, it.reason, it.fix);
        let site = self.site().map_err(lost)?;
        let programs = self.file.find_programs().map_err(lost)?;
        let tried = || {
            let home = Home::open(&self.file, programs, &site)?;
            let image = self.find_probe_image()?;
            home.ready_image(self.store()?, &image, images::Life::Lasting)?;
            let version = home.version()?;
            let containment = trial::run(&home, &image)?;
            Ok(Tried { home, version, containment, blind: self.blind_node(containment) })
        };
        tried().map_err(|fault| match fault {
            Fault::Arm(failure) => self.why_not(&failure),
            other => {
                let reason = format!("{:#}", anyhow::Error::from(other));
                NotMeasured { fix: None, ..NotMeasured::arm(&self.arm.name, reason, "") }
            }
        })
    }

    fn blind_node(&self, containment: Containment) -> Option<BlindNode> {
        if self.session.remote {
            let reason = "its sandboxes are on another machine, where memory and CPU are not seen";
            return Some(BlindNode::new(None, Obstacle::new(reason, "leave this workload out")));
        }
        let reason = match containment {
            Containment::Whole => return None,
            Containment::WithoutHelper => "a process outside its cgroup runs its sandbox",
            Containment::None => "its commands were not found in its cgroup",
        };
        let fix = format!(
            "have `create` ({}) keep all of its processes in `{{cgroup}}`, if it can",
            self.file.place("create")
        );
        let obstacle = Obstacle::new(format!("{reason}, so memory and CPU cannot be counted"), fix);
        Some(BlindNode::new(Some(self.engine.node().facts()), obstacle))
    }

    fn find_probe_image(&self) -> Result<String> {
        if self.has_own_images() { Ok(PLAIN_IMAGE.into()) } else { self.engine.probe_image() }
    }

    fn why_not(&self, failure: &Failure) -> NotMeasured {
        let reason = match text::abridge(&failure.output, 600) {
            said if said.is_empty() => failure.cause.clone(),
            said => format!("{}: {said}", failure.cause),
        };
        let source = text::quoted(&self.file.source);
        let fix = match SandboxFile::is_path(&self.file.source) {
            true => format!("correct the file, and try it with `bench sandbox check {source}`"),
            false => format!("correct a copy from `bench sandbox show {source}` for this host"),
        };
        NotMeasured::arm(&self.arm.name, reason, fix)
    }

    /// The keys of the protocol that are set, and that nothing holds its sandboxes to.
    fn unenforced(&self, tried: &Tried, limits: &Limits) -> Vec<String> {
        let is_free = |placeholders: &[&str]| {
            tried.containment == Containment::None
                && !placeholders.iter().any(|name| self.session.creates_with(name))
        };
        let device = |folder: &Path| folder.metadata().ok().map(|found| found.dev());
        let is_watched = tried.blind.is_none()
            && device(tried.home.folder()) == device(&self.engine.engine_facts().data_root);
        let container = &self.arm.container;
        let keys = [
            ("limits.cpus", limits.cpus.is_some() && is_free(&["cpus"])),
            ("limits.memory", limits.memory.is_some() && is_free(&["memory", "memory_mib"])),
            ("limits.pids", limits.pids.is_some() && is_free(&["pids"])),
            ("limits.disk", !is_watched),
            ("container.capabilities", !container.capabilities.is_empty()),
            ("container.seccomp", container.seccomp.is_some()),
        ];
        keys.into_iter().filter(|(_, is_so)| *is_so).map(|(key, _)| key.to_owned()).collect()
    }
}

/// The same files for one of the engine's own containers.
fn carrier(spec: &SandboxSpec) -> SandboxSpec {
    SandboxSpec { runtime: CARRIER_RUNTIME.into(), settings: Default::default(), ..spec.clone() }
}

impl Backend for SessionBackend {
    fn facts(&self) -> BackendFacts {
        BackendFacts {
            name: format!("session-{}", self.arm.name),
            version: self.file.sha256.clone(),
            capabilities: Capabilities {
                shares_volumes: !self.session.mount.is_empty(),
                pauses: false,
                checkpoints: false,
                makes_networks: false,
                allows_root: true,
                // Each arm's probe shows whether it has one.
                leaves_network_open: false,
                pooled: false,
                faults_pass: false,
            },
            settings: BTreeMap::new(),
            images: BTreeMap::new(),
        }
    }

    fn node(&self) -> &dyn Node {
        match self.tried.get().and_then(|tried| tried.blind.as_ref()) {
            Some(blind) => blind,
            None => self.engine.node(),
        }
    }

    fn check_health(&self) -> Result<()> {
        self.engine.check_health()
    }

    fn runtime(&self, arm: &Arm) -> Result<Registered, NotMeasured> {
        if self.tried.get().is_none() {
            match self.try_out() {
                Ok(tried) => drop(self.tried.set(tried)),
                // It is not the file's fault, and the next call reports it.
                Err(_) if interrupt::check().is_err() => {}
                Err(lost) => return Err(lost),
            }
        }
        Ok(Registered { name: arm.name.clone(), ..Registered::default() })
    }

    fn explain(&self, _: &Arm, _: &Limits, failure: &Failure) -> NotMeasured {
        self.why_not(failure)
    }

    fn place_of_runtime(&self, _: &Arm) -> Option<String> {
        Some(format!("`isolation` in {}", self.file.place("isolation")))
    }

    fn describe_arm(&self, limits: &Limits, facts: &mut ArmFacts) {
        if let Some(tried) = self.tried.get() {
            facts.version.clone_from(&tried.version);
            facts.unenforced = self.unenforced(tried, limits);
        }
    }

    fn check_workload(&self, protocol: &Protocol, workload: &Workload) -> Result<(), Obstacle> {
        let is_built = protocol.images.get(&workload.image).is_some_and(|it| it.recipe.is_some());
        let has_installs = matches!(&workload.kind, Kind::Replay(replay) if replay.installs);
        if self.has_own_images() && (is_built || has_installs) {
            return Err(Obstacle::new(
                "it gets its images by their names, and this one is built here",
                "name one that both it and Docker have, with --image or `reference`, and leave \
                 out --allow-installs",
            ));
        }
        Ok(())
    }

    fn image_store(&self) -> Option<&dyn image::Store> {
        self.engine.image_store().filter(|_| !self.has_own_images())
    }

    fn probe_image(&self) -> Result<String> {
        self.tried()?;
        self.find_probe_image()
    }

    fn prepare_image(&self, key: &str, image: &Image, root: &Path, note: Note) -> Result<String> {
        let name = &self.arm.name;
        let id = match &image.reference {
            Some(reference) if self.has_own_images() => reference.clone(),
            None if self.has_own_images() => {
                anyhow::bail!("{name} gets its images by their names, and {key} is built here")
            }
            _ => self.engine.prepare_image(key, image, root, note)?,
        };
        if !self.tried()?.home.has_image(&id) {
            note(&format!("Image {key}: giving it to {name}; later runs will find it ready"));
        }
        self.ready_image(&id).with_context(|| format!("cannot give image {key:?} to {name}"))?;
        Ok(id)
    }

    fn ready_image(&self, id: &str) -> Result<()> {
        let ready = self.tried()?.home.ready_image(self.store()?, id, images::Life::Lasting);
        ready.map_err(call::in_full)
    }

    fn image_with_files(
        &self,
        spec: &SandboxSpec,
        folder: &str,
        name: &str,
    ) -> Result<Option<String>> {
        if self.has_own_images() {
            return Ok(None);
        }
        let id = self.engine.image_with_files(&carrier(spec), folder, name)?;
        if let Some(id) = &id {
            let ready = self.tried()?.home.ready_image(self.store()?, id, images::Life::OneRun);
            ready.map_err(call::in_full)?;
        }
        Ok(id)
    }

    fn create(&self, spec: &SandboxSpec) -> Result<Box<dyn Sandbox + '_>, Fault> {
        let Tried { home, blind, .. } = self.tried()?;
        // Only for untimed passes: before a sample, its image has been made ready.
        if !home.has_image(&spec.image) {
            self.ready_image(&spec.image)?;
        }
        Ok(Box::new(SessionSandbox::create(home, spec, blind.is_none())?))
    }

    fn create_volumes(
        &self,
        folders: &[String],
        spec: &SandboxSpec,
    ) -> Result<Box<dyn Volumes + '_>, Fault> {
        if self.session.mount.is_empty() {
            return Ok(Box::new(volumes::PlainFolders::new(folders, spec)));
        }
        let of_engine = self.engine.create_volumes(folders, &carrier(spec))?;
        Ok(Box::new(volumes::Lent::new(&self.tried()?.home, of_engine)?))
    }

    fn fix_for(&self, _: Ability, _: &ArmFacts, _: &Failure) -> String {
        "a sandbox's file has no command for that, so leave this workload out".into()
    }
}
