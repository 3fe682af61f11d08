//! A file of the kernel's that is read again and again, while work is being timed.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

/// It is kept open from the moment that it exists, so a reading is one system call.
pub struct CounterFile {
    path: PathBuf,
    file: Option<File>,
}

impl CounterFile {
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), file: None }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// `None` if its cgroup or process is not there yet, or has gone since the last reading.
    pub fn read<'a>(&mut self, buffer: &'a mut [u8]) -> io::Result<Option<&'a str>> {
        match self.fill(buffer) {
            Ok(size) => str::from_utf8(&buffer[..size]).map(Some).map_err(io::Error::other),
            Err(error) if is_gone(&error) => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn fill(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let file = self.file.take().map_or_else(|| File::open(&self.path), Ok)?;
        let size = file.read_at(buffer, 0)?;
        self.file = Some(file);
        Ok(size)
    }
}

fn is_gone(error: &io::Error) -> bool {
    error.kind() == ErrorKind::NotFound
        || matches!(error.raw_os_error(), Some(libc::ENODEV | libc::ESRCH))
}
