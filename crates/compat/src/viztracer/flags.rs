//! VizTracer's options, which may stand anywhere among the program's own up to a `--` or `--run`.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{CommandFactory, Parser};
use tracewell_model::Nanos;

use crate::warn_unsupported;
use tracewell_frontend::selection;
use tracewell_frontend::terminal::exit_with_usage_error;

/// The options that are only named, and how many values each takes at most.
const UNSUPPORTED: [(&str, usize); 22] = [
    ("--rcfile", 1),
    ("--trace_self", 0),
    ("--plugins", usize::MAX),
    ("--log_func_retval", 0),
    ("--log_func_with_objprint", 0),
    ("--log_print", 0),
    ("--log_sparse", 0),
    ("--log_func_args", 0),
    ("--log_torch", 0),
    ("--log_var", usize::MAX),
    ("--log_number", usize::MAX),
    ("--log_attr", usize::MAX),
    ("--log_audit", usize::MAX),
    ("--log_func_exec", usize::MAX),
    ("--log_func_entry", usize::MAX),
    ("--log_exception", 0),
    ("--log_async", 0),
    ("--subprocess_child", 0),
    ("--dump_raw", 0),
    ("--magic_comment", 0),
    ("--patch_only", 0),
    ("-t", 1),
];

/// The options that ask for something else than a run, and what to use instead.
const REFUSED: [(&[&str], &str); 3] = [
    (
        &["--combine", "--align_combine"],
        "`tracewell convert FILE... -o OUT.json` puts traces together",
    ),
    (
        &["--compress", "--decompress"],
        "`tracewell convert FILE -o OUT.parquet` makes a trace small",
    ),
    (
        &["--attach", "--attach_installed", "--uninstall"],
        "`tracewell record --pid PID` samples a running program",
    ),
];

/// Records every call of a Python program into VizTracer's file. Any other option of VizTracer is named as not honoured.
#[derive(Parser)]
#[command(
    version,
    name = "tracewell as viztracer",
    no_binary_name = true,
    args_override_self = true,
    rename_all = "snake_case",
    override_usage = "tracewell as viztracer [OPTIONS] [--] (SCRIPT | -m MODULE | -c TEXT) [ARGS]..."
)]
pub struct Flags {
    /// Run a module
    #[arg(short, long)]
    pub module: Option<OsString>,
    /// Run this Python code
    #[arg(short, long, conflicts_with = "module")]
    pub cmd_string: Option<OsString>,
    /// The .json or .json.gz file to write [default: result.json]
    #[arg(short, long)]
    pub output_file: Option<PathBuf>,
    /// Name the file by the program and the time
    #[arg(short, long, conflicts_with = "output_file")]
    pub unique_output_file: bool,
    /// Add the pid to the file's name
    #[arg(long)]
    pub pid_suffix: bool,
    /// Put the file in this directory
    #[arg(long)]
    pub output_dir: Option<PathBuf>,
    /// Keep this many of each process's latest calls
    #[arg(long, default_value_t = 1_000_000, value_parser = clap::value_parser!(u64).range(1..))]
    pub tracer_entries: u64,
    /// Do not record calls deeper than this
    #[arg(long, default_value_t = -1, allow_negative_numbers = true)]
    pub max_stack_depth: i64,
    /// Leave out calls shorter than this, such as 0.3ms; a bare number is µs
    #[arg(long, default_value = "0", value_parser = time)]
    pub min_duration: Nanos,
    /// Do not record calls in these files or directories
    #[arg(long, num_args = 0..)]
    pub exclude_files: Vec<PathBuf>,
    /// Record only calls in these files or directories
    #[arg(long, num_args = 0..)]
    pub include_files: Vec<PathBuf>,
    /// Do not record calls of C functions
    #[arg(long)]
    pub ignore_c_function: bool,
    /// Do not record calls in frozen modules, such as the importer
    #[arg(long)]
    pub ignore_frozen: bool,
    /// Record only the first process
    #[arg(long)]
    pub ignore_multiprocess: bool,
    /// Record garbage collections
    #[arg(long)]
    pub log_gc: bool,
    /// Show the result in the browser
    #[arg(long)]
    pub open: bool,
    /// Print only warnings
    #[arg(long)]
    pub quiet: bool,
    #[command(flatten)]
    _always: Always,
}

/// What is done in any case.
#[derive(clap::Args)]
#[command(rename_all = "snake_case")]
struct Always {
    #[arg(long, hide = true)]
    file_info: bool,
    #[arg(long, hide = true)]
    log_exit: bool,
    #[arg(long, hide = true)]
    log_subprocess: bool,
    #[arg(long, hide = true)]
    log_multiprocess: bool,
    #[arg(long, hide = true)]
    minimize_memory: bool,
    #[arg(long, hide = true)]
    sanitize_function_name: bool,
}

fn time(text: &str) -> Result<Nanos, String> {
    selection::time(&if text.parse::<f64>().is_ok() { format!("{text}us") } else { text.into() })
}

impl Flags {
    /// The options, and the words that are the program's. Exits on wrong usage.
    pub fn split(words: &[OsString]) -> (Self, Vec<OsString>) {
        let end = words.iter().position(|word| word == "--" || word == "--run");
        let mut command = Self::command();
        command.build();
        let (mut own, mut rest) = (Vec::new(), Vec::new());
        let mut words_before = words[..end.unwrap_or(words.len())].iter().peekable();
        while let Some(word) = words_before.next() {
            let text = word.to_string_lossy();
            let (option, has_value) =
                text.split_once('=').map_or((&*text, false), |(option, _)| (option, true));
            if let Some((_, advice)) = REFUSED.iter().find(|(options, _)| options.contains(&option))
            {
                exit_with_usage_error(&format!("{option} is not honoured; {advice}"));
            }
            let is_named = |known: &&clap::Arg| {
                known.get_long().is_some_and(|long| option.strip_prefix("--") == Some(long))
                    || known
                        .get_short()
                        .is_some_and(|short| short != 'V' && option == format!("-{short}"))
            };
            let known = command
                .get_arguments()
                .find(is_named)
                .and_then(|known| known.get_num_args())
                .map(|count| count.max_values());
            let unsupported =
                UNSUPPORTED.iter().find(|(name, _)| *name == option).map(|&(_, values)| values);
            let Some(most) = known.or(unsupported) else {
                if text.starts_with('-')
                    && rest.is_empty()
                    && !own.iter().any(|word| {
                        ["-m", "--module", "-c", "--cmd_string"].iter().any(|name| word == name)
                    })
                {
                    exit_with_usage_error(&format!("{option} is no option of VizTracer"));
                }
                rest.push(word.clone());
                continue;
            };
            let is_value = |word: &&OsString| {
                word.to_str()
                    .is_none_or(|text| !text.starts_with('-') || text.parse::<f64>().is_ok())
            };
            let values = std::iter::from_fn(|| words_before.next_if(is_value)).take(if has_value {
                0
            } else {
                most
            });
            let group: Vec<_> = [word].into_iter().chain(values).collect();
            if known.is_some() { own.extend(group) } else { warn_unsupported(option) }
        }
        rest.extend_from_slice(end.map_or(&[], |end| &words[end + 1..]));
        let flags = Self::parse_from(own);
        if flags.output_file.as_ref().is_some_and(|file| {
            file.extension().is_none_or(|extension| extension != "json" && extension != "gz")
        }) {
            exit_with_usage_error(
                "--output_file is honoured for .json and .gz, not for .html; `tracewell FILE` shows the JSON",
            );
        }
        if rest.is_empty() && flags.module.is_none() && flags.cmd_string.is_none() {
            exit_with_usage_error("name a script, or use -m or -c");
        }
        if std::path::Path::new(".viztracerrc").exists() {
            warn_unsupported(".viztracerrc");
        }
        (flags, rest)
    }
}
