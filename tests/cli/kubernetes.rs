//! `--engine kubernetes` as far as it goes without a cluster.

use std::io::Read;
use std::net::TcpListener;

use crate::run::frozen_copy;
use crate::support::{assert_has, bench, exits};

#[test]
fn each_mistake_is_refused_with_its_fix() {
    let folder = frozen_copy();
    // Nothing listens there once this is dropped.
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let config = format!(
        "\u{feff}current-context: a\r\ncontexts: [{{name: a, context: {{cluster: c, user: u}}}}]\r\n\r\n\
         users: [{{name: u, user: {{}}}}]\r\nclusters: [{{name: c, cluster: {{server: 'http://{closed}'}}}}]\r\n"
    );
    std::fs::write(folder.path().join("config"), config).unwrap();
    std::fs::write(folder.path().join("run/samples.jsonl"), "").unwrap();
    for (status, config, line, words) in [
        (2, "config", "run --nodes a=b", "--nodes needs --engine kubernetes"),
        (2, "config", "doctor --engine system --context a", "--context needs --engine kubernetes"),
        (2, "config", "run --tolerate a", "--tolerate needs --engine kubernetes"),
        (2, "config", "run --engine kubernetes --tolerate a:never", "one of NoSchedule"),
        (2, "config", "doctor --cpus NaN", "a number from 0.01"),
        (2, "config", "run --memory 512m", "its whole unit"),
        (2, "config", "run --memory 512", "under 6 MiB"),
        (2, "config", "run --resume run --cpus 1", "cannot be used with"),
        (0, "config", "run --cpus 500m --memory 1Gi --dry-run", ""),
        (2, "config", "tune --engine kubernetes", "cannot be measured on Kubernetes"),
        (1, "config", "run --resume run --engine kubernetes", "the run began on Docker"),
        (1, "absent", "doctor --engine kubernetes", "set KUBECONFIG"),
        (1, "config", "doctor --engine kubernetes --context b", "kubectl config get-contexts"),
        (1, "config", "doctor --engine kubernetes --nodes a=b=c", "is not a label selector"),
        (1, "config", "doctor --engine kubernetes --namespace ../a", "correct --namespace"),
        (1, "config", "doctor --engine kubernetes --registry https://a", "HOST/FOLDER"),
        (1, "config", "doctor --engine kubernetes", "cannot reach Kubernetes at http://127.0.0.1"),
    ] {
        let mut command = bench(folder.path(), &Vec::from_iter(line.split(' ')));
        command.env("KUBECONFIG", config).env("DOCKER_HOST", "unix:///nonexistent");
        for name in
            ["KUBERNETES_SERVICE_HOST", "HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"]
        {
            command.env_remove(name);
        }
        assert_has(&exits(status, &mut command).stderr, words);
    }
}

#[test]
fn a_kubeconfigs_socks_proxy_is_spoken_to() {
    let folder = tempfile::tempdir().unwrap();
    let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = proxy.local_addr().unwrap();
    let config = format!(
        "current-context: a\ncontexts: [{{name: a, context: {{cluster: c}}}}]\n\
         clusters: [{{name: c, cluster: {{server: 'http://{address}', proxy-url: 'socks5://{address}'}}}}]\n"
    );
    std::fs::write(folder.path().join("config"), config).unwrap();
    let greeting = std::thread::spawn(move || {
        let mut version = [0];
        proxy.accept().unwrap().0.read_exact(&mut version).unwrap();
        version
    });
    let mut doctor = bench(folder.path(), &["doctor", "--engine", "kubernetes"]);
    assert_has(&exits(1, doctor.env("KUBECONFIG", "config")).stderr, "cannot reach Kubernetes");
    assert_eq!(greeting.join().unwrap(), [5]);
}
