//! What `toolbooth doctor` checks. It changes nothing, and works beside a running daemon.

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
    let source = settings
        .file
        .as_ref()
        .map(|file| file.display().to_string());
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
    if let Some(proxy) = &settings.web.proxy {
        check_proxy(&mut findings, proxy).await;
    }
    findings.0
}

async fn check_daemon(findings: &mut Findings, settings: &mut Settings, folder: &Path) {
    crate::upstream::install_crypto();
    if let Some(daemon) = DataDir::running(folder) {
        let running = format!("Running at {} as process {}", daemon.url, daemon.pid);
        match ask_health(&daemon).await {
            Ok(()) => findings.add("Daemon", Verdict::Ok, running),
            Err(fault) => findings.add("Daemon", Verdict::Fault, format!("{running}. {fault}")),
        }
        settings
            .workspace
            .root
            .get_or_insert(daemon.workspace.into());
    } else {
        let bound = Listener::bind(&settings.server).await;
        findings.judge(
            "Daemon",
            bound.map(|_| format!("Not running; {} is free", settings.server.listen)),
        );
    }
    if settings.server.tls_cert.is_none() && !settings.server.listen.ip().is_loopback() {
        let advice = "It listens beyond loopback without TLS. Set server.tls_cert and server.tls_key, or use a reverse proxy.";
        findings.add("Daemon", Verdict::Warning, advice);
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

async fn check_data(findings: &mut Findings, folder: &Path) {
    use std::os::unix::fs::PermissionsExt;
    let (place, shown) = (folder.to_owned(), folder.display());
    match blocking(move || system::disk(&place)).await {
        Ok(disk) if disk.free < LOW_DISK => {
            let advice = "Calls are refused when the disk is full, so free some space.";
            findings.add(
                "Data",
                Verdict::Warning,
                format!("{shown} has only {} free. {advice}", size(disk.free)),
            );
        }
        Ok(disk) => findings.add(
            "Data",
            Verdict::Ok,
            format!(
                "{shown} takes {}, with {} free",
                size(disk.used),
                size(disk.free)
            ),
        ),
        Err(error) => findings.add(
            "Data",
            Verdict::Fault,
            format!("{shown}: {error}. Correct its permissions, or pass --data-dir."),
        ),
    }
    for file in BuiltIn::ALL.map(|built_in| folder.join(built_in.file())) {
        if file
            .metadata()
            .is_ok_and(|found| found.permissions().mode() & 0o077 != 0)
        {
            findings.add(
                "Data",
                Verdict::Fault,
                format!("Others can read a token. Run: chmod 600 {}", file.display()),
            );
        }
    }
    let describe = |things: &str,
                    Holdings {
                        count,
                        oldest,
                        bytes,
                    }| match oldest {
        Some(oldest) => format!("{count} {things} in {}, back to {oldest}", size(bytes)),
        None => format!("No {things} yet"),
    };
    findings.judge(
        "Audit log",
        Holdings::of_log(folder)
            .await
            .map(|held| describe("records", held)),
    );
    findings.judge(
        "Undo",
        Holdings::of_journal(folder)
            .await
            .map(|held| describe("changes", held)),
    );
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
    let switched_off = (!settings.undo.commands).then(|| "undo.commands is false".to_owned());
    SandboxReport {
        tier: tier
            .map(|tier| tier.name().to_owned())
            .map_err(String::clone),
        weakness,
        gaps: sandbox.gaps(),
        not_undoable: sandbox.gate.clone().err().or(switched_off),
    }
}

/// A running daemon may have another `PATH`, other limits or older settings, so its own word counts.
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
        let sandbox = CommandSandbox::choose(&settings, Arc::new(root), folder.path());
        Ok(report_on(
            &sandbox.map_err(|error| error.to_string())?,
            &settings,
        ))
    })
    .await
}

async fn check_sandbox(findings: &mut Findings, settings: &Settings, root: Root) {
    let report = sandbox_report(settings, root).await;
    let (tier, report) = match report.and_then(|report| Ok((report.tier.clone()?, report))) {
        Ok(working) => working,
        Err(why) => {
            return findings.add(
                "Sandbox",
                Verdict::Fault,
                format!("Commands are refused. {why}"),
            );
        }
    };
    let gaps: String = report.gaps.iter().map(|gap| format!("\n- {gap}")).collect();
    match report.weakness {
        Some(weakness) => findings.add(
            "Sandbox",
            Verdict::Warning,
            format!("{tier}, {weakness}{gaps}"),
        ),
        None => findings.add("Sandbox", Verdict::Ok, tier + &gaps),
    }
    match report.not_undoable {
        Some(why) => findings.add(
            "Write gate",
            Verdict::Warning,
            format!("Commands cannot be undone: {why}."),
        ),
        None => findings.add("Write gate", Verdict::Ok, "Commands can be undone."),
    }
}

fn check_programs<'a>(findings: &mut Findings, settings: &'a Settings, workspace: &Path) {
    let desktop = &settings.desktop;
    let capturing = |source: Source, named: &'a Option<HostCommand>| {
        named
            .as_ref()
            .map_or(source.usual_programs(), |command| vec![command.parts().0])
    };
    let named = [
        (
            "approvals.notify_command",
            settings
                .approvals
                .notify_command
                .as_ref()
                .map(|command| vec![command.parts().0]),
        ),
        ("desktop.open", desktop.open.then(|| vec!["xdg-open"])),
        (
            "desktop.screen",
            desktop
                .screen
                .then(|| capturing(Source::Screen, &desktop.screen_command)),
        ),
        (
            "desktop.camera",
            desktop
                .camera
                .then(|| capturing(Source::Camera, &desktop.camera_command)),
        ),
    ];
    for (setting, programs) in named
        .into_iter()
        .filter_map(|(setting, programs)| Some((setting, programs?)))
    {
        let found = programs
            .iter()
            .find_map(|program| host::find_in(host::trusted_path(workspace), program));
        let missing = format!(
            "{} is not on PATH. Install it, or change the setting.",
            programs.join(" or ")
        );
        findings.judge(
            setting,
            found.map(|path| path.display().to_string()).ok_or(missing),
        );
    }
}

/// The login is not tried, since that would take a request to some host.
async fn check_proxy(findings: &mut Findings, proxy: &ProxyUrl) {
    match dial_proxy(proxy).await {
        Ok(_) => findings.add(
            "web.proxy",
            Verdict::Ok,
            "It takes connections. Its login was not tried",
        ),
        Err(error) => findings.add(
            "web.proxy",
            Verdict::Fault,
            format!("It could not be reached ({error}). Check its address and port."),
        ),
    }
}

async fn check_services(findings: &mut Findings, settings: &Settings) {
    let services = match services::from_settings(
        settings,
        &settings.workspace_root().canonicalize().unwrap_or_default(),
        &mut Vec::new(),
    ) {
        Ok(services) => services,
        Err(fault) => return findings.add("Services", Verdict::Fault, fault),
    };
    if services.model.service.is_set() {
        let wanted = &settings.model.name;
        match services.model.names().await {
            Ok(names)
                if names
                    .iter()
                    .any(|name| name.trim_end_matches(":latest") == wanted || name == wanted) =>
            {
                findings.add(
                    "Model",
                    Verdict::Ok,
                    format!("It answers, and has {wanted}"),
                )
            }
            Ok(names) => findings.add(
                "Model",
                Verdict::Warning,
                format!(
                    "It does not list {wanted:?}. Set model.name to one of: {}",
                    text::shortened(&names.join(", "), 500)
                ),
            ),
            Err(fault) => findings.add("Model", Verdict::Fault, fault.detail),
        }
    }
    if services.graphchan.service.is_set() {
        findings.judge(
            "Graphchan",
            services
                .graphchan
                .threads(1)
                .await
                .map(|_| "It answers".to_owned())
                .map_err(|error| error.detail),
        );
    }
    for server in &services.mcp_servers {
        let tools = server.tools().await.map_err(|error| error.detail);
        findings.judge(
            &format!("MCP {}", server.prefix),
            tools.map(|tools| format!("It answers, and has {} tools", tools.len())),
        );
        server.disconnect().await;
    }
    if services.comfyui.service.is_set() {
        let saved = services
            .comfyui
            .workflows()
            .await
            .map_err(|error| error.detail);
        findings.judge(
            "ComfyUI",
            saved.map(|saved| format!("It answers, and has {} saved workflows", saved.len())),
        );
    }
}
