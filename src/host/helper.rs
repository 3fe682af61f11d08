//! The runtimes' helpers, each known by its program and by the way in which it names a container.

use crate::model::Role;

/// How the name of each one's program starts.
const HYPERVISORS: [&str; 5] = ["qemu", "cloud-hypervisor", "firecracker", "stratovirt", "openvmm"];

/// The kernel keeps 15 characters of a name.
pub fn is_fd_parking(kernel_name: &str) -> bool {
    kernel_name == &crate::model::Process::FD_PARKING[..15]
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Helper<'a> {
    pub role: Role,
    pub container: &'a str,
    /// Where its command line has the id.
    pub place: &'static str,
}

/// The file name in `argv[0]`. The kernel's name for a process is cut short, or just `exe`.
pub fn program(argv: &[String]) -> &str {
    argv.first().and_then(|path| path.rsplit('/').next()).unwrap_or_default()
}

/// The value in `NAME VALUE` or `NAME=VALUE`.
pub fn option<'a>(argv: &'a [String], name: &str) -> Option<&'a str> {
    argv.iter().enumerate().find_map(|(at, word)| match word.strip_prefix(name)? {
        "" => argv.get(at + 1).map(String::as_str),
        rest => rest.strip_prefix('='),
    })
}

/// Whether a program of this name is the kernel of a gVisor sandbox.
pub fn is_sentry(program: &str) -> bool {
    program == "runsc-sandbox" || program.starts_with("gvisor_sentry")
}

pub fn is_shim(argv: &[String]) -> bool {
    program(argv).starts_with("containerd-shim")
}

pub fn is_kata_shim(argv: &[String]) -> bool {
    program(argv).starts_with("containerd-shim-kata")
}

pub fn hypervisor(argv: &[String]) -> Option<&'static str> {
    HYPERVISORS.into_iter().find(|name| program(argv).starts_with(name))
}

pub fn recognise(argv: &[String]) -> Option<Helper<'_>> {
    let last = || argv.last().map(String::as_str);
    let (role, place, container) = match (program(argv), hypervisor(argv)) {
        _ if is_shim(argv) => (Role::Shim, "-id", option(argv, "-id")?),
        // CRI-O has one for each container, by default outside the pod's cgroup.
        ("conmon", _) => (Role::Shim, "-c", option(argv, "-c")?),
        (name, _) if is_sentry(name) => (Role::Sandbox, "its last argument", last()?),
        ("runsc-gofer" | "gvisor_gofer", _) => {
            (Role::Gofer, "--bundle", option(argv, "--bundle")?.rsplit('/').next()?)
        }
        ("virtiofsd", _) => (Role::Virtiofsd, "--shared-dir", folder(argv, "--shared-dir")?),
        (_, Some("qemu" | "stratovirt")) => {
            let name = option(argv, "-name")?.split(',').next()?;
            (Role::Hypervisor, "-name", name.strip_prefix("sandbox-")?)
        }
        (_, Some("cloud-hypervisor")) => {
            (Role::Hypervisor, "--api-socket", folder(argv, "--api-socket")?)
        }
        (_, Some("firecracker")) => match option(argv, "--id") {
            Some(id) => (Role::Hypervisor, "--id", id),
            None => (Role::Hypervisor, "--api-sock", folder(argv, "--api-sock")?),
        },
        _ => return None,
    };
    Some(Helper { role, container, place })
}

/// The folder that holds the path in an option. Kata names it after the container.
fn folder<'a>(argv: &'a [String], name: &str) -> Option<&'a str> {
    option(argv, name)?.trim_end_matches('/').rsplit('/').nth(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn role_for_ab(line: &str) -> Option<Role> {
        let argv: Vec<_> = line.split(' ').map(String::from).collect();
        recognise(&argv).filter(|helper| helper.container == "ab").map(|helper| helper.role)
    }

    #[test]
    fn each_helper_names_its_container_in_its_own_way() {
        for (line, role) in [
            ("/usr/bin/containerd-shim-runc-v2 -namespace moby -id ab", Role::Shim),
            ("runsc-sandbox --root=/r boot ab", Role::Sandbox),
            ("gvisor_sentry --root=/r boot ab", Role::Sandbox),
            ("runsc-gofer gofer --bundle=/b/ab --io-fds=6", Role::Gofer),
            ("/k/virtiofsd --shared-dir=/run/sandboxes/ab/shared", Role::Virtiofsd),
            ("/k/virtiofsd --shared-dir /run/sandboxes/ab/ro", Role::Virtiofsd),
            ("/usr/bin/conmon -b /run/x -c ab -n name", Role::Shim),
            ("/k/qemu-system-x86_64 -name sandbox-ab,debug-threads=on", Role::Hypervisor),
            ("/k/cloud-hypervisor --api-socket /run/kata/ab/ch-api.sock", Role::Hypervisor),
            ("/firecracker --id ab --api-sock /run/fc.sock", Role::Hypervisor),
        ] {
            assert_eq!(role_for_ab(line), Some(role), "{line}");
        }
    }

    #[test]
    fn the_id_in_another_program_or_another_place_makes_no_helper() {
        for line in [
            "docker logs -f ab",
            "grep containerd-shim -id ab",
            "runsc events --stats ab",
            "containerd-shim-runc-v2 -id cd -address /run/ab",
            "qemu-system-x86_64 -name mine -drive file=/ab/disk",
            "containerd-shim-runc-v2 -id",
            "",
        ] {
            assert_eq!(role_for_ab(line), None, "{line}");
        }
    }
}
