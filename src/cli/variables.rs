//! The flags of `render`, and those that `run` shares with it.

use clap::Args;

use super::{Common, PluginDirs, RunInputs, values};

/// The variables of a command that has files in place of a master.
#[derive(Args)]
pub struct LocalVariables {
    /// Set a variable, over what the files give
    #[arg(long = "var", value_name = "K=V", value_parser = values::pair)]
    pub vars: Vec<(String, String)>,
    /// Take the variables that the files give to this namespace [default: default]
    #[arg(long)]
    pub namespace: Option<String>,
}

#[derive(Args)]
pub struct GivenOutputs {
    /// An output of an earlier task, for the task to read
    #[arg(long = "output", value_name = "TASK.K=V", requires = "task", value_parser = output)]
    pub outputs: Vec<(String, String, String)>,
}

impl GivenOutputs {
    pub fn by_task(&self) -> remora_core::workflow::GivenOutputs {
        let mut by_task = remora_core::workflow::GivenOutputs::new();
        for (task, name, value) in self.outputs.iter().cloned() {
            by_task.entry(task).or_default().insert(name, value);
        }
        by_task
    }
}

#[derive(Args)]
pub struct Render {
    /// An applied workflow, or files. A path has a `.` in it, or begins or ends with `/`
    #[arg(required = true, value_name = "WORKFLOW|FILE")]
    pub sources: Vec<String>,
    /// The task, or an item of its `for_each` as in `load[2]`
    #[arg(long)]
    pub task: String,
    /// Which workflow, if the files have several
    #[arg(long)]
    pub workflow: Option<String>,
    #[command(flatten)]
    pub inputs: RunInputs,
    #[command(flatten)]
    pub given: GivenOutputs,
    #[command(flatten)]
    pub variables: LocalVariables,
    #[command(flatten)]
    pub plugins: PluginDirs,
    #[command(flatten)]
    pub common: Common,
}

fn output(text: &str) -> Result<(String, String, String), &'static str> {
    let parts = || {
        let (key, value) = values::pair(text).ok()?;
        let (task, name) = key.split_once('.')?;
        // As a template spells it, too.
        let name = name.strip_prefix("outputs.").unwrap_or(name);
        Some((task.to_owned(), name.to_owned(), value))
    };
    parts().ok_or("write TASK.NAME=VALUE, as in extract.rows=42")
}
