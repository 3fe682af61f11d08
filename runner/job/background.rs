//! Commands that the agent left running: telling when one has started up, and stopping it.

use std::time::{Duration, Instant};
use std::{fs, thread};

use super::processes;
use crate::sys::signal::{self, SIGKILL, SIGTERM};

/// How often a command that is starting up is looked at.
pub const LOOK_EVERY: Duration = Duration::from_millis(100);
/// It has started up once it was idle for this many looks in a row.
const IDLE_LOOKS: u32 = 3;
/// One that is never idle is left to run after this long.
pub const LONGEST_START: Duration = Duration::from_secs(30);
/// After each of SIGTERM and SIGKILL.
const STOP_PATIENCE: Duration = Duration::from_secs(2);

/// The agent's pause gave a server time to start. Without a wait in its place, the next step would
/// race the server, and lose most often under the slowest runtime.
pub struct StartUp {
    /// How long it gets even if it seems idle, unless it opens a port.
    least: Duration,
    ports_before: usize,
    ticks: u64,
    idle_looks: u32,
}

impl StartUp {
    /// To be called before the command starts.
    pub fn new(least: Duration) -> Self {
        Self { least, ports_before: listening_ports(), ticks: 0, idle_looks: 0 }
    }

    pub fn is_over(&mut self, session: u32, elapsed: Duration) -> bool {
        let mut ticks = 0;
        let mut busy = false;
        for process in processes::started_by(session) {
            ticks += process.ticks;
            busy |= process.is_busy();
        }
        self.idle_looks = if busy || ticks != self.ticks { 0 } else { self.idle_looks + 1 };
        self.ticks = ticks;
        self.idle_looks >= IDLE_LOOKS
            && (elapsed >= self.least || listening_ports() > self.ports_before)
    }
}

fn listening_ports() -> usize {
    const LISTEN: Option<&str> = Some("0A");
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"].map(fs::read_to_string);
    let sockets = tables.iter().flatten().flat_map(|table| table.lines());
    sockets.filter(|socket| socket.split_whitespace().nth(3) == LISTEN).count()
}

/// In a file, since the step that stops it may have a runner of its own.
pub fn remember(scratch: &str, step: usize, session: u32) -> std::io::Result<()> {
    fs::write(file(scratch, step), session.to_string())
}

/// Returns once all its processes have gone, so that its port is free for the next server.
pub fn stop(scratch: &str, step: usize) {
    let stored = fs::read_to_string(file(scratch, step));
    let Some(session) = stored.ok().and_then(|text| text.parse().ok()) else { return };
    for signal in [SIGTERM, SIGKILL] {
        members(session).for_each(|pid| signal::send(pid, signal));
        let start = Instant::now();
        while start.elapsed() < STOP_PATIENCE {
            if members(session).next().is_none() {
                return;
            }
            thread::sleep(Duration::from_millis(10));
        }
    }
}

fn members(session: u32) -> impl Iterator<Item = i32> {
    let own = processes::started_by(session).into_iter();
    own.filter(|process| !process.has_ended()).map(|process| process.pid)
}

fn file(scratch: &str, step: usize) -> String {
    format!("{scratch}/.bench-background-{step}")
}
