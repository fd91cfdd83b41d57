//! Dependencies between the crates go one way, as the table in `docs/architecture.md` says.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use serde_json::Value;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

/// Each crate and those of ours that it uses, in the order of the table.
fn documented() -> Vec<(String, BTreeSet<String>)> {
    let page = std::fs::read_to_string(format!("{ROOT}/docs/architecture.md")).unwrap();
    let row = |line: &str| {
        let (name, cells) = line.strip_prefix("| `crates/")?.split_once("` | ")?;
        let uses = cells.strip_suffix(" |")?.rsplit_once(" | ")?.1.split(", ");
        Some((
            name.into(),
            uses.filter(|&name| name != "nothing of ours").map(String::from).collect(),
        ))
    };
    page.lines().filter_map(row).collect()
}

/// By its directory, all that each crate depends on for any target, outside its tests.
fn declared() -> BTreeMap<String, Vec<String>> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["metadata", "--no-deps", "--offline", "--format-version=1"]).current_dir(ROOT);
    let output = cargo.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let metadata: Value = serde_json::from_slice(&output.stdout).unwrap();
    let package = |package: &Value| {
        let directory = package["manifest_path"].as_str().unwrap().rsplit('/').nth(1).unwrap();
        let all = package["dependencies"].as_array().unwrap().iter();
        let shipped = all.filter(|dependency| dependency["kind"] != "dev");
        (
            directory.into(),
            shipped.map(|dependency| dependency["name"].as_str().unwrap().into()).collect(),
        )
    };
    metadata["packages"].as_array().unwrap().iter().map(package).collect()
}

#[test]
fn each_crate_uses_what_the_table_says() {
    let ours = |(name, all): (String, Vec<String>)| {
        let ours = all.iter().filter_map(|name| name.strip_prefix("tracewell-"));
        (name, ours.map(String::from).collect())
    };
    let declared: BTreeMap<_, BTreeSet<_>> = declared().into_iter().map(ours).collect();
    assert_eq!(declared, BTreeMap::from_iter(documented()));
}

#[test]
fn each_row_of_the_table_uses_only_earlier_ones() {
    let mut earlier = BTreeSet::new();
    for (name, uses) in documented() {
        assert!(uses.is_subset(&earlier), "{name} uses {uses:?}");
        earlier.insert(name);
    }
    assert!(earlier.contains("cli"));
}

#[test]
fn only_sql_knows_datafusion() {
    let mut crates = declared();
    crates.retain(|_, all| all.iter().any(|name| name.starts_with("datafusion")));
    assert_eq!(Vec::from_iter(crates.keys()), ["sql"]);
}
