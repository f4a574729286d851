//! The operator's programs, mirrors and certificates work in a command, and bring no credential.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use crate::support::*;

/// Serves `mirror/` over HTTPS, and notes each credential that it is sent.
const SERVER: &str = "
import functools, http.server, ssl
class Handler(http.server.SimpleHTTPRequestHandler):
    def log_request(self, *_):
        print(self.headers.get('Authorization', 'none'), file=open('credentials-seen', 'a'))
server = http.server.HTTPServer(('127.0.0.1', 0), functools.partial(Handler, directory='mirror'))
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain('certs/company.pem')
server.socket = tls.wrap_socket(server.socket, server_side=True)
print(server.server_port, flush=True)
server.serve_forever()";

/// Makes the wheel `{name}-1.0-py3-none-any.whl`, whose program prints its name.
const WHEEL: &str = r#"wheel() {
  mkdir -p build/$1-1.0.dist-info; cd build
  echo "def main(): print('$1')" > $1.py
  printf "Metadata-Version: 2.1\nName: $1\nVersion: 1.0\n" > $1-1.0.dist-info/METADATA
  printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' > $1-1.0.dist-info/WHEEL
  printf "[console_scripts]\n$1 = $1:main\n" > $1-1.0.dist-info/entry_points.txt
  touch $1-1.0.dist-info/RECORD; python3 -m zipfile -c ../$1-1.0-py3-none-any.whl *; cd ..; rm -r build
}"#;

struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        drop(self.0.kill());
        drop(self.0.wait());
    }
}

/// The system's programs, Node.js, and the home's own.
fn with_user_bins(setup: Setup) -> Setup {
    let inherited = std::env::var_os("PATH").unwrap();
    let node = std::env::split_paths(&inherited).find(|folder| folder.join("npm").exists());
    let path = format!(
        "{}/.local/bin:/usr/bin:/bin:{}",
        setup.home().display(),
        node.unwrap().display()
    );
    setup.env("PATH", &path)
}

fn a_mirror_with_its_own_ca_works_and_gets_no_credential(variant: Variant) {
    let setup = with_user_bins(variant.for_work(""));
    let made = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    setup.write(
        "../certs/company.pem",
        made.cert.pem() + &made.signing_key.serialize_pem(),
    );
    setup.write("../mirror/npm/left-pad", r#"{"name": "left-pad", "dist-tags": {"latest": "9.9.9"}, "versions": {"9.9.9": {"version": "9.9.9"}}}"#);
    setup.person(&format!(
        "{WHEEL}; mkdir -p ../mirror/simple/demo; cd ../mirror/simple/demo; wheel demo"
    ));
    let mut python = Command::new("/usr/bin/python3");
    python
        .args(["-c", SERVER])
        .current_dir(setup.home())
        .stdout(Stdio::piped());
    let mut server = Server(python.spawn().unwrap());
    let port = BufReader::new(server.0.stdout.take().unwrap())
        .lines()
        .next()
        .unwrap()
        .unwrap();

    let certificate = setup.home().join("certs/company.pem").display().to_string();
    setup.write(
        "../.config/pip/pip.conf",
        format!("[global]\r\nindex-url = https://me:hunter2@localhost:{port}/simple\r\ncert = {certificate}\r\ndisable-pip-version-check: true\r\n"),
    );
    setup.write(
        "../.npmrc",
        format!("registry=https://localhost:{port}/npm/\n//localhost:{port}/npm/:_authToken=hunter2\nfetch-retries=0\ncafile=~/certs/company.pem\nupdate-notifier=false\n"),
    );
    let setup = setup
        .env("NODE_EXTRA_CA_CERTS", &certificate)
        .env("SSL_CERT_FILE", &certificate);
    let (booth, agent) = variant.start(setup);
    let line = format!(
        "python3 -m venv env && env/bin/pip -q install demo && env/bin/demo && npm view left-pad version \
         && python3 -c 'import urllib.request as r; print(r.urlopen(\"https://localhost:{port}\").status)'"
    );
    let output = agent.run(
        "run_shell_command",
        json!({"command": line, "network": "full"}),
    );
    let output = finished(&agent, output);
    assert_eq!(output["stdout"], "demo\n9.9.9\n200\n", "{output}");
    assert_eq!(booth.person("sort -u ../credentials-seen"), "none\n");
    assert_eq!(
        succeeds(
            &agent,
            "! grep -rlE 'hunter2|PRIVATE KEY' $XDG_CONFIG_DIRS ~"
        ),
        ""
    );
}

fn cargo_and_maven_get_their_mirrors_without_tokens(variant: Variant) {
    let setup = variant
        .for_work("")
        .env("HTTPS_PROXY", "http://me:hunter2@proxy.example:3128");
    setup.write(
        "../.cargo/config.toml",
        "[source.crates-io]\nreplace-with = 'corp'\n[registries.corp]\nindex = 'sparse+https://corp.example/'\ntoken = 'hunter2'\n[env]\nA = 'hunter2'",
    );
    setup.write(
        "../.m2/settings.xml",
        "<settings><servers><server><password>hunter2</password></server></servers>\
         <mirrors><mirror><id>corp</id><url>https://corp.example/maven</url><mirrorOf>*</mirrorOf></mirror></mirrors></settings>",
    );
    setup.write("pom.xml", "<project><modelVersion>4.0.0</modelVersion><groupId>a</groupId><artifactId>a</artifactId><version>1</version></project>");
    let (_booth, agent) = variant.start(setup);
    let seen = succeeds(
        &agent,
        "cat ~/.cargo/config.toml ~/.m2/settings.xml; echo $HTTPS_PROXY",
    );
    assert_has(&seen, "sparse+https://corp.example/");
    assert_has(&seen, "http://proxy.example:3128");
    assert_lacks(&seen, "hunter2");
    assert_has(
        &fails(&agent, "mvn -B -o compile")["stdout"],
        "corp (https://corp.example/maven)",
    );
}

fn programs_that_the_path_links_to_work(variant: Variant) {
    let setup = with_user_bins(variant.for_work(""));
    setup.write(
        "../apps/tool-1.2/bin/tool",
        "#!/bin/sh\n. \"$(dirname \"$(readlink -f \"$0\")\")/../lib/main\"",
    );
    setup.write("../apps/tool-1.2/lib/main", "echo tool");
    setup.write(
        "../src/lone/lone.py",
        "#!/usr/bin/python3\nimport sys\nprint('lone')\nif sys.argv[1:]: import beside",
    );
    setup.write("../src/lone/beside.py", "");
    setup.write("../src/lone/.env", "SECRET");
    setup.write("../.cargo/bin/unlisted", "#!/bin/sh");
    setup.person(
        "cd; chmod +x apps/*/bin/* src/lone/lone.py .cargo/bin/*; mkdir -p .local/bin; ln -s tool-1.2 apps/tool
         ln -s ../../apps/tool/bin/tool ~/src/lone/lone.py .local/bin",
    );
    let (booth, agent) = variant.start(setup);
    assert_eq!(succeeds(&agent, "tool && lone.py"), "tool\nlone\n");
    assert_has(
        &fails(&agent, "lone.py more")["note"],
        "commands.read_paths",
    );
    assert_has(&fails(&agent, "unlisted")["note"], "PATH");
    assert_eq!(
        is_kept_out(
            &agent,
            &format!("cat {}/src/lone/.env", booth.home().display())
        )["stdout"],
        ""
    );
}

fn user_level_installs_work_for_the_operator_and_for_the_token(variant: Variant) {
    let setup = with_user_bins(variant.for_work(""));
    let pip = "python3 -m pip install -q --user --no-index --break-system-packages";
    setup.person(&format!(
        "{WHEEL}; wheel theirs; wheel mine; {pip} theirs-*.whl"
    ));
    setup.write(
        "cli/package.json",
        r#"{"name": "cli", "version": "1.0.0", "bin": {"hello": "hello.js"}}"#,
    );
    setup.write("cli/hello.js", "#!/usr/bin/env node\nconsole.log('hello')");
    let (booth, agent) = variant.start(setup);
    succeeds(
        &agent,
        &format!("{pip} mine-*.whl && npm install -g --offline --no-audit ./cli"),
    );
    assert_eq!(
        succeeds(&agent, "theirs; mine; hello"),
        "theirs\nmine\nhello\n"
    );
    assert_eq!(booth.person("ls ~/.local/bin"), "theirs\n");
}

fn a_program_that_finds_its_home_in_the_password_file_works_or_has_a_note(variant: Variant) {
    let (_booth, agent) = variant.start(variant.for_work(""));
    let output = sh(
        &agent,
        "python3 -c 'import os, pwd; os.makedirs(pwd.getpwuid(os.getuid()).pw_dir + \"/.tool-of-a-test\")'",
    );
    if variant.tier == "bubblewrap" {
        assert_eq!(succeeds(&agent, "ls -d ~/.tool-of-a-test | wc -l"), "1\n");
    } else {
        assert_has(&output["note"], "$HOME");
    }
}

fn a_forkserver_pool_works_where_unix_sockets_can_be_confined(variant: Variant) {
    let (booth, agent) = variant.start(variant.for_work(""));
    let output = sh(
        &agent,
        "python3 -c 'import multiprocessing as m; print(m.get_context(\"forkserver\").Pool(1).map(abs, [-1]))'",
    );
    let report = String::from_utf8(booth.command(&["doctor"]).output().unwrap().stdout).unwrap();
    let abi = report
        .split_once("ABI ")
        .map(|(_, rest)| rest.split('.').next().unwrap().parse::<u8>().unwrap());
    if abi.is_some_and(|abi| abi < 9) {
        assert_has(&output["note"], "unix sockets");
        assert_lacks(&output["note"], "network");
    } else {
        assert_eq!(output["stdout"], "[1]\n", "{output}");
    }
}

fn credentials_beside_a_toolchain_or_in_a_mirrors_path_stay_out(variant: Variant) {
    let setup = variant.for_work("");
    let home = setup.home().display().to_string();
    let setup = setup.env(
        "PATH",
        &format!("{home}/bin:{home}/conda/bin:/usr/bin:/bin"),
    );
    let secrets = [
        "conda/.condarc",
        "project/.env",
        "project/pip.conf",
        ".cargo/config.toml",
    ];
    for path in secrets {
        setup.write(&format!("../{path}"), "# https://me:hunter2@corp.example\n");
    }
    setup.write(
        "../.config/pip/pip.conf",
        "[global]\nindex-url = https://corp.example/hunter2Zk3vQ9aLm27x/simple\n",
    );
    setup.person(
        "cd; mkdir -p bin conda/bin conda/conda-meta project/bin; touch project/pyvenv.cfg
         cp /bin/true conda/bin/conda; cp /bin/true project/bin/tool; ln -s ../project/bin/tool bin",
    );
    let (_booth, agent) = variant.start(setup);
    succeeds(&agent, "conda && tool");
    for path in secrets {
        assert_eq!(
            is_kept_out(&agent, &format!("cat {home}/{path}"))["stdout"],
            "",
            "{path}"
        );
    }
    let install = fails(
        &agent,
        "python3 -m pip download --retries 0 private-package",
    );
    assert_has(&install["note"], "commands.env");
    assert_lacks(install, "hunter2");
}

in_every_variant! {
    credentials_beside_a_toolchain_or_in_a_mirrors_path_stay_out
    a_mirror_with_its_own_ca_works_and_gets_no_credential
    cargo_and_maven_get_their_mirrors_without_tokens
    programs_that_the_path_links_to_work
    user_level_installs_work_for_the_operator_and_for_the_token
    a_program_that_finds_its_home_in_the_password_file_works_or_has_a_note
}

mod sockets {
    use super::*;

    in_every_variant! {
        with_old_landlock:
        a_forkserver_pool_works_where_unix_sockets_can_be_confined
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn showing_more_of_the_machine_keeps_the_tier() {
    for path in ["/etc/login.defs", "/etc/skel", "/etc", "/"] {
        let (_booth, agent) = Booth::trusting(&format!("commands.read_paths = ['{path}']"));
        assert_eq!(
            agent.run("get_system_info", json!({}))["sandbox"],
            "bubblewrap",
            "{path}"
        );
        succeeds(&agent, &format!("test -s {path} && touch a $TMPDIR/a ~/a"));
    }
}

#[test]
#[ignore = "needs Landlock, and bubblewrap for doctor's own PATH"]
fn a_fall_to_landlock_is_explained_and_doctor_names_the_daemons_tier() {
    let setup = Setup::new("");
    setup.write(
        "../bin/bwrap",
        "#!/bin/sh\necho 'no luck today' >&2; exit 1",
    );
    setup.person("chmod +x ../bin/bwrap");
    let path = format!("{}/bin:/usr/bin:/bin", setup.home().display());
    let booth = setup.env("PATH", &path).start();
    let doctor = booth
        .command(&["doctor"])
        .env("PATH", "/usr/bin:/bin")
        .output()
        .unwrap();
    let report = String::from_utf8(doctor.stdout).unwrap();
    assert_has(&report, "landlock, ABI");
    for told in [
        report,
        booth.log(),
        booth.agent.run("get_system_info", json!({})).to_string(),
    ] {
        assert_has(told, "no luck today");
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_bubblewrap_that_lacks_one_option_is_used_with_the_other() {
    for (lacking, kept) in [("--size", "bind-fd"), ("bind-fd", "--size")] {
        let setup = Setup::new("commands.sandbox = 'bubblewrap'");
        let log = setup.home().join("arguments");
        let wrapper = format!(
            "#!/bin/sh\ncase \"$*\" in *{lacking}*) exit 1;; esac\n\
             echo \"$*\" >> {log:?}\nexec /usr/bin/bwrap \"$@\""
        );
        setup.write("../bin/bwrap", wrapper);
        setup.person("chmod +x ../bin/bwrap");
        let path = format!("{}/bin:/usr/bin:/bin", setup.home().display());
        let booth = setup.env("PATH", &path).start();
        succeeds(&booth.trusted(), "touch made");
        let arguments = std::fs::read_to_string(log).unwrap();
        assert_has(arguments.lines().last().unwrap(), kept);
    }
}
