//! Finding a denied program among a line's commands, and among those that they are told to start.

use super::command::SimpleCommand;
use super::script::Script;
use crate::config::ArgvPrefix;

/// Each runs the command that follows its own options.
const LAUNCHERS: &[&str] = &[
    "builtin", "busybox", "command", "coproc", "doas", "env", "exec", "ionice", "nice", "nohup",
    "setsid", "stdbuf", "sudo", "time", "timeout", "watch", "xargs",
];
/// After `!` or `time`, the parser takes these for programs.
const KEYWORDS: &[&str] = &[
    "!", "{", "do", "elif", "else", "if", "then", "until", "while",
];
const SHELLS: [&str; 5] = ["bash", "dash", "ksh", "sh", "zsh"];
const FIND_ACTIONS: [&str; 4] = ["-exec", "-execdir", "-ok", "-okdir"];
/// How many commands that others start are looked into, in all.
const MAX_INNER: usize = 1000;
/// How much text that is given to another shell is parsed, in all.
const MAX_INNER_BYTES: usize = 1 << 20;
/// How far commands that start other commands are followed.
const MAX_DEPTH: usize = 16;

type Words = [Option<String>];

struct Search<'a> {
    prefixes: &'a [ArgvPrefix],
    inner_left: usize,
    bytes_left: usize,
}

pub(super) fn find<'a>(
    commands: &[SimpleCommand],
    prefixes: &'a [ArgvPrefix],
) -> Option<&'a ArgvPrefix> {
    let mut search = Search {
        prefixes,
        inner_left: MAX_INNER,
        bytes_left: MAX_INNER_BYTES,
    };
    let mut commands = commands.iter();
    commands.find_map(|command| search.in_command(&command.words, 0))
}

fn without_folder(program: &str) -> &str {
    program.rsplit('/').next().unwrap_or(program)
}

impl<'a> Search<'a> {
    fn in_command(&mut self, words: &Words, depth: usize) -> Option<&'a ArgvPrefix> {
        let (program, arguments) = words.split_first()?;
        let program = without_folder(program.as_deref()?);
        let is_match = |prefix: &&ArgvPrefix| {
            let (denied, start) = prefix.words().split_at(1);
            let given = arguments.iter().map_while(Option::as_ref).take(start.len());
            without_folder(&denied[0]) == program && given.eq(start)
        };
        if let Some(prefix) = self.prefixes.iter().find(is_match) {
            return Some(prefix);
        }
        if depth == MAX_DEPTH {
            return None;
        }
        for start in starts_of_commands(program, arguments) {
            self.inner_left = self.inner_left.checked_sub(1)?;
            if let Some(prefix) = self.in_command(&arguments[start..], depth + 1) {
                return Some(prefix);
            }
        }
        let line = line_given_to(program, arguments)?;
        self.bytes_left = self.bytes_left.checked_sub(line.len())?;
        let mut commands = Script::parse(&line).commands.into_iter();
        commands.find_map(|command| self.in_command(&command.words, depth + 1))
    }
}

/// The places among the arguments where another command may begin.
fn starts_of_commands(program: &str, arguments: &Words) -> Vec<usize> {
    let word = |at: usize| arguments[at].as_deref().unwrap_or_default();
    let places = 0..arguments.len();
    if program == "find" {
        let actions = places.filter(|at| FIND_ACTIONS.contains(&word(*at)));
        return actions.map(|at| at + 1).collect();
    }
    if KEYWORDS.contains(&program) {
        return vec![0];
    }
    let only_looks_up =
        program == "command" && !places.is_empty() && ["-v", "-V"].contains(&word(0));
    if !LAUNCHERS.contains(&program) || only_looks_up {
        return Vec::new();
    }
    let mut starts = Vec::new();
    for at in places {
        let is_setting = word(at).starts_with(|c: char| "-{!".contains(c) || c.is_ascii_digit())
            || word(at).contains('=')
            || word(at).is_empty();
        if is_setting {
            continue;
        }
        starts.push(at);
        // After an option, it may be that option's value.
        if at == 0 || !word(at - 1).starts_with('-') {
            break;
        }
    }
    starts
}

/// The text that a command has a shell run.
fn line_given_to(program: &str, arguments: &Words) -> Option<String> {
    let mut words = arguments.iter().map(|word| word.as_deref().unwrap_or("$_"));
    match program {
        "eval" | "watch" => Some(words.collect::<Vec<_>>().join(" ")),
        "trap" => words.find(|word| *word != "--").map(str::to_owned),
        _ if SHELLS.contains(&program) => {
            // The line is the first word after `-c` that is no option.
            let takes_line = |word: &&str| {
                word.starts_with('-') && !word.starts_with("--") && word.contains('c')
            };
            words.find(takes_line)?;
            words.find(|word| !word.starts_with('-')).map(str::to_owned)
        }
        _ => None,
    }
}
