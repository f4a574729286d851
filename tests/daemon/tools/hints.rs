//! A note about the sandbox appears when the sandbox is the cause, and only then.

use std::net::TcpListener;

use crate::support::*;

fn a_failure_that_the_operator_would_have_too_gets_no_note(variant: Variant) {
    let setup = variant.for_work("");
    setup.write(".env", "SECRET");
    setup.write("script.sh", "true");
    setup.write("socket.py", "raise ValueError('bad socket')");
    let (_booth, agent) = variant.start(setup);
    for command in [
        "python3 -c 'open(\"missing.txt\")'",
        "python3 -c 'open(\"/nowhere/at/all\")'",
        "python3 -c 'import no_such_module'",
        "python3 socket.py",
        "cat other/.env",
        "cat /usr/share/nothing $TMPDIR/nothing ~/nothing ../nothing",
        "./script.sh",
        "no-such-program",
        "git status",
        "echo 'expected an out of memory error'; false",
    ] {
        assert_eq!(fails(&agent, command)["note"], Value::Null, "{command}");
    }
    assert_eq!(
        sh(&agent, "echo 'Could not resolve host'")["note"],
        Value::Null
    );
}

fn a_failure_that_the_sandbox_causes_names_the_remedy(variant: Variant) {
    let setup = variant.for_work("");
    setup.write("../diary", "SECRET");
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let connect = format!(
        "python3 -c 'import socket; socket.create_connection((\"127.0.0.1\", {}))' 2>&1 | tail -n 20",
        server.local_addr().unwrap().port()
    );
    let (_booth, agent) = variant.start(setup);
    for (command, remedy) in [
        (connect.as_str(), "network \"full\""),
        ("cat ../diary", "commands.read_paths"),
        ("touch /usr/bin/new-program", "$HOME"),
        ("read -r answer < /dev/tty", "terminal true"),
    ] {
        let output = sh(&agent, command);
        assert!(
            output["note"]
                .as_str()
                .is_some_and(|note| note.contains(remedy)),
            "{output}"
        );
    }
}

in_every_variant! {
    a_failure_that_the_operator_would_have_too_gets_no_note
    a_failure_that_the_sandbox_causes_names_the_remedy
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_closed_port_is_not_blamed_on_the_network() {
    let (_booth, agent) = Booth::trusting("commands.sandbox = 'bubblewrap'");
    let output = fails(&agent, ": < /dev/tcp/127.0.0.1/9");
    assert_has(&output["stderr"], "Connection refused");
    assert_eq!(output["note"], Value::Null);
}
