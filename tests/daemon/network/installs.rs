//! Real package managers, through the proxy, from a registry on loopback.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use super::on_hosts;
use super::peers::{Site, grant_host, listing, recorded_hosts};
use crate::support::*;

const CA_VARIABLES: &str =
    "PIP_CERT SSL_CERT_FILE NPM_CONFIG_CAFILE CARGO_HTTP_CAINFO GIT_SSL_CAINFO";

struct Registry {
    /// The one in clear, and the one with TLS.
    hosts: [String; 2],
    authority: String,
    _server: Process,
    _folder: tempfile::TempDir,
}

impl Registry {
    fn start() -> Self {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority
            .distinguished_name
            .push(DnType::CommonName, "Test CA");
        let authority =
            CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
        let key = KeyPair::generate().unwrap();
        let certificate = CertificateParams::new(["localhost".to_owned()]).unwrap();
        let certificate = certificate.signed_by(&key, &authority).unwrap();
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(
            folder.path().join("server.pem"),
            certificate.pem() + &key.serialize_pem(),
        )
        .unwrap();

        let mut python = std::process::Command::new("/usr/bin/python3");
        python
            .args(["-c", include_str!("registry.py")])
            .current_dir(&folder)
            .stdout(Stdio::piped());
        let mut server = Process(python.spawn().unwrap());
        let mut ports = BufReader::new(server.0.stdout.take().unwrap()).lines();
        Self {
            hosts: [(); 2].map(|()| format!("localhost:{}", ports.next().unwrap().unwrap())),
            authority: authority.pem(),
            _server: server,
            _folder: folder,
        }
    }
}

fn folder_of(program: &str) -> PathBuf {
    let path = std::env::var_os("PATH").unwrap();
    let folder = std::env::split_paths(&path).find(|folder| folder.join(program).exists());
    folder.unwrap_or_else(|| panic!("{program} is not installed"))
}

/// `line` installs from `$URL` into an empty folder, and prints a file of the package.
fn installs(variant: Variant, programs: &Path, line: &str) {
    let registry = Registry::start();
    let forbidden = Site::new();
    let [clear, secure] = &registry.hosts;
    let mut settings = listing(&[clear, secure, &forbidden.host]);
    if let Some(installation) = programs.parent().filter(|folder| *folder != "/usr") {
        settings += &format!("commands.read_paths = [{installation:?}]");
    }
    let setup = variant
        .for_work(&settings)
        .env("PATH", &format!("/usr/bin:/bin:{}", programs.display()));
    // The operator's own proxy settings are copied, and must not lead past the command's proxy.
    let setup = setup
        .env("https_proxy", &format!("http://{}", forbidden.host))
        .env("NO_PROXY", "localhost");
    let own_proxy = format!("http://{}", forbidden.host);
    setup.write(
        "../.config/pip/pip.conf",
        format!("[global]\nproxy = {own_proxy}\n"),
    );
    setup.write(
        "../.npmrc",
        format!("proxy={own_proxy}\nhttps-proxy={own_proxy}\nnoproxy=localhost\n"),
    );
    setup.write(
        "../.cargo/config.toml",
        format!("http.proxy = '{own_proxy}'\n"),
    );
    setup.write("../.gitconfig", format!("[http]\nproxy = {own_proxy}\n"));
    setup.write("ca.crt", &registry.authority);
    let (booth, agent) = variant.start(setup);
    let install_from = |url: String| {
        let trust: String = CA_VARIABLES
            .split(' ')
            .map(|name| format!(" {name}=$PWD/ca.crt"))
            .collect();
        on_hosts(
            &agent,
            &format!("export URL={url}{trust}; cd $(mktemp -d -p $PWD) && {line}"),
        )
    };

    for (scheme, host) in [("http", clear), ("https", secure)] {
        grant_host(&booth, host);
        let output = install_from(format!("{scheme}://{host}"));
        assert_eq!(output["stdout"], "installed", "{output}");
        assert_eq!(output["note"], Value::Null, "{output}");
        let hosts = recorded_hosts(&booth, &output);
        assert_eq!(texts(&hosts, "host"), [host]);
        assert!(
            hosts[0]["bytes_received"].as_u64().unwrap() > 500,
            "{hosts}"
        );

        let refused = install_from(format!("{scheme}://{}", forbidden.host));
        assert_eq!(
            texts(&refused["blocked_hosts"], "host"),
            [&forbidden.host],
            "{refused}"
        );
        assert_has(&refused["note"], "needs the operator's approval");
    }
    forbidden.assert_untouched();
}

fn pip_installs(variant: Variant) {
    let line = "python3 -m pip -q install --retries 0 --disable-pip-version-check --target lib --index-url $URL/simple demo && cat lib/demo.py";
    installs(variant, "/usr/bin".as_ref(), line);
}

fn uv_installs(variant: Variant) {
    let line = "UV_HTTP_RETRIES=0 uv -q pip install --python /usr/bin/python3 --target lib --index-url $URL/simple demo && cat lib/demo.py";
    installs(variant, &folder_of("uv"), line);
}

fn npm_installs(variant: Variant) {
    let line = "echo {} > package.json && npm install --loglevel error --no-audit --no-update-notifier --fetch-retries 0 \
                --registry $URL/npm/ demo >&2 && cat node_modules/demo/index.js";
    installs(variant, &folder_of("npm"), line);
}

fn cargo_fetches(variant: Variant) {
    let line = r#"cargo -q init --vcs none --name app && echo 'demo = { version = "1", registry = "test" }' >> Cargo.toml \
        && export CARGO_REGISTRIES_TEST_INDEX=sparse+$URL/cargo/ CARGO_NET_RETRY=0 && cargo -q vendor >&2 && cat vendor/demo/src/lib.rs"#;
    installs(variant, Path::new(env!("CARGO")).parent().unwrap(), line);
}

fn git_clones(variant: Variant) {
    installs(
        variant,
        "/usr/bin".as_ref(),
        "git clone -q $URL/repo/.git clone && cat clone/file",
    );
}

in_every_variant! {
    pip_installs
    uv_installs
    npm_installs
    git_clones
}

/// The toolchain lies in root's home.
mod with_the_rust_toolchain {
    use super::*;

    in_every_variant!(as_root: cargo_fetches);
}
