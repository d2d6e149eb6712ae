//! The lines of a crontab.

use super::Daemon;
use crate::Result;

#[derive(Clone, Copy)]
pub enum Line<'a> {
    Blank,
    Comment(&'a str),
    Variable(&'a str, &'a str),
    Entry(Entry<'a>),
}

#[derive(Clone, Copy)]
pub struct Entry<'a> {
    /// The time fields, or a macro.
    pub when: &'a str,
    /// The command, after any user.
    pub rest: &'a str,
}

impl<'a> Line<'a> {
    /// An error goes on from "line N".
    pub fn read(line: &'a str, daemon: Option<Daemon>) -> Result<Self> {
        let line = line.trim();
        if line.is_empty() {
            return Ok(Self::Blank);
        } else if line.starts_with('#') {
            return Ok(Self::Comment(line.trim_start_matches('#').trim()));
        }
        let is_name = |name: &str| !name.is_empty() && !name.contains(|c: char| c.is_whitespace());
        if let Some((name, value)) = line.split_once('=')
            && is_name(unquoted(name))
        {
            return Ok(Self::Variable(unquoted(name), unquoted(value)));
        }
        let entry = Entry::read(line, daemon);
        // In a command, such a space is cron's business no more than ours.
        let fields = entry.map_or(line, |entry| entry.when);
        match entry {
            _ if fields.contains(['\u{a0}', '\u{202f}', '\u{3000}']) => {
                Err("has a no-break space or a wide one, where cron needs a plain one")
            }
            Some(entry) if first_word(entry.rest).is_some_and(|(word, _)| is_time_field(word)) => {
                Err("has more time fields than five. If it is for supercronic, give `--cron supercronic`, \
                     which takes six with the year last, or seven with seconds first. If its six \
                     start with seconds, also add a `*` for the year, and number Sunday 0")
            }
            Some(entry) => Ok(Self::Entry(entry)),
            None if line.contains('\u{1b}') => Err("has a terminal's colour codes"),
            None if line.starts_with("export ") => Err("has `export`, which cron does not take"),
            None if line.starts_with(['$', '{', '<', '%']) => {
                Err("starts with a template's placeholder: import the crontab as it is installed")
            }
            None => Err("is neither an entry, a variable nor a comment"),
        }
        .map_err(str::to_owned)
    }
}

impl<'a> Entry<'a> {
    pub fn read(line: &'a str, daemon: Option<Daemon>) -> Option<Self> {
        // For cronie, a dash only keeps the job out of the system's log.
        let line = line.strip_prefix('-').unwrap_or(line);
        let fields = match line.chars().next()? {
            '@' if line.starts_with("@every ") => 2,
            '@' => 1,
            '*' | '~' | '?' | '0'..='9' => 5,
            _ => return None,
        };
        let mut rest = (0..fields).try_fold(line, |rest, _| Some(first_word(rest)?.1))?;
        if daemon == Some(Daemon::Supercronic) && fields == 5 {
            // The sixth may be a day's name, if a year follows.
            let words = rest.split_whitespace().take(2);
            let more = (1..).zip(words).filter(|(_, word)| is_time_field(word)).last();
            let more = more.filter(|_| rest.split_whitespace().next().is_some_and(is_time_or_day));
            rest =
                (0..more.map_or(0, |it| it.0)).try_fold(rest, |it, _| Some(first_word(it)?.1))?;
        }
        Some(Self { when: line[..line.len() - rest.len()].trim(), rest })
    }
}

/// And what follows it, if anything does.
pub fn first_word(text: &str) -> Option<(&str, &str)> {
    text.split_once([' ', '\t']).map(|(word, rest)| (word, rest.trim_start()))
}

fn unquoted(text: &str) -> &str {
    let within = |quote| text.trim().strip_prefix(quote)?.strip_suffix(quote);
    within('"').or(within('\'')).unwrap_or(text.trim())
}

/// Whether a word is a time field, and can be neither a user nor a program. `sun` could be a user.
fn is_time_field(word: &str) -> bool {
    is_time_or_day(word) && !word.chars().all(|c| c.is_ascii_lowercase())
}

fn is_time_or_day(word: &str) -> bool {
    const DAYS: [&str; 7] = ["sun", "mon", "tue", "wed", "thu", "fri", "sat"];
    let is_value = |part: &str| {
        let part = part.strip_suffix(['L', 'l']).filter(|it| !it.is_empty()).unwrap_or(part);
        ["*", "?"].contains(&part)
            || !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit())
            || DAYS.iter().any(|day| day.eq_ignore_ascii_case(part))
    };
    word.split([',', '-', '/', '#']).all(is_value)
}
