//! `tracewell convert`.

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use tracewell_formats::Progress;
use tracewell_formats::export::{Compression, LeftOut, Stacks};
use tracewell_server::Format;

use crate::input::{self, Input};
use crate::place::{Place, buffered};
use crate::{parts, terminal};

#[derive(clap::Args)]
#[command(after_help = "\
Without --to, the format follows from the name: .json, .pftrace, .speedscope.json, .folded, .pprof, .svg, .parquet or .html.
A further .gz or .zst compresses it.")]
pub struct Arguments {
    #[command(flatten)]
    pub input: Input,
    /// The file to write, - for standard output, or with --to parquet a folder/
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// The format to write
    #[arg(long, value_enum)]
    to: Option<Format>,
    /// What folded, pprof and svg are made from [default: samples, if there are any]
    #[arg(long, value_enum)]
    stacks: Option<Weighed>,
    #[command(flatten)]
    scale: parts::Flags,
}

#[derive(Clone, Copy, ValueEnum)]
enum Weighed {
    Samples,
    Slices,
}

/// The longest suffix that a name ends in counts.
fn format_of(path: &Path) -> (Option<Format>, Option<Compression>) {
    let name = path.to_string_lossy().to_lowercase();
    let (name, compression) = match name.rsplit_once('.') {
        Some((name, "gz")) => (name, Some(Compression::Gzip)),
        Some((name, "zst")) => (name, Some(Compression::Zstd)),
        _ => (&*name, None),
    };
    let all = Format::value_variants()
        .iter()
        .flat_map(|&format| format.suffixes().iter().map(move |suffix| (suffix, format)));
    let known =
        all.filter(|(suffix, _)| name.ends_with(*suffix)).max_by_key(|(suffix, _)| suffix.len());
    (known.map(|(_, format)| format), compression)
}

impl Arguments {
    pub fn to_chrome(input: Input, output: PathBuf) -> Self {
        Self {
            input,
            output,
            to: Some(Format::Chrome),
            stacks: None,
            scale: parts::Flags::default(),
        }
    }

    fn format(&self) -> (Option<Format>, Option<Compression>) {
        let (named, compression) = format_of(&self.output);
        (self.to.or(named), compression)
    }

    /// Whether each input is to be stored in a file of its own.
    fn is_to_folder(&self) -> bool {
        let ends_in_slash = self.output.to_string_lossy().ends_with(std::path::is_separator);
        matches!(self.to, Some(Format::Parquet)) && (ends_in_slash || self.output.is_dir())
    }

    pub fn mistake(&self) -> Option<&'static str> {
        if (self.scale.ray.is_some() || self.scale.at_once.is_some()) && !self.is_to_folder() {
            return Some(
                "--ray and --at-once write a file for each input; add --to parquet -o FOLDER/",
            );
        }
        match self.format().0 {
            None => Some("the output's name does not say which format to write; add --to chrome, perfetto, speedscope, folded, pprof, svg, parquet or html"),
            Some(Format::Html) if self.format().1.is_some() => Some("a page is compressed within, and a browser would not open it as .gz or .zst"),
            Some(Format::Folded | Format::Pprof | Format::Svg) => None,
            Some(_) => self.stacks.map(|_| "--stacks goes with folded, pprof and svg; the other formats hold both slices and samples"),
        }
    }
}

/// What a file of this name should hold. Parquet, which loses nothing, unless the name says otherwise.
#[cfg(target_os = "linux")]
pub fn target_of(path: &Path) -> Result<(tracewell_formats::export::Target, Option<Compression>)> {
    let (format, compression) = format_of(path);
    let target = format.unwrap_or(Format::Parquet).target();
    Ok((
        target.ok_or_else(|| anyhow::anyhow!("write Parquet first, and convert that to a page"))?,
        compression,
    ))
}

pub fn run(arguments: &Arguments) -> Result<()> {
    if arguments.is_to_folder() {
        return parts::folder::write(&arguments.input, &arguments.scale, &arguments.output);
    }
    let (format, compression) = arguments.format();
    let format = format.unwrap_or(Format::Chrome);
    let stacks = arguments.stacks.map(|stacks| match stacks {
        Weighed::Samples => Stacks::Samples,
        Weighed::Slices => Stacks::Slices,
    });
    let (input, path) = (&arguments.input, &*arguments.output);
    let is_binary = matches!(format, Format::Perfetto | Format::Pprof | Format::Parquet);
    let to_stdout = path == Path::new("-");
    ensure!(
        !(to_stdout && is_binary && io::stdout().is_terminal()),
        "this format is binary; send it to a file or a pipe"
    );
    // A place that cannot be written is better known before a long load.
    let place = if to_stdout { None } else { Some(Place::new(path, &input.paths)?) };

    let trace = Arc::new(input.load(&Progress::default())?);
    input::warn(&trace);
    input.check(&trace)?;
    let title = &input.title();
    let write =
        |out: &mut (dyn Write + Send)| format.write(&trace, title, stacks, compression, out);
    let left_out = match place {
        Some(place) => place.fill(write)?,
        None if io::stdout().is_terminal() => buffered(terminal::escaping(), write)?,
        None => buffered(terminal::stdout(), write)?,
    };
    if let Some(selection) = trace.describe_selection() {
        terminal::say(&format!("note: the output holds only a selection: {selection}"));
    }
    report(&left_out);
    Ok(())
}

/// Names what the output's format had no place for.
pub fn report(left_out: &LeftOut) {
    if !left_out.is_empty() {
        let parts: Vec<String> = left_out
            .iter()
            .map(|(count, what)| format!("{} {what}", terminal::grouped(*count as u64)))
            .collect();
        terminal::say(&format!("note: this format has no place for {}", parts.join(", ")));
    }
}
