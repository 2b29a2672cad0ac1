//! Asks the kernel which Unix socket another is connected to, which `/proc` doesn't show. `sock_diag(7)` has the layouts.

use rustix::net::netlink::{self, SocketAddrNetlink};
use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType};

use super::to_nix;

const SOCK_DIAG_BY_FAMILY: u16 = 20;
const UDIAG_SHOW_PEER: u32 = 4;
const UNIX_DIAG_PEER: u16 = 2;

const REQUEST_LENGTH: u32 = 40;

/// An answer's attributes follow netlink's header and a `unix_diag_msg`.
const ATTRIBUTES_AT: usize = 32;

/// Takes and gives inode numbers. It knows only the sockets of this process's network namespace.
pub fn unix_peer(socket: u32) -> nix::Result<Option<u32>> {
    let request = [
        &REQUEST_LENGTH.to_ne_bytes()[..],
        &SOCK_DIAG_BY_FAMILY.to_ne_bytes(),
        &(libc::NLM_F_REQUEST as u16).to_ne_bytes(),
        &[0; 8],
        &[libc::AF_UNIX as u8, 0, 0, 0],
        // The socket may be in any state, and have any cookie.
        &[0xff; 4],
        &socket.to_ne_bytes(),
        &UDIAG_SHOW_PEER.to_ne_bytes(),
        &[0xff; 8],
    ];
    let channel =
        net::socket_with(AddressFamily::NETLINK, SocketType::DGRAM, SocketFlags::CLOEXEC, Some(netlink::SOCK_DIAG))
            .map_err(to_nix)?;
    net::sendto(&channel, &request.concat(), SendFlags::empty(), &SocketAddrNetlink::new(0, 0)).map_err(to_nix)?;
    let mut answer = [0; 256];
    // The kernel has answered by the time that the request is sent.
    let (length, _) = net::recv(&channel, &mut answer[..], RecvFlags::DONTWAIT).map_err(to_nix)?;
    Ok(peer_in(&answer[..length]))
}

fn peer_in(answer: &[u8]) -> Option<u32> {
    let number_at = |bytes: &[u8], at: usize| Some(u16::from_ne_bytes(*bytes.get(at..)?.first_chunk()?));
    if number_at(answer, 4)? != SOCK_DIAG_BY_FAMILY {
        return None;
    }
    let mut rest = answer.get(ATTRIBUTES_AT..)?;
    while number_at(rest, 2)? != UNIX_DIAG_PEER {
        rest = rest.get(usize::from(number_at(rest, 0)?).max(4).next_multiple_of(4)..)?;
    }
    Some(u32::from_ne_bytes(*rest.get(4..)?.first_chunk()?))
}
