//! SHELL and PYTHON, and the script that other types of task become.

use super::plugin;
use crate::Result;
use crate::dolphinscheduler::scope::{Scope, Supplied};
use crate::dolphinscheduler::{outputs, scripts};
use crate::text::{BACKGROUND, has_background_job, shell_word};
use crate::yaml::Map;

pub fn shell(scope: &mut Scope) -> Result<Map> {
    let script = scope.settings.required("rawScript")?;
    let interpreter = script.lines().next().and_then(|line| line.strip_prefix("#!"));
    if let Some(interpreter) = interpreter.filter(|it| !it.contains("sh")) {
        return Err(format!("its first line names another interpreter than bash: {interpreter}"));
    }
    bash(&script, scope)
}

/// A task that runs this script, which has placeholders in it.
pub fn bash(script: &str, scope: &mut Scope) -> Result<Map> {
    let program = scripts::shell::translate(script.trim_matches('\n'), scope)?;
    if has_background_job(&program.text) {
        scope.differs(BACKGROUND);
    }
    // There, only the last command's status counts.
    let lenient = "set +e +o pipefail\n";
    let commands = match program.text.trim() {
        _ if !program.pasted.is_empty() => {
            format!("{}{lenient}source ./pasted.sh\n", program.write("pasted.sh", scope))
        }
        text if text.contains(['\n', ';', '|', '&']) => format!("{lenient}{}\n", program.text),
        text => text.to_owned(),
    };
    run(commands, scope)
}

/// A task that runs these commands, with its variables, its resources and its outputs.
pub fn run(commands: String, scope: &mut Scope) -> Result<Map> {
    let setup = lay_resources(scope)?;
    let commands = match output_filter(scope) {
        Some(filter) => format!("(\n{}\n){filter}\n", commands.trim_end()),
        None => commands,
    };
    Ok(environment(scope).with("run", setup + &commands))
}

pub fn python(scope: &mut Scope) -> Result<Map> {
    let program = scripts::python::translate(&scope.settings.required("rawScript")?, scope)?;
    let (setup, filter) = (lay_resources(scope)?, output_filter(scope));
    if filter.is_some() && scope.is_before(3, 2) {
        scope.differs("it gives its outputs, which a Python task did not in 3.1.1");
    }
    // Before 3.2, PYTHON_HOME named the program itself.
    let launcher = scope.environment().and_then(|environment| {
        ["PYTHON_LAUNCHER", "PYTHON_HOME"].into_iter().find(|it| environment.script.contains(it))
    });
    let python = match launcher {
        Some("PYTHON_HOME") => {
            r#""$(find -L "$PYTHON_HOME" "$PYTHON_HOME/bin/python" -prune -type f 2> /dev/null)""#
        }
        Some(_) => r#""$PYTHON_LAUNCHER""#,
        None => {
            scope.supply("the packages that its program imports, for the workers' `python3`");
            "python3"
        }
    };
    let needs_shell =
        launcher.is_some() || scope.environment().is_some_and(|it| it.constants.is_none());
    if setup.is_empty() && filter.is_none() && program.pasted.is_empty() && !needs_shell {
        return Ok(environment(scope).and(plugin("python", Map::of("script", program.text))));
    }
    let (write, filter) = (program.write("task.py", scope), filter.unwrap_or_default());
    Ok(environment(scope).with("run", format!("{setup}{write}{python} -u task.py{filter}\n")))
}

fn environment(scope: &Scope) -> Map {
    Map::of("env", Map::from_iter(scope.variables.clone()))
}

/// Commands that put each resource where the script expects it, and fail if one is missing.
fn lay_resources(scope: &mut Scope) -> Result<String> {
    let lay = |Supplied { path, expected_at, .. }| match expected_at {
        Some(place) => format!("install -D -- {} {}\n", shell_word(&path), shell_word(&place)),
        None => format!("cp -R {}/. .\n", shell_word(&path)),
    };
    Ok(scope.resources()?.into_iter().map(lay).collect())
}

/// What to put after a command, for its `setValue`s to become outputs.
fn output_filter(scope: &mut Scope) -> Option<String> {
    let argument = |name: &String| match outputs::name(name) {
        output if output == *name => shell_word(name),
        output => shell_word(&format!("{name}={output}")),
    };
    let names = Vec::from_iter(scope.task.outputs().map(|output| argument(&output.name)));
    names.first()?;
    let script = scope.helper("set-value.sh", include_str!("set-value.sh"));
    let rules = if scope.is_before(3, 2) { "RULES=3.1 " } else { "" };
    Some(format!(" 2>&1 | {rules}bash {script} {}", names.join(" ")))
}
