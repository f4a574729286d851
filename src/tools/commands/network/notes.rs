//! What a model and its command are told of a connection that was not made.

use std::mem::discriminant;

use super::connection::{MAX_CONNECTIONS, MAX_HEAD_BYTES, MAX_HEADERS};
use super::exchange::BAD_GATEWAY;
use super::traffic::{Fault, MAX_HOSTS, Obstacle, Traffic};
use crate::contract::{denied_host_note, text};
use crate::upstream::web::private_host_note;

impl Fault {
    pub(super) fn status(self) -> &'static str {
        match self {
            Self::TooManyConnections | Self::TooManyHosts => "429 Too Many Requests",
            Self::HeadTooLarge => "431 Request Header Fields Too Large",
            Self::Malformed => "400 Bad Request",
            Self::NoCredential => {
                "407 Proxy Authentication Required\r\nProxy-Authenticate: Basic realm=\"toolbooth\""
            }
        }
    }

    pub(super) fn explained(self) -> String {
        match self {
            Self::TooManyConnections => format!(
                "A token may have {MAX_CONNECTIONS} connections through the proxy at once. Make \
                 fewer in parallel."
            ),
            Self::TooManyHosts => format!("A command may try {MAX_HOSTS} hosts. Split the work."),
            Self::HeadTooLarge => format!(
                "The proxy takes a request with at most {} KB of headers, and {MAX_HEADERS} of \
                 them.",
                MAX_HEAD_BYTES / 1024
            ),
            Self::Malformed => {
                "The proxy got a request that it does not take. It takes CONNECT host:port, and \
                 plain requests for http:// URLs."
                    .to_owned()
            }
            Self::NoCredential => {
                "The proxy serves only its own command, with the user and password in that \
                 command's HTTPS_PROXY."
                    .to_owned()
            }
        }
    }
}

impl Obstacle {
    pub(super) fn status(&self) -> &'static str {
        match self {
            Self::Unreachable(_) | Self::Proxy(_) => BAD_GATEWAY,
            Self::Unrecorded => "503 Service Unavailable",
            _ => "403 Forbidden",
        }
    }

    pub(super) fn explained(&self, host: &str) -> String {
        match self {
            Self::Pending(approval) => format!(
                "{host} needs the operator's approval ({}). Give the user this link to decide: \
                 {} . resume_call with that approval_id waits for the decision. If the command \
                 has failed, then send exactly the same command again.",
                approval.id(),
                approval.url()
            ),
            Self::ApprovedLate { .. } => format!(
                "The operator has allowed {host} since it was asked for. If the command has \
                 failed, send exactly the same command again."
            ),
            Self::Lapsed { .. } => format!(
                "The request for {host} has lapsed. If the command has failed, run it again to \
                 ask anew."
            ),
            Self::Denied { reason, .. } => {
                let reason = reason.as_deref().map(|reason| text::shortened(reason, 300));
                denied_host_note(host, reason.as_deref())
            }
            Self::NotAsked => format!(
                "{host} was not asked for, since too many of this token's requests wait for the \
                 operator. Try again when those are decided."
            ),
            Self::Withdrawn => format!(
                "The grant for {host} ended, so its connections were cut. Run the command again \
                 to ask for it."
            ),
            Self::Private => private_host_note(host),
            Self::Unrecorded => format!(
                "{host} was not contacted, since the audit log cannot be written. Tell the \
                 operator."
            ),
            Self::Unreachable(cause) => {
                format!("{host} is allowed, but could not be reached: {cause}.")
            }
            Self::Proxy(cause) => format!("{host} is allowed, but {cause}. Tell the operator."),
        }
    }
}

impl Traffic {
    /// One note for each kind of trouble, however many hosts have it.
    pub(crate) fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        let mut obstacles = self.obstacles();
        while let Some((host, first)) = obstacles.first().cloned() {
            let before = obstacles.len();
            obstacles.retain(|(_, other)| discriminant(other) != discriminant(&first));
            notes.push(first.explained(&host));
            let others = before - obstacles.len() - 1;
            if others > 0 {
                notes.push(format!("The same goes for {others} more."));
            }
        }
        notes.extend(self.faults().into_iter().map(Fault::explained));
        if let Some(port) = self.closed_port() {
            notes.push(format!(
                "Nothing listened on port {port} of localhost, so the proxy reset that connection."
            ));
        }
        notes
    }
}
