//! Whether a crontab's entries name a user.
//!
//! `ubuntu /srv/rotate.sh` and `python3 /srv/sync.py` have one shape, and a file's path says little:
//! many an `etc/crontab` in a source tree is installed as a user's. So this answers only where the
//! entries leave no doubt.

use super::Format;
use super::lines::{Entry, Line, first_word};
use crate::Result;

/// Accounts that are no programs.
const USERS: [&str; 3] = ["root", "www-data", "nobody"];

/// Programs that are no accounts, as `backup`, `git`, `mail`, `node` and `sync` may be.
const PROGRAMS: [&str; 50] = [
    "bash",
    "cat",
    "cd",
    "chmod",
    "chown",
    "chronic",
    "command",
    "cp",
    "crontab",
    "curl",
    "date",
    "echo",
    "env",
    "eval",
    "exec",
    "export",
    "find",
    "flock",
    "for",
    "grep",
    "gzip",
    "if",
    "ionice",
    "kill",
    "logger",
    "logrotate",
    "mkdir",
    "mv",
    "mysqldump",
    "nice",
    "nohup",
    "pg_dump",
    "printf",
    "rm",
    "run-parts",
    "service",
    "sh",
    "sleep",
    "source",
    "su",
    "sudo",
    "systemctl",
    "tar",
    "test",
    "timeout",
    "touch",
    "umask",
    "wget",
    "while",
    "zsh",
];

/// Programs that could also be accounts, with the ending of the scripts that they take.
const INTERPRETERS: [(&str, &str); 4] =
    [("perl", ".pl"), ("php", ".php"), ("python", ".py"), ("ruby", ".rb")];

#[derive(Clone, Copy, PartialEq)]
enum Start {
    Command,
    User,
    /// Some name, and then what looks like a command.
    LikelyUser,
    /// Some name, and then what looks like an argument.
    LikelyCommand,
}

/// `is_installed` says that the file is where cron reads the system's crontabs.
pub fn settle(lines: &[Line], is_installed: bool) -> Result<Format> {
    let entries = (1..).zip(lines).filter_map(|(number, line)| match line {
        Line::Entry(entry) => Some((number, entry, start_of(entry))),
        _ => None,
    });
    let entries: Vec<(usize, _, _)> = entries.collect();
    let first = |wanted| entries.iter().find(|(.., start)| *start == wanted);
    let has_heading = lines.iter().any(|line| {
        matches!(line, Line::Comment(text) if text.split_whitespace().rev().take(2).eq(["command", "user"]))
    });
    let doubt =
        match [Start::Command, Start::User, Start::LikelyUser, Start::LikelyCommand].map(first) {
            [None, None, None, None] => return Ok(Format::User),
            [Some(_), None, None, _] if !is_installed => return Ok(Format::User),
            [None, Some(_), ..] => return Ok(Format::System),
            [None, ..] if is_installed => return Ok(Format::System),
            [None, None, Some(_), None] if has_heading => return Ok(Format::System),
            [Some((without, ..)), Some((with, ..)), ..] => {
                format!("line {with} names a user, and line {without} does not")
            }
            [Some((number, ..)), None, None, _] => {
                format!("it is among the system's crontabs, but line {number} names no user")
            }
            [.., Some((number, entry, _)), _] | [.., Some((number, entry, _))] => {
                let word = entry.rest.split_whitespace().next().unwrap_or_default();
                format!("in line {number}, `{word}` may be a user or a program")
            }
        };
    Err(format!(
        "its format is unclear: {doubt}. Give `--format user` if `crontab` installs it, or \
         `--format system` if each entry names a user, as in /etc/cron.d"
    ))
}

pub fn could_be_user(word: &str) -> bool {
    let is_script = [".sh", ".bash"].into_iter().chain(INTERPRETERS.map(|it| it.1));
    word.starts_with(|c: char| c.is_alphanumeric() || c == '_')
        && word.chars().all(|c| c.is_alphanumeric() || "_-.@:\\".contains(c))
        && !is_script.into_iter().any(|ending| word.ends_with(ending))
}

fn start_of(entry: &Entry) -> Start {
    let Some((word, rest)) = first_word(entry.rest).filter(|(word, _)| could_be_user(word)) else {
        return Start::Command;
    };
    // Cron's own options come after the user, and look like a program's.
    let after_option = ["-n ", "-q ", "-s "].iter().find_map(|option| rest.strip_prefix(option));
    let next = after_option.unwrap_or(rest).split_whitespace().next().unwrap_or_default();
    let starts_no_command =
        next.starts_with(['-', '>', '|', '&', ';', '#']) || next.starts_with("2>");
    let is_interpreted = INTERPRETERS.iter().any(|(program, ending)| {
        let is_script = next.ends_with(ending) || next.ends_with("artisan");
        without_version(word) == *program && (is_script || word != *program)
    });
    if starts_no_command || is_interpreted || PROGRAMS.contains(&word) {
        Start::Command
    } else if USERS.contains(&word) {
        Start::User
    } else if next.contains(['/', '=', '$'])
        || next.starts_with(['[', '(', '{', '.', '"', '\''])
        || !could_be_user(next)
        || PROGRAMS.contains(&next)
        || INTERPRETERS.iter().any(|(program, _)| without_version(next) == *program)
    {
        Start::LikelyUser
    } else {
        Start::LikelyCommand
    }
}

/// `python` for `python3.12`.
fn without_version(program: &str) -> &str {
    program.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.')
}
