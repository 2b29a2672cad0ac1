//! Binding and connecting a socket that another program has made, which the standard library has no calls for.

use std::net::SocketAddr;
use std::os::fd::AsFd;

use rustix::net::{self, SocketAddrUnix};

use super::to_nix;

pub fn bind(socket: impl AsFd, address: SocketAddr) -> nix::Result<()> {
    net::bind(socket, &address).map_err(to_nix)
}

pub fn connect(socket: impl AsFd, address: SocketAddr) -> nix::Result<()> {
    net::connect(socket, &address).map_err(to_nix)
}

pub fn connect_to_file(socket: impl AsFd, path: &str) -> nix::Result<()> {
    net::connect(socket, &SocketAddrUnix::new(path).map_err(to_nix)?).map_err(to_nix)
}

/// Returns `None` for a socket that has no IP address.
pub fn bound(socket: impl AsFd) -> Option<SocketAddr> {
    net::getsockname(socket).ok()?.try_into().ok()
}
