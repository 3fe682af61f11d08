//! What differs between two runs, apart from their samples.

use std::collections::BTreeMap;

use itertools::{EitherOrBoth, Itertools};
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
    // An arm or a workload that only one run has is one line, not one for each of its fields.
    let lone = |one: &BTreeMap<String, String>, other: &BTreeMap<String, String>| {
        let names = one.keys().filter(|field| !other.contains_key(*field));
        names.filter(|field| one[*field] == PRESENT).map(|field| format!("{field}.")).collect_vec()
    };
    let lone = [lone(&old, &new), lone(&new, &old)].concat();
    let pairs = old.iter().merge_join_by(&new, |a, b| a.0.cmp(b.0));
    let change = |pair: EitherOrBoth<(&String, &String)>| {
        let field = pair.reduce(|old, _| old).0.clone();
        let (old, new) = pair.map_any(|a| a.1.clone(), |b| b.1.clone()).left_and_right();
        let is_news = old != new && !lone.iter().any(|prefix| field.starts_with(prefix));
        is_news.then_some(Change { field, old, new })
    };
    pairs.filter_map(change).collect()
}

const PRESENT: &str = "present";

fn facts(manifest: &Manifest) -> Value {
    let mut facts = json!({
        "arms": manifest.arms,
        "bench_version": manifest.bench_version,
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
    for arm in facts["arms"].as_array_mut().into_iter().flatten() {
        arm["identity"]["evidence"].take();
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
