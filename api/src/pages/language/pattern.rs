//! The English side of an entry for a message, such as `task {name} failed: {message}`.

use std::ops::Range;

/// What a hole of a pattern takes. Only a word and a message are translated.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hole {
    /// Has no space in it.
    Name,
    Number,
    Text,
    /// Names, which may end in "and 3 more".
    List,
    /// One of our own, such as a state. It must have an entry.
    Word,
    Message,
}

const HOLES: [(&str, Hole); 6] = [
    ("{name}", Hole::Name),
    ("{number}", Hole::Number),
    ("{text}", Hole::Text),
    ("{list}", Hole::List),
    ("{word}", Hole::Word),
    ("{message}", Hole::Message),
];

impl Hole {
    /// The length of the longest start of `text` that can fill this hole.
    fn reach(self, text: &str) -> usize {
        let end = match self {
            Self::Name => text.find(char::is_whitespace),
            Self::Number => text.find(|c: char| !c.is_ascii_digit() && !"-.,".contains(c)),
            Self::Text | Self::List | Self::Word | Self::Message => None,
        };
        end.unwrap_or(text.len())
    }
}

pub struct Pattern {
    start: String,
    /// Each hole, with the words after it.
    pub holes: Vec<(Hole, String)>,
    /// How much of a message it accounts for: the length of all but its holes. It is 0 for a pattern
    /// that only joins others with punctuation.
    pub weight: usize,
}

impl Pattern {
    pub fn parse(mut rest: &str) -> Self {
        let (mut kinds, mut words) = (Vec::new(), Vec::new());
        let first_hole = |text: &str| {
            let found = HOLES.iter().filter_map(|it| Some((text.find(it.0)?, *it)));
            found.min_by_key(|(at, _)| *at)
        };
        while let Some((at, (written, kind))) = first_hole(rest) {
            words.push(rest[..at].to_owned());
            kinds.push(kind);
            rest = &rest[at + written.len()..];
        }
        words.push(rest.to_owned());
        let own = words.concat();
        let weight = if own.contains(char::is_alphabetic) { own.len() } else { 0 };
        Self { start: words.remove(0), holes: kinds.into_iter().zip(words).collect(), weight }
    }

    pub fn first_byte(&self) -> Option<u8> {
        self.start.bytes().next()
    }

    /// The ways in which `text[span]` fills the holes, with the shortest first hole first. Each try
    /// costs one of `steps`.
    pub fn fillings(
        &self,
        text: &str,
        span: Range<usize>,
        steps: &mut usize,
    ) -> Vec<Vec<Range<usize>>> {
        let (mut found, message) = (Vec::new(), &text[span.clone()]);
        if message.starts_with(&self.start)
            && self.holes.last().is_some_and(|(_, end)| message.ends_with(end))
            && self.holes.iter().all(|(_, words)| message.contains(words))
        {
            let from = span.start + self.start.len();
            self.fill(&text[..span.end], from, &mut Vec::new(), &mut found, steps);
        }
        found
    }

    fn fill(
        &self,
        text: &str,
        from: usize,
        filled: &mut Vec<Range<usize>>,
        found: &mut Vec<Vec<Range<usize>>>,
        steps: &mut usize,
    ) {
        let (hole, after) = &self.holes[filled.len()];
        let (rest, is_last) = (&text[from..], filled.len() + 1 == self.holes.len());
        let lengths = match is_last {
            true => Vec::from_iter(rest.strip_suffix(after).map(str::len)),
            false => rest.match_indices(after).map(|(at, _)| at).take(*steps).collect(),
        };
        let allowed = 1..=hole.reach(rest);
        for length in lengths.into_iter().filter(|length| allowed.contains(length)) {
            let Some(left) = steps.checked_sub(1) else { return };
            *steps = left;
            filled.push(from..from + length);
            match is_last {
                true => found.push(filled.clone()),
                false => self.fill(text, from + length + after.len(), filled, found, steps),
            }
            filled.pop();
        }
    }
}
