//! What commands reach, and what reaches them.

mod loopback;

use crate::support::*;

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

/// The network namespaces that the daemon holds open.
fn held_namespaces(booth: &Booth) -> usize {
    let fds = std::fs::read_dir(format!("/proc/{}/fd", booth.pid())).unwrap();
    let targets = fds.flatten().flat_map(|fd| std::fs::read_link(fd.path()));
    targets
        .filter(|target| target.to_string_lossy().starts_with("net:"))
        .count()
}
