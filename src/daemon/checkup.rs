//! What `toolbooth doctor` checks. It changes nothing, and works beside a running daemon.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use reqwest::Method;
use serde::Serialize;

use super::services;
use crate::config::{HostCommand, ProxyUrl, Settings};
use crate::contract::{blocking, text};
use crate::sandbox::capture::Source;
use crate::sandbox::commands::{CommandSandbox, Tier};
use crate::sandbox::files::Root;
use crate::sandbox::{host, system};
use crate::server::Listener;
use crate::store::{BuiltIn, DataDir, Holdings, Presence, SandboxReport};
use crate::upstream::daemon::DaemonClient;
use crate::upstream::model::Model;
use crate::upstream::web::dial_proxy;

const LOW_DISK: u64 = 256 << 20;
const HEALTH_TIME: Duration = Duration::from_secs(10);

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
        self.0.push(Finding {
            subject: subject.to_owned(),
            verdict,
            detail: detail.to_string(),
        });
    }

    fn ok(&mut self, subject: &str, detail: impl ToString) {
        self.add(subject, Verdict::Ok, detail);
    }

    fn warning(&mut self, subject: &str, detail: impl ToString) {
        self.add(subject, Verdict::Warning, detail);
    }

    fn fault(&mut self, subject: &str, detail: impl ToString) {
        self.add(subject, Verdict::Fault, detail);
    }
}

fn size(bytes: u64) -> String {
    indicatif::HumanBytes(bytes).to_string()
}

pub(crate) async fn examine(mut settings: Settings) -> Vec<Finding> {
    let mut findings = Findings::default();
    match &settings.file {
        Some(file) => findings.ok("Settings", file.display()),
        None => findings.ok(
            "Settings",
            "The defaults. \"toolbooth init\" writes a file.",
        ),
    }
    match settings.data_dir() {
        Ok(folder) => {
            check_daemon(&mut findings, &mut settings, &folder).await;
            check_disk(&mut findings, &folder).await;
            check_token_files(&mut findings, &folder);
            check_databases(&mut findings, &folder).await;
        }
        Err(fault) => findings.fault("Data", fault),
    }
    match Root::open(&settings) {
        Ok(root) => {
            findings.ok("Workspace", root.path().display());
            check_programs(&mut findings, &settings, root.path());
            check_sandbox(&mut findings, &settings, root).await;
        }
        Err(fault) => findings.fault("Workspace", fault),
    }
    check_services(&mut findings, &settings).await;
    if let Some(proxy) = &settings.web.proxy {
        check_proxy(&mut findings, proxy).await;
    }
    findings.0
}

/// Where the settings name no workspace, they take that of the running daemon.
async fn check_daemon(findings: &mut Findings, settings: &mut Settings, folder: &Path) {
    crate::upstream::install_crypto();
    if let Some(daemon) = DataDir::running(folder) {
        let running = format!("Running at {} as process {}", daemon.url, daemon.pid);
        match ask_health(&daemon).await {
            Ok(()) => findings.ok("Daemon", running),
            Err(fault) => findings.fault("Daemon", format!("{running}. {fault}")),
        }
        settings
            .workspace
            .root
            .get_or_insert(daemon.workspace.into());
    } else {
        let server = &settings.server;
        match Listener::bind(server).await {
            Ok(_) => findings.ok("Daemon", format!("Not running; {} is free", server.listen)),
            Err(fault) => findings.fault("Daemon", fault),
        }
    }
    if settings.server.tls_cert.is_none() && !settings.server.listen.ip().is_loopback() {
        let advice = "It listens beyond loopback without TLS. \
            Set server.tls_cert and server.tls_key, or use a reverse proxy.";
        findings.warning("Daemon", advice);
    }
}

/// Only the daemon knows that its workspace or one of its files was replaced.
async fn ask_health(daemon: &Presence) -> Result<(), String> {
    let url = daemon.url.parse().map_err(|error| format!("{error}"))?;
    let asking = async {
        let client = DaemonClient::new(url, String::new(), daemon.certificate.clone())?;
        let request = client.request(Method::GET, &["healthz"]);
        client.send(request.timeout(HEALTH_TIME)).await
    };
    asking.await.map(drop).map_err(|error| error.detail)
}

async fn check_disk(findings: &mut Findings, folder: &Path) {
    let shown = folder.display();
    let owned_folder = folder.to_owned();
    let disk = match blocking(move || system::disk(&owned_folder)).await {
        Ok(disk) => disk,
        Err(error) => {
            let detail = format!("{shown}: {error}. Correct its permissions, or pass --data-dir.");
            findings.fault("Data", detail);
            return;
        }
    };
    let used = size(disk.used);
    let free = size(disk.free);
    if disk.free < LOW_DISK {
        let advice = "Calls are refused when the disk is full, so free some space.";
        findings.warning("Data", format!("{shown} has only {free} free. {advice}"));
    } else {
        findings.ok("Data", format!("{shown} takes {used}, with {free} free"));
    }
}

fn check_token_files(findings: &mut Findings, folder: &Path) {
    const GROUP_AND_OTHERS: u32 = 0o077;
    for built_in in BuiltIn::ALL {
        let file = folder.join(built_in.file());
        if let Ok(metadata) = file.metadata()
            && metadata.permissions().mode() & GROUP_AND_OTHERS != 0
        {
            let detail = format!("Others can read a token. Run: chmod 600 {}", file.display());
            findings.fault("Data", detail);
        }
    }
}

async fn check_databases(findings: &mut Findings, folder: &Path) {
    match Holdings::of_log(folder).await {
        Ok(held) => findings.ok("Audit log", describe_holdings("records", &held)),
        Err(fault) => findings.fault("Audit log", fault),
    }
    match Holdings::of_journal(folder).await {
        Ok(held) => findings.ok("Undo", describe_holdings("changes", &held)),
        Err(fault) => findings.fault("Undo", fault),
    }
}

fn describe_holdings(things: &str, held: &Holdings) -> String {
    let count = held.count;
    match &held.oldest {
        Some(oldest) => format!("{count} {things} in {}, back to {oldest}", size(held.bytes)),
        None => format!("No {things} yet"),
    }
}

pub(super) fn report_on(sandbox: &CommandSandbox, settings: &Settings) -> SandboxReport {
    let tier = sandbox.tier.as_ref();
    let weakness = match tier {
        Ok(Tier::Landlock(abi)) => {
            let why = sandbox
                .fallback_reason
                .as_deref()
                .unwrap_or("commands.sandbox rules it out.");
            Some(format!("ABI {abi}. bubblewrap is stronger, but {why}"))
        }
        Ok(Tier::None) => {
            Some("by commands.sandbox. Remove that setting to confine commands.".to_owned())
        }
        _ => None,
    };
    let not_undoable = match &sandbox.gate {
        Err(why) => Some(why.clone()),
        Ok(_) if !settings.undo.commands => Some("undo.commands is false".to_owned()),
        Ok(_) => None,
    };
    SandboxReport {
        tier: tier
            .map(|tier| tier.name().to_owned())
            .map_err(String::clone),
        weakness,
        gaps: sandbox.gaps(),
        not_undoable,
    }
}

/// A running daemon may have another `PATH`, other limits or older settings, so its report counts.
async fn sandbox_report(settings: &Settings, root: Root) -> Result<SandboxReport, String> {
    let settings = settings.clone();
    blocking(move || {
        let running = settings
            .data_dir()
            .ok()
            .and_then(|folder| DataDir::running(&folder));
        if let Some(report) = running.and_then(|daemon| daemon.sandbox) {
            return Ok(report);
        }
        let folder = tempfile::tempdir().map_err(|error| error.to_string())?;
        let sandbox = CommandSandbox::choose(&settings, Arc::new(root), folder.path())
            .map_err(|error| error.to_string())?;
        Ok(report_on(&sandbox, &settings))
    })
    .await
}

async fn check_sandbox(findings: &mut Findings, settings: &Settings, root: Root) {
    let refusal = |why: String| format!("Commands are refused. {why}");
    let report = match sandbox_report(settings, root).await {
        Ok(report) => report,
        Err(why) => return findings.fault("Sandbox", refusal(why)),
    };
    let tier = match report.tier {
        Ok(tier) => tier,
        Err(why) => return findings.fault("Sandbox", refusal(why)),
    };
    let gaps: String = report.gaps.iter().map(|gap| format!("\n- {gap}")).collect();
    match report.weakness {
        Some(weakness) => findings.warning("Sandbox", format!("{tier}, {weakness}{gaps}")),
        None => findings.ok("Sandbox", tier + &gaps),
    }
    match report.not_undoable {
        Some(why) => findings.warning("Write gate", format!("Commands cannot be undone: {why}.")),
        None => findings.ok("Write gate", "Commands can be undone."),
    }
}

fn check_programs(findings: &mut Findings, settings: &Settings, workspace: &Path) {
    // Any one of the programs will do.
    let mut check = |setting: &str, programs: &[&str]| {
        let found = programs
            .iter()
            .find_map(|program| host::find_in(host::trusted_path(workspace), program));
        if let Some(path) = found {
            findings.ok(setting, path.display());
        } else {
            let names = programs.join(" or ");
            let detail = format!("{names} is not on PATH. Install it, or change the setting.");
            findings.fault(setting, detail);
        }
    };
    if let Some(command) = &settings.approvals.notify_command {
        let (program, _) = command.parts();
        check("approvals.notify_command", &[program]);
    }
    let desktop = &settings.desktop;
    if desktop.open {
        check("desktop.open", &["xdg-open"]);
    }
    if desktop.screen {
        let programs = capture_programs(Source::Screen, desktop.screen_command.as_ref());
        check("desktop.screen", &programs);
    }
    if desktop.camera {
        let programs = capture_programs(Source::Camera, desktop.camera_command.as_ref());
        check("desktop.camera", &programs);
    }
}

fn capture_programs(source: Source, configured: Option<&HostCommand>) -> Vec<&str> {
    match configured.map(HostCommand::parts) {
        Some((program, _)) => vec![program],
        None => source.usual_programs(),
    }
}

/// The login is not tried, since that would take a request to some host.
async fn check_proxy(findings: &mut Findings, proxy: &ProxyUrl) {
    match dial_proxy(proxy).await {
        Ok(_) => findings.ok("web.proxy", "It takes connections. Its login was not tried"),
        Err(error) => findings.fault(
            "web.proxy",
            format!("It could not be reached ({error}). Check its address and port."),
        ),
    }
}

async fn check_services(findings: &mut Findings, settings: &Settings) {
    let workspace = settings.workspace_root().canonicalize().unwrap_or_default();
    let services = match services::from_settings(settings, &workspace, &mut Vec::new()) {
        Ok(services) => services,
        Err(fault) => return findings.fault("Services", fault),
    };
    if services.model.service.is_set() {
        check_model(findings, &services.model, &settings.model.name).await;
    }
    if services.graphchan.service.is_set() {
        match services.graphchan.threads(1).await {
            Ok(_) => findings.ok("Graphchan", "It answers"),
            Err(error) => findings.fault("Graphchan", error.detail),
        }
    }
    for server in &services.mcp_servers {
        let subject = format!("MCP {}", server.prefix);
        match server.tools().await {
            Ok(tools) => findings.ok(
                &subject,
                format!("It answers, and has {} tools", tools.len()),
            ),
            Err(error) => findings.fault(&subject, error.detail),
        }
        server.disconnect().await;
    }
    if services.comfyui.service.is_set() {
        match services.comfyui.workflows().await {
            Ok(saved) => {
                let detail = format!("It answers, and has {} saved workflows", saved.len());
                findings.ok("ComfyUI", detail);
            }
            Err(error) => findings.fault("ComfyUI", error.detail),
        }
    }
}

async fn check_model(findings: &mut Findings, model: &Model, wanted: &str) {
    let names = match model.names().await {
        Ok(names) => names,
        Err(error) => return findings.fault("Model", error.detail),
    };
    let is_wanted = |name: &String| name.trim_end_matches(":latest") == wanted || name == wanted;
    if names.iter().any(is_wanted) {
        findings.ok("Model", format!("It answers, and has {wanted}"));
    } else {
        let detail = format!(
            "It does not list {wanted:?}. Set model.name to one of: {}",
            text::shortened(&names.join(", "), 500)
        );
        findings.warning("Model", detail);
    }
}
