//! The outside services that the settings name, with their credentials from the environment.

use std::path::Path;
use std::sync::Arc;

use reqwest::header::HeaderValue;
use secrecy::SecretString;

use super::StartError;
use crate::config::Settings;
use crate::upstream::Services;
use crate::upstream::comfyui::ComfyUi;
use crate::upstream::graphchan::Graphchan;
use crate::upstream::mcp::McpServer;
use crate::upstream::model::Model;
use crate::upstream::web::Web;

/// Nothing is dialled yet. The credentials join `secrets`.
pub(super) fn from_settings(
    settings: &Settings,
    workspace: &Path,
    secrets: &mut Vec<SecretString>,
) -> Result<Services, StartError> {
    let comfyui = credential(
        "comfyui.authorization_env",
        settings.comfyui.authorization_env.as_deref(),
        "",
        secrets,
    )?;
    let comfyui_key = settings.comfyui.api_key_env.as_deref();
    let comfyui_key = comfyui_key.map(|name| secret_in("comfyui.api_key_env", name, secrets));
    let comfyui_key = comfyui_key.transpose()?.map(SecretString::from);
    let model = credential(
        "model.api_key_env",
        settings.model.api_key_env.as_deref(),
        "Bearer ",
        secrets,
    )?;
    let mut mcp_servers = Vec::<Arc<McpServer>>::new();
    for server in &settings.mcp_servers {
        let refuse =
            |cause: String| StartError(format!("[[mcp_servers]] {}: {cause}", server.name));
        let authorization = credential(
            "mcp_servers.authorization_env",
            server.authorization_env.as_deref(),
            "",
            secrets,
        )?;
        let server = McpServer::new(server, authorization, workspace).map_err(refuse)?;
        // Otherwise a tool's name would not tell its server.
        let starts = |one: &str, other: &str| format!("{one}_").starts_with(&format!("{other}_"));
        if let Some(other) = mcp_servers.iter().find(|other| {
            starts(&other.prefix, &server.prefix) || starts(&server.prefix, &other.prefix)
        }) {
            return Err(refuse(format!(
                "its tools could not be told from those of {}. Rename one",
                other.prefix
            )));
        }
        secrets.extend(server.keys().map(SecretString::from));
        mcp_servers.push(Arc::new(server));
    }
    if let Some(proxy) = &settings.web.proxy {
        secrets.extend(proxy.url().password().map(SecretString::from));
        let header = proxy.authorization().unwrap_or_default();
        secrets.extend(header.split_whitespace().last().map(SecretString::from));
    }
    Ok(Services {
        web: Arc::new(Web::new(&settings.web)),
        mcp_servers,
        graphchan: Arc::new(Graphchan::new(&settings.graphchan)),
        comfyui: Arc::new(ComfyUi::new(&settings.comfyui, comfyui, comfyui_key)),
        model: Arc::new(Model::new(&settings.model, model)),
    })
}

fn unusable(setting: &str, variable: &str, cause: &str) -> StartError {
    StartError(format!(
        "{setting} names the variable {variable}, which {cause}"
    ))
}

/// The value of the variable that a setting names. It joins the secrets to mask.
fn secret_in(
    setting: &str,
    variable: &str,
    secrets: &mut Vec<SecretString>,
) -> Result<String, StartError> {
    let value = std::env::var(variable).unwrap_or_default();
    let last_word = value.split_whitespace().last();
    secrets.push(
        last_word
            .ok_or_else(|| unusable(setting, variable, "is not set"))?
            .into(),
    );
    Ok(value.trim().to_owned())
}

/// An `Authorization` header from the variable that a setting names.
fn credential(
    setting: &str,
    variable: Option<&str>,
    scheme: &str,
    secrets: &mut Vec<SecretString>,
) -> Result<Option<HeaderValue>, StartError> {
    let Some(variable) = variable else {
        return Ok(None);
    };
    let value = secret_in(setting, variable, secrets)?;
    let mut header = HeaderValue::try_from(format!("{scheme}{value}"))
        .map_err(|_| unusable(setting, variable, "cannot be sent in a header"))?;
    header.set_sensitive(true);
    Ok(Some(header))
}
