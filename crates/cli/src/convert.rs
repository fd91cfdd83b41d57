//! `tracewell convert`.

use std::path::PathBuf;

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use tracewell_engine::{ConvertRequest, format_of};
use tracewell_export::formats::parquet;
use tracewell_export::{Format, Stacks};
use tracewell_frontend::convert;
use tracewell_frontend::input::{self, Input};
use tracewell_server::formats;

use crate::scale;

#[derive(clap::Args)]
#[command(after_help = format!(
    "Without --to, the format follows from the name: {}.\nA further .gz or .zst compresses it.",
    list(formats().map(|format| format.suffixes[0]), "or")
))]
pub struct Arguments {
    #[command(flatten)]
    pub input: Input,
    /// The file to write, - for standard output, or with --to parquet a directory/
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// The format to write
    #[arg(long, value_parser = format_parser())]
    to: Option<&'static Format>,
    #[arg(long, value_enum, help = format!("What {} are made from [default: samples, if there are any]", stack_formats()))]
    stacks: Option<StackSource>,
    #[command(flatten)]
    scale: scale::Flags,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum StackSource {
    Samples,
    Slices,
}

fn format_parser() -> impl TypedValueParser<Value = &'static Format> {
    PossibleValuesParser::new(formats().map(|format| format.name)).try_map(|name| {
        formats().find(|format| format.name == name).ok_or("there is no such format")
    })
}

fn stack_formats() -> String {
    list(formats().filter(|format| format.uses_stacks).map(|format| format.name), "and")
}

/// As in "a, b or c".
fn list<'a>(items: impl Iterator<Item = &'a str>, conjunction: &str) -> String {
    match &items.collect::<Vec<_>>()[..] {
        [first @ .., last] if !first.is_empty() => {
            format!("{} {conjunction} {last}", first.join(", "))
        }
        items => items.concat(),
    }
}

impl Arguments {
    /// Whether each input is to be stored in a file of its own.
    fn is_to_directory(&self) -> bool {
        let ends_in_slash = self.output.to_string_lossy().ends_with(std::path::is_separator);
        self.to == Some(&parquet::FORMAT) && (ends_in_slash || self.output.is_dir())
    }

    /// What the flags ask for, or what is wrong with them.
    fn request(&self) -> Result<ConvertRequest<'static>, String> {
        if (self.scale.ray.is_some() || self.scale.at_once.is_some()) && !self.is_to_directory() {
            return Err(
                "--ray and --at-once write a file for each input; add --to parquet -o DIRECTORY/"
                    .into(),
            );
        }
        let (named, compression) = format_of(&self.output, formats());
        let format = self.to.or(named).ok_or_else(|| {
            let names = list(formats().map(|format| format.name), "or");
            format!("the output's name does not say which format to write; add --to {names}")
        })?;
        if compression.is_some() && !format.allows_compression {
            return Err(
                "a page is compressed within, and a browser would not open it as .gz or .zst"
                    .into(),
            );
        }
        if self.stacks.is_some() && !format.uses_stacks {
            let names = stack_formats();
            return Err(format!(
                "--stacks goes with {names}; the other formats hold both slices and samples"
            ));
        }
        let stacks = self.stacks.map(|source| match source {
            StackSource::Samples => Stacks::Samples,
            StackSource::Slices => Stacks::Slices,
        });
        Ok(ConvertRequest { stacks, compression, ..ConvertRequest::new(format) })
    }
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let Arguments { input, output, scale, .. } = arguments;
    let request = arguments
        .request()
        .unwrap_or_else(|error| tracewell_frontend::terminal::exit_with_usage_error(&error));
    if !arguments.is_to_directory() {
        return convert::write(input, request, output);
    }
    let staged =
        input::request(scale.dataset(input), |dataset| dataset.stage_parquet_directory(output))?;
    input::warn(&staged.problems);
    input.check_strict(&staged.problems)?;
    Ok(staged.publish()?)
}
