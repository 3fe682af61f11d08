//! Ctrl-C, SIGTERM and the engine's death as an error that unwinds, so that every guard gets to
//! clean up.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

/// How often a long wait looks at the flag.
pub const POLL: Duration = Duration::from_millis(200);

static RAISED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

static ABORTING: AtomicBool = AtomicBool::new(false);
static FAULT: OnceLock<String> = OnceLock::new();

#[derive(Debug, thiserror::Error)]
#[error("{}", fault().unwrap_or("interrupted"))]
pub struct Interrupted;

/// Ends every wait as a signal would, because going on is pointless.
pub fn abort(fault: String) {
    FAULT.get_or_init(|| fault);
    ABORTING.store(true, Ordering::Release);
}

/// Lets waits work again after `abort`, for the clean-up.
pub fn end_abort() {
    ABORTING.store(false, Ordering::Release);
}

/// Why the command was aborted, if it was.
pub fn fault() -> Option<&'static str> {
    FAULT.get().map(String::as_str)
}

/// From here on, a signal sets the flag instead of ending the process.
pub fn catch() -> std::io::Result<()> {
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        signal_hook::flag::register(signal, Arc::clone(&RAISED))?;
    }
    Ok(())
}

pub fn check() -> Result<(), Interrupted> {
    let raised = RAISED.load(Ordering::Relaxed) || ABORTING.load(Ordering::Acquire);
    if raised { Err(Interrupted) } else { Ok(()) }
}

pub fn sleep(duration: Duration) -> Result<(), Interrupted> {
    let start = Instant::now();
    while let Some(left) = duration.checked_sub(start.elapsed()) {
        check()?;
        std::thread::sleep(left.min(POLL));
    }
    check()
}

pub async fn unless_interrupted<T>(work: impl Future<Output = T>) -> Result<T, Interrupted> {
    let mut work = std::pin::pin!(work);
    loop {
        check()?;
        if let Ok(output) = tokio::time::timeout(POLL, &mut work).await {
            return Ok(output);
        }
    }
}
