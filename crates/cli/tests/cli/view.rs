//! `view` as a command: ports, progress, and what it tells someone on another machine.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use crate::support::{Scratch, TRACE, Viewer};

#[test]
fn it_listens_before_the_trace_has_arrived() {
    let scratch = Scratch::new("");
    let mut viewer = Viewer::start(&mut scratch.command(&["-", "--no-open"]));
    assert_eq!(viewer.json("api/status")["state"], "loading");
    assert_eq!((viewer.get("").status, viewer.get("api/trace").status), (200, 503));
    viewer.child.stdin.take().unwrap().write_all(TRACE.as_bytes()).unwrap();
    let status = viewer.json("api/status?wait=10000");
    assert_eq!((&status["state"], &status["done"]), (&"ready".into(), &TRACE.len().into()));
}

#[test]
fn a_busy_port_is_fatal_only_if_it_was_named() {
    let scratch = Scratch::new(TRACE);
    // More than the ports that are tried first.
    let viewers: Vec<Viewer> = (0..12).map(|_| scratch.view()).collect();
    let ports: std::collections::HashSet<u16> = viewers.iter().map(|viewer| viewer.port).collect();
    assert_eq!(ports.len(), 12);

    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    let (status, out, error) = scratch.run(&["view", "trace.json", "--port", &port]);
    assert_eq!((status, &*out), (1, ""));
    assert!(
        error.starts_with(&format!("error: cannot listen on 127.0.0.1 port {port}: ")),
        "{error}"
    );
}

#[test]
fn the_tunnel_is_spelled_out() {
    let ssh = ("SSH_CONNECTION", "192.0.2.1 50000 192.0.2.7 22");
    let odd_port = ("SSH_CONNECTION", "192.0.2.1 50000 192.0.2.7 2222");
    let (job, login) = (("SLURM_JOB_ID", "12"), ("SLURM_SUBMIT_HOST", "login1.example"));
    let cases: [(&[_], &str); 6] = [
        (&[ssh], "me@192.0.2.7"),
        (&[odd_port], "-p 2222 me@192.0.2.7"),
        (&[job, login, ("SLURMD_NODENAME", "gpu07")], "-J me@login1.example me@gpu07"),
        (&[odd_port, job, ("SLURMD_NODENAME", "gpu07")], "-J me@192.0.2.7:2222 me@gpu07"),
        (&[ssh, job, login, ("SLURMD_NODENAME", "login1")], "me@192.0.2.7"),
        (&[job, login, ("SLURMD_NODENAME", "a;b")], "-J me@login1.example 'me@a;b'"),
    ];
    let scratch = Scratch::new(TRACE);
    for (variables, destination) in cases {
        let mut viewer = Viewer::start(
            scratch.command(&["trace.json"]).env("USER", "me").envs(variables.iter().copied()),
        );
        let lines: Vec<String> = BufReader::new(viewer.child.stderr.take().unwrap())
            .lines()
            .take(4)
            .map(Result::unwrap)
            .collect();
        let Viewer { port, secret, .. } = &viewer;
        assert_eq!(lines[1], format!("  ssh -L {port}:127.0.0.1:{port} -N {destination}"));
        assert_eq!(lines[3], format!("  http://127.0.0.1:{port}/{secret}/"));
    }
}
