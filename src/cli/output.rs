//! Results go to standard output or a file; everything else goes to standard error.

use std::io::{ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result};
use console::style;

use crate::text::printable;

/// Writes bytes as they are. A file is replaced atomically.
pub fn result(content: impl AsRef<[u8]>, file: Option<&Path>) -> Result<()> {
    let content = content.as_ref();
    if let Some(file) = file {
        return replace(file, content).with_context(|| format!("cannot write {}", file.display()));
    }
    let mut stdout = std::io::stdout().lock();
    match stdout.write_all(content).and_then(|()| stdout.flush()) {
        // `bench report table | head` is no failure.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}

fn replace(file: &Path, content: &[u8]) -> Result<()> {
    // A rename would replace a device or a link, such as /dev/stdout, instead of writing to it.
    if file.symlink_metadata().is_ok_and(|metadata| !metadata.is_file()) {
        return Ok(std::fs::write(file, content)?);
    }
    let folder =
        file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let mut temporary = tempfile::Builder::new()
        .permissions(PermissionsExt::from_mode(0o666))
        .tempfile_in(folder)?;
    temporary.write_all(content)?;
    temporary.persist(file)?;
    crate::caller::give(file)
}

pub fn note(message: &str) {
    // With standard error gone there is nobody to tell, and clean-up must still run.
    let _ = writeln!(std::io::stderr(), "{}", printable(message));
}

pub fn warn(message: &str) {
    let _ = writeln!(
        std::io::stderr(),
        "{} {}",
        style("warning:").yellow().for_stderr(),
        printable(message)
    );
}

pub fn error(error: &anyhow::Error) {
    let message = printable(&format!("{error:#}"));
    let _ = writeln!(std::io::stderr(), "{} {message}", style("error:").red().for_stderr());
}
