//! The clusters that `remora login` has signed in to, each under a name such as `dev` or `prod`.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::PathBuf;

use reqwest::Url;
use serde::{Deserialize, Serialize};

use crate::cli::Target;
use crate::failure::{Failure, Result, cannot_at};
use crate::servers::local;

#[derive(Default, Serialize, Deserialize)]
pub struct Contexts {
    /// The one that commands use unless they name another.
    pub current: Option<String>,
    pub contexts: BTreeMap<String, Context>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Context {
    pub urls: Vec<String>,
    pub tls_ca: Option<PathBuf>,
    /// None once it has signed out.
    pub login: Option<Login>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Login {
    pub name: String,
    pub secret: String,
}

impl Context {
    pub fn masters(&self) -> Result<Vec<Url>> {
        Ok(self.urls.iter().map(|url| Url::parse(url)).collect::<Result<_, _>>()?)
    }

    /// A sign-in goes only to the masters that it was made for.
    pub fn covers(&self, urls: &[Url]) -> bool {
        urls.iter().all(|url| self.urls.iter().any(|own| own == url.as_str()))
    }
}

impl Contexts {
    fn path() -> Result<PathBuf> {
        Ok(local::config_home()?.join("contexts.json"))
    }

    pub fn load() -> Result<Self> {
        // With no home there are none.
        let Ok(path) = Self::path() else { return Ok(Self::default()) };
        match std::fs::read_to_string(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Self::default()),
            Err(error) => Err(cannot_at("read", &path)(error)),
            // The parser's own message could quote a secret.
            Ok(text) => serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| {
                let (path, line) = (path.display(), error.line());
                Failure::refused(format!("{path} is damaged at line {line}: mend it, or delete it and run `remora login`"))
            }),
        }
    }

    /// Changes the file under a lock, so that two commands at once lose nothing.
    pub fn change<T>(change: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let dir = local::config_home()?;
        let lock = local::make_private_dir(&dir).and_then(|()| std::fs::File::open(&dir));
        let _lock = lock.and_then(|it| it.lock().map(|()| it)).map_err(cannot_at("use", &dir))?;
        let mut contexts = Self::load()?;
        let result = change(&mut contexts)?;
        local::write_private(&Self::path()?, &serde_json::to_string_pretty(&contexts)?)?;
        Ok(result)
    }

    pub fn named(&self, name: &str) -> Result<&Context> {
        self.contexts.get(name).ok_or_else(|| {
            Failure::refused(format!("there is no context {name}: `remora context` lists them, and `remora login URL --context {name}` makes it"))
        })
    }

    /// The name of a context for these masters, or for any if there are none. The current one comes first.
    pub fn name_for(&self, urls: &[Url]) -> Option<&str> {
        let others = self.contexts.keys().filter(|_| !urls.is_empty());
        let mut names = self.current.iter().chain(others).map(String::as_str);
        names.find(|name| self.contexts.get(*name).is_some_and(|it| it.covers(urls)))
    }
}

/// The flags as a context fills them in, if one applies. `has_standalone` is whether one would serve them.
pub fn resolve(target: &Target, has_standalone: bool) -> Result<Option<Target>> {
    if target.token.as_ref().is_some_and(|token| !token.is_empty()) {
        if target.context.is_some() {
            refuse!(
                "both a context and a token are set: unset REMORA_TOKEN or REMORA_CONTEXT, or leave out a flag"
            );
        }
        return Ok(None);
    }
    let contexts = Contexts::load()?;
    let Some(name) = target.context.as_deref().or(contexts.name_for(&target.url)) else {
        return Ok(None);
    };
    let context = contexts.named(name)?;
    // Whoever has started a standalone is trying things out, and must not reach production by accident.
    let is_signed_in_there = !target.url.is_empty() && context.login.is_some();
    if has_standalone && target.context.is_none() && !is_signed_in_there {
        if target.url.is_empty() {
            crate::show::aside(format!(
                "using the standalone on this machine; add `--context {name}` to reach {name}"
            ));
        }
        return Ok(None);
    }
    if !context.covers(&target.url) {
        refuse!(
            "the context {name} is for {}, and --url or REMORA_URL names another master",
            context.urls.join(", ")
        );
    }
    let Some(login) = &context.login else {
        refuse!("the context {name} is signed out: run `remora login --context {name}`");
    };
    Ok(Some(Target {
        url: if target.url.is_empty() { context.masters()? } else { target.url.clone() },
        token: Some(login.secret.clone()),
        tls_ca: target.tls_ca.clone().or(context.tls_ca.clone()),
        context: None,
        connect_timeout: target.connect_timeout,
    }))
}
