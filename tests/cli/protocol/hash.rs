//! What the hash covers, and what it does not.

use itertools::Itertools;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

/// Of the frozen protocol. If this changes, so does every user's registration.
const HASH: &str = "f9c79a614cc0b0037b995a3eb7af20087fd79f360a263a37090010d6c186ad3c";

#[test]
fn the_frozen_protocol_keeps_its_hash_and_its_ledger() {
    let source = Source::open(&fixture("protocol/format-1")).unwrap();
    assert_eq!(source.hash().unwrap(), HASH);
    let entries = source.registration().unwrap().entries;
    assert_eq!(entries.len(), 2);
    assert_eq!(entries[1].outdates, ["build", "replay"]);
}

#[test]
fn other_toml_for_the_same_values_has_the_same_hash() {
    let folder = Folder::frozen();
    folder.edit("cpus = 2", "\"cpus\" = 2.0");
    folder.edit("resamples = 10000", "resamples = 10_000");
    folder.edit("\"warm\"", "'warm'");
    folder.edit("args = { FILES = \"500\" }", "[images.built.args]\nFILES = \"500\"");
    folder.edit("format = 1", "format = 1\nroot = \".\"");
    folder.write("unrelated", "");
    assert_eq!(folder.open().hash().unwrap(), HASH);
}

#[test]
fn every_file_that_is_referred_to_is_in_the_hash() {
    for name in
        ["image/Dockerfile", "image/new/.hidden", "project/Makefile", "kata.toml", "trace.json"]
    {
        let folder = Folder::frozen();
        folder.write(name, fs::read_to_string(folder.path(name)).unwrap_or_default() + "\n");
        assert_ne!(folder.open().hash().unwrap(), HASH, "{name}");
    }
}

#[test]
fn every_number_is_in_the_hash() {
    let folder = Folder::frozen();
    let text = folder.read(FILE);
    let mut hashes = vec![HASH.to_owned()];
    for (at, _) in text.match_indices(|digit| matches!(digit, '1'..='8')) {
        let mut changed = text.clone().into_bytes();
        changed[at] += 1;
        folder.write(FILE, changed);
        hashes.extend(Source::open(&folder.path(FILE)).map(|source| source.hash().unwrap()));
    }
    assert!(hashes.len() > 50 && hashes.iter().all_unique());
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(17), cases: 32, ..Default::default() })]

    #[test]
    fn comments_key_order_a_bom_and_line_ends_leave_the_hash_alone(
        ranks in prop::collection::vec(any::<u8>(), 200),
        comment in r"\PC{0,20}",
        bom in "\u{feff}?",
        line_end in "\r?\n",
    ) {
        let folder = Folder::frozen();
        let text = folder.read(FILE);
        let (mut ranks, mut shuffled) = (ranks.into_iter(), String::new());
        // The one value of several lines moves as a whole.
        let script = "\necho one\necho \"two\"\n";
        for table in text.replace(script, "SCRIPT").split("\n\n") {
            let mut lines: Vec<_> = table.lines().collect();
            lines[1..].sort_by_cached_key(|_| ranks.next());
            shuffled.extend(lines.iter().map(|line| format!("  {line} # {comment}\n\n")));
        }
        folder.write(FILE, bom + &shuffled.replace("SCRIPT", script).replace('\n', &line_end));
        prop_assert_eq!(folder.open().hash().unwrap(), HASH);
    }
}
