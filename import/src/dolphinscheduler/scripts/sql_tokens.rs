//! As much of SQL's grammar as tells where a placeholder stands.

use crate::dolphinscheduler::placeholder::Placeholder;

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    Postgres,
    /// Also Doris and StarRocks.
    MySql,
    ClickHouse,
    Trino,
    Hive,
    Spark,
    Flink,
}

impl Dialect {
    pub fn has_backslash_escapes(self) -> bool {
        !matches!(self, Self::Postgres | Self::Trino | Self::Flink)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Comment,
    String,
    QuotedName,
    /// Between PostgreSQL's dollar quotes.
    Body,
    /// Letters, digits and placeholders.
    Word,
    /// One character.
    Other,
}

pub fn is_word_char(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// The placeholder that the text starts with, also as `!{name}`, and its length.
pub fn placeholder_at(text: &str) -> Option<(usize, Placeholder<'_>)> {
    if let Some((name, _)) = text.strip_prefix("!{").and_then(|it| it.split_once('}')) {
        let is_name = Placeholder::at(&format!("${{{name}}}")).is_some();
        return is_name.then_some((name.len() + 3, Placeholder::Parameter(name)));
    }
    Placeholder::at(text).map(|(text, placeholder)| (text.len(), placeholder))
}

/// The token that the text, which is not empty, starts with.
pub fn first(text: &str, dialect: Dialect) -> (Kind, &str) {
    let until = |end: &str| text[1..].find(end).map_or(text.len(), |at| 1 + at + end.len());
    let has_double_strings = matches!(dialect, Dialect::MySql | Dialect::Hive | Dialect::Spark);
    let (kind, length) = match text.as_bytes() {
        [b'-', b'-', ..] => (Kind::Comment, until("\n")),
        [b'#', ..] if dialect == Dialect::MySql => (Kind::Comment, until("\n")),
        [b'/', b'*', ..] => (Kind::Comment, until("*/")),
        [b'\'', ..] => (Kind::String, quoted_length(text, dialect)),
        [b'"', ..] if has_double_strings => (Kind::String, quoted_length(text, dialect)),
        [b'"' | b'`', ..] => (Kind::QuotedName, quoted_length(text, dialect)),
        _ => {
            match (word_length(text), body_length(text).filter(|_| dialect == Dialect::Postgres)) {
                (0, Some(length)) => (Kind::Body, length),
                (0, None) => (Kind::Other, text.ceil_char_boundary(1)),
                (length, _) => (Kind::Word, length),
            }
        }
    };
    (kind, &text[..length])
}

pub fn tokens(mut text: &str, dialect: Dialect) -> impl Iterator<Item = (Kind, &str)> {
    std::iter::from_fn(move || {
        let (kind, token) = (!text.is_empty()).then(|| first(text, dialect))?;
        text = &text[token.len()..];
        Some((kind, token))
    })
}

fn word_length(text: &str) -> usize {
    let mut rest = text.trim_start_matches(is_word_char);
    while let Some((length, _)) = placeholder_at(rest) {
        rest = rest[length..].trim_start_matches(is_word_char);
    }
    text.len() - rest.len()
}

fn body_length(text: &str) -> Option<usize> {
    let body = text.strip_prefix('$')?.trim_start_matches(is_word_char).strip_prefix('$')?;
    let quote = &text[..text.len() - body.len()];
    Some(body.find(quote).map_or(text.len(), |end| end + 2 * quote.len()))
}

fn quoted_length(text: &str, dialect: Dialect) -> usize {
    let (quote, mut end) = (text.as_bytes()[0], 1);
    loop {
        end += match &text.as_bytes()[end..] {
            [] => return end,
            // A date's pattern may have quotes of its own.
            [b'$', b'[', ..] => placeholder_at(&text[end..])
                .filter(|(_, it)| it.name().matches(char::from(quote)).count() % 2 == 0)
                .map_or(1, |it| it.0),
            [b'\\', _, ..] if dialect.has_backslash_escapes() => 2,
            [first, second, ..] if *first == quote && *second == quote => 2,
            [first, ..] if *first == quote => return end + 1,
            _ => 1,
        };
    }
}

/// The script's statements, without their `;`. Comments alone make none.
pub fn statements(script: &str, dialect: Dialect) -> Vec<&str> {
    let (mut statements, mut start, mut end, mut has_code) = (Vec::new(), 0, 0, false);
    for (kind, token) in tokens(script, dialect).chain([(Kind::Other, ";")]) {
        if token == ";" {
            statements.extend(has_code.then(|| script[start..end].trim()));
            (start, has_code) = (end + 1, false);
        } else {
            has_code |= kind != Kind::Comment && !token.trim().is_empty();
        }
        end += token.len();
    }
    statements
}

/// The tokens outside brackets, in lower case, without comments and spaces.
pub fn outline(statement: &str, dialect: Dialect) -> Vec<String> {
    let (mut depth, mut outline) = (0_usize, Vec::new());
    for (kind, token) in tokens(statement, dialect) {
        depth = depth.saturating_sub(usize::from(token == ")"));
        if depth == 0 && kind != Kind::Comment && !token.trim().is_empty() {
            outline.push(token.to_lowercase());
        }
        depth += usize::from(token == "(");
    }
    outline
}
