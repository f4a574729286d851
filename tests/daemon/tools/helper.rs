//! The helper that is kept from one command for the next.

use std::fs;

use rustix::process::{Pid, Signal};

use crate::support::*;

#[test]
#[ignore = "needs bubblewrap"]
fn one_helper_serves_commands_in_turn_and_keeps_nothing_of_them() {
    // Each folder is a handle, and these take several messages.
    let folders: Vec<_> = (0..70).map(|number| format!("f{number}")).collect();
    let setup = Setup::new(&format!(
        "commands.sandbox = 'bubblewrap'\nworkspace.writable = {}",
        json!(folders)
    ));
    folders
        .iter()
        .for_each(|folder| setup.write(&format!("{folder}/a"), ""));
    let booth = setup.start();
    let agent = booth.trusted();
    let spare = || {
        eventually("one helper is left", || {
            succeeds(&agent, "true");
            <[_; 1]>::try_from(children_of(booth.pid())).ok()
        })[0]
    };
    // The daemon dismisses its spare once a minute, and once just after its start.
    let kept = eventually("it serves again", || {
        let before = spare();
        assert_eq!(
            succeeds(
                &agent,
                "for f in f*; do echo x > $f/a; done; cat f*/a | wc -l; sleep 300 &"
            ),
            "70\n"
        );
        assert_eq!(sh(&agent, "exit 7")["exit_code"], 7);
        assert_eq!(succeeds(&booth.agent, "ls /proc/self/fd"), "0\n1\n2\n3\n");
        (spare() == before).then_some(before)
    });
    assert_eq!(children_of(kept.unsigned_abs()), [0; 0]);
    // The standard three, its socket and its signals.
    wait_until("it has closed all else", || {
        fs::read_dir(format!("/proc/{kept}/fd")).unwrap().count() == 5
    });
    assert_eq!(
        fs::read(format!("/proc/{kept}/cmdline")).unwrap(),
        b"toolbooth-helper\0"
    );

    rustix::process::kill_process(Pid::from_raw(kept).unwrap(), Signal::STOP).unwrap();
    kill(spare());
    let next = spare();
    booth.crash();
    wait_until("the spare ends with the daemon", || !is_alive(next));
}

#[test]
#[ignore = "needs bubblewrap and python3"]
fn a_job_that_hoards_handles_in_transit_stops_no_other_command() {
    let mut setup = Setup::new("commands.sandbox = 'bubblewrap'")
        .env("PATH", "/usr/bin:/bin")
        .unprivileged();
    setup.after_shell("ulimit -Sn 300");
    let booth = setup.start();
    let agent = booth.trusted();
    let hoard = "import socket, time; a, b = socket.socketpair(); [socket.send_fds(a, [b'x'], [0] * 200) for _ in 'ab']; open('full', 'w'); time.sleep(300)";
    agent.run(
        "run_shell_command",
        json!({"command": "python3", "args": ["-c", hoard], "background": true}),
    );
    eventually("the allowance is used up", || {
        booth.has("full").then_some(())
    });
    (0..3).for_each(|_| assert_eq!(succeeds(&agent, "echo hi"), "hi\n"));
}
