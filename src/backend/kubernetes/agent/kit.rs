//! This very program, packed with its libraries so that it runs in any image, and its pod.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use bytesize::ByteSize;
use itertools::Itertools;
use procfs::process::{MMPermissions, MMapPath, Process};
use tempfile::NamedTempFile;

use super::line::AgentLine;
use crate::backend::Note;
use crate::backend::kubernetes::admission::Admission;
use crate::backend::kubernetes::api::Connection;
use crate::backend::kubernetes::cluster::Cluster;
use crate::backend::kubernetes::pod::Pod;
use crate::backend::kubernetes::refusal::{self, Barrier};
use crate::backend::kubernetes::spec::{Common, PodImage, PodRole, PodSpec};
use crate::backend::kubernetes::{admission, images};
use crate::model::Obstacle;
use crate::protocol::Limits;

const FOLDER: &str = "/.bench/agent";

/// For a namespace in which every pod must have limits.
const CPUS: f64 = 1.0;
const MEMORY: ByteSize = ByteSize::mib(512);

pub struct Kit {
    pub spec: PodSpec,
    archive: NamedTempFile,
    command: Vec<String>,
}

impl Kit {
    /// The image is never the protocol's: whatever is in it runs as root on the node.
    pub fn new(
        api: &Connection,
        common: &Common,
        image: &str,
        limits: &Limits,
        warn: Note,
    ) -> Result<Self> {
        let with = |cpus, memory| {
            let limits = Limits { cpus, memory, ..limits.clone() };
            PodSpec { role: PodRole::Agent, ..PodSpec::new(PodImage::named(image), &limits) }
        };
        // Its subprocesses are measured, so if possible nothing throttles them.
        let mut spec = with(None, None);
        let mut answer = admission::try_pod(api, common, &spec)?;
        if let Admission::Refused(message) = &answer
            && matches!(Barrier::of(message), Barrier::LimitRange | Barrier::Quota)
        {
            spec = with(Some(CPUS), Some(MEMORY));
            answer = admission::try_pod(api, common, &spec)?;
        }
        match answer {
            Admission::Refused(message) => {
                let Obstacle { reason, .. } = refusal::explain(&message, &spec.limits);
                bail!(
                    "the node agent cannot run in {}, because {reason}. Use a namespace of the \
                     `privileged` Pod Security level with room for it, or leave out --node-agent",
                    api.namespace
                );
            }
            Admission::Granted(pod) => {
                if let Some(cpus) = admission::limits_of(&pod).cpus {
                    warn(&format!(
                        "the namespace gives the node agent a CPU limit of {cpus}, which may slow \
                         its readings and the statistics calls that it times"
                    ));
                }
            }
        }
        let (archive, command) = pack().context("cannot pack bench for the nodes")?;
        Ok(Self { spec, archive, command })
    }

    pub(super) fn launch(&self, cluster: &Arc<Cluster>, node: &str) -> Result<AgentLine> {
        let pod = Pod::requested(cluster, &self.spec.clone().on(node))?;
        pod.wait_until(cluster.api.deadline, |seen| seen.node.is_some())?;
        pod.await_start(images::LONGEST_PULL)?;
        pod.deliver(&[self.archive.path().to_owned()])?;
        AgentLine::open(cluster, pod, &self.command)
    }
}

/// Gives the tar file, and the command that starts the agent once it is unpacked.
fn pack() -> Result<(NamedTempFile, Vec<String>)> {
    let own = Process::myself()?;
    let program = own.exe()?;
    let mut tar = tar::Builder::new(NamedTempFile::new()?);
    // The runner unpacks only plain files, and a linker may leave holes in its output.
    tar.sparse(false);
    let mut add = |source: &Path, name: &str| {
        let path = format!("{FOLDER}/{name}");
        tar.append_file(&path[1..], fs_err::File::open(source)?.file_mut()).map(|()| path)
    };
    let code = own.maps()?.into_iter().filter(|map| map.perms.contains(MMPermissions::EXECUTE));
    let files = code.filter_map(|map| match map.pathname {
        MMapPath::Path(path) if path != program => Some(path),
        _ => None,
    });
    let mut loader = None;
    let mut libraries = Vec::new();
    for file in files.unique() {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        match add(&file, &name)? {
            path if name.starts_with("ld-") => loader = Some(path),
            path => libraries.push(path),
        }
    }
    // A static build has no loader. The link still leads to a program that has been replaced.
    let loading = loader.map(|loader| [loader, "--preload".into(), libraries.join(":")]);
    let own = [add(Path::new("/proc/self/exe"), "bench")?, "node-agent".into()];
    Ok((tar.into_inner()?, loading.into_iter().flatten().chain(own).collect()))
}
