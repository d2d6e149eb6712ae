//! Placeholders in bash.

use std::ops::Range;

use super::paste::{Program, note_comment};
use super::shell_scan::{Found, Quoting, Scan};
use crate::Result;
use crate::dolphinscheduler::parameters::{Value, undefined};
use crate::dolphinscheduler::placeholder::{Placeholder, is_name_char};
use crate::dolphinscheduler::scope::Scope;
use crate::text::is_identifier;

const ALWAYS_SET: [&str; 19] = [
    "EUID",
    "FUNCNAME",
    "HOME",
    "HOSTNAME",
    "IFS",
    "LINENO",
    "OLDPWD",
    "OPTARG",
    "OPTIND",
    "PATH",
    "PIPESTATUS",
    "PPID",
    "PWD",
    "RANDOM",
    "REPLY",
    "SECONDS",
    "SHELL",
    "UID",
    "USER",
];
const KEYWORDS: [&str; 9] = ["!", "[[", "case", "for", "if", "time", "until", "while", "{"];

/// What becomes of a placeholder.
enum Plan {
    /// Text to put in its place.
    Write(String),
    Variable(Value),
    Paste(Value),
}

pub fn translate(script: &str, scope: &mut Scope) -> Result<Program> {
    let scan = Scan::of(script);
    for comment in &scan.comments {
        note_comment(comment, scope);
    }
    let (mut masked, enclosing) = (script.to_owned(), enclosing_references(script));
    for Found { at, text, .. } in &scan.found {
        masked.replace_range(*at..at + text.len(), &"x".repeat(text.len()));
    }
    let plans = scan.found.iter().map(|found| {
        let outer = enclosing.iter().find(|it| it.contains(&found.at));
        plan(found, outer.map(|it| &script[it.start..found.at]), &masked, &scan, scope)
    });
    let plans = plans.collect::<Result<Vec<_>>>()?;
    // If the quotes cannot be told, or a pasted value changes them, no variable is sure to work.
    let pastes_all = !scan.is_balanced
        || plans
            .iter()
            .any(|it| matches!(it, Plan::Paste(value) if changes_quotes(&value.example)))
        || scan
            .sealed
            .iter()
            .any(|it| !is_identifier(&it.end) && has_variable(&scan, &plans, &it.body));

    // A here-document that gets a variable loses the quotes of its end, and gains backslashes.
    let opened =
        scan.sealed.iter().filter(|it| !pastes_all && has_variable(&scan, &plans, &it.body));
    let (mut edits, mut program) = (Vec::new(), Program::default());
    let opened = Vec::from_iter(opened);
    let is_opened = |at: usize| opened.iter().any(|it| it.body.contains(&at));
    for document in &opened {
        edits.push((document.word.clone(), document.end.clone()));
        let signs = masked[document.body.clone()].match_indices(['\\', '$', '`']);
        let signs = signs.map(|(at, _)| document.body.start + at);
        edits.extend(signs.map(|at| (at..at, "\\".to_owned())));
    }
    for (found, plan) in scan.found.iter().zip(plans) {
        let name = found.placeholder.name();
        let replacement = match plan {
            Plan::Write(text) if is_opened(found.at) && text == found.text => format!("\\{text}"),
            Plan::Write(text) => text,
            Plan::Variable(value) if !pastes_all => {
                note_text(found, &value, scope);
                reference(&scope.variable(name, value.text), found.quoting)
            }
            Plan::Variable(value) | Plan::Paste(value) => program.paste(name, value, scope)?,
        };
        edits.push((found.at..found.at + found.text.len(), replacement));
    }
    edits.sort_by_key(|(place, _)| place.start);
    if script.contains("${system.task.execute.path}") {
        program.text += "DS_task_path=$PWD\n";
    }
    let mut done = 0;
    for (place, replacement) in edits {
        program.text += &script[done..place.start];
        program.text += &replacement;
        done = place.end;
    }
    program.text += &script[done..];
    Ok(program)
}

fn has_variable(scan: &Scan, plans: &[Plan], body: &Range<usize>) -> bool {
    let mut planned = scan.found.iter().zip(plans);
    planned.any(|(found, plan)| body.contains(&found.at) && matches!(plan, Plan::Variable(_)))
}

fn changes_quotes(value: &str) -> bool {
    value.contains(['\'', '"', '`', '\\', '#', '<', '\n'])
}

fn reference(variable: &str, quoting: Quoting) -> String {
    match quoting {
        Quoting::Single => format!("'\"${{{variable}}}\"'"),
        Quoting::AnsiC => format!("'\"${{{variable}}}\"$'"),
        _ => format!("${{{variable}}}"),
    }
}

/// What an earlier task will print cannot be known here.
fn note_text(found: &Found, value: &Value, scope: &mut Scope) {
    let (text, kind) = (found.text, scope.type_of(found.placeholder.name()));
    let loses_quotes = matches!(found.quoting, Quoting::Bare | Quoting::Double);
    match kind.filter(|_| value.is_from_task && found.quoting != Quoting::Sealed) {
        Some("LIST") if loses_quotes => {
            scope.differs(format!(
                "the items of `{text}` keep their quotes, which bash removed there"
            ));
        }
        None if loses_quotes && value.is_from_task && text.ends_with(".response}") => {
            scope.differs(format!(
                "the JSON in `{text}` keeps its quotes, which bash removed there"
            ));
        }
        Some("VARCHAR") => {
            scope
                .remark(format!("`{text}` is text, even if an earlier task puts shell code in it"));
        }
        _ => {}
    }
}

/// `outer` is the start of another `${...}` that the placeholder is in.
fn plan(
    found: &Found,
    outer: Option<&str>,
    masked: &str,
    scan: &Scan,
    scope: &mut Scope,
) -> Result<Plan> {
    let Found { text, placeholder, quoting, .. } = *found;
    let is_expanded = matches!(quoting, Quoting::Bare | Quoting::Double);
    if placeholder == Placeholder::Parameter("system.task.execute.path") {
        return match quoting {
            Quoting::Sealed | Quoting::Escaped => Err(format!("no variable reaches `{text}`")),
            _ => Ok(Plan::Write(reference("DS_task_path", quoting))),
        };
    }
    let Some(value) = scope.value(placeholder)? else {
        return leave_to_bash(placeholder.name(), is_expanded, scan, scope).map(Plan::Write);
    };
    // DolphinScheduler replaces no parameter within another `${...}`. But one that a `setValue`
    // prints as it is gets its value in the later task.
    if let (Some(outer), Placeholder::Parameter(_)) = (outer, placeholder)
        && (is_expanded || !outer.starts_with("${setValue("))
    {
        if outer[2..].chars().all(is_name_char) {
            return Err(format!("`{text}` is part of another parameter's name"));
        }
        scope.remark(format!(
            "`{text}` is left to bash, as it was, since it is within another `${{...}}`"
        ));
        return Ok(Plan::Write(text.to_owned()));
    }
    let (before, after) = (&masked[..found.at], &masked[found.at + text.len()..]);
    let example = value.example.as_str();
    let is_code = (found.is_in_backticks && example.contains(['`', '\\']))
        || (is_expanded && extends_variable(before, example))
        || match quoting {
            Quoting::Escaped => true,
            Quoting::Sealed => false,
            Quoting::Single => example.contains('\''),
            Quoting::AnsiC => example.contains(['\'', '\\']),
            Quoting::Double => example.contains(['"', '$', '`', '\\']),
            Quoting::Bare => is_bare_code(before, after, example),
        };
    Ok(if is_code { Plan::Paste(value) } else { Plan::Variable(value) })
}

/// The ranges of each `${...}` that is no placeholder, as DolphinScheduler pairs the braces.
fn enclosing_references(script: &str) -> Vec<Range<usize>> {
    let (mut open, mut ranges) = (Vec::new(), Vec::new());
    for (at, brace) in script.match_indices(['{', '}']) {
        if brace == "{" {
            open.push(at);
        } else if let Some(start) = open.pop().filter(|start| script[..*start].ends_with('$'))
            && Placeholder::at(&script[start - 1..]).is_none()
        {
            ranges.push(start - 1..at);
        }
    }
    ranges
}

fn is_word_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// As in `$table_${n}`, where pasted text is part of the variable's name.
fn extends_variable(before: &str, example: &str) -> bool {
    let lead = before.trim_end_matches(is_word_char);
    let name = &before[lead.len()..];
    (lead.ends_with('$') || lead.ends_with("${"))
        && !name.starts_with(|c: char| c.is_ascii_digit())
        && (name.is_empty() || example.chars().next().is_none_or(is_word_char))
}

/// Whether text outside quotes would be read in another way than a variable's value.
fn is_bare_code(before: &str, after: &str, example: &str) -> bool {
    let ends_word = |c: char| c.is_whitespace() || ";|&()<>`".contains(c);
    let left = before.rsplit(ends_word).next().unwrap_or_default();
    let right = after.split(ends_word).next().unwrap_or_default();
    let lead = &before[..before.len() - left.len()];
    let command = lead.rsplit(['\n', ';', '|', '&', '(', '`']).next().unwrap_or_default();
    let line = lead.rsplit('\n').next().unwrap_or_default();
    let is_lead = |it: &str| {
        it.contains('=') || ["do", "else", "then"].contains(&it) || KEYWORDS.contains(&it)
    };
    let is_first = command.split_whitespace().all(is_lead);

    let braces = left
        .rsplit_once('{')
        .filter(|(start, inside)| !start.ends_with('$') && !inside.contains('}'));
    let is_in_braces = braces.is_some_and(|(_, inside)| {
        let rest = right.split('}').next().unwrap_or_default();
        [inside, example, rest].concat().contains("..") || example.contains(',')
    });
    let after_name = after.trim_start_matches(is_word_char);
    let is_name = left.chars().all(is_word_char)
        && ((is_first
            && ["=", "+=", "[", "()", " ()"].iter().any(|it| after_name.starts_with(it)))
            || matches!(command.split_whitespace().last(), Some("for" | "function" | "select")));
    let is_descriptor = left.is_empty() && after.starts_with(['<', '>']);
    let is_user = left.starts_with('~') && !left.contains('/');
    let is_command =
        is_first && left.is_empty() && example.split_whitespace().next().is_some_and(is_lead);
    // Bash splits no variable in these places, and elsewhere it splits at `IFS`.
    let is_one_word =
        left.split_once('=').is_some_and(|(name, _)| is_identifier(name.trim_end_matches('+')))
            || lead.trim_end().ends_with(['<', '>'])
            || line.contains("[[")
            || line.contains("case ");
    let splits_otherwise = before.lines().any(|it| it.contains("IFS=") && !it.contains("read"));

    example.contains(|c| "'\"`$\\|;&<>(){}\n".contains(c))
        || example.split([' ', ':', '=']).any(|word| word.starts_with(['~', '#']))
        || (is_one_word && example.contains([' ', '\t']))
        || (splits_otherwise && !example.chars().all(is_word_char))
        || is_in_braces
        || is_name
        || is_descriptor
        || is_user
        || is_command
}

/// A name that no parameter has is bash's. But a project's parameters are in no export, and one
/// that came out empty could turn `rm -r /data/${day}` into another command.
fn leave_to_bash(name: &str, is_expanded: bool, scan: &Scan, scope: &mut Scope) -> Result<String> {
    let is_own = !is_identifier(name)
        || scan.assigned.contains(name)
        || name.starts_with("BASH")
        || ALWAYS_SET.contains(&name)
        || scope.environment().is_some_and(|it| it.script.contains(&format!("{name}=")));
    if is_expanded && name.contains('.') && !name.contains('-') {
        return Err(undefined(name));
    } else if is_own {
        return Ok(format!("${{{name}}}"));
    }
    scope.supply(undefined(name));
    Ok(if is_expanded { format!("${{{name}?}}") } else { format!("${{{name}}}") })
}
