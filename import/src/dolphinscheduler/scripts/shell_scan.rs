//! As much of bash's grammar as tells the quotes around each placeholder.

use std::collections::{BTreeSet, VecDeque};
use std::ops::Range;

use crate::dolphinscheduler::placeholder::Placeholder;

#[derive(Clone, Copy, PartialEq)]
pub enum Quoting {
    Bare,
    /// Also a here-document in which bash expands variables.
    Double,
    Single,
    /// `$'...'`
    AnsiC,
    /// In a here-document whose end is in quotes.
    Sealed,
    /// After a backslash.
    Escaped,
}

pub struct Found<'a> {
    pub at: usize,
    pub text: &'a str,
    pub placeholder: Placeholder<'a>,
    pub quoting: Quoting,
    pub is_in_backticks: bool,
}

/// A here-document whose end is in quotes.
pub struct SealedDocument {
    /// Where the word after `<<` is.
    pub word: Range<usize>,
    pub end: String,
    pub body: Range<usize>,
}

#[derive(Clone, PartialEq)]
enum Context {
    /// Up to this character.
    Code(char),
    Comment,
    Double,
    Single,
    AnsiC,
    Document {
        end: String,
        is_sealed: bool,
        word: Range<usize>,
        start: usize,
    },
}

#[derive(Default)]
pub struct Scan<'a> {
    pub found: Vec<Found<'a>>,
    /// The variables that the script sets.
    pub assigned: BTreeSet<&'a str>,
    pub sealed: Vec<SealedDocument>,
    pub comments: Vec<&'a str>,
    pub is_balanced: bool,
    contexts: Vec<Context>,
    /// They begin on the next line.
    documents: VecDeque<Context>,
}

impl<'a> Scan<'a> {
    pub fn of(script: &'a str) -> Self {
        let (mut scan, mut at) = (Self::default(), 0);
        while at < script.len() {
            at += scan.step(script, at);
        }
        scan.is_balanced = matches!(scan.contexts[..], [] | [Context::Comment]);
        scan
    }

    /// Returns the length of what it has taken.
    fn step(&mut self, script: &'a str, at: usize) -> usize {
        use Context::{AnsiC, Code, Comment, Document, Double, Single};

        let (before, rest) = script.split_at(at);
        let context = self.contexts.last().cloned().unwrap_or(Code('\0'));
        let quoting = match context {
            Single => Quoting::Single,
            AnsiC => Quoting::AnsiC,
            Document { is_sealed: true, .. } => Quoting::Sealed,
            Code(_) | Comment => Quoting::Bare,
            Double | Document { .. } => Quoting::Double,
        };
        let escapes = context != Comment && !matches!(quoting, Quoting::Single | Quoting::Sealed);
        let is_escaped = escapes && rest.starts_with('\\');
        let skip = usize::from(is_escaped);
        if let Some((text, placeholder)) =
            Placeholder::at(&rest[skip..]).filter(|_| context != Comment)
        {
            let quoting = if is_escaped { Quoting::Escaped } else { quoting };
            let is_in_backticks = self.contexts.contains(&Code('`'));
            self.found.push(Found { at: at + skip, text, placeholder, quoting, is_in_backticks });
            return skip + text.len();
        }

        let mut chars = rest.chars();
        let c = chars.next().expect("the script goes on");
        match (context, c) {
            (Document { end, is_sealed, word, start }, _)
                if before.ends_with('\n') && rest.lines().next().map(str::trim) == Some(&end) =>
            {
                self.contexts.pop();
                self.sealed.extend(is_sealed.then_some(SealedDocument {
                    word,
                    end,
                    body: start..at,
                }));
                return rest.find('\n').unwrap_or(rest.len());
            }
            _ if is_escaped => return 1 + chars.next().map_or(0, char::len_utf8),
            (Comment, '\n') => {
                self.contexts.pop();
                return 0;
            }
            (Single | AnsiC, '\'') | (Double, '"') => _ = self.contexts.pop(),
            (Comment | Single | AnsiC | Document { is_sealed: true, .. }, _) => {}
            (Code(end), _) if c == end => _ = self.contexts.pop(),
            (_, '`') => self.contexts.push(Code('`')),
            (Double | Document { .. }, '(') if before.ends_with('$') => {
                self.contexts.push(Code(')'))
            }
            (Double | Document { .. }, _) => {}
            (Code(_), '(') => self.contexts.push(Code(')')),
            (Code(_), '"') => self.contexts.push(Double),
            (Code(_), '\'') => {
                self.contexts.push(if before.ends_with('$') { AnsiC } else { Single })
            }
            (Code(_), '#') if before.chars().last().is_none_or(|it| " \t\n;(".contains(it)) => {
                self.contexts.push(Comment);
                self.comments.extend(rest.lines().next());
            }
            (Code(_), '\n') => {
                if let Some(Document { end, is_sealed, word, .. }) = self.documents.pop_front() {
                    self.contexts.push(Document { end, is_sealed, word, start: at + 1 });
                }
            }
            (Code(_), '<') => return self.redirection(rest, at),
            (Code(_), _) if c.is_ascii_alphabetic() || c == '_' => {
                let word = rest
                    .split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
                    .next()
                    .unwrap_or(rest);
                self.assigned
                    .extend(Some(word).filter(|_| is_assigned(before, word, &rest[word.len()..])));
                return word.len();
            }
            (Code(_), _) => {}
        }
        c.len_utf8()
    }

    fn redirection(&mut self, text: &str, at: usize) -> usize {
        let rest = text.trim_start_matches('<');
        let signs = text.len() - rest.len();
        let rest = rest.trim_start_matches(['-', ' ', '\t']);
        let word =
            rest.split(|c: char| c.is_whitespace() || ";|&<>)`".contains(c)).next().unwrap_or(rest);
        if signs != 2 || !word.starts_with(|c: char| !c.is_ascii_digit() && c != '$') {
            return signs;
        }
        let end = word.replace(['\'', '"', '\\'], "");
        let (is_sealed, length) = (end != word, text.len() - rest.len() + word.len());
        let word = at + length - word.len()..at + length;
        self.documents.push_back(Context::Document { is_sealed, end, word, start: 0 });
        length
    }
}

/// Whether a word names a variable that gets a value there, and not from itself.
fn is_assigned(before: &str, word: &str, after: &str) -> bool {
    const LEADS: [&str; 8] = ["declare", "do", "else", "export", "local", "readonly", "then", "{"];
    let command = before.rsplit(['\n', ';', '&', '|', '(', ')']).next().unwrap_or_default();
    let mut earlier = command.split_whitespace();
    let value = after.split(['\n', ';']).next().unwrap_or_default();
    match value.starts_with('=') {
        true => {
            earlier.all(|it| LEADS.contains(&it) || it.starts_with('-') || it.contains('='))
                && !value.contains(&format!("${{{word}}}"))
        }
        false => {
            let readers = ["getopts", "let", "mapfile", "read", "readarray", "select", "-v"];
            after.starts_with("+=")
                || earlier.clone().next_back() == Some("for")
                || earlier.any(|it| readers.contains(&it))
        }
    }
}
