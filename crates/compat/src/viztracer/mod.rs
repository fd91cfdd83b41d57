//! `tracewell as viztracer`.

mod flags;
mod write;

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use tracewell_journal::Calls;
use tracewell_recorder::{Options, Target};

use self::flags::Flags;
use super::scratch;
use tracewell_frontend::input::Input;
use tracewell_frontend::python::{self, on_path};
use tracewell_frontend::{recording, serve, terminal};

/// No call takes more of a journal, unless seconds pass between events.
const ENTRY_BYTES: u64 = 16;
/// For names, and for the half-filled chunks of threads.
const SPARE_BYTES: u64 = 16 << 20;

#[derive(clap::Args)]
pub struct Words {
    #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
    words: Vec<OsString>,
}

pub fn run(Words { words }: Words) -> Result<ExitCode> {
    // The parser above has dropped a `--` that came first.
    let all = super::command_line();
    let words = all.get(3..).filter(|all| all.len() > words.len()).unwrap_or(&words);
    let (flags, rest) = Flags::split(words);
    let output = output(&flags, &rest)?;
    let mut command: Vec<OsString> = vec![python::find()];
    command.extend(flags.module.iter().flat_map(|module| ["-m".into(), module.clone()]));
    command.extend(flags.cmd_string.iter().flat_map(|text| ["-c".into(), text.clone()]));
    if let ([_], Some(script)) = (&command[..], rest.first()) {
        command.push(find_script(script));
        command.extend_from_slice(&rest[1..]);
    } else {
        command.extend(rest);
    }

    let mut exclude = recording::prefixes(&flags.exclude_files);
    exclude.extend(flags.ignore_frozen.then(|| "<frozen".into()));
    let calls = Calls {
        // VizTracer's outermost call is its own `exec` of the program.
        max_depth: u32::try_from(flags.max_stack_depth).ok().map(|depth| depth.saturating_sub(1)),
        include: recording::prefixes(&flags.include_files),
        exclude,
        no_c: flags.ignore_c_function,
        no_gc: !flags.log_gc,
    };
    // A minimum duration is applied on reading, so no ring could be sized for it.
    let min_duration_ns = Some(flags.min_duration).filter(|duration| duration.is_positive());
    let options = Options {
        calls: Some(calls),
        subprocesses: true,
        ring: min_duration_ns
            .is_none()
            .then(|| flags.tracer_entries.saturating_mul(ENTRY_BYTES).saturating_add(SPARE_BYTES)),
        ..Default::default()
    };
    let write = |trace: &_, _: &_, out: &mut (dyn Write + Send)| match output
        .extension()
        .is_some_and(|extension| extension == "gz")
    {
        true => {
            let mut packed =
                io::BufWriter::new(flate2::write::GzEncoder::new(out, flate2::Compression::fast()));
            write::json(trace, &flags, &mut packed)?;
            packed.into_inner()?.try_finish()
        }
        false => write::json(trace, &flags, out),
    };
    let (outcome, _) =
        scratch::record(options, Target::Command(command), &output, min_duration_ns, write)?;
    if !flags.quiet {
        let shown = shell_words::quote(&output.to_string_lossy()).into_owned();
        recording::log(&format!(
            "wrote {shown}; `tracewell {shown}` or `vizviewer {shown}` shows it"
        ));
    }
    let (status, mut signals) = (recording::exit_code(&outcome), outcome.signals);
    if flags.open {
        let (input, listening) = (Input::whole(&output), serve::Listening::default());
        serve::start(input, listening, serve::capabilities(), &mut terminal::stdout())?;
        signals.wait();
    }
    Ok(status)
}

fn output(flags: &Flags, rest: &[OsString]) -> Result<PathBuf> {
    let name = flags.output_file.clone().unwrap_or_else(|| {
        let program =
            flags.module.as_ref().or(rest.first()).and_then(|name| Path::new(name).file_stem());
        let program = program.map_or("python".into(), |name| name.to_string_lossy());
        let time = scratch::now().replace(['-', 'Z'], "").replace('T', "_");
        let unique = format!("{program}_{time}_{}.json", std::process::id());
        if flags.unique_output_file { unique } else { "result.json".into() }.into()
    });
    let name = match (flags.pid_suffix, name.file_stem(), name.extension()) {
        (true, Some(stem), Some(extension)) => name.with_file_name(format!(
            "{}_{}.{}",
            stem.display(),
            std::process::id(),
            extension.display()
        )),
        _ => name,
    };
    flags.output_dir.as_deref().map(tracewell_sys::create_directory).transpose()?;
    Ok(flags.output_dir.clone().unwrap_or_default().join(name))
}

/// As with VizTracer, a script may be named as a command, such as `pytest`.
fn find_script(name: &OsString) -> OsString {
    on_path(name).filter(|_| !Path::new(name).exists()).map_or(name.clone(), Into::into)
}
