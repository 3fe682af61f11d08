use crate::{lab, support::exits};
#[test]
fn the_lab_runs_gvisor() {
    let ran = exits(
        0,
        &mut lab::docker(&[
            "run",
            "--rm",
            "--network=none",
            "--runtime=runsc",
            lab::IMAGE,
            "dmesg",
        ]),
    );
    crate::support::assert_has(&ran.stdout, "gVisor");
    println!("{}", exits(0, &mut lab::docker(&["info"])).stdout);
}
