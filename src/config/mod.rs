//! Typed settings, and the file that they come from.

mod commands;
mod grant;
mod sections;
mod services;
mod values;

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use regex::{Captures, Regex};
use serde::Deserialize;

pub(crate) use commands::*;
pub(crate) use grant::GrantRule;
pub(crate) use sections::*;
pub(crate) use services::*;
pub(crate) use values::*;

/// Settings that cannot be used. The message names the setting and, in a file, its line.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct SettingsError(pub(crate) String);

/// All that the operator can set. [`Settings::default`] is what the daemon runs on with no file.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub(crate) server: ServerSettings,
    pub(crate) workspace: WorkspaceSettings,
    pub(crate) documents: DocumentSettings,
    pub(crate) tools: ToolSettings,
    pub(crate) approvals: ApprovalSettings,
    pub(crate) oauth: OAuthSettings,
    pub(crate) grants: Vec<GrantRule>,
    pub(crate) limits: LimitSettings,
    pub(crate) commands: CommandSettings,
    pub(crate) custom_tools: Vec<CustomToolSettings>,
    pub(crate) desktop: DesktopSettings,
    pub(crate) audit: AuditSettings,
    pub(crate) undo: UndoSettings,
    pub(crate) comfyui: ComfyuiSettings,
    pub(crate) media: MediaSettings,
    pub(crate) model: ModelSettings,
    pub(crate) web: WebSettings,
    pub(crate) memory: MemorySettings,
    pub(crate) graphchan: GraphchanSettings,
    pub(crate) mcp_servers: Vec<McpServerSettings>,
    /// The file that these were read from, which agents must never reach.
    #[serde(skip)]
    pub(crate) file: Option<PathBuf>,
}

impl Settings {
    /// Reads settings from TOML text. Relative paths start at the current folder.
    pub fn from_toml(text: &str) -> Result<Self, SettingsError> {
        let mut settings: Self = toml::from_str(text)
            .map_err(|error| SettingsError(hide_passwords(&error.to_string())))?;
        for path in settings.machine_paths() {
            if let Ok(rest) = path.strip_prefix("~")
                && let Some(home) = std::env::home_dir()
            {
                *path = home.join(rest);
            }
        }
        let public_url = settings.server.public_url.as_ref();
        if settings.oauth.enabled && !public_url.is_some_and(|url| is_secure(&url.0)) {
            return Err(SettingsError(
                "oauth.enabled needs a server.public_url with https://, or on loopback".to_owned(),
            ));
        }
        Ok(settings)
    }

    /// Reads a settings file. Relative paths in it start at the file's folder.
    pub fn load(file: impl AsRef<Path>) -> Result<Self, SettingsError> {
        let file = file.as_ref();
        let in_file =
            |cause: String| SettingsError(format!("{}: {}", file.display(), cause.trim_end()));
        let bytes = std::fs::read(file).map_err(|error| in_file(error.to_string()))?;
        let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
        if malformed {
            return Err(in_file(
                "the file is not UTF-8 text; save it as UTF-8".to_owned(),
            ));
        }
        let mut settings = Self::from_toml(&text).map_err(|error| in_file(error.0))?;
        let file = std::path::absolute(file).map_err(|error| in_file(error.to_string()))?;
        for path in settings.machine_paths() {
            *path = file.parent().unwrap_or(&file).join(&path);
        }
        settings.file = Some(file);
        Ok(settings)
    }

    /// Sets the folder that agents work in.
    pub fn with_workspace(mut self, root: impl Into<PathBuf>) -> Self {
        self.workspace.root = Some(root.into());
        self
    }

    /// Sets the folder for the tokens, the audit log and the undo journal.
    pub fn with_data_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.server.data_dir = Some(folder.into());
        self
    }

    /// Sets the address to listen on. Port 0 takes a free one.
    pub fn with_listen(mut self, address: SocketAddr) -> Self {
        self.server.listen = address;
        self
    }

    /// The settings that are paths of this machine, as against paths inside the workspace.
    fn machine_paths(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let server = &mut self.server;
        [
            &mut self.workspace.root,
            &mut server.data_dir,
            &mut server.tls_cert,
            &mut server.tls_key,
            &mut self.comfyui.workflows_dir,
        ]
        .into_iter()
        .flatten()
        .chain(&mut self.commands.read_paths)
    }

    pub(crate) fn workspace_root(&self) -> &Path {
        self.workspace.root.as_deref().unwrap_or(Path::new("."))
    }

    pub(crate) fn data_dir(&self) -> Result<PathBuf, SettingsError> {
        if let Some(folder) = &self.server.data_dir {
            return Ok(folder.clone());
        }
        let data_home = xdg("XDG_DATA_HOME", ".local/share").ok_or_else(|| {
            SettingsError("there is no home folder to keep data in; pass --data-dir".to_owned())
        })?;
        Ok(data_home.join("toolbooth"))
    }

    /// Where the settings are looked for when no file is named.
    pub(crate) fn default_file() -> Option<PathBuf> {
        Some(Self::config_home()?.join("toolbooth/config.toml"))
    }

    pub(crate) fn config_home() -> Option<PathBuf> {
        xdg("XDG_CONFIG_HOME", ".config")
    }

    /// What belongs to the daemon and is denied to agents, wherever it lies. The default file is
    /// among them although it may not exist, or an agent could write the next start's settings.
    pub(crate) fn private_paths(&self) -> Vec<PathBuf> {
        [
            self.data_dir().ok(),
            self.file.clone(),
            Self::default_file(),
            self.server.tls_key.clone(),
        ]
        .into_iter()
        .flatten()
        .collect()
    }
}

/// An error quotes its line, and ends up in logs. The URL there may be one that does not parse.
fn hide_passwords(message: &str) -> String {
    let login =
        Regex::new(r#"((?:\w+://)?[^\s"':/@]+:)([^\s"']+)@"#).expect("the pattern is valid");
    // A star for each character keeps the error's carets under their place.
    let starred = |found: &Captures<'_>| {
        let stars = "*".repeat(found[2].chars().count());
        format!("{}{stars}@", &found[1])
    };
    login.replace_all(message, starred).into_owned()
}

fn xdg(variable: &str, in_home: &str) -> Option<PathBuf> {
    let named = std::env::var_os(variable)
        .map(PathBuf::from)
        .filter(|path| path.is_absolute());
    named.or_else(|| Some(std::env::home_dir()?.join(in_home)))
}
