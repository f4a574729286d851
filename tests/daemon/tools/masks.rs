//! Denied files are hidden from commands by every name, however many there are.

use crate::support::*;

const LISTED: &str = "commands.allow = ['cat']";

fn a_secret_is_hidden_through_links_and_under_its_other_names(variant: Variant) {
    let setup = variant.for_work(&format!("{LISTED}\ncommands.read_paths = ['shown']"));
    setup.person(
        "mkdir -p conf keys .aws ../shown; for f in conf/prod.conf server.key keys/id .aws/credentials ../shown/env; do echo SECRET > $f; done
         ln -s conf/prod.conf .env; ln -s keys .ssh; ln -s ../shown/env .env.shown; echo open > plain",
    );
    let (booth, agent) = variant.start(setup);
    assert_eq!(succeeds(&booth.agent, "cat plain"), "open\n");
    booth.person("ln server.key backup; ln conf/prod.conf conf/second; ln .aws/credentials third");
    let names = [
        ".env",
        "conf/prod.conf",
        "conf/second",
        "server.key",
        "backup",
        "keys/id",
        "third",
        ".env.shown",
    ];
    for name in names {
        assert_has(
            &fails(&booth.agent, &format!("cat {name}"))["stderr"],
            "Permission denied",
        );
    }
    for command in ["echo x > conf/second", "rm .env", "mv backup open"] {
        assert_has(&fails(&agent, command)["stderr"], "Permission denied");
    }
}

fn a_secret_made_a_moment_ago_counts_in_a_folder_that_is_known(variant: Variant) {
    let setup = variant.for_work(LISTED);
    setup.write("deep/down/open", "open");
    let (booth, _) = variant.start(setup);
    for round in 0..10 {
        succeeds(&booth.agent, "cat deep/down/open");
        let path = format!("deep/down/{round}.pem");
        booth.write(&path, "SECRET");
        assert_has(
            &fails(&booth.agent, &format!("cat {path}"))["stderr"],
            "Permission denied",
        );
    }
}

fn commands_start_among_thousands_of_secrets_and_under_a_very_long_path(variant: Variant) {
    let setup = variant.for_work(LISTED);
    for number in 0..3000 {
        setup.write(&format!("p{}/{number}.pem", number % 400), "SECRET");
    }
    for number in 0..40 {
        setup.write(&format!("p{number}/.git/config"), "");
        setup.write(&format!("p{number}/.git/hooks/sample"), "");
    }
    let (booth, agent) = variant.start(setup);
    let descend = "import os\nfor _ in range(22): os.makedirs('x' * 200, exist_ok=True); os.chdir('x' * 200)\n";
    booth.person(&format!(
        "python3 -c \"{descend}open('.env', 'w').write('SECRET')\""
    ));
    succeeds(&agent, "true");
    assert_has(
        &fails(&booth.agent, "cat p399/2799.pem")["stderr"],
        "Permission denied",
    );
    if variant.tier == "bubblewrap" {
        let output = fails(&agent, &format!("python3 -c \"{descend}open('.env')\""));
        assert_has(&output["stderr"], "PermissionError");
    }
}

fn keys_in_skipped_folders_are_no_secrets(variant: Variant) {
    let setup = variant.for_work(&format!("{LISTED}\nworkspace.deny = ['mine.pem']"));
    for path in [
        "node_modules/tls/test.pem",
        "env/pyvenv.cfg",
        "env/lib/roots.pem",
        "env/mine.pem",
        "env/.env",
    ] {
        setup.write(path, "text");
    }
    let (booth, agent) = variant.start(setup);
    assert_eq!(succeeds(&booth.agent, "cat env/lib/roots.pem"), "text");
    for secret in ["env/mine.pem", "env/.env"] {
        assert_has(
            &fails(&booth.agent, &format!("cat {secret}"))["stderr"],
            "Permission denied",
        );
    }
    booth.person("mkdir certs; echo SECRET > certs/server.key");
    for destination in ["node_modules/certs", "env/certs"] {
        let moved = agent.call(
            "move_file",
            json!({"source": "certs", "destination": destination}),
        );
        assert_has(moved.refused(403, "access_denied"), "deny list");
    }
    is_kept_out(&agent, "mv certs other && echo x > other/server.key");
    assert_eq!(booth.person("cat */server.key"), "SECRET\n");
    succeeds(&agent, "rm -rf node_modules");
}

in_every_variant! {
    a_secret_is_hidden_through_links_and_under_its_other_names
    a_secret_made_a_moment_ago_counts_in_a_folder_that_is_known
    commands_start_among_thousands_of_secrets_and_under_a_very_long_path
    keys_in_skipped_folders_are_no_secrets
}

/// The workspace has a `.env`, which bubblewrap covers with a mount.
fn with_masked_secret() -> Setup {
    let setup = Setup::new(&format!(
        "commands.sandbox = 'bubblewrap'\n{NO_RATE_LIMITS}"
    ));
    setup.write(".env", "SECRET");
    setup
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_job_goes_on_masked_when_the_person_replaces_or_moves_a_secret() {
    let setup = with_masked_secret().unprivileged();
    setup.write("other/.env", "SECRET");
    let booth = setup.start();
    let agent = booth.trusted();
    let job = start_job(
        &agent,
        "echo own > own.key; echo up; read go; while [ -f .env -o -f other/.env ]; do sleep 0.05; done
         cat .env other/.env other/.env.old own.key; echo masked; sleep 300",
    );
    await_output(&agent, &job, "up");
    booth.person(
        "echo SECRET > next; mv next .env; mv other/.env other/.env.old; echo SECRET > other/.env",
    );
    let_go_on(&agent, &job);
    let read = await_output(&agent, &job, "masked");
    assert_eq!(read["stdout"], "up\nown\nmasked\n");
    assert_eq!(read["running"], true);
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_job_that_ends_while_its_masks_are_put_back_keeps_its_exit_code() {
    let setup = with_masked_secret();
    // These are mounted after `.env`, so the job ends before the last of them.
    for number in 0..3000 {
        setup.write(&format!("../keys/{number}.pem"), "SECRET");
    }
    let booth = setup.start();
    let agent = booth.trusted();
    let job = start_job(
        &agent,
        "echo up; until [ -e replaced ]; do sleep 0.01; done; while [ -f .env ]; do :; done; exit 7",
    );
    await_output(&agent, &job, "up");
    booth.person("mv ../keys keys; echo SECRET > next; mv next .env; touch replaced");
    let ended = await_end(&agent, &job["job_id"]);
    assert_eq!(ended["exit_code"], 7, "{ended}");
}

#[test]
#[ignore = "needs bubblewrap and git"]
fn putting_a_mask_back_leaves_the_jobs_new_git_file_to_the_job() {
    let setup = with_masked_secret();
    // As the folder of a submodule is, before its checkout.
    setup.person("mkdir lib");
    let booth = setup.start();
    let agent = booth.trusted();
    let job = start_job(
        &agent,
        "git init -q --separate-git-dir lib.git lib; echo up; read go
         while [ -f .env ]; do sleep 0.05; done; rm lib/.git",
    );
    await_output(&agent, &job, "up");
    booth.person("echo SECRET > next; mv next .env");
    let_go_on(&agent, &job);
    let ended = await_end(&agent, &job["job_id"]);
    assert_eq!(ended["exit_code"], 0, "{ended}");
}

#[test]
#[ignore = "needs bubblewrap and node"]
fn a_watcher_of_a_masked_file_does_not_wake_when_dev_null_is_written() {
    let setup = Setup::new("commands.sandbox = 'bubblewrap'");
    setup.write(".env", "SECRET");
    setup.write("signal", "");
    setup.write(
        "watch.js",
        "const fs = require('fs');
         fs.watch('.env', () => console.log('restart'));
         fs.watch('signal', () => { console.log('end'); process.exit(); });
         fs.writeFileSync('/dev/null', 'x');
         fs.chmodSync('signal', 0o600);",
    );
    let booth = setup.start();
    assert_eq!(succeeds(&booth.trusted(), "node watch.js"), "end\n");
}
