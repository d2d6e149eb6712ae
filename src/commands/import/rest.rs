//! The requests of a live import of DolphinScheduler. Only this file sees the token.

use std::io::{self, Read, Write};
use std::path::Path;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use remora_api_types::FILE_LIMIT_BYTES;
use remora_import::dolphinscheduler::live::{Download, Fault, Reply, Request, Server, WITHHELD};
use reqwest::blocking::{Client, Response};
use reqwest::header::{CONTENT_DISPOSITION, HeaderValue, LOCATION};
use reqwest::{Certificate, Url};

use super::staging::Staging;
use crate::failure::{Failure, Result};

const TOKEN_VARIABLE: &str = "REMORA_DOLPHINSCHEDULER_TOKEN";
/// A shorter one could be part of any word. Those that DolphinScheduler makes have 32 characters.
const SHORTEST_RECOGNISED_TOKEN: usize = 12;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const REPLY_TIMEOUT: Duration = Duration::from_secs(60);
const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(30 * 60);
const REPLY_LIMIT_BYTES: u64 = 32 << 20;
const TEXT_LIMIT_BYTES: u64 = 1 << 20;

pub struct Rest<'a> {
    http: Client,
    /// Ends in a slash.
    url: Url,
    token: String,
    header: HeaderValue,
    staging: &'a Staging,
    progress: ProgressBar,
}

/// The address of the API, from that or from the address of one of the pages.
pub fn address(text: &str) -> Result<Url> {
    // The text is not quoted, since it may hold a password.
    let url = Url::parse(text).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    let Some(mut url) = url else {
        refuse!("--url must be an address such as http://HOST:12345/dolphinscheduler");
    };
    if !url.username().is_empty() || url.password().is_some() || url.query().is_some() {
        refuse!("--url takes no user, password or query: give a token in {TOKEN_VARIABLE}");
    }
    let path = format!("{}/", url.path().trim_end_matches('/'));
    url.set_path(path.find("/ui/").map_or(&path, |at| &path[..=at]));
    url.set_fragment(None);
    Ok(url)
}

pub fn token(file: Option<&Path>) -> Result<String> {
    let text = match file {
        Some(file) => super::read(file)?,
        None => std::env::var(TOKEN_VARIABLE).unwrap_or_default(),
    };
    match (text.trim_start_matches('\u{feff}').trim(), file) {
        ("", Some(file)) => refuse!("{} holds no token", file.display()),
        ("", None) => refuse!(
            "--url needs a token, in {TOKEN_VARIABLE} or in a --token-file: make one under \
             Security, Token Manage"
        ),
        (token, _) if token.chars().all(|c| c.is_ascii_graphic()) => Ok(token.to_owned()),
        _ => refuse!("the token has spaces or other characters that no token has"),
    }
}

impl<'a> Rest<'a> {
    pub fn new(url: Url, token: String, ca: Option<&Path>, staging: &'a Staging) -> Result<Self> {
        #[expect(deprecated, reason = "the other provider, aws-lc, needs more build tools")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let http = match crate::tls::authority(ca, std::slice::from_ref(&url))? {
            Some(pem) => Client::builder().tls_certs_only(Certificate::from_pem_bundle(&pem)?),
            None if url.scheme() == "https" => Client::builder(),
            None => Client::builder().tls_certs_only([]),
        };
        // A redirect or a proxy would show the token to another host.
        let http = http.redirect(reqwest::redirect::Policy::none()).no_proxy();
        let http = http.http1_only().connect_timeout(CONNECT_TIMEOUT).build()?;
        let mut header = HeaderValue::from_str(&token)?;
        header.set_sensitive(true);
        let style = ProgressStyle::with_template("{spinner} reading: {pos} replies")?;
        let progress = ProgressBar::no_length().with_style(style);
        Ok(Self { http, url, token, header, staging, progress })
    }

    fn send(&self, request: &Request, timeout: Duration) -> Result<Response, Fault> {
        let builder = self.http.get(format!("{}{}", self.url, request.path)).query(&request.query);
        let builder = builder.header("token", self.header.clone()).header("language", "en");
        let response =
            builder.timeout(timeout).send().map_err(|it| away(request, &it.without_url()))?;
        self.progress.inc(1);
        Ok(response)
    }

    fn reply(&self, request: &Request, response: Response) -> Result<Reply, Fault> {
        let location = response.headers().get(LOCATION).and_then(|it| it.to_str().ok());
        let location = location.map(|it| self.withhold(it.split('?').next().unwrap_or_default()));
        let (status, mut bytes, path) = (response.status().as_u16(), Vec::new(), &request.path);
        let read = response.take(REPLY_LIMIT_BYTES + 1).read_to_end(&mut bytes);
        if read.map_err(|error| away(request, &error))? as u64 > REPLY_LIMIT_BYTES {
            let limit = REPLY_LIMIT_BYTES >> 20;
            return Err(Fault::Lasting(format!(
                "its reply to `{path}` is larger than {limit} MiB"
            )));
        }
        let body = match std::str::from_utf8(&bytes) {
            Ok(text) => self.withhold(text),
            Err(_) if status != 200 => String::new(),
            Err(_) => return Err(Fault::Lasting(format!("its reply to `{path}` is not in UTF-8"))),
        };
        Ok(Reply { status, location, body, file: None })
    }

    /// A script may use this very token to call the API, and an error may quote it.
    fn withhold(&self, text: &str) -> String {
        match self.token.len() >= SHORTEST_RECOGNISED_TOKEN {
            true => text.replace(&self.token, WITHHELD),
            false => text.to_owned(),
        }
    }

    /// The inner error says why the file cannot be kept.
    fn store(
        &self,
        request: &Request,
        mut response: Response,
    ) -> Result<Result<Download, String>, Fault> {
        let too_large = || Ok(Err(format!("it is larger than {} GiB", FILE_LIMIT_BYTES >> 30)));
        if response.content_length().is_some_and(|size| size > FILE_LIMIT_BYTES) {
            return too_large();
        }
        let (mut file, path) = self.staging.scratch_file().map_err(|failure| match failure {
            Failure::Refused(why) | Failure::Unreachable(why) => Fault::Lasting(why),
            Failure::DidNotSucceed => Fault::Lasting("cannot write".to_owned()),
        })?;
        let unwritable =
            |error: io::Error| Fault::Lasting(format!("cannot write {}: {error}", path.display()));
        let (mut buffer, mut window, mut size) = (vec![0; 1 << 16], Vec::new(), 0);
        let finder = memchr::memmem::Finder::new(&self.token);
        loop {
            let read = response.read(&mut buffer).map_err(|error| away(request, &error))?;
            if read == 0 {
                break;
            }
            // The token may lie across two reads.
            window.drain(..window.len().saturating_sub(self.token.len()));
            window.extend(&buffer[..read]);
            size += read as u64;
            if size > FILE_LIMIT_BYTES {
                return too_large();
            } else if self.token.len() >= SHORTEST_RECOGNISED_TOKEN
                && finder.find(&window).is_some()
            {
                return Ok(Err("it holds the import's token".to_owned()));
            }
            file.write_all(&buffer[..read]).map_err(unwritable)?;
        }
        let text =
            (size <= TEXT_LIMIT_BYTES).then(|| std::fs::read_to_string(&path).ok()).flatten();
        let not_utf8 = || Fault::Lasting("the path of --out is not in UTF-8".to_owned());
        Ok(Ok(Download { source: path.to_str().ok_or_else(not_utf8)?.to_owned(), text }))
    }
}

impl Server for Rest<'_> {
    fn get(&self, request: &Request) -> Result<Reply, Fault> {
        self.reply(request, self.send(request, REPLY_TIMEOUT)?)
    }

    fn download(&self, request: &Request) -> Result<Reply, Fault> {
        let response = self.send(request, DOWNLOAD_TIMEOUT)?;
        // An error comes with the status 200 too, and a file may look just like one.
        if response.status() != 200 || !response.headers().contains_key(CONTENT_DISPOSITION) {
            return self.reply(request, response);
        }
        Ok(Reply { status: 200, file: Some(self.store(request, response)?), ..Reply::default() })
    }

    fn pause(&self, time: Duration) {
        std::thread::sleep(time);
    }
}

impl Drop for Rest<'_> {
    fn drop(&mut self) {
        self.progress.finish_and_clear();
    }
}

fn away(request: &Request, error: &(dyn std::error::Error + 'static)) -> Fault {
    let cause = std::iter::successors(Some(error), |it| it.source()).last().unwrap_or(error);
    Fault::Away(format!("it did not answer `{}`: {cause}", request.path))
}
