//! SQOOP, as a script whose job carries the attempt's tag, so that Remora can stop it on YARN.

use serde_json::{Map as Object, Value};

use super::engines::yarn;
use super::{local, login};
use crate::Result;
use crate::dolphinscheduler::export::Parameter;
use crate::dolphinscheduler::scope::Scope;
use crate::dolphinscheduler::settings::Settings;
use crate::yaml::Map;

const TAG: &str = r#"-D mapreduce.job.tags="$REMORA_SUBMISSION_KEY""#;
const DATABASES: [&str; 4] = ["MYSQL", "ORACLE", "SQLSERVER", "HANA"];

pub fn sqoop(scope: &mut Scope) -> Result<Map> {
    let (script, secrets) = match scope.settings.is("jobType", "CUSTOM") {
        true => (tagged(&scope.settings.required("customShell")?, scope), Map::default()),
        false => from_form(scope)?,
    };
    scope.settings.ignore(&["concurrency", "modelType", "sourceType", "targetType", "splitBy"]);
    scope.supply("`sqoop` on the workers' `PATH`");
    let with = Map::of("connection", yarn(scope));
    Ok(Map::of("with", with).with("secrets", secrets).and(local::bash(&script, scope)?))
}

/// Hadoop's own options come straight after the tool's name.
fn tagged(script: &str, scope: &mut Scope) -> String {
    let tag = |script: String, tool: &str| {
        let forms = [" ", "\n", "\\"]
            .map(|end| (format!("sqoop {tool}{end}"), format!("sqoop {tool} {TAG}{end}")));
        forms.iter().fold(script, |script, (plain, tagged)| script.replace(plain, tagged))
    };
    let tagged =
        ["import", "export", "import-all-tables", "merge"].into_iter().fold(script.to_owned(), tag);
    if tagged == script {
        scope.differs("its jobs on YARN have no tag, so a cancel or a restart leaves them running");
    }
    tagged
}

/// The command that DolphinScheduler makes of the form. Its values are shell text, as they were.
fn from_form(scope: &mut Scope) -> Result<(String, Map)> {
    let settings = &scope.settings;
    let tool = settings.required("modelType")?;
    let mut line = Line(vec![format!("sqoop {tool} {TAG}")]);
    line.flag(tool == "export", "-D sqoop.export.records.per.statement=1");
    line.0.extend(settings.text("jobName").map(|name| format!("-D mapred.job.name={name}")));
    let hadoop: Vec<Parameter> = settings.parsed("hadoopCustomParams")?;
    line.0.extend(hadoop.iter().map(|it| format!("-D {}={}", it.name, it.value)));
    let advanced: Vec<Parameter> = settings.parsed("sqoopAdvancedParams")?;
    line.0.extend(advanced.iter().map(|it| format!("{} {}", it.name, it.value).trim().to_owned()));
    line.options(settings, &[("-m", "concurrency")]);
    if !settings.is("concurrency", "1") {
        line.options(settings, &[("--split-by", "splitBy")]);
    }
    let kinds = (settings.required("sourceType")?, settings.required("targetType")?);
    let objects: [Object<String, Value>; 2] =
        [settings.parsed("sourceParams")?, settings.parsed("targetParams")?];
    let (source, target) = (Settings::new(&objects[0]), Settings::new(&objects[1]));
    let id = match (DATABASES.contains(&&*kinds.0), DATABASES.contains(&&*kinds.1)) {
        (true, false) => source.required("srcDatasource")?,
        (false, true) => target.required("targetDatasource")?,
        _ => return Err(format!("Sqoop cannot copy from {} to {}", kinds.0, kinds.1)),
    };
    line.flag(
        true,
        r#"--connect "$DB_URL" --username "$DB_USER" --password-file "file://$PWD/password""#,
    );
    line.flag(kinds.0 == "HANA" || kinds.1 == "HANA", "--driver com.sap.db.jdbc.Driver");
    line.source(&kinds.0, &source)?;
    line.target(&kinds.1, &target)?;
    let password = r#"(umask 077 && printf %s "$DB_PASSWORD" > password)"#;
    Ok((format!("{password}\n{}", line.0.join(" \\\n  ")), login::jdbc(scope, "DB", &id)))
}

struct Line(Vec<String>);

impl Line {
    fn flag(&mut self, is_set: bool, flag: &str) {
        self.0.extend(is_set.then(|| flag.to_owned()));
    }

    /// Each option whose setting has a value.
    fn options(&mut self, settings: &Settings, options: &[(&str, &'static str)]) {
        let option = |(option, key): &(&str, &'static str)| {
            Some(format!("{option} {}", settings.text(key)?))
        };
        self.0.extend(options.iter().filter_map(option));
    }

    /// Options that count only together.
    fn pair(&mut self, settings: &Settings, options: [(&str, &'static str); 2]) {
        if options.iter().all(|(_, key)| settings.text(key).is_some()) {
            self.options(settings, &options);
        }
    }

    fn delimiters(&mut self, settings: &Settings) {
        for (option, key) in [("fields", "fieldsTerminated"), ("lines", "linesTerminated")] {
            let quoted =
                |it: &str| if it.contains('\'') { it.to_owned() } else { format!("'{it}'") };
            self.0.extend(
                settings.verbatim(key).map(|it| format!("--{option}-terminated-by {}", quoted(it))),
            );
        }
    }

    fn source(&mut self, kind: &str, source: &Settings) -> Result<()> {
        if kind == "HDFS" {
            self.0.push(format!("--export-dir {}", source.required("exportDir")?));
        } else if kind == "HIVE" {
            self.options(
                source,
                &[("--hcatalog-database", "hiveDatabase"), ("--hcatalog-table", "hiveTable")],
            );
            self.pair(
                source,
                [
                    ("--hcatalog-partition-keys", "hivePartitionKey"),
                    ("--hcatalog-partition-values", "hivePartitionValue"),
                ],
            );
        } else if !DATABASES.contains(&kind) {
            return Err(format!("Sqoop cannot copy from {kind}"));
        } else if source.is("srcQueryType", "1") {
            let query = source.required("srcQuerySql")?;
            let joint = if query.to_lowercase().contains("where") { "AND" } else { "WHERE" };
            self.0.push(format!(r#"--query "{query} {joint} \$CONDITIONS""#));
        } else {
            self.options(source, &[("--table", "srcTable")]);
            if source.is("srcColumnType", "1") || kind != "MYSQL" {
                self.options(source, &[("--columns", "srcColumns")]);
            }
        }
        for (option, key) in
            [("--map-column-hive", "mapColumnHive"), ("--map-column-java", "mapColumnJava")]
        {
            let types: Vec<Parameter> = source.parsed(key)?;
            let types = Vec::from_iter(types.iter().map(|it| format!("{}={}", it.name, it.value)));
            self.flag(!types.is_empty(), &format!("{option} {}", types.join(",")));
        }
        Ok(())
    }

    fn target(&mut self, kind: &str, target: &Settings) -> Result<()> {
        let is_on = |key| target.is(key, "true");
        if kind == "HDFS" {
            self.options(
                target,
                &[("--target-dir", "targetPath"), ("--compression-codec", "compressionCodec")],
            );
            self.0.extend(target.text("fileType"));
            self.flag(is_on("deleteTargetDir"), "--delete-target-dir");
            self.delimiters(target);
            self.flag(true, "--null-non-string NULL --null-string NULL");
        } else if kind == "HIVE" {
            self.flag(true, "--hive-import");
            self.pair(target, [("--hive-database", "hiveDatabase"), ("--hive-table", "hiveTable")]);
            self.flag(is_on("createHiveTable"), "--create-hive-table");
            self.flag(is_on("dropDelimiter"), "--hive-drop-import-delims");
            self.flag(is_on("hiveOverWrite"), "--hive-overwrite --delete-target-dir");
            self.options(
                target,
                &[
                    ("--hive-delims-replacement", "replaceDelimiter"),
                    ("--target-dir", "hiveTargetDir"),
                ],
            );
            self.pair(
                target,
                [
                    ("--hive-partition-key", "hivePartitionKey"),
                    ("--hive-partition-value", "hivePartitionValue"),
                ],
            );
        } else if DATABASES.contains(&kind) {
            self.options(target, &[("--table", "targetTable"), ("--columns", "targetColumns")]);
            self.delimiters(target);
            if is_on("isUpdate") || is_on("update") {
                self.pair(
                    target,
                    [("--update-key", "targetUpdateKey"), ("--update-mode", "targetUpdateMode")],
                );
            }
        } else {
            return Err(format!("Sqoop cannot copy to {kind}"));
        }
        Ok(())
    }
}
