//! Tells someone who works on another machine how to reach the viewer.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

/// How the user's own machine gets to this one.
pub struct Remote {
    /// The login node, when this is a compute node behind one.
    jump: Option<Login>,
    target: Login,
}

struct Login {
    host: String,
    port: Option<String>,
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

impl Remote {
    /// `None` unless this is an SSH session or a Slurm job.
    pub fn detect() -> Option<Self> {
        let here = || whoami::hostname().unwrap_or_else(|_| "HOST".into());
        // sshd gives the client's address and port, then its own. Jobs inherit the login node's.
        let connection = variable("SSH_CONNECTION").and_then(|connection| {
            let [_, _, host, port] = connection.split_whitespace().collect::<Vec<_>>()[..] else {
                return None;
            };
            Some(Login { host: host.into(), port: (port != "22").then(|| port.into()) })
        });
        if variable("SLURM_JOB_ID").is_none() {
            let is_ssh = variable("SSH_CLIENT").or_else(|| variable("SSH_TTY")).is_some();
            let target =
                connection.or_else(|| is_ssh.then(|| Login { host: here(), port: None }))?;
            return Some(Self { jump: None, target });
        }
        let node = Login { host: variable("SLURMD_NODENAME").unwrap_or_else(here), port: None };
        let short = |login: &Login| login.host.split('.').next().map(str::to_owned);
        let port = connection.as_ref().and_then(|connection| connection.port.clone());
        Some(match variable("SLURM_SUBMIT_HOST").map(|host| Login { host, port }) {
            // `salloc` leaves its shell on the login node.
            Some(login) if short(&login) == short(&node) => {
                Self { jump: None, target: connection.unwrap_or(login) }
            }
            login => Self { jump: login.or(connection), target: node },
        })
    }

    /// The command that forwards `address`, and the link that works once it runs.
    pub fn instructions(&self, mut address: SocketAddr, path: &str) -> String {
        if address.ip().is_unspecified() {
            address.set_ip(if address.is_ipv4() {
                IpAddr::V4(Ipv4Addr::LOCALHOST)
            } else {
                IpAddr::V6(Ipv6Addr::LOCALHOST)
            });
        }
        let port = address.port();
        let user = variable("USER")
            .or_else(|| whoami::username().ok())
            .map(|user| user + "@")
            .unwrap_or_default();
        let mut words =
            vec!["ssh".to_owned(), "-L".into(), format!("{port}:{address}"), "-N".into()];
        if let Some(Login { host, port }) = &self.jump {
            let host = if host.contains(':') { format!("[{host}]") } else { host.clone() };
            let port = port.as_ref().map(|port| format!(":{port}")).unwrap_or_default();
            words.extend(["-J".into(), format!("{user}{host}{port}")]);
        }
        if let Some(port) = &self.target.port {
            words.extend(["-p".into(), port.clone()]);
        }
        words.push(format!("{user}{}", self.target.host));
        let command = shell_words::join(words);
        format!("On your own machine, run\n  {command}\nand open\n  http://127.0.0.1:{port}{path}")
    }
}
