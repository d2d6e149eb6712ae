//! The tasks that need no worker.

use super::action::Action;
use super::task::{FLOW_KEYS, RETRY_KEYS, TaskReader, is_key};
use crate::access::{Approvers, check_group, person_name};
use crate::schedule::parse_time;
use crate::upstream::Window;
use crate::workflow::template::{is_template, lone_expression};
use crate::workflow::yaml::{Entry, Map, Node, get, items};
use crate::workflow::{Control, Period, Problem, check_name};
use crate::zone::Tz;

pub(super) const KEYS: &[&str] = &["workflow", "wait_for", "assert", "sleep", "approval"];

impl TaskReader<'_, '_> {
    /// Drops inherited keys that mean nothing beside `control`, and refuses such keys if they are the
    /// task's `own`.
    pub fn drop_inapplicable_keys(&mut self, control: &str, own: &Map, map: &mut Map) {
        let fits = |key: &str| match key {
            "timeout" | "alert_after" => !matches!(control, "assert" | "sleep"),
            _ if RETRY_KEYS.contains(&key) => control == "workflow",
            _ => key == control || FLOW_KEYS.contains(&key),
        };
        map.retain(|key, _| fits(key));
        for (key, entry) in own.iter().filter(|(key, _)| is_key(key) && !fits(key)) {
            let message = format!("`{key}` does not go with `{control}`");
            self.reader.problems.error(entry.key_span, message, "remove it, or make two tasks");
        }
    }

    pub fn control(&mut self, task: &str, key: &str, entry: &Entry) -> Option<Action> {
        let node = &entry.value;
        if node.is_null() && key != "approval" {
            self.reader.missing(key, entry.key_span);
            return None;
        }
        let control = match key {
            "workflow" => self.sub_workflow(task, node),
            "wait_for" => self.wait_for(task, node),
            "assert" => self.assertion(node),
            "sleep" => self.sleep(node),
            _ => self.approval(node),
        };
        let control = Some(Box::new(control?));
        Some(Action { uses: key.to_owned(), control, ..Action::default() })
    }

    fn sub_workflow(&mut self, task: &str, node: &Node) -> Option<Control> {
        let map = self.reader.long_form(node, &["name", "params"]);
        let params = self.reader.map_at(&map, "params");
        let params = params.iter().map(|(name, it)| (name.to_string(), self.templated(&it.value)));
        let params = params.collect();
        Some(Control::Workflow { name: self.link(task, &map, "name", node)?, params })
    }

    fn wait_for(&mut self, task: &str, node: &Node) -> Option<Control> {
        let map = self.reader.long_form(node, &["workflow", "task", "date", "from", "to"]);
        let workflow = self.link(task, &map, "workflow", node);
        let task = get(&map, "task").and_then(|node| self.reader.name(node));
        let [date, from, to] = ["date", "from", "to"].map(|key| self.text(get(&map, key)?));
        let is_run_date = |date: &str| lone_expression(date).map(str::trim) == Some("run.date");
        let (period, fault) = match (date, from, to) {
            (None, None, None) => (Period::SameDate, None),
            (Some(date), None, None) if is_run_date(&date) => (Period::SameDate, None),
            (Some(date), None, None) => {
                let fault = Window::at(&date, Tz::UTC).err().filter(|_| !is_template(&date));
                (Period::At(date), fault)
            }
            (None, Some(from), Some(to)) => {
                let is_fixed = !is_template(&from) && !is_template(&to);
                let fault = Window::between(&from, &to, Tz::UTC).err().filter(|_| is_fixed);
                (Period::Between(from, to), fault)
            }
            _ => (Period::SameDate, Some("give `date`, or both `from` and `to`".to_owned())),
        };
        if let Some(fault) = fault {
            self.reader.problems.push(Problem::error(node.span, format!("in `wait_for`: {fault}")));
        }
        Some(Control::WaitFor { workflow: workflow?, task, period })
    }

    fn assertion(&mut self, node: &Node) -> Option<Control> {
        let map = self.reader.long_form(node, &["that", "message"]);
        let that = items(Some(self.reader.required(&map, "that", node.span)?));
        if that.is_empty() {
            self.reader.problems.error(node.span, "`assert` checks nothing", "give it a condition");
        }
        let that = that.iter().filter_map(|node| Some(self.condition(node)?.template)).collect();
        Some(Control::Assert { that, message: get(&map, "message").and_then(|it| self.text(it)) })
    }

    fn sleep(&mut self, node: &Node) -> Option<Control> {
        let map = self.reader.long_form(node, &["for", "until"]);
        match (get(&map, "for"), get(&map, "until")) {
            (Some(duration), None) => {
                let text = self.text(duration)?;
                (is_template(&text) || self.reader.duration(duration).is_some())
                    .then_some(Control::Sleep(text))
            }
            (None, Some(time)) => {
                let text = self.text(time)?;
                if !is_template(&text) && parse_time(&text, Tz::UTC).is_err() {
                    self.reader.mismatch(time, "a time", "write `\"{{ run.date }} 06:00\"`");
                }
                Some(Control::SleepUntil(text))
            }
            _ => {
                let help = "write `sleep: 10m`, or `sleep: {until: TIME}`";
                let message = "`sleep` needs one of `for` and `until`";
                self.reader.problems.error(node.span, message, help);
                None
            }
        }
    }

    fn approval(&mut self, node: &Node) -> Option<Control> {
        let map = self.reader.long_form(node, &["message", "approvers"]);
        if node.scalar() == Some("false") {
            let help = "to ask only at times, give the task an `if`";
            self.reader.problems.error(node.span, "`approval` cannot be switched off", help);
        }
        let message = get(&map, "message").filter(|node| node.scalar() != Some("true"));
        let approvers = map.get("approvers").map(|entry| self.approvers(&entry.value));
        Some(Control::Approval { message: message.and_then(|node| self.text(node)), approvers })
    }

    /// Names are no templates, or whoever starts a run could choose its approver.
    fn approvers(&mut self, node: &Node) -> Approvers {
        let keys = ["people", "groups", "tokens"];
        let map = self.reader.long_form(node, &keys);
        if keys.iter().all(|key| items(get(&map, key)).is_empty()) {
            let help = "write `approvers: [ann]`, or `approvers: {groups: [finance]}`";
            self.reader.problems.error(node.span, "`approvers` names nobody", help);
        }
        let mut names = |key, stored: fn(&str) -> Result<String, String>| {
            let read = |node: &Node| {
                let text = self.reader.text(node)?;
                let name = match is_template(text) {
                    true => Err("an approver cannot be a template".to_owned()),
                    false => stored(text),
                };
                name.map_err(|it| self.reader.problems.push(Problem::error(node.span, it))).ok()
            };
            items(get(&map, key)).iter().filter_map(read).collect()
        };
        Approvers {
            people: names("people", person_name),
            groups: names("groups", |name| check_group(name).map(|()| name.to_owned())),
            tokens: names("tokens", |name| check_name(name).map(|()| name.to_owned())),
        }
    }

    fn link(&mut self, task: &str, map: &Map, key: &str, within: &Node) -> Option<String> {
        let node = self.reader.required(map, key, within.span)?;
        let name = self.reader.workflow_name(node)?;
        self.reader.spans.links.insert((task.to_owned(), name.clone()), node.span);
        Some(name)
    }

    /// Text that may be a template.
    fn text(&mut self, node: &Node) -> Option<String> {
        let text = self.reader.text(node)?;
        self.templated(node);
        Some(text.to_owned())
    }
}
