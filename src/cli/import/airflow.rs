//! The flags of `remora import airflow`.

use std::path::PathBuf;

use clap::{ArgGroup, Args};

#[derive(Args)]
#[command(group = ArgGroup::new("source").required(true))]
pub struct Flags {
    /// What the script of --print-script has printed
    #[arg(group = "source")]
    pub description: Option<PathBuf>,
    /// The Python of your Airflow, in which to run that script now
    #[arg(long, value_name = "PATH", group = "source")]
    pub python: Option<PathBuf>,
    /// Print the script that describes the DAGs, to run where Airflow is
    #[arg(long, group = "source", conflicts_with_all = ["out", "keep_going"])]
    pub print_script: bool,
    /// The folder of DAGs [default: Airflow's own]
    #[arg(long, value_name = "DIR", conflicts_with_all = ["description", "print_script"])]
    pub dags: Option<PathBuf>,
    /// Do not read variables, connections and pools from Airflow's database
    #[arg(long, conflicts_with_all = ["description", "print_script"])]
    pub no_database: bool,
    /// Import the rest if a DAG file does not load, and report it
    #[arg(long)]
    pub keep_going: bool,
    #[command(flatten)]
    pub target: Option<super::Target>,
}
