//! DolphinScheduler's REST API: its envelopes, its pages, and when to ask again.
//!
//! Only GET is ever sent. That alone would not do, since a GET of `versions/N` switches a
//! workflow's version. So each path is a fixed one, into which only numbers are put.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::dolphinscheduler::export::tidy;

/// Between the tries of a request whose server is away.
const PAUSES: [Duration; 4] = [
    Duration::from_millis(100),
    Duration::from_millis(500),
    Duration::from_secs(3),
    Duration::from_secs(10),
];
/// For a refusal that names no cause, and for a server that has never answered.
const FEW_PAUSES: usize = 2;
const REQUESTS_AT_ONCE: usize = 6;
/// For each pass over a list. They grow, since a list that fits on one page cannot shift.
const PAGE_SIZES: [usize; 6] = [100, 300, 900, 2_700, 8_100, 8_100];
pub const LIST_LIMIT: usize = 100_000;
const MESSAGE_LIMIT_BYTES: usize = 300;

/// The codes of a project, a workflow and a resource that do not exist.
const GONE: [i64; 4] = [10018, 10190, 50003, 20004];
const FORBIDDEN: [i64; 4] = [30001, 30002, 1_400_001, 1_400_002];

/// Stands for a value that must not be written, or that the server has masked.
pub const WITHHELD: &str = "withheld-from-the-import";

/// The I/O of a live import. The token appears in nothing that it returns.
pub trait Server: Sync {
    fn get(&self, request: &Request) -> Result<Reply, Fault>;
    /// As `get`, but an attachment is stored, and becomes the reply's `file`.
    fn download(&self, request: &Request) -> Result<Reply, Fault>;
    fn pause(&self, time: Duration);
}

#[derive(Clone)]
pub struct Request {
    /// Below the server's address.
    pub path: String,
    pub query: Vec<(&'static str, String)>,
}

#[derive(Default)]
pub struct Reply {
    pub status: u16,
    /// Where a redirect leads.
    pub location: Option<String>,
    pub body: String,
    /// The error says why the file cannot be kept.
    pub file: Option<Result<Download, String>>,
}

#[derive(Clone)]
pub struct Download {
    /// As in [`crate::Import::copies`].
    pub source: String,
    /// If it is a small text.
    pub text: Option<String>,
}

#[derive(Debug)]
pub enum Fault {
    /// It may pass.
    Away(String),
    Lasting(String),
}

/// Why a request has no data.
pub enum Miss {
    /// This version has no such path.
    NoPath(String),
    Gone(String),
    Forbidden(String),
    /// The server reports an error of its own.
    Failed(String),
    Fault(Fault),
}

impl From<Miss> for Fault {
    fn from(miss: Miss) -> Self {
        match miss {
            Miss::NoPath(why) | Miss::Gone(why) | Miss::Forbidden(why) | Miss::Failed(why) => {
                Self::Lasting(why)
            }
            Miss::Fault(fault) => fault,
        }
    }
}

fn lasting(message: String) -> Miss {
    Miss::Fault(Fault::Lasting(message))
}

impl Request {
    pub(super) fn to(path: impl Into<String>) -> Self {
        Self { path: path.into(), query: Vec::new() }
    }

    pub(super) fn with(mut self, name: &'static str, value: impl ToString) -> Self {
        self.query.push((name, value.to_string()));
        self
    }

    pub(super) fn page(self, number: usize, size: usize) -> Self {
        self.with("pageNo", number).with("pageSize", size)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page {
    total: usize,
    #[serde(default)]
    total_list: Vec<Value>,
}

pub struct Api<'a> {
    server: &'a dyn Server,
    answers: AtomicUsize,
}

impl<'a> Api<'a> {
    pub fn new(server: &'a dyn Server) -> Self {
        Self { server, answers: AtomicUsize::new(0) }
    }

    pub fn get<T: DeserializeOwned>(&self, request: &Request) -> Result<T, Miss> {
        typed(request, self.patiently(|| self.data(request, self.server.get(request)))?)
    }

    /// Whether this version has the path, whatever it answers there.
    pub fn has(&self, request: &Request) -> Result<bool, Fault> {
        let ask = || match self.data(request, self.server.get(request)) {
            Ok(_) | Err(Miss::Gone(_) | Miss::Forbidden(_) | Miss::Failed(_)) => Ok(true),
            Err(Miss::NoPath(_)) => Ok(false),
            Err(fault) => Err(fault),
        };
        Ok(self.patiently(ask)?)
    }

    /// The inner error says why this one file cannot be had.
    pub fn download(&self, request: &Request) -> Result<Result<Download, String>, Fault> {
        let ask = || match self.server.download(request) {
            Ok(Reply { file: Some(file), .. }) => Ok(file),
            Ok(Reply { status: 400, .. }) => Ok(Err("it does not exist".to_owned())),
            reply => self.data(request, reply).map(|_| Err("the server sent no file".to_owned())),
        };
        match self.patiently(ask) {
            Err(Miss::Gone(why) | Miss::Forbidden(why) | Miss::Failed(why)) => Ok(Err(why)),
            other => Ok(other?),
        }
    }

    /// All of a list, in the order of its IDs.
    ///
    /// The server sorts by the time of the last change, and pages by offset. So an edit, or only a
    /// tie, can hide an item between two pages. A list counts once it has come on one page, or
    /// twice alike and whole.
    pub fn list<T: DeserializeOwned>(&self, request: &Request) -> Result<Vec<T>, Miss> {
        let mut earlier = None;
        for size in PAGE_SIZES {
            let (items, pages, is_whole) = self.pass(request, size)?;
            let ids = Some(Vec::from_iter(items.keys().copied()));
            if is_whole && (pages == 1 || ids == earlier) {
                return items.into_values().map(|item| typed(request, item)).collect();
            }
            earlier = ids;
        }
        let (path, passes) = (&request.path, PAGE_SIZES.len());
        Err(lasting(format!("the pages of `{path}` did not add up in {passes} passes: try again")))
    }

    /// The items by their IDs, the number of pages, and whether the items are as many as was said.
    fn pass(
        &self,
        request: &Request,
        size: usize,
    ) -> Result<(BTreeMap<i64, Value>, usize, bool), Miss> {
        let (mut items, mut pages, path) = (BTreeMap::new(), 0, &request.path);
        loop {
            pages += 1;
            let Page { total, total_list } = self.get(&request.clone().page(pages, size))?;
            if total > LIST_LIMIT {
                return Err(lasting(format!("`{path}` lists more than {LIST_LIMIT} items")));
            }
            let known = items.len();
            for item in total_list {
                let id = item["id"].as_i64().or(item["code"].as_i64());
                let unreadable = || lasting(format!("an item of `{path}` has no ID"));
                items.insert(id.ok_or_else(unreadable)?, item);
            }
            if items.len() >= total || items.len() == known {
                let is_whole = items.len() == total;
                return Ok((items, pages, is_whole));
            }
        }
    }

    fn patiently<T>(&self, ask: impl Fn() -> Result<T, Miss>) -> Result<T, Miss> {
        let mut paused = 0;
        loop {
            let answer = ask();
            let allowed = match &answer {
                Err(Miss::Fault(Fault::Away(_))) if self.has_answered() => PAUSES.len(),
                // A passing fault of the server's database looks like any other error.
                Err(Miss::Fault(Fault::Away(_)) | Miss::Failed(_)) => FEW_PAUSES,
                _ => 0,
            };
            if paused >= allowed {
                return answer.map_err(|miss| match miss {
                    Miss::Fault(Fault::Away(why)) => {
                        Miss::Fault(Fault::Away(format!("{why} (tried {} times)", paused + 1)))
                    }
                    other => other,
                });
            }
            self.server.pause(PAUSES[paused]);
            paused += 1;
        }
    }

    fn has_answered(&self) -> bool {
        self.answers.load(Ordering::Relaxed) > 0
    }

    /// What the envelope of a reply holds.
    fn data(&self, request: &Request, reply: Result<Reply, Fault>) -> Result<Value, Miss> {
        let (Reply { status, location, body, .. }, path) =
            (reply.map_err(Miss::Fault)?, &request.path);
        let answered = format!("it answered `{path}` with the status {status}");
        match status {
            200 => {}
            401 if self.has_answered() => {
                return Err(lasting("the token has expired or was withdrawn meanwhile".to_owned()));
            }
            401 => return Err(lasting("it refuses the token, which may have expired".to_owned())),
            403 => return Err(Miss::Forbidden(answered)),
            404 | 405 => return Err(Miss::NoPath(answered)),
            408 | 429 | 500.. => return Err(Miss::Fault(Fault::Away(answered))),
            300..=399 => {
                let place = shortened(location.as_deref().unwrap_or("another address"));
                return Err(lasting(format!(
                    "it redirects `{path}` to {place}. The token follows no redirect: if that is \
                     the API, give its address as --url"
                )));
            }
            _ => return Err(lasting(answered)),
        }
        let body = body.trim_start_matches('\u{feff}');
        let mut json: Value = serde_json::from_str(body).map_err(|error| {
            lasting(match body.trim_start().starts_with('<') {
                true => format!("its reply to `{path}` is a web page, and not the API's JSON"),
                false => format!("its reply to `{path}` is not JSON: {error}"),
            })
        })?;
        let unknown = || lasting(format!("its reply to `{path}` is not that of DolphinScheduler"));
        let code = json["code"].as_i64().ok_or_else(unknown)?;
        self.answers.fetch_add(1, Ordering::Relaxed);
        let message = shortened(json["msg"].as_str().unwrap_or_default());
        let refusal = || format!("it answered `{path}` with the error {code}: {message}");
        match code {
            0 => Ok(json["data"].take()),
            _ if GONE.contains(&code) => Err(Miss::Gone(refusal())),
            _ if FORBIDDEN.contains(&code) => Err(Miss::Forbidden(refusal())),
            _ => Err(Miss::Failed(refusal())),
        }
    }
}

fn typed<T: DeserializeOwned>(request: &Request, mut json: Value) -> Result<T, Miss> {
    tidy(&mut json);
    serde_path_to_error::deserialize(json).map_err(|error| {
        let cause = shortened(&error.to_string());
        lasting(format!("its reply to `{}` cannot be read: {cause}", request.path))
    })
}

fn shortened(text: &str) -> String {
    text[..text.floor_char_boundary(MESSAGE_LIMIT_BYTES)].replace(char::is_control, " ")
}

/// The results, in no order. The first fault ends it.
pub fn for_each<T: Sync, R: Send>(
    items: &[T],
    read: impl Fn(&T) -> Result<R, Fault> + Sync,
) -> Result<Vec<R>, Fault> {
    let next = AtomicUsize::new(0);
    let share = || -> Result<Vec<R>, Fault> {
        let turns = std::iter::from_fn(|| items.get(next.fetch_add(1, Ordering::Relaxed)));
        let stop = |_: &Fault| next.store(items.len(), Ordering::Relaxed);
        turns.map(|item| read(item).inspect_err(stop)).collect()
    };
    std::thread::scope(|scope| {
        let threads = Vec::from_iter((0..REQUESTS_AT_ONCE).map(|_| scope.spawn(share)));
        let mut results = Vec::new();
        for thread in threads {
            results.extend(thread.join().unwrap_or_else(|it| std::panic::resume_unwind(it))?);
        }
        Ok(results)
    })
}
