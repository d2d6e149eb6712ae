//! `remora standalone`.

use super::embedded::{ADMIN_TOKEN, CREDENTIALS, Embedded, Purpose};
use super::local::{self, Announcement};
use super::port::Port;
use crate::commands::apply;
use crate::failure::{Failure, Result};
use crate::{cli, plugins, show};

pub async fn standalone(args: cli::Standalone) -> Result<()> {
    let tls_key = args.listen.tls_key.as_ref().map(std::path::absolute).transpose()?;
    let public_url = args.listen.public_url.clone();
    let provider_secrets = args.providers.secret_files()?;
    let providers = Box::new(args.providers.open(public_url.as_ref())?);
    let port = Port::new(args.listen)?;
    let plugins = plugins::load(&args.offer.plugins.dirs).await?;
    let mut sources = apply::checked(&args.paths, &plugins)?;
    crate::git::mark(&mut sources.files);
    let dir = match args.data_dir {
        Some(dir) => std::path::absolute(dir)?,
        None => local::data_home()?.join("standalone"),
    };
    let in_use = || Failure::refused(format!("another standalone is using {}", dir.display()));
    let _lock = local::try_lock(&dir)?.ok_or_else(in_use)?;
    let signals = super::stop_signals()?;
    let purpose = Purpose::Standalone {
        retention: args.retention.into(),
        objects: args.storage.open()?,
        public_url,
        providers,
    };
    let (mut cluster, mut worker) =
        Embedded::start(&dir, purpose, port, args.offer, plugins).await?;
    if !args.no_sandbox {
        worker.hidden.extend(CREDENTIALS.iter().map(|name| dir.join(name)).chain(tls_key));
        worker.hidden.extend(provider_secrets);
    }

    let served = async {
        if !args.paths.is_empty() {
            let applied = apply::send(&cluster.client()?, sources, Default::default()).await?;
            show::line(apply::describe(&applied));
        }
        let own = Announcement { url: cluster.url.to_string(), token_file: dir.join(ADMIN_TOKEN) };
        let announcement = Announcement::find().is_none().then(|| own.make()).transpose()?;
        let finding = match announcement {
            Some(_) => "Commands such as `remora runs` find it by themselves",
            None => {
                "Another standalone is running, and commands go to that one unless you set REMORA_URL and REMORA_TOKEN"
            }
        };
        let link = cluster.client()?.sign_in_link().await?;
        show::line(format!(
            "Remora is running at {}, with its data in {}\n\
             {finding}; the admin token is in {}\n\
             Open the pages with this link. It works once, and `remora sign-in` prints another:\n\n  {}\n",
            cluster.pages,
            dir.display(),
            own.token_file.display(),
            cluster.pages.join(&format!("{}?{}", link.path(), link.query().unwrap_or_default()))?,
        ));
        cluster.work(worker, signals).await
    };
    let result = served.await;
    cluster.stop().await;
    result
}
