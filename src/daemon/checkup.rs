//! What `toolbooth doctor` checks. It changes nothing, and works beside a running daemon.

use std::path::Path;
use std::sync::Arc;

use serde::Serialize;

use super::services;
use crate::config::Settings;
use crate::contract::blocking;
use crate::sandbox::commands::{CommandSandbox, Tier};
use crate::sandbox::files::Root;
use crate::sandbox::{host, system};
use crate::server::Listener;
use crate::store::{BuiltIn, DataDir, Holdings};

const LOW_DISK: u64 = 256 << 20;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Verdict {
    Ok,
    Warning,
    Fault,
}

#[derive(Serialize)]
pub(crate) struct Finding {
    pub subject: String,
    pub verdict: Verdict,
    /// For a fault, with its remedy.
    pub detail: String,
}

#[derive(Default)]
struct Findings(Vec<Finding>);

impl Findings {
    fn add(&mut self, subject: &str, verdict: Verdict, detail: impl ToString) {
        self.0.push(Finding { subject: subject.to_owned(), verdict, detail: detail.to_string() });
    }

    fn judge(&mut self, subject: &str, result: Result<String, impl ToString>) {
        match result {
            Ok(detail) => self.add(subject, Verdict::Ok, detail),
            Err(fault) => self.add(subject, Verdict::Fault, fault),
        }
    }
}

fn size(bytes: u64) -> String {
    indicatif::HumanBytes(bytes).to_string()
}

pub(crate) async fn examine(mut settings: Settings) -> Vec<Finding> {
    let mut findings = Findings::default();
    let source = settings.file.as_ref().map(|file| file.display().to_string());
    findings.add(
        "Settings",
        Verdict::Ok,
        source.unwrap_or("The defaults. \"toolbooth init\" writes a file.".to_owned()),
    );
    match settings.data_dir() {
        Ok(folder) => {
            check_daemon(&mut findings, &mut settings, &folder).await;
            check_data(&mut findings, &folder).await;
        }
        Err(fault) => findings.add("Data", Verdict::Fault, fault),
    }
    match Root::open(&settings) {
        Ok(root) => {
            findings.add("Workspace", Verdict::Ok, root.path().display());
            check_programs(&mut findings, &settings, root.path());
            check_sandbox(&mut findings, &settings, root).await;
        }
        Err(fault) => findings.add("Workspace", Verdict::Fault, fault),
    }
    check_services(&mut findings, &settings).await;
    findings.0
}

async fn check_daemon(findings: &mut Findings, settings: &mut Settings, folder: &Path) {
    crate::upstream::install_crypto();
    if let Some(daemon) = DataDir::running(folder) {
        findings.add("Daemon", Verdict::Ok, format!("Running at {} as process {}", daemon.url, daemon.pid));
        settings.workspace.root.get_or_insert(daemon.workspace.into());
    } else {
        let bound = Listener::bind(&settings.server).await;
        findings.judge("Daemon", bound.map(|_| format!("Not running; {} is free", settings.server.listen)));
    }
    if settings.server.tls_cert.is_none() && !settings.server.listen.ip().is_loopback() {
        let advice =
            "It listens beyond loopback without TLS. Set server.tls_cert and server.tls_key, or use a reverse proxy.";
        findings.add("Daemon", Verdict::Warning, advice);
    }
}

async fn check_data(findings: &mut Findings, folder: &Path) {
    use std::os::unix::fs::PermissionsExt;
    let (place, shown) = (folder.to_owned(), folder.display());
    match blocking(move || system::disk(&place)).await {
        Ok(disk) if disk.free < LOW_DISK => {
            let advice = "Calls are refused when the disk is full, so free some space.";
            findings.add("Data", Verdict::Warning, format!("{shown} has only {} free. {advice}", size(disk.free)));
        }
        Ok(disk) => findings.add(
            "Data",
            Verdict::Ok,
            format!("{shown} takes {}, with {} free", size(disk.used), size(disk.free)),
        ),
        Err(error) => findings.add(
            "Data",
            Verdict::Fault,
            format!("{shown}: {error}. Correct its permissions, or pass --data-dir."),
        ),
    }
    for file in BuiltIn::ALL.map(|built_in| folder.join(built_in.file())) {
        if file.metadata().is_ok_and(|found| found.permissions().mode() & 0o077 != 0) {
            findings.add("Data", Verdict::Fault, format!("Others can read a token. Run: chmod 600 {}", file.display()));
        }
    }
    let describe = |things: &str, Holdings { count, oldest, bytes }| match oldest {
        Some(oldest) => format!("{count} {things} in {}, back to {oldest}", size(bytes)),
        None => format!("No {things} yet"),
    };
    findings.judge("Audit log", Holdings::of_log(folder).await.map(|held| describe("records", held)));
    findings.judge("Undo", Holdings::of_journal(folder).await.map(|held| describe("changes", held)));
}

async fn check_sandbox(findings: &mut Findings, settings: &Settings, root: Root) {
    let settings = settings.clone();
    // The daemon's own scratch folders may be in use.
    let trial = blocking(move || {
        let folder = tempfile::tempdir().map_err(|error| error.to_string())?;
        CommandSandbox::choose(&settings, Arc::new(root), folder.path()).map_err(|error| error.to_string())?.tier
    });
    match trial.await {
        Ok(tier) => {
            let (verdict, detail) = match tier {
                Tier::Bubblewrap(_) => (Verdict::Ok, "bubblewrap".to_owned()),
                Tier::Landlock(abi) => (
                    Verdict::Warning,
                    format!("landlock, ABI {abi}. bubblewrap is stronger; it needs its package, and user namespaces."),
                ),
                Tier::None => {
                    (Verdict::Warning, "none, by commands.sandbox. Remove that setting to confine commands.".to_owned())
                }
            };
            let gaps: String = tier.gaps().iter().map(|gap| format!("\n- {gap}")).collect();
            findings.add("Sandbox", verdict, detail + &gaps);
        }
        Err(why) => findings.add("Sandbox", Verdict::Fault, format!("Commands are refused. {why}")),
    }
}

fn check_programs(findings: &mut Findings, settings: &Settings, workspace: &Path) {
    let named = [
        ("approvals.notify_command", settings.approvals.notify_command.as_ref().map(|command| command.parts().0)),
        ("desktop.open", settings.desktop.open.then_some("xdg-open")),
    ];
    for (setting, program) in named.into_iter().filter_map(|(setting, program)| Some((setting, program?))) {
        let found = host::find_in(host::trusted_path(workspace), program).map(|path| path.display().to_string());
        findings.judge(setting, found.ok_or(format!("{program} is not on PATH. Install it, or change the setting.")));
    }
}

async fn check_services(findings: &mut Findings, settings: &Settings) {
    let services = match services::from_settings(settings, &mut Vec::new()) {
        Ok(services) => services,
        Err(fault) => return findings.add("Credentials", Verdict::Fault, fault),
    };
    if services.comfyui.service.is_set() {
        let saved = services.comfyui.workflows().await.map_err(|error| error.detail);
        findings.judge("ComfyUI", saved.map(|saved| format!("It answers, and has {} saved workflows", saved.len())));
    }
}
