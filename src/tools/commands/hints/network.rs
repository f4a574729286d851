//! Failures that come from having no network, or no unix sockets.

use std::net::Ipv4Addr;

use super::HintContext;
use super::printed::Printed;
use crate::contract::NetworkAccess;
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

const LOCAL: &[&str] = &[
    "localhost",
    "127.0.0.1",
    "0.0.0.0",
    "::1",
    "bind",
    "listen",
    "server_bind",
    "socketserver",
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

const OFFLINE_NOTE: &str =
    "The command had no network. If it needs one, call again with network \"hosts\".";
const IGNORED_PROXY_NOTE: &str = "With network \"hosts\" the only way out is the proxy in \
    HTTPS_PROXY, and this program did not use it. Give it that proxy, or call again with network \
    \"full\".";
const MACHINES_PORT_NOTE: &str = "That port is open on the machine, whose own services the \
    command cannot reach. Call again with network \"full\", or with \"hosts\" if the operator \
    lists it in web.allow_private_hosts.";
const NO_LOOPBACK_NOTE: &str = "Under Landlock, commands have no loopback of their own. To serve \
    or reach a local port, call again with network \"full\", or ask the operator for the \
    bubblewrap sandbox.";
const TOKENS_PORT_NOTE: &str = "A job of this token listens on that port, but on the token's own \
    loopback, which network \"full\" does not reach. Call again with no network, or with \
    \"hosts\".";
const NO_UNIX_SOCKETS_NOTE: &str = "This kernel's Landlock cannot confine unix sockets, so \
    commands get none. They work under bubblewrap (commands.sandbox), or from Landlock ABI 9.";
const NO_LISTENING_NOTE: &str = "Under Landlock, a command with network \"hosts\" cannot listen \
    on any socket. Run this part with no network.";
const UNIX_SOCKET_OUTSIDE_NOTE: &str =
    "Under Landlock, commands reach unix sockets only in $TMPDIR and $HOME (commands.sandbox).";

impl HintContext<'_> {
    pub(super) fn network_cause(&self, errors: &Printed<'_>) -> Option<&'static str> {
        if let Some(cause) = self.unix_socket_cause(errors) {
            return Some(cause);
        }
        let no_way_out = match self.invocation.spec.network {
            NetworkAccess::None => OFFLINE_NOTE,
            NetworkAccess::Hosts => IGNORED_PROXY_NOTE,
            NetworkAccess::Full => return self.missed_job(errors).then_some(TOKENS_PORT_NOTE),
        };
        if errors.says(NO_NETWORK) {
            return Some(no_way_out);
        }
        // Landlock and its filter refuse what a private loopback would merely not answer.
        let is_held_to_proxy = self.invocation.spec.network == NetworkAccess::Hosts;
        let is_refused = errors.says(FORBIDDEN) || (is_held_to_proxy && errors.says(REFUSED));
        let command = Printed::new(&self.invocation.line.text);
        let is_of_socket = errors.says(SOCKETS) || command.says(&["socket"]);
        let is_stopped = self.is_landlock() && is_refused && is_of_socket;
        if !is_stopped && !errors.says(NO_ANSWER) {
            return None;
        }
        let is_local = self.names_localhost(errors);
        // Unless `localhost` bypasses the proxy, only a program that ignores it gets no answer.
        let machines_port = if is_held_to_proxy && !self.bypasses_loopback {
            IGNORED_PROXY_NOTE
        } else {
            MACHINES_PORT_NOTE
        };
        if is_local && self.names_open_port(errors) {
            return Some(machines_port);
        }
        if self.is_landlock() {
            return Some(if is_local {
                NO_LOOPBACK_NOTE
            } else {
                no_way_out
            });
        }
        // curl says no more than this of an address that it has no route to.
        if !is_local && names_address(errors) {
            return Some(no_way_out);
        }
        // The command has a loopback, so its own server may simply not be up.
        self.names_open_port(errors).then_some(machines_port)
    }

    fn unix_socket_cause(&self, errors: &Printed<'_>) -> Option<&'static str> {
        let Ok(Tier::Landlock(abi)) = self.sandbox.tier else {
            return None;
        };
        let command = Printed::new(&self.invocation.line.text);
        if !errors.says(UNIX_SOCKETS) && !command.says(&["af_unix"]) {
            return None;
        }
        let is_forbidden = errors.says(FORBIDDEN) && errors.says(SOCKETS);
        if is_forbidden && abi < UNIX_SOCKETS_ABI {
            return Some(NO_UNIX_SOCKETS_NOTE);
        }
        if is_forbidden && self.invocation.spec.network == NetworkAccess::Hosts {
            return Some(NO_LISTENING_NOTE);
        }
        if abi >= UNIX_SOCKETS_ABI && errors.says(REFUSED) && errors.says(&["connect"]) {
            return Some(UNIX_SOCKET_OUTSIDE_NOTE);
        }
        None
    }

    fn missed_job(&self, errors: &Printed<'_>) -> bool {
        self.names_localhost(errors)
            && errors.says(NO_ANSWER)
            && self.names_port_among(self.unreachable_job_ports, errors)
    }

    fn names_localhost(&self, errors: &Printed<'_>) -> bool {
        errors.says(LOCAL) || Printed::new(&self.invocation.line.text).says(LOCAL)
    }

    fn names_open_port(&self, errors: &Printed<'_>) -> bool {
        self.names_port_among(&tcp_table::listening_ports(), errors)
    }

    fn names_port_among(&self, open: &[u16], errors: &Printed<'_>) -> bool {
        let texts = [errors.original, &self.invocation.line.text];
        let words = texts
            .iter()
            .flat_map(|text| text.split(|character: char| !character.is_alphanumeric()));
        words.flat_map(str::parse).any(|port| open.contains(&port))
    }
}

fn names_address(errors: &Printed<'_>) -> bool {
    let lines = errors.lines_that_say(NO_ANSWER);
    let words = lines.iter().flat_map(|line| line.split([' ', ':']));
    words
        .flat_map(str::parse::<Ipv4Addr>)
        .any(|address| !address.is_loopback())
}
