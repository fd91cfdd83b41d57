use expect_test::{Expect, expect};
use tracewell_analysis::diff::{Diff, RunSummary};

use crate::builder::Program;

fn check(before: Program, after: Program, expected: Expect) {
    let [before, after] = [before, after].map(|program| RunSummary::new(&program.build()));
    let diff = Diff::new(&before, &after).unwrap();
    let mut text = format!("{}\n", diff.verdict());
    for change in &diff.changes {
        let (before, after) = (diff.figure(change.before_ns), diff.figure(change.after_ns));
        text += &format!("{}: {before} to {after}, count {}\n", change.name, change.counts());
    }
    expected.assert_eq(&text);
}

fn training(operator: &str, duration: i64) -> Program {
    Program::new().steps(duration + 1_000, |step| step.operator(operator, 0..duration))
}

#[test]
fn steps_are_compared_under_names_without_generated_parts() {
    check(
        training("fusion.12", 4_000),
        training("fusion.7", 9_000),
        expect![[r#"
        A step went from 5.00ms to 10.0ms (+100.0%): slower. Up to 150µs would be noise.
        fusion.*: 4.00ms to 9.00ms, count 1
    "#]],
    );
}

#[test]
fn runs_are_compared_whole_if_one_has_no_steps() {
    let mut once = Program::new();
    once.operator("aten::mm", 0..4_000);
    check(
        training("aten::mm", 4_000),
        once,
        expect![[r#"
        The whole run went from 25.0ms to 4.00ms (-84.0%): faster. Up to 400µs would be noise.
        aten::mm: 20.0ms to 4.00ms, count 5 → 1
        ProfilerStep#*: 5.00ms to 0ns, count 5 → 0
    "#]],
    );
}
