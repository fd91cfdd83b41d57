//! Opens a link in the user's browser.
//!
//! Every user of the machine can read a command line, and the link holds a secret. So the browser is
//! given a file that only this user can read, which redirects to the link.

use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;
use std::{env, thread};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use tracewell_sys::{Temporary, create_private};

/// How long the file stays. A sandboxed browser can take many seconds to start.
const REDIRECT_LIFETIME: Duration = Duration::from_secs(30);

const ESCAPED_IN_PATHS: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

/// Says whether a browser was started.
pub fn open(link: &str) -> bool {
    if !has_display() {
        return false;
    }
    // A browser in a Snap sees neither the system's temporary directory nor hidden files.
    let mut directories = env::home_dir().into_iter().chain([env::temp_dir()]);
    let Some(redirect) = directories.find_map(|directory| write_redirect(&directory, link).ok())
    else {
        return false;
    };
    let (sender, has_started) = mpsc::channel();
    _ = thread::Builder::new().spawn(move || {
        let is_started = launch(&redirect).is_ok();
        _ = sender.send(is_started);
        if is_started {
            thread::sleep(REDIRECT_LIFETIME);
        }
    });
    has_started.recv().unwrap_or(false)
}

fn write_redirect(directory: &Path, link: &str) -> io::Result<Temporary> {
    let (mut file, path) = Temporary::named(
        &std::path::absolute(directory)?,
        "tracewell-open-",
        ".html",
        create_private,
    )?;
    if file.metadata()?.permissions().mode() & 0o077 != 0 {
        return Err(io::Error::other("this file system keeps no file private"));
    }
    let link = link.replace('&', "&amp;").replace('"', "&quot;");
    writeln!(
        file,
        "<!doctype html>\n<meta charset=\"utf-8\">\n<meta name=\"referrer\" content=\"no-referrer\">\n\
         <meta http-equiv=\"refresh\" content=\"0;url={link}\">\n<title>tracewell</title>\n\
         <a href=\"{link}\">Open the trace</a>"
    )?;
    Ok(path)
}

/// `BROWSER` comes first, since the system's opener chooses a file's program by its type.
fn launch(file: &Path) -> io::Result<()> {
    let address =
        format!("file://{}", percent_encode(file.as_os_str().as_encoded_bytes(), ESCAPED_IN_PATHS));
    // A browser on Windows needs the path translated, which the system's opener does.
    if env::var_os("WSL_DISTRO_NAME").is_some() {
        return open::that_detached(file);
    }
    let browsers = env::var("BROWSER").unwrap_or_default();
    match browsers.split(':').any(|browser| start(browser, &address).is_some()) {
        true => Ok(()),
        false => open::that_detached(&address),
    }
}

/// `browser` is a program, or a command in which `%s` stands for the address.
fn start(browser: &str, address: &str) -> Option<()> {
    let mut words = match Path::new(browser).is_file() {
        true => vec![browser.to_owned()],
        false => shell_words::split(browser).ok().filter(|words| !words.is_empty())?,
    };
    if !browser.contains("%s") {
        words.push("%s".into());
    }
    let mut command = Command::new(&words[0]);
    command.args(words[1..].iter().map(|word| word.replace("%s", address)));
    // In a group of its own, it outlives the Ctrl-C that stops the server.
    std::os::unix::process::CommandExt::process_group(&mut command, 0);
    let mut child =
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok()?;
    _ = thread::Builder::new().spawn(move || child.wait());
    Some(())
}

/// Without one, the system's opener would start a text browser in this terminal.
fn has_display() -> bool {
    let signs = ["DISPLAY", "WAYLAND_DISPLAY", "BROWSER", "WSL_DISTRO_NAME"];
    !cfg!(target_os = "linux") || signs.iter().any(|name| env::var_os(name).is_some())
}
