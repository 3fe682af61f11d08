//! A wrap as a `Backend` over its floor's: the same sandboxes, with the tools in them and with each
//! of a user's commands handed to the runner, which puts the prefix before it.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::WrapProber;
use crate::backend::{
    Ability, Backend, Note, Output, Registered, RoomForSandboxes, Sandbox, SandboxSpec, StartMarks,
    Started, Volumes,
};
use crate::base::clock::Clock;
use crate::base::parallel::lock;
use crate::base::temporary::{self, NO_ROOM};
use crate::image;
use crate::measure::kinds::steps::archive::Packed;
use crate::model::{
    ArmFacts, BackendFacts, ContainerState, EngineFacts, Failure, Fault, NotMeasured, Obstacle,
};
use crate::node::Node;
use crate::protocol::{Arm, Image, Limits, Protocol, Workload};
use crate::runner;
use crate::runner::wire::TOOLS;

/// The runner's commands that start, or stand for, a user's. The others are `bench`'s own.
const WRAPPED: [&str; 4] = ["job", "checks", "launch", "time-out"];
/// A tar file ends in two empty blocks.
const END_MARKER: u64 = 1024;

pub struct WrapLayer {
    floor: Arc<dyn Backend>,
    tools: Delivery,
    /// Known once the conformance checks have passed. Without it, the working folder is used.
    shared_folder: OnceLock<&'static str>,
}

/// How the tools get into a sandbox.
enum Delivery {
    /// One volume for all sandboxes, by its folder.
    Volume(BTreeMap<String, String>),
    /// With each sandbox's own files.
    Copy(Packed),
}

impl WrapLayer {
    pub fn new(prober: &WrapProber, tools: Packed) -> Result<Self> {
        let WrapProber { protocol, floor, floors_rig: rig, run, .. } = *prober;
        let tools = if rig.backend.capabilities().shares_volumes {
            let command = runner::command(&[]);
            let spec =
                SandboxSpec::new(run, &rig.probe_image, &floor.runtime, &protocol.limits, command);
            let carrier = SandboxSpec { files: Some(tools.path()), ..spec };
            let volume = rig.backend.create_volumes(&[TOOLS.to_owned()], &carrier)?;
            let mounts = volume.mounts();
            // It is needed until the run ends, and then the backend removes all that the run made.
            std::mem::forget(volume);
            Delivery::Volume(mounts)
        } else {
            Delivery::Copy(tools)
        };
        Ok(Self { floor: Arc::clone(&rig.backend), tools, shared_folder: OnceLock::new() })
    }

    /// Tells the runner where a wrapped shell can leave its state.
    pub fn share_through(&self, folder: Option<&'static str>) {
        if let Some(folder) = folder {
            self.shared_folder.get_or_init(|| folder);
        }
    }

    fn wrapped(&self, command: &[String]) -> Vec<String> {
        let mut words =
            runner::command(&["wrapped", self.shared_folder.get().unwrap_or(&"workspace")]);
        match command {
            [program, verb, ..] if program == runner::PATH && WRAPPED.contains(&verb.as_str()) => {
                words.extend_from_slice(&command[1..]);
            }
            [program, ..] if program == runner::PATH => return command.to_vec(),
            _ => {
                words.push("run".into());
                words.extend_from_slice(command);
            }
        }
        words
    }

    fn sandbox<'a>(
        &'a self,
        spec: &SandboxSpec,
        create: impl FnOnce(&SandboxSpec) -> Result<Box<dyn Sandbox + 'a>, Fault>,
    ) -> Result<Box<dyn Sandbox + 'a>, Fault> {
        let mut own = SandboxSpec { command: self.wrapped(&spec.command), ..spec.clone() };
        let mut upload = None;
        match &self.tools {
            Delivery::Volume(mounts) => own.volumes.extend(mounts.clone()),
            Delivery::Copy(tools) => {
                let joined = temporary::file()?;
                own.files = Some(temporary::path(&joined));
                upload = Some(Upload { tools, others: spec.files.clone(), joined });
            }
        }
        let inner = create(&own)?;
        Ok(Box::new(WrappedSandbox { inner, layer: self, upload, output: Mutex::default() }))
    }
}

impl Backend for WrapLayer {
    /// The floor's own, so that the two share their images.
    fn facts(&self) -> BackendFacts {
        self.floor.facts()
    }

    fn engine_facts(&self) -> EngineFacts {
        self.floor.engine_facts()
    }

    fn node(&self) -> &dyn Node {
        self.floor.node()
    }

    fn clock(&self) -> &dyn Clock {
        self.floor.clock()
    }

    fn check_health(&self) -> Result<()> {
        self.floor.check_health()
    }

    fn runtime(&self, arm: &Arm) -> Result<Registered, NotMeasured> {
        self.floor.runtime(arm)
    }

    fn explain(&self, arm: &Arm, limits: &Limits, failure: &Failure) -> NotMeasured {
        self.floor.explain(arm, limits, failure)
    }

    fn check_workload(&self, protocol: &Protocol, workload: &Workload) -> Result<(), Obstacle> {
        self.floor.check_workload(protocol, workload)
    }

    fn room_for(&self, runtime: &str) -> Result<Option<RoomForSandboxes>> {
        self.floor.room_for(runtime)
    }

    fn image_store(&self) -> Option<&dyn image::Store> {
        self.floor.image_store()
    }

    fn probe_image(&self) -> Result<String> {
        self.floor.probe_image()
    }

    fn prepare_image(&self, key: &str, image: &Image, root: &Path, note: Note) -> Result<String> {
        self.floor.prepare_image(key, image, root, note)
    }

    fn ready_image(&self, id: &str) -> Result<()> {
        self.floor.ready_image(id)
    }

    fn image_with_files(
        &self,
        spec: &SandboxSpec,
        folder: &str,
        name: &str,
    ) -> Result<Option<String>> {
        self.floor.image_with_files(spec, folder, name)
    }

    fn create(&self, spec: &SandboxSpec) -> Result<Box<dyn Sandbox + '_>, Fault> {
        self.sandbox(spec, |spec| self.floor.create(spec))
    }

    fn create_probe(&self, spec: &SandboxSpec) -> Result<Box<dyn Sandbox + '_>, Fault> {
        self.sandbox(spec, |spec| self.floor.create_probe(spec))
    }

    fn create_volumes(
        &self,
        folders: &[String],
        spec: &SandboxSpec,
    ) -> Result<Box<dyn Volumes + '_>, Fault> {
        self.floor.create_volumes(folders, spec)
    }

    fn fix_for(&self, ability: Ability, arm: &ArmFacts, failure: &Failure) -> String {
        self.floor.fix_for(ability, arm, failure)
    }
}

/// The tools and a sandbox's own files as one archive. It is written only in `prepare`, since
/// `create` is timed.
struct Upload<'a> {
    tools: &'a Packed,
    others: Option<PathBuf>,
    joined: File,
}

impl Upload<'_> {
    fn write(&self) -> io::Result<()> {
        let mut joined = File::create(temporary::path(&self.joined))?;
        let mut tools = File::open(self.tools.path())?;
        match &self.others {
            None => io::copy(&mut tools, &mut joined),
            Some(others) => {
                let entries = tools.metadata()?.len().saturating_sub(END_MARKER);
                io::copy(&mut tools.take(entries).chain(File::open(others)?), &mut joined)
            }
        }?;
        Ok(())
    }
}

struct WrappedSandbox<'a> {
    inner: Box<dyn Sandbox + 'a>,
    layer: &'a WrapLayer,
    upload: Option<Upload<'a>>,
    output: Mutex<Attached>,
}

#[derive(Default)]
enum Attached {
    #[default]
    NotYet,
    ByCaller,
    /// Nobody reads it, but a backend may end a command whose output is closed.
    Kept(#[expect(dead_code)] Box<dyn Output>),
}

impl Sandbox for WrappedSandbox<'_> {
    fn id(&self) -> &str {
        self.inner.id()
    }

    fn prepare(&self) -> Result<Box<dyn Output>, Fault> {
        self.upload.iter().try_for_each(Upload::write).context(NO_ROOM)?;
        *lock(&self.output) = Attached::ByCaller;
        self.inner.prepare()
    }

    /// A workload without files calls no `prepare`. None whose start is timed gets this far.
    fn start(&self) -> Result<Started, Fault> {
        if self.upload.is_some() && matches!(*lock(&self.output), Attached::NotYet) {
            let output = self.prepare()?;
            *lock(&self.output) = Attached::Kept(output);
        }
        self.inner.start()
    }

    fn start_marks(&self) -> Option<StartMarks> {
        self.inner.start_marks()
    }

    fn wait(&self, limit: Duration) -> Result<Option<i64>, Fault> {
        self.inner.wait(limit)
    }

    fn exec(&self, command: &[String]) -> Result<(String, Box<dyn Output>), Fault> {
        self.inner.exec(&self.layer.wrapped(command))
    }

    fn exec_exit_code(&self, exec: &str) -> Result<Option<i64>, Fault> {
        self.inner.exec_exit_code(exec)
    }

    fn last_command_ended(&self) -> Option<Instant> {
        self.inner.last_command_ended()
    }

    fn state(&self) -> Result<ContainerState, Fault> {
        self.inner.state()
    }

    fn signal(&self, signal: &str) -> Result<(), Fault> {
        self.inner.signal(signal)
    }

    fn pause(&self) -> Result<(), Fault> {
        self.inner.pause()
    }

    fn resume(&self) -> Result<(), Fault> {
        self.inner.resume()
    }

    fn remove(self: Box<Self>) -> Result<(), Fault> {
        self.inner.remove()
    }
}
