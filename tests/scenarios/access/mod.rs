//! Who gets in, and what each may do.

mod cookies;
mod namespaces;
mod people;
mod route_checks;
mod routes;
pub mod tls;
mod tokens;
pub mod workers;

use reqwest::Method;
use reqwest::blocking::{RequestBuilder, Response};

use crate::harness::{Cluster, http};

/// What a browser has once it has signed in.
pub struct Browser {
    url: String,
    cookie: String,
    csrf: String,
}

impl Browser {
    /// With a token that may not sign in, it has neither.
    pub fn sign_in(cluster: &Cluster, token: &str) -> Self {
        let reply = http()
            .post(format!("{}/sign-in", cluster.url(0)))
            .body(format!("token={token}"))
            .send()
            .unwrap();
        let cookie = header(&reply, "set-cookie").split(';').next().unwrap().to_owned();
        let mut browser = Self { url: cluster.url(0), cookie, csrf: String::new() };
        browser.csrf = field(&browser.get("/settings").text().unwrap(), "csrf");
        browser
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        http().request(method, format!("{}{path}", self.url)).header("cookie", &self.cookie)
    }

    pub fn get(&self, path: &str) -> Response {
        self.request(Method::GET, path).send().unwrap()
    }

    /// Opens a form, and sends it with its hidden fields and these others.
    pub fn confirm(&self, path: &str, others: &str) -> Response {
        let page = self.get(path).text().unwrap();
        let hidden = page.split(r#"<input type="hidden" name=""#).skip(1).map(|rest| {
            let name = rest.split('"').next().unwrap();
            let value = field(&page, name).replace("&#34;", "%22").replace('+', "%2B");
            format!("&{name}={value}")
        });
        self.form(path, &format!("{others}{}", String::from_iter(hidden))).send().unwrap()
    }

    pub fn form(&self, path: &str, fields: &str) -> RequestBuilder {
        self.request(Method::POST, path).body(format!("csrf={}&{fields}", self.csrf))
    }
}

/// Empty if it is not there.
fn header<'a>(reply: &'a Response, name: &str) -> &'a str {
    reply.headers().get(name).map_or("", |value| value.to_str().unwrap())
}

/// The value of a hidden field. Empty if it is not there.
fn field(page: &str, name: &str) -> String {
    let (_, rest) = page.split_once(&format!(r#"name="{name}" value=""#)).unwrap_or_default();
    rest.split('"').next().unwrap().to_owned()
}
