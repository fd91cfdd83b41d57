//! Shows on standard error how a request to the engine is getting on.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use tracewell_engine::{Dataset, Event, Progress};

use crate::terminal::{self, grouped};

/// A shorter request shows no progress bar.
const QUIET_FOR: Duration = Duration::from_millis(400);
const REDRAW_EVERY: Duration = Duration::from_millis(100);

/// Makes a request, with a progress bar if it takes long and standard error is a terminal.
pub fn request<T>(dataset: Dataset, request: impl FnOnce(&Dataset) -> T) -> T {
    let files = ProgressBar::new(0).with_style(style("reading {wide_bar} {pos} of {len} files"));
    let bar = files.clone();
    let dataset = Dataset { on_event: Arc::new(move |event| show_event(event, &bar)), ..dataset };
    let (running, ended) = mpsc::channel::<()>();
    let progress = &dataset.progress;
    let response = std::thread::scope(|scope| {
        scope.spawn(move || show_bytes(progress, &ended));
        let _running = running;
        request(&dataset)
    });
    files.finish_and_clear();
    response
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("the templates are well formed")
}

fn show_event(event: Event, files: &ProgressBar) {
    match event {
        Event::FileRead { done, total } if files.elapsed() > QUIET_FOR => {
            files.set_length(total as u64);
            files.set_position(done as u64);
        }
        Event::FileRead { .. } => {}
        Event::SummarySize { count, bytes } => {
            terminal::log(&format!(
                "{} summaries take {} bytes",
                grouped(count as u64),
                grouped(bytes)
            ));
        }
        Event::Warning(text) => terminal::log(&format!("warning: {text}")),
        Event::Status(text) => terminal::log(&text),
    }
}

/// Draws a bar once bytes are being counted, until `ended` is disconnected.
fn show_bytes(progress: &Progress, ended: &mpsc::Receiver<()>) {
    let is_running = |wait| ended.recv_timeout(wait) == Err(RecvTimeoutError::Timeout);
    let (mut wait, mut bar) = (QUIET_FOR, None);
    while is_running(std::mem::replace(&mut wait, REDRAW_EVERY)) {
        if progress.has_started() {
            bar.get_or_insert_with(|| byte_bar(progress.total())).set_position(progress.done());
        }
    }
    bar.iter().for_each(ProgressBar::finish_and_clear);
}

fn byte_bar(total: Option<u64>) -> ProgressBar {
    match total {
        Some(total) => ProgressBar::new(total)
            .with_style(style("loading {wide_bar} {decimal_bytes} of {decimal_total_bytes}")),
        None => ProgressBar::no_length().with_style(style("loading {spinner} {decimal_bytes}")),
    }
}
