//! The real binary, in a folder of its own.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal};
use tempfile::TempDir;

use super::{Client, Value, eventually, json};

/// A home folder with `ws`, `data` and `config.toml` in it, and how to start a daemon there.
pub struct Setup {
    home: TempDir,
    pub environment: Vec<(String, String)>,
    pub data: PathBuf,
    /// Words to put before the program, such as `prlimit`.
    pub wrapper: Vec<String>,
    program: PathBuf,
    user: Option<u32>,
}

impl Setup {
    pub fn new(settings: &str) -> Self {
        let home = tempfile::Builder::new().prefix("booth").tempdir().unwrap();
        fs::create_dir(home.path().join("ws")).unwrap();
        fs::write(home.path().join("config.toml"), settings).unwrap();
        let (data, program) = (
            home.path().join("data"),
            env!("CARGO_BIN_EXE_toolbooth").into(),
        );
        Self {
            home,
            environment: Vec::new(),
            data,
            wrapper: Vec::new(),
            program,
            user: None,
        }
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.environment.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Starts the program from a shell that has first run these commands, such as `ulimit`.
    pub fn after_shell(&mut self, commands: &str) {
        self.wrapper = ["sh", "-c", &format!("{commands} && exec \"$@\""), "sh"]
            .map(str::to_owned)
            .to_vec();
    }

    /// Runs the daemon as `nobody` when the tests run as root.
    pub fn unprivileged(mut self) -> Self {
        if rustix::process::geteuid().is_root() {
            // The build folder may be closed to that user.
            let copy = self.home().join("toolbooth");
            assert!(
                fs::hard_link(&self.program, &copy).is_ok()
                    || Command::new("cp")
                        .args([&self.program, &copy])
                        .status()
                        .unwrap()
                        .success()
            );
            (self.program, self.user) = (copy, Some(65534));
        }
        self
    }

    /// Gives all that the test has made to the daemon's user.
    pub fn hand_over(&self) {
        fn give(path: &Path, user: u32, program: &Path) {
            // A running command may remove what was just listed.
            let Ok(found) = path.symlink_metadata() else {
                return;
            };
            if path != program && found.uid() != user {
                std::os::unix::fs::lchown(path, Some(user), Some(user)).unwrap();
            }
            if found.is_dir() {
                for entry in fs::read_dir(path).into_iter().flatten().flatten() {
                    give(&entry.path(), user, program);
                }
            }
        }
        self.user
            .inspect(|user| give(self.home(), *user, &self.program));
    }

    pub fn home(&self) -> &Path {
        self.home.path()
    }

    pub fn path(&self, in_workspace: &str) -> PathBuf {
        self.home().join("ws").join(in_workspace)
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), content).unwrap();
    }

    /// Fills a folder with small files that all differ, named by their number in five digits.
    pub fn write_many(&self, folder: &str, count: usize) {
        fs::create_dir_all(self.path(folder)).unwrap();
        for number in 0..count {
            let path = self.path(&format!("{folder}/{number:05}"));
            fs::write(path, format!("file {number}\n")).unwrap();
        }
    }

    /// Runs a shell line in the workspace as the person would, and gives what it prints.
    #[track_caller]
    pub fn person(&self, line: &str) -> String {
        let mut shell = Command::new("/bin/sh");
        shell
            .args(["-ec", line])
            .current_dir(self.path(""))
            .env_clear();
        shell.env("PATH", "/usr/bin:/bin").env("HOME", self.home());
        for role in ["AUTHOR", "COMMITTER"] {
            shell.env(format!("GIT_{role}_NAME"), "Operator");
            shell.env(format!("GIT_{role}_EMAIL"), "operator@example.com");
        }
        if let Some(user) = self.user {
            self.hand_over();
            shell.uid(user).gid(user);
        }
        let output = shell.output().unwrap();
        assert!(output.status.success(), "{line}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    pub fn link(&self, path: &str, target: impl AsRef<Path>) {
        std::os::unix::fs::symlink(target, self.path(path)).unwrap();
    }

    pub fn bytes(&self, path: &str) -> Vec<u8> {
        fs::read(self.path(path)).unwrap()
    }

    pub fn text(&self, path: &str) -> String {
        String::from_utf8(self.bytes(path)).unwrap()
    }

    pub fn has(&self, path: &str) -> bool {
        self.path(path).symlink_metadata().is_ok()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.home().join("log")).unwrap_or_default()
    }

    /// `toolbooth` with these arguments, pointed at this folder.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut words = self
            .wrapper
            .iter()
            .map(PathBuf::from)
            .chain([self.program.clone()]);
        let mut command = Command::new(words.next().unwrap());
        command
            .args(words)
            .args(arguments)
            .current_dir(self.home())
            .stdin(Stdio::null())
            .env_clear();
        command
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("HOME", self.home());
        command
            .env("TOOLBOOTH_CONFIG", "config.toml")
            .env("TOOLBOOTH_DATA_DIR", &self.data)
            .env("TOOLBOOTH_WORKSPACE", "ws");
        command
            .env("TOOLBOOTH_LISTEN", "127.0.0.1:0")
            .envs(self.environment.iter().cloned());
        if let Some(user) = self.user {
            command.uid(user).gid(user);
        }
        command
    }

    /// The output of a command that must succeed.
    #[track_caller]
    pub fn cli(&self, arguments: &[&str]) -> String {
        let output = self.command(arguments).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    /// All that a command prints that must fail.
    #[track_caller]
    pub fn cli_failure(&self, arguments: &[&str]) -> String {
        let output = self.command(arguments).output().unwrap();
        assert_eq!(output.status.code(), Some(1), "{output:?}");
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    }

    /// What a daemon says that must refuse to start.
    pub fn failed_start(&self) -> String {
        let mut child = self
            .command(&["serve"])
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let started = std::time::Instant::now();
        while child.try_wait().unwrap().is_none() && started.elapsed() < super::PATIENCE {
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
        child.kill().unwrap();
        let output = child.wait_with_output().unwrap();
        assert_eq!(output.status.code(), Some(1), "it started");
        String::from_utf8(output.stderr).unwrap()
    }

    pub fn start(self) -> Booth {
        self.hand_over();
        let log = fs::File::options()
            .create(true)
            .append(true)
            .open(self.home().join("log"))
            .unwrap();
        let mut process = Process(
            self.command(&["serve"])
                .stdout(log.try_clone().unwrap())
                .stderr(log)
                .spawn()
                .unwrap(),
        );
        let url = eventually("the daemon listens", || {
            assert!(
                process.0.try_wait().unwrap().is_none(),
                "the daemon ended: {}",
                self.log()
            );
            let presence: Value =
                serde_json::from_slice(&fs::read(self.data.join("daemon.json")).ok()?).ok()?;
            (presence["pid"] == process.0.id())
                .then(|| presence["url"].as_str().unwrap().to_owned())
        });
        let client = |name: &str| {
            let given = self.environment.iter().find(|(variable, _)| {
                *variable == format!("TOOLBOOTH_{}_TOKEN", name.to_uppercase())
            });
            let secret = given.map_or_else(
                || fs::read_to_string(self.data.join(format!("{name}.token"))).unwrap(),
                |given| given.1.clone(),
            );
            Client::new(&url, secret.trim())
        };
        Booth {
            agent: client("agent"),
            operator: client("operator"),
            url,
            process,
            setup: self,
        }
    }
}

/// Ended when dropped.
pub struct Process(pub Child);

impl Drop for Process {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

pub struct Booth {
    pub agent: Client,
    pub operator: Client,
    pub url: String,
    process: Process,
    setup: Setup,
}

impl std::ops::Deref for Booth {
    type Target = Setup;

    fn deref(&self) -> &Setup {
        &self.setup
    }
}

impl Booth {
    pub fn start() -> Self {
        Self::with("")
    }

    pub fn with(settings: &str) -> Self {
        Setup::new(settings).start()
    }

    /// A daemon, and an agent whose calls need no approval.
    pub fn trusting(settings: &str) -> (Self, Client) {
        let booth = Self::with(settings);
        let agent = booth.trusted();
        (booth, agent)
    }

    pub fn trusted(&self) -> Client {
        self.token(json!({"name": "trusted", "interactive": true}))
    }

    pub fn token(&self, fields: Value) -> Client {
        Client::new(
            &self.url,
            self.operator.post("/v1/tokens", fields).body()["token"]
                .as_str()
                .unwrap(),
        )
    }

    pub fn approve(&self, id: &str) {
        self.operator
            .post(&format!("/v1/approvals/{id}/approve"), json!({}))
            .body();
    }

    /// Waits for a pending approval, and gives the oldest.
    pub fn pending(&self) -> Value {
        eventually("a call waits", || {
            self.operator.get("/v1/approvals").body()["approvals"]
                .get(0)
                .cloned()
        })
    }

    pub fn calls(&self, query: &str) -> Value {
        self.operator.get(&format!("/v1/calls?{query}")).body()["calls"].take()
    }

    pub fn pid(&self) -> u32 {
        self.process.0.id()
    }

    /// A figure of the daemon's `/proc` status, such as `VmHWM`, in kilobytes.
    pub fn memory(&self, figure: &str) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap();
        status
            .lines()
            .find_map(|line| {
                line.strip_prefix(figure)?[1..]
                    .trim()
                    .strip_suffix(" kB")?
                    .parse()
                    .ok()
            })
            .unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        rustix::process::kill_process(Pid::from_child(&self.process.0), signal).unwrap();
    }

    /// Sends SIGTERM, and waits for the end.
    pub fn stop(mut self) -> (Setup, ExitStatus) {
        self.signal(Signal::TERM);
        let status = eventually("the daemon stops", || self.process.0.try_wait().unwrap());
        (self.setup, status)
    }

    pub fn crash(self) -> Setup {
        self.setup
    }

    pub fn restart(self) -> Self {
        self.stop().0.start()
    }

    /// Runs SQL on a stored database, as someone with access to the data directory could.
    pub fn sql(setup: &Setup, database: &str, statements: &str) {
        use sqlx::{ConnectOptions, Connection};
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            let mut connection = sqlx::sqlite::SqliteConnectOptions::new()
                .filename(setup.data.join(database))
                .connect()
                .await
                .unwrap();
            sqlx::raw_sql(sqlx::AssertSqlSafe(statements))
                .execute(&mut connection)
                .await
                .unwrap();
            connection.close().await.unwrap();
        });
    }
}
