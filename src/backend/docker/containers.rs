//! Docker's calls for containers and volumes.

use std::io::Cursor;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use bollard::errors::Error;
use bollard::models::{
    ContainerCreateBody, HealthConfig, HostConfig, HostConfigLogConfig, Mount, MountType,
    VolumeCreateRequest,
};
use bollard::query_parameters::{
    ContainerArchiveInfoOptions, RemoveContainerOptions, RemoveVolumeOptions,
    UploadToContainerOptions,
};
use tokio::io::AsyncReadExt;
use tokio_util::io::ReaderStream;

use super::Docker;
use super::connection::{CONFLICT, Late, NOT_FOUND, unless};
use crate::backend::SandboxSpec;
use crate::image::archive;
use crate::model::{ContainerState, Failure, FailureKind, Fault, Whereabouts};

impl Docker {
    /// Unpacks a tar file at `/`, with the parent folders that are missing. Before `start`, every
    /// runtime sees the result.
    pub fn upload(&self, id: &str, tar: &Path) -> Result<()> {
        let file = tokio::fs::File::from_std(fs_err::File::open(tar)?.into_file());
        let whole = Cursor::new(self.missing_folders(id, tar)?).chain(file);
        let body = bollard::body_try_stream(ReaderStream::with_capacity(whole, 1 << 20));
        let options = UploadToContainerOptions { path: "/".into(), ..Default::default() };
        let call = self.client().upload_to_container(id, Some(options), body);
        self.call("copy files into a container", self.deadline(), call)
    }

    /// Takes a name or a short id too.
    pub fn inspect(&self, id: &str) -> Result<ContainerState> {
        // The name goes into a URL as it is.
        let plain = id.starts_with(|c: char| c.is_ascii_alphanumeric())
            && id.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c));
        ensure!(plain, "{id:?} is not a container's name or id; `docker ps` lists them");
        let call = self.client().inspect_container(id, None);
        let found = self.call(&format!("find container {id}"), self.deadline(), call)?;
        let state = found.state.unwrap_or_default();
        let running = state.running == Some(true);
        Ok(ContainerState {
            id: found.id.unwrap_or_default(),
            name: found.name.unwrap_or_default().trim_start_matches('/').to_owned(),
            runtime: found.host_config.and_then(|config| config.runtime).unwrap_or_default(),
            running,
            pid: state.pid.and_then(|pid| pid.try_into().ok()).filter(|pid| *pid > 0),
            exit_code: state.exit_code.filter(|_| !running),
            oom_killed: state.oom_killed == Some(true),
            whereabouts: Whereabouts::Containerd,
        })
    }

    /// Works after an interrupt, since Docker cannot remove a gVisor container that is paused.
    pub fn resume(&self, id: &str) -> Result<()> {
        let call = self.client().unpause_container(id);
        self.call_to_end("resume the container", self.deadline(), call)
    }

    /// Works on a container that is gone.
    pub fn remove(&self, id: &str) -> Result<()> {
        let options = RemoveContainerOptions { force: true, v: true, link: false };
        self.remove_until_gone("remove a container", || {
            self.client().remove_container(id, Some(options.clone()))
        })
    }

    pub fn create_volume(&self, run: &str) -> Result<String> {
        crate::base::interrupt::check()?;
        // Named, because removing a container takes its anonymous volumes with it.
        let name = format!("bench-{run}-{:016x}", crate::base::random::unique());
        let request = VolumeCreateRequest {
            name: Some(name),
            labels: Some(self.run_labels(run)),
            ..Default::default()
        };
        let call = self.client().create_volume(request);
        Ok(self.call_to_end("create a volume", self.deadline(), call)?.name)
    }

    pub fn remove_volume(&self, name: &str) -> Result<()> {
        self.remove_until_gone("remove a volume", || {
            self.client().remove_volume(name, None::<RemoveVolumeOptions>)
        })
    }

    /// Entries for the parent folders that neither `tar` nor the container has. An entry for one
    /// that exists would change its owner and mode, or replace a link.
    fn missing_folders(&self, id: &str, tar: &Path) -> Result<Vec<u8>> {
        let members = archive::members(tar)?;
        let mut missing = Vec::new();
        for folder in archive::implied_folders(&members) {
            let path = Path::new("/").join(folder);
            // The runner's folder is ours and in every upload, so it is not worth a call.
            if Path::new(crate::runner::PATH).starts_with(&path) || !self.has_path(id, &path)? {
                missing.push(folder);
            }
        }
        Ok(archive::opening(&missing)?)
    }

    fn has_path(&self, id: &str, path: &Path) -> Result<bool> {
        let options = ContainerArchiveInfoOptions { path: path.to_string_lossy().into_owned() };
        let call =
            unless(&[NOT_FOUND], self.client().get_container_archive_info(id, Some(options)));
        Ok(self.call("look into a container", self.deadline(), call)?.is_some())
    }

    /// The body of the call that creates this container.
    pub fn request(&self, spec: &SandboxSpec) -> ContainerCreateBody {
        let limits = &spec.limits;
        let settings = &spec.settings;
        let signed = |bytes: u64| i64::try_from(bytes).unwrap_or(i64::MAX);
        let is_carrier = spec.command == crate::runner::command(&[]);
        let mount = |(folder, volume): (&String, &String)| Mount {
            target: Some(folder.clone()),
            source: Some(volume.clone()),
            typ: Some(MountType::VOLUME),
            // Every sandbox of a wrap has the same one, unless it is there to fill it.
            read_only: Some(folder == crate::runner::wire::TOOLS && !is_carrier),
            ..Default::default()
        };
        #[allow(clippy::cast_possible_truncation, reason = "the protocol bounds the count of CPUs")]
        let nano_cpus = limits.cpus.map(|cpus| (cpus * 1e9).round() as i64);
        let mut security =
            Vec::from_iter(settings.seccomp.iter().map(|it| format!("seccomp={it}")));
        // The kernel mounts a new `/proc` only where no part of the old one is covered.
        let uncovered = settings.allows_user_namespaces().then(Vec::new);
        if uncovered.is_some() {
            // No setuid program of the image may make a command root there.
            security.extend(["no-new-privileges", "apparmor=unconfined"].map(String::from));
        }
        ContainerCreateBody {
            image: Some(spec.image.clone()),
            entrypoint: Some(spec.command.clone()),
            user: settings.user.clone(),
            env: Some(settings.env.iter().map(|(name, value)| format!("{name}={value}")).collect()),
            labels: Some(self.run_labels(&spec.run)),
            // An image's health check would run commands inside the timed span.
            healthcheck: Some(HealthConfig {
                test: Some(vec!["NONE".into()]),
                ..Default::default()
            }),
            network_disabled: self.must_leave_network_alone(spec).then_some(true),
            host_config: Some(HostConfig {
                runtime: Some(spec.runtime.clone()),
                cap_add: Some(settings.capabilities.clone()),
                security_opt: (!security.is_empty()).then_some(security),
                masked_paths: uncovered.clone(),
                readonly_paths: uncovered,
                nano_cpus,
                memory: limits.memory.map(|memory| signed(memory.0)),
                memory_swap: limits
                    .memory
                    .map(|memory| signed(memory.0.saturating_add(limits.swap.0))),
                pids_limit: limits.pids.map(i64::from),
                network_mode: Some(limits.network.clone()),
                log_config: Some(HostConfigLogConfig { typ: Some("none".into()), config: None }),
                cgroup_parent: spec.cgroup_parent.clone(),
                mounts: Some(spec.volumes.iter().map(mount).collect()),
                auto_remove: Some(spec.purpose == crate::backend::Purpose::Density),
                init: Some(false),
                ..Default::default()
            }),
            ..Default::default()
        }
    }

    /// From release 28, Docker sets up a container's network through its process before it starts
    /// that. One that is to be restored has no process yet (containerd issue 12141). With the
    /// network disabled Docker skips the step, and the container still gets a namespace of its own.
    fn must_leave_network_alone(&self, spec: &SandboxSpec) -> bool {
        const FIRST_RELEASE: u32 = 28;
        let major = self.facts().version.split('.').next().and_then(|major| major.parse().ok());
        spec.restorable && spec.limits.network == "none" && major >= Some(FIRST_RELEASE)
    }

    /// A refusal or a hang is the runtime's fault as long as the engine itself is well.
    pub fn blame(&self, error: anyhow::Error) -> Fault {
        let failure = match error.downcast_ref() {
            Some(Error::DockerResponseServerError { message, .. })
                if !message.contains("no space left on device") =>
            {
                Failure::new(FailureKind::Runtime, error.to_string())
                    .with_output(crate::kata::readable(message))
            }
            _ if error.is::<Late>() => Failure::new(FailureKind::Timeout, error.to_string()),
            _ => return error.into(),
        };
        if self.check_health().is_ok() { failure.into() } else { self.watch.explain(error).into() }
    }

    /// A conflict means that a removal is already under way, so it passes by itself.
    pub(super) fn remove_until_gone<F: Future<Output = Result<(), Error>>>(
        &self,
        what: &str,
        call: impl Fn() -> F,
    ) -> Result<()> {
        let start = Instant::now();
        self.call_to_end(what, self.deadline(), async {
            loop {
                match call().await {
                    Err(Error::DockerResponseServerError { status_code: NOT_FOUND, .. }) => {
                        return Ok(());
                    }
                    Err(Error::DockerResponseServerError { status_code: CONFLICT, .. })
                        if start.elapsed() < self.deadline() / 2 =>
                    {
                        tokio::time::sleep(Duration::from_millis(50)).await;
                    }
                    other => return other,
                }
            }
        })
    }
}
