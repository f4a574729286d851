//! Copying the settings of package and version managers: mirrors, proxies, certificates and habits.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use toml::{Table, Value};

use super::copier::{Copier, without_comments};
use super::{LEFT_OUT_HOST, OperatorSettings, has};
use crate::sandbox::{credentials, host};

/// Each is passed on in upper and in lower case.
const MIRROR_VARIABLES: &str = "\
    ALL_PROXY HTTP_PROXY HTTPS_PROXY NO_PROXY COREPACK_NPM_REGISTRY GOFLAGS GONOPROXY GONOSUMDB \
    GOPRIVATE GOPROXY GOSUMDB NPM_CONFIG_REGISTRY PIP_EXTRA_INDEX_URL PIP_INDEX_URL \
    PIP_TRUSTED_HOST RUSTUP_DIST_SERVER UV_DEFAULT_INDEX UV_INDEX_URL UV_NATIVE_TLS \
    YARN_NPM_REGISTRY_SERVER YARN_REGISTRY";

const PIP_KEYS: &str = "\
    break-system-packages cert disable-pip-version-check extra-index-url find-links index \
    index-url no-cache-dir no-index only-binary prefer-binary proxy require-virtualenv retries \
    timeout trusted-host user";
const NPM_KEYS: &str = "\
    audit cafile engine-strict fetch-retries fetch-timeout fund https-proxy ignore-scripts \
    init-author-email init-author-name init-license legacy-peer-deps nodedir noproxy \
    omit-lockfile-registry-resolved package-lock proxy registry save-exact save-prefix \
    strict-ssl update-notifier yes";
const GO_KEYS: &str =
    "GOFLAGS GOINSECURE GONOPROXY GONOSUMDB GOPRIVATE GOPROXY GOSUMDB GOTOOLCHAIN";

/// Dotted paths, each with all below it. `*` is any one name.
const CARGO_KEYS: &str = "\
    alias build.jobs build.rustflags build.target cargo-new http net.git-fetch-with-cli \
    net.offline net.retry profile registries.*.index registries.*.protocol registry.default \
    resolver source target.*.linker target.*.rustflags";
const UV_KEYS: &str = "extra-index-url index index-strategy index-url native-tls python-preference";
const MISE_KEYS: &str = "tools";

/// Their values name a file of certificates.
const CERTIFICATE_KEYS: [&str; 3] = ["cert", "cafile", "cainfo"];

static MAVEN_MIRRORS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("(?s)<mirrors>.*</mirrors>").expect("the pattern is valid"));

/// Each with its value as the daemon has it.
fn daemons_mirror_variables() -> impl Iterator<Item = (String, String)> {
    let names = MIRROR_VARIABLES
        .split(' ')
        .flat_map(|name| [name.to_owned(), name.to_lowercase()]);
    names.filter_map(|name| std::env::var(&name).ok().map(|value| (name, value)))
}

pub(in crate::sandbox::commands) fn mirror_variables() -> impl Iterator<Item = (String, OsString)> {
    daemons_mirror_variables().filter_map(|(name, value)| Some((name, public_form(&value)?.into())))
}

/// Without its address, a program would turn to the public registry, where anyone may have taken a
/// private package's name.
fn public_form(value: &str) -> Option<String> {
    let dead_end = || {
        let (before, _) = value.split_once("://")?;
        Some(format!("{before}://{LEFT_OUT_HOST}/"))
    };
    credentials::removed_from(value).or_else(dead_end)
}

struct Packages<'a, 'b> {
    copier: &'a mut Copier<'b>,
    had_credentials: bool,
}

pub(super) fn copy(copier: &mut Copier<'_>, settings: &mut OperatorSettings) -> io::Result<()> {
    let config = copier.named_by("XDG_CONFIG_HOME", ".config");
    let cargo = copier.named_by("CARGO_HOME", ".cargo");
    let mut packages = Packages {
        copier,
        had_credentials: daemons_mirror_variables().any(|(_, value)| credentials::are_in(&value)),
    };
    packages.python(&config, settings)?;
    packages.npm(settings)?;

    let cargo_files = [cargo.join("config"), cargo.join("config.toml")];
    let go = packages.key_values(&[config.join("go/env")], |key| has(GO_KEYS, key))?;
    let tool_versions = packages.copier.in_home(".tool-versions");
    let cargo_config = packages.toml(&cargo_files, CARGO_KEYS)?;
    let mise = packages.toml(&[config.join("mise/config.toml")], MISE_KEYS)?;
    let maven = packages.maven();
    let versions = packages.copier.read(&tool_versions, None);
    let home_files = [
        (".cargo/config.toml", cargo_config),
        (".config/go/env", unless_empty(go)),
        (".config/mise/config.toml", mise),
        (".m2/settings.xml", maven),
        (".tool-versions", versions.map(|file| file.text)),
    ];
    settings
        .home_files
        .extend(home_files.map(|(path, text)| (path.into(), text)));
    for path in cargo_files.into_iter().chain([tool_versions]) {
        // Cargo's `env` can hold anything.
        let text = packages.copier.read(&path, None).map(|file| file.text);
        let table = text.and_then(|text| text.parse::<Table>().ok());
        let has_env = table.is_some_and(|table| table.contains_key("env"));
        if !has_env && packages.copier.is_public(&path) {
            settings.public_files.push(path);
        }
    }
    settings.left_out.package_credentials = packages.had_credentials;
    Ok(())
}

fn unless_empty(text: String) -> Option<String> {
    (!text.is_empty()).then_some(text)
}

impl Packages<'_, '_> {
    fn python(&mut self, config: &Path, settings: &mut OperatorSettings) -> io::Result<()> {
        let is_copied = |key: &str| has(PIP_KEYS, &key.replace('_', "-"));
        let systems = ["/etc/xdg/pip/pip.conf", "/etc/pip.conf"].map(PathBuf::from);
        let systems = self.key_values(&systems, is_copied)?;
        self.copier.write("pip/pip.conf", &systems)?;
        let mut users = vec![
            self.copier.in_home(".pip/pip.conf"),
            config.join("pip/pip.conf"),
        ];
        users.extend(std::env::var_os("PIP_CONFIG_FILE").map(PathBuf::from));
        let users = unless_empty(self.key_values(&users, is_copied)?);
        settings
            .home_files
            .push((".config/pip/pip.conf".into(), users));
        let uv_files = [config.join("uv/uv.toml"), "/etc/uv/uv.toml".into()];
        if let Some(uv) = self.toml(&uv_files, UV_KEYS)? {
            self.copier.write("uv/uv.toml", &uv)?;
        }
        settings
            .variables
            .push(("XDG_CONFIG_DIRS", self.copier.seen_at().into()));

        // The token's own `pip install --user` goes beside this file, and comes first.
        for site in &self.copier.host_mounts.python_sites {
            let folder = serde_json::to_string(&self.copier.in_home(site))?;
            let line = format!("import site; site.addsitedir({folder})\n");
            settings
                .home_files
                .push((site.join("operator.pth"), Some(line)));
        }
        Ok(())
    }

    fn npm(&mut self, settings: &mut OperatorSettings) -> io::Result<()> {
        let files = [
            self.npm_global_config().unwrap_or_default(),
            self.copier.named_by("NPM_CONFIG_USERCONFIG", ".npmrc"),
        ];
        let is_scopes_registry = |key: &str| key.starts_with('@') && key.ends_with(":registry");
        let text = self.key_values(&files, |key| has(NPM_KEYS, key) || is_scopes_registry(key))?;
        // `npm install -g` cannot write to the system's folders.
        let copy = self
            .copier
            .write("npmrc", &format!("prefix=${{HOME}}/.local\n{text}"))?;
        settings
            .variables
            .push(("NPM_CONFIG_GLOBALCONFIG", copy.into()));
        Ok(())
    }

    /// The file is below Node.js's prefix, unless npm's packager has named another, as Debian does.
    fn npm_global_config(&mut self) -> Option<PathBuf> {
        if let Some(named) = std::env::var_os("NPM_CONFIG_GLOBALCONFIG") {
            return Some(named.into());
        }
        let prefix_of = |program| {
            let real = host::find_in(&self.copier.host_mounts.path, program)?
                .canonicalize()
                .ok()?;
            Some(real.parent()?.parent()?.to_owned())
        };
        let usual = prefix_of("node")?.join("etc/npmrc");
        let built_in = self
            .read(&prefix_of("npm")?.join("npmrc"))
            .unwrap_or_default();
        let named = entries_of(&built_in)
            .into_iter()
            .find(|entry| entry.key == "globalconfig");
        Some(named.map_or(usual, |entry| entry.value.trim().into()))
    }

    fn maven(&mut self) -> Option<String> {
        let text = without_comments(&self.read(&self.copier.in_home(".m2/settings.xml"))?);
        let mirrors = MAVEN_MIRRORS.find(&text)?.as_str();
        let parts = mirrors.split('<').map(public_form);
        let mirrors = parts.collect::<Option<Vec<_>>>()?.join("<");
        Some(format!("<settings>\n{mirrors}\n</settings>\n"))
    }

    fn read(&mut self, path: &Path) -> Option<String> {
        let text = self.copier.read(path, None)?.text;
        self.had_credentials |= credentials::are_in(&without_comments(&text));
        Some(text)
    }

    fn value(&mut self, key: &str, value: &str) -> io::Result<Option<String>> {
        if !CERTIFICATE_KEYS.contains(&key) {
            return Ok(public_form(value));
        }
        let copy = self.copier.certificates(&self.copier.expand(value))?;
        Ok(copy.map(|path| path.to_string_lossy().into_owned()))
    }

    /// Merges files of `key = value` lines, with or without sections. A later one wins.
    fn key_values(
        &mut self,
        files: &[PathBuf],
        is_copied: impl Fn(&str) -> bool,
    ) -> io::Result<String> {
        let mut sections: BTreeMap<String, BTreeMap<String, String>> = BTreeMap::new();
        for path in files {
            for entry in entries_of(&self.read(path).unwrap_or_default()) {
                if !is_copied(&entry.key) {
                    continue;
                }
                let unquoted = entry.value.trim().trim_matches('"');
                if let Some(value) = self.value(&entry.key, unquoted)? {
                    let section = sections.entry(entry.header).or_default();
                    section.insert(entry.key, value);
                }
            }
        }
        let mut text = String::new();
        for (header, values) in sections {
            text += &format!("{header}\n");
            text.extend(values.iter().map(|(key, value)| format!("{key}={value}\n")));
        }
        Ok(text)
    }

    /// Of the first of these files that exists.
    fn toml(&mut self, files: &[PathBuf], keys: &str) -> io::Result<Option<String>> {
        let text = files.iter().find_map(|path| self.read(path));
        let Some(table) = text.and_then(|text| text.parse::<Table>().ok()) else {
            return Ok(None);
        };
        let copy = self.toml_value(Value::Table(table), &[], keys)?;
        Ok(copy.and_then(|copy| toml::to_string(&copy).ok()))
    }

    fn toml_value(&mut self, value: Value, path: &[&str], keys: &str) -> io::Result<Option<Value>> {
        let is_below = |listed: &str| {
            let mut names = path.iter();
            listed.split('.').all(|step| {
                names
                    .next()
                    .is_some_and(|name| step == "*" || step == *name)
            })
        };
        let key = path.last().copied().unwrap_or_default();
        Ok(match value {
            Value::Table(table) => {
                let mut copy = Table::new();
                for (name, inner) in table {
                    if let Some(inner) = self.toml_value(inner, &[path, &[&name]].concat(), keys)? {
                        copy.insert(name, inner);
                    }
                }
                (!copy.is_empty()).then_some(Value::Table(copy))
            }
            _ if !keys.split(' ').any(is_below) || credentials::are_in(key) => None,
            Value::Array(items) => {
                let copies = items
                    .into_iter()
                    .map(|item| self.toml_value(item, path, keys));
                copies.collect::<io::Result<Option<_>>>()?.map(Value::Array)
            }
            Value::String(text) => self.value(key, &text)?.map(Value::String),
            other => Some(other),
        })
    }
}

struct Entry {
    /// Such as `[global]`, or nothing.
    header: String,
    key: String,
    value: String,
}

fn entries_of(text: &str) -> Vec<Entry> {
    let mut entries: Vec<Entry> = Vec::new();
    let mut header = "";
    let mut last_indent = usize::MAX;
    for line in text.lines() {
        let indent = line.len() - line.trim_start().len();
        let line = line.trim();
        if line.is_empty() || line.starts_with(['#', ';']) {
            continue;
        }
        // Only pip's files have sections. There a value can go on in further lines, and follow a
        // `:`.
        let is_pips = !header.is_empty();
        let separators: &[char] = if is_pips { &['=', ':'] } else { &['='] };
        let continues_value = is_pips && indent > last_indent;
        if continues_value && let Some(last) = entries.last_mut() {
            last.value += &format!(" {line}");
        } else if line.starts_with('[') {
            header = line;
            last_indent = usize::MAX;
        } else if let Some((key, value)) = line.split_once(separators) {
            last_indent = indent;
            entries.push(Entry {
                header: header.to_owned(),
                key: key.trim().to_owned(),
                value: value.to_owned(),
            });
        }
    }
    entries
}
