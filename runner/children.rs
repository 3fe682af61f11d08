//! Starting a command, waiting for it, and looking after what it leaves running.

use std::fs::{self, File};
use std::io::{self, PipeReader, Read};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::process::ExitStatusExt;
use std::process::{self, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use std::{iter, thread};

use crate::spawn::{Launch, Program};
use crate::sys;
use crate::tail::Tail;
use crate::wire::Done;

/// The most that a pipe can be made to hold, and so the most that an ended command left in it.
const PIPE_CAPACITY: usize = 1 << 20;
const READ_SIZE: usize = 1 << 16;
/// After this, what cannot be killed is left to the container's removal.
const KILL_PATIENCE: Duration = Duration::from_secs(5);

pub struct Children {
    /// Readable when a child has ended.
    exits: File,
    /// Opened once: a step may delete it.
    null: File,
    /// The output of earlier commands' children. Unread, it would block them; closed, kill them.
    lingering: Vec<PipeReader>,
    buffer: Vec<u8>,
}

impl Children {
    pub fn new() -> io::Result<Self> {
        sys::adopt_orphans();
        Ok(Self {
            exits: sys::Signal::block(sys::SIGCHLD).file()?,
            null: File::open("/dev/null")?,
            lingering: Vec::new(),
            buffer: vec![0; READ_SIZE],
        })
    }

    /// Times a command from just before its start until it is reaped.
    pub fn run(&mut self, program: &Program, limit: Duration, tail: usize) -> io::Result<Done> {
        let (reader, writer) = io::pipe()?;
        let mut launch = Launch::new(program, self.null.as_fd(), writer.as_fd());
        let (mut output, mut tail) = (Some(reader), Tail::new(tail));

        let start = Instant::now();
        let pid = launch.start()?;
        // Our end of the pipe stays open until the command has ended, so that its exit wakes us
        // once and not twice.
        let status = loop {
            let Some(left) = limit.checked_sub(start.elapsed()) else { break None };
            let reader = output.as_ref().map(AsRawFd::as_raw_fd);
            let (ended, has_output) = self.wait(reader, left)?;
            if has_output {
                self.read(&mut output, &mut tail)?;
            }
            if let Some(status) = ended.then(|| reap(pid)).flatten() {
                break Some(status);
            }
        };
        let elapsed = start.elapsed();

        drop(writer);
        if status.is_none() {
            kill_tree(pid);
        }
        reap_all();
        self.read_rest(output, &mut tail)?;
        let exit_code =
            status.and_then(|status| status.code().or(status.signal().map(|n| 128 + n)));
        Ok(Done { exit_code, elapsed, out_of_memory: false, output: tail.bytes().to_vec() })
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

    /// Sleeps until something happens. Tells whether a child ended, and whether `output` has more.
    fn wait(&mut self, output: Option<i32>, limit: Duration) -> io::Result<(bool, bool)> {
        // A negative descriptor is never ready.
        let own = [self.exits.as_raw_fd(), output.unwrap_or(-1)];
        let lingering = self.lingering.iter().map(AsRawFd::as_raw_fd);
        let ready = sys::readable(own.into_iter().chain(lingering), limit)?;
        let mut others = ready[own.len()..].iter();
        self.lingering.retain_mut(|pipe| {
            others.next() != Some(&true) || pipe.read(&mut self.buffer).is_ok_and(|size| size > 0)
        });
        let ended = ready[0] && self.exits.read(&mut self.buffer)? > 0;
        Ok((ended, ready[1]))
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
        while let Some(fd) = pipe.as_ref().map(AsRawFd::as_raw_fd)
            && taken <= PIPE_CAPACITY
            && sys::readable(iter::once(fd), Duration::ZERO)?[0]
        {
            taken += self.read(&mut pipe, tail)?;
        }
        self.lingering.extend(pipe);
        Ok(())
    }
}

/// Reaps ended children until `pid` is one of them.
fn reap(pid: u32) -> Option<ExitStatus> {
    iter::from_fn(|| sys::reap().ok()?).find(|(ended, _)| *ended == pid).map(|(_, status)| status)
}

fn reap_all() {
    while let Ok(Some(_)) = sys::reap() {}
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
        doomed.into_iter().for_each(sys::kill_group);
        thread::sleep(Duration::from_millis(1));
    }
}

fn own_children() -> impl Iterator<Item = i32> {
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(|entry| {
        let pid = entry.file_name().to_str()?.parse().ok()?;
        let stat = fs::read(entry.path().join("stat")).ok()?;
        // The name, in brackets, may hold anything. The state and the parent follow it.
        let after_name = str::from_utf8(stat.rsplit(|byte| *byte == b')').next()?).ok()?;
        let parent: u32 = after_name.split_whitespace().nth(1)?.parse().ok()?;
        (parent == process::id()).then_some(pid)
    })
}
