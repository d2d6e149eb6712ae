//! CONDITIONS and SWITCH. Each becomes an `assert`, and an `if` on each of its dependents.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::export::Code;
use super::parameters::varies;
use super::placeholder::Placeholder;
use super::scope::{Guard, Scope};
use super::tasks::dependent::Group;
use crate::Result;
use crate::text::{Text, member};
use crate::yaml::Map;

/// Far deeper than anyone writes.
const NESTING_LIMIT: usize = 32;

/// The tasks that a branch can lead to, each with the conditions of which one must hold.
pub type Targets = BTreeMap<Code, Vec<String>>;

pub struct Branch {
    pub targets: Targets,
    /// What the task itself does.
    pub work: Map,
}

pub fn branch(scope: &mut Scope) -> Result<Branch> {
    let (mut targets, mut leads_somewhere) = (Targets::new(), Vec::new());
    let is_switch = scope.task.task_type == "SWITCH";
    for (condition, nodes) in if is_switch { switch(scope)? } else { conditions(scope)? } {
        let nodes = nodes.as_array().cloned().unwrap_or(vec![nodes]);
        let codes = nodes.into_iter().filter(|node| !node.is_null()).map(Code::try_from);
        let mut codes = codes.collect::<Result<Vec<_>>>()?;
        codes.retain(|code| code.0 != 0);
        if codes.is_empty() && is_switch {
            let negated = condition.strip_prefix("not (").and_then(|it| it.strip_suffix(')'));
            let plain = negated.filter(|it| !it.contains(") and ")).map(str::to_owned);
            leads_somewhere.push(plain.unwrap_or_else(|| format!("not ({condition})")));
        }
        for code in codes {
            let name = scope.workflow.task_name(code)?;
            if !scope.graph.needs(code).contains(&scope.task.code) {
                return Err(format!("its branch `{name}` does not come straight after it"));
            }
            targets.entry(code).or_default().push(condition.clone());
        }
    }
    let work = match leads_somewhere.is_empty() {
        true => Map::of("assert", true),
        false => {
            Guard { that: joined("and", &leads_somewhere), message: "no branch matches".to_owned() }
                .into()
        }
    };
    Ok(Branch { targets, work })
}

/// With brackets around each, if there are several.
pub fn joined(word: &str, conditions: &[String]) -> String {
    let bracketed =
        |it: &String| match conditions.len() > 1 && (it.contains(" or ") || it.contains(" and ")) {
            true => format!("({it})"),
            false => it.clone(),
        };
    conditions.iter().map(bracketed).collect::<Vec<_>>().join(&format!(" {word} "))
}

fn conditions(scope: &mut Scope) -> Result<Vec<(String, Value)>> {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Item {
        dep_task_code: Code,
        status: String,
    }

    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Outcome {
        success_node: Value,
        failed_node: Value,
    }

    fn join<T>(group: &Group<T>, each: impl Fn(&T) -> Result<String>) -> Result<String> {
        let members = group.members.iter().map(each).collect::<Result<Vec<_>>>()?;
        members.first().ok_or("it has an empty condition")?;
        Ok(joined(if group.is_choice() { "or" } else { "and" }, &members))
    }

    let groups: Group<Group<Item>> = scope.settings.parsed("dependence")?;
    let item = |item: &Item| {
        let task = member("tasks", scope.workflow.task_name(item.dep_task_code)?);
        match &*item.status {
            "SUCCESS" => Ok(format!("{task}.succeeded")),
            "FAILURE" => Ok(format!("{task}.failed")),
            other => Err(format!("it asks for the unknown status {other}")),
        }
    };
    let holds = join(&groups, |group| join(group, item))?;
    let ends_at_failure =
        scope.workflow.export.schedule.as_ref().is_some_and(|it| it.failure_strategy == "END");
    if scope.is_since(3, 1) && scope.is_before(3, 2) {
        scope.differs("the run can succeed after a failure or a false condition, which early releases of 3.1 did not let it");
    } else if ends_at_failure && !scope.is_before(3, 0) {
        scope
            .differs("it judges a failure, where the failure strategy `END` stopped the run first");
    }
    let Outcome { success_node, failed_node } = scope.settings.parsed("conditionResult")?;
    Ok(vec![(format!("not ({holds})"), failed_node), (holds, success_node)])
}

/// The first case that holds is taken.
fn switch(scope: &mut Scope) -> Result<Vec<(String, Value)>> {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Case {
        condition: String,
        next_node: Value,
        depend_task_list: Vec<Case>,
    }

    let switch: Case = scope.settings.parsed("switchResult")?;
    let (mut cases, mut passed_over) = (Vec::new(), Vec::new());
    for case in switch.depend_task_list.into_iter().filter(|it| !it.condition.trim().is_empty()) {
        let mut script = JavaScript { rest: &case.condition, scope, depth: 0 };
        let holds = script.any()?.filter(|_| script.rest.trim().is_empty());
        let holds = holds.ok_or_else(|| {
            format!("its condition `{}` is more than comparisons", case.condition)
        })?;
        cases.push((
            joined("and", &[&passed_over[..], std::slice::from_ref(&holds)].concat()),
            case.next_node,
        ));
        passed_over.push(format!("not ({holds})"));
    }
    let otherwise =
        if passed_over.is_empty() { "true".to_owned() } else { joined("and", &passed_over) };
    cases.push((otherwise, switch.next_node));
    Ok(cases)
}

/// Reads comparisons, joined by `&&`, `||`, `!` and brackets. Anything else gives `None`.
struct JavaScript<'a, 'b, 'c> {
    rest: &'a str,
    scope: &'b mut Scope<'c>,
    depth: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Text,
    Number,
    Boolean,
    /// Before 3.2, a value is a number if it looks like one, which an earlier task's shows only then.
    Unknown,
}

struct Operand {
    kind: Kind,
    text: Text,
    /// Whether it may be empty, or no number at all.
    is_doubtful: bool,
}

impl Operand {
    fn constant(kind: Kind, text: &str) -> Self {
        Self { kind, text: Text::literal(text), is_doubtful: !is_number(text) }
    }

    /// A condition under which JavaScript would make a number of it, unless it always would.
    fn is_numeric(&self) -> Option<String> {
        let text = self.text.to_expression();
        self.is_doubtful.then(|| format!("{text} | trim(' -.0123456789') == ''"))
    }

    fn as_number(&self) -> String {
        match (self.text.constant(), self.text.to_expression()) {
            (Some(number), _) if is_number(number) => number.to_owned(),
            (_, text) if self.is_doubtful => format!("({text} or '0') | float"),
            (_, text) => format!("{text} | float"),
        }
    }

    fn as_text(&self) -> String {
        let filter = if self.kind == Kind::Boolean { "lower" } else { "string" };
        match self.text.constant() {
            Some(_) => self.text.to_expression(),
            None => format!("{} | {filter}", self.text.to_expression()),
        }
    }
}

impl JavaScript<'_, '_, '_> {
    fn take(&mut self, token: &str) -> bool {
        let rest = self.rest.trim_start().strip_prefix(token);
        rest.inspect(|rest| self.rest = rest).is_some()
    }

    fn any(&mut self) -> Result<Option<String>> {
        self.series("||", "or", |script| script.series("&&", "and", Self::term))
    }

    fn series(
        &mut self,
        sign: &str,
        word: &str,
        each: fn(&mut Self) -> Result<Option<String>>,
    ) -> Result<Option<String>> {
        let mut terms = vec![each(self)?];
        while self.take(sign) {
            terms.push(each(self)?);
        }
        Ok(terms.into_iter().collect::<Option<Vec<_>>>().map(|terms| joined(word, &terms)))
    }

    fn term(&mut self) -> Result<Option<String>> {
        let is_negated = self.take("!(");
        if !(is_negated || self.take("(")) {
            return self.comparison();
        } else if self.depth == NESTING_LIMIT {
            return Ok(None);
        }
        self.depth += 1;
        let inner = self.any()?.filter(|_| self.take(")"));
        self.depth -= 1;
        Ok(inner.map(|inner| if is_negated { format!("not ({inner})") } else { inner }))
    }

    fn comparison(&mut self) -> Result<Option<String>> {
        use Kind::{Boolean, Number, Unknown};

        let Some(left) = self.operand()? else { return Ok(None) };
        let sign =
            ["===", "!==", "==", "!=", "<=", ">=", "<", ">"].into_iter().find(|it| self.take(it));
        let (sign, right) = match (sign, left.kind) {
            (Some(sign), _) => (sign, self.operand()?),
            (None, Boolean) => ("==", Some(Operand::constant(Boolean, "true"))),
            (None, _) => return Ok(None),
        };
        let Some(right) = right else { return Ok(None) };
        let as_texts = format!("{} {sign:.2} {}", left.as_text(), right.as_text());
        let as_numbers = format!("{} {sign:.2} {}", left.as_number(), right.as_number());
        let numeric = Vec::from_iter([&left, &right].into_iter().filter_map(Operand::is_numeric));
        let (is_numeric, kinds) = (numeric.join(" and "), [left.kind, right.kind]);
        Ok(Some(match kinds {
            [Boolean, Boolean] => as_texts,
            [Boolean, _] | [_, Boolean] => return Ok(None),
            [Unknown, Unknown] => format!("({as_numbers} if {is_numeric} else {as_texts})"),
            _ if !kinds.contains(&Number) => as_texts,
            // Only the loose comparisons make a number of text.
            _ if sign.len() == 3 && kinds.contains(&Kind::Text) => (sign == "!==").to_string(),
            _ if numeric.is_empty() => as_numbers,
            // What is no number is unequal to every number, and neither more nor less.
            _ if sign.starts_with('!') => format!("not ({is_numeric}) or {as_numbers}"),
            _ => format!("{is_numeric} and {as_numbers}"),
        }))
    }

    fn operand(&mut self) -> Result<Option<Operand>> {
        let rest = self.rest.trim_start();
        let word = rest
            .split(|c: char| !c.is_ascii_alphanumeric() && !".-".contains(c))
            .next()
            .unwrap_or(rest);
        let (length, operand) =
            if let Some((text, Placeholder::Parameter(name))) = Placeholder::at(rest) {
                (text.len(), self.parameter(name)?)
            } else if let Some(quote) = rest.chars().next().filter(|c| "'\"".contains(*c)) {
                let Some((body, _)) = rest[1..].split_once(quote).filter(|it| !it.0.contains('\\'))
                else {
                    return Ok(None);
                };
                if varies(body) {
                    return Err(format!(
                        "DolphinScheduler cannot evaluate a parameter within quotes: `{body}`"
                    ));
                }
                (body.len() + 2, Operand::constant(Kind::Text, body))
            } else if word == "true" || word == "false" {
                (word.len(), Operand::constant(Kind::Boolean, word))
            } else if is_number(word) {
                (word.len(), Operand::constant(Kind::Number, word))
            } else {
                return Ok(None);
            };
        self.rest = &rest[length..];
        Ok(Some(operand))
    }

    fn parameter(&mut self, name: &str) -> Result<Operand> {
        let (scope, value) = (&mut *self.scope, Placeholder::Parameter(name));
        let value = scope.required(value)?;
        let declared = match scope.type_of(name) {
            Some("INTEGER" | "LONG" | "FLOAT" | "DOUBLE") => Kind::Number,
            Some("BOOLEAN") => Kind::Boolean,
            _ => Kind::Text,
        };
        let looks_numeric = is_number(&value.example) && !value.is_from_task;
        let kind = match scope.is_before(3, 2) {
            true if looks_numeric => Kind::Number,
            true if value.is_from_task => Kind::Unknown,
            true => Kind::Text,
            // In 3.2, a global parameter has lost its type by now.
            false
                if scope.is_since(3, 2) && scope.is_before(3, 3) && scope.is_only_global(name) =>
            {
                Kind::Text
            }
            false => declared,
        };
        Ok(Operand { kind, text: value.text, is_doubtful: !looks_numeric && kind != Kind::Number })
    }
}

/// As both languages write it. In JavaScript, `010` is eight.
fn is_number(text: &str) -> bool {
    serde_json::from_str::<serde_json::Number>(text).is_ok()
}
