//! The RuntimeClasses under which installers and managed services offer each runtime.

/// Stands for the runtime of a pod that names no RuntimeClass. No class can have this name.
pub const NO_CLASS: &str = "(default)";

/// An arm's runtime, a class that is tried for it, and what that class usually is. runtime-rs comes
/// first, as it does in a private engine and in kata-deploy.
#[rustfmt::skip]
const USUAL: [(&str, &str, &str); 11] = [
    ("runsc", "runsc", "gVisor"),
    ("runsc", "gvisor", "gVisor"),
    ("kata-qemu", "kata-qemu-runtime-rs", "Kata's runtime-rs, with QEMU"),
    ("kata-qemu", "kata-qemu", "Kata's Go runtime, with QEMU"),
    ("kata-qemu", "kata", "the installer's default Kata, with either runtime"),
    ("kata-clh", "kata-clh-runtime-rs", "Kata's runtime-rs, with Cloud Hypervisor"),
    ("kata-clh", "kata-clh", "Kata's Go runtime, with Cloud Hypervisor"),
    ("kata-clh", "kata-vm-isolation", "AKS's Kata, with Cloud Hypervisor"),
    ("kata-clh", "kata-vm-isolation-v2", "AKS's second Kata, with Cloud Hypervisor"),
    ("kata-clh", "kata-mshv-vm-isolation", "AKS's preview of Kata, with Cloud Hypervisor"),
    ("kata-clh", "microvm", "GKE's Kata, with Cloud Hypervisor"),
];

/// In the order in which they are tried.
pub fn usual_for(runtime: &str) -> Vec<&'static str> {
    USUAL.iter().filter(|(own, ..)| *own == runtime).map(|(_, class, _)| *class).collect()
}

/// What a class is, as far as its name tells.
pub fn describe(class: &str) -> Option<&'static str> {
    USUAL.iter().find(|(_, own, _)| *own == class).map(|(.., runtime)| *runtime)
}
