//! The tables of the settings file, with their defaults. `config/toolbooth.toml` explains each key.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::num::NonZeroU32;
use std::path::PathBuf;

use serde::Deserialize;

use super::values::{HttpUrl, positive};
use super::{HostCommand, NotifyService};
use crate::contract::{Approval, Mode, Permission};

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ServerSettings {
    pub listen: SocketAddr,
    pub allowed_origins: Vec<HttpUrl>,
    pub allowed_hosts: Vec<String>,
    pub hold_secs: u32,
    pub max_sidebar_rows: NonZeroU32,
    pub data_dir: Option<PathBuf>,
    pub public_url: Option<HttpUrl>,
    pub tls_cert: Option<PathBuf>,
    pub tls_key: Option<PathBuf>,
}

impl Default for ServerSettings {
    fn default() -> Self {
        Self {
            listen: (Ipv4Addr::LOCALHOST, 7420).into(),
            allowed_origins: Vec::new(),
            allowed_hosts: Vec::new(),
            hold_secs: 50,
            max_sidebar_rows: positive(1000),
            data_dir: None,
            public_url: None,
            tls_cert: None,
            tls_key: None,
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct WorkspaceSettings {
    pub root: Option<PathBuf>,
    pub writable: Vec<PathBuf>,
    pub deny: Vec<String>,
    pub max_file_size_mb: NonZeroU32,
    pub max_upload_mb: NonZeroU32,
}

impl Default for WorkspaceSettings {
    fn default() -> Self {
        Self {
            root: None,
            writable: vec![".".into()],
            deny: Vec::new(),
            max_file_size_mb: positive(10),
            max_upload_mb: positive(4096),
        }
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct DocumentSettings {
    pub max_memory_mb: NonZeroU32,
    pub timeout_secs: NonZeroU32,
    pub max_text_mb: NonZeroU32,
}

impl Default for DocumentSettings {
    fn default() -> Self {
        Self {
            max_memory_mb: positive(1024),
            timeout_secs: positive(45),
            max_text_mb: positive(256),
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ToolSettings {
    pub disabled: Vec<String>,
    pub permissions: Vec<Permission>,
    pub approval: BTreeMap<String, Approval>,
}

impl Default for ToolSettings {
    fn default() -> Self {
        Self {
            disabled: Vec::new(),
            permissions: Permission::ALL.to_vec(),
            approval: BTreeMap::new(),
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ApprovalSettings {
    pub mode: Mode,
    pub max_pending: NonZeroU32,
    pub expire_secs: NonZeroU32,
    pub notify_url: Option<HttpUrl>,
    pub notify_service: NotifyService,
    pub notify_command: Option<HostCommand>,
}

impl Default for ApprovalSettings {
    fn default() -> Self {
        Self {
            mode: Mode::Ask,
            max_pending: positive(100),
            expire_secs: positive(3600),
            notify_url: None,
            notify_service: NotifyService::Json,
            notify_command: None,
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct OAuthSettings {
    pub enabled: bool,
    pub access_token_secs: NonZeroU32,
}

impl Default for OAuthSettings {
    fn default() -> Self {
        Self {
            enabled: false,
            access_token_secs: positive(3600),
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct LimitSettings {
    pub max_output_kb: NonZeroU32,
    pub calls_per_minute: NonZeroU32,
    pub repeat_limit: NonZeroU32,
    pub max_concurrent_calls: NonZeroU32,
}

impl Default for LimitSettings {
    fn default() -> Self {
        Self {
            max_output_kb: positive(64),
            calls_per_minute: positive(6000),
            repeat_limit: positive(20),
            max_concurrent_calls: positive(64),
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct UndoSettings {
    pub retention_days: NonZeroU32,
    pub max_size_mb: NonZeroU32,
    pub max_change_mb: NonZeroU32,
    pub protect_hours: u32,
    pub commands: bool,
    pub skip: Vec<String>,
}

impl Default for UndoSettings {
    fn default() -> Self {
        Self {
            retention_days: positive(30),
            max_size_mb: positive(1024),
            max_change_mb: positive(100),
            protect_hours: 24,
            commands: true,
            skip: [
                "node_modules",
                "__pycache__",
                ".mypy_cache",
                ".pytest_cache",
                ".ruff_cache",
                ".tox",
                ".nox",
                ".next",
                ".nuxt",
                ".svelte-kit",
                ".parcel-cache",
                ".turbo",
            ]
            .map(str::to_owned)
            .to_vec(),
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct MediaSettings {
    pub link_ttl_secs: NonZeroU32,
    pub max_file_mb: NonZeroU32,
    pub max_size_mb: NonZeroU32,
}

impl Default for MediaSettings {
    fn default() -> Self {
        Self {
            link_ttl_secs: positive(30 * 86_400),
            max_file_mb: positive(512),
            max_size_mb: positive(4096),
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct AuditSettings {
    pub retention_days: NonZeroU32,
    pub max_size_mb: NonZeroU32,
}

impl Default for AuditSettings {
    fn default() -> Self {
        Self {
            retention_days: positive(90),
            max_size_mb: positive(4096),
        }
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct MemorySettings {
    pub max_notes: NonZeroU32,
    pub max_note_kb: NonZeroU32,
}

impl Default for MemorySettings {
    fn default() -> Self {
        Self {
            max_notes: positive(20_000),
            max_note_kb: positive(48),
        }
    }
}
