//! Results go to standard output or a file; everything else goes to standard error.

use std::io::{ErrorKind, Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use anyhow::{Context, Result, bail};
use console::style;

use super::WrongUsage;
use crate::text::printable;

/// Refuses a `-o` that names one of the command's own inputs, under whatever name.
pub fn spare(inputs: impl IntoIterator<Item: AsRef<Path>>, file: Option<&Path>) -> Result<()> {
    let identity = |path: &Path| {
        path.metadata().ok().filter(|found| found.is_file()).map(|file| (file.dev(), file.ino()))
    };
    let Some(target) = file.and_then(identity) else { return Ok(()) };
    match inputs.into_iter().find(|input| identity(input.as_ref()) == Some(target)) {
        None => Ok(()),
        Some(input) => {
            let input = input.as_ref().display();
            bail!(WrongUsage(format!("-o would overwrite {input} itself; name another file")))
        }
    }
}

/// Writes bytes as they are. A file is replaced atomically.
pub fn result(content: impl AsRef<[u8]>, file: Option<&Path>) -> Result<()> {
    stream(content.as_ref(), file)
}

/// `result`, for what is too large to hold.
pub fn stream(mut content: impl Read, file: Option<&Path>) -> Result<()> {
    if let Some(file) = file {
        return replace(file, content).with_context(|| format!("cannot write {}", file.display()));
    }
    let mut stdout = std::io::stdout().lock();
    match std::io::copy(&mut content, &mut stdout).and_then(|_| stdout.flush()) {
        // `bench report table | head` is no failure.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}

fn replace(file: &Path, mut content: impl Read) -> Result<()> {
    // A rename would replace a device or a link, such as /dev/stdout, instead of writing to it.
    if file.symlink_metadata().is_ok_and(|metadata| !metadata.is_file()) {
        std::io::copy(&mut content, &mut std::fs::File::create(file)?)?;
        return Ok(());
    }
    let folder =
        file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let mut temporary = tempfile::Builder::new()
        .permissions(PermissionsExt::from_mode(0o666))
        .tempfile_in(folder)?;
    std::io::copy(&mut content, &mut temporary)?;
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
