//! The report for people. It opens with counts, and its length hardly grows with the estate's size.

use std::collections::BTreeMap;
use std::fmt;

use super::causes::{self, Cause};
use super::{NOTES_FILE, Note, Report, Tally, Topic};

/// For each topic.
const CAUSES_SHOWN: usize = 30;
/// For each cause.
const MESSAGES_SHOWN: usize = 20;
/// For each message.
const PLACES_SHOWN: usize = 20;
const TEXT_SHOWN_CHARS: usize = 600;

impl Topic {
    fn heading(self) -> &'static str {
        match self {
            Self::NotCarried => {
                "Not carried over: until you rewrite them, these tasks fail, and these schedules and starts never fire"
            }
            Self::Supply => "To supply",
            Self::Differs => "Works differently",
            Self::Remark => "Good to know",
        }
    }

    fn label(self) -> &'static str {
        match self {
            Self::NotCarried => "To rewrite",
            Self::Supply => "To supply",
            Self::Differs => "Different",
            Self::Remark => "Good to know",
        }
    }
}

impl Report {
    /// The opening of the report: its counts, in all and by cause.
    pub fn summary(&self) -> String {
        fmt::from_fn(|f| self.write_summary(f, &causes::of(&self.notes))).to_string()
    }

    fn write_summary(&self, f: &mut fmt::Formatter, causes: &[Cause]) -> fmt::Result {
        let counts = self.counts();
        writeln!(f, "# Import report")?;
        write_tallies(f, "", [("Workflows", &counts.workflows), ("Tasks", &counts.tasks)])?;
        if !causes.is_empty() {
            writeln!(f, "\n| | Workflows | Tasks | Cause |\n|---|--:|--:|---|")?;
        }
        for of_topic in causes.chunk_by(|a, b| a.topic == b.topic) {
            let label = of_topic[0].topic.label();
            for Cause { cause, workflows, tasks, .. } in of_topic.iter().take(CAUSES_SHOWN) {
                // A bar ends a table's cell even in backticks.
                let cause = inert(cause).replace('|', "\\|");
                writeln!(f, "| {label} | {workflows} | {tasks} | {cause} |")?;
            }
            if of_topic.len() > CAUSES_SHOWN {
                writeln!(f, "| {label} | | | {} rarer causes |", of_topic.len() - CAUSES_SHOWN)?;
            }
        }
        if counts.namespaces.len() > 1 {
            let rows = counts.namespaces.iter().map(|(name, tally)| (name.as_str(), tally));
            write_tallies(f, "Workflows of", rows)?;
        }
        Ok(())
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let causes = causes::of(&self.notes);
        self.write_summary(f, &causes)?;
        writeln!(f, "\nWorkflows: {}.\n", some_of(&self.workflows))?;
        writeln!(
            f,
            "Any schedule starts disabled. Check the ticks with `remora import compare`, and then \
             follow \"Move an estate\" in the manual.\n\
             Long lists are cut short here. `{NOTES_FILE}` has every note, one on each line."
        )?;
        for of_topic in causes.chunk_by(|a, b| a.topic == b.topic) {
            writeln!(f, "\n## {}\n", of_topic[0].topic.heading())?;
            of_topic.iter().take(CAUSES_SHOWN).try_for_each(|cause| write_notes(f, cause))?;
            if of_topic.len() > CAUSES_SHOWN {
                writeln!(f, "- And {} rarer causes.", of_topic.len() - CAUSES_SHOWN)?;
            }
        }
        Ok(())
    }
}

fn write_tallies<'a>(
    f: &mut fmt::Formatter,
    heading: &str,
    rows: impl IntoIterator<Item = (&'a str, &'a Tally)>,
) -> fmt::Result {
    writeln!(f, "\n| {heading} | Carried over | Different | To rewrite |\n|---|--:|--:|--:|")?;
    rows.into_iter().try_for_each(|(name, Tally { carried_over, different, to_rewrite })| {
        writeln!(f, "| {} | {carried_over} | {different} | {to_rewrite} |", inert(name))
    })
}

/// Each message once, after the places that it is about.
fn write_notes(f: &mut fmt::Formatter, cause: &Cause) -> fmt::Result {
    let mut messages = BTreeMap::<_, Vec<_>>::new();
    for Note { workflow, task, message, .. } in &cause.notes {
        let place = task.as_ref().map_or(workflow.clone(), |task| format!("{workflow}/{task}"));
        messages.entry(message).or_default().push(place);
    }
    for (message, places) in messages.iter().take(MESSAGES_SHOWN) {
        writeln!(f, "- {}: {}", some_of(places), inert(message))?;
    }
    match messages.len().saturating_sub(MESSAGES_SHOWN) {
        0 => Ok(()),
        more => writeln!(f, "- And {more} more of the kind: {}", inert(&cause.cause)),
    }
}

fn some_of(names: &[String]) -> String {
    let shown = Vec::from_iter(names.iter().take(PLACES_SHOWN).map(|name| inert(name))).join(", ");
    match names.len().saturating_sub(PLACES_SHOWN) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// One line that Markdown shows as it is, except that what is in backticks is code.
fn inert(text: &str) -> String {
    let is_layout =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let mut chars = text.chars().map(|c| if is_layout(c) { ' ' } else { c });
    let mut line = String::from_iter(chars.by_ref().take(TEXT_SHOWN_CHARS));
    line.extend(chars.next().map(|_| '…'));

    // Markdown pairs adjacent backticks by other rules, so a text that has them gets no code.
    let has_code = line.matches('`').count().is_multiple_of(2) && !line.contains("``");
    let has_formula = line.matches('$').count() > 1;
    let (chars, mut inert, mut is_code) = (Vec::from_iter(line.chars()), String::new(), false);
    for (index, &c) in chars.iter().enumerate() {
        let is_letter = |index| chars.get(index).is_some_and(|c: &char| c.is_alphanumeric());
        let is_markup = match c {
            '`' if has_code => {
                is_code = !is_code;
                false
            }
            '_' => !(is_letter(index.wrapping_sub(1)) && is_letter(index + 1)),
            '$' => has_formula,
            _ => "\\`*[<&~".contains(c),
        };
        if is_markup && !is_code {
            inert.push('\\');
        }
        inert.push(c);
    }
    inert
}
