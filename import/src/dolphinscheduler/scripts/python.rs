//! Placeholders in Python.

use super::paste::{Program, note_comment};
use crate::Result;
use crate::dolphinscheduler::parameters::{Value, undefined};
use crate::dolphinscheduler::placeholder::{Placeholder, parts};
use crate::dolphinscheduler::scope::Scope;

pub fn translate(script: &str, scope: &mut Scope) -> Result<Program> {
    let (mut program, mut rest) = (Program::default(), script);
    while let Some(c) = rest.chars().next() {
        let is_after_word = program.text.ends_with(char::is_alphanumeric);
        let (taken, translated) = if c == '#' {
            let comment = rest.lines().next().unwrap_or(rest);
            note_comment(comment, scope);
            (comment.len(), comment.to_owned())
        } else if let Some((text, placeholder)) = Placeholder::at(rest) {
            let (name, value) = (placeholder.name(), scope.required(placeholder)?);
            let is_in_word = |c: char| c.is_alphanumeric() || "_.@".contains(c);
            let is_attached = program.text.ends_with(is_in_word)
                || rest[text.len()..].starts_with(|c| is_in_word(c) || c == '$');
            match is_attached || value.text.constant().is_some() || !is_python_literal(&value) {
                true => (text.len(), program.paste(name, value, scope)?),
                false => {
                    (text.len(), format!("ast.literal_eval({})", scope.variable(name, value.text)))
                }
            }
        } else if let Some(string) =
            Literal::at(rest).filter(|_| !is_after_word || "'\"".contains(c))
        {
            // A keyword must not run into a new prefix.
            let space = if is_after_word { " " } else { "" };
            let length = string.prefix.len() + 2 * string.quote.len() + string.body.len();
            (length, space.to_owned() + &string.translate(&mut program, scope)?)
        } else {
            (c.len_utf8(), c.to_string())
        };
        program.text += &translated;
        rest = &rest[taken..];
    }
    read_variables(&mut program, scope);
    Ok(program)
}

/// Whether it is a number, a list or the like, rather than a name or an expression.
fn is_python_literal(value: &Value) -> bool {
    let is_json = serde_json::from_str::<serde_json::Value>(&value.example).is_ok();
    (value.is_from_task && value.example.is_empty())
        || (is_json && !["true", "false", "null"].iter().any(|it| value.example.contains(it)))
        || ["True", "False", "None"].contains(&&*value.example)
}

/// Has the program read its variables, as early as Python allows.
fn read_variables(program: &mut Program, scope: &Scope) {
    let text = &program.text;
    let is_read = |name: &&String| {
        text.contains(&format!("({name})")) || text.contains(&format!("{{{name}}}"))
    };
    let names = scope.variables.iter().map(|(name, _)| name).filter(is_read);
    let reads = String::from_iter(names.map(|name| format!("{name} = os.environ[\"{name}\"]\n")));
    if reads.is_empty() {
        return;
    }
    let modules = if text.contains("ast.literal_eval(") { "ast, os" } else { "os" };
    let start = text
        .rfind("from __future__ import")
        .map_or(0, |at| text[at..].find('\n').map_or(text.len(), |end| at + end + 1));
    program.text.insert_str(start, &format!("import {modules}\n{reads}\n"));
}

struct Literal<'a> {
    prefix: &'a str,
    quote: &'a str,
    body: &'a str,
}

impl<'a> Literal<'a> {
    fn at(text: &'a str) -> Option<Self> {
        let letters = text.bytes().take(2).take_while(|it| b"bfruBFRU".contains(it)).count();
        let (prefix, rest) = text.split_at(letters);
        let quote = ["'''", "\"\"\"", "'", "\""].into_iter().find(|it| rest.starts_with(it))?;
        let (rest, mut end) = (&rest[quote.len()..], 0);
        while !rest[end..].starts_with(quote) {
            let mut chars = rest[end..].chars();
            end += match (Placeholder::at(&rest[end..]), chars.next()?) {
                (Some((text, Placeholder::Date(_))), _)
                    if text.matches('\'').count() % 2 == 0 && !text.contains('"') =>
                {
                    text.len()
                }
                (_, '\\') => 1 + chars.next()?.len_utf8(),
                (_, '\n') if quote.len() == 1 => return None,
                (_, c) => c.len_utf8(),
            };
        }
        Some(Self { prefix, quote, body: &rest[..end] })
    }

    /// One that has a variable becomes an f-string.
    fn translate(&self, program: &mut Program, scope: &mut Scope) -> Result<String> {
        let Self { prefix, quote, body } = *self;
        let has = |letter: char| prefix.to_lowercase().contains(letter);
        let mut values = Vec::new();
        for (part, placeholder) in parts(body) {
            let value = placeholder.map(|it| scope.value(it)).transpose()?.flatten();
            if let (Some(Placeholder::Parameter(name)), None, false) =
                (placeholder, &value, has('f'))
            {
                scope.supply(undefined(name));
            }
            values.push((part, placeholder.map(Placeholder::name).zip(value)));
        }
        let is_code = |value: &Value| {
            value.example.contains(['\\', '\n'])
                || value.example.contains(quote)
                || (has('f') && value.example.contains(['{', '}']))
        };
        let takes_no_variable = has('b')
            || body.contains("\\N{")
            || body.contains("\\$")
            || (has('f') && is_within_field(body))
            || values.iter().any(|(_, it)| it.as_ref().is_some_and(|(_, value)| is_code(value)));
        let is_formatted = !takes_no_variable && values.iter().any(|it| it.1.is_some());
        let mut translated = String::new();
        for (part, value) in values {
            translated += &match value {
                Some((name, value)) if takes_no_variable => program.paste(name, value, scope)?,
                Some((name, value)) => format!("{{{}}}", scope.variable(name, value.text)),
                None if is_formatted && !has('f') => part.replace('{', "{{").replace('}', "}}"),
                None => part.to_owned(),
            };
        }
        let prefix = if !is_formatted {
            prefix
        } else if has('r') {
            "rf"
        } else {
            "f"
        };
        Ok(format!("{prefix}{quote}{translated}{quote}"))
    }
}

/// Whether a placeholder is part of an f-string's expression, as in `{n + ${step}}`.
fn is_within_field(body: &str) -> bool {
    let mut is_open = false;
    parts(body).any(|(part, placeholder)| {
        let braces = part.replace("{{", "").replace("}}", "");
        if let Some(last) = braces.rfind(['{', '}']).filter(|_| placeholder.is_none()) {
            is_open = braces[last..].starts_with('{');
        }
        placeholder.is_some() && is_open
    })
}
