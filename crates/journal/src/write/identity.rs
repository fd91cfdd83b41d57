//! Identifies a process in the same way for the recorder and the probe.

use std::fs;

use crate::Record;

/// The first variable that is set wins, because an inner launcher's rank overrides an outer one's.
const RANK_VARIABLES: [&str; 7] = [
    "RANK",
    "OMPI_COMM_WORLD_RANK",
    "PMIX_RANK",
    "PMI_RANK",
    "MV2_COMM_WORLD_RANK",
    "PALS_RANKID",
    "SLURM_PROCID",
];

/// The identity of a process in a journal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    /// The process id.
    pub pid: u32,
    /// The start time, in kernel ticks since boot.
    pub started: u64,
    /// The rank in a distributed job.
    pub rank: Option<u32>,
    /// The program and, for Python, the script or module. Other arguments are omitted because they
    /// may hold secrets.
    pub name: String,
}

impl Identity {
    /// Reads the identity of a process from `/proc`.
    pub fn from_pid(pid: u32) -> Self {
        let directory = if pid == std::process::id() { "self".into() } else { pid.to_string() };
        let read = |file: &str| {
            String::from_utf8_lossy(
                &fs::read(format!("/proc/{directory}/{file}")).unwrap_or_default(),
            )
            .into_owned()
        };
        let (stat, environment) = (read("stat"), read("environ"));
        let (before, after) = stat.rsplit_once(") ").unwrap_or_default();
        let rank = |name: &&str| {
            let value = |entry: &str| entry.strip_prefix(name)?.strip_prefix('=')?.parse().ok();
            environment.split('\0').find_map(value).filter(|&rank| rank <= i32::MAX as u32)
        };
        let name = name(&read("cmdline"));
        Self {
            pid,
            started: after.split(' ').nth(19).and_then(|ticks| ticks.parse().ok()).unwrap_or(0),
            rank: RANK_VARIABLES.iter().find_map(rank),
            name: if name.is_empty() {
                before.split_once('(').unwrap_or_default().1.into()
            } else {
                name
            },
        }
    }

    /// Builds the record that defines the process. `is_watched` means that its exit will be
    /// recorded.
    pub fn record(&self, id: u64, is_watched: bool) -> Record<'_> {
        Record::Process {
            id,
            pid: self.pid.into(),
            started: self.started,
            rank: self.rank.map_or(0, |rank| u64::from(rank) + 1),
            watched: is_watched.into(),
            name: &self.name,
        }
    }

    /// The name of this machine.
    pub fn host() -> String {
        read_sysctl("hostname")
    }
}

fn name(command: &str) -> String {
    let base = |path: &str| path.rsplit('/').next().unwrap_or_default().to_owned();
    let mut words = command.split_terminator('\0');
    let program = base(words.next().unwrap_or_default());
    while let Some(word) = words.next().filter(|_| program.starts_with("python")) {
        match word {
            "-W" | "-X" => _ = words.next(),
            _ if !word.starts_with('-') => return format!("{program} {}", base(word)),
            _ if word == "-" || word.contains('c') => break,
            _ => {}
        }
    }
    program
}

fn read_sysctl(file: &str) -> String {
    fs::read_to_string(format!("/proc/sys/kernel/{file}")).unwrap_or_default().trim().into()
}

pub(super) fn boot_id() -> String {
    read_sysctl("random/boot_id")
}

#[test]
fn a_name_holds_the_script_and_no_other_argument() {
    for (command, expected) in [
        ("/usr/bin/python3 -u -X dev /a/train.py --token x", "python3 train.py"),
        ("python -m torch.distributed.run a.py", "python torch.distributed.run"),
        ("python -Sc secret", "python"),
        ("./solver secret", "solver"),
    ] {
        assert_eq!(name(&command.replace(' ', "\0")), expected);
    }
}
