//! Ctrl-C and SIGTERM as an error that unwinds, so that every guard gets to clean up.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

/// How often a long wait looks at the flag.
pub const POLL: Duration = Duration::from_millis(200);

static RAISED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
pub struct Interrupted;

/// From here on, a signal sets the flag instead of ending the process.
pub fn catch() -> std::io::Result<()> {
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        signal_hook::flag::register(signal, Arc::clone(&RAISED))?;
    }
    Ok(())
}

pub fn check() -> Result<(), Interrupted> {
    if RAISED.load(Ordering::Relaxed) { Err(Interrupted) } else { Ok(()) }
}

pub fn sleep(duration: Duration) -> Result<(), Interrupted> {
    let start = Instant::now();
    while let Some(left) = duration.checked_sub(start.elapsed()) {
        check()?;
        std::thread::sleep(left.min(POLL));
    }
    check()
}
