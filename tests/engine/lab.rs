//! One private engine and one tiny image, shared by all tests, each of which has its own state.
#![allow(dead_code)]

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, Mutex};
use std::time::Duration;

use sandbox_bench::backend::docker::{Choice, Docker, DockerSession};
use sandbox_bench::backend::{Lock, State};
use sandbox_bench::host::CgroupMeter;
use sandbox_bench::model::ImageStore;
use sandbox_bench::protocol::Arm;
use sandbox_bench::store::Run;
use tempfile::TempDir;

use crate::support::{self, Ran, exits};

/// Busybox and nothing else.
pub const IMAGE: &str = "bench-test:tiny";

pub const DEADLINE: Duration = Duration::from_secs(120);

/// The last two are registered, and cannot start.
pub const ARMS: &str = r#"
[[arms]]
name = "runc"
isolation = "namespaces"

[[arms]]
name = "runsc"
isolation = "gvisor"
path = "runsc"
args = ["--network=none"]

[[arms]]
name = "runsc-ptrace"
isolation = "gvisor"
path = "runsc"
args = ["--network=none", "--platform=ptrace"]
platform = "ptrace"
optional = true

[[arms]]
name = "runsc-misregistered"
isolation = "gvisor"
path = "runsc"
args = ["--network=none", "--platform=none-such"]
optional = true

[[arms]]
name = "broken"
isolation = "namespaces"
path = "false"
optional = true
"#;

pub fn arms() -> Vec<Arm> {
    #[derive(serde::Deserialize)]
    struct Arms {
        arms: Vec<Arm>,
    }
    toml::from_str::<Arms>(ARMS).unwrap().arms
}

static SESSION: Mutex<Option<(CgroupMeter, DockerSession, Lock)>> = Mutex::new(None);

static ADDRESS: LazyLock<String> = LazyLock::new(|| {
    extern "C" fn stop() {
        // On a thread of its own: this one's thread-local values are gone by now.
        std::thread::spawn(|| drop(SESSION.lock().unwrap().take())).join().unwrap();
    }
    // An older Docker cannot read what a newer one has written.
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("lab-{}", dockerd_release()));
    let state = State::at(&folder).unwrap();
    let lock = state.lock("the engine tests").unwrap();
    let session = DockerSession::open(Choice::Private, &arms(), &state, DEADLINE)
        .expect("these tests need root and Docker");
    let address = session.docker.address().to_owned();
    let found = session.runtimes.values().all(Result::is_ok);
    // It gives containerd a cgroup of its own, as systemd would.
    let meter = CgroupMeter::new(session.docker.facts(), &state.owner).unwrap();
    *SESSION.lock().unwrap() = Some((meter, session, lock));
    // SAFETY: `stop` is a plain function that lives as long as the program.
    unsafe { libc::atexit(stop) };
    assert!(found, "these tests need runsc");
    import_image(&address);
    address
});

/// The major version of the `dockerd` on `PATH`.
pub fn dockerd_release() -> u32 {
    let version = exits(0, Command::new("dockerd").arg("--version")).stdout;
    version.split([' ', '.']).nth(2).unwrap().parse().unwrap()
}

/// The shared engine, as `DOCKER_HOST` takes it.
pub fn address() -> &'static str {
    &ADDRESS
}

/// The `docker` client, on the shared engine.
pub fn docker(args: &[&str]) -> Command {
    docker_at(address(), args)
}

pub fn docker_at(address: &str, args: &[&str]) -> Command {
    let mut command = Command::new("docker");
    command.env("DOCKER_HOST", address).args(args);
    command
}

fn import_image(address: &str) {
    if docker_at(address, &["image", "inspect", IMAGE]).output().unwrap().status.success() {
        return;
    }
    let script = r#"mkdir -p root/bin root/tmp root/etc root/root && chmod 1777 root/tmp
        cp "$(command -v busybox)" root/bin/
        for name in $(busybox --list); do [ -e "root/bin/$name" ] || ln -s busybox "root/bin/$name"; done
        tar -C root -c . | docker import - "$0""#;
    let folder = tempfile::tempdir().unwrap();
    exits(
        0,
        Command::new("sh")
            .args(["-ec", script, IMAGE])
            .env("DOCKER_HOST", address)
            .current_dir(&folder),
    );
}

/// A folder with a protocol in it, and `bench` pointed at the shared engine.
pub struct Lab {
    folder: TempDir,
}

impl Lab {
    /// `workloads` is TOML; its image is `tiny`. Limits are 1 CPU and 256 MiB, with no warm-up.
    pub fn new(workloads: &str) -> Self {
        let lab = Self { folder: tempfile::tempdir().unwrap() };
        let head = std::fs::read_to_string(support::fixture("lab/head.toml")).unwrap();
        lab.write("protocol.toml", &format!("{head}{ARMS}\n{workloads}"));
        lab
    }

    /// Changes a piece of the protocol's text.
    pub fn edit(&self, old: &str, new: &str) {
        let text = std::fs::read_to_string(self.path("protocol.toml")).unwrap();
        support::assert_has(&text, old);
        self.write("protocol.toml", &text.replacen(old, new, 1));
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: &str) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
    }

    pub fn state(&self) -> State {
        State::at(&self.path("state")).unwrap()
    }

    /// The shared engine through the library, labelling things as this lab's.
    pub fn engine(&self) -> Docker {
        Docker::connect(address(), &self.state(), DEADLINE).unwrap()
    }

    /// The shared engine behind a socket of this process, which makes it look remote.
    pub fn forwarded_engine(&self) -> String {
        let listener = std::os::unix::net::UnixListener::bind(self.path("forwarded.sock")).unwrap();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let engine = std::os::unix::net::UnixStream::connect(
                    address().trim_start_matches("unix://"),
                )
                .unwrap();
                for (from, to) in [(&client, &engine), (&engine, &client)] {
                    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                    std::thread::spawn(move || {
                        std::io::copy(&mut from, &mut to)
                            .and(to.shutdown(std::net::Shutdown::Write))
                    });
                }
            }
        });
        format!("unix://{}", self.path("forwarded.sock").display())
    }

    /// Where this lab's private engine would keep its root file systems.
    pub fn private_rootfs_folder(&self) -> PathBuf {
        match self.engine().facts().image_store.unwrap() {
            ImageStore::Classic => self.path("state/engine/docker"),
            ImageStore::Containerd => self.path("state/engine/containerd"),
        }
    }

    pub fn bench(&self, args: &[&str]) -> Command {
        let mut command = support::bench(self.folder.path(), args);
        // A private engine has to take its image store from the shared one.
        command.env("DOCKER_HOST", address()).env_remove("BENCH_IMAGE_STORE");
        command
    }

    /// `bench run` with this lab's protocol, into the folder `out`.
    pub fn run_command(&self, args: &[&str]) -> Command {
        let mut command = self.bench(&["run", "--protocol", "protocol.toml", "--out", "out"]);
        command.args(args);
        command
    }

    /// A run that must succeed.
    #[track_caller]
    pub fn run(&self, args: &[&str]) -> Run {
        exits(0, &mut self.run_command(args));
        self.stored()
    }

    /// A run that must finish without one valid sample.
    #[track_caller]
    pub fn run_in_vain(&self, args: &[&str]) -> Run {
        support::assert_has(&exits(1, &mut self.run_command(args)).stderr, "has no valid sample");
        self.stored()
    }

    pub fn stored(&self) -> Run {
        Run::open(&self.path("out")).unwrap()
    }

    #[track_caller]
    pub fn report(&self, format: &str) -> Ran {
        exits(0, &mut self.bench(&["report", format, "out"]))
    }

    /// This lab's containers, volumes and images with a workload's files on the shared engine.
    pub fn leftovers(&self) -> String {
        let filter = format!("label=sandbox-bench.owner={}", self.state().owner);
        let list =
            |args: [&str; 2]| exits(0, docker(&args).args(["-q", "--filter", &filter])).stdout;
        list(["ps", "-a"]) + &list(["volume", "ls"]) + &list(["images", "sandbox-bench/files"])
    }
}

/// A test that kills `bench` leaves cgroups that only a later run with the same state would remove.
impl Drop for Lab {
    fn drop(&mut self) {
        if let Ok(state) = State::at(&self.path("state")) {
            sandbox_bench::host::remove_cgroups(&state.owner);
        }
    }
}

/// A file system of the test's own.
pub struct Mounted<'a>(pub &'a Path);

impl<'a> Mounted<'a> {
    pub fn new(path: &'a Path, kind: &str, options: &str) -> Self {
        std::fs::create_dir_all(path).unwrap();
        exits(0, Command::new("mount").args(["-t", kind, "-o", options, kind]).arg(path));
        Self(path)
    }
}

impl Drop for Mounted<'_> {
    fn drop(&mut self) {
        exits(0, Command::new("umount").arg("--lazy").arg(self.0));
    }
}

/// The simplest workload.
pub fn startup(rounds: u32) -> String {
    let head = "[[workloads]]\nname = \"startup\"\nkind = \"startup\"\nimage = \"tiny\"";
    format!("{head}\nrounds = {rounds}\ntimeout = \"60s\"\ncommand = [\"true\"]\n")
}
