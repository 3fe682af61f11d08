//! A folder of sessions, from their logs to the answer for all.

use sandbox_bench::backend::docker::images;
use sandbox_bench::image::{Errand, Layer, Store};
use sandbox_bench::store::Hindrance;
use serde_json::{Value, json};

use crate::images::registry;
use crate::lab::{self, Lab};
use crate::support::{assert_has, exits};

const WORKLOAD: &str = r#"
[[workloads]]
name = "mine"
kind = "replay"
image = "tiny"
traces = ["logs/good.json"]
compare = "each"
"#;

#[test]
fn a_folder_gets_its_answer_though_one_session_is_bad_and_one_needs_a_pull() {
    let lab = Lab::new(WORKLOAD);
    let command = |text| json!({"kind": "command", "command": text, "exit_code": 0});
    // The registry's image has a shell and no other program.
    let edit = json!({"kind": "write", "path": "file", "content": "text"});
    for (name, step) in [("good", command("ls /")), ("bad", command("pytest")), ("pulled", edit)] {
        lab.write(&format!("logs/{name}.json"), &json!({"format": 1, "steps": [step]}).to_string());
    }
    lab.write("logs/notes.md", "No session.");
    let (image, id) = registry(lab.engine().facts().image_store);
    lab.write("table.csv", &format!("name,image\npulled,{image}\n"));

    let args = ["--trace", "logs", "--sessions", "table.csv", "--pull", "--no-control"];
    let told = exits(0, &mut lab.run_command(&args)).stderr;
    let (host, _) = image.split_once('/').unwrap();
    assert_has(&told, &format!("Pulling {image} from {host}."));
    assert_has(&told, "only when its session is drawn, which makes at least 1.");
    let run = lab.stored();
    let bad = run.sessions.iter().find_map(|session| session.not_replayed.as_ref()).unwrap();
    assert_eq!(bad.kind, Hindrance::Unfaithful);

    let report: Value = serde_json::from_str(&lab.report("json").stdout).unwrap();
    assert_eq!([&report["fleet"][0]["sessions"], &report["fleet"][0]["replayed"]], [3, 2]);
    assert_eq!(report["not_replayed"][0]["trace"], "bad");
    assert_eq!(lab.leftovers(), "");

    // As --allow-installs adds its packages.
    let engine = lab.engine();
    let pulled = run.sessions.iter().find(|it| run.session_name(it) == "pulled").unwrap();
    let ready = pulled.setting.as_ref().unwrap().images.values().next().unwrap();
    let tag = Layer::Installs.tag_in(&engine, &[ready.as_bytes()]);
    let installs = engine.container(&Errand::of(ready)).unwrap().commit(&tag).unwrap();
    sandbox_bench::image::remove_pulled(&engine, &image).unwrap();
    for gone in [&image, &id, ready, &installs] {
        exits(1, &mut lab::docker(&["image", "inspect", gone]));
    }
    images::remove(&lab.engine(), &[]).unwrap();
}
