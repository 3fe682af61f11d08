//! What differs between two runs, apart from their samples.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde_json::{Value, json};

use crate::protocol::Change;
use crate::store::Manifest;

/// Field by field: versions, images, host and protocol.
pub fn differences(old: &Manifest, new: &Manifest) -> Vec<Change> {
    let [old, new] = [old, new].map(|manifest| {
        let mut fields = BTreeMap::new();
        flatten("", &facts(manifest), &mut fields);
        fields
    });
    let mut changes = Vec::new();
    let mut lone = Vec::new();
    for field in old.keys().merge(new.keys()).dedup() {
        let old = old.get(field).cloned();
        let new = new.get(field).cloned();
        if old == new || lone.iter().any(|prefix| field.starts_with(prefix)) {
            continue;
        }
        // An arm or a workload that only one run has is one line, not one for each of its fields.
        if old.as_deref().xor(new.as_deref()) == Some(PRESENT) {
            lone.push(format!("{field}."));
        }
        changes.push(Change { field: field.clone(), old, new });
    }
    changes
}

const PRESENT: &str = "present";

fn facts(manifest: &Manifest) -> Value {
    let mut facts = json!({
        "arms": manifest.arms,
        // The first is the engine.
        "backends": manifest.backends.get(1..),
        "bench_version": manifest.bench_version,
        "build": manifest.build,
        "deviations": manifest.deviations,
        "engine": manifest.engine,
        "host": manifest.host,
        "images": manifest.images,
        "protocol": manifest.protocol,
        "protocol_hash": manifest.protocol_hash,
        "repos": manifest.repos,
    });
    // Words that explain a fact, and may name a process or a folder of that one run.
    facts["engine"]["reason"].take();
    for arm in facts["protocol"]["arms"].as_array_mut().into_iter().flatten() {
        // Where a sandbox's file lies, and how it is laid out, changes no figure.
        if let Some(file) = arm["sandbox"].as_object_mut() {
            file.remove("source");
            file.remove("lines");
        }
    }
    for arm in facts["arms"].as_array_mut().into_iter().flatten() {
        arm["identity"]["evidence"].take();
        // A program goes by its role, and is the same wherever it is installed.
        for program in arm["programs"].as_array_mut().into_iter().flatten() {
            let role = program["role"].take();
            let file = program["path"].as_str().and_then(|path| path.rsplit('/').next());
            // An arm may have several tools.
            program["name"] = file.filter(|_| role == "tool").map_or(role, Value::from);
            program["path"].take();
        }
    }
    facts
}

/// The items of a list go by their names, where they have any, so that their order is no news.
fn flatten(path: &str, value: &Value, fields: &mut BTreeMap<String, String>) {
    let below = |key: &str| if path.is_empty() { key.to_owned() } else { format!("{path}.{key}") };
    match value {
        Value::Null => {}
        Value::Object(object) => object.iter().for_each(|(key, v)| flatten(&below(key), v, fields)),
        Value::Array(items) if items.iter().all(|item| item["name"].is_string()) => {
            for item in items {
                let path = below(item["name"].as_str().unwrap_or_default());
                flatten(&path, item, fields);
                fields.insert(path, PRESENT.to_owned());
            }
        }
        Value::String(text) => drop(fields.insert(path.to_owned(), text.clone())),
        other => drop(fields.insert(path.to_owned(), other.to_string())),
    }
}
