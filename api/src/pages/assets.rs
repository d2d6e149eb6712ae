//! The style sheet, the scripts and the icon, which are part of the binary.

use std::sync::LazyLock;

use axum::http::{Uri, header};
use axum::response::IntoResponse;
use sha2::{Digest, Sha256};

use crate::error::{Error, Result};
use crate::extract::Path;

macro_rules! assets {
    ($($file:literal $(in $folder:literal)?: $type:literal,)*) => {
        [$(($file, $type, include_str!(concat!("../../assets/", $($folder, "/",)? $file)))),*]
    };
}

const ASSETS: &[(&str, &str, &str)] = &assets! {
    "base.css": "text/css; charset=utf-8",
    "charts.css": "text/css; charset=utf-8",
    "editor.css": "text/css; charset=utf-8",
    "editor.js": "text/javascript; charset=utf-8",
    "editor-completion.js": "text/javascript; charset=utf-8",
    "editor-form.js": "text/javascript; charset=utf-8",
    "editor-keeping.js": "text/javascript; charset=utf-8",
    "editor-page.js": "text/javascript; charset=utf-8",
    "editor-schema.js": "text/javascript; charset=utf-8",
    "editor-text.js": "text/javascript; charset=utf-8",
    "editor-yaml.js": "text/javascript; charset=utf-8",
    "editor-libraries.js" in "vendor": "text/javascript; charset=utf-8",
    "editor-licences.txt" in "vendor": "text/plain; charset=utf-8",
    "choose.js": "text/javascript; charset=utf-8",
    "graph.js": "text/javascript; charset=utf-8",
    "icon.svg": "image/svg+xml",
    "keys.js": "text/javascript; charset=utf-8",
    "live.js": "text/javascript; charset=utf-8",
    "log.js": "text/javascript; charset=utf-8",
    "map.css": "text/css; charset=utf-8",
    "workflow.css": "text/css; charset=utf-8",
    "manage.css": "text/css; charset=utf-8",
    "tables.js": "text/javascript; charset=utf-8",
    "sign_in.css": "text/css; charset=utf-8",
};

/// In each asset's URL, so that browsers may keep them for good.
static DIGEST: LazyLock<String> = LazyLock::new(|| {
    let hash = ASSETS.iter().fold(Sha256::new(), |hash, (.., text)| hash.chain_update(text));
    hex::encode(&hash.finalize()[..6])
});

pub fn url(file: &str) -> String {
    format!("/assets/{file}?{}", *DIGEST)
}

pub async fn asset(Path(file): Path<String>, uri: Uri) -> Result<impl IntoResponse> {
    let found = ASSETS.iter().copied().find(|(name, ..)| *name == file);
    let (_, r#type, text) = found.ok_or_else(|| Error::not_found("there is no such file"))?;
    // During an upgrade, the page may have come from a master of another version.
    let caching =
        if uri.query() == Some(&DIGEST) { "max-age=31536000, immutable" } else { "no-store" };
    Ok(([(header::CONTENT_TYPE, r#type), (header::CACHE_CONTROL, caching)], text))
}
