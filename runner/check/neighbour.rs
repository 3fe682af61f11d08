//! Checks that need a second sandbox on the same volume, and what that sandbox does.

use std::collections::BTreeSet;
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::thread;
use std::time::{Duration, Instant};

use super::files::watch;
use super::outcome::{Attempt, Outcome, expect, unchecked};
use super::{PATIENCE, Sandbox};
use crate::sys::file::is_readable;

const BEAT: Duration = Duration::from_millis(50);
/// For the neighbour's next write to show.
const SIGN_OF_LIFE: Duration = Duration::from_secs(10);

/// Listens on a socket, locks a file, and then keeps adding to the file. After each write it gives
/// a marker a new name, since a sandbox that caches writes, as Dragonball does, sees no file grow.
pub fn be_neighbour(volume: &str, life: Duration) -> io::Result<()> {
    let start = Instant::now();
    // If this is refused, only the check that connects to it fails.
    let _listener = UnixListener::bind(socket_path(volume));
    let mut file = File::create(file_path(volume))?;
    file.lock()?;
    let marker = |beat: u64| format!("{}/{beat}", markers_path(volume));
    let mut beat = 0;
    fs::create_dir(markers_path(volume))?;
    File::create(marker(beat))?;
    while start.elapsed() < life {
        file.write_all(b".")?;
        fs::rename(marker(beat), marker(beat + 1))?;
        beat += 1;
        thread::sleep(BEAT);
    }
    Ok(())
}

fn socket_path(volume: &str) -> String {
    format!("{volume}/neighbour.sock")
}

fn file_path(volume: &str) -> String {
    format!("{volume}/neighbour")
}

fn markers_path(volume: &str) -> String {
    format!("{volume}/neighbour.beats")
}

/// Proves that the neighbour has written, and so held its lock and its socket, since this was called.
fn see_it_write(sandbox: &Sandbox) -> Outcome {
    let start = Instant::now();
    let mut names = BTreeSet::new();
    // The second name may be for a write that came before this call.
    while names.len() < 3 {
        if start.elapsed() > SIGN_OF_LIFE {
            return unchecked("the other sandbox's writes were not seen on the volume");
        }
        // The folder is missing until the neighbour has started.
        let markers = fs::read_dir(markers_path(sandbox.volume)).into_iter().flatten();
        names.extend(markers.flatten().map(|marker| marker.file_name()));
        thread::sleep(BEAT);
    }
    Ok(())
}

pub fn inotify(sandbox: &Sandbox) -> Outcome {
    let events = watch(sandbox.volume)?;
    see_it_write(sandbox)?;
    expect(is_readable(events, PATIENCE)?, "the file changed, and no event came")
}

pub fn lock(sandbox: &Sandbox) -> Outcome {
    see_it_write(sandbox)?;
    let file = File::open(file_path(sandbox.volume))?;
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => Ok(()),
        Err(TryLockError::Error(error)) => Err(error).tried("flock"),
        // Or it has just died, and its lock with it.
        Ok(()) => see_it_write(sandbox).and(expect(false, "both sandboxes hold the same lock")),
    }
}

pub fn socket(sandbox: &Sandbox) -> Outcome {
    see_it_write(sandbox)?;
    let connected = UnixStream::connect(socket_path(sandbox.volume));
    // A neighbour that has just died refuses connections too.
    see_it_write(sandbox)?;
    connected.tried("connecting to the other sandbox's socket").map(drop)
}
