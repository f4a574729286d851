//! What commands reach, and what reaches them.

mod chaining;
mod confinement;
mod grants;
mod hosts;
mod installs;
mod jobs;
mod loopback;
mod peers;
mod proxy;

use std::net::TcpStream;
use std::path::PathBuf;

use crate::support::*;

fn on_hosts(agent: &Client, command: &str) -> Value {
    let arguments = json!({"command": command, "network": "hosts"});
    finished(agent, agent.run("run_shell_command", arguments))
}

fn await_closed(address: &str) {
    wait_until("the port is closed", || {
        TcpStream::connect(address).is_err()
    });
}

/// Starts a web server for the workspace as a job. Gives the job, and its port.
fn serve_workspace(agent: &Client, network: &str) -> (Value, u64) {
    let command = "python3 -m http.server --bind 127.0.0.1 0";
    let arguments = json!({"command": command, "background": true, "network": network});
    let job = agent.run("run_shell_command", arguments);
    let port = await_port(agent, &job);
    (job, port)
}

fn await_port(agent: &Client, job: &Value) -> u64 {
    eventually("the job listens", || {
        let read = agent.run("read_job", json!({"job_id": job["job_id"]}));
        assert_eq!(read["running"], true, "{read}");
        read["ports"][0].as_u64()
    })
}

/// The daemon's file descriptors of one kind, each with the number in its link.
fn fds_of(booth: &Booth, kind: &str) -> Vec<(PathBuf, String)> {
    let fds = std::fs::read_dir(format!("/proc/{}/fd", booth.pid())).unwrap();
    let of_kind = |fd: std::fs::DirEntry| {
        let target = std::fs::read_link(fd.path()).ok()?;
        let number = target
            .to_str()?
            .strip_prefix(kind)?
            .trim_matches([':', '[', ']']);
        Some((fd.path(), number.to_owned()))
    };
    fds.flatten().filter_map(of_kind).collect()
}

/// The network namespaces that the daemon holds open.
fn held_namespaces(booth: &Booth) -> Vec<PathBuf> {
    fds_of(booth, "net:")
        .into_iter()
        .map(|(fd, _)| fd)
        .collect()
}

/// How many of the daemon's sockets are in none of the machine's tables, and so in a token's namespace.
fn foreign_sockets(booth: &Booth) -> usize {
    let table = |name| std::fs::read_to_string(format!("/proc/net/{name}")).unwrap();
    let tables = ["tcp", "tcp6", "unix"].map(table).concat();
    let is_listed = |inode: &str| tables.split_whitespace().any(|field| field == inode);
    fds_of(booth, "socket:")
        .iter()
        .filter(|(_, inode)| !is_listed(inode))
        .count()
}
