//! The containers with which `crate::image` looks into an image, fetches packages and adds a layer.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail};
use bollard::query_parameters::DownloadFromContainerOptions;
use bytesize::ByteSize;
use futures_util::StreamExt;

use super::client::Download;
use super::files::commit;
use crate::backend::docker::Docker;
use crate::backend::docker::sandbox::DockerSandbox;
use crate::backend::{Chunk, Sandbox, SandboxSpec};
use crate::base::temporary;
use crate::image::{Container, Ended, Errand, LONG_CALL};
use crate::protocol::Limits;

/// Every Docker has it, and its default may be a sandbox that has no network.
const RUNTIME: &str = "runc";
/// In place of a run's id among its labels.
const RUN: &str = "errand";
/// Of each of its two outputs.
const MOST_KEPT: usize = 1 << 20;

struct ErrandsContainer<'a> {
    docker: &'a Docker,
    sandbox: Box<DockerSandbox<'a>>,
}

pub(super) fn create<'a>(docker: &'a Docker, errand: &Errand) -> Result<Box<dyn Container + 'a>> {
    let limits = Limits {
        cpus: None,
        memory: None,
        swap: ByteSize(0),
        pids: None,
        // As for a build: the private engine's bridge leads nowhere, and a proxy may be on loopback.
        network: if errand.has_network { "host" } else { "none" }.into(),
        disk: ByteSize(0),
        disk_reserve: ByteSize(0),
        output_tail: ByteSize(0),
    };
    let mut spec = SandboxSpec::new(RUN, &errand.image, RUNTIME, &limits, errand.command.clone());
    spec.settings.user = errand.as_root.then(|| "0:0".into());
    spec.settings.env.clone_from(&errand.variables);
    Ok(Box::new(ErrandsContainer { docker, sandbox: DockerSandbox::create(docker, &spec)? }))
}

impl Container for ErrandsContainer<'_> {
    fn upload(&self, tar: &File) -> Result<()> {
        self.docker.upload(self.sandbox.id(), &temporary::path(tar))
    }

    fn run(&self) -> Result<Ended> {
        let mut stream = self.sandbox.prepare()?;
        self.sandbox.start()?;
        let mut output = Vec::new();
        let mut errors = Vec::new();
        loop {
            let (kept, bytes) = match stream.next(LONG_CALL)? {
                Chunk::Stdout(bytes, _) => (&mut output, bytes),
                Chunk::Stderr(bytes) => (&mut errors, bytes),
                Chunk::Quiet => {
                    bail!("it did not end in {}", humantime::format_duration(LONG_CALL))
                }
                Chunk::End => break,
            };
            if kept.len() < MOST_KEPT {
                kept.extend_from_slice(&bytes);
            }
        }
        let code = self.sandbox.wait(self.docker.deadline())?.context("it did not end")?;
        Ok(Ended {
            succeeded: code == 0,
            output: String::from_utf8_lossy(&output).into_owned(),
            errors: String::from_utf8_lossy(&errors).into_owned(),
        })
    }

    fn download(&self, path: &Path) -> Box<dyn Read + '_> {
        let options = DownloadFromContainerOptions { path: path.to_string_lossy().into_owned() };
        let chunks = self.docker.client().download_from_container(self.sandbox.id(), Some(options));
        Box::new(Download::new(self.docker, "copy files out of a container", chunks.boxed()))
    }

    fn export(&self) -> Box<dyn Read + '_> {
        let chunks = self.docker.client().export_container(self.sandbox.id());
        Box::new(Download::new(self.docker, "export a container", chunks.boxed()))
    }

    fn commit(&self, tag: &str) -> Result<String> {
        commit(self.docker, self.sandbox.id(), tag)
    }
}
