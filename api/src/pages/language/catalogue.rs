//! The entries of `locales/zh/`, and the search for those that make up a message.
//!
//! A message can fit several patterns, or one in several ways. The reading that accounts for the most
//! of it wins. What no pattern accounts for stays as it was written.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::LazyLock;

use remora_core::text::{Piece, Text};

use super::pattern::{Hole, Pattern};
use super::phrase::{Part, parts};

macro_rules! files {
    ($($area:literal),*) => {
        [$(include_str!(concat!("../../../locales/zh/", $area, ".txt"))),*]
    };
}

const FILES: &[&str] = &files![
    "pages", "forms", "messages", "problems", "access", "sign_in", "alerts", "editor", "manage",
    "map", "repairs"
];

/// It is read when the first page is asked for in Chinese.
pub static CHINESE: LazyLock<Catalogue> = LazyLock::new(|| Catalogue::parse(FILES));

/// Bounds the search for one message, which may quote anything. Our own longest take a few hundred.
const STEPS: usize = 1000;
/// Bounds how deep messages lie within messages.
const DEPTH: usize = 12;

#[derive(Default)]
pub struct Catalogue {
    phrases: HashMap<&'static str, &'static str>,
    /// The messages that have no holes.
    whole: HashMap<String, &'static str>,
    /// By their first byte. Those that begin with a hole have none.
    patterns: HashMap<Option<u8>, Vec<(Pattern, &'static str)>>,
}

impl Catalogue {
    fn parse(files: &[&'static str]) -> Self {
        let mut catalogue = Self::default();
        let lines = files.iter().flat_map(|file| file.lines()).filter(|it| !it.starts_with('#'));
        for (english, translation) in lines.filter_map(|line| line.split_once(" => ")) {
            catalogue.phrases.entry(english).or_insert(translation);
            // A sentence is also found before another, where the full stop belongs to the pattern
            // that joins them.
            let sentence = english.strip_suffix('.').filter(|it| *it != "{message}");
            let (english, translation) =
                sentence.zip(translation.strip_suffix('。')).unwrap_or((english, translation));
            let mut forms = vec![english.replace("(s)", "s"), english.replace("(s)", "")];
            forms.dedup();
            for form in forms {
                match Pattern::parse(&form) {
                    it if it.holes.is_empty() => {
                        catalogue.whole.entry(form).or_insert(translation);
                    }
                    pattern => {
                        let alike = catalogue.patterns.entry(pattern.first_byte()).or_default();
                        alike.push((pattern, translation));
                    }
                }
            }
        }
        // If the steps run out, the most telling patterns have been tried.
        for alike in catalogue.patterns.values_mut() {
            alike.sort_by_key(|(pattern, _)| std::cmp::Reverse(pattern.weight));
        }
        catalogue
    }

    pub fn phrase(&self, english: &str) -> Option<&'static str> {
        self.phrases.get(english).copied()
    }

    /// Runs and times keep their types. `None` if no entry fits.
    pub fn translate(&self, message: &Text) -> Option<Text> {
        let text = &message.to_string();
        let mut search = Search { catalogue: self, text, steps: STEPS, known: HashMap::new() };
        let reading = search.read(0..text.len(), 0)?;
        let (mut translated, typed) = (Vec::new(), typed_spans(message));
        for segment in reading.segments {
            match segment {
                Segment::Translated(words) => push_words(&mut translated, words),
                Segment::Kept(Range { mut start, end }) => {
                    let within = start..=end;
                    let is_kept = |it: &Range<_>| within.contains(&it.start) && it.end <= end;
                    for (span, piece) in typed.iter().filter(|(span, _)| is_kept(span)) {
                        push_words(&mut translated, &text[start..span.start]);
                        translated.push(piece.clone());
                        start = span.end;
                    }
                    push_words(&mut translated, &text[start..end]);
                }
            }
        }
        Some(Text(translated))
    }
}

/// A message of one word is a name, even if it is spelled like one of our own words. A task can wait
/// for one that is called `approve`.
pub fn is_name(message: &str) -> bool {
    !message.contains(' ')
}

/// Where the runs and times of a message are in its plain string.
fn typed_spans(message: &Text) -> Vec<(Range<usize>, Piece)> {
    let mut end = 0;
    let spans = message.0.iter().map(|piece| {
        let start = end;
        end += Text(vec![piece.clone()]).to_string().len();
        (start..end, piece)
    });
    let typed = spans.filter(|(_, piece)| !matches!(piece, Piece::Words(_)));
    typed.map(|(span, piece)| (span, piece.clone())).collect()
}

/// Joins neighbours, so that a pair of backticks is in one piece.
fn push_words(pieces: &mut Vec<Piece>, words: &str) {
    match pieces.last_mut() {
        Some(Piece::Words(last)) => last.push_str(words),
        _ => pieces.push(Piece::Words(words.to_owned())),
    }
}

#[derive(Clone)]
enum Segment {
    Translated(&'static str),
    Kept(Range<usize>),
}

#[derive(Clone)]
struct Reading {
    segments: Vec<Segment>,
    /// How many bytes of the message it translates.
    weight: usize,
}

impl Reading {
    fn kept(span: Range<usize>) -> Self {
        Self { segments: vec![Segment::Kept(span)], weight: 0 }
    }
}

struct Search<'a> {
    catalogue: &'a Catalogue,
    text: &'a str,
    steps: usize,
    known: HashMap<Range<usize>, Option<Reading>>,
}

impl Search<'_> {
    fn read_whole(&self, span: Range<usize>) -> Option<Reading> {
        let translation = self.catalogue.whole.get(&self.text[span.clone()])?;
        Some(Reading { segments: vec![Segment::Translated(translation)], weight: span.len() })
    }

    fn read_message(&mut self, span: Range<usize>, depth: usize) -> Option<Reading> {
        if is_name(&self.text[span.clone()]) { None } else { self.read(span, depth) }
    }

    fn read(&mut self, span: Range<usize>, depth: usize) -> Option<Reading> {
        if let Some(whole) = self.read_whole(span.clone()) {
            return Some(whole);
        }
        if let Some(known) = self.known.get(&span) {
            return known.clone();
        }
        if depth == DEPTH || self.steps == 0 {
            return None;
        }
        let mut best = None::<Reading>;
        let (patterns, first) = (&self.catalogue.patterns, self.text[span.clone()].bytes().next()?);
        let candidates = [Some(first), None].into_iter().filter_map(|key| patterns.get(&key));
        for (pattern, translation) in candidates.flatten() {
            for filling in pattern.fillings(self.text, span.clone(), &mut self.steps) {
                let reading = self.read_as(pattern, translation, filling, depth);
                let to_beat = best.as_ref().map_or(0, |best| best.weight);
                best = reading.filter(|it| it.weight > to_beat).or(best);
            }
        }
        self.known.insert(span, best.clone());
        best
    }

    fn read_as(
        &mut self,
        pattern: &Pattern,
        translation: &'static str,
        filling: Vec<Range<usize>>,
        depth: usize,
    ) -> Option<Reading> {
        let mut values = Vec::new();
        for ((hole, _), span) in pattern.holes.iter().zip(filling) {
            values.push(match hole {
                // Punctuation alone is no sign that a text is ours, so all that it joins must be.
                Hole::Message if pattern.weight == 0 => self.read_message(span, depth + 1)?,
                Hole::Message => {
                    self.read_message(span.clone(), depth + 1).unwrap_or(Reading::kept(span))
                }
                Hole::Word => self.read_whole(span)?,
                Hole::List => self.read_list(span),
                Hole::Name | Hole::Number | Hole::Text => Reading::kept(span),
            });
        }
        let segments = parts(translation).flat_map(|part| match part {
            Part::Words(words) => vec![Segment::Translated(words)],
            Part::Hole { index, .. } => values.get(index).map_or(vec![], |it| it.segments.clone()),
        });
        let weight = pattern.weight + values.iter().map(|it| it.weight).sum::<usize>();
        Some(Reading { segments: segments.collect(), weight })
    }

    /// The names are kept, also one that is spelled like a state.
    fn read_list(&mut self, span: Range<usize>) -> Reading {
        let cut = self.text[span.clone()].rfind(" and ").map(|at| span.start + at + 1);
        let is_cut_short = self.text[span.clone()].ends_with(" more");
        let rest = cut.filter(|_| is_cut_short).and_then(|cut| {
            let mut rest = self.read(cut..span.end, DEPTH - 1)?;
            rest.segments.insert(0, Segment::Kept(span.start..cut));
            Some(rest)
        });
        rest.unwrap_or(Reading::kept(span))
    }
}

#[cfg(test)]
mod tests {
    use remora_core::{Timestamp, text};

    use super::*;

    const ENTRIES: &str = "\
# A comment => is no entry
{message}. => {}。
{message}. {message} => {}。{}
failed => 失败
It is {word} now. => 现在{}。
The run goes on. => 运行继续。
{number} task(s) => {} 个任务
and {number} more => 等另外 {} 个
{list} failed: {message} => {} 失败：{}
run {number} of `{name}` until {name} => `{2}` 的运行 {1}，直到 {3}
exit code {number}: {text} => 退出码 {}：{}
{message}. A later run has succeeded => {}。后来成功了
";

    fn translated(message: &str) -> Option<String> {
        Catalogue::parse(&[ENTRIES]).translate(&message.into()).map(|it| it.to_string())
    }

    #[test]
    fn messages_are_translated_within_and_beside_each_other() {
        for (english, chinese) in [
            ("1 task", "1 个任务"),
            ("2 tasks", "2 个任务"),
            ("It is failed now. The run goes on.", "现在失败。运行继续。"),
            ("a and 3 more failed: exit code 1: x", "a 等另外 3 个 失败：退出码 1：x"),
            (
                "a failed: exit code 1: x. A later run has succeeded",
                "a 失败：退出码 1：x。后来成功了",
            ),
        ] {
            assert_eq!(translated(english).as_deref(), Some(chinese));
        }
    }

    #[test]
    fn what_users_and_engines_wrote_is_kept() {
        assert_eq!(translated("a failed: failed").unwrap(), "a 失败：failed");
        assert_eq!(translated("It is broken now."), None);
        assert_eq!(
            translated("failed failed: Out of memory.").unwrap(),
            "failed 失败：Out of memory."
        );
        assert_eq!(translated("exit code 2: 3 tasks").unwrap(), "退出码 2：3 tasks");
        for other in ["No such table. failed", "many tasks", "Übersicht. 失败.", "", "# A comment"]
        {
            assert_eq!(translated(other), None);
        }
    }

    #[test]
    fn runs_and_times_keep_their_types() {
        let message = text!(text::run(7), " of `etl` until ", Timestamp::UNIX_EPOCH);
        let pieces = [
            Piece::Words("`etl` 的运行 ".into()),
            Piece::Run(7),
            Piece::Words("，直到 ".into()),
            Piece::Time(Timestamp::UNIX_EPOCH),
            Piece::Words(String::new()),
        ];
        assert_eq!(Catalogue::parse(&[ENTRIES]).translate(&message).unwrap().0, pieces);
    }

    /// Messages as `core` puts them together, against the real catalogue.
    #[test]
    fn composed_messages_are_translated_to_their_ends() {
        for (english, chinese) in [
            (
                "load: run 5 failed: each: 1 of 40 items failed (each[3]): the process exited with \
                 code 1. A later run has succeeded",
                "load：运行 5 失败：each：40 个条目中有 1 个失败（each[3]）：进程以退出码 1 结束。\
                 之后的运行已成功",
            ),
            ("rejected by admin: it is too late: wait", "由 admin 驳回：it is too late: wait"),
            ("marked failed by ann: run 3 failed", "由 ann 标记为失败：run 3 failed"),
            (
                "retry requested by ann, of a, retry, on version 3, with day corrected",
                "ann 请求了重试：a, retry，使用版本 3，并更正了 day",
            ),
            (
                "a worker with the shell plugin and the label gpu=1, for the namespace ml; none is \
                 online and taking work",
                "符合要求的工作节点（要求：shell 插件，标签 gpu=1，服务于命名空间 ml）；\
                 目前没有在线且接收任务的节点",
            ),
            (
                "application app_1 failed: the process was killed",
                "应用 app_1 失败：the process was killed",
            ),
        ] {
            assert_eq!(CHINESE.translate(&english.into()).unwrap().to_string(), chinese);
        }
    }

    #[test]
    fn a_text_that_fits_in_countless_ways_loses_nothing() {
        let quoted = "é failed: x. ".repeat(2000) + "end";
        let chinese = translated(&quoted).unwrap_or(quoted);
        assert_eq!((chinese.matches('é').count(), chinese.matches('x').count()), (2000, 2000));
    }
}
