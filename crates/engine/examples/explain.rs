//! Says why the program in a trace is slow: `cargo run -p tracewell-engine --example explain -- TRACE`.

use tracewell_engine::{Dataset, Error, ExplainRequest};

fn main() -> Result<(), Error> {
    let dataset = Dataset::new(std::env::args_os().skip(1));
    let explanation = dataset.explain(ExplainRequest::default())?.explanation;
    println!("{}", explanation.verdict);
    explanation.findings.iter().for_each(|finding| println!("- {}", finding.title));
    Ok(())
}
