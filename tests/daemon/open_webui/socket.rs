//! The browser's end of the person's shell.

use std::net::TcpStream;

use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::{self, Message, WebSocket};

use super::Chat;
use crate::support::*;

pub struct Socket(WebSocket<TcpStream>);

impl Socket {
    /// It has sent no key yet.
    pub fn connect(booth: &Booth, id: &str, headers: &[(&'static str, &str)]) -> Self {
        let address = booth.url.strip_prefix("http://").unwrap();
        let url = format!("ws://{address}/open-webui/api/terminals/{id}");
        let mut request = url.into_client_request().unwrap();
        for (name, value) in headers {
            request.headers_mut().insert(*name, value.parse().unwrap());
        }
        let stream = TcpStream::connect(address).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        Self(tungstenite::client(request, stream).unwrap().0)
    }

    /// As the page of a personal connection does it.
    pub fn attach(booth: &Booth, chat: &Chat, id: &str) -> Self {
        let mut socket = Self::connect(booth, id, &[]);
        socket.sign_in(&chat.api.secret, "chat-1");
        socket
    }

    pub fn sign_in(&mut self, key: &str, chat_id: &str) {
        self.say(json!({"type": "auth", "token": key, "chat_id": chat_id}));
    }

    pub fn say(&mut self, control: Value) {
        self.0.send(Message::text(control.to_string())).unwrap();
    }

    pub fn press(&mut self, keys: &str) {
        self.0.send(Message::binary(keys.to_owned())).unwrap();
    }

    /// Types a line, and gives all that is shown until the line has run.
    pub fn run(&mut self, line: &str) -> String {
        self.press(&format!("{line}; echo fin''ished\r"));
        self.read_until("finished\r\n")
    }

    pub fn read_until(&mut self, wanted: &str) -> String {
        let mut shown = Vec::new();
        while !String::from_utf8_lossy(&shown).contains(wanted) {
            match self.0.read() {
                Ok(Message::Binary(bytes)) => shown.extend(bytes),
                other => panic!("{other:?} after {:?}", String::from_utf8_lossy(&shown)),
            }
        }
        String::from_utf8_lossy(&shown).into_owned()
    }

    /// All that is still shown, and the code that the socket is closed with.
    pub fn rest(&mut self) -> (String, u16) {
        let mut shown = String::new();
        loop {
            match self.0.read().unwrap() {
                Message::Close(frame) => return (shown, frame.unwrap().code.into()),
                other => shown += &String::from_utf8_lossy(&other.into_data()),
            }
        }
    }

    #[track_caller]
    pub fn assert_gets_only(&mut self, close_code: u16) {
        assert_eq!(self.rest(), (String::new(), close_code));
    }
}

/// Gives the shell's id.
#[track_caller]
pub fn open_shell(chat: &Chat) -> String {
    let opened = chat.page.post("/api/terminals", json!({})).body();
    opened["id"].as_str().unwrap().to_owned()
}

/// With no sandbox, a shell needs approval.
#[track_caller]
pub fn open_unconfined_shell(booth: &Booth, chat: &Chat) -> String {
    booth.approve(&chat.page.post("/api/terminals", json!({})).approval_id());
    open_shell(chat)
}
