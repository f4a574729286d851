//! Commands on a terminal.

use super::jobs::unconfined;
use crate::support::*;

struct Terminal<'a> {
    agent: &'a Client,
    job: Value,
}

impl<'a> Terminal<'a> {
    fn open(agent: &'a Client, command: &str) -> Self {
        let mut reply = agent.run(
            "run_shell_command",
            json!({"command": command, "terminal": true}),
        );
        Self {
            agent,
            job: reply["job_id"].take(),
        }
    }

    fn send(&self, input: &str, keys: &[&str]) -> Value {
        let call = json!({"job_id": self.job, "input": input, "keys": keys});
        self.agent.run("write_job", call)
    }

    fn read(&self) -> Value {
        self.agent.run("read_job", json!({"job_id": self.job}))
    }

    /// Waits until the screen has this text, and gives the screen.
    #[track_caller]
    fn shows(&self, wanted: &str) -> String {
        eventually(&format!("the screen shows {wanted:?}"), || {
            let reply = self.read();
            let screen = reply["screen"].as_str().unwrap();
            assert!(
                screen.contains(wanted) || reply["running"] == true,
                "{reply}"
            );
            screen.contains(wanted).then(|| screen.to_owned())
        })
    }

    fn end(&self) -> Value {
        await_end(self.agent, &self.job)
    }
}

fn a_repl_answers_and_ctrl_c_interrupts_only_its_work(variant: Variant) {
    let (_booth, agent) = variant.start(variant.for_work(""));
    let python = Terminal::open(&agent, "python3 -q");
    python.shows(">>>");
    python.send("6 * 7\n", &[]);
    python.shows("\n42\n");
    python.send("import time; print('at', 'work'); time.sleep(300)\n", &[]);
    python.shows("at work");
    python.send("\u{3}", &[]);
    python.shows("KeyboardInterrupt");
    python.send("print('still', 'here')\n", &[]);
    python.shows("still here");
    python.send("", &["Ctrl-D"]);
    assert_eq!(python.end()["exit_code"], 0);
}

fn a_prompt_reads_a_password_from_its_own_terminal(variant: Variant) {
    let (_booth, agent) = variant.start(variant.for_work(""));
    let prompt = Terminal::open(
        &agent,
        "python3 -c 'import getpass; print(len(getpass.getpass()))'",
    );
    prompt.shows("Password:");
    prompt.send("hunter2", &["Enter"]);
    assert_eq!(prompt.end()["stdout"], "Password: \n7\n");
}

fn debuggers_stop_and_step(variant: Variant) {
    let setup = variant.for_work("");
    setup.write("a.py", "total = 40 + 2\nbreakpoint()\nprint('done')\n");
    setup.write(
        "a.c",
        "int main(void) {\n  int total = 42;\n  return total - 42;\n}\n",
    );
    let (_booth, agent) = variant.start(setup);
    let pdb = Terminal::open(&agent, "python3 a.py");
    pdb.shows("(Pdb)");
    pdb.send("p total\ncontinue\n", &[]);
    assert_has(pdb.end()["stdout"].as_str().unwrap(), "42\n");

    let gdb = Terminal::open(&agent, "cc -g a.c -o a && gdb -q ./a");
    gdb.shows("(gdb)");
    gdb.send("break 3\nrun\n", &[]);
    gdb.shows("Breakpoint 1, main");
    gdb.send("print total\n", &[]);
    gdb.shows("$1 = 42");
}

fn what_a_full_screen_editor_saves_can_be_undone(variant: Variant) {
    let setup = variant.for_work("");
    setup.write("notes.txt", "first\nsecond\n");
    let (booth, agent) = variant.start(setup);
    let vim = Terminal::open(&agent, "vim notes.txt");
    vim.shows("first\nsecond\n~");
    vim.send("", &["Down"]);
    vim.send("A line", &["Escape"]);
    vim.shows("second line");
    vim.send(":wq\n", &[]);
    let end = vim.end();
    assert_eq!(booth.text("notes.txt"), "first\nsecond line\n");
    assert_eq!(texts(&end["changes"]["paths"], "path"), ["notes.txt"]);
    agent.run("undo_change", json!({"call_id": end["call_id"]}));
    assert_eq!(booth.text("notes.txt"), "first\nsecond\n");
}

fn a_shell_has_job_control_and_stays_in_the_sandbox(variant: Variant) {
    let setup = variant.for_work("");
    setup.write("../diary", "SECRET");
    let (_booth, agent) = variant.start(setup);
    let bash = Terminal::open(&agent, "PS1='ready> ' bash --norc");
    assert_eq!(bash.shows("ready>").trim(), "ready>");
    bash.send("sh -c 'echo at $((1+1)); exec sleep 300'\n", &[]);
    bash.shows("at 2");
    bash.send("", &["Ctrl-Z"]);
    bash.shows("Stopped");
    bash.send("cat ../diary; stty size\n", &[]);
    assert_lacks(bash.shows("40 120"), "SECRET");
}

in_every_variant! {
    a_repl_answers_and_ctrl_c_interrupts_only_its_work
    a_prompt_reads_a_password_from_its_own_terminal
    debuggers_stop_and_step
    what_a_full_screen_editor_saves_can_be_undone
    a_shell_has_job_control_and_stays_in_the_sandbox
}

#[test]
fn the_screen_is_rendered_and_the_transcript_has_no_escape_sequences() {
    let (_booth, agent) = unconfined("");
    let end = Terminal::open(&agent, r"printf '\033[31mold\033[0m\nlast\n\033[1;1Hnew'").end();
    assert_eq!(end["screen"], "new\nlast");
    assert_eq!(end["stdout"], "old\nlast\nnew");
}

#[test]
fn a_program_that_asks_where_the_cursor_is_gets_an_answer() {
    let (_booth, agent) = unconfined("");
    let ask = r"stty -icanon -echo; printf 'ab\033[6n'; head -c 6 | tail -c 4";
    assert_eq!(Terminal::open(&agent, ask).end()["screen"], "ab1;3R");
}

#[test]
fn ctrl_c_works_although_the_daemon_was_started_to_ignore_it() {
    let mut setup = Setup::new("commands.sandbox = 'none'");
    setup.after_shell("trap '' INT QUIT");
    let booth = setup.start();
    let agent = booth.trusted();
    let cat = Terminal::open(&agent, "echo ready; exec cat");
    cat.shows("ready");
    cat.send("", &["Ctrl-C"]);
    assert_eq!(cat.end()["exit_code"], 130);
}

#[test]
fn a_wrong_key_and_keys_without_a_terminal_are_refused() {
    let (_booth, agent) = unconfined("");
    let press = |job: &Value, key: &str| {
        let answer = agent.call("write_job", json!({"job_id": job, "keys": [key]}));
        answer.refused(422, "invalid_arguments")
    };
    assert_has(
        press(&Terminal::open(&agent, "printf '>'; cat").job, "Hyper-X"),
        "is no key",
    );
    assert_has(
        press(&start_job(&agent, "cat")["job_id"], "Enter"),
        "terminal",
    );
}

#[test]
fn keys_for_a_listed_command_ask() {
    let (booth, _) = unconfined("");
    let call = json!({"command": "ls", "terminal": true, "stdin": "!touch x\n"});
    booth.agent.call("run_shell_command", call).approval_id();
}
