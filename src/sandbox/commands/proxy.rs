//! How a command is told of its proxy.

use std::fmt;

/// The variables that most programs read.
pub(super) const LOWER_CASE_VARIABLES: [&str; 4] =
    ["all_proxy", "http_proxy", "https_proxy", "no_proxy"];

/// The last six outrank a proxy in the operator's copied settings, which a command cannot reach.
const URL_VARIABLES: [&str; 12] = [
    "ALL_PROXY",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "all_proxy",
    "http_proxy",
    "https_proxy",
    "CARGO_HTTP_PROXY",
    "NPM_CONFIG_HTTPS_PROXY",
    "NPM_CONFIG_PROXY",
    "PIP_PROXY",
    "YARN_HTTP_PROXY",
    "YARN_HTTPS_PROXY",
];
const BYPASS_VARIABLES: [&str; 3] = ["NO_PROXY", "no_proxy", "NPM_CONFIG_NOPROXY"];

const LOOPBACK_NAMES: &str = "localhost,127.0.0.1,::1";
/// npm takes an empty variable for one that is not set.
const NO_NAMES: &str = "none.invalid";

/// On 127.0.0.1 of the command's own network.
#[derive(Clone)]
pub(crate) struct ProxyAddress {
    pub port: u16,
    /// As `user:password`, in letters and digits.
    pub credential: String,
    /// Programs are to connect to `localhost` themselves.
    pub bypasses_loopback: bool,
}

impl fmt::Debug for ProxyAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ProxyAddress")
            .field("port", &self.port)
            .finish_non_exhaustive()
    }
}

impl ProxyAddress {
    pub(super) fn variables(&self) -> Vec<(&'static str, String)> {
        let url = format!("http://{}@127.0.0.1:{}", self.credential, self.port);
        let bypassed = if self.bypasses_loopback {
            LOOPBACK_NAMES
        } else {
            NO_NAMES
        };
        let mut variables = Vec::from(URL_VARIABLES.map(|name| (name, url.clone())));
        variables.extend(BYPASS_VARIABLES.map(|name| (name, bypassed.to_owned())));
        variables.push(("GIT_CONFIG_PARAMETERS", format!("'http.proxy={url}'")));
        // Without it, Node.js's own `fetch` and `http` read none of the others.
        variables.push(("NODE_USE_ENV_PROXY", "1".to_owned()));
        variables
    }
}
