//! `BashOperator` and `BashSensor`.
//!
//! Airflow pastes values into a script, and Remora never does. So each becomes an environment variable.

use super::sensors;
use crate::Result;
use crate::airflow::context;
use crate::airflow::flow::may_skip_itself;
use crate::airflow::scope::Scope;
use crate::airflow::template::{Filled, HOLE, Hole, Kind, Part};
use crate::names::Names;
use crate::text::{BACKGROUND, Text, has_background_job, is_identifier, shell_word};
use crate::yaml::Map;

/// Airflow looks only at the exit code of the last command.
const LENIENT: &str = "set +e +o pipefail\n";

pub fn operator(scope: &mut Scope) -> Result<Map> {
    let (dag, task) = (scope.dag, scope.task);
    let mut shell = Shell::of(scope)?;
    let mut script = shell.script(scope)?;
    match scope.filled("cwd")? {
        Some(folder) => {
            let folder = folder.to_text()?;
            let word = folder.constant().map(shell_word).unwrap_or_else(|| {
                shell.env.set("AIRFLOW_CWD", folder.clone());
                "\"$AIRFLOW_CWD\"".to_owned()
            });
            script = format!("cd {word} || exit 1\n{script}");
        }
        None => scope.found.needs_empty_folder = true,
    }
    let codes = match scope.take("skip_on_exit_code") {
        _ if !may_skip_itself(task) => Vec::new(),
        None => vec!["99".to_owned()],
        Some(codes) => codes
            .items()
            .iter()
            .map(|it| it.integer().map(|it| it.to_string()))
            .collect::<Option<_>>()
            .ok_or("its `skip_on_exit_code` is no list of numbers")?,
    };
    let is_read = dag.read.contains(&*task.id) && !task.is_off("do_xcom_push");
    Ok(shell.keys(scope, with_outputs(&script, &codes, is_read)))
}

/// The script, and what Airflow did with its exit code and its last line.
fn with_outputs(script: &str, skip_codes: &[String], is_read: bool) -> String {
    let body = script.trim_end_matches('\n');
    if skip_codes.is_empty() && !is_read {
        let is_one_command = !body.contains(['\n', ';', '|', '&', '(', '`', '#']);
        return if is_one_command { body.to_owned() } else { format!("{LENIENT}{body}\n") };
    }
    let mut text = match is_read {
        true => format!(
            "{LENIENT}log=$(mktemp)\n(\n{body}\n) 2>&1 | tee \"$log\"\ncode=${{PIPESTATUS[0]}}\nlast=$(tail -n 1 \"$log\" | sed 's/[[:space:]]*$//')\nrm \"$log\"\n"
        ),
        false => format!("{LENIENT}(\n{body}\n)\ncode=$?\n"),
    };
    if !skip_codes.is_empty() {
        text += &format!(
            "case $code in {}) echo skipped=true >> \"$REMORA_OUTPUT\"; exit 0 ;; esac\n",
            skip_codes.join(" | ")
        );
    }
    if is_read {
        text += "[ $code != 0 ] || printf 'return_value=%s\\n' \"$last\" >> \"$REMORA_OUTPUT\"\n";
    }
    text + "exit $code\n"
}

pub fn sensor(scope: &mut Scope) -> Result<Map> {
    let keys = sensors::polling(scope)?;
    let mut shell = Shell::of(scope)?;
    let script = shell.script(scope)?;
    scope.found.needs_empty_folder = true;
    let ending = match scope.number("retry_exit_code")? {
        None => ") || exit 1\n".to_owned(),
        Some(code) => format!(")\ncase $? in 0) ;; {code}) exit 1 ;; *) exit 2 ;; esac\n"),
    };
    let script = format!("{LENIENT}(\n{}\n{ending}", script.trim_end_matches('\n'));
    Ok(keys.and(shell.keys(scope, script)))
}

#[derive(Default)]
struct Shell {
    env: Map,
    secrets: Map,
    names: Names,
    variables: Vec<(Hole, String)>,
    /// Whether the script may start a program that reads Airflow's context.
    needs_context: bool,
}

impl Shell {
    fn of(scope: &mut Scope) -> Result<Self> {
        // Without `append_env`, the script got no other variables. It does no harm that it has more.
        scope.ignore(&["append_env"]);
        let mut shell = Self::default();
        for (name, value) in scope.members("env")? {
            if !is_identifier(name) || name == "PATH" || name.starts_with("REMORA_") {
                return Err(format!("its `env` has a name that Remora's cannot: `{name}`"));
            }
            shell.names.claim_variable(name);
            match &value.0[..] {
                [Part::Hole(Hole { kind: Kind::Secret, expression, .. })] => {
                    shell.secrets.set(name, &**expression)
                }
                _ => shell.env.set(name, value.to_text()?),
            }
        }
        Ok(shell)
    }

    fn keys(self, scope: &mut Scope, script: String) -> Map {
        let (keys, script) = match self.needs_context {
            true => (
                context::keys(scope, self.env),
                format!("{}{}\n", context::EXPORT_TRY, script.trim_end_matches('\n')),
            ),
            false => (Map::of("env", self.env), script),
        };
        keys.with("secrets", self.secrets).with("run", script)
    }

    fn script(&mut self, scope: &mut Scope) -> Result<String> {
        let command: Filled = scope.filled("bash_command")?.ok_or("it has no command")?;
        let (text, holes) = command.marked()?;
        let is_a_file = scope
            .task
            .get("bash_command")
            .and_then(|it| it.text())
            .is_some_and(|it| it.ends_with(".sh") || it.ends_with(".bash"));
        if is_a_file {
            return Err(
                "its command ends as the name of a template does, and Airflow found no such file"
                    .to_owned(),
            );
        } else if text.contains("AIRFLOW_CTX_") || text.contains('\r') {
            return Err(
                "its script reads `AIRFLOW_CTX_` variables, or has a carriage return".to_owned()
            );
        }
        let words = || text.split(|c: char| c.is_whitespace() || ";|&(".contains(c));
        if words().zip(words().skip(1)).any(|(one, next)| {
            one == "airflow"
                && ["dags", "tasks", "variables", "connections", "db", "pools", "backfill"]
                    .contains(&next)
        }) {
            scope.differs(
                "its script runs the command `airflow`, which acts on Airflow and not on Remora",
            );
        }
        let is_plain = |word| ["date", "echo", "exit", "false", "sleep", "true"].contains(&word);
        self.needs_context = text.trim().contains(['\n', ';', '|', '&', '(', '`'])
            || !text.split_whitespace().next().is_some_and(is_plain);
        if has_background_job(&text) {
            scope.differs(BACKGROUND);
        }
        if text.contains("AIRFLOW_HOME") && !self.env.has("AIRFLOW_HOME") {
            let home = scope.found.supplies.variable("airflow_home", &scope.estate.airflow.home);
            self.env.set("AIRFLOW_HOME", Text::expression(home));
        }
        if holes.is_empty() {
            return Ok(text);
        }
        let (mut pieces, quotes) = (text.split(HOLE), quotes_at_holes(&text)?);
        let mut script = pieces.next().unwrap_or_default().to_owned();
        for ((hole, in_single_quotes), after) in holes.into_iter().zip(quotes).zip(pieces) {
            match hole.kind {
                Kind::Code => {
                    return Err(format!("a value in its script is shell code: `{}`", hole.name));
                }
                Kind::Unknown | Kind::Secret => scope.differs(format!(
                    "a value in its script is text now, and is not read as shell code: `{}`",
                    hole.name
                )),
                _ => {}
            }
            let reference = format!("${{{}}}", self.variable(hole, &text));
            script += &if in_single_quotes { format!("'\"{reference}\"'") } else { reference };
            script += after;
        }
        Ok(script)
    }

    /// One that the script does not have already, and that no program is likely to read.
    fn variable(&mut self, hole: &Hole, script: &str) -> String {
        if let Some((_, name)) =
            self.variables.iter().find(|(it, _)| it.expression == hole.expression)
        {
            return name.clone();
        }
        let wanted = format!("AF_{}", hole.name.to_uppercase());
        let mut names = std::iter::repeat_with(|| self.names.claim_variable(&wanted));
        let name = names.find(|name| !script.contains(name)).unwrap_or_default();
        match hole.kind {
            Kind::Secret => self.secrets.set(&name, &*hole.expression),
            _ => self.env.set(&name, Text::expression(&hole.expression)),
        }
        self.variables.push((hole.clone(), name.clone()));
        name
    }
}

/// For each hole, whether it is in single quotes. Fails unless a variable is sure to work in each.
fn quotes_at_holes(script: &str) -> Result<Vec<bool>> {
    let unsure = || Err("a value stands in its script where a variable may not work".to_owned());
    // The signs that end the open constructs, the innermost last.
    let (mut open, mut found) = (Vec::new(), Vec::new());
    let (mut rest, mut document) = (script, None);
    while let Some(c) = rest.chars().next() {
        let (before, inner) = (&script[..script.len() - rest.len()], open.last().copied());
        rest = &rest[c.len_utf8()..];
        match (inner, c) {
            (Some('\''), HOLE) => found.push(true),
            (Some('}'), HOLE) => return unsure(),
            (_, HOLE)
                if before.ends_with(['$', '~'])
                    || before.ends_with("..")
                    || rest.starts_with("..") =>
            {
                return unsure();
            }
            (_, HOLE) => found.push(false),
            (Some('\n'), '\n') => {
                open.pop();
                rest = &script[before.len()..];
            }
            (Some(end), _) if c == end => _ = open.pop(),
            (Some('\'' | '\n'), _) => {}
            (_, '\\') if rest.starts_with(HOLE) => return unsure(),
            (_, '\\') => rest = &rest[rest.ceil_char_boundary(1)..],
            (_, '`') => return unsure(),
            (_, '(' | '{') if before.ends_with('$') => open.push(if c == '(' { ')' } else { '}' }),
            (Some('"'), _) => {}
            (_, '\'') if before.ends_with('$') => return unsure(),
            (_, '\'' | '"') => open.push(c),
            (_, '(') => open.push(')'),
            (_, '#') if before.is_empty() || before.ends_with([' ', '\t', '\n', ';']) => {
                open.push('\n')
            }
            (_, '<') if rest.starts_with("<<") => rest = &rest[2..],
            (_, '<') if rest.starts_with('<') => {
                let word = rest[1..]
                    .trim_start_matches(['-', ' '])
                    .split([' ', '\n', ';', '|', '>', ')'])
                    .next();
                if document.is_some() || !word.is_some_and(is_identifier) {
                    return unsure();
                }
                (document, rest) = (word, &rest[1..]);
            }
            (_, '\n') if document.is_some() => {
                let lines =
                    rest.split_inclusive('\n').take_while(|line| Some(line.trim()) != document);
                let (body, after) = rest.split_at(lines.map(str::len).sum());
                if body.contains(HOLE)
                    && ["$(", "`", "$\0", "\\\0"].iter().any(|it| body.contains(it))
                {
                    return unsure();
                }
                found.extend(body.matches(HOLE).map(|_| false));
                (document, rest) = (None, after);
            }
            _ => {}
        }
    }
    if matches!(open[..], [] | ['\n']) { Ok(found) } else { unsure() }
}
