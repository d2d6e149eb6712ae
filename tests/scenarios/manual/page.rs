//! Follows a page of docs/how-to as a reader would, so that its example is known to work.
//!
//! Every fenced block of such a page is one of these:
//!
//! - A file. The text before the block ends with the file's name, as in "Save this as `a.yaml`:".
//! - A `console` block. Each line that starts with `$ ` is run by a new bash, and must exit with 0,
//!   or with N if it ends in `# exits with N`. The lines below it must be among those that it
//!   prints, in order. There, `...` stands for any words, and any time matches any other.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::process::Command;

use chrono::Timelike;

use super::REPOSITORY;
use crate::authors::PATH;
use crate::harness::{Cluster, DEADLINE, Outcome};

/// A reader repeats these until they show what the page does, since a run takes its time.
const REPEATABLE: [&str; 4] = ["remora status ", "remora logs ", "remora runs", "remora alerts"];

/// The schedule that the pages use.
const NIGHTLY: &str = "30 2 * * *";

pub struct HowTo<'a> {
    cluster: &'a Cluster,
    /// What is left to follow.
    steps: VecDeque<Step>,
    replacements: Vec<(String, String)>,
    env: Vec<(OsString, OsString)>,
}

enum Step {
    Heading(String),
    Save { name: String, text: String },
    Run { command: String, shown: Vec<String> },
}

impl<'a> HowTo<'a> {
    /// The reader has the admin's token, and works in the cluster's folder. The page's `/tmp` is the
    /// folder `tmp` there.
    pub fn open(name: &str, cluster: &'a Cluster) -> Self {
        let text = fs::read_to_string(format!("{REPOSITORY}/docs/how-to/{name}.md")).unwrap();
        fs::create_dir_all(cluster.path("tmp")).unwrap();
        let binaries = Path::new(env!("CARGO_BIN_EXE_remora")).parent().unwrap();
        // A real tick during the test would take the run ID that the page expects.
        let far_off = format!("30 {} * * *", (chrono::Utc::now().hour() + 12) % 24);
        Self { cluster, steps: steps(&text), replacements: Vec::new(), env: Vec::new() }
            .with_env("PATH", format!("{}:{}", binaries.display(), *PATH))
            .replacing("/tmp/", &format!("{}/", cluster.path("tmp").display()))
            .replacing(NIGHTLY, &far_off)
    }

    /// Puts the test's own value, such as a server's address, in place of the page's.
    pub fn replacing(mut self, in_page: &str, in_test: &str) -> Self {
        self.replacements.push((in_page.to_owned(), in_test.to_owned()));
        self
    }

    pub fn with_env(mut self, name: &str, value: impl Into<OsString>) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    /// Follows the page up to this heading, so that the test can look or cause a fault there.
    #[track_caller]
    pub fn follow_until(&mut self, heading: &str) {
        loop {
            match self.steps.pop_front() {
                Some(Step::Heading(it)) if it == heading => return,
                Some(step) => self.take(&step),
                None => panic!("the rest of the page has no heading {heading:?}"),
            }
        }
    }

    #[track_caller]
    pub fn follow_to_the_end(&mut self) {
        while let Some(step) = self.steps.pop_front() {
            self.take(&step);
        }
    }

    #[track_caller]
    fn take(&self, step: &Step) {
        match step {
            Step::Heading(_) => {}
            Step::Save { name, text } => self.cluster.write(name, self.replaced(text)),
            Step::Run { command, shown } => self.run(command, shown),
        }
    }

    #[track_caller]
    fn run(&self, command: &str, shown: &[String]) {
        let code = command.split_once("# exits with ").map_or(0, |(_, it)| it.parse().unwrap());
        let is_repeatable = REPEATABLE.iter().any(|it| command.starts_with(it));
        let began = std::time::Instant::now();
        loop {
            let outcome = Outcome::of(&mut self.bash(command));
            let mut printed = outcome.stdout.lines().map(words);
            let missing = shown.iter().find(|line| {
                let line = self.replaced(line);
                !printed.any(|it| matches(&words(&line), &it))
            });
            if outcome.code == Some(code) && missing.is_none() {
                // A failing test thus shows the whole session up to its fault.
                println!("$ {command}\n{}", outcome.stdout);
                return;
            }
            assert!(
                is_repeatable && began.elapsed() < DEADLINE,
                "$ {command}\n{}\nexit code: {:?}, missing line: {missing:?}",
                outcome.stdout,
                outcome.code
            );
            std::thread::sleep(began.elapsed() / 10);
        }
    }

    /// A shell with a client's settings, which prints both streams in one, as a terminal does.
    fn bash(&self, command: &str) -> Command {
        let mut bash = Command::new("bash");
        bash.args(["-eo", "pipefail", "-c", &format!("exec 2>&1\n{}", self.replaced(command))]);
        for (name, value) in self.cluster.command(&[]).get_envs() {
            match value {
                Some(value) => bash.env(name, value),
                None => bash.env_remove(name),
            };
        }
        bash.envs(self.env.clone()).current_dir(self.cluster.path(""));
        bash.stdin(std::process::Stdio::null());
        bash
    }

    fn replaced(&self, text: &str) -> String {
        self.replacements.iter().fold(text.to_owned(), |text, (from, to)| text.replace(from, to))
    }
}

impl Drop for HowTo<'_> {
    fn drop(&mut self) {
        assert!(self.steps.is_empty() || std::thread::panicking(), "the page was not finished");
    }
}

fn steps(page: &str) -> VecDeque<Step> {
    let mut steps = VecDeque::new();
    let mut parts = page.split("```");
    while let Some(prose) = parts.next() {
        let headings = prose.lines().filter_map(|line| line.strip_prefix("## "));
        steps.extend(headings.map(|it| Step::Heading(it.to_owned())));
        match parts.next().map(|block| block.split_once('\n').unwrap()) {
            None => {}
            Some(("console", session)) => {
                for entry in format!("\n{session}").split("\n$ ").skip(1) {
                    let mut lines = entry.lines().map(str::to_owned);
                    let command = lines.next().unwrap();
                    let shown = lines.filter(|it| !["", "..."].contains(&it.trim())).collect();
                    steps.push_back(Step::Run { command, shown });
                }
            }
            Some((_, text)) => {
                let name = prose.trim_end().strip_suffix("`:").and_then(|it| it.rsplit('`').next());
                let name = name.unwrap_or_else(|| panic!("neither a file nor commands:\n{text}"));
                assert!(Path::new(name).is_relative(), "{name} is outside the test's folder");
                steps.push_back(Step::Save { name: name.to_owned(), text: text.to_owned() });
            }
        }
    }
    steps
}

/// The words of a line, with one word for every time and duration. A date alone stays as it is.
fn words(line: &str) -> Vec<&str> {
    let is_time = |word: &str| {
        let word = word.trim_matches(['(', ')', ',', ':']);
        let units = word.replace(|c: char| c.is_ascii_digit() || c == '.', "");
        word.starts_with(|c: char| c.is_ascii_digit())
            && (["ms", "s", "m", "h"].contains(&units.as_str()) || units.contains("::"))
    };
    let mut words = Vec::new();
    for word in line.split_whitespace().map(|word| if is_time(word) { "TIME" } else { word }) {
        if word != "TIME" || words.last() != Some(&"TIME") {
            words.push(word);
        }
    }
    words
}

fn matches(shown: &[&str], printed: &[&str]) -> bool {
    match shown {
        [] => printed.is_empty(),
        ["...", rest @ ..] => (0..=printed.len()).any(|skip| matches(rest, &printed[skip..])),
        [word, rest @ ..] => printed.first() == Some(word) && matches(rest, &printed[1..]),
    }
}

#[test]
fn only_times_and_dots_may_differ_from_the_page() {
    let is_match = |shown, printed| matches(&words(shown), &words(printed));
    assert!(is_match("load  failed  1m 3s  ...", "load failed 12ms exited with code 1"));
    assert!(is_match(
        "for 2025-03-01 (2025-03-01T02:30:00Z)",
        "for 2025-03-01 (2030-01-01T00:00:00Z)"
    ));
    assert!(!is_match("for 2025-03-01", "for 2025-03-02"));
    assert!(!is_match("load succeeded ...", "load failed 12ms"));
    assert!(!is_match("rows=3", "rows=3 more"));
}
