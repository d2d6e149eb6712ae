//! `remora import airflow`.

use std::fs::File;
use std::io::{BufReader, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use remora_core::workflow::Catalog;
use remora_import::airflow::{self, Description};

use super::output;
use crate::cli::import::airflow::Flags;
use crate::failure::{Result, cannot, cannot_at};

pub fn import(flags: Flags, catalog: &Catalog) -> Result<()> {
    if flags.print_script {
        return std::io::stdout()
            .write_all(airflow::SCRIPT.as_bytes())
            .map_err(cannot("print the script"));
    }
    let Some(target) = &flags.target else {
        refuse!("give --out, the folder for the workflow files")
    };
    let description = match (&flags.description, &flags.python) {
        (Some(file), _) => read(file)?,
        (None, Some(python)) => describe(python, &flags)?,
        (None, None) => refuse!("give --python, or a file with a description"),
    };
    let import = airflow::import(description, flags.keep_going, catalog);
    output::write(&import.map_err(cannot("import from Airflow"))?, target)
}

fn read(file: &Path) -> Result<Description> {
    let input = BufReader::new(File::open(file).map_err(cannot_at("read", file))?);
    Description::read(input).map_err(cannot_at("import", file))
}

/// Runs the script. What Airflow and the DAG files print goes to the terminal.
fn describe(python: &Path, flags: &Flags) -> Result<Description> {
    let mut command = Command::new(python);
    command.args(["-c", airflow::SCRIPT]).stdin(Stdio::null()).stdout(Stdio::piped());
    command.args(flags.dags.iter().flat_map(|folder| ["--dags".as_ref(), folder.as_os_str()]));
    command.args(flags.no_database.then_some("--no-database"));
    let mut script = command.spawn().map_err(cannot_at("run", python))?;
    let printed = script.stdout.take().expect("its output is piped");
    let description = Description::read(BufReader::new(printed));
    let status = script.wait().map_err(cannot_at("run", python))?;
    if !status.success() {
        refuse!(
            "cannot describe the DAGs: {} ended with {status}. Nothing was written",
            python.display()
        );
    }
    description.map_err(cannot("describe the DAGs"))
}
