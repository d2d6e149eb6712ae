//! The workflow for one entry.

use std::collections::BTreeMap;

use remora_core::schedule::{Cron, Schedule, parse_timezone};
use remora_core::zone::Tz;

use super::command::{Command, program};
use super::lines::{Entry, first_word};
use super::{Daemon, Format, Options, format, times};
use crate::draft::{Task, Workflow};
use crate::names::Names;
use crate::original::{self, Original};
use crate::text::{BACKGROUND, Text, has_background_job, is_identifier, shell_word, with_input};
use crate::yaml::Map;
use crate::{Result, Topic, ticks};

type Notes = Vec<(Topic, String)>;

/// Cron reads these itself, or sets them whatever the crontab says.
const FOR_CRON: [&str; 5] = ["CRON_TZ", "LOGNAME", "MAILFROM", "MAILTO", "RANDOM_DELAY"];

/// In a task's `env`, these would reach the bash that starts the job's shell, and change or break it.
const FOR_THE_JOB_ALONE: [&str; 8] =
    ["BASH", "ENV", "IFS", "LD_", "PATH", "POSIXLY_CORRECT", "REMORA_", "SHELLOPTS"];

/// An entry, with all that bears on it.
pub struct Job<'a> {
    pub entry: Entry<'a>,
    pub options: &'a Options,
    pub format: Format,
    pub variables: &'a BTreeMap<&'a str, &'a str>,
    pub comments: &'a [&'a str],
}

impl Job<'_> {
    /// An error goes on from "line N".
    pub fn draft(&self, names: &mut Names) -> Result<Workflow> {
        let (user, line) = match (self.format, first_word(self.entry.rest)) {
            (Format::System, Some((user, line))) => (Some(user), line),
            (Format::System, None) => (Some(self.entry.rest), ""),
            (Format::User, _) => (None, self.entry.rest),
        };
        let command = Command::read(line, self.options.daemon);
        if command.is_cut_short() && self.may_be_any_cron() {
            return Err("has a `%`, at which most crons end the command. If yours does, give `--cron vixie` \
                        or `--cron debian`. If it does not, give `--cron busybox` or `--cron supercronic`"
                .to_owned());
        }
        let written = format!("{} {}", self.entry.when, self.entry.rest);
        let mut task =
            Task { name: "job".to_owned(), original: written.clone(), ..Task::default() };
        let description = Some(self.comments.join("\n")).filter(|it| !it.trim().is_empty());
        let mut keys = Map::default().with_some("description", description);
        let (original, mut notes) = (self.original(), Vec::new());

        match (self.schedule(&original, &mut notes), user) {
            (Err(cause), _) => task.give_up(&cause),
            (_, Some(user)) if !format::could_be_user(user) => {
                task.give_up(&format!("`{user}` stands where a system crontab names a user"));
            }
            _ if command.text.trim().is_empty() => task.give_up("it has no command"),
            (Ok(schedule), _) => {
                let overlap = if command.is_single || self.is(Daemon::Supercronic) {
                    "skip"
                } else {
                    "allow"
                };
                keys.set("schedule", schedule.with("catchup", "none").with("overlap", overlap));
                keys.set("starts_disabled", true);
                task.work = self.work(user, &command);
                notes.extend(self.notes_on_variables());
                notes.extend(self.notes_on_command(user, line, &command));
            }
        }
        let original = Some(Original { name: written, is_on: Some(true), schedule: original })
            .filter(|_| !self.is_at_boot());
        let name = names.claim(program(&command.text));
        Ok(Workflow { name, keys, tasks: vec![task], notes, original, ..Workflow::default() })
    }

    fn is(&self, daemon: Daemon) -> bool {
        self.options.daemon == Some(daemon)
    }

    /// Only Vixie's family has system crontabs.
    fn may_be_any_cron(&self) -> bool {
        self.options.daemon.is_none() && self.format == Format::User
    }

    fn is_at_boot(&self) -> bool {
        self.entry.when.eq_ignore_ascii_case("@reboot")
    }

    fn own_zone(&self) -> Option<&str> {
        let zone = self.variables.get("CRON_TZ").copied();
        zone.filter(|zone| !zone.is_empty() && !self.is(Daemon::Debian))
    }

    fn zone_name(&self) -> &str {
        self.own_zone().unwrap_or(self.options.timezone.unwrap_or(Tz::UTC).name())
    }

    fn original(&self) -> original::Schedule {
        original::Schedule::Cron {
            expression: self.entry.when.to_owned(),
            timezone: self.zone_name().to_owned(),
            daemon: self.options.daemon,
            has_own_zone: self.own_zone().is_some(),
        }
    }

    fn cron(&self, daemon: Option<Daemon>) -> Result<Cron> {
        ticks::cron::check(self.entry.when, daemon)?;
        let seed = self
            .entry
            .rest
            .bytes()
            .fold(0, |seed: u32, byte| seed.wrapping_mul(31).wrapping_add(byte.into()));
        times::translate(self.entry.when, daemon, seed)
    }

    fn schedule(&self, original: &original::Schedule, notes: &mut Notes) -> Result<Map> {
        if self.is_at_boot() {
            return Err("@reboot is no schedule: make the job a service".to_owned());
        }
        let because = |cause| format!("its schedule cannot be read: {cause}");
        let (cron, when) = (self.cron(self.options.daemon).map_err(because)?, self.entry.when);
        let timezone = parse_timezone(self.zone_name()).map_err(|error| because(error.message))?;
        match (self.own_zone(), self.options.timezone) {
            (None, None) => notes.push((Topic::Differs, "times are read in UTC: if cron's machine had another zone, import again with --timezone".to_owned())),
            (Some(_), _) if self.options.daemon.is_none() => notes.push((Topic::Remark, "CRON_TZ sets its zone: Debian's cron ignores it, so for that one import again with `--cron debian`".to_owned())),
            _ => {}
        }
        if when.contains('~') {
            notes.push((
                Topic::Remark,
                format!("its random time is now fixed: `{when}` has become `{cron}`"),
            ));
        } else if !when.split_whitespace().eq(cron.to_string().split_whitespace()) {
            notes.push((
                Topic::Remark,
                format!("its times are spelled differently: `{when}` fired as `{cron}` does"),
            ));
        }
        let schedule = Schedule { timezone, ..cron.clone().into() };
        if self.may_be_any_cron()
            && self.cron(Some(Daemon::Busybox)).is_ok_and(|it| picks_other_days(&it, &cron))
        {
            notes.push((
                Topic::Remark,
                "BusyBox would pick other days: for that cron, import again with `--cron busybox`"
                    .to_owned(),
            ));
        }
        let note = ticks::note_on_clock_changes(original, &schedule, self.options.now);
        notes.extend(note.map(|note| (Topic::Differs, note)));
        Ok(Map::of("cron", cron.to_string()).with("timezone", timezone.name()))
    }

    /// Cron starts its shell by its whole path, in the home folder, and with no `-e`.
    fn work(&self, user: Option<&str>, command: &Command) -> Map {
        let is_for_the_job_alone = |name: &str| {
            let is_it = |it: &&str| {
                name == *it || name.starts_with(it) && ["BASH", "LD_", "REMORA_"].contains(it)
            };
            !is_identifier(name) || FOR_THE_JOB_ALONE.iter().any(is_it)
        };
        let variables = self.variables.iter().filter(|(name, _)| !FOR_CRON.contains(name));
        let (late, env): (Vec<_>, Vec<_>) =
            variables.partition(|(name, _)| is_for_the_job_alone(name));
        let mut words =
            Vec::from_iter(late.iter().map(|(name, it)| shell_word(&format!("{name}={it}"))));
        if !words.is_empty() {
            words.insert(0, if words[0].starts_with('-') { "env --" } else { "env" }.to_owned());
        }
        let shell = self.variables.get("SHELL").unwrap_or(&"/bin/sh");
        words.extend([shell, "-c", command.text.trim_end()].map(shell_word));
        let run_as = user.filter(|user| *user != "root");
        // An account such as `nobody` has no home folder.
        let home = if run_as.is_some() { "cd 2>/dev/null || cd /" } else { "cd" };
        let script = format!("{home}; exec {}", words.join(" "));
        let script = command.input.as_ref().map_or(script.clone(), |it| with_input(&script, it));
        Map::of("run", script)
            .with(
                "env",
                Map::from_iter(env.into_iter().map(|(name, it)| (name, Text::literal(*it)))),
            )
            .with_some("run_as", run_as)
    }

    fn notes_on_variables(&self) -> Notes {
        let mut notes = Vec::new();
        for (&name, &value) in self.variables {
            notes.extend(match name {
                "MAILTO" if !value.is_empty() => Some((Topic::Differs, format!("output goes to the task's log, and not to `{value}`: see `alerts`"))),
                "RANDOM_DELAY" => Some((Topic::Differs, "RANDOM_DELAY is not applied".to_owned())),
                "PATH" if value.contains(['$', '~']) => Some((Topic::Remark, "nothing in PATH is expanded, as in cron".to_owned())),
                _ if value.starts_with(['"', '\'']) => Some((Topic::Differs, format!("`{name}` keeps its quotes, which do not enclose the value: most crons refuse that line"))),
                _ => None,
            });
        }
        notes
    }

    fn notes_on_command(&self, user: Option<&str>, line: &str, command: &Command) -> Notes {
        let worker = match user {
            None => "a worker that runs as the crontab's user".to_owned(),
            Some("root") => "a worker that runs as root".to_owned(),
            Some(user) => format!("a worker with `--run-as {user}`"),
        };
        let is_open = self.options.daemon.is_none();
        let notes = [
            (
                true,
                Topic::Supply,
                "any worker may get the job: if it needs its old machine, give it a `worker` label",
            ),
            (true, Topic::Supply, &worker),
            (
                self.is(Daemon::Supercronic),
                Topic::Differs,
                "it starts in the home folder, and without the variables of supercronic's container",
            ),
            (has_background_job(&command.text), Topic::Differs, BACKGROUND),
            (
                command.is_cut_short(),
                Topic::Remark,
                "its command ends at a `%`, as it did in cron: check that it ever worked",
            ),
            (
                command.input.is_some() && self.may_be_any_cron(),
                Topic::Remark,
                "what follows `%` is its input: for BusyBox or supercronic, import again with --cron",
            ),
            (
                is_open && line.contains("\\\\"),
                Topic::Remark,
                "its two backslashes stay two: Debian's cron makes them one, so for that one import again with `--cron debian`",
            ),
        ];
        notes
            .into_iter()
            .filter(|it| it.0)
            .map(|(_, topic, note)| (topic, note.to_owned()))
            .collect()
    }
}

fn picks_other_days(one: &Cron, other: &Cron) -> bool {
    let mut year = (1..=366).filter_map(|day| chrono::NaiveDate::from_yo_opt(2028, day));
    one != other && year.any(|date| one.fires_on(date) != other.fires_on(date))
}
