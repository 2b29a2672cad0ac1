//! Which address gives which view, action or asset.

use std::sync::Arc;

use hyper::StatusCode;
use maud::Markup;

use super::actions::Actions;
use super::link::Link;
use super::source::{Condition, Health, Source, hung};
use super::views::{self, Frame};
use crate::rules::{Error, Result};

const SCRIPT: &str = "text/javascript; charset=utf-8";

pub struct Reply {
    pub status: StatusCode,
    pub content_type: &'static str,
    pub body: String,
}

type View = fn(&Source, &Link) -> Result<Option<Markup>>;

pub struct Site {
    pub source: Arc<Source>,
    pub actions: Arc<Actions>,
}

impl Site {
    /// Answers a GET. `is_first_screen` says that the browser is loading a page, whose script can come back for more.
    pub fn show(&self, link: &Link, is_first_screen: bool) -> Reply {
        let view: View = match &link.page[..] {
            "style.css" => return asset("text/css; charset=utf-8", include_str!("assets/style.css")),
            "page.js" => return asset(SCRIPT, include_str!("assets/page.js")),
            "attention.js" => return asset(SCRIPT, include_str!("assets/attention.js")),
            "dialog.js" => return asset(SCRIPT, include_str!("assets/dialog.js")),
            "markup.js" => return asset(SCRIPT, include_str!("assets/markup.js")),
            "place.js" => return asset(SCRIPT, include_str!("assets/place.js")),
            "icon.svg" => return asset("image/svg+xml", include_str!("assets/icon.svg")),
            "stamp" => return asset("text/plain", &self.source.condition().stamp),
            "attention" => {
                let calls = self.source.unless_hung(views::attention).ok();
                return asset("application/json", &serde_json::json!(calls).to_string());
            }
            "act" if self.source.can_act => {
                let actions = Arc::clone(&self.actions);
                return self.page(link, move |source, link| views::confirmation(source, &actions, link));
            }
            "act" => |_, _| Err(Error::usage("this page was started with --read-only").hint("Start it without.")),
            "" if is_first_screen => |source, _| views::now(source, true),
            "" => |source, _| views::now(source, false),
            "timeline" => views::timeline,
            "file" => views::file,
            "ship" => views::ship,
            _ => |_, _| Err(Error::usage("there is no such page").hint("Choose a view above.")),
        };
        self.page(link, move |source, link| Ok(source.steadily(|| view(source, link))?.unwrap_or_else(views::welcome)))
    }

    pub fn act(&self, link: &Link) -> Reply {
        let actions = Arc::clone(&self.actions);
        self.page(link, move |source, link| actions.perform(source, link).map(|outcome| views::outcome(&outcome, link)))
    }

    fn page(&self, link: &Link, content: impl FnOnce(&Source, &Link) -> Result<Markup> + Send + 'static) -> Reply {
        // The stamp is taken first, so that a change made during the rendering brings the page back for more.
        let Condition { health, stamp } = self.source.condition();
        let asked = link.clone();
        let content = if health == Health::Hung {
            Err(hung())
        } else {
            self.source.unless_hung(move |source| content(source, &asked))
        };
        let (status, content) = match content {
            Ok(content) => (StatusCode::OK, content),
            Err(error) if error.is_usage() => (StatusCode::NOT_FOUND, views::failure(&error, link)),
            Err(error) => (StatusCode::SERVICE_UNAVAILABLE, views::failure(&error, link)),
        };
        let frame = Frame { link, root: &self.source.checkout.root, health, stamp, can_act: self.source.can_act };
        Reply { status, content_type: "text/html; charset=utf-8", body: frame.around(&content).into_string() }
    }
}

fn asset(content_type: &'static str, body: &str) -> Reply {
    Reply { status: StatusCode::OK, content_type, body: body.to_owned() }
}
