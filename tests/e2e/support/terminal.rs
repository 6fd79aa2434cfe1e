//! A real terminal, for what hermesctl asks and shows only there.

use super::{Lab, fixtures};

/// Runs hermesctl on a terminal whose standard input is not that terminal, and types `answer` at
/// the `prompt`.
pub fn on_terminal(lab: &Lab, args: &[&str], prompt: &str, answer: &str) -> String {
    on_terminal_exiting(lab, args, prompt, answer, 0)
}

pub fn on_terminal_exiting(
    lab: &Lab,
    args: &[&str],
    prompt: &str,
    answer: &str,
    code: i32,
) -> String {
    let script = "import os, pty, sys, termios, time\n\
        prompt, answer, *command = sys.argv[1:]\n\
        pid, terminal = pty.fork()\n\
        if pid == 0:\n    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)\n    os.execv(command[0], command)\n\
        seen = b''\n\
        try:\n    while chunk := os.read(terminal, 4096):\n\
        \x20       seen += chunk\n\
        \x20       if answer and prompt.encode() in seen:\n\
        \x20           while answer not in ('y', 'n') and termios.tcgetattr(terminal)[3] & termios.ECHO: time.sleep(0.01)\n\
        \x20           answer = os.write(terminal, answer.encode() + b'\\n') and ''\n\
        except OSError: pass\n\
        print(seen.decode())\n\
        code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])\n\
        sys.exit(0 if code == int(os.environ['EXPECTED_EXIT']) else f'it exited with {code}')";
    let mut python = lab.command(lab.venv().join("bin/python"));
    fixtures::run(
        python
            .env("TERM", "xterm")
            .env("EXPECTED_EXIT", code.to_string())
            .args([
                "-c",
                script,
                prompt,
                answer,
                env!("CARGO_BIN_EXE_hermesctl"),
            ])
            .args(args),
    )
}
