//! Dependencies between the crates go one way.

use std::path::Path;

/// Each crate, and all of ours that it may use. `docs/architecture.md` gives the reasons.
const MAY_USE: [(&str, &str); 11] = [
    ("model", ""),
    ("journal", ""),
    ("probe", "journal"),
    ("recorder", "journal"),
    ("formats", "model journal"),
    ("analysis", "model"),
    ("report", "model analysis"),
    ("sql", "model formats"),
    ("cluster", "model formats"),
    ("server", "model formats analysis sql cluster"),
    ("cli", "model journal recorder formats analysis report sql cluster server"),
];

#[test]
fn each_crate_uses_only_those_below_it() {
    let crates = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    assert_eq!(crates.read_dir().unwrap().count(), MAY_USE.len());
    for (name, allowed) in MAY_USE {
        let manifest = std::fs::read_to_string(crates.join(name).join("Cargo.toml")).unwrap();
        let shipped = manifest.split("\n[").filter(|table| !table.starts_with("dev-"));
        for line in shipped.flat_map(str::lines) {
            let used =
                line.strip_prefix("tracewell-").and_then(|rest| rest.split(['.', ' ']).next());
            assert!(
                used.is_none_or(|used| allowed.split(' ').any(|it| it == used)),
                "{name}: {line}"
            );
            assert!(name == "sql" || !line.starts_with("datafusion"), "{name}: {line}");
        }
    }
}
