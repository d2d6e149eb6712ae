//! What can be done to a worker.

use remora_core::text;
use remora_store::StrandedAttempt;
use serde::Deserialize;

use super::{Form, FormAction, NextPage, Preview, Values};
use crate::pages::{show, to};
use crate::prelude::*;
use crate::v1::idempotency::IdempotentId;
use crate::v1::workers;

#[derive(Deserialize)]
pub struct OnWorker {
    name: String,
    action: Verb,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Verb {
    Drain,
    Undrain,
    DeclareDead,
    Remove,
}

impl Verb {
    fn explanation(self) -> &'static str {
        match self {
            Self::Drain => {
                "It gets no new tasks, also after a restart, until it is undrained. Those that it \
                 runs go on."
            }
            Self::Undrain => "It gets new tasks again.",
            Self::Remove => {
                "It leaves the list, and its drain ends. Should it start again, it is listed again."
            }
            Self::DeclareDead => {
                "You vouch that nothing runs on its host, so the tasks that wait for the host \
                 start again elsewhere. If it is only cut off, they run twice. So does a task that has \
                 finished there without reporting it."
            }
        }
    }
}

impl FormAction for OnWorker {
    type Caller = Administrator;

    async fn form(&self, api: Administrator, _: &Values) -> Result<Form> {
        let name = workers::summary(&api, &self.name).await?.name;
        let (title, button) = match self.action {
            Verb::Drain => (format!("Drain {name}"), "Drain"),
            Verb::Undrain => (format!("Undrain {name}"), "Undrain"),
            Verb::DeclareDead => (format!("Declare {name} dead"), "Declare it dead"),
            Verb::Remove => (format!("Remove {name}"), "Remove"),
        };
        let mut form = Form::new(title, self.action.explanation(), button, "/workers".to_owned());
        if let Verb::DeclareDead = self.action {
            form.preview = Some(preview(&api.store.workers().stranded_attempts(&name).await?));
            form.is_drastic = true;
        }
        Ok(form)
    }

    async fn submit(&self, api: Administrator, values: &Values, _: IdempotentId) -> NextPage {
        let name = Path(self.name.clone());
        match self.action {
            Verb::Drain => _ = workers::drain(api, name).await?,
            Verb::Undrain => _ = workers::undrain(api, name).await?,
            Verb::Remove => _ = workers::remove_worker(api, name).await?,
            Verb::DeclareDead => {
                let is_covered =
                    |attempts: &[_]| attempts.is_empty() || preview(attempts).was_seen(values);
                _ = workers::declare_dead_if(&api, &self.name, is_covered).await?;
                return Ok(Some(to::filtered("/workers", "declared", &self.name)));
            }
        }
        Ok(Some("/workers".to_owned()))
    }
}

fn preview(attempts: &[StrandedAttempt]) -> Preview {
    let item = |StrandedAttempt { task, number, .. }: &StrandedAttempt| {
        text!(format!("{} of ", task.task), text::run(task.run), format!(", attempt {number}"))
    };
    Preview {
        heading: format!("{} may still run there", show::count(attempts.len(), "task")),
        items: attempts.iter().map(item).collect(),
    }
}
