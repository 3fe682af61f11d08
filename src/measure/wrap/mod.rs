//! Wraps: a prefix before each command, in the sandboxes of another arm, which is the wrap's floor.
//!
//! `tools` gathers the programs that the prefix needs, and `layer` is a `Backend` over the floor's.
//! So no workload knows whether it runs under a wrap, and a wrap works on any backend.

mod layer;
mod tools;

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;

use self::layer::WrapLayer;
use self::tools::Kit;
use super::conformance::{Examination, Passed, Rejection};
use super::fleet::FIRST_IMAGE;
use super::{Observer, Rig};
use crate::backend::Backend;
use crate::model::{ArmFacts, Obstacle};
use crate::protocol::sandbox::SandboxFile;
use crate::protocol::{Arm, Grows, Kind, Protocol, Workload};

/// The probe of one wrap.
pub(super) struct WrapProber<'a> {
    pub protocol: &'a Protocol,
    pub arm: &'a Arm,
    pub file: &'a SandboxFile,
    /// It has passed its own probe.
    pub floor: &'a ArmFacts,
    pub floors_rig: &'a Rig,
    pub run: &'a str,
    pub observer: &'a dyn Observer,
}

pub(super) struct ProbedWrap {
    pub facts: ArmFacts,
    pub rig: Rig,
}

impl WrapProber<'_> {
    /// `created` gets the ids of the sandboxes.
    pub fn probe(&self, created: &mut Vec<String>) -> Result<ProbedWrap, Rejection> {
        let Kit { archive, programs } = Kit::gather(self, created)?;
        let layer = Arc::new(WrapLayer::new(self, archive)?);
        let rig = Rig { backend: layer.clone(), ..self.floors_rig.clone() };

        // The probe's image needs no build, and is enough for a wrap that brings all its programs.
        let mut examined = self.examine(&rig, &rig.probe_image, created);
        if matches!(examined, Err(Rejection::Unfit(_)))
            && let Some(image) = self.real_image()?
        {
            examined = self.examine(&rig, &image, created);
        }
        let Passed { proof, shared_folder } = examined?;
        layer.share_through(shared_folder);
        let mut facts = self.floor.clone();
        facts.name.clone_from(&self.arm.name);
        facts.programs.extend(programs);
        facts.proof = Some(proof);
        Ok(ProbedWrap { facts, rig })
    }

    fn examine(
        &self,
        rig: &Rig,
        image: &str,
        created: &mut Vec<String>,
    ) -> Result<Passed, Rejection> {
        let Self { protocol, file, floor, run, .. } = *self;
        let runtime = &floor.runtime;
        Examination { rig, protocol, file, runtime, image, run, floor: Some(&floor.name) }
            .take(created)
    }

    /// One in which the workloads run, and the user's own before one that must be built.
    fn real_image(&self) -> Result<Option<String>> {
        let Protocol { workloads, images, .. } = self.protocol;
        let used = workloads.iter().map(|workload| workload.image.as_str());
        // Sessions' own images are not here yet, so any stands in for them.
        let keys = used.flat_map(|key| match key {
            FIRST_IMAGE => images.keys().map(String::as_str).filter(|it| *it != key).collect(),
            key => vec![key],
        });
        let candidates = keys.unique().filter_map(|key| images.get_key_value(key));
        let backend = &self.floors_rig.backend;
        let note = |line: &str| self.observer.note(line);
        for (key, image) in candidates.sorted_by_key(|(_, image)| image.reference.is_none()) {
            // One that cannot be had is reported once a workload needs it.
            if let Ok(id) = backend.prepare_image(key, image, Path::new(""), &note) {
                return Ok(Some(id));
            }
            backend.clock().check_interrupt()?;
        }
        Ok(None)
    }
}

/// Fails if this arm is a wrap, or is there only for wraps, and a wrap cannot do the workload.
pub(super) fn check_workload(
    protocol: &Protocol,
    arm: &str,
    backend: &dyn Backend,
    workload: &Workload,
) -> Result<(), Obstacle> {
    if !protocol.is_for_wraps(arm) {
        return Ok(());
    }
    let has_volumes = backend.capabilities().shares_volumes;
    let reason = match &workload.kind {
        Kind::Startup(_) | Kind::Idle(_) | Kind::FirstCommand(_) | Kind::Pause(_)
            if !has_volumes =>
        {
            return Err(Obstacle::new(
                "a wrap's tools must be copied into each of these sandboxes, which the figures \
                 would include",
                "measure this on a Docker host",
            ));
        }
        Kind::Growth(growth) if growth.grows == Grows::DeniedPaths => {
            let file = protocol.arm(arm).and_then(|arm| arm.sandbox.as_ref());
            let lacks_rule =
                |file: &&SandboxFile| file.wrap().is_some_and(|it| it.path_rule.is_empty());
            let Some(file) = file.filter(lacks_rule) else { return Ok(()) };
            return Err(Obstacle::new(
                "its file does not say how to deny a path",
                format!("add `path_rule` to {}", file.place("path_rule")),
            ));
        }
        Kind::Loaded(_) => "a wrap does not change what a command's own memory costs",
        Kind::Density(_) => "a wrap exists only while a command runs, and these sandboxes run none",
        Kind::Checkpoint(_) => "a wrap has no sandbox of its own to save",
        Kind::Network(_) => "a wrap has no network stack of its own",
        _ => return Ok(()),
    };
    Err(Obstacle::new(reason, "read the figures of the arm that the wrap is inside"))
}
