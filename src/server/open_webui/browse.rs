//! The sidebar's folder, its lists and searches, and the skills.

use axum::Json;
use axum::http::HeaderMap;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::callers::{Page, is_from_browser};
use super::long_lists;
use super::paths::{home, working_folder};
use crate::contract::ToolForm;
use crate::sandbox::files::{LastLink, View};
use crate::server::extract::{JsonBody, Query};
use crate::server::problem::Result;
use crate::tools::SKILL_FOLDERS;

#[derive(Deserialize)]
pub(super) struct OnePath {
    pub path: String,
}

#[derive(Deserialize)]
pub(super) struct Directory {
    #[serde(default = "here")]
    pub directory: String,
}

fn here() -> String {
    ".".to_owned()
}

pub(super) async fn get_folder(page: Page) -> Json<Value> {
    let context = &page.caller.context;
    let home = home(&page.app, context);
    let label = match home.file_name() {
        Some(name) if !context.token.is_of_user() => name.to_string_lossy(),
        _ => "Home".into(),
    };
    Json(json!({
        "cwd": working_folder(&page.app, context).to_string_lossy(),
        "home": home.to_string_lossy(),
        "root": {"path": home.to_string_lossy(), "label": label},
    }))
}

/// No call is recorded: the page sends this request after each listing, which is on record.
pub(super) async fn set_folder(
    page: Page,
    JsonBody(asked): JsonBody<OnePath>,
) -> Result<Json<Value>> {
    page.check_scope("list_files")?;
    let resolve = move |view: View| view.resolve(&asked.path, LastLink::Follow)?.folder();
    let folder = page.with_view(resolve).await?.real().to_owned();
    let absolute = page.app.root.absolute(&folder);
    *page.app.sidebars.of(&page.caller.context).folder.lock() = Some(folder);
    Ok(Json(json!({"cwd": absolute.to_string_lossy()})))
}

pub(super) async fn list(
    page: Page,
    Query(asked): Query<Directory>,
    headers: HeaderMap,
) -> Result<Json<Value>> {
    let arguments = json!({"path": asked.directory});
    let mut listing = page
        .call("list_files", ToolForm::ListFolder, arguments)
        .await?;
    if is_from_browser(&headers)
        && let Some(entries) = listing["entries"].as_array_mut()
    {
        long_lists::shorten(entries, page.app.sidebars.max_rows);
    }
    Ok(Json(listing))
}

#[derive(Serialize, Deserialize)]
#[serde(default)]
pub(super) struct NameQuery {
    path: String,
    query: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pattern: Option<String>,
    r#type: String,
    #[serde(alias = "max_results")]
    limit: u32,
    show_hidden: bool,
}

impl Default for NameQuery {
    fn default() -> Self {
        Self {
            path: here(),
            query: String::new(),
            pattern: None,
            r#type: "any".to_owned(),
            limit: 50,
            show_hidden: false,
        }
    }
}

pub(super) async fn search(page: Page, Query(query): Query<NameQuery>) -> Result<Json<Value>> {
    page.call("search_files", ToolForm::FindNames, json!(query))
        .await
        .map(Json)
}

pub(super) async fn glob(page: Page, Query(query): Query<NameQuery>) -> Result<Json<Value>> {
    let arguments = json!(NameQuery {
        show_hidden: true,
        ..query
    });
    let mut found = page
        .call("search_files", ToolForm::FindNames, arguments)
        .await?;
    for entry in found["results"].as_array_mut().into_iter().flatten() {
        entry["path"] = entry["relative_path"].clone();
    }
    let reply = json!({"path": found["path"], "matches": found["results"]});
    Ok(Json(reply))
}

#[derive(Serialize, Deserialize)]
pub(super) struct MatchQuery {
    query: String,
    #[serde(default = "here")]
    path: String,
    #[serde(default)]
    show_hidden: bool,
    #[serde(default)]
    offset: u32,
}

pub(super) async fn matches(page: Page, Query(query): Query<MatchQuery>) -> Result<Json<Value>> {
    page.call("search", ToolForm::FindMatches, json!(query))
        .await
        .map(Json)
}

pub(super) async fn compare(page: Page, JsonBody(files): JsonBody<Value>) -> Result<Json<Value>> {
    page.call("read_file", ToolForm::Compare, files)
        .await
        .map(Json)
}

pub(super) async fn list_skills(page: Page) -> Result<Json<Value>> {
    // Open WebUI asks on every turn. Where there is nothing to read, that leaves no record.
    if page.lacks_all(&SKILL_FOLDERS).await? {
        return Ok(Json(json!([])));
    }
    page.call("read_file", ToolForm::Skills, json!({}))
        .await
        .map(Json)
}

#[derive(Serialize, Deserialize)]
pub(super) struct SkillQuery {
    name: String,
}

pub(super) async fn read_skill(page: Page, Query(query): Query<SkillQuery>) -> Result<Json<Value>> {
    page.call("read_file", ToolForm::Skills, json!(query))
        .await
        .map(Json)
}
