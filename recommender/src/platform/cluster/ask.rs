//! The scheduler's own commands, where they are on the PATH.

use std::{
    collections::BTreeMap,
    io,
    process::{Command, Stdio},
    sync::{Mutex, mpsc},
    thread,
    time::Duration,
};

/// A client whose master is down keeps trying for minutes.
const PATIENCE: Duration = Duration::from_secs(5);

/// What a command prints, or nothing if it is missing, fails or hangs. The files of one call are
/// read several times, so each answer is kept, and a program that has hung is not asked again.
pub(crate) fn ask(program: &str, arguments: &[&str]) -> String {
    static ANSWERS: Mutex<BTreeMap<Vec<String>, String>> = Mutex::new(BTreeMap::new());
    let Ok(mut answers) = ANSWERS.lock() else {
        return String::new();
    };
    let has_hung = vec![program.to_owned()];
    let words: Vec<String> = [program]
        .iter()
        .chain(arguments)
        .map(|&word| word.into())
        .collect();
    if let Some(answer) = answers.get(&words).or(answers.get(&has_hung)) {
        return answer.clone();
    }
    let (key, answer) = match run(program, arguments) {
        Err(error) if error.kind() == io::ErrorKind::TimedOut => (has_hung, String::new()),
        answer => (words, answer.unwrap_or_default()),
    };
    answers.entry(key).or_insert(answer).clone()
}

fn run(program: &str, arguments: &[&str]) -> io::Result<String> {
    let mut command = Command::new(program);
    command
        .args(arguments)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null());
    let mut child = command.spawn()?;
    let (output, (sender, receiver)) = (child.stdout.take(), mpsc::channel());
    thread::Builder::new()
        .spawn(move || output.map(|output| sender.send(io::read_to_string(output))))?;
    let text = receiver.recv_timeout(PATIENCE).unwrap_or_else(|_| {
        child.kill()?;
        Err(io::ErrorKind::TimedOut.into())
    });
    let has_succeeded = child.wait()?.success();
    text.map(|text| if has_succeeded { text } else { String::new() })
}
