//! The patterns of Java's `DateTimeFormatter`, with which DolphinScheduler formats a local time.
//!
//! Names and weeks depend on the server's locale. These are the American ones: names are English,
//! a week starts on Sunday, and the first week of a year has 1 January in it.

use super::dates::{Date, shift};
use crate::text::{Text, quoted};

const TIME_LETTERS: &str = "aHhKkmsSnAN";

/// Whether a pattern has a field whose text depends on the locale.
pub fn depends_on_locale(expression: &str) -> bool {
    let pattern = expression.rsplit('(').next().unwrap_or(expression);
    let unquoted = String::from_iter(pattern.split('\'').step_by(2));
    unquoted.contains(['Y', 'w', 'W', 'e', 'c', 'E', 'a', 'G'])
        || ["MMM", "LLL", "QQQ", "qqq"].iter().any(|it| unquoted.contains(it))
}

enum Field {
    Strftime(&'static str),
    Computed(Text),
}

/// The date is that of `day`. The time of day is that of `time`, since `start_of` has lost it.
pub fn format(mut pattern: &str, day: &str, time: &str) -> Option<Date> {
    let (mut text, mut example) = (Text::default(), String::new());
    let (mut source, mut format) = (day, String::new());
    while let Some(c) = pattern.chars().next() {
        if !c.is_ascii_alphabetic() {
            let literal = literal(&mut pattern)?;
            format += &literal.replace('%', "%%");
            example += &literal;
            continue;
        }
        // Each `p` is one place of the width to which the next field is padded with spaces.
        let width = pattern.len() - pattern.trim_start_matches('p').len();
        pattern = &pattern[width..];
        let c = pattern.chars().next()?;
        let count = pattern.find(|it| it != c).unwrap_or(pattern.len());
        let own = if TIME_LETTERS.contains(c) { time } else { day };
        let mut field = field(c, count, own)?;
        if width > 0 {
            let text = match field {
                Field::Strftime(format) => formatted(own, format),
                Field::Computed(text) => text,
            };
            let padded = format!("'%{width}s' | format({})", text.to_expression());
            field = Field::Computed(Text::expression(padded));
            example.push(' ');
        }
        if own != source || matches!(field, Field::Computed(_)) {
            text = text + formatted(source, &std::mem::take(&mut format));
        }
        match field {
            Field::Strftime(field) => format += field,
            Field::Computed(field) => text = text + field,
        }
        example += match (c, count) {
            ('Q' | 'q' | 'G', 4) => "a a",
            ('E' | 'a' | 'G', _) | ('M' | 'L' | 'Q' | 'q' | 'e' | 'c', 3..) => "a",
            _ => "1",
        };
        (source, pattern) = (own, &pattern[count..]);
    }
    Some(Date { text: text + formatted(source, &format), example })
}

/// Takes one character, or a text in quotes.
fn literal(pattern: &mut &str) -> Option<String> {
    let mut chars = pattern.chars();
    let literal = match chars.next()? {
        '{' | '}' | '#' => return None,
        // It opens an optional section, which a time always fills.
        '[' => String::new(),
        '\'' => {
            let mut text = String::new();
            loop {
                match chars.next()? {
                    '\'' if chars.as_str().starts_with('\'') => text.extend(chars.next()),
                    '\'' => break,
                    c => text.push(c),
                }
            }
            if text.is_empty() { "'".to_owned() } else { text }
        }
        c => c.to_string(),
    };
    *pattern = chars.as_str();
    Some(literal)
}

/// `None` for what Java refuses, such as the zone of a local time.
fn field(letter: char, count: usize, time: &str) -> Option<Field> {
    use Field::{Computed, Strftime};

    let number = |format: &str| format!("({time} | format_time('{format}') | int)");
    let computed = |number: String| Computed(padded(&number, count));
    let initial =
        |format: &str| Computed(Text::expression(format!("({time} | format_time('{format}'))[0]")));
    let saturday = shift(&format!("{} | start_of('week')", shift(time, 1, "d")), 5, "d");
    let quarter = format!("({} + 2) // 3", number("%m"));
    let seconds =
        || format!("({} * 3600 + {} * 60 + {})", number("%H"), number("%M"), number("%S"));
    Some(match (letter, count) {
        ('y' | 'u', 2) => Strftime("%y"),
        ('y' | 'u', ..=4) => Strftime("%Y"),
        ('y' | 'u', ..=19) => computed(number("%Y")),
        ('Y', 2) => Computed(formatted(&saturday, "%y")),
        ('Y', ..=19) => Computed(
            Text::literal("0".repeat(count.saturating_sub(4))) + formatted(&saturday, "%Y"),
        ),
        ('G', ..=3) => Strftime("AD"),
        ('G', 4) => Strftime("Anno Domini"),
        ('G', 5) => Strftime("A"),
        ('Q' | 'q', ..=2 | 5) => Computed(padded(&quarter, count % 4)),
        ('Q' | 'q', 3) => Computed(Text::literal("Q") + padded(&quarter, 1)),
        ('Q' | 'q', 4) => Computed(
            Text::expression(format!("['1st', '2nd', '3rd', '4th'][{quarter} - 1]"))
                + Text::literal(" quarter"),
        ),
        ('M' | 'L', 1) => Strftime("%-m"),
        ('M' | 'L', 2) => Strftime("%m"),
        ('M' | 'L', 3) => Strftime("%b"),
        ('M' | 'L', 4) => Strftime("%B"),
        ('M' | 'L', 5) => initial("%b"),
        ('w', ..=2) => computed(ordinal_week(&saturday)),
        ('W', 1) => computed(format!("({} + 12 - {}) // 7", number("%d"), number("%w"))),
        ('D', 1) => Strftime("%-j"),
        ('D', 2) => computed(number("%j")),
        ('D', 3) => Strftime("%j"),
        ('d', 1) => Strftime("%-d"),
        ('d', 2) => Strftime("%d"),
        ('F', 1) => computed(format!("({} - 1) % 7 + 1", number("%d"))),
        ('g', ..=19) => {
            let years = format!("({} - 1)", number("%Y"));
            let leap_days = format!("{years} // 4 - {years} // 100 + {years} // 400");
            computed(format!("{years} * 365 + {leap_days} + {} - 678576", number("%j")))
        }
        ('e', ..=2) | ('c', 1) => computed(format!("{} + 1", number("%w"))),
        ('E', ..=3) | ('e' | 'c', 3) => Strftime("%a"),
        ('E' | 'e' | 'c', 4) => Strftime("%A"),
        ('E' | 'e' | 'c', 5) => initial("%a"),
        ('a', 1) => Strftime("%p"),
        ('H', 1) => Strftime("%-H"),
        ('H', 2) => Strftime("%H"),
        ('h', 1) => Strftime("%-I"),
        ('h', 2) => Strftime("%I"),
        ('K', ..=2) => computed(format!("{} % 12", number("%H"))),
        ('k', ..=2) => computed(format!("({} + 23) % 24 + 1", number("%H"))),
        ('m', 1) => Strftime("%-M"),
        ('m', 2) => Strftime("%M"),
        ('s', 1) => Strftime("%-S"),
        ('s', 2) => Strftime("%S"),
        // A tick is a whole second.
        ('S', ..=9) | ('n', ..=19) => Computed(Text::literal("0".repeat(count))),
        ('A', ..=19) => computed(format!("{} * 1000", seconds())),
        ('N', ..=19) => computed(format!("{} * 1000000000", seconds())),
        _ => return None,
    })
}

/// Which of its year's such weekdays this day is, from 1.
pub fn ordinal_week(day: &str) -> String {
    format!("(({day} | format_time('%j') | int) + 6) // 7")
}

pub fn padded(number: &str, width: usize) -> Text {
    Text::expression(match width {
        ..=1 => format!("({number}) | string"),
        _ => format!("'%0{width}d' | format({number})"),
    })
}

pub fn formatted(time: &str, format: &str) -> Text {
    match format.replace("%%", "").contains('%') {
        true => Text::expression(format!("{time} | format_time({})", quoted(format))),
        false => Text::literal(format.replace("%%", "%")),
    }
}
