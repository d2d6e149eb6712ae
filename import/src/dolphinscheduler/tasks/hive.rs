//! HIVECLI. Its statements go to HiveServer2, which can stop them, and not to the `hive` command.

use super::engines::only_file;
use super::plugin;
use super::sql::RETRIES;
use crate::Result;
use crate::dolphinscheduler::scope::Scope;
use crate::dolphinscheduler::scripts::sql::{Dialect, Parameters, translate};
use crate::yaml::Map;

pub fn hive_cli(scope: &mut Scope) -> Result<Map> {
    let (options, resources) = (Options::read(scope)?, scope.resources()?);
    let connection = scope.connection("hive", "hive", "for the HiveServer2 of your `hive` command");
    if scope.task.fail_retry_times > 0 {
        scope.differs(RETRIES);
    }
    let mut conf = Map::default();
    for (name, value) in &options.properties {
        conf.set(name, scope.fill(value)?);
    }
    let settings = Map::of("connection", connection);
    let mut script = if scope.settings.is("hiveCliTaskExecutionType", "FILE") {
        let file = only_file(&resources)?;
        match scope.resource_text(file) {
            Some(text) => text.to_owned(),
            None if options.variables.is_empty() && options.database.is_none() => {
                scope.differs(format!(
                    "nothing is replaced in `{}`: use `:name` and `params`",
                    file.path
                ));
                return Ok(plugin("hive", settings.with("conf", conf).with("file", &*file.path)));
            }
            None => return Err("its options apply to a file that the export lacks".to_owned()),
        }
    } else {
        let script = scope.settings.required("hiveSqlScript")?;
        // Up to 3.1, the script was the shell's argument in `hive -e "..."`.
        if scope.is_before(3, 2) && (script.contains(['"', '`']) || script.contains("\\\\")) {
            return Err("a shell has read the quotes or backslashes of its script".to_owned());
        }
        script
    };
    for (name, value) in &options.variables {
        script = script.replace(&format!("${{hivevar:{name}}}"), value);
        if scope.type_of(name).is_none() {
            script = script.replace(&format!("${{{name}}}"), value);
        }
    }
    let database = options.database.map(|name| format!("use {name};\n")).unwrap_or_default();
    let translated = translate(&(database + &script), Dialect::Hive, Parameters::Pasted, scope)?;
    let settings = settings
        .with("conf", conf.and(translated.conf))
        .with("params", Map::from_iter(scope.variables.clone()));
    Ok(plugin("hive", settings.with("script", translated.script)))
}

/// Those of the `hive` command. Their values have placeholders in them.
#[derive(Default)]
struct Options {
    properties: Vec<(String, String)>,
    variables: Vec<(String, String)>,
    database: Option<String>,
}

impl Options {
    fn read(scope: &Scope) -> Result<Self> {
        let line = scope.settings.text("hiveCliOptions").unwrap_or_default();
        let words = shlex::split(&line)
            .filter(|_| !line.contains(['`', ';', '|', '>']) && !line.contains("$("));
        let mut words = words.ok_or("its hiveCliOptions would need a shell")?.into_iter();
        let mut options = Self::default();
        while let Some(option) = words.next() {
            let list = match option.trim_start_matches('-') {
                "S" | "silent" | "v" | "verbose" => continue,
                "database" => {
                    options.database = words.next();
                    continue;
                }
                "hiveconf" => &mut options.properties,
                "d" | "define" | "hivevar" => &mut options.variables,
                _ => {
                    return Err(format!(
                        "the `hive` plugin has nothing like the option `{option}`"
                    ));
                }
            };
            let pair = words.next().unwrap_or_default();
            let (name, value) = pair
                .split_once('=')
                .ok_or_else(|| format!("`{option}` in its options has no NAME=VALUE"))?;
            list.push((name.to_owned(), value.to_owned()));
        }
        Ok(options)
    }
}
