//! An entry's command, as the shell gets it.

use super::Daemon;
use super::lines::first_word;

/// Programs that only lead up to the one that a job is named after.
const PREAMBLE: [&str; 15] = [
    "bash", "cd", "command", "env", "flock", "ionice", "nice", "perl", "php", "python", "python3",
    "sh", "source", "test", "timeout",
];

pub struct Command {
    pub text: String,
    pub input: Option<String>,
    /// It has the option `-s` of the BSDs, so no two of its runs overlap.
    pub is_single: bool,
}

impl Command {
    pub fn read(mut line: &str, daemon: Option<Daemon>) -> Self {
        let whole = |text: &str| Self { text: text.to_owned(), input: None, is_single: false };
        match daemon {
            // A comment starts anywhere, even within quotes.
            Some(Daemon::Busybox) => return whole(line.split('#').next().unwrap_or(line)),
            Some(Daemon::Supercronic) => return whole(line),
            _ => {}
        }
        // `-n` only keeps a success from being mailed, and `-q` from being logged.
        let mut is_single = false;
        while let Some((word, rest)) = first_word(line)
            && let Some(options) = word.strip_prefix('-')
            && !options.is_empty()
            && options.chars().all(|option| "nqs".contains(option))
        {
            (line, is_single) = (rest, is_single || options.contains('s'));
        }
        // The first `%` ends the command, and starts its input, in which any other is a line break.
        let (mut parts, mut part, mut chars) = (Vec::new(), String::new(), line.chars());
        while let Some(c) = chars.next() {
            match c {
                '%' => parts.push(std::mem::take(&mut part)),
                '\\' => match chars.next() {
                    Some('%') => part.push('%'),
                    Some('\\') if daemon == Some(Daemon::Debian) && parts.is_empty() => {
                        part.push('\\');
                    }
                    other => part.extend(['\\'].into_iter().chain(other)),
                },
                _ => part.push(c),
            }
        }
        parts.push(part);
        let text = parts.remove(0);
        Self { text, input: Some(parts.join("\n")).filter(|input| !input.is_empty()), is_single }
    }

    /// Whether a `%` has cut it where nobody would mean to, as in `date +%F`. Either the entry never
    /// worked, or it is for a cron to which `%` is nothing special.
    pub fn is_cut_short(&self) -> bool {
        let word = self.text.rsplit([' ', '\t']).next().unwrap_or_default();
        self.input.is_some()
            && (shlex::split(&self.text).is_none()
                || self.text.matches('(').count() > self.text.matches(')').count()
                || self.text.matches('{').count() > self.text.matches('}').count()
                || self.text.matches('`').count() % 2 == 1
                || word.starts_with('+')
                || word.ends_with('=')
                || word.contains("://"))
    }
}

/// The stem of the program that a command is about.
pub fn program(command: &str) -> &str {
    let steps = command.split([';', '&', '|', '(', '{', '%']).map(str::trim);
    let steps =
        steps.filter(|step| !["cd ", "test ", "[ ", ". "].iter().any(|it| step.starts_with(it)));
    let words = steps.flat_map(str::split_whitespace).filter(|it| !it.contains(['=', '>', '<']));
    let mut files = words.filter_map(|word| word.rsplit('/').next());
    let is_program = |file: &&str| {
        file.starts_with(char::is_alphabetic)
            && !file.ends_with(".lock")
            && !PREAMBLE.contains(file)
    };
    files.find(is_program).and_then(|file| file.split('.').next()).unwrap_or("job")
}
