//! Failures that come from having no network, or no unix sockets.

use super::{Circumstances, Text};
use crate::sandbox::commands::{Tier, UNIX_SOCKETS_ABI};
use crate::sandbox::tcp_table;

const NO_NETWORK: &[&str] = &[
    "could not resolve host",
    "could not resolve hostname",
    "could not resolve proxy",
    "couldn't resolve host",
    "unable to resolve host",
    "name resolution",
    "name or service not known",
    "network is unreachable",
    "dns error",
    "dial tcp: lookup",
    "unknownhostexception",
    "eai_again",
    "enotfound",
    "enetunreach",
];
const NO_ANSWER: &[&str] = &[
    "connection refused",
    "econnrefused",
    "failed to connect",
    "couldn't connect",
    "could not connect",
];

const FORBIDDEN: &[&str] = &["operation not permitted", "eperm"];
const REFUSED: &[&str] = &["permission denied", "eacces"];
const SOCKETS: &[&str] = &[
    "socket",
    "listen",
    "connect",
    "connection",
    "urlopen",
    "dial",
];
const UNIX_SOCKETS: &[&str] = &[
    "af_unix",
    "forkserver",
    "multiprocessing",
    ".pipe",
    ".sock",
    "unix",
];

const OFFLINE: &str =
    "The command had no network. If it needs one, call again with network \"full\".";

impl Circumstances<'_> {
    pub(super) fn network_cause(&self, errors: &Text<'_>) -> Option<&'static str> {
        let is_offline = !self.invocation.spec.network;
        if let Ok(Tier::Landlock(abi)) = self.sandbox.tier {
            let command = Text::new(&self.invocation.line.text);
            let is_unix = errors.says(UNIX_SOCKETS) || command.says(&["af_unix"]);
            let is_forbidden = errors.says(FORBIDDEN) && errors.says(SOCKETS);
            if abi < UNIX_SOCKETS_ABI && is_unix && is_forbidden {
                return Some(
                    "This kernel's Landlock cannot confine unix sockets, so commands get none. \
                     They work under bubblewrap (commands.sandbox), or from Landlock ABI 9.",
                );
            }
            if abi >= UNIX_SOCKETS_ABI
                && is_unix
                && errors.says(REFUSED)
                && errors.says(&["connect"])
            {
                return Some(
                    "Under Landlock, commands reach unix sockets only in $TMPDIR and $HOME (commands.sandbox).",
                );
            }
            if is_offline && (is_forbidden || errors.says(NO_ANSWER)) {
                return Some(OFFLINE);
            }
        }
        if !is_offline {
            return None;
        }
        if errors.says(NO_NETWORK) {
            return Some(OFFLINE);
        }
        if !errors.says(NO_ANSWER) {
            return None;
        }
        // An offline command has a loopback, so its own server may simply not be up.
        self.names_open_port(errors).then_some(OFFLINE)
    }

    fn names_open_port(&self, errors: &Text<'_>) -> bool {
        let open = tcp_table::listening_ports();
        let texts = [errors.original, &self.invocation.line.text];
        let words = texts
            .iter()
            .flat_map(|text| text.split(|character: char| !character.is_alphanumeric()));
        words.flat_map(str::parse).any(|port| open.contains(&port))
    }
}
