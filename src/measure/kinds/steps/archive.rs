//! The tar file that carries jobs and the user's files into a container.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use anyhow::{Context, Result};
use tar::{Builder, EntryType, Header};

use super::guest::Owner;
use crate::base::interrupt;
use crate::base::temporary::{self, NO_ROOM};
use crate::protocol::TreeEntry;

/// Most of a repository's files are much smaller, so this spares a system call for each.
const BUFFER_SIZE: usize = 1 << 18;

pub struct Archive {
    tar: Builder<BufWriter<File>>,
    owner: Owner,
}

/// A finished archive, in a file without a name.
pub struct Packed(File);

impl Packed {
    /// Each reader that opens it gets a position of its own.
    pub fn path(&self) -> PathBuf {
        temporary::path(&self.0)
    }
}

/// Places in the sandbox are absolute paths.
impl Archive {
    pub fn new(owner: Owner) -> Result<Self> {
        let file = BufWriter::with_capacity(BUFFER_SIZE, temporary::file()?);
        Ok(Self { tar: Builder::new(file), owner })
    }

    /// Its parents are left out: the backend adds those that the image lacks, and an entry
    /// would change those that it has.
    pub fn folder(&mut self, place: &str) -> Result<()> {
        if place != "/" {
            let mut header = self.header(EntryType::Directory, 0o755);
            self.tar.append_data(&mut header, member(place), io::empty())?;
        }
        Ok(())
    }

    /// One to which every user may write, as to `/tmp`.
    pub fn open_folder(&mut self, place: &str) -> Result<()> {
        let mut header = self.header(EntryType::Directory, 0o1777);
        Ok(self.tar.append_data(&mut header, member(place), io::empty())?)
    }

    pub fn program(&mut self, place: &str, mut content: impl Read) -> Result<()> {
        let mut header = self.header(EntryType::Regular, 0o555);
        let mut writer = self.tar.append_writer(&mut header, member(place))?;
        io::copy(&mut content, &mut writer).context(NO_ROOM)?;
        writer.finish().context(NO_ROOM)
    }

    pub fn file(&mut self, place: &str, content: &str) -> Result<()> {
        let mut header = self.header(EntryType::Regular, 0o444);
        header.set_size(content.len() as u64);
        Ok(self.tar.append_data(&mut header, member(place), content.as_bytes())?)
    }

    /// Adds a file, folder or link of the host under its relative name, as last written in the
    /// second `written`. A file gets `ending` after its content.
    pub fn copy(&mut self, entry: &TreeEntry, written: u64, ending: &str) -> io::Result<()> {
        let mut header = self.header(EntryType::Regular, entry.metadata().mode() & 0o777);
        // `make` and git go by it.
        header.set_mtime(written);
        if entry.is_link() {
            header.set_entry_type(EntryType::Symlink);
            self.tar.append_link(&mut header, &entry.relative, entry.path.read_link()?)
        } else if entry.is_folder() {
            header.set_entry_type(EntryType::Directory);
            self.tar.append_data(&mut header, &entry.relative, io::empty())
        } else {
            // The size is written last, so a file that grows meanwhile cannot damage the archive.
            let mut writer = self.tar.append_writer(&mut header, &entry.relative)?;
            io::copy(&mut File::open(&entry.path)?, &mut writer)?;
            writer.write_all(ending.as_bytes())?;
            writer.finish()
        }
    }

    /// Puts all that another archive holds in the folder `place`, and gives it this one's owner.
    pub fn tree(&mut self, source: &Packed, place: &str) -> Result<()> {
        let source = BufReader::with_capacity(BUFFER_SIZE, File::open(source.path())?);
        for entry in tar::Archive::new(source).entries()? {
            interrupt::check()?;
            let mut entry = entry?;
            let name = member(place).join(entry.path()?);
            let theirs = entry.header();
            let mut header = self.header(theirs.entry_type(), theirs.mode()?);
            header.set_mtime(theirs.mtime()?);
            header.set_size(entry.size());
            let added = match entry.link_name()?.map(|target| target.into_owned()) {
                Some(target) => self.tar.append_link(&mut header, name, target),
                None => self.tar.append_data(&mut header, name, &mut entry),
            };
            added.context(NO_ROOM)?;
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Packed> {
        let written = self.tar.into_inner().and_then(|file| Ok(file.into_inner()?));
        written.map(Packed).context(NO_ROOM)
    }

    fn header(&self, kind: EntryType, mode: u32) -> Header {
        let mut header = Header::new_gnu();
        header.set_entry_type(kind);
        header.set_mode(mode);
        header.set_uid(self.owner.uid);
        header.set_gid(self.owner.gid);
        header.set_size(0);
        header.set_mtime(UNIX_EPOCH.elapsed().map_or(0, |now| now.as_secs()));
        header
    }
}

fn member(place: &str) -> &Path {
    Path::new(place.trim_start_matches('/'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_archive_has_no_name_that_a_kill_could_leave_behind() {
        let packed = Archive::new(Owner::default()).unwrap().finish().unwrap();
        assert_eq!(packed.0.metadata().unwrap().nlink(), 0);
    }
}
