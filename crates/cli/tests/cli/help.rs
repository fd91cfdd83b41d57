//! Help with the command line.

use crate::support::{Scratch, TRACE};

#[test]
fn a_mistyped_command_gets_a_suggestion_unless_it_is_a_file() {
    let scratch = Scratch::new(TRACE);
    let (status, out, error) = scratch.run(&["exlpain", "trace.json"]);
    assert_eq!((status, &*out), (2, ""));
    assert!(error.contains("'explain'"), "{error}");
    assert!(scratch.run(&["stats.json"]).2.contains("stats.json: cannot be read"));
    std::fs::write(scratch.0.path().join("stat"), "no trace").unwrap();
    assert!(scratch.run(&["stat"]).2.contains("error: stat: "));
}

#[test]
fn bash_completes_commands_and_flags() {
    let script = Scratch::new(TRACE).run(&["completions", "bash"]).1;
    let ask = "COMP_WORDS=(tracewell diff --fail); COMP_CWORD=2; _tracewell tracewell --fail diff";
    let program = format!("{script}\n{ask}; echo \"${{COMPREPLY[@]}}\"");
    let bash = std::process::Command::new("bash").args(["-c", &program]).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&bash.stdout), "--fail-above\n");
}
