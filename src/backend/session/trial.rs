//! A file's first sandbox. It shows that the sandbox is not the host, that its writes stay its own,
//! and how much of it is in our cgroup.

use std::io::Cursor;
use std::time::Duration;

use anyhow::Context;
use bytesize::ByteSize;

use super::home::Home;
use super::sandbox::SessionSandbox;
use crate::backend::SandboxSpec;
use crate::host::Containment;
use crate::model::{Failure, FailureKind, Fault};
use crate::protocol::{Limits, Protocol};
use crate::runner;
use crate::runner::wire::SCRATCH;

/// The sandbox holds next to nothing, so a `remove` that takes longer hangs.
const REMOVAL: Duration = Duration::from_secs(30);
const MARKER: &str = ".bench/trial";

pub(super) fn run(home: &Home, image: &str) -> Result<Containment, Fault> {
    // Limits that any host has room for. The arm's probe tries the protocol's.
    let usual = Protocol::shipped_default()?.limits;
    let limits = Limits { cpus: Some(1.0), memory: Some(ByteSize::mib(512)), ..usual };
    let wait = runner::command(&["sleep", &home.deadline.as_secs().max(60).to_string()]);
    let spec = SandboxSpec::new("trial", image, "", &limits, wait.clone());
    let mut sandbox = SessionSandbox::create(home, &spec, false)?;
    let namespace = sandbox.enter_carefully(wait)?;
    let cgroup = sandbox.cgroup.as_ref();
    let containment = cgroup.map_or(Containment::None, |cgroup| cgroup.containment(&namespace));

    sandbox.unpack(runner::PATH, Cursor::new(marker().context("cannot pack a file")?))?;
    let reaches_image = home.image_path(image).join(MARKER).exists();
    let has_scratch = sandbox.has_folder(SCRATCH)?;
    let removed = sandbox.remove_within(REMOVAL.min(home.deadline));
    if reaches_image {
        home.forget_image_with_id(image)?;
        let cause = format!(
            "the sandbox of {} writes into `{{image}}` itself, which every later one would see; \
             give it an overlay in `{{folder}}`",
            home.name_of("create")
        );
        return Err(Failure::new(FailureKind::Runtime, cause).into());
    }
    if !has_scratch {
        let cause = format!(
            "the sandbox of {} has no {SCRATCH}, where a shell's state is kept between commands; \
             mount a tmpfs there",
            home.name_of("create")
        );
        return Err(Failure::new(FailureKind::Runtime, cause).into());
    }
    removed.map(|()| containment)
}

fn marker() -> std::io::Result<Vec<u8>> {
    let mut archive = tar::Builder::new(Vec::new());
    crate::image::archive::add_folder(&mut archive, MARKER.as_ref())?;
    archive.into_inner()
}
