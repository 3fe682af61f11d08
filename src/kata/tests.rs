//! Registration on a made-up host, whose shims are scripts that print what Kata's print.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use super::*;

const RUST_SHIM: &str = "opt/kata/runtime-rs/bin/containerd-shim-kata-v2";
const GO_SHIM: &str = "opt/kata/bin/containerd-shim-kata-v2";
const RUST_QEMU: &str =
    "opt/kata/share/defaults/kata-containers/runtime-rs/configuration-qemu-runtime-rs.toml";
const GO_QEMU: &str = "opt/kata/share/defaults/kata-containers/configuration-qemu.toml";
const GO_CLH: &str = "opt/kata/share/defaults/kata-containers/configuration-clh.toml";
const QEMU: &str =
    "[hypervisor.qemu]\npath = '/bin/qemu'\n[runtime]\ninternetworking_model = 'tcfilter'\n";

struct Host(tempfile::TempDir);

impl Host {
    fn empty() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn capable() -> Self {
        let host = Self::empty();
        host.write("proc/cpuinfo", "flags\t\t: fpu vmx sse\n");
        for file in ["dev/kvm", "dev/vhost-vsock", "bin/qemu"] {
            host.write(file, "");
        }
        host
    }

    fn path(&self, file: &str) -> PathBuf {
        self.0.path().join(file)
    }

    fn write(&self, file: &str, text: &str) {
        std::fs::create_dir_all(self.path(file).parent().unwrap()).unwrap();
        std::fs::write(self.path(file), text).unwrap();
    }

    fn shim(&self, file: &str, version: &str) {
        let language = if file == RUST_SHIM { "Rust" } else { "Golang" };
        let says = format!(
            "Kata Containers containerd shim ({language}): id: x, version: {version}, commit: 0"
        );
        let draft = format!("{file}.draft");
        self.write(&draft, &format!("#!/bin/sh\necho '{says}'\n"));
        // A file that this process wrote may still be open in another test's fork, and not run.
        let copied = Command::new("cp").args([self.path(&draft), self.path(file)]).status();
        assert!(copied.unwrap().success());
        std::fs::set_permissions(self.path(file), PermissionsExt::from_mode(0o755)).unwrap();
    }

    fn runtime_rs(&self, version: &str) {
        self.shim(RUST_SHIM, version);
        self.write(RUST_QEMU, &format!("{QEMU}hypervisor_name = 'qemu'\n"));
    }

    fn register(&self, keys: &str, docker: &str) -> Result<Value, Missing> {
        register_on(&Machine { root: self.path("") }, &arm(keys), docker, &self.path("scratch"))
    }

    fn entry(&self, shim: &str, configuration: &str) -> Result<Value, Missing> {
        Ok(
            json!({"runtimeType": self.path(shim), "options": {"ConfigPath": self.path(configuration)}}),
        )
    }
}

fn arm(keys: &str) -> Arm {
    toml::from_str(&format!("name = 'k'\nisolation = 'kata'\n{keys}")).unwrap()
}

#[test]
fn the_first_thing_missing_is_named_until_nothing_is() {
    let host = Host::empty();
    let lacks = |docker, what| {
        let reason = host.register("hypervisor = 'qemu'", docker).unwrap_err().reason;
        assert!(reason.contains(what), "no {what:?} in {reason:?}");
    };
    host.write("proc/cpuinfo", "flags\t\t: fpu hypervisor\n");
    lacks("20.10.24", "neither vmx nor svm");
    host.write("proc/cpuinfo", "flags\t\t: fpu svm\n");
    lacks("20.10.24", "/dev/kvm");
    host.write("dev/kvm", "");
    lacks("20.10.24", "/dev/vhost-vsock");
    host.write("dev/vhost-vsock", "");
    lacks("20.10.24+dfsg1", "Docker 26");
    lacks("29.5.0", "shim");
    host.shim(RUST_SHIM, "3.31.0");
    lacks("29.5.0", "Kata 3.32 or newer, and 3.31.0 (runtime-rs)");
    lacks("29.4.0", "configuration-qemu-runtime-rs.toml");
    host.runtime_rs("4.1.0");
    lacks("29.5.0", "hypervisor /bin/qemu");
    host.write("bin/qemu", "");
    assert_eq!(host.register("hypervisor = 'qemu'", "29.5.0"), host.entry(RUST_SHIM, RUST_QEMU));
}

#[test]
fn cloud_hypervisor_has_its_own_configuration_and_needs_no_vhost_vsock() {
    let host = Host::capable();
    std::fs::remove_file(host.path("dev/vhost-vsock")).unwrap();
    host.runtime_rs("4.1.0");
    host.shim(GO_SHIM, "4.1.0");
    host.write(GO_CLH, "[hypervisor.clh]\n");
    assert_eq!(
        host.register("hypervisor = 'cloud-hypervisor'", "28.0"),
        host.entry(GO_SHIM, GO_CLH)
    );
    host.write(GO_CLH, QEMU);
    let wrong = host.register("hypervisor = 'cloud-hypervisor'", "28.0").unwrap_err();
    assert!(wrong.reason.contains("selects qemu, not clh"), "{wrong}");
}

#[test]
fn of_two_shims_the_releases_default_is_taken_unless_the_configuration_is_the_others() {
    let host = Host::capable();
    host.shim(GO_SHIM, "3.32.0");
    host.write(GO_QEMU, QEMU);
    host.runtime_rs("3.32.0");
    assert_eq!(host.register("hypervisor = 'qemu'", "28.0"), host.entry(GO_SHIM, GO_QEMU));
    host.runtime_rs("4.0.0");
    assert_eq!(host.register("hypervisor = 'qemu'", "28.0"), host.entry(RUST_SHIM, RUST_QEMU));
    let own = format!("kata_config = {:?}", host.path(GO_QEMU));
    assert_eq!(host.register(&own, "28.0"), host.entry(GO_SHIM, GO_QEMU));
}

#[test]
fn a_cache_mode_is_read_from_the_hypervisors_table_and_set_in_a_copy() {
    let host = Host::capable();
    host.shim(GO_SHIM, "4.1.0");
    host.write(GO_CLH, "[hypervisor.clh]\nvirtio_fs_cache = 'auto'\ndefault_vcpus = 4");
    let keys = "hypervisor = 'cloud-hypervisor'\nvirtio_fs_cache = 'always'";
    let (files, cache) = files_on(&Machine { root: host.path("") }, &arm(keys)).unwrap();
    assert_eq!((files.hypervisor.as_str(), cache.as_deref()), ("clh", Some("auto")));
    assert_eq!(Path::new(&files.configuration), host.path(GO_CLH));

    let copy = "scratch/k/configuration.toml";
    assert_eq!(host.register(keys, "28.0"), host.entry(GO_SHIM, copy));
    let written: toml::Table = std::fs::read_to_string(host.path(copy)).unwrap().parse().unwrap();
    let expected = toml::toml! {
        [hypervisor.clh]
        virtio_fs_cache = "always"
        default_vcpus = 4
    };
    assert_eq!(written, expected);
}

#[test]
fn the_copy_has_the_model_and_the_drop_ins_and_the_original_is_untouched() {
    let host = Host::capable();
    host.shim(GO_SHIM, "4.1.0");
    host.write(GO_QEMU, QEMU);
    let drop_in =
        "[runtime]\ninternetworking_model = 'macvtap'\n[hypervisor.qemu]\ndefault_vcpus = 4";
    host.write(&GO_QEMU.replace("configuration-qemu.toml", "config.d/10.toml"), drop_in);
    let copy = "scratch/k/configuration.toml";
    let entry = host.register("hypervisor = 'qemu'\ninternetworking_model = 'none'", "28.0");
    assert_eq!(entry, host.entry(GO_SHIM, copy));
    let read = |file| std::fs::read_to_string(host.path(file)).unwrap();
    let expected = toml::toml! {
        [hypervisor.qemu]
        path = "/bin/qemu"
        default_vcpus = 4
        [runtime]
        internetworking_model = "none"
    };
    assert_eq!(read(copy).parse::<toml::Table>().unwrap(), expected);
    assert_eq!(read(GO_QEMU), QEMU);
}

#[test]
fn only_a_slow_start_of_runtime_rs_without_a_network_is_put_down_to_the_wait() {
    let waits = |keys, network, shim: &str, seconds| {
        let shim: Vec<_> = shim.split(' ').map(String::from).collect();
        waited(&arm(keys), network, &shim, Duration::from_secs(seconds)).is_some()
    };
    let rust = "/usr/bin/containerd-shim-kata-v2 -id ab -namespace moby";
    assert!(waits("", "none", rust, 6));
    assert!(!waits("", "none", rust, 1));
    assert!(!waits("", "bridge", rust, 6));
    assert!(!waits("internetworking_model = 'none'", "none", rust, 6));
    assert!(!waits("", "none", "/usr/bin/containerd-shim-kata-v2 -namespace moby -id ab", 6));
}
