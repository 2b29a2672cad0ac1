//! Which address gives which view or asset.

use hyper::StatusCode;
use maud::Markup;

use super::link::Link;
use super::source::Source;
use super::views::{self, Frame};
use crate::base::{Error, Result};

pub struct Reply {
    pub status: StatusCode,
    pub content_type: &'static str,
    pub body: String,
}

type View = fn(&Source, &Link) -> Result<Option<Markup>>;

/// `is_first_screen` when the browser is loading a page, and its script can come back for more.
pub fn answer(source: &Source, link: &Link, is_first_screen: bool) -> Reply {
    let asset = |content_type, body: &str| Reply { status: StatusCode::OK, content_type, body: body.to_owned() };
    let view: View = match &link.page[..] {
        "style.css" => return asset("text/css; charset=utf-8", include_str!("assets/style.css")),
        "page.js" => return asset("text/javascript; charset=utf-8", include_str!("assets/page.js")),
        "icon.svg" => return asset("image/svg+xml", include_str!("assets/icon.svg")),
        "stamp" => return asset("text/plain", &source.stamp()),
        "" if is_first_screen => |source, _| views::now(source, true),
        "" => |source, _| views::now(source, false),
        "timeline" => views::timeline,
        "file" => views::file,
        "ship" => views::ship,
        _ => |_, _| Err(Error::usage("there is no such page").hint("Choose a view above.")),
    };
    // Taken first, so that a change made during the rendering brings the page back for more.
    let stamp = source.stamp();
    let (status, content) = match source.steadily(|| view(source, link)) {
        Ok(content) => (StatusCode::OK, content.unwrap_or_else(views::welcome)),
        Err(error) if error.is_usage() => (StatusCode::NOT_FOUND, views::failure(&error)),
        Err(error) => (StatusCode::SERVICE_UNAVAILABLE, views::failure(&error)),
    };
    let frame = Frame { link, root: &source.checkout.root, state: source.state(), stamp };
    Reply { status, content_type: "text/html; charset=utf-8", body: frame.around(&content).into_string() }
}
