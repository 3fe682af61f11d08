//! Starting a command, waiting for it, and looking after what it leaves running.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::process::ExitStatusExt;
use std::process::{self, Command, ExitStatus, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use super::background::{LOOK_EVERY, StartUp};
use super::processes;
use crate::sys;
use crate::sys::signal::{self, SIGCHLD, Signal};
use crate::sys::spawn::{Launch, Program};
use crate::tail::Tail;
use crate::wire::Done;

/// The most that a pipe can be made to hold, and so the most that an ended command left in it.
const PIPE_CAPACITY: usize = 1 << 20;
const READ_SIZE: usize = 1 << 16;
/// After this, what cannot be killed is left to the container's removal.
const KILL_PATIENCE: Duration = Duration::from_secs(5);
const HELPERS_PATIENCE: Duration = Duration::from_millis(100);

pub struct Children {
    /// Readable when a child has ended.
    exits: File,
    /// Opened once: a step may delete it.
    null: File,
    /// The output of earlier commands' children. Unread, it would block them; closed, kill them.
    lingering: Vec<PipeReader>,
    buffer: Vec<u8>,
}

/// A command that has been started.
struct Running {
    pid: u32,
    /// Just before its start.
    start: Instant,
    /// `None` once it has been read to its end.
    output: Option<PipeReader>,
    /// Our copy of the command's end stays open until the command has ended, so that its exit wakes
    /// us once and not twice.
    writer: PipeWriter,
    tail: Tail,
}

/// What has ended a wait.
struct Woken {
    child_ended: bool,
    has_output: bool,
}

impl Children {
    pub fn new() -> io::Result<Self> {
        sys::process::adopt_orphans();
        Ok(Self {
            exits: Signal::block(SIGCHLD).file()?,
            null: File::open("/dev/null")?,
            lingering: Vec::new(),
            buffer: vec![0; READ_SIZE],
        })
    }

    /// Times a command from just before its start until it is reaped.
    pub fn run(&mut self, program: &Program, limit: Duration, tail: usize) -> io::Result<Done> {
        let mut running = self.start(program, tail)?;
        let status = self.follow(&mut running, limit)?;
        let elapsed = running.start.elapsed();

        drop(running.writer);
        if status.is_none() {
            kill_tree(running.pid);
        }
        let left_running = reap_all();
        self.read_rest(running.output, &mut running.tail)?;
        let exit_code = status.and_then(exit_code);
        Ok(Done { exit_code, elapsed, left_running, ..printed(&running.tail) })
    }

    /// Times a command's launch, and waits until it has started up or ended. Gives its session if
    /// it still runs.
    pub fn leave_running(
        &mut self,
        program: &Program,
        mut start_up: StartUp,
        limit: Duration,
        tail: usize,
    ) -> io::Result<(Done, Option<u32>)> {
        let mut running = self.start(program, tail)?;
        let elapsed = running.start.elapsed();
        let status = loop {
            let status = self.follow(&mut running, LOOK_EVERY)?;
            let so_far = running.start.elapsed();
            if status.is_some() || so_far >= limit || start_up.is_over(running.pid, so_far) {
                break status;
            }
        };

        drop(running.writer);
        self.read_rest(running.output, &mut running.tail)?;
        let done = Done {
            exit_code: status.map_or(Some(0), exit_code),
            elapsed,
            left_running: reap_all(),
            ..printed(&running.tail)
        };
        Ok((done, status.is_none().then_some(running.pid)))
    }

    /// Starts a command, and kills it as at its limit once it `has_begun`.
    pub fn cut_short(
        &mut self,
        program: &Program,
        has_begun: impl Fn() -> bool,
        limit: Duration,
    ) -> io::Result<()> {
        let mut running = self.start(program, 0)?;
        while !has_begun() && running.start.elapsed() < limit {
            if self.follow(&mut running, Duration::from_millis(5))?.is_some() {
                return Err(io::Error::other("the command ended before its limit"));
            }
        }
        kill_tree(running.pid);
        Ok(())
    }

    /// A wrap's helpers may end a moment after its command. Tells whether any child still runs then.
    pub fn await_helpers(&mut self) -> io::Result<bool> {
        let start = Instant::now();
        while reap_all() {
            let Some(left) = HELPERS_PATIENCE.checked_sub(start.elapsed()) else { return Ok(true) };
            self.wait(None, left)?;
        }
        Ok(false)
    }

    /// The one place where a user's command is started.
    fn start(&self, program: &Program, tail: usize) -> io::Result<Running> {
        let (reader, writer) = io::pipe()?;
        let mut launch = Launch::new(program, self.null.as_fd(), writer.as_fd());
        let start = Instant::now();
        let pid = launch.start()?;
        Ok(Running { pid, start, output: Some(reader), writer, tail: Tail::new(tail) })
    }

    /// Reads a command's output until it ends, or for as long as `limit`.
    fn follow(&mut self, running: &mut Running, limit: Duration) -> io::Result<Option<ExitStatus>> {
        let start = Instant::now();
        while let Some(left) = limit.checked_sub(start.elapsed()) {
            let woken = self.wait(running.output.as_ref().map(AsRawFd::as_raw_fd), left)?;
            if woken.has_output {
                self.read(&mut running.output, &mut running.tail)?;
            }
            if woken.child_ended
                && let Some(status) = reap(running.pid)
            {
                return Ok(Some(status));
            }
        }
        Ok(None)
    }

    /// Acts as the container's init for a while.
    pub fn stay(&mut self, life: Duration) -> io::Result<()> {
        let start = Instant::now();
        while let Some(left) = life.checked_sub(start.elapsed()) {
            self.wait(None, left)?;
            reap_all();
        }
        Ok(())
    }

    /// Where the container outlives us, so must the readers of what was left running.
    pub fn hand_over(self) -> io::Result<()> {
        if process::id() == 1 {
            return Ok(());
        }
        for pipe in self.lingering {
            let mut drain = Command::new("/proc/self/exe");
            drain.arg("drain").stdin(pipe).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        }
        Ok(())
    }

    /// Sleeps until a child ends or `output` has more, and meanwhile empties the lingering pipes.
    fn wait(&mut self, output: Option<i32>, limit: Duration) -> io::Result<Woken> {
        // A negative descriptor is never ready.
        let own = [self.exits.as_raw_fd(), output.unwrap_or(-1)];
        let lingering = self.lingering.iter().map(AsRawFd::as_raw_fd);
        let ready = sys::file::readable(own.into_iter().chain(lingering), limit)?;
        let mut others = ready[own.len()..].iter();
        self.lingering.retain_mut(|pipe| {
            others.next() != Some(&true) || pipe.read(&mut self.buffer).is_ok_and(|size| size > 0)
        });
        let child_ended = ready[0] && self.exits.read(&mut self.buffer)? > 0;
        Ok(Woken { child_ended, has_output: ready[1] })
    }

    /// Reads once, and closes the pipe at its end.
    fn read(&mut self, pipe: &mut Option<PipeReader>, tail: &mut Tail) -> io::Result<usize> {
        let size = pipe.as_mut().map_or(Ok(0), |pipe| pipe.read(&mut self.buffer))?;
        tail.push(&self.buffer[..size]);
        if size == 0 {
            *pipe = None;
        }
        Ok(size)
    }

    /// Takes what an ended command left in its pipe, without waiting for its children.
    fn read_rest(&mut self, mut pipe: Option<PipeReader>, tail: &mut Tail) -> io::Result<()> {
        let mut taken = 0;
        while let Some(reader) = &pipe
            && taken <= PIPE_CAPACITY
            && sys::file::is_readable(reader, Duration::ZERO)?
        {
            taken += self.read(&mut pipe, tail)?;
        }
        self.lingering.extend(pipe);
        Ok(())
    }
}

fn printed(tail: &Tail) -> Done {
    Done { output: tail.bytes().to_vec(), output_bytes: tail.total(), ..Done::default() }
}

/// Reaps ended children until `pid` is one of them.
fn reap(pid: u32) -> Option<ExitStatus> {
    while let Ok(Some((ended, status))) = sys::process::reap() {
        if ended == pid {
            return Some(status);
        }
    }
    None
}

/// Tells whether any child still runs.
fn reap_all() -> bool {
    loop {
        match sys::process::reap() {
            Ok(Some(_)) => {}
            others => return others.is_ok(),
        }
    }
}

/// As a shell gives it.
pub fn exit_code(status: ExitStatus) -> Option<i32> {
    status.code().or(status.signal().map(|number| 128 + number))
}

/// Kills a command and all that came of it. The children of each one killed become ours, whichever
/// session they moved to, so killing our own until none is left reaches them all. Those with a
/// lower pid than the command's were left by earlier steps, and later ones may need them.
fn kill_tree(command: u32) {
    let start = Instant::now();
    while start.elapsed() < KILL_PATIENCE {
        reap_all();
        let doomed: Vec<_> = own_children().filter(|pid| pid.unsigned_abs() >= command).collect();
        if doomed.is_empty() {
            return;
        }
        doomed.into_iter().for_each(signal::kill_group);
        thread::sleep(Duration::from_millis(1));
    }
}

fn own_children() -> impl Iterator<Item = i32> {
    let own = process::id();
    processes::all().filter(move |process| process.parent == own).map(|process| process.pid)
}
