//! The files that a Kata VM boots from.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::host;
use crate::model::{ContainerState, ProgramRole};

/// Where runtime-rs keeps a folder for each sandbox.
const SANDBOXES: &str = "/run/kata";

/// A hypervisor's settings, in a configuration or in runtime-rs's record of a sandbox. Kata takes
/// an empty text for a key that is not set.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Boot {
    firmware: String,
    kernel: String,
    image: String,
    initrd: String,
}

impl Boot {
    pub fn files(self) -> Vec<(ProgramRole, PathBuf)> {
        let root = if self.image.is_empty() { self.initrd } else { self.image };
        let files = [
            (ProgramRole::Firmware, self.firmware),
            (ProgramRole::GuestKernel, self.kernel),
            (ProgramRole::GuestImage, root),
        ];
        let named = files.into_iter().filter(|(_, path)| !path.is_empty());
        named.map(|(role, path)| (role, path.into())).collect()
    }
}

/// Those of a running sandbox, whose hypervisor has this command line. Kata has resolved any link.
pub fn booted_guest_files(
    container: &ContainerState,
    hypervisor: &[String],
) -> Vec<(ProgramRole, PathBuf)> {
    let given = in_command_line(hypervisor);
    if !given.is_empty() {
        return given;
    }
    record_of(container).and_then(|record| in_record(&record)).unwrap_or_default()
}

fn record_of(container: &ContainerState) -> Option<String> {
    let (_, shim) = host::kata_shim(container)?;
    // In a pod this is not the container's id.
    let sandbox = host::option(&shim, "-id")?;
    std::fs::read_to_string(Path::new(SANDBOXES).join(sandbox).join("state.json")).ok()
}

fn in_record(record: &str) -> Option<Vec<(ProgramRole, PathBuf)>> {
    let record: serde_json::Value = serde_json::from_str(record).ok()?;
    Some(Boot::deserialize(&record["hypervisor"]["config"]).ok()?.files())
}

/// Only QEMU has them there. The other hypervisors get theirs over a socket.
fn in_command_line(hypervisor: &[String]) -> Vec<(ProgramRole, PathBuf)> {
    let mut files: Vec<(ProgramRole, PathBuf)> = Vec::new();
    for [option, value] in hypervisor.array_windows() {
        let (role, path) = match option.as_str() {
            "-bios" => (ProgramRole::Firmware, Some(value.as_str())),
            "-kernel" => (ProgramRole::GuestKernel, Some(value.as_str())),
            "-initrd" => (ProgramRole::GuestImage, Some(value.as_str())),
            "-object" | "-drive" | "-blockdev" => (ProgramRole::GuestImage, image_in(value)),
            _ => continue,
        };
        if let Some(path) = path
            && files.iter().all(|(known, _)| *known != role)
        {
            files.push((role, path.into()));
        }
    }
    files
}

/// The file behind a disk or a piece of memory, unless it is a device or belongs to one sandbox.
fn image_in(settings: &str) -> Option<&str> {
    let mut pairs = settings.split(',').filter_map(|setting| setting.split_once('='));
    let (_, path) = pairs.find(|(key, _)| ["mem-path", "file", "filename"].contains(key))?;
    let is_passing = ["/dev", "/run"].iter().any(|folder| Path::new(path).starts_with(folder));
    (Path::new(path).is_file() && !is_passing).then_some(path)
}

#[cfg(test)]
mod tests {
    use super::ProgramRole::{GuestImage, GuestKernel};
    use super::*;

    fn booted(line: &str) -> Vec<(ProgramRole, PathBuf)> {
        in_command_line(&line.split(' ').map(String::from).collect::<Vec<_>>())
    }

    #[test]
    fn a_real_record_names_the_kernel_and_the_image_and_half_of_one_names_nothing() {
        let record = include_str!("../../tests/fixtures/kata/state-clh.json");
        let folder = Path::new("/opt/kata/share/kata-containers");
        let expected = vec![
            (GuestKernel, folder.join("vmlinux-6.12")),
            (GuestImage, folder.join("kata-containers.img")),
        ];
        assert_eq!(in_record(record), Some(expected));
        assert_eq!(in_record(&record[..record.len() / 2]), None);
        assert_eq!(in_record(r#"{"hypervisor": null}"#), None);
    }

    #[test]
    fn the_image_is_found_however_qemu_gets_it_and_the_guests_memory_is_not_taken_for_it() {
        let head = "qemu -object memory-backend-file,id=ram,mem-path=/dev/shm,size=544M \
                    -object rng-random,id=rng0,filename=/dev/urandom -kernel /k/vmlinux";
        for image in [
            "-initrd /bin/sh",
            "-object memory-backend-file,id=mem0,mem-path=/bin/sh,size=268435456,readonly=on",
            "-drive id=image-9f,file=/bin/sh,format=raw -drive id=data,file=/bin/ls",
            "-blockdev driver=file,node-name=image-9f,filename=/bin/sh",
        ] {
            let expected = [(GuestKernel, "/k/vmlinux".into()), (GuestImage, "/bin/sh".into())];
            assert_eq!(booted(&format!("{head} {image}")), expected, "{image}");
        }
        assert_eq!(booted("cloud-hypervisor --api-socket /run/kata/ab/ch-api.sock"), []);
    }
}
