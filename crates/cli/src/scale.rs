//! The flags that say where the files of a large dataset are read.

use std::num::NonZeroUsize;

use tracewell_cluster::Cluster;
use tracewell_engine::{Dataset, Executor};
use tracewell_frontend::input::Input;
use tracewell_frontend::python;

#[derive(clap::Args)]
#[group(id = "scale")]
pub struct Flags {
    /// Read the files on this Ray cluster, each on a node that has it: auto, HEAD:6379 or ray://HEAD:10001
    #[arg(long, value_name = "ADDRESS", help_heading = "Scale")]
    pub ray: Option<String>,
    /// Hold at most this many files in memory [default: all of a small dataset, else up to 8]
    #[arg(long, value_name = "N", conflicts_with = "ray", help_heading = "Scale")]
    pub at_once: Option<NonZeroUsize>,
    /// Print the size of the summaries that --ray would send
    #[arg(long, conflicts_with = "ray", help_heading = "Scale")]
    summary_sizes: bool,
}

impl Flags {
    pub fn dataset(&self, input: &Input) -> Dataset {
        let executor = match &self.ray {
            Some(address) => {
                Executor::Ray(Cluster { address: Some(address.clone()), python: python::find() })
            }
            None => {
                Executor::Local { max_files: self.at_once, measures_summaries: self.summary_sizes }
            }
        };
        Dataset { executor, ..input.dataset() }
    }
}
