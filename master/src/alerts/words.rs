//! A message in words for people, cut to the size that a service takes.

use std::collections::BTreeMap;

use remora_api_types::AlertSummary;
use remora_core::alert::{Event, pace};
use remora_core::{some_of, word};

use super::message::{Message, reason_of};

const MESSAGE_CHARS: usize = 2000;
const LINE_CHARS: usize = 400;
const CAUSES: usize = 20;
/// The percentages of those sizes that are tried in turn.
const ROOMS: [usize; 9] = [100, 70, 50, 35, 25, 15, 10, 5, 2];

/// Turns users' text into what a service shows as plain text.
pub type Escape = fn(&str) -> String;

/// All but the links is escaped.
pub struct Words {
    pub headline: String,
    /// What has happened, and whose it is.
    pub details: Vec<String>,
    pub log: Vec<String>,
    /// For a folded message, its alerts by their causes.
    pub causes: Vec<String>,
    /// A label, and an address.
    pub links: Vec<(&'static str, String)>,
    /// The command that tells more, if there is no link.
    pub command: Option<String>,
}

impl Words {
    pub fn of(message: &Message, escape: Escape) -> Self {
        Self::within(message, ROOMS[0], escape)
    }

    /// The fullest rendering whose size `fits`. The headline and the links are always kept.
    pub fn fitted<T>(
        message: &Message,
        escape: Escape,
        render: impl Fn(Self) -> T,
        fits: impl Fn(&T) -> bool,
    ) -> T {
        let mut renderings = ROOMS.iter().map(|&room| render(Self::within(message, room, escape)));
        let last = renderings.next_back().expect("there are several rooms");
        renderings.find(fits).unwrap_or(last)
    }

    fn within(message: &Message, room: usize, escape: Escape) -> Self {
        let share = |whole: usize| (whole * room).div_ceil(100);
        let line = |text: &str| escape(&clipped(text, share(LINE_CHARS).max(40)));
        let (lead, more) = (&message.lead().alert, message.alerts.len() - 1);
        let more = if more > 0 { format!(", and {more} more") } else { String::new() };
        let date = lead.date.map(|date| format!(" for {date}")).unwrap_or_default();
        let event = word(&lead.event).replace('_', " ");

        let mut details = vec![escape(&clipped(&lead.message.to_string(), share(MESSAGE_CHARS)))];
        details.extend(lead.owner.as_ref().map(|owner| line(&format!("Owner: {owner}"))));
        // The end of a log is worth more than the length of its lines.
        let kept = (message.log.len() * (2 * room).min(100)).div_ceil(100);
        let log = message.log[message.log.len() - kept..].iter().map(|it| line(it)).collect();

        let mut causes = Vec::new();
        if message.alerts.len() > 1 {
            let all = by_cause(message);
            for alerts in all.iter().take(share(CAUSES)) {
                let names = Vec::from_iter(alerts.iter().map(|alert| owned_name(alert)));
                causes.push(line(&format!("{} × {}", alerts.len(), reason_of(alerts[0]))));
                causes.push(line(&format!("    {}", some_of(&names))));
            }
            let left_out: usize = all.iter().skip(share(CAUSES)).map(Vec::len).sum();
            causes.extend((left_out > 0).then(|| format!("{left_out} × other causes")));
        }

        let links = [("Open", message.link_to(lead)), ("All of them", message.link_to_all())];
        let links = links.into_iter().filter_map(|(label, link)| Some((label, link?)));
        Self {
            headline: format!("{}{date}: {event}{more}", line(&name(lead))),
            details,
            log,
            causes,
            links: links.collect(),
            command: message.public_url.is_none().then(|| line(&command(message))),
        }
    }

    /// Everything below the headline, as lines. `quote` sets the log apart.
    pub fn body(&self, quote: impl Fn(&[String]) -> String) -> String {
        let mut lines = self.details.clone();
        if !self.log.is_empty() {
            lines.push(format!("The log ends with:\n{}", quote(&self.log)));
        }
        if !self.causes.is_empty() {
            lines.push(format!("In all:\n{}", self.causes.join("\n")));
        }
        lines.extend(self.links.iter().map(|(label, link)| format!("{label}: {link}")));
        lines.extend(self.command.iter().map(|command| format!("See: {command}")));
        lines.join("\n")
    }

    pub fn plain_body(&self) -> String {
        self.body(|log| Vec::from_iter(log.iter().map(|line| format!("| {line}"))).join("\n"))
    }
}

/// What the alert is about.
fn name(alert: &AlertSummary) -> String {
    match alert {
        AlertSummary { workflow: Some(workflow), run: Some(run), .. } => {
            format!("{workflow}, run {run}")
        }
        AlertSummary { workflow: Some(workflow), .. } => workflow.to_string(),
        AlertSummary { worker: Some(worker), .. } => format!("worker {worker}"),
        AlertSummary { event: Event::Test, connection, .. } => connection.clone(),
        _ => "the database".to_owned(),
    }
}

fn owned_name(alert: &AlertSummary) -> String {
    let owner = alert.owner.as_ref().map(|owner| format!(" ({owner})")).unwrap_or_default();
    name(alert).replace(", run ", " run ") + &owner
}

fn command(message: &Message) -> String {
    match &message.lead().alert {
        _ if message.alerts.len() > 1 => {
            format!("remora alerts --sent-with {}", message.alerts[0].alert.id)
        }
        AlertSummary { run: Some(run), .. } => format!("remora status {run}"),
        AlertSummary { workflow: Some(it), .. } => format!("remora workflows ticks {it}"),
        AlertSummary { worker: Some(_), .. } => "remora workers".to_owned(),
        _ => "remora doctor".to_owned(),
    }
}

/// The rarest cause first, since a storm would otherwise hide it.
fn by_cause(message: &Message) -> Vec<Vec<&AlertSummary>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for it in &message.alerts {
        groups.entry(pace::cause(&reason_of(&it.alert))).or_default().push(&it.alert);
    }
    let mut groups = Vec::from_iter(groups.into_values());
    groups.sort_by_key(Vec::len);
    groups
}

pub fn clipped(text: &str, chars: usize) -> String {
    match text.char_indices().nth(chars) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// Text that makes no link and no `@` mention. Chat programs link whatever looks like an address, even in
/// plain text, and have no escape for that. So the marks of one are replaced by marks that look alike.
pub fn unlinked(text: &str) -> String {
    let chars = Vec::from_iter(text.chars().filter(|c| !c.is_control() || "\n\t".contains(*c)));
    let inert = chars.iter().enumerate().map(|(at, &c)| {
        let (before, after) = (at.checked_sub(1).map(|at| chars[at]), chars.get(at + 1));
        match c {
            '@' => '\u{ff20}',
            ':' if after == Some(&'/') => '\u{2236}',
            '(' if before == Some(']') => '\u{ff08}',
            '.' if after.is_some_and(|it| it.is_alphanumeric()) => '\u{2024}',
            other => other,
        }
    });
    inert.collect()
}

/// As [`unlinked`], and with no tag such as Feishu's `<at>` or WeCom's `<a>`.
pub fn untagged(text: &str) -> String {
    unlinked(text).replace('<', "\u{2039}")
}
