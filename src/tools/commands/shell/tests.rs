use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};

use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use super::*;

const LISTED: &[&str] = &[
    "ls",
    "echo",
    "head",
    "tail",
    "cat",
    "cd",
    "printf",
    "test",
    "git status",
    "./run",
    "export",
];

fn prefixes(texts: &[&str]) -> Vec<ArgvPrefix> {
    let prefix = |text: &&str| text.to_string().try_into().unwrap();
    texts.iter().map(prefix).collect()
}

fn parse_for(shell: &str, line: &str) -> CommandLine {
    CommandLine::parse(line, &Shell::named(shell), |name| name == "https_proxy").unwrap()
}

fn parse(line: &str) -> CommandLine {
    parse_for("bash", line)
}

#[test]
fn a_line_of_listed_commands_is_listed() {
    for line in [
        "ls -la 2>&1 | head",
        "ls *.rs src/{a,b} ~ && echo done || echo \"failed: $?\"",
        "ls 2>/dev/null; ls &>/dev/null\nls >&2",
        "echo $(ls | head -1) `ls` \"$HOME\" ${x:-a b} ${x%.*} $((1 + 2))",
        "for f in *; do echo \"$f\"; done",
        "if ls a; then echo yes; elif ! ls b; then echo b; else (cd c; ls); fi",
        "case a in a|b*) ls;; esac; { ls; ls; } | tail -n 2",
        "first=$(ls | head -1); cat \"$first\"",
        "cat <(ls) < notes",
        "cat <<'END' | head\n$(rm x) `rm x`\nEND\nls",
        "cat <<END\n$(ls) $HOME\nEND",
        "git status --short \\\n  | head # all of it",
        "git 2>/dev/null status",
        "printf '%s\\n' * && test -f a",
        "echo 'é' \"a$\" a\\ b",
    ] {
        assert!(parse(line).is_among(&prefixes(LISTED)), "{line}");
    }
}

#[test]
fn a_line_that_runs_more_writes_or_changes_what_runs_is_not_listed() {
    for line in [
        "ls; rm x",
        "ls $(rm x)",
        "echo \"`rm x`\"",
        "ls > x",
        "ls >> x",
        "ls >& x",
        "ls <> x",
        "ls > $x",
        "cat 1< x > /dev/stdout",
        "cat < /dev/tcp/localhost/1",
        "x=1 ls",
        "PATH=.; ls",
        "https_proxy=x; ls",
        "for PATH in .; do ls; done",
        "export PATH=.; ls",
        "printf -v PATH .; ls",
        "printf %n PATH; ls",
        "echo {PATH}>/dev/null; ls",
        "ls() { echo; }; ls",
        "cd elsewhere && ./run",
        "git $x status",
        "git >/dev/null push",
        "$x",
        "l[s]",
        "x='a[$(rm x)]'; echo $((x))",
        "x='a[$(rm x)]'; echo ${y:x}",
        "x='a[$(rm x)]'; test -v \"$x\"",
        "x='$(rm x)'; echo ${x@P}",
        "x='$(rm x)'; echo {$,}{x@P}",
        "echo ${PATH:=.}",
        "echo ${x#$(rm x)}",
        "echo \"${x:-'$(rm x)'}\"",
        "cat <<END\n`rm x`\nEND",
        "cat <<END\nEN\\\nD\nrm x\nEND",
        "ls\\\nof",
        "echo 'open",
        "if ls; then",
        "# nothing",
    ] {
        assert!(!parse(line).is_among(&prefixes(LISTED)), "{line}");
    }
}

#[test]
fn other_shells_list_only_what_they_read_as_bash_does() {
    for (shell, line, is_listed) in [
        ("sh", "ls | head", true),
        ("sh", "ls &>/dev/null rm x", false),
        ("sh", "echo $'\\'; rm x; echo \\''", false),
        ("zsh", "ls | head", false),
        ("zsh", "ls -l", true),
    ] {
        let line = parse_for(shell, line);
        assert_eq!(line.is_among(&prefixes(LISTED)), is_listed, "{line:?}");
    }
}

#[test]
fn only_a_line_with_syntax_or_a_builtin_gets_a_shell() {
    let plain = parse("git show 'a b' c\\ d HEAD@{1} HEAD~2 \"é\" a=b == {}");
    let words = [
        "git", "show", "a b", "c d", "HEAD@{1}", "HEAD~2", "é", "a=b", "==", "{}",
    ];
    assert_eq!(plain.argv, words);
    for line in [
        "mkdir a/{b,c}",
        "ls ~",
        "make prefix=~/x",
        "source x",
        "time ls",
        "A=1 ls",
    ] {
        assert_eq!(parse(line).argv, ["bash", "-c", line]);
    }
}

#[test]
fn a_denied_program_is_found_in_any_compound_command() {
    let denied = prefixes(&["rm", "git push"]);
    for line in [
        "rm \"f (1)\" && ls",
        "if rm f; then :; fi",
        "while :; do case a in a) \\rm f;; esac; done",
        "f() { /bin/rm f; }; f",
        "echo \"$(r''m f)\"",
        "x=`rm f`",
        "cat <(rm f)",
        "cat <<END\n$(rm f)\nEND",
        "[[ -n $(rm f) ]]",
        "! time A=1 rm f",
        "ls | xargs -I {} rm {}",
        "timeout -s KILL 5 env -i A=$x rm f",
        "find . -exec rm {} +",
        "bash -ec 'ls; eval rm f'",
        "git >log push",
        "rm f; if",
    ] {
        assert!(parse(line).denied_by(&denied).is_some(), "{line}");
    }
    for line in [
        "echo rm; echo 'a; rm b'",
        "git pull && git log -- push",
        "command -v rm",
        "xargs grep rm",
        "cat <<'END'\nrm f\nEND",
    ] {
        let line = parse(line);
        assert!(line.denied_by(&denied).is_none(), "{line:?}");
        assert!(line.is_understood(), "{line:?}");
    }
}

#[test]
fn a_listed_command_needs_no_grant_only_if_it_merely_prints() {
    for (line, parts) in [
        ("cargo test 2>&1 | tail -n 20; echo $?", &["cargo test"][..]),
        (
            "cargo build && cargo test *",
            &["cargo build", "cargo test"],
        ),
        ("cargo test | cat .env", &["cargo test", "cat .env"]),
        ("cargo test; cat < .env", &["cargo test", "cat"]),
        ("cargo test | wc", &["cargo test", "wc"]),
        ("cargo test > log", &[]),
        ("cd other && cargo test", &[]),
    ] {
        let found = parse(line).parts_to_grant(&prefixes(LISTED));
        let found: Vec<_> = found.iter().map(|part| part.argv.join(" ")).collect();
        assert_eq!(found, parts, "{line}");
    }
}

#[test]
fn lines_that_bash_reads_otherwise_than_the_grammar_are_not_understood() {
    for line in [
        "ls ${x#<(rm f)}",
        "[[ a == a<(rm f) ]]",
        "ls ${x^^{a};rm f;}",
        "2x=1; ls",
        "*x=1; ls",
    ] {
        assert!(!parse(line).is_understood(), "{line}");
    }
}

#[test]
fn very_deep_nesting_is_not_understood() {
    for (open, close) in [("$(", ")"), ("( ", " )"), ("${x:-", "}"), ("ls && ", "")] {
        let line = format!("{}ls{}", open.repeat(5000), close.repeat(5000));
        assert!(!parse(&line).is_understood(), "{open}");
    }
}

/// Pieces with which bash and a grammar might part ways.
const NOISE: &[&str] = &[
    " ", " ", "\n", "\t", "\r", "\\", "\\\n", "\\ ", "'", "\"", "`", "#", "$", "$'", "$\"", "$(",
    "${", "$((", "$[", "(", ")", "{", "}", "[", "]", ";", "&", "|", "<", ">", "!", "=", ",", "*",
    "0", "2", "-", "<<E", "<<'E'", "<<-E", "\nE\n", "E", "x", "ok", "bad", " bad ", ";bad;",
    "\nbad\n", "$(bad)", "`bad`", "\u{a0}", "\u{b}", "==", "=~",
];

/// `@` is a hole for a line, and `%` for a word.
const FORMS: &[&str] = &[
    "@; @",
    "@ && @",
    "@ | @",
    "@\n@",
    "@ & @",
    "(@)",
    "{ @; }",
    "! @",
    "ok $(@)",
    "ok `@`",
    "ok \"$(@)\"",
    "ok <(@)",
    "ok ${PATH#%}",
    "ok ${PATH/%/%}",
    "ok ${PATH^^%}",
    "ok ${y:-%}",
    "[[ a =~ % ]]",
    "[[ a == a% ]]",
    "if @; then @; else @; fi",
    "for x in %; do @; done",
    "case % in %) @;; esac",
    "x=%; @",
    "@ 2>&1",
    "@ >/dev/null %",
    "@ <<< %",
    "@ # %",
    "ok <<E\n%\nE\n@",
    "ok <<'E' | @\n%\nE",
    "ok <<-E\n\t%\n\tE",
];

const WORDS: &[&str] = &[
    "a",
    "bad",
    "'$(bad)'",
    "'a[$(bad)]'",
    "'; bad; '",
    "\"; bad; \"",
    "\"'\"",
    "'\"'",
    "'`bad`'",
    "\\$\\(bad\\)",
    "\"\\$(bad)\"",
    "$x",
    "\"$x\"",
    "${x:-a}",
    "\"${x#a}\"",
    "${x/a/b}",
    "$((1+2))",
    "$((x))",
    "{a,b}",
    "$'a\\''",
    "*",
    "-v",
    "%n",
    "PATH",
    "<(bad)",
    "a>(bad)",
    "$(bad)",
];

fn random_line() -> impl Strategy<Value = String> {
    let program = select(&["ok", "ok", "ok", "ok", "echo", "printf", "test", "bad"][..]);
    let simple = (program, prop::collection::vec(select(WORDS), 0..3))
        .prop_map(|(program, words)| [&[program], &words[..]].concat().join(" "));
    let compound = simple.prop_recursive(2, 6, 3, |inner| {
        let fillings = (
            [inner.clone(), inner.clone(), inner],
            [select(WORDS), select(WORDS)],
        );
        (select(FORMS), fillings).prop_map(|(form, (lines, words))| {
            let mut lines = lines.into_iter();
            let mut words = words.into_iter();
            let fill = |character| match character {
                '@' => lines.next().unwrap(),
                '%' => words.next().unwrap().to_owned(),
                other => other.to_string(),
            };
            form.chars().map(fill).collect()
        })
    });
    let noise = prop::collection::vec((any::<prop::sample::Index>(), select(NOISE)), 0..4);
    (compound, noise).prop_map(|(mut line, noise)| {
        for (place, piece) in noise {
            line.insert_str(line.floor_char_boundary(place.index(line.len() + 1)), piece);
        }
        line
    })
}

/// The programs other than `ok` that bash starts or looks for, and the files that it makes.
fn surprises(folder: &Path, line: &str) -> Vec<String> {
    let output = Command::new("/bin/bash")
        .args(["-c", line])
        .current_dir(folder.join("work"))
        .env_clear()
        .env("PATH", folder)
        .env("BASH_ENV", folder.join("startup"))
        .stdin(Stdio::null())
        .output()
        .unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    let is_missing_path =
        |error: &&str| error.contains("No such file") && error.contains('/') && !line.contains('<');
    let mut found: Vec<_> = errors
        .lines()
        .filter(is_missing_path)
        .map(str::to_owned)
        .collect();
    for made in folder.join("work").read_dir().unwrap().flatten() {
        let content = std::fs::read_to_string(made.path()).unwrap();
        found.push(format!("{}: {content}", made.file_name().display()));
        std::fs::remove_file(made.path()).unwrap();
    }
    found
}

#[test]
#[ignore = "needs bash"]
fn bash_runs_nothing_unlisted_or_denied_in_a_line_that_passes() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    std::fs::create_dir(folder.join("work")).unwrap();
    std::fs::write(folder.join("ok"), "#!/bin/sh\n").unwrap();
    std::fs::set_permissions(folder.join("ok"), std::fs::Permissions::from_mode(0o755)).unwrap();
    let handler = "command_not_found_handle() { echo \"<$1>\" >> ran; }";
    std::fs::write(folder.join("startup"), handler).unwrap();
    assert_eq!(surprises(folder, "ok $(bad)"), ["ran: <bad>\n"]);

    let listed = prefixes(&["ok", "echo", "printf", "test"]);
    let denied = prefixes(&["bad"]);
    let is_full = std::env::var("ENDURANCE").is_ok_and(|size| size == "full");
    let runs = if is_full { 200_000 } else { 6000 };
    let mut runner = TestRunner::deterministic();
    let strategy = random_line();
    let mut listed_lines = 0;
    let mut wrong = Vec::new();
    for _ in 0..runs {
        let text = strategy.new_tree(&mut runner).unwrap().current();
        let line = parse(&text);
        if line.is_among(&listed) {
            listed_lines += 1;
            let found = surprises(folder, &line.text);
            if let Some(what) = found.first() {
                wrong.push(format!("{text:?} is listed: {what}"));
            }
        } else if line.is_understood()
            && line.denied_by(&denied).is_none()
            && has_fixed_names(&line)
        {
            let found = surprises(folder, &line.text);
            let ran_denied = found.iter().any(|what| what.contains("<bad>"));
            if ran_denied {
                wrong.push(format!("{text:?} passes the deny list"));
            }
        }
    }
    wrong.sort();
    wrong.dedup();
    assert_eq!(wrong, [""; 0]);
    assert!(listed_lines > runs / 10, "only {listed_lines} were listed");
}

/// The deny list does not follow a name that is computed, or a value that is evaluated.
fn has_fixed_names(line: &CommandLine) -> bool {
    let is_fixed = |command: &SimpleCommand| command.program().is_some();
    line.commands().iter().all(is_fixed) && !line.text.contains("a[")
}
