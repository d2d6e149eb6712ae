//! `remora worker`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use remora_plugin_sdk::host::Plugins;
use remora_supervisor::{DataDir, LimitsCgroup, User};
use remora_worker::{Config, OnShutdown, Ssh};
use reqwest::Url;

use super::local;
use crate::cli::{self, SshAddress};
use crate::failure::{Result, cannot, cannot_at};
use crate::{plugins, tls};

pub async fn worker(args: cli::Worker) -> Result<()> {
    let signals = super::stop_signals()?;
    let ssh = args.ssh.map(|address| ssh(address, args.ssh_host_keys)).transpose()?;
    let users = args.run_as.into_iter().map(user).collect::<Result<_>>()?;
    let plugins = plugins::load(&args.offer.plugins.dirs).await?;
    let data_dir = match args.data_dir {
        Some(dir) => dir,
        None => local::data_home()?.join("workers").join(name(&args.offer)),
    };
    let config = Config {
        ssh,
        authority: tls::authority(args.tls_ca.as_deref(), &args.masters)?,
        on_shutdown: args.on_shutdown,
        users,
        // Nothing keeps a token from root, and `run_as` keeps it from the others.
        is_sandboxed: !args.no_sandbox && !rustix::process::geteuid().is_root(),
        ..config(&args.masters, args.token, args.offer, plugins, &data_dir)?
    };
    if !config.users.is_empty() {
        config.data_dir.admit_other_users().map_err(cannot("use --run-as"))?;
    }
    if config.ssh.is_none() {
        tracing::warn!(
            "without --ssh, masters cannot kill this worker's tasks if it crashes: they wait until it is back"
        );
    }
    tokio::spawn(super::memory::release_freed());
    Ok(remora_worker::run(config, signals).await?)
}

pub fn config(
    masters: &[Url],
    token: String,
    offer: cli::Offer,
    plugins: Plugins,
    data_dir: &Path,
) -> Result<Config> {
    let data_dir = DataDir::open(data_dir)?;
    Ok(Config {
        is_sandboxed: false,
        hidden: offer.hidden.iter().map(|path| hidden(path, &data_dir)).collect::<Result<_>>()?,
        masters: masters.iter().map(|url| url.as_str().parse()).collect::<Result<_, _>>()?,
        authority: None,
        token,
        name: name(&offer),
        slots: offer.slots.slots,
        labels: offer.labels.into_iter().collect(),
        limits_cgroup: (!offer.ignores_limits).then(|| LimitsCgroup::find(offer.cgroup.as_deref())),
        data_dir,
        users: BTreeMap::new(),
        ssh: None,
        plugins,
        on_shutdown: OnShutdown::Drain,
        shutdown_timeout: offer.shutdown_timeout,
    })
}

/// A path that does not exist is refused, since a slip in it would hide nothing.
fn hidden(path: &Path, data_dir: &DataDir) -> Result<PathBuf> {
    let found = path.canonicalize().map_err(cannot_at("--hide", path))?;
    if data_dir.path().starts_with(&found) {
        refuse!("--hide {} would hide the tasks' own folders", path.display());
    }
    Ok(found)
}

fn user(name: String) -> Result<(String, User)> {
    if !rustix::process::geteuid().is_root() {
        refuse!("--run-as needs a worker that runs as root");
    }
    let user = User::named(&name).map_err(cannot(format_args!("use --run-as {name}")))?;
    Ok((name, user))
}

fn name(offer: &cli::Offer) -> String {
    offer.name.clone().unwrap_or_else(host_name)
}

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

fn ssh(SshAddress { user, host, port }: SshAddress, mut key_files: Vec<PathBuf>) -> Result<Ssh> {
    if key_files.is_empty() {
        let usual = ["ed25519", "ecdsa", "rsa"]
            .map(|kind| PathBuf::from(format!("/etc/ssh/ssh_host_{kind}_key.pub")));
        key_files.extend(usual.into_iter().filter(|file| file.exists()));
    }
    if key_files.is_empty() {
        refuse!("there is no host key in /etc/ssh: name one with --ssh-host-key");
    }
    let host_keys = key_files.iter().map(|file| host_key(file)).collect::<Result<_>>()?;
    let binary = std::env::current_exe()?.display().to_string();
    Ok(Ssh { user, host, port: port.into(), host_keys, binary, ..Ssh::default() })
}

fn host_key(file: &Path) -> Result<String> {
    let text = std::fs::read_to_string(file).map_err(cannot_at("read", file))?;
    // Checked here, so that a private key given by mistake never leaves the host.
    match text.lines().next() {
        Some(line) if line.starts_with("ssh-") || line.starts_with("ecdsa-") => Ok(line.to_owned()),
        _ => refuse!("{} is not a public key: name the .pub file", file.display()),
    }
}
