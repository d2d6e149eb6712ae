//! The values of arguments, as `describe.py` writes them.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value as Json;

use crate::yaml::{Map, Node};

#[derive(Clone, Deserialize)]
#[serde(from = "Json")]
pub enum Value {
    /// Null, a boolean, a number or a text.
    Plain(Json),
    List(Vec<Value>),
    Map(BTreeMap<String, Value>),
    Template(Box<Template>),
    Seconds(f64),
    /// In seconds since 1970.
    Time(i64),
    Xcom {
        task: String,
        key: String,
    },
    /// What it is, for a message.
    Other(String),
}

#[derive(Clone, Deserialize)]
pub struct Template {
    pub source: String,
    pub tree: Vec<Syntax>,
}

/// A node of the tree that Jinja's own parser has made.
#[derive(Clone, Deserialize)]
#[serde(tag = "kind")]
pub enum Syntax {
    TemplateData {
        data: String,
    },
    Output {
        nodes: Vec<Syntax>,
    },
    Concat {
        nodes: Vec<Syntax>,
    },
    Const {
        value: Option<Json>,
    },
    Name {
        name: String,
    },
    Getattr {
        node: Box<Syntax>,
        attr: String,
    },
    Getitem {
        node: Box<Syntax>,
        arg: Box<Syntax>,
    },
    Call(Box<Call>),
    Filter(Box<Call>),
    Add {
        left: Box<Syntax>,
        right: Box<Syntax>,
    },
    Sub {
        left: Box<Syntax>,
        right: Box<Syntax>,
    },
    Neg {
        node: Box<Syntax>,
    },
    For(Box<Loop>),
    #[serde(other)]
    Other,
}

#[derive(Clone, Deserialize)]
pub struct Call {
    pub node: Syntax,
    /// Of a filter.
    pub name: Option<String>,
    pub args: Vec<Syntax>,
    pub kwargs: Vec<Keyword>,
    pub dyn_args: Option<IgnoredAny>,
    pub dyn_kwargs: Option<IgnoredAny>,
}

#[derive(Clone, Deserialize)]
pub struct Keyword {
    pub key: String,
    pub value: Syntax,
}

#[derive(Clone, Deserialize)]
pub struct Loop {
    pub target: Syntax,
    pub iter: Syntax,
    pub body: Vec<Syntax>,
    pub else_: Vec<Syntax>,
    pub test: Option<IgnoredAny>,
}

impl From<Json> for Value {
    fn from(json: Json) -> Self {
        let tagged = match json {
            Json::Array(items) => return Self::List(items.into_iter().map(Self::from).collect()),
            Json::Object(members) => members.into_iter().next(),
            plain => return Self::Plain(plain),
        };
        let known = tagged.and_then(|(tag, inner)| match (&*tag, inner) {
            ("map", Json::Object(members)) => {
                Some(Self::Map(members.into_iter().map(|(key, it)| (key, it.into())).collect()))
            }
            ("template", inner) => serde_json::from_value(inner).ok().map(Self::Template),
            ("seconds", inner) => inner.as_f64().map(Self::Seconds),
            ("time", inner) => inner.as_i64().map(Self::Time),
            ("xcom", inner) => Some(Self::Xcom {
                task: inner["task"].as_str()?.to_owned(),
                key: inner["key"].as_str()?.to_owned(),
            }),
            ("other", Json::String(kind)) => Some(Self::Other(kind)),
            _ => Some(Self::Other(tag)),
        });
        known.unwrap_or(Self::Other("value".to_owned()))
    }
}

impl Value {
    pub fn text(&self) -> Option<&str> {
        self.plain()?.as_str()
    }

    pub fn integer(&self) -> Option<i64> {
        self.plain()?.as_i64()
    }

    /// A `timedelta` counts as its seconds.
    pub fn number(&self) -> Option<f64> {
        match self {
            Self::Seconds(seconds) => Some(*seconds),
            _ => self.plain()?.as_f64(),
        }
    }

    fn plain(&self) -> Option<&Json> {
        if let Self::Plain(json) = self { Some(json) } else { None }
    }

    /// Those of a list, or else the value alone.
    pub fn items(&self) -> &[Self] {
        if let Self::List(items) = self { items } else { std::slice::from_ref(self) }
    }

    pub fn is_truthy(&self) -> bool {
        match self {
            Self::Plain(Json::Null | Json::Bool(false)) => false,
            Self::Plain(_) => self.text() != Some("") && self.number() != Some(0.0),
            Self::List(items) => !items.is_empty(),
            Self::Map(members) => !members.is_empty(),
            _ => true,
        }
    }

    /// The same data for a workflow file, with `leaf` for what is neither a list nor a map.
    pub fn to_node<E>(&self, leaf: &mut impl FnMut(&Self) -> Result<Node, E>) -> Result<Node, E> {
        Ok(match self {
            Self::List(items) if items.is_empty() => Node::Json(Json::Array(Vec::new())),
            Self::Map(members) if members.is_empty() => Node::Json(serde_json::json!({})),
            Self::List(items) => {
                Node::List(items.iter().map(|it| it.to_node(leaf)).collect::<Result<_, E>>()?)
            }
            Self::Map(members) => {
                let members = members.iter().map(|(key, it)| Ok((key, it.to_node(leaf)?)));
                Node::Map(members.collect::<Result<Map, E>>()?)
            }
            Self::Plain(json) if !json.is_string() => Node::Json(json.clone()),
            _ => leaf(self)?,
        })
    }

    /// About as Python has it, for a comment.
    pub fn summary(&self) -> String {
        match self {
            Self::Plain(json) => json.to_string(),
            Self::Template(template) => Json::from(&*template.source).to_string(),
            Self::List(items) => {
                format!("[{}]", Vec::from_iter(items.iter().map(Self::summary)).join(", "))
            }
            Self::Map(members) => {
                let members = members.iter().map(|(key, it)| format!("{key}: {}", it.summary()));
                format!("{{{}}}", Vec::from_iter(members).join(", "))
            }
            Self::Seconds(seconds) => duration(*seconds),
            Self::Time(_) => "<time>".to_owned(),
            Self::Xcom { task, key } => format!("<{key} of {task}>"),
            Self::Other(kind) => format!("<{kind}>"),
        }
    }
}

/// In the largest unit that gives a whole number.
pub fn duration(seconds: f64) -> String {
    let millis = (seconds * 1000.0).ceil() as i64;
    let units = [(86_400_000, "d"), (3_600_000, "h"), (60_000, "m"), (1000, "s")];
    let (size, unit) = units.into_iter().find(|(size, _)| millis % size == 0).unwrap_or((1, "ms"));
    if millis == 0 { "0s".to_owned() } else { format!("{}{unit}", millis / size) }
}
