//! The outside services that the settings name, with their credentials from the environment.

use std::sync::Arc;

use reqwest::header::HeaderValue;
use secrecy::SecretString;

use super::StartError;
use crate::config::Settings;
use crate::upstream::Services;
use crate::upstream::comfyui::ComfyUi;

/// Nothing is dialled yet. The credentials join `secrets`.
pub(super) fn from_settings(settings: &Settings, secrets: &mut Vec<SecretString>) -> Result<Services, StartError> {
    let comfyui = credential("comfyui.authorization_env", settings.comfyui.authorization_env.as_deref(), "", secrets)?;
    Ok(Services { comfyui: Arc::new(ComfyUi::new(&settings.comfyui, comfyui)) })
}

/// An `Authorization` header from the variable that a setting names. Its value joins the secrets to mask.
fn credential(
    setting: &str,
    variable: Option<&str>,
    scheme: &str,
    secrets: &mut Vec<SecretString>,
) -> Result<Option<HeaderValue>, StartError> {
    let Some(variable) = variable else { return Ok(None) };
    let unusable = |cause: &str| StartError(format!("{setting} names the variable {variable}, which {cause}"));
    let value =
        std::env::var(variable).ok().filter(|value| !value.trim().is_empty()).ok_or_else(|| unusable("is not set"))?;
    let mut header = HeaderValue::try_from(format!("{scheme}{}", value.trim()))
        .map_err(|_| unusable("cannot be sent in a header"))?;
    header.set_sensitive(true);
    secrets.extend(value.split_whitespace().last().map(SecretString::from));
    Ok(Some(header))
}
