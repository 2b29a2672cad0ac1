//! HTTP, and who may ask. The journal holds source code, so every request needs the token and a loopback `Host`.
//!
//! The token is the first part of the path. A cookie would also go to every dev server on this host.

use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use hyper::header::{self, HeaderValue};
use hyper::http::request::Parts;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use procfs::net::TcpState;

use super::actions::Actions;
use super::link::{Link, secret};
use super::routes::{Reply, Site};
use super::source::Source;
use crate::rules::{Context, Result};
use crate::system::git::Checkout;

const HEADERS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cache-control", "no-store"),
];

pub struct Server {
    listener: TcpListener,
    port: u16,
    token: String,
    /// The ticket leads to the token once. It goes on the browser's command line, which every user can read, so it
    /// works only on
    /// a connection of this user's.
    ticket: String,
    is_ticket_used: AtomicBool,
    site: Site,
}

impl Server {
    /// `agent` is the session that starts it, unless a person does.
    pub fn bind(checkout: Checkout, port: u16, can_act: bool, agent: Option<String>) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
            .context(format_args!("can't listen on port {port}"))
            .map_err(|error| error.hint("Choose another with --port, or leave that out."))?;
        listener.set_nonblocking(true)?;
        Ok(Self {
            port: listener.local_addr()?.port(),
            listener,
            token: secret()?,
            ticket: secret()?,
            is_ticket_used: AtomicBool::new(false),
            site: Site { source: Source::new(checkout, can_act).into(), actions: Actions::new(agent).into() },
        })
    }

    pub fn address(&self) -> String {
        format!("http://127.0.0.1:{}/{}/", self.port, self.token)
    }

    pub fn single_use_address(&self) -> String {
        format!("http://127.0.0.1:{}/{}", self.port, self.ticket)
    }

    /// Serves until the process is ended.
    pub fn run(self) -> Result<()> {
        let server = Arc::new(self);
        tokio::runtime::Builder::new_current_thread().enable_all().max_blocking_threads(32).build()?.block_on(async {
            let listener = tokio::net::TcpListener::from_std(server.listener.try_clone()?)?;
            loop {
                let Ok((stream, peer)) = listener.accept().await else {
                    // The process is out of descriptors, until some connection closes.
                    tokio::time::sleep(Duration::from_millis(100)).await;
                    continue;
                };
                let server = Arc::clone(&server);
                let service =
                    service_fn(move |request: Request<_>| Arc::clone(&server).respond(request.into_parts().0, peer));
                tokio::spawn(
                    http1::Builder::new().timer(TokioTimer::new()).serve_connection(TokioIo::new(stream), service),
                );
            }
        })
    }

    async fn respond(self: Arc<Self>, request: Parts, peer: SocketAddr) -> Result<Response<String>, Infallible> {
        let answered = tokio::task::spawn_blocking(move || self.answer(&request, peer)).await;
        let mut response = answered
            .unwrap_or_else(|_| plain(StatusCode::INTERNAL_SERVER_ERROR, "ortak ui failed; its terminal says why."));
        for (name, value) in HEADERS {
            response.headers_mut().insert(name, HeaderValue::from_static(value));
        }
        Ok(response)
    }

    fn answer(&self, request: &Parts, peer: SocketAddr) -> Response<String> {
        if !request.headers.get(header::HOST).is_some_and(is_loopback) {
            return plain(StatusCode::FORBIDDEN, "ortak ui answers only as 127.0.0.1 or localhost.");
        }
        let is_action = request.method == Method::POST && request.uri.path().ends_with("/act");
        if is_action && !self.site.source.can_act {
            return plain(StatusCode::FORBIDDEN, "This page was started with --read-only.");
        } else if is_action && !is_from_own_page(request) {
            return plain(StatusCode::FORBIDDEN, "An action has to come from this page.");
        } else if !is_action && request.method != Method::GET && request.method != Method::HEAD {
            return plain(StatusCode::METHOD_NOT_ALLOWED, "This address can only be read.");
        }
        let path = request.uri.path().trim_start_matches('/');
        match path.split_once('/') {
            Some((token, page)) if is_same(token, &self.token) => {
                let link = Link::parse(page, request.uri.query().unwrap_or_default());
                let is_first_screen = request.headers.get("sec-fetch-dest").is_some_and(|wanted| wanted == "document");
                response(if is_action { self.site.act(&link) } else { self.site.show(&link, is_first_screen) })
            }
            None if is_same(path, &self.token) || self.takes_ticket(path, peer) => {
                let mut response = plain(StatusCode::SEE_OTHER, "");
                if let Ok(address) = format!("/{}/", self.token).parse() {
                    response.headers_mut().insert(header::LOCATION, address);
                }
                response
            }
            _ => plain(StatusCode::FORBIDDEN, "Open the address that `ortak ui` printed. Each run has a new one."),
        }
    }

    fn takes_ticket(&self, given: &str, peer: SocketAddr) -> bool {
        is_same(given, &self.ticket) && self.is_own_user(peer) && !self.is_ticket_used.swap(true, Ordering::Relaxed)
    }

    /// The kernel lists the other end of a loopback connection with its owner. It lists a closed one as root's.
    fn is_own_user(&self, peer: SocketAddr) -> bool {
        let own = SocketAddr::from((Ipv4Addr::LOCALHOST, self.port));
        procfs::net::tcp().unwrap_or_default().iter().any(|socket| {
            (socket.local_address, socket.remote_address) == (peer, own)
                && socket.state == TcpState::Established
                && socket.uid == nix::unistd::geteuid().as_raw()
        })
    }
}

/// Compares in the same time wherever the first difference is, so that timing gives nothing away.
fn is_same(given: &str, secret: &str) -> bool {
    if given.len() != secret.len() {
        return false;
    }
    let mut differences = 0;
    for (a, b) in given.bytes().zip(secret.bytes()) {
        differences |= a ^ b;
    }
    differences == 0
}

/// Any other name may be a web site's that resolves to this machine. Any port will do, as after `ssh -L`.
fn is_loopback(host: &HeaderValue) -> bool {
    let host = hyper::http::uri::Authority::try_from(host.as_bytes());
    host.is_ok_and(|host| ["127.0.0.1", "localhost", "[::1]"].contains(&host.host()))
}

/// A browser names the origin of every POST, and no page can make it name another's.
fn is_from_own_page(request: &Parts) -> bool {
    let Some(origin) = request.headers.get(header::ORIGIN) else { return false };
    let Some(host) = request.headers.get(header::HOST) else { return false };
    origin.as_bytes().strip_prefix(b"http://") == Some(host.as_bytes())
}

fn plain(status: StatusCode, text: &str) -> Response<String> {
    response(Reply { status, content_type: "text/plain; charset=utf-8", body: format!("{text}\n") })
}

fn response(reply: Reply) -> Response<String> {
    let mut response = Response::new(reply.body);
    *response.status_mut() = reply.status;
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(reply.content_type));
    response
}
