//! Submitting to a running cluster: the jar is uploaded, run and removed.

use std::collections::BTreeMap;
use std::time::Duration;

use remora_plugin_sdk::{AppId, Attempt, EngineError, Rejected, Result, Submitted};
use reqwest::Method;
use reqwest::multipart::{Form, Part};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::job::Job;
use crate::program::{self, Program};
use crate::rest::Rest;
use crate::version::Version;
use crate::{Flink, settings};

/// For the upload, and again for the program's `main`.
const TIMEOUT: Duration = Duration::from_secs(600);
const JAR_NAME: &str = "remora.jar";
/// No submit takes this long, so a jar of this age is one whose submit was killed.
const LEFTOVER_AGE: Duration = Duration::from_secs(3600);

#[derive(Deserialize)]
struct Uploaded {
    id: String,
    name: String,
    /// In milliseconds, by the JobManager's clock.
    uploaded: u64,
}

pub async fn version(rest: &Rest) -> Result<Version> {
    let text: String = rest.get(&["overview"]).await?.field("/flink-version")?;
    Ok(Version::read(&text, "the cluster")?)
}

pub async fn submit(rest: &Rest, attempt: &Attempt<Flink>) -> Result<Submitted> {
    let version = version(rest).await.map_err(EngineError::not_submitted)?;
    let (program, request) = prepare(attempt, version).map_err(EngineError::not_submitted)?;
    let jar = upload(rest, &program.jar).await.map_err(EngineError::not_submitted)?;
    drop(program);
    eprintln!("uploaded {}, to run as job {}", attempt.settings.subject(), attempt.key);
    _ = remove_leftovers(rest, &jar).await;
    let outcome = run(rest, &jar, attempt, &request).await;
    // The job has a copy of its own, and nothing else would ever remove this one.
    let removal = rest.send(Method::DELETE, &["jars", &jar], |it| it).await;
    if !removal.is_ok_and(|reply| reply.status.is_success()) {
        eprintln!("the uploaded jar {jar} could not be removed");
    }
    outcome.map(|()| AppId(attempt.key.clone()).into())
}

/// Returns the jar's ID.
async fn upload(rest: &Rest, path: &str) -> Result<String> {
    let file = Part::file(path).await;
    let file =
        file.map_err(|error| EngineError::NotSubmitted(format!("cannot read {path}: {error}")))?;
    let form = Form::new().part("jarfile", file.file_name(JAR_NAME));
    let reply =
        rest.send(Method::POST, &["jars", "upload"], |it| it.multipart(form).timeout(TIMEOUT));
    let filename: String = reply.await?.field("/filename")?;
    Ok(filename.rsplit('/').next().unwrap_or_default().to_owned())
}

/// Removes the jars that killed submits have left, since they hold their tasks' secrets.
async fn remove_leftovers(rest: &Rest, own: &str) -> Result<()> {
    let jars: Vec<Uploaded> = rest.get(&["jars"]).await?.field("/files")?;
    for jar in leftovers(&jars, own) {
        rest.send(Method::DELETE, &["jars", jar], |it| it).await?;
    }
    Ok(())
}

fn leftovers<'a>(jars: &'a [Uploaded], own: &str) -> Vec<&'a str> {
    let now = jars.iter().find(|it| it.id == own).map_or(0, |it| it.uploaded);
    let age = |jar: &Uploaded| Duration::from_millis(now.saturating_sub(jar.uploaded));
    jars.iter()
        .filter(|it| it.name == JAR_NAME && age(it) > LEFTOVER_AGE)
        .map(|it| &*it.id)
        .collect()
}

/// The program, and the body of the request to run it.
fn prepare(attempt: &Attempt<Flink>, version: Version) -> Result<(Program, Value), Rejected> {
    let (settings, options) = (&attempt.settings, settings::options(attempt));
    let by_name: BTreeMap<_, _> = options.iter().map(|(name, value)| (&**name, value)).collect();
    let parallelism = by_name.get(settings::PARALLELISM).map(|text| {
        text.parse::<i32>().map_err(|_| Rejected(format!("the parallelism {text:?} is no number")))
    });
    let in_request = version.takes_options_in_request();
    if !in_request && !settings.guard && !settings.conf.is_empty() {
        return Err(Rejected("Flink 1.16 takes no `conf` with `guard: false`".to_owned()));
    }
    let program = Program::of(attempt, (!in_request).then_some(&options))?;
    let mut request = json!({
        "jobId": attempt.key,
        "entryClass": program.class,
        "programArgsList": program.args,
        // Flink 1 overwrites the option with this field, or with the cluster's default.
        "parallelism": parallelism.transpose()?,
        "savepointPath": settings::restores(attempt),
        "allowNonRestoredState": settings.allow_non_restored_state,
    });
    if in_request {
        request["flinkConfiguration"] = json!(by_name);
    }
    Ok((program, request))
}

async fn run(rest: &Rest, jar: &str, attempt: &Attempt<Flink>, body: &Value) -> Result<()> {
    let path = ["jars", jar, "run"];
    let reply = rest.send(Method::POST, &path, |it| it.json(body).timeout(TIMEOUT)).await?;
    let Some(error) = reply.error() else {
        let jobid: String = reply.field("/jobid")?;
        if jobid == attempt.key {
            return Ok(());
        }
        // Nobody could find it after a crash, and the next attempt would run beside it.
        Job::new(rest, &jobid).cancel().await?;
        let reason = format!("the program gave its job the ID {jobid}, so it was cancelled");
        return Err(EngineError::Rejected(reason));
    };
    eprintln!("{error}");
    let is_duplicate = error.contains("has already been submitted");
    // Only a key from an earlier attempt can meet a job that this program has not started.
    if is_duplicate
        && attempt.env.get("REMORA_SUBMISSION_KEY").is_some_and(|own| *own != attempt.key)
    {
        return Ok(());
    }
    if !is_duplicate && !error.contains("The main method caused an error") {
        return Err(reply.failure());
    }
    // It may have started a job first, whose success would pass for the whole program's.
    _ = Job::new(rest, &attempt.key).cancel().await;
    let second_job = program::second_job(&error);
    if let Some(id) = second_job.filter(|id| *id != attempt.key) {
        _ = Job::new(rest, id).cancel().await;
    }
    Err(EngineError::Incomplete(match is_duplicate || second_job.is_some() {
        true => "the program started a second job, and a flink task can run only one".to_owned(),
        false => program::failure(&error),
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_old_jar_of_remoras_is_a_leftover() {
        let jar = |id: &str, name: &str, minute: u64| Uploaded {
            id: id.into(),
            name: name.into(),
            uploaded: minute * 60_000,
        };
        let jars = [
            jar("old", JAR_NAME, 0),
            jar("theirs", "job.jar", 0),
            jar("recent", JAR_NAME, 50),
            jar("own", JAR_NAME, 70),
        ];
        assert_eq!(leftovers(&jars, "own"), ["old"]);
        assert!(leftovers(&jars, "unlisted").is_empty());
    }
}
