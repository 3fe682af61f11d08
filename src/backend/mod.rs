//! Where sandboxes come from. Calls block, and each has a deadline.
//!
//! Each arm has a `Backend`. `--engine` chooses the one that gives a run its nodes, and that runs
//! every arm which no backend in `BACKENDS` takes for itself.

pub mod docker;
#[cfg(test)]
pub mod fake;
#[cfg(feature = "kubernetes")]
pub mod kubernetes;
mod sandbox;
pub mod session;
mod state;
pub mod unfinished;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

pub use crate::image::Note;
pub use sandbox::{Chunk, Output, Purpose, Sandbox, SandboxSpec, Settings, StartMarks, Started};
pub use state::{Lock, State};

use crate::base::clock::{Clock, SystemClock};
use crate::image;
use crate::model::{
    ArmFacts, BackendFacts, Capabilities, EngineFacts, Failure, Fault, NotMeasured, Obstacle,
    Overhead,
};
use crate::node::Node;
use crate::protocol::{Arm, Image, Limits, Protocol, Workload};

/// For a cluster's node agent, and its probes where the protocol has no image that nodes can get.
pub const PLAIN_IMAGE: &str = "debian:trixie-slim";

/// The backends that an arm can ask for, a line each. The first that takes an arm runs it.
const BACKENDS: &[Opener] = &[
    session::open,
    #[cfg(test)]
    fake::wrapper::open,
];

/// Gives a backend for the arm, or `None` if the arm does not ask for this kind. It gets the
/// engine, whose node, clock and images it may use. What the backend lacks on this host is no
/// reason for `None`: `Backend::runtime` reports that, with the fix.
type Opener = fn(&Arm, &Arc<dyn Backend>) -> Option<Arc<dyn Backend>>;

/// The backend that runs an arm's sandboxes on the engine's node.
pub fn for_arm(arm: &Arm, engine: &Arc<dyn Backend>) -> Arc<dyn Backend> {
    let own = BACKENDS.iter().find_map(|open| open(arm, engine));
    own.unwrap_or_else(|| Arc::clone(engine))
}

/// One way to run sandboxes, all on one node. A cluster gives one of these for each node.
pub trait Backend: Send + Sync {
    /// What the manifest records of it.
    fn facts(&self) -> BackendFacts;

    fn capabilities(&self) -> Capabilities {
        self.facts().capabilities
    }

    /// What Docker and Kubernetes record beyond `facts`. No other backend has this.
    fn engine_facts(&self) -> EngineFacts {
        EngineFacts::default()
    }

    /// What another backend needs to work beside it on this host. A cluster has none.
    fn site(&self) -> Option<Site> {
        None
    }

    /// Where its sandboxes' processes are looked for.
    fn node(&self) -> &dyn Node;

    fn clock(&self) -> &dyn Clock {
        &SystemClock
    }

    /// Fails unless the backend itself is well. Its own faults can look like an arm's.
    fn check_health(&self) -> Result<()>;

    /// How the backend has the arm's runtime, or why it has not.
    fn runtime(&self, arm: &Arm) -> Result<Registered, NotMeasured>;

    /// Why the arm's probe failed, and what would help.
    fn explain(&self, arm: &Arm, limits: &Limits, failure: &Failure) -> NotMeasured;

    /// What the user would correct if the arm's runtime is not what the protocol says.
    fn place_of_runtime(&self, _: &Arm) -> Option<String> {
        None
    }

    /// Adds what only the backend knows of an arm that has passed its probe under these limits.
    fn describe_arm(&self, _: &Limits, _: &mut ArmFacts) {}

    /// Fails if none of its arms can run this workload, for a reason that `Capabilities` does
    /// not tell.
    fn check_workload(&self, _: &Protocol, _: &Workload) -> Result<(), Obstacle> {
        Ok(())
    }

    /// The most sandboxes of a runtime that the node takes, where it has such a limit. Fails if the
    /// node is not ours to fill.
    fn room_for(&self, _runtime: &str) -> Result<Option<RoomForSandboxes>> {
        Ok(None)
    }

    /// Where it keeps images, if that is on this side of the network. Another backend can have
    /// its images made there with `image::ensure`, and fetch them with `Store::export`.
    fn image_store(&self) -> Option<&dyn image::Store> {
        None
    }

    /// The id of an image in which the runner can be started, and that needs no build.
    fn probe_image(&self) -> Result<String>;

    /// The id of a protocol's image, in whose sandboxes the runner can be started.
    fn prepare_image(&self, key: &str, image: &Image, root: &Path, note: Note) -> Result<String>;

    /// Called before each block, untimed, with the id of its image. A backend that keeps only some
    /// images, or has not seen this one made, gets it now.
    fn ready_image(&self, _id: &str) -> Result<()> {
        Ok(())
    }

    /// The id of an image that is `spec.image` with `spec.files`, which are all in `folder`. It is
    /// made once for each `name`, and lasts until the run ends. Without one, each sandbox gets a copy.
    fn image_with_files(
        &self,
        _: &SandboxSpec,
        _folder: &str,
        _name: &str,
    ) -> Result<Option<String>> {
        Ok(None)
    }

    fn create(&self, spec: &SandboxSpec) -> Result<Box<dyn Sandbox + '_>, Fault>;

    /// An arm's first sandbox. A refusal to create this one is the arm's fault, not the host's.
    fn create_probe(&self, spec: &SandboxSpec) -> Result<Box<dyn Sandbox + '_>, Fault> {
        self.create(spec)
    }

    /// A volume for each folder. They start with `spec.files`, over what the image has there.
    fn create_volumes(
        &self,
        folders: &[String],
        spec: &SandboxSpec,
    ) -> Result<Box<dyn Volumes + '_>, Fault>;

    /// A network on which sandboxes reach each other, and nothing else. Only for a backend that
    /// `makes_networks`.
    fn create_network(&self, _run: &str) -> Result<Box<dyn InternalNetwork + '_>, Fault> {
        Err(not_offered("make a network of its own"))
    }

    /// What would help an arm that has failed in the trial of an ability.
    fn fix_for(&self, _: Ability, _: &ArmFacts, _: &Failure) -> String {
        "measure this on a Docker host".into()
    }
}

#[derive(Clone)]
pub struct Site {
    pub state: State,
    /// Of each call.
    pub deadline: Duration,
}

#[derive(Clone, Debug, PartialEq)]
pub struct RoomForSandboxes {
    pub sandboxes: usize,
    /// Why the node cannot take more sandboxes.
    pub reason: String,
}

/// What not every backend or runtime can do.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ability {
    Pause,
    Checkpoint,
    ReachPeer,
}

impl Ability {
    /// Fails unless a backend with these capabilities offers it.
    pub fn check(self, capabilities: Capabilities) -> Result<(), Fault> {
        let (is_offered, what) = match self {
            Self::Pause => (capabilities.pauses, "pause a sandbox"),
            Self::Checkpoint => (capabilities.checkpoints, "checkpoint a sandbox"),
            Self::ReachPeer => (capabilities.makes_networks, "make a network of its own"),
        };
        if is_offered { Ok(()) } else { Err(not_offered(what)) }
    }
}

/// It fails the trial before a run, so the workload ends as not measured, with this reason.
fn not_offered(what: &str) -> Fault {
    Failure::new(crate::model::FailureKind::Runtime, format!("this engine cannot {what}")).into()
}

/// Dropping it removes it, once its sandboxes are gone.
pub trait InternalNetwork {
    /// As `Limits::network` takes it.
    fn name(&self) -> &str;

    /// The IPv4 address of a sandbox that runs on it.
    fn address_of(&self, sandbox: &dyn Sandbox) -> Result<String, Fault>;

    /// Removes it now, and reports a failure to.
    fn remove(self: Box<Self>) -> Result<(), Fault>;
}

/// Storage that outlives a sandbox. Dropping it removes it.
pub trait Volumes: Sync {
    /// Their names, by folder, as `SandboxSpec::volumes` takes them.
    fn mounts(&self) -> BTreeMap<String, String>;

    /// Where each is on this host, by folder, for another backend to mount.
    fn on_host(&self) -> Option<BTreeMap<String, PathBuf>> {
        None
    }

    /// Removes them now, and reports a failure to.
    fn remove(self: Box<Self>) -> Result<(), Fault>;
}

/// What a backend says of a runtime. Of one that is registered as a shim it gives only the name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Registered {
    pub name: String,
    pub path: Option<String>,
    pub args: Vec<String>,
    /// The file that `path` stands for, if the engine is local and the file exists.
    pub file: Option<PathBuf>,
    /// For a RuntimeClass.
    pub overhead: Option<Overhead>,
}
