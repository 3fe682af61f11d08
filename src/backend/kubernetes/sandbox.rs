//! A pod as a `Sandbox`, and whose fault it is when one ends badly.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::admission::REFUSED;
use super::api::Refusal;
use super::cluster::Cluster;
use super::exec::{self, ExecEnding, ExecStream, OutputSink};
use super::network::Witness;
use super::pod::{Created, Pod, shell};
use super::seen::{Seen, Stuck};
use super::spec::{PodRole, PodSpec};
use super::worker::Worker;
use crate::backend::{Output, Sandbox, StartMarks, Started};
use crate::base::interrupt::{self, POLL};
use crate::base::parallel::lock;
use crate::model::runtime_class::NO_CLASS;
use crate::model::{
    ArmFacts, ContainerState, Failure, FailureKind, Fault, PodFacts, PodLimits, Whereabouts,
};
use crate::node::agent::Notification;
use crate::runner;

/// Stands for the exit code of a command whose stream broke. `close` finds out whose fault it was.
const NO_CODE: i64 = 255;
/// From here on, an exit code is that of a kill.
const KILLED: i64 = 128;

/// Signals every process that runs the program `$2`.
const SIGNAL: &str = r#"for it in /proc/[0-9]*; do
    [ "$(head -c ${#2} "$it/cmdline")" = "$2" ] && kill -s "$1" "${it#/proc/}" && sent=1
    done; [ "$sent" ]"#;

const AWAIT_CLOSED: &str = r#"until [ -e /.bench/closed ]; do sleep 1; done; exec "$@""#;
const TELL_CLOSED: &str = ": >/.bench/closed";

/// For a container whose own command is the user's, and so must wait for the network's test.
pub fn once_closed(command: &[String]) -> Vec<String> {
    shell(AWAIT_CLOSED, &Vec::from_iter(command.iter().map(String::as_str)))
}

/// What is to run in a pod.
pub struct PodWork<'a> {
    pub command: Vec<String>,
    /// Tar files, to be unpacked in this order.
    pub archives: Vec<PathBuf>,
    /// Set if nothing may run until the pod's network has been shown closed.
    pub witness: Option<&'a Witness>,
    /// For an arm's first pod, which stays Pending by the arm's fault and not the cluster's.
    pub is_probe: bool,
}

pub struct PodSandbox<'a> {
    worker: &'a Worker,
    spec: PodSpec,
    work: PodWork<'a>,
    /// For the command's output, if that is wanted.
    sink: Mutex<Option<OutputSink>>,
    /// The sandbox's own command comes first, if it has one.
    commands: Mutex<Vec<PodCommand>>,
    has_runner: OnceLock<()>,
    is_closed: bool,
    pod: Pod<'a>,
}

#[derive(Clone)]
struct PodCommand {
    program: String,
    exec: Arc<ExecStream>,
}

impl PodCommand {
    fn exit_code(&self) -> Option<i64> {
        self.exec.ending().map(|ending| match ending {
            ExecEnding::Exited(code) => code,
            ExecEnding::Broken(_) => NO_CODE,
        })
    }

    /// Why its output may have been cut short.
    fn break_in_stream(&self, has_failed: bool) -> Option<String> {
        // The API server reports success for a stream that the node closed without a word.
        let is_unconfirmed =
            self.program == runner::PATH && self.exec.course.confirmed.get().is_none();
        match self.exec.ending()? {
            ExecEnding::Broken(why) => Some(why),
            ExecEnding::Exited(0) if has_failed && is_unconfirmed => Some("it ended early".into()),
            ExecEnding::Exited(_) => None,
        }
    }
}

impl<'a> PodSandbox<'a> {
    pub fn new(worker: &'a Worker, spec: PodSpec, work: PodWork<'a>) -> Self {
        let pod = Pod::new(&worker.cluster);
        Self {
            worker,
            spec,
            work,
            sink: Default::default(),
            commands: Default::default(),
            has_runner: Default::default(),
            is_closed: false,
            pod,
        }
    }

    fn command(&self, number: usize) -> Result<PodCommand> {
        lock(&self.commands).get(number).cloned().context("the pod has no such command")
    }

    /// Whether the sandbox's own command, if it has one, is its container's.
    fn has_no_exec(&self) -> bool {
        // A sandbox that only waits for execs needs no command: its container does just that.
        let only_waits = self.work.command.starts_with(&runner::command(&["sleep"]));
        (only_waits && self.work.archives.is_empty()) || self.spec.command.is_some()
    }

    /// Gives the time that is no part of the start.
    fn launch(&self, sink: OutputSink) -> Result<Duration> {
        let Created { uid, limits } = self.pod.request(&self.spec)?;
        self.worker.tell(Notification::Created { pod: self.pod.name.clone(), uid });
        self.check_limits(limits)?;
        let seen = self.pod.await_start(self.worker.cluster.api.deadline)?;
        let PodWork { command, archives, witness, .. } = &self.work;
        let start = Instant::now();
        let mut untimed = self.filling(&seen)?;
        let needs_files =
            !archives.is_empty() || command.first().is_some_and(|it| it == runner::PATH);
        if witness.is_some() || needs_files && !self.has_no_exec() {
            let tell = |has_ended| {
                self.worker.tell(Notification::Copying { pod: self.pod.name.clone(), has_ended });
            };
            tell(false);
            let readied = self.make_ready();
            tell(true);
            readied?;
            untimed += start.elapsed();
        }
        if !self.has_no_exec() {
            self.run(command, sink)?;
        }
        Ok(untimed)
    }

    /// Brings in the files, and waits until the network is closed.
    fn make_ready(&self) -> Result<()> {
        self.pod.deliver(&self.work.archives)?;
        self.has_runner.get_or_init(|| ());
        let Some(witness) = self.work.witness else { return Ok(()) };
        witness.await_closed(&self.pod)?;
        if self.spec.command.is_some() {
            let (code, said) = self.pod.ask(TELL_CLOSED, &[])?;
            ensure!(code == 0, "the pod's command could not be started: {said}");
        }
        Ok(())
    }

    /// The report gives the limits that the arm was granted at the start, so they must still hold.
    fn check_limits(&self, granted: PodLimits) -> Result<()> {
        let Cluster { admitted, limits, .. } = &*self.worker.cluster;
        if self.spec.limits != *limits || self.spec.role != PodRole::Guest {
            return Ok(());
        }
        let class = self.spec.class.as_deref().unwrap_or(NO_CLASS);
        ensure!(
            admitted.arms.iter().any(|arm| arm.class == class && arm.pod.limits == granted),
            "admission gave the pod other limits than when the run began: {granted}"
        );
        Ok(())
    }

    /// The time in which init containers copied the image's files to the volumes.
    fn filling(&self, seen: &Seen) -> Result<Duration> {
        if !self.spec.mounts.iter().any(|mount| mount.is_filled) {
            return Ok(Duration::ZERO);
        }
        match seen.sandbox_up.zip(seen.container_due) {
            Some((from, to)) if from < to => Ok(to - from),
            _ => bail!("the pod's events did not arrive, so its start cannot be timed"),
        }
    }

    /// Gives the command's number.
    fn run(&self, command: &[String], sink: OutputSink) -> Result<usize> {
        let (program, args) = command.split_first().context("a command is empty")?;
        let args = Vec::from_iter(args.iter().map(String::as_str));
        let has_run = |it: &PodCommand| it.program == *program && it.exit_code() == Some(0);
        let line = if program == runner::PATH {
            runner::command(&[&["confirm"], &args[..]].concat())
        } else if lock(&self.commands).iter().any(has_run) {
            command.to_vec()
        } else {
            // An exec of a missing program has no exit code, and can leave a gVisor pod unremovable.
            shell(r#"exec "$@""#, &[&[program.as_str()], &args[..]].concat())
        };
        let exec = Arc::new(self.pod.exec(&line, sink)?);
        let mut commands = lock(&self.commands);
        commands.push(PodCommand { program: program.clone(), exec });
        Ok(commands.len() - 1)
    }

    fn fault(&self, error: anyhow::Error) -> Fault {
        // A repeat with higher limits than the run's would be refused however often it was tried.
        if self.spec.limits != self.worker.cluster.limits && Refusal::has(&error, &REFUSED) {
            let cause = "the namespace does not allow the higher limit that this needs";
            let failure = Failure::new(FailureKind::Runtime, cause);
            return failure.with_output(error.root_cause().to_string()).into();
        }
        if let Some(stuck) = error.downcast_ref::<Stuck>().filter(|_| self.work.is_probe) {
            return Failure::new(FailureKind::Runtime, stuck.to_string()).into();
        }
        error.downcast::<Failure>().map_or_else(Fault::from, Fault::Arm)
    }

    /// What is seen of the pod, once that explains a command that was killed.
    fn seen(&self) -> Result<Seen> {
        let was_killed = lock(&self.commands).iter().any(|it| it.exit_code() >= Some(KILLED));
        if was_killed { self.pod.settled() } else { Ok(self.pod.seen()) }
    }

    /// Removes the pod. Fails if the cluster may have caused whatever happened in it.
    fn close(&mut self, has_failed: bool) -> Result<()> {
        self.is_closed = true;
        let broken = lock(&self.commands).iter().find_map(|it| it.break_in_stream(has_failed));
        let seen = if broken.is_some() { self.pod.settled() } else { self.seen() };
        self.worker.tell(Notification::Leaving { pod: self.pod.name.clone() });
        self.pod.remove()?;
        match broken.filter(|_| seen.is_ok_and(|seen| seen.exit.is_none())) {
            Some(why) => bail!("an exec stream broke: {why}"),
            None => Ok(()),
        }
    }
}

impl Sandbox for PodSandbox<'_> {
    fn id(&self) -> &str {
        &self.pod.name
    }

    fn prepare(&self) -> Result<Box<dyn Output>, Fault> {
        let (sink, output) = exec::channel(&self.worker.cluster.api);
        *lock(&self.sink) = Some(sink);
        Ok(self.worker.cluster.board.watching(output, &self.pod.name))
    }

    fn start(&self) -> Result<Started, Fault> {
        let sink = lock(&self.sink).take();
        let sink = sink.unwrap_or_else(|| exec::channel(&self.worker.cluster.api).0);
        let untimed_copy = self.launch(sink).map_err(|error| self.fault(error))?;
        Ok(Started { untimed_copy })
    }

    fn describe(&self, facts: &mut ArmFacts) -> Result<(), Fault> {
        let asked = self.pod.ask("cat /proc/self/status /proc/mounts", &[]);
        let (_, said) = asked.map_err(|error| self.fault(error))?;
        let admitted = self.worker.cluster.admitted.arm(&facts.name);
        facts.pod = admitted.map(|arm| complete(arm.pod.clone(), &said));
        Ok(())
    }

    fn start_marks(&self) -> Option<StartMarks> {
        let seen = self.pod.seen();
        let command = self.command(0).ok()?;
        let course = &command.exec.course;
        Some(StartMarks {
            scheduled: seen.scheduled,
            sandbox_up: seen.sandbox_up,
            started: seen.started,
            first_output: course.first_output.get().or(course.ended.get()).copied(),
        })
    }

    fn wait(&self, limit: Duration) -> Result<Option<i64>, Fault> {
        if self.has_no_exec() {
            let seen = self.worker.cluster.board.wait(&self.pod.name, limit, Seen::has_ended)?;
            return Ok(seen.exit.map(|exit| exit.code));
        }
        let command = self.command(0)?;
        let start = Instant::now();
        while let Some(left) = limit.checked_sub(start.elapsed()) {
            if command.exec.wait(left.min(POLL))?.is_some() {
                break;
            }
            // The stream of a lost node never ends.
            if let Some(trouble) = self.pod.seen().trouble {
                return Err(anyhow!(trouble).into());
            }
        }
        Ok(command.exit_code())
    }

    fn exec(&self, command: &[String]) -> Result<(String, Box<dyn Output>), Fault> {
        if command.first().is_some_and(|it| it == runner::PATH) && self.has_runner.set(()).is_ok() {
            self.pod.deliver(&[]).map_err(|error| self.fault(error))?;
        }
        let (sink, output) = exec::channel(&self.worker.cluster.api);
        let number = self.run(command, sink).map_err(|error| self.fault(error))?;
        Ok((number.to_string(), self.worker.cluster.board.watching(output, &self.pod.name)))
    }

    fn exec_exit_code(&self, exec: &str) -> Result<Option<i64>, Fault> {
        Ok(self.command(exec.parse().context("that is no command's number")?)?.exit_code())
    }

    fn last_command_ended(&self) -> Option<Instant> {
        lock(&self.commands).last()?.exec.course.ended.get().copied()
    }

    fn state(&self) -> Result<ContainerState, Fault> {
        let exit = self.seen()?.exit;
        let own = self.command(0).ok().filter(|_| !self.has_no_exec());
        let own = own.and_then(|command| command.exit_code());
        let exit_code = exit.as_ref().map(|exit| exit.code).or(own);
        Ok(ContainerState {
            id: self.pod.name.clone(),
            name: self.pod.name.clone(),
            runtime: self.spec.class.clone().unwrap_or_default(),
            running: exit_code.is_none(),
            pid: None,
            exit_code,
            oom_killed: exit.is_some_and(|exit| exit.is_out_of_memory),
            whereabouts: Whereabouts::Containerd,
        })
    }

    /// Kubernetes has no call for it, and only the runner is ever signalled.
    fn signal(&self, signal: &str) -> Result<(), Fault> {
        let asked = self.pod.ask(SIGNAL, &[signal.trim_start_matches("SIG"), runner::PATH]);
        match asked.map_err(|error| self.fault(error))? {
            (0, _) => Ok(()),
            (_, said) => {
                let failure = Failure::new(FailureKind::Exit, "the runner could not be signalled");
                Err(failure.with_output(said).into())
            }
        }
    }

    fn remove(mut self: Box<Self>) -> Result<(), Fault> {
        Ok(self.close(false)?)
    }
}

/// Adds what a pod's own `status` and `mounts` show. The runner's folder is an `emptyDir` too.
fn complete(admitted: PodFacts, said: &str) -> PodFacts {
    let mut user = None;
    let mut volume = None;
    for line in said.lines() {
        match Vec::from_iter(line.split_whitespace())[..] {
            ["Uid:", id, ..] => user = id.parse().ok(),
            [_, "/.bench", file_system, ..] => volume = Some(file_system.to_owned()),
            _ => {}
        }
    }
    // The probe runs as its image's user, where the work may be given another.
    PodFacts { user: admitted.user.or(user), volume, ..admitted }
}

/// A sandbox is dropped unremoved when its sample has failed.
impl Drop for PodSandbox<'_> {
    fn drop(&mut self) {
        if !self.is_closed
            && let Err(error) = self.close(true)
            && interrupt::check().is_ok()
        {
            self.worker.report(error);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_running_pod_tells_its_user_and_what_its_volume_is() {
        let said = "Name:\tcat\nUid:\t7\t7\t7\t7\nnone / 9p rw 0 0\nnone /.bench tmpfs rw 0 0\n";
        let seen = complete(PodFacts::default(), said);
        assert_eq!((seen.user, seen.volume.as_deref()), (Some(7), Some("tmpfs")));
        assert_eq!(complete(PodFacts { user: Some(9), ..seen }, said).user, Some(9));
        assert_eq!(complete(PodFacts::default(), "cat: denied"), PodFacts::default());
    }
}
