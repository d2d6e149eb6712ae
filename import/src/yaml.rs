//! Writing YAML as a person would: keys in order, short lists on one line, scripts as blocks.

use crate::text::Text;

#[derive(Clone, Debug, derive_more::From)]
pub enum Node {
    Text(String),
    Number(i64),
    Boolean(bool),
    #[from(skip)]
    List(Vec<Node>),
    Map(Map),
    /// For what the others cannot hold: null, a fraction, or an empty list or map that must stay.
    Json(serde_json::Value),
    /// The lines of a map and its key, after [`Map::pack`].
    #[from(skip)]
    Packed(Box<str>),
}

#[derive(Clone, Debug, Default)]
pub struct Map(Vec<(String, Node)>);

impl Map {
    pub fn of(key: &str, value: impl Into<Node>) -> Self {
        Self::default().with(key, value)
    }

    /// Adds a key, or gives it a new value. An empty list or map is left out.
    pub fn set(&mut self, key: &str, value: impl Into<Node>) {
        self.0.retain(|(old, _)| old != key);
        match value.into() {
            Node::List(items) if items.is_empty() => {}
            Node::Map(Self(entries)) if entries.is_empty() => {}
            value => self.0.push((key.to_owned(), value)),
        }
    }

    pub fn with(mut self, key: &str, value: impl Into<Node>) -> Self {
        self.set(key, value);
        self
    }

    pub fn with_some(self, key: &str, value: Option<impl Into<Node>>) -> Self {
        value.into_iter().fold(self, |map, value| map.with(key, value))
    }

    pub fn and(self, more: Self) -> Self {
        more.0.into_iter().fold(self, |map, (key, value)| map.with(&key, value))
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        self.0.iter().find(|(old, _)| old == key).map(|(_, value)| value)
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        if let Node::Text(text) = self.get(key)? { Some(text) } else { None }
    }

    pub fn map(&self, key: &str) -> Option<&Self> {
        if let Node::Map(map) = self.get(key)? { Some(map) } else { None }
    }

    /// Whether any value in it holds this text.
    pub fn contains(&self, part: &str) -> bool {
        self.0.iter().any(|(_, value)| value.contains(part))
    }

    pub fn without(mut self, key: &str) -> Self {
        self.0.retain(|(old, _)| old != key);
        self
    }

    /// For a key that means something by being there.
    pub fn set_even_if_empty(&mut self, key: &str, value: Self) {
        self.0.retain(|(old, _)| old != key);
        self.0.push((key.to_owned(), value.into()));
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(key, _)| key.as_str())
    }

    /// In any case.
    pub fn has(&self, key: &str) -> bool {
        self.keys().any(|old| old.eq_ignore_ascii_case(key))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Replaces each map in it by its text, which takes far less memory. What `write` gives stays
    /// the same, but those maps can no longer be read, and this one cannot go into a list.
    pub fn pack(&mut self) {
        for (key, value) in &mut self.0 {
            match value {
                Node::Map(map) if !map.is_empty() => {
                    let mut lines = String::new();
                    Self::of(key, std::mem::take(map)).write(&mut lines, 0);
                    *value = Node::Packed(lines.as_str().into());
                }
                Node::Text(text) => text.shrink_to_fit(),
                _ => {}
            }
        }
        self.0.shrink_to_fit();
    }

    pub fn write(&self, out: &mut String, depth: usize) {
        for (key, value) in &self.0 {
            if let Node::Packed(lines) = value {
                lines.lines().for_each(|line| write_line(out, depth, line));
                continue;
            }
            *out += &format!("{}{}:", indent(depth), scalar(key));
            match value {
                Node::List(items) if items.len() > 1 && matches!(items[0], Node::Map(_)) => {
                    out.push('\n');
                    for item in items {
                        *out += &format!("{}- {}\n", indent(depth + 1), item.on_one_line(true));
                    }
                }
                Node::Map(map) if !map.is_empty() && !map.keys().eq(["secret"]) => {
                    out.push('\n');
                    map.write(out, depth + 1);
                }
                Node::Text(text) if fits_a_block(text) => {
                    *out += if text.ends_with('\n') { " |\n" } else { " |-\n" };
                    text.lines().for_each(|line| write_line(out, depth + 1, line));
                }
                other => *out += &format!(" {}\n", other.on_one_line(false)),
            }
        }
    }
}

impl Node {
    fn contains(&self, part: &str) -> bool {
        match self {
            Self::Text(text) => text.contains(part),
            Self::List(items) => items.iter().any(|item| item.contains(part)),
            Self::Map(map) => map.contains(part),
            Self::Packed(lines) => lines.contains(part),
            Self::Number(_) | Self::Boolean(_) | Self::Json(_) => false,
        }
    }

    fn on_one_line(&self, in_brackets: bool) -> String {
        match self {
            Self::Text(text)
                if in_brackets && text.contains([',', '[', ']', '{', '}', ':', '?']) =>
            {
                quoted(text)
            }
            Self::Text(text) => scalar(text),
            Self::Number(number) => number.to_string(),
            Self::Boolean(truth) => truth.to_string(),
            Self::Json(json) => json.to_string(),
            Self::Packed(_) => unreachable!("only a task's keys are packed, and they are a block"),
            Self::List(items) => {
                let items: Vec<_> = items.iter().map(|item| item.on_one_line(true)).collect();
                format!("[{}]", items.join(", "))
            }
            Self::Map(Map(entries)) => {
                let entry = |(key, value): &(String, Self)| {
                    format!("{}: {}", Self::from(&**key).on_one_line(true), value.on_one_line(true))
                };
                format!("{{{}}}", entries.iter().map(entry).collect::<Vec<_>>().join(", "))
            }
        }
    }
}

pub fn write_comment(out: &mut String, depth: usize, comment: &str) {
    for line in comment.lines() {
        let line: String = line.chars().map(|c| if is_printable(c) { c } else { ' ' }).collect();
        *out += format!("{}# {line}", indent(depth)).trim_end();
        out.push('\n');
    }
}

fn write_line(out: &mut String, depth: usize, line: &str) {
    if !line.is_empty() {
        *out += &indent(depth);
        *out += line;
    }
    out.push('\n');
}

fn indent(depth: usize) -> String {
    "  ".repeat(depth)
}

fn is_printable(c: char) -> bool {
    c == '\t'
        || !c.is_control()
            && !matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

/// A block cannot start with a space or end in blank lines without further marks.
fn fits_a_block(text: &str) -> bool {
    let body = text.strip_suffix('\n').unwrap_or(text);
    text.contains('\n')
        && body.starts_with(|c: char| !c.is_whitespace())
        && body.ends_with(|c: char| !c.is_whitespace())
        && body.chars().all(|c| c == '\n' || is_printable(c))
}

/// In quotes, unless no YAML reader could take it for anything but this text.
fn scalar(text: &str) -> String {
    const WORDS: [&str; 9] = ["null", "true", "false", "yes", "no", "on", "off", "y", "n"];
    let is_duration =
        text.ends_with(['s', 'm']) && text.trim_end_matches(['s', 'm']).parse::<u64>().is_ok();
    let is_plain = (is_duration
        || text.starts_with(|c: char| c.is_alphabetic() || "_/".contains(c)))
        && !text.ends_with([' ', ':'])
        && !text.contains(": ")
        && !text.contains(" #")
        && text.chars().all(|c| c != '\t' && is_printable(c))
        && !WORDS.contains(&&*text.to_lowercase());
    if is_plain { text.to_owned() } else { quoted(text) }
}

fn quoted(text: &str) -> String {
    let escaped = text.chars().map(|c| match c {
        '"' | '\\' => format!("\\{c}"),
        '\n' => "\\n".to_owned(),
        '\t' => "\\t".to_owned(),
        _ if is_printable(c) => c.to_string(),
        _ => format!("\\u{:04x}", u32::from(c)),
    });
    format!("\"{}\"", String::from_iter(escaped))
}

impl From<&str> for Node {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl From<Text> for Node {
    fn from(text: Text) -> Self {
        Self::Text(text.to_template())
    }
}

impl<T: Into<Self>> From<Vec<T>> for Node {
    fn from(items: Vec<T>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}

impl<K: AsRef<str>, V: Into<Node>> FromIterator<(K, V)> for Map {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        entries.into_iter().fold(Self::default(), |map, (key, value)| map.with(key.as_ref(), value))
    }
}
