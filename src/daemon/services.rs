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
    let comfyui_authorization = credential(
        "comfyui.authorization_env",
        settings.comfyui.authorization_env.as_deref(),
        "",
        secrets,
    )?;
    let comfyui_key = match &settings.comfyui.api_key_env {
        Some(variable) => Some(secret_in("comfyui.api_key_env", variable, secrets)?.into()),
        None => None,
    };
    let model_authorization = credential(
        "model.api_key_env",
        settings.model.api_key_env.as_deref(),
        "Bearer ",
        secrets,
    )?;
    let mcp_servers = mcp_servers(settings, workspace, secrets)?;
    if let Some(proxy) = &settings.web.proxy {
        secrets.extend(proxy.url().password().map(SecretString::from));
        let header = proxy.authorization().unwrap_or_default();
        secrets.extend(header.split_whitespace().last().map(SecretString::from));
    }
    Ok(Services {
        web: Arc::new(Web::new(&settings.web)),
        mcp_servers,
        graphchan: Arc::new(Graphchan::new(&settings.graphchan)),
        comfyui: Arc::new(ComfyUi::new(
            &settings.comfyui,
            comfyui_authorization,
            comfyui_key,
        )),
        model: Arc::new(Model::new(&settings.model, model_authorization)),
    })
}

fn mcp_servers(
    settings: &Settings,
    workspace: &Path,
    secrets: &mut Vec<SecretString>,
) -> Result<Vec<Arc<McpServer>>, StartError> {
    let mut servers = Vec::<Arc<McpServer>>::new();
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
        let clashing = servers
            .iter()
            .find(|other| prefixes_clash(&other.prefix, &server.prefix));
        if let Some(other) = clashing {
            return Err(refuse(format!(
                "its tools could not be told from those of {}. Rename one",
                other.prefix
            )));
        }
        secrets.extend(server.keys().map(SecretString::from));
        servers.push(Arc::new(server));
    }
    Ok(servers)
}

/// Whether a tool's name could belong to either server, as with `git` and `git_hub`.
fn prefixes_clash(one: &str, other: &str) -> bool {
    let one = format!("{one}_");
    let other = format!("{other}_");
    one.starts_with(&other) || other.starts_with(&one)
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
    let Some(last_word) = value.split_whitespace().last() else {
        return Err(unusable(setting, variable, "is not set"));
    };
    secrets.push(last_word.into());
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
