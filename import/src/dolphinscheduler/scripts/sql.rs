//! Placeholders in SQL. Each becomes a value or a name of the task's `params`.
//!
//! A SQL task binds `${name}`, and pastes `$[...]` and `!{name}`. The tasks that run an engine's own
//! client paste `${name}` too. Pasted text is read by the server, so `03` is the number 3.

use serde_json::Value as Json;

pub use super::sql_tokens::{Dialect, Kind, outline, statements, tokens};
use super::sql_tokens::{first, is_word_char, placeholder_at};
use crate::Result;
use crate::dolphinscheduler::export::as_text;
use crate::dolphinscheduler::parameters::Value;
use crate::dolphinscheduler::placeholder::Placeholder;
use crate::dolphinscheduler::scope::Scope;
use crate::names::Names;
use crate::text::Text;
use crate::yaml::Map;

/// PostgreSQL cannot tell the type of a bound argument of these.
const UNTYPED_FUNCTIONS: [&str; 9] = [
    "concat",
    "concat_ws",
    "format",
    "json_build_array",
    "json_build_object",
    "jsonb_build_array",
    "jsonb_build_object",
    "json_object_agg",
    "jsonb_object_agg",
];
const BEFORE_A_NAME: [&str; 11] = [
    ".", "database", "exists", "from", "into", "join", "schema", "table", "truncate", "update",
    "use",
];
const INTERVAL_UNITS: [&str; 6] = ["year", "month", "day", "hour", "minute", "second"];

/// What DolphinScheduler does with `${name}`.
#[derive(Clone, Copy, PartialEq)]
pub enum Parameters {
    Bound,
    Pasted,
}

pub struct Translated {
    pub script: String,
    /// Session properties that the script reads, on Hive.
    pub conf: Map,
}

pub fn translate(
    script: &str,
    dialect: Dialect,
    parameters: Parameters,
    scope: &mut Scope,
) -> Result<Translated> {
    let mut translator = Translator {
        rest: if parameters == Parameters::Bound {
            without_paste_quotes(script)
        } else {
            script.to_owned()
        },
        at: 0,
        out: String::new(),
        statement: Vec::new(),
        calls: Vec::new(),
        conf: Map::default(),
        conf_names: Names::default(),
        dialect,
        parameters,
        scope,
    };
    while translator.at < translator.rest.len() {
        translator.step()?;
    }
    Ok(Translated { script: translator.out, conf: translator.conf })
}

/// The quotes around `!{name}` are part of the mark.
fn without_paste_quotes(script: &str) -> String {
    let (mut out, mut rest) = (String::new(), script);
    while let Some(at) = rest.find("!{") {
        let length = placeholder_at(&rest[at..]).map(|it| it.0);
        let quotes: &[char] = if length.is_some() { &['\'', '"'] } else { &[] };
        let end = at + length.unwrap_or(2);
        out += rest[..at].trim_end_matches(quotes);
        out += &rest[at..end];
        rest = rest[end..].trim_start_matches(quotes);
    }
    out + rest
}

/// A part of a token.
enum Part<'a> {
    Literal(&'a str),
    Hole(Hole<'a>),
}

struct Hole<'a> {
    written: &'a str,
    placeholder: Placeholder<'a>,
    value: Value,
    is_bound: bool,
}

impl Part<'_> {
    fn hole(&self) -> Option<&Hole<'_>> {
        if let Self::Hole(hole) = self { Some(hole) } else { None }
    }
}

struct Translator<'a, 'b> {
    /// The script. Text that is pasted goes into it, and is then read as the rest is.
    rest: String,
    at: usize,
    out: String,
    /// The statement's tokens so far, in lower case.
    statement: Vec<String>,
    /// The word before each open bracket.
    calls: Vec<String>,
    conf: Map,
    conf_names: Names,
    dialect: Dialect,
    parameters: Parameters,
    scope: &'a mut Scope<'b>,
}

impl Translator<'_, '_> {
    fn step(&mut self) -> Result<()> {
        let (kind, token) = first(&self.rest[self.at..], self.dialect);
        let token = token.to_owned();
        let parts = if kind == Kind::Comment { Vec::new() } else { self.parts(&token)? };
        let place = self.at..self.at + token.len();
        self.at = place.end;
        let translated = match parts.iter().any(|it| it.hole().is_some()) {
            true => self.token(kind, &token, &parts)?,
            false => Some(token.clone()),
        };
        let Some(translated) = translated else {
            let pasted = self.pinned(&token, parts)?;
            self.at = place.start;
            self.rest.replace_range(place, &pasted);
            return Ok(());
        };
        self.out += &translated;
        match &*token {
            ";" => (self.statement, self.calls) = Default::default(),
            "(" => self.calls.push(self.previous().to_owned()),
            ")" => _ = self.calls.pop(),
            _ => {}
        }
        if kind != Kind::Comment && !token.trim().is_empty() && token != ";" {
            self.statement.push(token.to_lowercase());
        }
        Ok(())
    }

    fn parts<'t>(&mut self, token: &'t str) -> Result<Vec<Part<'t>>> {
        let (mut parts, mut done) = (Vec::new(), 0);
        for (at, sign) in token.match_indices(['$', '!']) {
            let found = placeholder_at(&token[at..]).filter(|_| at >= done);
            let Some((length, placeholder)) = found else { continue };
            let binds = self.parameters == Parameters::Bound;
            if (sign == "!" && !binds) || self.is_the_servers(placeholder)? {
                continue;
            }
            let is_bound = binds && sign == "$" && matches!(placeholder, Placeholder::Parameter(_));
            let (written, value) = (&token[at..at + length], self.scope.required(placeholder)?);
            parts.extend((at > done).then(|| Part::Literal(&token[done..at])));
            parts.push(Part::Hole(Hole { written, placeholder, value, is_bound }));
            done = at + length;
        }
        parts.extend((done < token.len()).then(|| Part::Literal(&token[done..])));
        Ok(parts)
    }

    /// Whether it is a variable that the script sets for Hive.
    fn is_the_servers(&mut self, placeholder: Placeholder) -> Result<bool> {
        let is_set = self.dialect == Dialect::Hive
            && self.rest.contains(&format!("hivevar:{}", placeholder.name()));
        Ok(is_set && self.scope.value(placeholder)?.is_none())
    }

    fn previous(&self) -> &str {
        self.statement.last().map_or("", String::as_str)
    }

    fn next_token(&self) -> String {
        let mut tokens = tokens(&self.rest[self.at..], self.dialect);
        let next = tokens.find(|(kind, token)| *kind != Kind::Comment && !token.trim().is_empty());
        next.map(|it| it.1.to_lowercase()).unwrap_or_default()
    }

    /// `None` if its parameters must be written into the script.
    fn token(&mut self, kind: Kind, token: &str, parts: &[Part]) -> Result<Option<String>> {
        for hole in parts.iter().filter_map(Part::hole).filter(|it| !it.is_bound) {
            if matches!(hole.placeholder, Placeholder::Parameter(_))
                && self.scope.is_fixed(&hole.value)?
            {
                return Ok(None);
            }
        }
        let verb = self.statement.first().map_or("", String::as_str);
        if matches!(self.dialect, Dialect::Hive | Dialect::Spark)
            && ["add", "dfs", "set"].contains(&verb)
        {
            return Ok(self.in_command(parts));
        }
        match (kind, parts) {
            (Kind::Word, [Part::Hole(hole)])
            | (
                Kind::String | Kind::QuotedName,
                [Part::Literal("'" | "\""), Part::Hole(hole), Part::Literal("'" | "\"")],
            ) if hole.is_bound && !self.is_name_place() && self.previous() != "interval" => {
                self.bound(hole).map(Some)
            }
            (Kind::Word, _) => Ok(self.word(token, parts)),
            (Kind::String, _) => Ok(self.string(token, parts)),
            (Kind::QuotedName, _) => Ok(Some(self.name(parts))),
            _ => Ok(None),
        }
    }

    /// The token with the defaults of its parameters, and only those that are fixed if it has any.
    fn pinned(&mut self, token: &str, parts: Vec<Part>) -> Result<String> {
        let mut fixed = Vec::new();
        for part in &parts {
            let hole = part.hole().filter(|it| matches!(it.placeholder, Placeholder::Parameter(_)));
            fixed.push(hole.map(|it| self.scope.is_fixed(&it.value)).transpose()?);
        }
        let pastes_fixed = fixed.contains(&Some(true));
        if !fixed.contains(&Some(pastes_fixed)) {
            return Err(format!(
                "a date would be pasted where no value or name can stand: `{token}`"
            ));
        }
        let paste = |(part, is_fixed)| match part {
            Part::Hole(hole) if is_fixed == Some(pastes_fixed) => {
                self.scope.pin(hole.placeholder.name(), hole.value)
            }
            Part::Hole(Hole { written, .. }) | Part::Literal(written) => Ok(written.to_owned()),
        };
        parts.into_iter().zip(fixed).map(paste).collect()
    }

    /// Hive's commands know no quoting, but its server pastes a date in from a property.
    fn in_command(&mut self, parts: &[Part]) -> Option<String> {
        let part = |part: &Part| match part {
            Part::Literal(text) => Some((*text).to_owned()),
            Part::Hole(Hole { placeholder: Placeholder::Date(pattern), value, .. })
                if self.dialect == Dialect::Hive =>
            {
                let name = self.conf_names.claim_variable(&format!("DS_{pattern}"));
                self.conf.set(&name, value.text.clone());
                Some(format!("${{hiveconf:{name}}}"))
            }
            Part::Hole(_) => None,
        };
        let has_parameter = parts
            .iter()
            .filter_map(Part::hole)
            .any(|it| matches!(it.placeholder, Placeholder::Parameter(_)));
        if has_parameter { None } else { parts.iter().map(part).collect() }
    }

    fn is_name_place(&self) -> bool {
        let is_in_call =
            matches!(self.calls.last().map(String::as_str), Some("extract" | "substring" | "trim"));
        let is_operator = self.statement.iter().rev().nth(1).is_some_and(|it| it == "distinct");
        (BEFORE_A_NAME.contains(&self.previous()) && !is_in_call && !is_operator)
            || self.rest[self.at..].starts_with('.')
    }

    /// Text outside quotes is a number or a name.
    fn word(&mut self, token: &str, parts: &[Part]) -> Option<String> {
        let value = |part: &Part| match part {
            Part::Literal(text) => (Text::literal(*text), (*text).to_owned()),
            // What an earlier task gives may be digits, which suit both.
            Part::Hole(Hole { value, .. }) if value.is_from_task && value.example.is_empty() => {
                (value.text.clone(), "1".to_owned())
            }
            Part::Hole(Hole { value, .. }) => (value.text.clone(), value.example.clone()),
        };
        let (text, example): (Vec<_>, String) = parts.iter().map(value).unzip();
        let text = Text::from_iter(text);
        let digits = example.strip_prefix('-').filter(|_| parts.len() == 1).unwrap_or(&example);
        let is_digits = |it: &str| !it.is_empty() && it.bytes().all(|it| it.is_ascii_digit());
        let is_name_place = self.is_name_place();
        let has_empty = parts
            .iter()
            .filter_map(Part::hole)
            .any(|it| it.value.example.is_empty() && !it.value.is_from_task);
        if has_empty {
            None
        } else if !is_name_place && is_digits(digits) {
            // A date's example does not show its length, and an integer has at most ten digits.
            let source = |it: &Hole| it.value.source.contains("dHH") || it.value.is_from_task;
            let is_long = digits.len() > 9 || parts.iter().filter_map(Part::hole).any(source);
            let number = filtered(&text, "int");
            Some(self.value(token, number, Some(if is_long { "bigint" } else { "integer" })))
        } else if is_name_place
            || (parts.len() > 1 && !example.starts_with(|c: char| c.is_ascii_digit()))
        {
            let is_whole = parts.len() == 1
                && self.previous() != "."
                && !self.rest[self.at..].starts_with('.');
            example
                .chars()
                .all(|c| is_word_char(c) || (c == '.' && is_whole))
                .then(|| self.name(parts))
        } else {
            None
        }
    }

    fn name(&mut self, parts: &[Part]) -> String {
        let part = |part: &Part| match part {
            Part::Literal(text) => (*text).to_owned(),
            Part::Hole(hole) => format!(
                ":{{{}}}",
                self.scope.variable(hole.placeholder.name(), hole.value.text.clone())
            ),
        };
        parts.iter().map(part).collect()
    }

    /// The whole string becomes one value.
    fn string(&mut self, token: &str, parts: &[Part]) -> Option<String> {
        let quote = token.chars().next()?;
        let has_prefix = self.out.ends_with(is_word_char) && self.previous().len() == 1;
        if has_prefix || !matches!(parts.last(), Some(Part::Literal(last)) if last.ends_with(quote))
        {
            return None;
        }
        let mut text = Text::default();
        for (index, part) in parts.iter().enumerate() {
            text = text
                + match part {
                    Part::Literal(literal) => {
                        let end = literal.len() - usize::from(index == parts.len() - 1);
                        Text::literal(unescaped(
                            &literal[usize::from(index == 0)..end],
                            quote,
                            self.dialect,
                        )?)
                    }
                    Part::Hole(hole)
                        if hole.value.example.contains([quote, '\\']) && !hole.is_bound =>
                    {
                        return None;
                    }
                    Part::Hole(hole) => hole.value.text.clone(),
                };
        }
        let wanted = parts.iter().find_map(Part::hole)?.placeholder.name();
        if let Some(hole) = parts.iter().filter_map(Part::hole).find(|it| it.is_bound)
            && token.len() > hole.written.len() + 2
        {
            self.scope.differs(format!(
                "`{}` is filled in within a string, where DolphinScheduler could not bind it",
                hole.written
            ));
        }
        let (kind, next) = (self.previous().to_owned(), self.next_token());
        // A statement that binds its values takes none after the name of a type.
        let is_typed = match self.dialect {
            Dialect::Postgres => {
                ["date", "interval", "time", "timestamp", "timestamptz"].contains(&&*kind)
            }
            Dialect::MySql => ["date", "time", "timestamp"].contains(&&*kind),
            _ => false,
        };
        if !is_typed || !self.out.trim_end().to_lowercase().ends_with(&kind) {
            let is_untyped = self.is_untyped_place();
            return Some(self.value(wanted, text, is_untyped.then_some("text")));
        }
        self.out.truncate(self.out.trim_end().len() - kind.len());
        if kind == "interval" && INTERVAL_UNITS.contains(&&*next) {
            let after = self.rest[self.at..].trim_start().get(next.len()..)?;
            self.at = self.rest.len() - after.len();
            text = text + Text::literal(format!(" {next}"));
        }
        let kind =
            if self.dialect == Dialect::MySql && kind == "timestamp" { "datetime" } else { &kind };
        Some(format!("cast(:{} as {kind})", self.scope.variable(wanted, text)))
    }

    fn is_untyped_place(&self) -> bool {
        let is_argument = self.calls.last().is_some_and(|it| UNTYPED_FUNCTIONS.contains(&&**it));
        (is_argument
            && matches!(self.previous(), "(" | ",")
            && matches!(&*self.next_token(), ")" | ","))
            || self.next_token() == "is"
    }

    /// A value with the type of its parameter.
    fn bound(&mut self, hole: &Hole) -> Result<String> {
        let (name, text) = (hole.placeholder.name(), hole.value.text.clone());
        let text_type = self.is_untyped_place().then_some("text");
        let (text, kind) = match self.scope.type_of(name).unwrap_or_default() {
            "LIST" => return self.list(hole),
            "INTEGER" => (filtered(&text, "int"), Some("integer")),
            "LONG" => (filtered(&text, "int"), Some("bigint")),
            "FLOAT" => (filtered(&text, "float"), Some("real")),
            "DOUBLE" => (filtered(&text, "float"), Some("double precision")),
            "BOOLEAN" => (
                Text::expression(format!("({} | lower == 'true')", text.to_expression())),
                Some("boolean"),
            ),
            "DATE" => (text, Some("date")),
            "TIMESTAMP" => (text, Some("timestamp")),
            _ => (text, text_type),
        };
        // A cast takes the place of the type before the literal, as in `date '${day}'`.
        let previous = self.previous().to_owned();
        let is_typed = matches!(self.dialect, Dialect::Postgres | Dialect::MySql)
            && previous == "date"
            && self.out.trim_end().to_lowercase().ends_with("date");
        if is_typed {
            self.out.truncate(self.out.trim_end().len() - previous.len());
            return Ok(format!("cast(:{} as date)", self.scope.variable(name, text)));
        }
        Ok(self.value(name, text, kind))
    }

    /// DolphinScheduler binds each item, with commas between them.
    fn list(&mut self, hole: &Hole) -> Result<String> {
        let (name, value) = (hole.placeholder.name(), &hole.value);
        if self.scope.is_only_global(name) && !self.scope.is_since(3, 3) {
            self.scope.differs(format!(
                "the global `{name}` is bound as a list, which up to 3.2 was one text"
            ));
        }
        let items = serde_json::from_str::<Vec<Json>>(&value.source).unwrap_or_default();
        let is_whole_list = self.calls.last().is_some_and(|it| it == "in")
            && self.previous() == "("
            && self.next_token() == ")";
        if self.dialect == Dialect::Postgres && is_whole_list && !self.scope.is_fixed(value)? {
            // A query that found one row has passed on its value alone.
            let text = value.text.to_expression();
            let json = Text::expression(format!(
                "({text} if {text} is startingwith('[') else [{text}] | tojson)"
            ));
            let is_numbers = !items.is_empty() && items.iter().all(Json::is_number);
            let (item, list) = (
                if is_numbers { "cast(item as numeric)" } else { "item" },
                self.scope.variable(name, json),
            );
            return Ok(format!(
                "select {item} from jsonb_array_elements_text(cast(:{list} as jsonb)) as item"
            ));
        }
        let source = self.scope.pin(name, value.clone())?;
        let items = if items.is_empty() { vec![Json::String(source)] } else { items };
        let mut values = Vec::new();
        for item in items {
            values.push(match item {
                Json::Number(number) => number.to_string(),
                other => {
                    let text = self.scope.fill(&as_text(&other))?;
                    let kind = self.is_untyped_place().then_some("text");
                    self.value(name, text, kind)
                }
            });
        }
        Ok(values.join(", "))
    }

    /// `:name`, with a cast where the server could not tell the type.
    fn value(&mut self, wanted: &str, text: Text, kind: Option<&str>) -> String {
        let name = self.scope.variable(wanted, text);
        let is_literal = match self.statement.first().map_or("", String::as_str) {
            "alter" | "comment" | "copy" | "set" => true,
            "create" => !self.statement.iter().any(|it| it == "as"),
            _ => false,
        };
        let value = match (self.dialect, kind) {
            (Dialect::Postgres, Some(kind)) if !is_literal => format!("cast(:{name} as {kind})"),
            (Dialect::Trino, Some(kind @ ("date" | "timestamp"))) => format!("{kind} :{name}"),
            _ => format!(":{name}"),
        };
        let space = |is_needed| if is_needed { " " } else { "" };
        let before = space(self.out.ends_with(|c| is_word_char(c) || ":`".contains(c)));
        format!("{before}{value}{}", space(self.rest[self.at..].starts_with(is_word_char)))
    }
}

fn filtered(text: &Text, filter: &str) -> Text {
    Text::expression(format!("{} | {filter}", text.to_expression()))
}

/// `None` for an escape on which the engines differ.
fn unescaped(literal: &str, quote: char, dialect: Dialect) -> Option<String> {
    let (mut text, mut chars) = (String::new(), literal.chars());
    while let Some(c) = chars.next() {
        text.push(match c {
            '\\' if dialect.has_backslash_escapes() => match chars.next()? {
                'n' => '\n',
                't' => '\t',
                sign @ ('\\' | '\'' | '"') => sign,
                _ => return None,
            },
            // Hive and Spark read two quotes as the joint of two strings.
            _ if c == quote && matches!(dialect, Dialect::Hive | Dialect::Spark) => return None,
            _ if c == quote => chars.next()?,
            _ => c,
        });
    }
    Some(text)
}
