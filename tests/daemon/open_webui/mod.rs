//! `/open-webui`: what Open WebUI asks of a terminal server. `clients` drives its real pages.

mod browsing;
mod changing;
mod dock;
mod long_lists;
mod model;
mod pane;
mod previews;
mod shell;
mod socket;
mod users;

use reqwest::Method;

use crate::support::*;

const UNCONFINED: &str = "commands.sandbox = 'none'";
/// The system's own. A version manager's shim does not work with the test's home folder.
const PYTHON: &str = "/usr/bin/python3";

/// One chat, with the requests that Open WebUI sends for it.
#[derive(Clone)]
struct Chat {
    /// For the routes below `/open-webui`.
    page: Client,
    /// The same key and headers, for all other routes.
    api: Client,
    /// The absolute path of the top folder.
    home: String,
}

impl Chat {
    fn of(booth: &Booth, key: &Client, id: &str) -> Self {
        let api = key.header("X-Session-Id", id);
        let page = api.at(&format!("{}/open-webui", booth.url));
        let folder = page.get("/files/cwd").body();
        let home = folder["home"].as_str().unwrap().to_owned();
        Self { page, api, home }
    }

    /// A daemon, and a chat on a token with `pane`.
    fn start(settings: &str) -> (Booth, Self) {
        let booth = Booth::with(settings);
        let chat = Self::of(&booth, &pane_token(&booth), "chat-1");
        (booth, chat)
    }

    /// A daemon, and a chat whose model needs no approval.
    fn trusted(settings: &str) -> (Booth, Self) {
        let booth = Booth::with(settings);
        let key = booth.token(json!({"name": "webui", "pane": true, "interactive": true}));
        let chat = Self::of(&booth, &key, "chat-1");
        (booth, chat)
    }

    /// As Open WebUI's backend passes a browser's requests on.
    fn by_relay(&self) -> Self {
        let page = self.page.header("User-Agent", "Python/3.11 aiohttp/3.13");
        Self {
            page,
            ..self.clone()
        }
    }

    fn path(&self, name: &str) -> String {
        format!("{}/{name}", self.home)
    }

    fn model_calls(&self, tool: &str, arguments: Value) -> Answer {
        self.page.post(&format!("/tools/{tool}"), arguments)
    }

    fn model_starts(&self, command: &str) -> Value {
        let arguments = json!({"command": command, "background": true});
        self.model_calls("run_shell_command", arguments).body()
    }

    fn get(&self, route: &str, query: &[(&str, &str)]) -> Answer {
        self.page.get(&with_query(route, query))
    }

    fn browse(&self, folder: &str) {
        let path = json!({"path": self.path(folder)});
        self.page.post("/files/cwd", path).body();
    }

    fn list(&self, folder: &str) -> Answer {
        self.get("/files/list", &[("directory", folder)])
    }

    fn read(&self, path: &str) -> Answer {
        self.get("/files/read", &[("path", path)])
    }

    fn delete(&self, path: &str) -> Answer {
        self.page
            .delete(&with_query("/files/delete", &[("path", path)]))
    }

    fn rename(&self, source: &str, destination: &str) -> Answer {
        let paths = json!({"source": source, "destination": destination});
        self.page.post("/files/move", paths)
    }

    fn upload(&self, folder: &str, name: &str, content: &str) -> Answer {
        self.send_form(
            folder,
            format!("{}{content}\r\n--edge--\r\n", form_head(name)),
        )
    }

    fn send_form(&self, folder: &str, form: String) -> Answer {
        let route = with_query("/files/upload", &[("directory", folder)]);
        let request = self.page.request(Method::POST, &route);
        Answer::to(
            request
                .header("Content-Type", "multipart/form-data; boundary=edge")
                .body(form),
        )
    }

    /// Starts a web server for the top folder, and gives its port.
    fn serve_home(&self) -> u64 {
        self.model_starts(&format!("{PYTHON} -m http.server --bind 127.0.0.1 0"));
        self.await_port()
    }

    fn await_port(&self) -> u64 {
        eventually("a port is listed", || {
            self.page.get("/ports").body()["ports"][0]["port"].as_u64()
        })
    }
}

fn pane_token(booth: &Booth) -> Client {
    booth.token(json!({"name": "webui", "pane": true}))
}

fn form_head(name: &str) -> String {
    format!("--edge\r\nContent-Disposition: form-data; name=\"file\"; filename=\"{name}\"\r\n\r\n")
}

fn with_query(route: &str, query: &[(&str, &str)]) -> String {
    let mut encoded = url::form_urlencoded::Serializer::new(String::new());
    format!("{route}?{}", encoded.extend_pairs(query).finish())
}

#[track_caller]
fn undo_chat(booth: &Booth, token: &str) -> Value {
    let scope = json!({"token": token, "session": "chat-1"});
    booth.operator.post("/v1/undo", scope).body()
}

fn count_records(booth: &Booth) -> usize {
    booth.operator.get("/v1/audit").text.lines().count()
}
