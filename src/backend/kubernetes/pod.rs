//! One pod, from the request until it is gone.

use std::io::Read;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use humantime::format_duration;
use kube::api::DeleteParams;

use super::admission::{self, REFUSED};
use super::api::Refusal;
use super::cluster::Cluster;
use super::exec::{self, ExecEnding, ExecStream, OutputSink};
use super::refusal;
use super::seen::Seen;
use super::spec::PodSpec;
use crate::backend::{Chunk, Output};
use crate::base::interrupt;
use crate::base::text::said;
use crate::model::{Failure, FailureKind, Obstacle, PodLimits};
use crate::runner;

/// How long after a container's death the pod's status may take to tell of it.
const STATUS_DELAY: Duration = Duration::from_secs(4);
/// The longest wait for a node to confirm a removal.
const REMOVAL: Duration = Duration::from_secs(60);
/// The same for a pod that is in trouble.
const TROUBLED_REMOVAL: Duration = Duration::from_secs(10);
const NOT_FOUND: u16 = 404;
const TRIES: u32 = 4;

/// Reads the runner from standard input, and becomes it. `head` may read ahead, so the files are
/// sent only once the runner has answered.
const RECEIVE: &str = r#"head -c "$1" >"$2" && chmod 755 "$2" && exec "$2" unpack "$3""#;

/// A pod as admission has left it.
pub struct Created {
    pub uid: String,
    pub limits: PodLimits,
}

/// Dropping it removes it.
pub struct Pod<'a> {
    pub name: String,
    cluster: &'a Cluster,
    may_exist: AtomicBool,
}

impl<'a> Pod<'a> {
    /// Only a name so far.
    pub fn new(cluster: &'a Cluster) -> Self {
        Self { name: cluster.new_name(), cluster, may_exist: false.into() }
    }

    /// Takes back one that was `released`.
    pub fn named(cluster: &'a Cluster, name: &str) -> Self {
        Self { name: name.to_owned(), cluster, may_exist: true.into() }
    }

    /// For a call to one that was `released`. Dropping this leaves it running.
    pub fn lent(cluster: &'a Cluster, name: &str) -> Self {
        Self { name: name.to_owned(), cluster, may_exist: false.into() }
    }

    /// Leaves it running, and gives its name.
    pub fn released(self) -> String {
        self.may_exist.store(false, Ordering::Relaxed);
        self.name.clone()
    }

    /// Outside a sample, where a quota that is slow to count a removal only needs another try.
    pub fn requested(cluster: &'a Cluster, spec: &PodSpec) -> Result<Self> {
        let mut tries = 1;
        loop {
            let pod = Self::new(cluster);
            match pod.request(spec) {
                Err(error) if error.is::<Refusal>() && tries < TRIES => tries += 1,
                requested => return requested.map(|_| pod),
            }
            interrupt::sleep(Duration::from_secs(1))?;
        }
    }

    /// If admission refuses it, the error is a `Refusal` that names the obstacle and its fix.
    pub fn request(&self, spec: &PodSpec) -> Result<Created> {
        let Cluster { api, board, lease, common, .. } = self.cluster;
        lease.check()?;
        board.add(&self.name, spec.is_timed);
        // A call that got no answer may have made it.
        self.may_exist.store(true, Ordering::Relaxed);
        let mut created = api.create("create a pod", &api.pods, spec.render(&self.name, common));
        if let Some(refused) = created.as_mut().err().and_then(|it| it.downcast_mut::<Refusal>())
            && REFUSED.contains(&refused.code)
        {
            let Obstacle { reason, fix } = refusal::explain(&refused.message, &spec.limits);
            refused.message = format!("{reason}. Fix: {fix}");
        }
        let pod = created?;
        let uid = pod.metadata.uid.unwrap_or_default();
        Ok(Created { uid, limits: admission::limits_of(&pod.data) })
    }

    pub fn seen(&self) -> Seen {
        self.cluster.board.get(&self.name)
    }

    /// Fails if the pod ends or gets stuck before `has_come` holds. The error is a `Failure` if
    /// its container died by itself, and `Stuck` if Kubernetes says why it stays Pending.
    pub fn wait_until(&self, limit: Duration, has_come: impl Fn(&Seen) -> bool) -> Result<Seen> {
        let is_done = |seen: &Seen| has_come(seen) || seen.has_ended() || seen.stuck.is_some();
        let seen = self.cluster.board.wait(&self.name, limit, is_done)?;
        if let Some(error) = cause_of_end(&seen) {
            return Err(error);
        }
        if has_come(&seen) {
            return Ok(seen);
        }
        if let Some(stuck) = seen.stuck {
            bail!(stuck);
        }
        let remark = seen.remark.map(|remark| format!("; its last warning: {remark}"));
        let limit = format_duration(limit);
        let remark = remark.unwrap_or_default();
        let trouble = format!("the pod was still Pending after {limit}{remark}");
        self.cluster.board.change(&self.name, |seen| seen.suffer(trouble.clone()));
        bail!(trouble)
    }

    pub fn await_start(&self, limit: Duration) -> Result<Seen> {
        self.wait_until(limit, |seen| seen.started.is_some())
    }

    /// What is seen once the status has had time to tell of a death.
    pub fn settled(&self) -> Result<Seen> {
        Ok(self.cluster.board.wait(&self.name, STATUS_DELAY, Seen::has_ended)?)
    }

    /// The pod's own fate explains a failed call better than the call's error does.
    fn blame(&self, error: anyhow::Error) -> anyhow::Error {
        match self.settled() {
            Ok(seen) => cause_of_end(&seen).unwrap_or(error),
            Err(interrupted) => interrupted,
        }
    }

    pub fn exec(&self, command: &[String], sink: OutputSink) -> Result<ExecStream> {
        ExecStream::start(&self.cluster.api, &self.name, command, false, sink)
            .map_err(|it| self.blame(it))
    }

    /// Runs a short script of ours. Gives its exit code and what it printed.
    pub fn ask(&self, script: &str, args: &[&str]) -> Result<(i64, String)> {
        let (sink, mut output) = exec::channel(&self.cluster.api);
        let exec = self.exec(&shell(script, args), sink)?;
        self.finish(&exec, &mut *output, String::new())
    }

    /// Brings in the runner, and unpacks these tar files at `/`.
    pub fn deliver(&self, archives: &[PathBuf]) -> Result<()> {
        let api = &self.cluster.api;
        let limit = self.cluster.api.deadline;
        let size = runner::BINARY.len().to_string();
        let count = archives.len().to_string();
        let command = shell(RECEIVE, &[&size, runner::PATH, &count]);
        let (sink, mut output) = exec::channel(api);
        let exec = ExecStream::start(api, &self.name, &command, true, sink)
            .map_err(|it| self.blame(it))?;
        let mut said = String::new();
        if exec.send(runner::BINARY, limit)? {
            match output.next(limit)? {
                Chunk::Stdout(..) => send_files(&exec, archives, limit)?,
                Chunk::Stderr(bytes) => said += &String::from_utf8_lossy(&bytes),
                Chunk::Quiet | Chunk::End => {}
            }
        }
        match self.finish(&exec, &mut *output, said)? {
            (0, _) if exec.course.confirmed.get().is_some() => Ok(()),
            (0, _) => {
                Err(self.blame(anyhow!("the stream broke while files were copied to the pod")))
            }
            (_, said) => {
                let mut cause =
                    "the runner and the files could not be copied into the pod".to_owned();
                if self.cluster.common.is_restricted {
                    cause += ", which may not run as root; use --storage volume";
                }
                Err(self.blame(Failure::new(FailureKind::Exit, cause).with_output(said).into()))
            }
        }
    }

    fn finish(
        &self,
        exec: &ExecStream,
        output: &mut dyn Output,
        mut said: String,
    ) -> Result<(i64, String)> {
        while let Chunk::Stdout(bytes, _) | Chunk::Stderr(bytes) =
            output.next(self.cluster.api.deadline)?
        {
            said += &String::from_utf8_lossy(&bytes);
        }
        match exec.ending() {
            Some(ExecEnding::Exited(code)) => Ok((code, said)),
            Some(ExecEnding::Broken(why)) => {
                Err(self.blame(anyhow!("an exec stream broke: {why}")))
            }
            None => Err(self.blame(anyhow!("an exec stream fell silent"))),
        }
    }

    /// Waits until its node has removed it. Fails if the cluster has disturbed it at any time.
    pub fn remove(&self) -> Result<()> {
        if !self.may_exist.swap(false, Ordering::Relaxed) {
            return Ok(());
        }
        let board = &self.cluster.board;
        board.change(&self.name, |seen| seen.is_leaving = true);
        let removed = self.delete_and_wait();
        let trouble = self.seen().trouble;
        board.forget(&self.name);
        trouble.map_or(removed, |trouble| Err(anyhow!(trouble)))
    }

    /// Without waiting for its node, for a pod that was not measured.
    pub fn strike_off(self) -> Result<()> {
        self.may_exist.store(false, Ordering::Relaxed);
        self.cluster.board.forget(&self.name);
        self.delete(&DeleteParams::default().grace_period(0)).map(drop)
    }

    fn delete_and_wait(&self) -> Result<()> {
        let first = self.delete(&DeleteParams::default());
        let mut exists = first.as_ref().ok().copied();
        // A pod that stayed would run beside the next sample.
        for _ in 1..TRIES {
            if exists.is_none() {
                interrupt::sleep(Duration::from_secs(1))?;
                exists = self.delete(&DeleteParams::default()).ok();
            }
        }
        if exists == Some(true) {
            let limit = if self.seen().trouble.is_some() { TROUBLED_REMOVAL } else { REMOVAL };
            let is_over = |seen: &Seen| seen.is_gone || seen.is_node_lost;
            if !self.cluster.board.wait(&self.name, limit, is_over)?.is_gone {
                self.delete(&DeleteParams::default().grace_period(0))?;
                bail!("the node did not remove the pod within {}", format_duration(limit));
            }
        }
        first.map(drop)
    }

    /// Whether it was there.
    fn delete(&self, how: &DeleteParams) -> Result<bool> {
        let api = &self.cluster.api;
        match api.call_to_end("delete a pod", api.pods.delete(&self.name, how)) {
            Err(error) if Refusal::has(&error, &[NOT_FOUND]) => Ok(false),
            answer => answer.map(|_| true),
        }
    }
}

impl Drop for Pod<'_> {
    fn drop(&mut self) {
        // The sweep at the end of the session tries again.
        let _ = self.remove();
    }
}

fn send_files(exec: &ExecStream, archives: &[PathBuf], limit: Duration) -> Result<()> {
    let mut buffer = vec![0; 1 << 20];
    for archive in archives {
        let mut file = fs_err::File::open(archive)?;
        while let size @ 1.. = file.read(&mut buffer)? {
            if !exec.send(&buffer[..size], limit)? {
                // Its ending says why.
                ensure!(exec.ending().is_some(), "the pod stopped taking its files");
                return Ok(());
            }
        }
    }
    Ok(())
}

fn cause_of_end(seen: &Seen) -> Option<anyhow::Error> {
    if let Some(trouble) = &seen.trouble {
        return Some(anyhow!(trouble.clone()));
    }
    let exit = seen.exit.as_ref()?;
    let failure = if exit.is_out_of_memory {
        Failure::new(FailureKind::OutOfMemory, "the container was killed for memory")
    } else {
        Failure::new(FailureKind::Runtime, format!("the container exited with {}", exit.code))
    };
    Some(failure.with_output(&exit.message).into())
}

/// An error as one line, with what a container said as it failed.
pub fn in_words(error: &anyhow::Error) -> String {
    let said = error.downcast_ref::<Failure>().map(|failure| said(&failure.output));
    format!("{error:#}{}", said.unwrap_or_default())
}

pub fn shell(script: &str, args: &[&str]) -> Vec<String> {
    ["sh", "-c", script, "sh"].iter().chain(args).map(|&word| word.to_owned()).collect()
}
