//! The CPU's model, from `/proc/cpuinfo`. On 64-bit Arm that has no name, only two numbers.

use itertools::Itertools;

const ARM: &str = "0x41";

/// Arm's own cores that servers have.
const CORES: [(&str, &str); 8] = [
    ("0xd08", "Cortex-A72"),
    ("0xd0b", "Cortex-A76"),
    ("0xd0c", "Neoverse N1"),
    ("0xd40", "Neoverse V1"),
    ("0xd49", "Neoverse N2"),
    ("0xd4f", "Neoverse V2"),
    ("0xd84", "Neoverse V3"),
    ("0xd8e", "Neoverse N3"),
];

const MAKERS: [(&str, &str); 6] = [
    (ARM, "Arm"),
    ("0x4e", "NVIDIA"),
    ("0x51", "Qualcomm"),
    ("0x61", "Apple"),
    ("0x6d", "Microsoft"),
    ("0xc0", "Ampere"),
];

/// A core that has no name here goes by its numbers, so that unlike nodes are never pooled.
pub fn cpu_model(cpuinfo: &str) -> Option<String> {
    let values = |key: &'static str| {
        let fields = cpuinfo.lines().filter_map(|line| line.split_once(':'));
        fields.filter(move |(name, _)| name.trim() == key).map(|(_, value)| value.trim())
    };
    let cores = values("CPU implementer").zip(values("CPU part")).unique();
    let cores = cores.map(|(maker, part)| arm_core(maker, part)).join(" and ");
    if cores.is_empty() { values("model name").next().map(str::to_owned) } else { Some(cores) }
}

fn arm_core(maker: &str, part: &str) -> String {
    let core = CORES.iter().find(|(number, _)| maker == ARM && *number == part);
    let core = core.map_or(format!("core {part}"), |(_, name)| (*name).to_owned());
    match MAKERS.iter().find(|(number, _)| *number == maker) {
        Some((_, name)) => format!("{name} {core}"),
        None => format!("{core} of maker {maker}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_arm_cpu_goes_by_its_cores_and_any_other_by_its_name() {
        let of = |cores: &[(&str, &str)]| {
            let core = |(maker, part): &(&str, &str)| {
                format!("processor\t: 0\nCPU implementer\t: {maker}\nCPU part\t: {part}\n\n")
            };
            cpu_model(&cores.iter().map(core).join("")).unwrap()
        };
        assert_eq!(of(&[(ARM, "0xd4f"); 4]), "Arm Neoverse V2");
        assert_eq!(of(&[(ARM, "0xd0b"), (ARM, "0xd05")]), "Arm Cortex-A76 and Arm core 0xd05");
        assert_eq!(of(&[("0x6d", "0xd49")]), "Microsoft core 0xd49");
        assert_eq!(of(&[("0x00", "0x051")]), "core 0x051 of maker 0x00");
        assert_eq!(cpu_model("model name\t: Z: 9\n").as_deref(), Some("Z: 9"));
        assert_eq!(cpu_model("processor\t: 0\n"), None);
    }
}
