//! `remora login`, `remora logout` and `remora context`.

use std::io::IsTerminal;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use remora_api_types::login;
use reqwest::{Method, Url};
use serde::Serialize;

use crate::cli::{self, ContextAction};
use crate::client::Client;
use crate::contexts::{Context, Contexts, Login};
use crate::failure::{Failure, Result};
use crate::{show, tls};

/// How long a person may take in the browser.
const PATIENCE: Duration = Duration::from_secs(10 * 60);
const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// How long to try a master that is only being told of a sign-out.
const SIGN_OUT_PATIENCE: Duration = Duration::from_secs(2);

pub async fn login(cli::Login { urls, no_browser, common }: cli::Login) -> Result<()> {
    let (target, contexts) = (common.target, Contexts::load()?);
    // A variable must not move a context to another cluster. An argument may.
    let is_argument = !urls.is_empty();
    let urls = if is_argument { urls } else { target.url };
    let name = target.context.or_else(|| contexts.name_for(&urls).map(str::to_owned));
    let Some(name) = name.or_else(|| urls.first().map(|url| url.authority().to_owned())) else {
        refuse!("name the cluster, as in `remora login https://remora.example.com --context prod`");
    };
    let mut context = match contexts.contexts.get(&name) {
        Some(known) if known.covers(&urls) => known.clone(),
        Some(known) if !is_argument => refuse!(
            "the context {name} is for {}, and --url or REMORA_URL names another master",
            known.urls.join(", ")
        ),
        _ if urls.is_empty() => contexts.named(&name)?.clone(),
        _ => Context {
            urls: urls.into_iter().map(String::from).collect(),
            tls_ca: None,
            login: None,
        },
    };
    context.tls_ca = target.tls_ca.map(std::path::absolute).transpose()?.or(context.tls_ca);

    let secret = format!("{}{}", login::SECRET_PREFIX, hex::encode(remora_store::random::<32>()));
    let client = client(&context, &secret, target.connect_timeout)?;
    let person = ask_in_browser(&client, &login::Request::of(&secret), no_browser).await?;
    context.login = Some(Login { name: person.clone(), secret });
    let replaced = Contexts::change(|contexts| {
        contexts.current = Some(name.clone());
        Ok(contexts.contexts.insert(name.clone(), context.clone()))
    })?;
    if let Some(replaced) = replaced {
        // Its secret is gone from the disk, and runs out by itself if the master is away.
        _ = sign_out(&replaced).await;
    }
    show::data(common.json, &Listed::of(&name, &context, true), |_| {
        format!("signed in as {}; commands now go to the context {name}", show::printable(&person))
    });
    if target.token.is_some() {
        show::aside("warning: REMORA_TOKEN is set, and commands use it in place of this sign-in");
    }
    Ok(())
}

/// Returns the name of whoever has agreed.
async fn ask_in_browser(
    client: &Client,
    request: &login::Request,
    no_browser: bool,
) -> Result<String> {
    // Before any link is shown, this finds a master that answers.
    client.login::<login::Status>(Method::GET).await?;
    let mut link = client.page(login::PAGE);
    link.query_pairs_mut().append_pair("request", &hex::encode(request.0));
    show::aside(format!(
        "Open this link in a browser, and type the code {} there:\n\n  {link}\n",
        request.code()
    ));
    if !no_browser {
        open_browser(&link);
    }
    client.be_patient();
    let began = Instant::now();
    while began.elapsed() < PATIENCE {
        tokio::time::sleep(POLL_INTERVAL).await;
        if let login::Status { name: Some(name) } = client.login(Method::GET).await? {
            return Ok(name);
        }
    }
    refuse!("nobody has confirmed the code within {}", humantime::format_duration(PATIENCE))
}

/// The link has been printed, so a browser that does not open is no failure.
fn open_browser(link: &Url) {
    let is_set = |name| std::env::var_os(name).filter(|value| !value.is_empty());
    let has_desktop = is_set("DISPLAY").or(is_set("WAYLAND_DISPLAY")).is_some();
    let usual = (has_desktop && std::io::stderr().is_terminal()).then(|| "xdg-open".into());
    if let Some(program) = is_set("BROWSER").or(usual) {
        let mut browser = Command::new(program);
        _ = browser
            .arg(link.as_str())
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
    }
}

fn client(context: &Context, secret: &str, patience: Duration) -> Result<Client> {
    let masters = context.masters()?;
    let authority = tls::authority(context.tls_ca.as_deref(), &masters)?;
    Client::new(masters, secret.to_owned(), authority.as_deref(), patience)
}

async fn sign_out(context: &Context) -> Result<()> {
    let Some(login) = &context.login else { return Ok(()) };
    client(context, &login.secret, SIGN_OUT_PATIENCE)?.login(Method::DELETE).await
}

/// The secret is deleted first, so that it is gone even if no master answers.
async fn forget(name: &str, take: impl FnOnce(&mut Contexts)) -> Result<()> {
    let context = Contexts::change(|contexts| {
        let context = contexts.named(name)?.clone();
        take(contexts);
        Ok(context)
    })?;
    if let Err(Failure::Unreachable(reason) | Failure::Refused(reason)) = sign_out(&context).await {
        show::aside(format!(
            "warning: the sign-in is deleted here, but a copy of it would work until it runs out: {reason}"
        ));
    }
    Ok(())
}

pub async fn logout(cli::Common { target, .. }: cli::Common) -> Result<()> {
    let name = target.context.or(Contexts::load()?.name_for(&target.url).map(str::to_owned));
    let Some(name) = name else {
        refuse!("there is no context to sign out: `remora context` lists them")
    };
    forget(&name, |all| _ = all.contexts.entry(name.clone()).and_modify(|it| it.login = None))
        .await?;
    show::aside(format!("the context {name} is signed out"));
    Ok(())
}

pub async fn context(cli::Context { action, json }: cli::Context) -> Result<()> {
    match action.unwrap_or(ContextAction::List) {
        ContextAction::List => {
            let Contexts { current, contexts } = Contexts::load()?;
            let listed = contexts
                .iter()
                .map(|(name, it)| Listed::of(name, it, current.as_ref() == Some(name)));
            show::data(json, &Vec::from_iter(listed)[..], describe);
        }
        ContextAction::Use { name } => {
            Contexts::change(|all| {
                all.named(&name)?;
                all.current = Some(name.clone());
                Ok(())
            })?;
            show::aside(format!("commands now go to the context {name}"));
        }
        ContextAction::Delete { name } => {
            let remove = |all: &mut Contexts| {
                all.contexts.remove(&name);
                all.current.take_if(|current| *current == name);
            };
            forget(&name, remove).await?;
            show::aside(format!("the context {name} is deleted"));
        }
    }
    Ok(())
}

/// A context without its secret.
#[derive(Serialize)]
struct Listed<'a> {
    name: &'a str,
    current: bool,
    urls: &'a [String],
    signed_in_as: Option<&'a str>,
}

impl<'a> Listed<'a> {
    fn of(name: &'a str, context: &'a Context, current: bool) -> Self {
        let signed_in_as = context.login.as_ref().map(|login| login.name.as_str());
        Self { name, current, urls: &context.urls, signed_in_as }
    }
}

fn describe(contexts: &[Listed]) -> String {
    let rows = contexts.iter().map(|it| {
        let current = if it.current { "yes" } else { "no" };
        [it.name.to_owned(), current.to_owned(), it.urls.join(","), show::or_dash(it.signed_in_as)]
    });
    show::table(
        ["NAME", "CURRENT", "URL", "SIGNED IN AS"],
        rows,
        "no contexts: `remora login URL --context NAME` makes one",
    )
}
