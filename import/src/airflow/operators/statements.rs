//! SQL with values in it. Airflow pastes them in, and here they become parameters.

use std::collections::BTreeMap;

use crate::Result;
use crate::airflow::scope::Scope;
use crate::airflow::template::{self, Filled, HOLE, Hole, Kind, Part};
use crate::airflow::value::Value;
use crate::names::Names;
use crate::text::Text;
use crate::yaml::{Map, Node};

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    Postgres,
    MySql,
    Hive,
    Spark,
}

pub struct Statements {
    dialect: Dialect,
    pub params: Map,
    names: Names,
    /// The name of each parameter, by its template.
    known: BTreeMap<String, String>,
    /// What the driver was given for `%(name)s`, or by their numbers for `%s`.
    bound: Option<BTreeMap<String, Node>>,
}

const UNSURE: &str = "a value stands in its SQL where no parameter can";

fn is_in_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

impl Statements {
    pub fn new(dialect: Dialect) -> Self {
        Self {
            dialect,
            params: Map::default(),
            names: Names::default(),
            known: BTreeMap::new(),
            bound: None,
        }
    }

    /// Takes the operator's `parameters`.
    pub fn bind(&mut self, scope: &mut Scope) -> Result<()> {
        let values: Vec<(String, &Value)> = match scope.take("parameters") {
            None => return Ok(()),
            Some(Value::Map(members)) => {
                members.iter().map(|(name, it)| (name.clone(), it)).collect()
            }
            Some(Value::List(items)) => {
                (1..).zip(items).map(|(number, it)| (format!("p{number}"), it)).collect()
            }
            Some(_) => {
                return Err("its `parameters` are neither a list nor a dictionary".to_owned());
            }
        };
        let node = |(name, value): (String, &Value)| match value {
            Value::Plain(json) if !json.is_string() => Ok((name, Node::Json(json.clone()))),
            Value::Xcom { .. } => {
                Err("its `parameters` have an XCom, whose type would be lost".to_owned())
            }
            _ => Ok((name, as_text(&template::fill(value, scope)?)?.into())),
        };
        self.bound = Some(values.into_iter().map(node).collect::<Result<_>>()?);
        Ok(())
    }

    pub fn translate(&mut self, script: &Filled) -> Result<String> {
        let (text, holes) = script.marked()?;
        let is_a_file = !text.contains(char::is_whitespace)
            && [".sql", ".hql"].iter().any(|it| text.ends_with(it));
        if is_a_file {
            return Err("its SQL is in a file that Airflow did not find".to_owned());
        } else if text.contains("${airflow")
            || text.contains("airflow.ctx")
            || self.dialect == Dialect::Spark && text.contains("${")
        {
            return Err("its SQL has a `${...}` that Remora does not set".to_owned());
        }
        let (mut holes, mut out, mut rest, mut number) =
            (holes.into_iter(), String::new(), &*text, 0);
        while !rest.is_empty() {
            let token = &rest[..self.token_length(rest)];
            rest = &rest[token.len()..];
            let own = Vec::from_iter(holes.by_ref().take(token.matches(HOLE).count()));
            if let (Some(bound), Some(name)) =
                (&self.bound, token.strip_prefix('%').and_then(|it| it.strip_suffix('s')))
            {
                number += 1;
                let name = name
                    .strip_prefix('(')
                    .and_then(|it| it.strip_suffix(')'))
                    .map_or(format!("p{number}"), str::to_owned);
                let value = bound
                    .get(&name)
                    .cloned()
                    .ok_or_else(|| format!("its `parameters` lack `{name}`"))?;
                let name = self.param(&name, format!("%{name}"), value);
                out += &format!("{}:{name}", if out.ends_with(is_in_word) { " " } else { "" });
                continue;
            }
            // With parameters, the driver reads `%` everywhere, in strings too.
            let token = match self.bound {
                Some(_) if token.replace("%%", "").contains('%') => return Err(UNSURE.to_owned()),
                Some(_) => token.replace("%%", "%"),
                None => token.to_owned(),
            };
            if own.is_empty() {
                let is_colon = token == ":" && !out.ends_with(|c| is_in_word(c) || c == ':');
                if is_colon && rest.starts_with(|c: char| c.is_alphabetic() || "_{".contains(c)) {
                    return Err(
                        "its SQL has a colon that Remora would take for a parameter".to_owned()
                    );
                }
                out += &token;
            } else {
                let reference = self.reference(&token, &own, &mut out, rest)?;
                out += &reference;
            }
        }
        Ok(out)
    }

    /// What stands for a token with holes in it, between these texts.
    fn reference(
        &mut self,
        token: &str,
        holes: &[&Hole],
        before: &mut String,
        after: &str,
    ) -> Result<String> {
        let statement = before.rsplit(';').next().unwrap_or_default().trim_start().to_lowercase();
        let takes_none =
            ["set ", "add ", "dfs ", "reset "].iter().any(|it| statement.starts_with(it));
        if takes_none || holes.iter().any(|it| matches!(it.kind, Kind::Code | Kind::Secret)) {
            return Err(UNSURE.to_owned());
        }
        let is_string =
            token.starts_with('\'') || token.starts_with('"') && self.dialect != Dialect::Postgres;
        match (token, holes) {
            _ if token.starts_with("--") => Ok(token.replace(HOLE, "...")),
            _ if is_string => self.string(token, holes, before, after),
            ("\0", [hole])
                if hole.kind == Kind::Integer
                    && !before.ends_with('.')
                    && !after.starts_with('.') =>
            {
                // A number after `by` names a column, and one after `interval` is part of the syntax.
                let last_word = before.split_whitespace().last().unwrap_or_default().to_lowercase();
                if ["by", "interval"].contains(&&*last_word) {
                    return Err(UNSURE.to_owned());
                }
                let value = Text::expression(format!("{} | int", hole.expression));
                Ok(format!(":{}", self.param(&hole.name, value.to_template(), value.into())))
            }
            // A hole by itself may be a number or a keyword, unless it is where only a name can be.
            ("\0", _) if !is_before_a_name(before) && !after.starts_with('.') => {
                Err(UNSURE.to_owned())
            }
            _ if token.chars().all(|c| is_in_word(c) || c == HOLE)
                && !token.starts_with(|c: char| c.is_ascii_digit()) =>
            {
                let (mut pieces, mut out) = (token.split(HOLE), String::new());
                out += pieces.next().unwrap_or_default();
                for (hole, piece) in holes.iter().zip(pieces) {
                    if !matches!(hole.kind, Kind::Word | Kind::Integer) {
                        return Err(UNSURE.to_owned());
                    }
                    let value = Text::expression(&hole.expression);
                    out += &format!(
                        ":{{{}}}{piece}",
                        self.param(&hole.name, value.to_template(), value.into())
                    );
                }
                Ok(out)
            }
            _ => Err(UNSURE.to_owned()),
        }
    }

    fn string(
        &mut self,
        token: &str,
        holes: &[&Hole],
        before: &mut String,
        after: &str,
    ) -> Result<String> {
        let quote = &token[..1];
        let body = token[1..]
            .strip_suffix(quote)
            .filter(|it| !it.contains('\\') && !it.contains("${"))
            .ok_or(UNSURE)?;
        let mut parts = Vec::new();
        for (index, piece) in body.split(HOLE).enumerate() {
            parts.extend(index.checked_sub(1).map(|hole| Part::Hole(holes[hole].clone())));
            parts.push(Part::Literal(piece.replace(&quote.repeat(2), quote)));
        }
        let value = as_text(&Filled(parts))?;
        let name = self.param(&holes[0].name, value.to_template(), value.into());
        let start = before.trim_end().trim_end_matches(is_in_word).len();
        let word = before[start..].trim_end().to_lowercase();
        let is_glued = before.ends_with(|c| is_in_word(c) || c == '&')
            || after.trim_start().starts_with(['\'', '"']);
        match &*word {
            "date" | "timestamp" if word == "date" || self.dialect != Dialect::MySql => {
                before.truncate(start);
                Ok(format!("cast(:{name} as {word})"))
            }
            "time" | "timestamp" | "timestamptz" | "interval" | "zone" | "as" => {
                Err(UNSURE.to_owned())
            }
            _ if is_glued => Err(UNSURE.to_owned()),
            _ => Ok(format!(":{name}")),
        }
    }

    /// Returns its name. Those with the same `key` are one.
    fn param(&mut self, wanted: &str, key: String, value: Node) -> String {
        let wanted =
            if wanted.starts_with(|c: char| c.is_ascii_alphabetic()) { wanted } else { "value" };
        let name = self.known.entry(key).or_insert_with(|| self.names.claim_variable(wanted));
        self.params.set(name, value);
        name.clone()
    }

    /// A comment, a quoted text, a word with its holes, a driver's placeholder, or else one character.
    fn token_length(&self, text: &str) -> usize {
        let through = |from: usize, end: &str| {
            text[from..].find(end).map_or(text.len(), |at| from + at + end.len())
        };
        let word = |text: &str| text.find(|c| !is_in_word(c) && c != HOLE).unwrap_or(text.len());
        match text.as_bytes() {
            [b'-', b'-', ..] => through(2, "\n"),
            [b'#', ..] if self.dialect == Dialect::MySql => through(1, "\n"),
            [b'/', b'*', ..] => through(2, "*/"),
            [b'%', b'%' | b's', ..] if self.bound.is_some() => 2,
            [b'%', b'(', ..] if self.bound.is_some() => through(2, ")s"),
            [b'$', ..]
                if self.dialect == Dialect::Postgres
                    && text[1 + word(&text[1..])..].starts_with('$') =>
            {
                let tag = &text[..word(&text[1..]) + 2];
                through(tag.len(), tag)
            }
            [quote @ (b'\'' | b'"' | b'`'), tail @ ..] => {
                let mut bytes = tail.iter().enumerate().peekable();
                while let Some((at, byte)) = bytes.next() {
                    if *byte == b'\\' && self.dialect != Dialect::Postgres {
                        bytes.next();
                    } else if byte == quote && bytes.next_if(|(_, next)| *next == quote).is_none() {
                        return at + 2;
                    }
                }
                text.len()
            }
            _ => word(text).max(text.ceil_char_boundary(1)),
        }
    }
}

fn is_before_a_name(before: &str) -> bool {
    let last_word = before.split_whitespace().last().unwrap_or_default().to_lowercase();
    before.ends_with('.')
        || ["from", "join", "into", "update", "table", "exists"].contains(&&*last_word)
}

/// A lone expression would keep its type, where Airflow had text.
fn as_text(value: &Filled) -> Result<Text> {
    let text = value.to_text()?;
    let is_number = |part: &Part| matches!(part, Part::Hole(it) if it.kind == Kind::Integer && it.expression.starts_with("params"));
    Ok(if value.0.iter().any(is_number) {
        Text::expression(format!("{} | string", text.to_expression()))
    } else {
        text
    })
}
