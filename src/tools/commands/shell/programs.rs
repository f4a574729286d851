//! What is known of bash's builtins, and of the few programs that only print or filter text.

use super::command::SimpleCommand;

/// Bash's builtins and keywords, but for those that are programs too, such as `echo`.
const BUILTINS: &str = ". : alias bg bind break builtin caller cd command compgen complete \
    compopt continue coproc declare dirs disown enable eval exec exit export fc fg getopts hash \
    help history jobs kill let local logout mapfile popd pushd read readarray readonly return set \
    shift shopt source suspend time times trap type typeset ulimit umask unalias unset wait";

/// These set no variable that a later command goes by, and run no text as code.
const HARMLESS_BUILTINS: [&str; 7] = [":", "break", "cd", "continue", "exit", "kill", "type"];

pub(super) fn needs_shell(program: &str) -> bool {
    program != "kill" && is_builtin(program)
}

fn is_builtin(program: &str) -> bool {
    BUILTINS.split_whitespace().any(|name| name == program)
}

/// Whether a command, run by bash, can neither set a variable nor run another.
pub(super) fn leaves_shell_alone(command: &SimpleCommand) -> bool {
    let Some(program) = command.program() else {
        return false;
    };
    let arguments = command.arguments();
    match program {
        // `-v` and `%n` assign, and a name with a subscript is evaluated.
        "printf" => {
            let format = arguments.first().and_then(Option::as_deref);
            format.is_some_and(|format| !format.starts_with('-') && !has_count_conversion(format))
        }
        "test" | "[" => {
            let is_plain = |word: &str| !word.contains('[');
            let mut words = arguments.iter();
            words.all(|word| word.as_deref().is_some_and(is_plain))
        }
        _ => !is_builtin(program) || HARMLESS_BUILTINS.contains(&program),
    }
}

fn has_count_conversion(format: &str) -> bool {
    let is_modifier = |c: char| !c.is_ascii_alphabetic() || "hjlLtz".contains(c);
    let mut conversions = format.split('%').skip(1);
    conversions.any(|rest| rest.trim_start_matches(is_modifier).starts_with('n'))
}

/// Whether a command reads no file and changes none, whatever rights it runs with.
pub(super) fn only_prints(command: &SimpleCommand) -> bool {
    let Some(program) = command.program() else {
        return false;
    };
    if ["echo", "false", "ls", "printf", "pwd", "true"].contains(&program) {
        return true;
    }
    // The options that take no file, and how many words are patterns or sets and no files.
    let (options, operands) = match program {
        "cat" | "head" | "tail" | "wc" => ("clnw", 0),
        "grep" => ("ABCEFPcimnoqvwx", 1),
        "sort" => ("fhnruV", 0),
        "tr" => ("cds", 2),
        "uniq" => ("cdiu", 0),
        _ => return false,
    };
    let mut operands_left = operands;
    let mut takes_number = false;
    for word in command.arguments() {
        let Some(word) = word.as_deref() else {
            return false;
        };
        let is_number = word.trim_start_matches('+').parse::<u32>().is_ok();
        let is_value = takes_number && is_number;
        takes_number = false;
        if let Some(letters) = word.strip_prefix('-') {
            let takes_no_file = |letter: char| letter.is_ascii_digit() || options.contains(letter);
            if !letters.chars().all(takes_no_file) {
                return false;
            }
            takes_number = matches!(
                (program, letters),
                ("head" | "tail", "c" | "n") | ("grep", "A" | "B" | "C" | "m")
            );
        } else if !is_value {
            if operands_left == 0 {
                return false;
            }
            operands_left -= 1;
        }
    }
    true
}
