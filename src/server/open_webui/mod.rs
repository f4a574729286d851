//! Open WebUI's terminal protocol, under `/open-webui`. It turns each request into a call of the
//! registry.
//!
//! | To learn | Read |
//! |---|---|
//! | How the model's requests are told from the person's | `callers` |
//! | What Open WebUI and its model are told | `description` |
//! | The model's tools | `tools`, `waiting_calls` |
//! | The sidebar | `browse`, `change`, `download`, `long_lists` |
//! | What is remembered of each chat | `sidebars`, `recent` |
//! | The model's commands, and the person's shell | `dock`, `shell` |
//! | An agent's pages | `preview`, `assets` |
//! | How paths are made absolute | `paths` |

mod assets;
mod browse;
mod callers;
mod change;
mod description;
mod dock;
mod download;
mod long_lists;
mod paths;
mod preview;
mod recent;
mod shell;
mod sidebars;
mod tools;
mod waiting_calls;

use axum::Router;
use axum::routing::{any, delete, get, post};

pub(super) use self::download::ZIPS_OF_A_TOKEN;
pub(super) use self::sidebars::Sidebars;
use super::{App, Problem};
use crate::contract::ErrorCode;

pub(super) fn routes() -> Router<App> {
    Router::new()
        .route("/api/config", get(description::config))
        .route("/openapi.json", get(description::tools))
        .route("/system", get(description::system_prompt))
        .route("/tools/{name}", post(tools::call_tool))
        .route("/skills", get(browse::list_skills))
        .route("/skills/read", get(browse::read_skill))
        .route(
            "/files/cwd",
            get(browse::get_folder).post(browse::set_folder),
        )
        .route("/files/list", get(browse::list))
        .route("/files/search", get(browse::search))
        .route("/files/glob", get(browse::glob))
        .route("/files/matches", get(browse::matches))
        .route("/files/compare", post(browse::compare))
        .route("/files/read", get(download::read))
        .route("/files/view", get(download::view))
        .route("/files/archive", post(download::archive))
        .route("/files/upload", post(change::upload))
        .route("/files/mkdir", post(change::make_folder))
        .route("/files/move", post(change::move_entry))
        .route("/files/delete", delete(change::delete_entry))
        .route("/files/serve/{*path}", get(preview::serve_file))
        .route("/ports", get(preview::list_ports))
        .route("/proxy/{port}", any(preview::add_slash))
        .route("/proxy/{port}/", any(preview::serve_port))
        .route("/proxy/{port}/{*path}", any(preview::serve_port))
        .route("/execute", get(dock::list_commands))
        .route("/execute/{id}/status", get(dock::read_command))
        .route("/api/terminals", post(shell::open))
        .route(
            "/api/terminals/{id}",
            get(shell::connect).delete(shell::close),
        )
        .route("/notebooks", post(no_kernels))
}

async fn no_kernels() -> Problem {
    let detail =
        "toolbooth runs no notebook kernels. Run the notebook from the shell, or ask the model.";
    ErrorCode::NotFound.with(detail).into()
}
