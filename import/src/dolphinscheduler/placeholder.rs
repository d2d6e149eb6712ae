//! What DolphinScheduler replaces in a task's text.

/// Longer than any name or date pattern.
const LONGEST_BYTES: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placeholder<'a> {
    /// `${name}`
    Parameter(&'a str),
    /// `$[pattern]`
    Date(&'a str),
}

impl<'a> Placeholder<'a> {
    /// The one that the text starts with, as it is written.
    pub fn at(text: &'a str) -> Option<(&'a str, Self)> {
        let text = &text[..text.floor_char_boundary(LONGEST_BYTES)];
        let inside = |open, close| Some(text.strip_prefix(open)?.split_once(close)?.0);
        let is_name = |name: &&str| name.chars().all(is_name_char);
        // One digit is left alone, for the sake of JSON paths such as `$[0]`.
        let is_index = |it: &str| it.len() <= 1 && it.chars().all(|c| c.is_ascii_digit());
        let is_pattern = |it: &&str| !it.contains(['$', '\n']) && !is_index(it);
        let (inside, placeholder) = match inside("${", '}').filter(is_name) {
            Some("") => return None,
            Some(name) => (name, Self::Parameter(name)),
            None => inside("$[", ']').filter(is_pattern).map(|it| (it, Self::Date(it)))?,
        };
        Some((&text[..inside.len() + 3], placeholder))
    }

    /// What is between its brackets.
    pub fn name(self) -> &'a str {
        let (Self::Parameter(name) | Self::Date(name)) = self;
        name
    }
}

/// DolphinScheduler takes any name, but with other signs it is far more often bash's `${a:-b}`.
pub fn is_name_char(c: char) -> bool {
    c.is_alphanumeric() || "_-. ".contains(c) || !c.is_ascii()
}

/// The text in parts, of which some are placeholders.
pub fn parts(mut text: &str) -> impl Iterator<Item = (&str, Option<Placeholder<'_>>)> {
    std::iter::from_fn(move || {
        let first = text.chars().next()?.len_utf8();
        let plain = || &text[..text[first..].find('$').map_or(text.len(), |next| first + next)];
        let (part, placeholder) = Placeholder::at(text).unzip();
        let part = part.unwrap_or_else(plain);
        text = &text[part.len()..];
        Some((part, placeholder))
    })
}
