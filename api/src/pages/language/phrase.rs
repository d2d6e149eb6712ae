//! A template's own text, with the values and links that go into it.

use std::fmt::{self, Display};

use askama::filters::{Escaper, Html, HtmlSafe};

/// The wording is ours, so its tags are kept. The values are escaped.
pub struct Phrase {
    wording: &'static str,
    values: Vec<String>,
    links: Vec<String>,
}

impl Phrase {
    pub fn new(wording: &'static str) -> Self {
        Self { wording, values: Vec::new(), links: Vec::new() }
    }

    /// Fills the next `{}` with text.
    pub fn with(mut self, value: impl Display) -> Self {
        self.values.push(escaped(&value.to_string()));
        self
    }

    /// Fills the next `{}` with HTML.
    pub fn markup(mut self, value: impl HtmlSafe) -> Self {
        self.values.push(value.to_string());
        self
    }

    /// Gives the next `<a>` its address.
    pub fn link(mut self, address: impl Display) -> Self {
        self.links.push(escaped(&address.to_string()));
        self
    }
}

impl HtmlSafe for Phrase {}

impl Display for Phrase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut links = self.links.iter();
        for part in parts(self.wording) {
            match part {
                // A script fills the holes that the template leaves.
                Part::Hole { index, written } => {
                    f.write_str(self.values.get(index).map_or(written, String::as_str))?
                }
                Part::Words(mut words) => {
                    while let Some((before, after)) = words.split_once("<a>") {
                        write!(f, "{before}<a href=\"{}\">", links.next().map_or("", |it| it))?;
                        words = after;
                    }
                    f.write_str(words)?
                }
            }
        }
        Ok(())
    }
}

pub fn escaped(text: &str) -> String {
    let mut html = String::with_capacity(text.len());
    Html.write_escaped_str(&mut html, text).expect("a string takes all that is written");
    html
}

pub enum Part {
    Words(&'static str),
    Hole { index: usize, written: &'static str },
}

/// Splits a wording at its holes. `{}` is the next value, and `{2}` the second.
pub fn parts(mut rest: &'static str) -> impl Iterator<Item = Part> {
    let mut next_indexes = 0..;
    std::iter::from_fn(move || {
        let (part, length) = match rest.as_bytes() {
            [] => return None,
            [b'{', b'}', ..] => (Part::Hole { index: next_indexes.next()?, written: "{}" }, 2),
            [b'{', digit @ b'1'..=b'9', b'}', ..] => {
                (Part::Hole { index: usize::from(digit - b'1'), written: &rest[..3] }, 3)
            }
            [_, others @ ..] => {
                let length = 1 + others.iter().take_while(|&&byte| byte != b'{').count();
                (Part::Words(&rest[..length]), length)
            }
        };
        rest = &rest[length..];
        Some(part)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_stay_text_wherever_a_language_puts_them() {
        let phrase =
            Phrase::new("<a>{2}</a> 的 {1}，{3} {x}").with("<a>{2}").with(7).link("/?a&\"");
        let html = "<a href=\"/?a&#38;&#34;\">7</a> 的 &#60;a&#62;{2}，{3} {x}";
        assert_eq!(phrase.to_string(), html);
    }
}
