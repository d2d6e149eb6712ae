//! An environment, which is a shell script that runs before a task.

use super::api::WITHHELD;
use super::records;
use crate::dolphinscheduler::estate::Environment;
use crate::text::is_identifier;

/// A variable is taken for a secret if a word of its name is one of these.
const SECRET_WORDS: [&str; 7] = ["PASSWORD", "PASSWD", "PASS", "PWD", "SECRET", "TOKEN", "KEY"];
/// Unless its last word says that it only leads to one.
const POINTERS: [&str; 6] = ["FILE", "PATH", "DIR", "HOME", "URL", "ID"];

pub fn environment(record: &records::Environment, name: &str) -> Environment {
    let (mut script, mut exports, mut secrets) = (String::new(), Vec::new(), Vec::new());
    let (mut only_exports, mut only_constants) = (true, true);
    let config = &record.config;
    for line in config.lines() {
        let (trimmed, export) = (line.trim(), export(line));
        match export.clone() {
            // One that is set in several places, or within a block, is the script's own business.
            Some((variable, Some(value)))
                if is_secret(variable, &value)
                    && line.starts_with("export")
                    && config.matches(&format!("{variable}=")).count() == 1 =>
            {
                let secret = format!("{name}-{}", variable.to_lowercase().replace('_', "-"));
                script += &format!("# {variable}=... comes from the secret `{secret}`.\n");
                secrets.push((variable.to_owned(), secret));
                continue;
            }
            Some((variable, value)) => {
                // In `env`, it would also decide where the worker looks for the shell.
                let value = value.filter(|_| variable != "PATH");
                exports.retain(|(old, _)| old != variable);
                only_constants &= value.is_some();
                exports.extend(value.map(|value| (variable.to_owned(), value)));
            }
            None => only_exports &= trimmed.is_empty() || trimmed.starts_with('#'),
        }
        script += &format!("{line}\n");
    }
    exports.retain(|_| only_exports);
    Environment {
        name: name.to_owned(),
        script,
        constants: (only_exports && only_constants).then(|| exports.clone()),
        exports,
        secrets,
    }
}

/// The variable that a line exports, and its value if that is a constant.
fn export(line: &str) -> Option<(&str, Option<String>)> {
    let (name, value) = line.trim().strip_prefix("export ")?.trim_start().split_once('=')?;
    let value = value.trim_end_matches(';');
    let is_quoted = value.strip_prefix('\'').and_then(|it| it.strip_suffix('\''));
    let is_quoted = is_quoted.is_some_and(|inner| !inner.contains('\''));
    let is_code = |c: char| "`;&|<>()".contains(c);
    let is_in_quotes = value.len() > 1
        && value.starts_with('"')
        && value.ends_with('"')
        && value.matches('"').count() == 2;
    let words = shlex::split(value).filter(|words| words.len() <= 1 && !value.starts_with(' '))?;
    if !is_identifier(name) || name.starts_with("REMORA_") {
        return None;
    } else if is_quoted {
        return Some((name, Some(words.concat())));
    } else if value.contains(is_code) && !is_in_quotes {
        return None;
    }
    Some((name, (!value.contains(['$', '~', '`'])).then(|| words.concat())))
}

fn is_secret(name: &str, value: &str) -> bool {
    let name = name.to_uppercase();
    let is_named =
        name.split('_').any(|word| SECRET_WORDS.contains(&word)) || name.ends_with("PASSWORD");
    let leads_to_one = name.rsplit('_').next().is_some_and(|word| POINTERS.contains(&word));
    value.contains(WITHHELD) || is_named && !leads_to_one && !value.is_empty()
}
