//! One run of a file's `exec`: its input, its output stamped as it arrives, and its end.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use bytes::Bytes;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::call::{KEPT_OUTPUT, exit_code, kill_group};
use super::home::Home;
use crate::backend::{Chunk, Output};
use crate::base::interrupt::{self, Interrupted};
use crate::base::parallel::lock;
use crate::model::Fault;
use crate::runner::tail::Tail;
use crate::runner::wire::{self, Arrival};

/// Chunks not yet read. Beyond this the command waits, so a flood costs no memory.
const BACKLOG: usize = 256;
/// A pipe's capacity.
const CHUNK: usize = 64 << 10;
/// Once the client has ended, what still comes is from a process that it left behind.
const READS_AFTER_EXIT: usize = 16;

pub(super) type Sink = SyncSender<Chunk>;

pub(super) fn channel() -> (Sink, Box<dyn Output>) {
    let (sink, chunks) = mpsc::sync_channel(BACKLOG);
    (sink, Box::new(Chunks(chunks)))
}

struct Chunks(Receiver<Chunk>);

impl Output for Chunks {
    fn next(&mut self, limit: Duration) -> Result<Chunk> {
        let start = Instant::now();
        loop {
            interrupt::check()?;
            let left = limit.saturating_sub(start.elapsed());
            match self.0.recv_timeout(left.min(interrupt::POLL)) {
                Ok(chunk) => return Ok(chunk),
                Err(RecvTimeoutError::Disconnected) => return Ok(Chunk::End),
                Err(RecvTimeoutError::Timeout) if left <= interrupt::POLL => {
                    return Ok(Chunk::Quiet);
                }
                Err(RecvTimeoutError::Timeout) => {}
            }
        }
    }
}

/// How far it has come.
#[derive(Clone, Default)]
pub(super) struct Course {
    pub arrival: Option<Arrival>,
    pub exit_code: Option<i64>,
    pub ended: Option<Instant>,
    /// The end of its standard error, once it has ended.
    pub said: String,
}

pub(super) struct Exec {
    client: u32,
    /// It goes through the runner's `enter`, whose first line shows that the sandbox was reached.
    pub announces: bool,
    course: Mutex<Course>,
    changed: Condvar,
}

impl Exec {
    pub fn start(
        home: &Home,
        mut command: Command,
        mut input: Box<dyn Read + Send>,
        announces: bool,
        sink: Sink,
    ) -> Result<Arc<Self>, Fault> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let (mut child, exit) = home.spawn(&mut command, "exec")?;
        let mut stdin = child.stdin.take().context("a command has no input")?;
        let stdout = child.stdout.take().map(OwnedFd::from).map(File::from);
        let stderr = child.stderr.take().map(OwnedFd::from).map(File::from);
        let course = Mutex::default();
        let exec =
            Arc::new(Self { client: child.id(), announces, course, changed: Condvar::new() });
        let reader = Reader {
            exec: Arc::clone(&exec),
            sink,
            streams: [stdout, stderr],
            before_arrival: announces.then(Vec::new),
            said: Tail::new(KEPT_OUTPUT),
        };
        // A client that does not read it all fails by itself.
        let feed = move || drop(io::copy(&mut input, &mut stdin));
        thread::Builder::new().spawn(move || reader.follow(child, &exit)).context(NO_THREAD)?;
        thread::Builder::new().spawn(feed).context(NO_THREAD)?;
        Ok(exec)
    }

    pub fn course(&self) -> Course {
        lock(&self.course).clone()
    }

    /// Until it has ended, or `is_enough`, or the limit.
    pub fn wait(
        &self,
        limit: Duration,
        is_enough: impl Fn(&Course) -> bool,
    ) -> Result<Course, Interrupted> {
        let start = Instant::now();
        let mut course = lock(&self.course);
        while course.exit_code.is_none()
            && !is_enough(&course)
            && let Some(left) = limit.checked_sub(start.elapsed())
        {
            interrupt::check()?;
            let woken = self.changed.wait_timeout(course, left.min(interrupt::POLL));
            course = woken.unwrap_or_else(PoisonError::into_inner).0;
        }
        Ok(course.clone())
    }

    /// Ends the client on the host, which need not end the command.
    pub fn kill(&self) {
        // It is waited for under the same lock.
        let course = lock(&self.course);
        if course.exit_code.is_none() {
            kill_group(self.client);
        }
    }
}

const NO_THREAD: &str = "cannot start a thread";

struct Reader {
    exec: Arc<Exec>,
    sink: Sink,
    /// Standard output and standard error, until each has ended.
    streams: [Option<File>; 2],
    /// What has come of a line, while the runner's first is awaited.
    before_arrival: Option<Vec<u8>>,
    said: Tail,
}

impl Reader {
    /// The output ends with the client, since what that leaves behind may keep the pipes open.
    fn follow(mut self, mut child: Child, exit: &OwnedFd) {
        let mut buffer = vec![0; CHUNK];
        while !self.read(&mut buffer, Some(exit)) {}
        let ended = Instant::now();
        for _ in 0..READS_AFTER_EXIT {
            if self.read(&mut buffer, None) {
                break;
            }
        }
        if let Some(rest) = self.before_arrival.take() {
            self.said.push(&rest);
        }
        let mut course = lock(&self.exec.course);
        course.exit_code = Some(child.wait().map_or(-1, exit_code));
        course.ended = Some(ended);
        course.said = String::from_utf8_lossy(self.said.bytes()).into_owned();
        self.exec.changed.notify_all();
    }

    /// With `exit`, it waits, and says whether the client has ended. Without, it says whether
    /// there was nothing left to read.
    fn read(&mut self, buffer: &mut [u8], exit: Option<&OwnedFd>) -> bool {
        let open: Vec<usize> = (0..2).filter(|index| self.streams[*index].is_some()).collect();
        let streams = self.streams.iter().flatten();
        let mut watched: Vec<_> = streams.map(|file| PollFd::new(file, PollFlags::IN)).collect();
        watched.extend(exit.map(|exit| PollFd::new(exit, PollFlags::IN)));
        let at_once = Timespec::default();
        if poll(&mut watched, exit.is_none().then_some(&at_once)).is_err() {
            return false;
        }
        let ready: Vec<bool> = watched.iter().map(|it| !it.revents().is_empty()).collect();
        for (index, _) in open.into_iter().zip(&ready).filter(|(_, is_ready)| **is_ready) {
            match self.streams[index].as_mut().map(|file| file.read(buffer)) {
                Some(Ok(length @ 1..)) if index == 0 => self.take_stdout(&buffer[..length]),
                Some(Ok(length @ 1..)) => self.take_stderr(&buffer[..length]),
                Some(Err(error)) if error.kind() == io::ErrorKind::Interrupted => {}
                _ => self.streams[index] = None,
            }
        }
        match exit {
            Some(_) => ready.last() == Some(&true),
            None => !ready.contains(&true),
        }
    }

    fn take_stderr(&mut self, bytes: &[u8]) {
        self.said.push(bytes);
        self.send(Chunk::Stderr(Bytes::copy_from_slice(bytes)));
    }

    /// What comes before the runner's first line is the client's own, and no part of the output.
    fn take_stdout(&mut self, mut bytes: &[u8]) {
        let now = Instant::now();
        while let Some(line) = &mut self.before_arrival {
            let Some(end) = bytes.iter().position(|byte| *byte == b'\n') else {
                line.extend(bytes.iter().take(CHUNK.saturating_sub(line.len())));
                return;
            };
            line.extend_from_slice(&bytes[..=end]);
            bytes = &bytes[end + 1..];
            let line = std::mem::take(line);
            match str::from_utf8(&line).ok().and_then(wire::decode) {
                None => self.said.push(&line),
                arrival => {
                    self.before_arrival = None;
                    lock(&self.exec.course).arrival = arrival;
                    self.exec.changed.notify_all();
                }
            }
        }
        if !bytes.is_empty() {
            self.send(Chunk::Stdout(Bytes::copy_from_slice(bytes), now));
        }
    }

    fn send(&self, chunk: Chunk) {
        // Nobody may want it.
        let _ = self.sink.send(chunk);
    }
}
