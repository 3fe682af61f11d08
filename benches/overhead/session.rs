//! A `startup` sample of Podman as a session, against its file's commands from a bare loop.

use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, anyhow, ensure};
use sandbox_bench::backend::{self, Backend};
use sandbox_bench::image::{Errand, Store};
use sandbox_bench::model::ArmFacts;
use sandbox_bench::protocol::sandbox::{SandboxFile, Session, Values};

use crate::{Subject, interleave, print_ratio};

const NAME: &str = "podman";

pub fn compare(of_engine: &Subject, engine: &Arc<dyn Backend>, pairs: u32) -> Result<()> {
    let mut protocol = of_engine.source.protocol.clone();
    protocol.add_sandboxes(&[NAME.into()])?;
    let arm = protocol.arm(NAME).context("the arm was not added")?;
    let backend = backend::for_arm(arm, engine);
    backend.runtime(arm).map_err(|lost| anyhow!("{lost}"))?;
    backend.ready_image(of_engine.image)?;
    let facts = ArmFacts { name: NAME.into(), runtime: NAME.into(), ..ArmFacts::default() };
    let subject = Subject { backend: &*backend, arm: facts, ..*of_engine };

    // Podman's folders must have short paths.
    let folder = tempfile::tempdir_in("/var/tmp")?;
    let bare = Bare::new(&subject, arm.sandbox.as_ref().context("no file")?, folder.path())?;
    let ours = || subject.take("startup")?.value("host_time").context("no host_time");
    let taken = interleave(pairs, ours, || bare.start_and_remove());
    bare.run_all(&bare.session.forget)?;
    print_ratio(&format!("{NAME}: startup / its commands in a bare loop"), taken?, 0.0..=1.05)
}

/// The same commands with storage of their own, and without our cgroup, runner or records.
struct Bare<'a> {
    session: &'a Session,
    values: Values,
}

impl<'a> Bare<'a> {
    fn new(subject: &Subject, file: &'a SandboxFile, folder: &Path) -> Result<Self> {
        let session = file.session().context("it is no session")?;
        for (name, path) in file.find_programs()? {
            fs_err::os::unix::fs::symlink(path, folder.join(name))?;
        }
        let image = folder.join("root.tar");
        let container = subject.docker.container(&Errand::of(subject.image))?;
        std::io::copy(&mut container.export(), &mut fs_err::File::create(&image)?)?;

        let limits = &subject.source.protocol.limits;
        let memory = limits.memory.context("the protocol has no memory limit")?;
        let folder = folder.to_string_lossy();
        let values = Values::default()
            .with("state", &*folder)
            .with("temp", &*folder)
            .with("tools", &*folder)
            .with("image", image.to_string_lossy())
            .with("tag", "bare")
            .with("id", "bare")
            .with("life", "600")
            .with("max_files", "4096")
            .with("max_processes", "4096")
            .with("cgroup", subject.cpu.cgroup_parent().context("this row needs root")? + "/bare")
            .with("cpus", limits.cpus.context("the protocol has no CPU limit")?.to_string())
            .with("memory", memory.0.to_string())
            .with("memory_and_swap", (memory.0 + limits.swap.0).to_string());
        let options = values.expand(&session.options);
        let bare = Self { session, values: values.with_words("options", options) };
        bare.run_all(&session.prepare)?;
        Ok(bare)
    }

    fn start_and_remove(&self) -> Result<f64> {
        let exec = [&self.session.exec[..], &["true".into()]].concat();
        let start = Instant::now();
        self.run_all(&self.session.create)?;
        self.run_all(&[exec])?;
        self.run_all(&self.session.remove)?;
        Ok(start.elapsed().as_secs_f64())
    }

    fn run_all(&self, commands: &[Vec<String>]) -> Result<()> {
        for command in commands {
            let words = self.values.expand(command);
            let mut command = Command::new(&words[0]);
            command.args(&words[1..]).envs(&self.session.env);
            let status = command.stdin(Stdio::null()).stdout(Stdio::null()).status()?;
            ensure!(status.success(), "{words:?} failed");
        }
        Ok(())
    }
}
