//! Unpacking `bench`'s own tar files into a pod, or into a session's sandbox.
//!
//! It deletes what is in its way, so it must never run on a host's own root.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, lchown, symlink};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use crate::sys::process;
use crate::wire::Event;
use crate::{about, events};

const BLOCK: usize = 512;

// The kinds of entry. The first two hold a long name or target for the next.
const LONG_NAME: u8 = b'L';
const LONG_TARGET: u8 = b'K';
const FILE: u8 = b'0';
const OLD_FILE: u8 = 0;
const LINK: u8 = b'2';
const FOLDER: u8 = b'5';

struct Header {
    kind: u8,
    name: PathBuf,
    target: PathBuf,
    mode: Permissions,
    uid: u32,
    gid: u32,
    size: u64,
    modified: Duration,
}

impl Header {
    /// `None` at the archive's end, which is two empty blocks.
    fn read(input: &mut impl Read) -> io::Result<Option<Self>> {
        let mut block = [0; BLOCK];
        input.read_exact(&mut block)?;
        if block == [0; BLOCK] {
            input.read_exact(&mut block)?;
            return Ok(None);
        }
        Ok(Some(Self {
            kind: block[156],
            name: path_in(&block[..100]),
            target: path_in(&block[157..257]),
            mode: Permissions::from_mode(number(&block[100..108]) as u32),
            uid: number(&block[108..116]) as u32,
            gid: number(&block[116..124]) as u32,
            size: number(&block[124..136]),
            modified: Duration::from_secs(number(&block[136..148])),
        }))
    }
}

/// Sends `Ready`, and unpacks this many archives from standard input at `/`.
///
/// It goes by their end markers, since not every runtime passes on the end of standard input.
pub fn unpack(count: usize) -> io::Result<()> {
    events::send(&Event::Ready)?;
    for _ in 0..count {
        unpack_one(&mut io::stdin().lock())?;
    }
    Ok(())
}

fn unpack_one(input: &mut impl Read) -> io::Result<()> {
    let mut long_name = None;
    let mut long_target = None;
    let mut folders = Vec::new();
    while let Some(mut header) = Header::read(input)? {
        let padding = header.size.next_multiple_of(BLOCK as u64) - header.size;
        let mut content = input.by_ref().take(header.size);
        match header.kind {
            LONG_NAME => long_name = Some(read_path(&mut content)?),
            LONG_TARGET => long_target = Some(read_path(&mut content)?),
            _ => {
                header.name = Path::new("/").join(long_name.take().unwrap_or(header.name));
                header.target = long_target.take().unwrap_or(header.target);
                let made = make(&header, &mut content).and_then(|()| give_away(&header));
                made.map_err(|error| about(&header.name, &error))?;
                if header.kind == FOLDER {
                    folders.push(header);
                }
            }
        }
        io::copy(&mut input.by_ref().take(padding), &mut io::sink())?;
    }
    // Last, since a folder may be read-only. One that the pod already had may not be ours.
    for folder in folders.into_iter().rev() {
        let _ = fs::set_permissions(folder.name, folder.mode);
    }
    Ok(())
}

fn make(header: &Header, content: &mut impl Read) -> io::Result<()> {
    match header.kind {
        FOLDER => fs::create_dir_all(&header.name),
        LINK => {
            make_room(&header.name)?;
            symlink(&header.target, &header.name)
        }
        FILE | OLD_FILE => {
            make_room(&header.name)?;
            let mut file = File::create_new(&header.name)?;
            io::copy(content, &mut file)?;
            file.set_permissions(header.mode.clone())?;
            file.set_modified(UNIX_EPOCH + header.modified)
        }
        _ => Err(io::Error::other("it is no plain file, folder or link")),
    }
}

/// Root unpacks for another user in a session. In a pod, the files' owner does it.
fn give_away(header: &Header) -> io::Result<()> {
    if process::user() != 0 || (header.uid, header.gid) == (0, 0) {
        return Ok(());
    }
    lchown(&header.name, Some(header.uid), Some(header.gid))
}

/// What the image has at this path is replaced, and never written through.
fn make_room(path: &Path) -> io::Result<()> {
    match fs::symlink_metadata(path) {
        Ok(found) if found.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(_) => path.parent().map_or(Ok(()), fs::create_dir_all),
    }
}

/// Octal digits, or base 256 where the first bit is set.
fn number(field: &[u8]) -> u64 {
    if field[0] & 0x80 != 0 {
        return field[1..].iter().fold(0, |sum, byte| (sum << 8) | u64::from(*byte));
    }
    let digits = field.iter().filter(|byte| byte.is_ascii_digit());
    digits.fold(0, |sum, digit| sum * 8 + u64::from(digit - b'0'))
}

fn path_in(field: &[u8]) -> PathBuf {
    OsStr::from_bytes(field.split(|byte| *byte == 0).next().unwrap_or(field)).into()
}

fn read_path(content: &mut impl Read) -> io::Result<PathBuf> {
    let mut bytes = Vec::new();
    content.read_to_end(&mut bytes)?;
    Ok(path_in(&bytes))
}
