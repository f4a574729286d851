//! What a rule covers, against a second reading of its words that shares no code with the first.

use std::cell::Cell;

use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::json;

use super::*;
use crate::config::ArgvPrefix;
use crate::contract::{GrantLimit, Role, Token, TokenScope};

const TOOL: &str = "some_tool";

fn caller() -> ToolContext {
    ToolContext::of(Token::new(
        "agent".to_owned(),
        Role::Agent,
        TokenScope::default(),
        None,
        Time::now(),
        None,
    ))
}

fn runner() -> TestRunner {
    TestRunner::new(Config {
        cases: 5000,
        rng_seed: RngSeed::Fixed(7420),
        failure_persistence: None,
        ..Config::default()
    })
}

fn words(line: &str) -> Vec<String> {
    line.split(' ').map(str::to_owned).collect()
}

fn joined(parts: &'static [&'static str]) -> impl Strategy<Value = String> {
    prop::collection::vec(select(parts), 1..4).prop_map(|parts| parts.join("/"))
}

fn network() -> impl Strategy<Value = NetworkAccess> {
    select(vec![
        NetworkAccess::None,
        NetworkAccess::None,
        NetworkAccess::Full,
    ])
}

fn command() -> impl Strategy<Value = CommandEffect> {
    let lines = vec![
        "cargo test",
        "cargo test --lib",
        "cargo publish",
        "git checkout -b x",
        "git checkout -- .",
    ];
    let rarely = || prop::bool::weighted(0.2);
    (
        select(lines),
        select(vec![".", "a"]),
        rarely(),
        rarely(),
        network(),
    )
        .prop_map(|(line, cwd, shell, input, network)| CommandEffect {
            reveal: Vec::new(),
            argv: words(line),
            cwd: cwd.to_owned(),
            shell,
            input,
            network,
            read_only: false,
            undoable: true,
        })
}

fn intent() -> impl Strategy<Value = Intent> {
    let path = prop_oneof![9 => joined(&["a", "b", "a.md"]), 1 => Just(".".to_owned())];
    let hosts = vec![
        "a.test:443",
        "a.test:80",
        "sub.a.test:443",
        "not-a.test:443",
    ];
    let method = prop::option::of(select(vec!["GET", "DELETE"]));
    let effect = prop_oneof![
        3 => (path, any::<bool>()).prop_map(|(path, recursive)| {
            Effect::Write { recursive: recursive || path == ".", path }
        }),
        2 => command().prop_map(Effect::Command),
        2 => (select(hosts), method).prop_map(|(host, method)| Effect::Network {
            host: host.to_owned(),
            method: method.map(str::to_owned),
        }),
    ];
    (
        prop::collection::vec(effect, 1..3),
        prop::bool::weighted(0.1),
    )
        .prop_map(|(effects, is_too_large_to_undo)| Intent {
            effects,
            is_too_large_to_undo,
            ..Intent::default()
        })
}

fn rule() -> impl Strategy<Value = GrantRule> {
    let some_of = |all: &str| prop::option::weighted(0.3, subsequence(words(all), 1..3));
    let paths = prop::option::of(prop::collection::vec(
        joined(&["a", "b", "*", "**", "*.md"]),
        1..4,
    ));
    let prefix = select(vec!["cargo", "cargo test", "git checkout -b x"]);
    let command = prop::option::weighted(0.3, (prefix, any::<bool>(), prop::option::of(Just("a"))));
    let limits = (
        paths,
        command,
        some_of("a.test a.test:80 *.a.test"),
        some_of("GET DELETE"),
    );
    (limits, network(), prop::bool::weighted(0.2)).prop_map(
        |((paths, command, hosts, methods), network, undoable_only)| GrantRule {
            tools: vec![TOOL.to_owned()],
            paths,
            command_prefix: command.map(|(line, ..)| ArgvPrefix::of(&words(line))),
            exact_command: command.is_some_and(|(_, exact, _)| exact),
            cwd: command.and_then(|(.., cwd)| cwd.map(str::to_owned)),
            hosts,
            methods,
            network,
            undoable_only,
            ..GrantRule::default()
        },
    )
}

fn glob_names(pattern: &[&str], path: &[&str]) -> bool {
    match (pattern, path) {
        ([], []) => true,
        (["**"], _) => !path.is_empty(),
        (["**", rest @ ..], _) => (0..=path.len()).any(|skip| glob_names(rest, &path[skip..])),
        ([part, rest @ ..], [name, names @ ..]) => {
            let fits = part
                .strip_prefix('*')
                .map_or(part == name, |end| name.ends_with(end));
            fits && glob_names(rest, names)
        }
        _ => false,
    }
}

fn words_name_path(rule: &GrantRule, path: &str) -> bool {
    let path: Vec<_> = path.split('/').filter(|name| *name != ".").collect();
    rule.paths.iter().flatten().any(|pattern| {
        let parts: Vec<_> = pattern.split('/').collect();
        if pattern.contains('*') {
            glob_names(&parts, &path)
        } else {
            path.starts_with(&parts)
        }
    })
}

fn words_name(rule: &GrantRule, effect: &Effect) -> bool {
    let is_limited = rule.paths.is_some() || rule.hosts.is_some() || rule.methods.is_some();
    let is_open = !is_limited && rule.command_prefix.is_none();
    match effect {
        Effect::Command(command)
            if command.network == NetworkAccess::Full && rule.network != command.network =>
        {
            false
        }
        _ if is_open => true,
        Effect::Write {
            path,
            recursive: false,
        } => words_name_path(rule, path),
        Effect::Write {
            path,
            recursive: true,
        } => {
            let below = ["new", "new/new", "a/b/new", "new/new/new/new/new"];
            below
                .iter()
                .all(|rest| words_name_path(rule, &format!("{path}/{rest}")))
        }
        Effect::Command(command) => rule.command_prefix.as_ref().is_some_and(|prefix| {
            let has_more = command.argv.len() > prefix.words().len() || command.input;
            let is_too_much = is_limited || command.shell || (rule.exact_command && has_more);
            !is_too_much
                && command.argv.starts_with(prefix.words())
                && rule.cwd.as_ref().is_none_or(|cwd| *cwd == command.cwd)
        }),
        Effect::Network { host, method } => {
            let is_host = |pattern: &String| match pattern.as_str() {
                "a.test" => host.starts_with("a.test:"),
                "*.a.test" => host.starts_with("sub."),
                exact => host == exact,
            };
            (rule.hosts.is_some() || rule.methods.is_some())
                && rule
                    .hosts
                    .as_ref()
                    .is_none_or(|hosts| hosts.iter().any(is_host))
                && rule
                    .methods
                    .as_ref()
                    .is_none_or(|all| all.iter().any(|one| Some(one) == method.as_ref()))
        }
        Effect::Read { .. } | Effect::Action { .. } => unreachable!("these are not generated"),
    }
}

#[test]
fn no_grant_covers_an_effect_outside_its_words() {
    let caller = caller();
    let covered = Cell::new(0);
    let check = |(rule, intents): (GrantRule, Vec<Intent>)| {
        let grant = Grant::new(rule.clone()).unwrap();
        for intent in intents
            .iter()
            .filter(|intent| grant.covers(&caller, TOOL, intent))
        {
            covered.set(covered.get() + usize::from(rule.names_effects()));
            prop_assert!(!grant.covers(&caller, "another_tool", intent));
            prop_assert!(!(rule.undoable_only && intent.is_too_large_to_undo));
            for effect in &intent.effects {
                prop_assert!(
                    words_name(&rule, effect),
                    "{effect:?} under {}",
                    in_words(&rule)
                );
                prop_assert!(!(rule.undoable_only && matches!(effect, Effect::Command(_))));
            }
        }
        Ok(())
    };
    runner()
        .run(&(rule(), prop::collection::vec(intent(), 8)), check)
        .unwrap();
    assert!(covered.get() > 1000, "{covered:?}");
}

fn is_no_worse(other: &Effect, asked: &Effect) -> bool {
    match (other, asked) {
        (
            Effect::Write { path, .. },
            Effect::Write {
                path: folder,
                recursive: true,
            },
        ) => folder == "." || format!("{path}/").starts_with(&format!("{folder}/")),
        (Effect::Write { path, recursive }, Effect::Write { path: file, .. }) => {
            let folder = |path: &str| std::path::Path::new(path).parent().map(ToOwned::to_owned);
            !recursive && folder(path) == folder(file)
        }
        (Effect::Command(other), Effect::Command(asked)) => {
            let is_same = other.argv == asked.argv && other.cwd == asked.cwd && !other.input;
            let has_no_more_network =
                other.network == NetworkAccess::None || other.network == asked.network;
            !other.shell && has_no_more_network && is_same
        }
        (
            Effect::Network { host, method },
            Effect::Network {
                host: asked,
                method: asked_method,
            },
        ) => host == asked && (asked_method.is_none() || method == asked_method),
        _ => false,
    }
}

#[test]
fn a_suggested_grant_covers_no_more_harm_than_its_call() {
    let caller = caller();
    let covered = Cell::new(0);
    let check = |(mut asked, others): (Intent, Vec<Intent>)| {
        asked.effects.truncate(1);
        let Some(rule) = suggested_grant(&caller, TOOL, &asked) else {
            return Ok(());
        };
        let grant = Grant::new(rule).unwrap();
        for other in others
            .iter()
            .filter(|other| grant.covers(&caller, TOOL, other))
        {
            covered.set(covered.get() + 1);
            if matches!(asked.effects[0], Effect::Write { .. }) {
                prop_assert!(!other.is_too_large_to_undo);
            }
            for effect in &other.effects {
                prop_assert!(is_no_worse(effect, &asked.effects[0]), "{effect:?}");
            }
        }
        Ok(())
    };
    runner()
        .run(&(intent(), prop::collection::vec(intent(), 8)), check)
        .unwrap();
    assert!(covered.get() > 200, "{covered:?}");
}

#[test]
fn a_host_pattern_that_no_url_can_have_does_not_bind() {
    for (host, binds) in [
        ("Example.com", true),
        ("example.com:80", true),
        ("*.example.com:8080", true),
        ("[::1]:3000", true),
        ("127.0.0.1", true),
        ("*", false),
        ("*example.com", false),
        ("api.*.com", false),
        ("bücher.example", false),
        ("a.com,b.com", false),
        ("example.com:*", false),
        (" example.com", false),
    ] {
        let rule = serde_json::from_value(json!({"hosts": [host]})).unwrap();
        let tool = GrantedTool {
            name: TOOL,
            limits: &[GrantLimit::Hosts],
        };
        assert_eq!(unbound_limit(&rule, &[tool]).is_none(), binds, "{host}");
    }
}
