//! The parent folders of a tar file's members, without which Docker 29.7.0 refuses it.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::runner;

/// The folders above `members` that are not among them, each before those inside it.
pub fn implied_folders(members: &BTreeSet<PathBuf>) -> BTreeSet<&Path> {
    let above = members.iter().flat_map(|member| member.ancestors().skip(1));
    above.filter(|folder| folder.file_name().is_some() && !members.contains(*folder)).collect()
}

/// As Docker makes a folder that an archive only implies: root's, and open to all.
pub fn add_folder(archive: &mut tar::Builder<impl Write>, folder: &Path) -> io::Result<()> {
    let mut header = tar::Header::new_gnu();
    header.set_entry_type(tar::EntryType::Directory);
    header.set_mode(0o755);
    header.set_uid(0);
    header.set_gid(0);
    header.set_size(0);
    archive.append_data(&mut header, folder, io::empty())
}

/// Writes a tar file that has the runner at its place, and nothing else.
pub fn of_runner<W: Write>(file: W) -> io::Result<W> {
    let path = Path::new(runner::PATH.trim_start_matches('/'));
    let mut archive = tar::Builder::new(file);
    path.parent().map_or(Ok(()), |folder| add_folder(&mut archive, folder))?;
    let mut header = tar::Header::new_gnu();
    header.set_mode(0o755);
    header.set_size(runner::BINARY.len() as u64);
    archive.append_data(&mut header, path, runner::BINARY)?;
    archive.into_inner()
}

pub fn members(tar: &Path) -> io::Result<BTreeSet<PathBuf>> {
    let mut archive = tar::Archive::new(fs_err::File::open(tar)?);
    archive.entries_with_seek()?.map(|entry| Ok(entry?.path()?.into_owned())).collect()
}

/// Entries for `folders` with no end marker, to be sent in front of another tar file.
pub fn opening(folders: &[&Path]) -> io::Result<Vec<u8>> {
    let mut archive = tar::Builder::new(Vec::new());
    folders.iter().try_for_each(|folder| add_folder(&mut archive, folder))?;
    Ok(archive.get_ref().clone())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn with_its_opening_an_archive_names_every_folder_before_what_is_in_it() {
        let mut rest = tar::Builder::new(Vec::new());
        for member in ["a/b/c", "a/b/c/d", "top"] {
            add_folder(&mut rest, member.as_ref()).unwrap();
        }
        let rest = rest.into_inner().unwrap();
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, &rest).unwrap();
        let members = members(file.path()).unwrap();
        let whole = [opening(&Vec::from_iter(implied_folders(&members))).unwrap(), rest].concat();

        let mut whole = tar::Archive::new(whole.as_slice());
        let names =
            whole.entries().unwrap().map(|entry| entry.unwrap().path().unwrap().into_owned());
        assert_eq!(Vec::from_iter(names), ["a", "a/b", "a/b/c", "a/b/c/d", "top"].map(Path::new));
    }
}
