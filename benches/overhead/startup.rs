//! A `startup` sample against the same calls from a bare loop, and against Docker's own client.

use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use bollard::query_parameters::RemoveContainerOptions;
use futures_util::TryStreamExt;
use sandbox_bench::backend::SandboxSpec;

use crate::{Subject, interleave, print_ratio};

pub fn compare(subject: &Subject, pairs: u32) -> Result<()> {
    let spec = subject.with_context("startup", |context| Ok(context.spec(vec!["true".into()])))?;
    let ours = || subject.take("startup")?.value("host_time").context("no host_time");
    let name = &subject.arm.name;

    let taken = interleave(pairs, ours, || bare(subject, &spec))?;
    print_ratio(&format!("{name}: startup / a bare loop"), taken, 0.0..=1.02)?;
    let taken = interleave(pairs.div_ceil(10), ours, || hyperfine(subject, &spec))?;
    print_ratio(&format!("{name}: startup / hyperfine 'docker run --rm'"), taken, 0.0..=1.0)
}

/// The four calls in one future, with none of our deadlines, guards or meters between them.
fn bare(subject: &Subject, spec: &SandboxSpec) -> Result<f64> {
    let docker = subject.docker;
    let request = docker.request(spec);
    let client = docker.client();
    let removal = RemoveContainerOptions { force: true, v: true, link: false };
    docker.call_to_end("run the bare loop", docker.deadline(), async {
        let start = Instant::now();
        let id = client.create_container(None, request).await?.id;
        client.start_container(&id, None).await?;
        client.wait_container(&id, None).try_next().await?;
        client.remove_container(&id, Some(removal)).await?;
        anyhow::Ok(start.elapsed().as_secs_f64())
    })
}

fn hyperfine(subject: &Subject, spec: &SandboxSpec) -> Result<f64> {
    let limits = &spec.limits;
    let (cpus, memory) = limits.cpus.zip(limits.memory).context("the protocol has no limits")?;
    let labels =
        subject.docker.labels().into_iter().map(|(key, value)| format!("--label={key}={value}"));
    let parent = spec.cgroup_parent.iter().map(|parent| format!("--cgroup-parent={parent}"));
    let run = format!(
        "docker run --rm --runtime={} --cpus={cpus} --memory={} --memory-swap={} --network={} \
         --log-driver=none {} {} true",
        spec.runtime,
        memory.0,
        memory.0 + limits.swap.0,
        limits.network,
        labels.chain(parent).collect::<Vec<_>>().join(" "),
        spec.image,
    );
    let results = tempfile::NamedTempFile::new()?;
    let timed = Command::new("hyperfine")
        .env("DOCKER_HOST", subject.docker.address())
        .args(["-N", "--runs=1", "--export-json"])
        .arg(results.path())
        .arg(run)
        .output()
        .context("this row needs hyperfine")?;
    ensure!(timed.status.success(), "{}", String::from_utf8_lossy(&timed.stderr));
    let export: serde_json::Value = serde_json::from_slice(&std::fs::read(results.path())?)?;
    // Where hyperfine 1 has it, and where hyperfine 2 does.
    let places = ["/results/0/times/0", "/results/0/measurements/0/time_wall_clock/value"];
    let time = places.into_iter().find_map(|place| export.pointer(place)?.as_f64());
    time.context("hyperfine gave no time")
}
