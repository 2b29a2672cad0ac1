//! The listening sockets of this network namespace, from the kernel's `sock_diag`.
//!
//! `/proc/net/tcp` has them too, but to read it the kernel walks its whole table of connections, which takes
//! milliseconds. The offsets here are those of `linux/inet_diag.h` and `linux/unix_diag.h`.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use nix::errno::Errno;
use nix::sys::socket::{AddressFamily, SockFlag, SockProtocol, SockType, socket};
use nix::unistd;

const SOCK_DIAG_BY_FAMILY: u16 = 20;
const HEADER: usize = size_of::<libc::nlmsghdr>();
/// The bit of `TCP_LISTEN` in a set of states. Unix sockets have the same.
const LISTENING: u32 = 1 << 10;
const INET_REQUEST: usize = 56;
const UNIX_REQUEST: usize = 24;
const UNIX_ANSWER: usize = 16;
/// `UDIAG_SHOW_NAME` and `UDIAG_SHOW_VFS`, and then the types of the attributes that they ask for.
const SHOW_NAME_AND_FILE: u32 = 0b11;
const UNIX_DIAG_NAME: u16 = 0;
const UNIX_DIAG_VFS: u16 = 1;

pub struct TcpListening {
    pub address: SocketAddr,
    /// The socket's own inode, by which `/proc/PID/fd` names it.
    pub socket: u64,
}

#[derive(Default)]
pub struct UnixListening {
    /// An abstract name starts with a zero byte.
    pub name: Vec<u8>,
    /// The device and the low half of the inode of its file.
    pub file: Option<(u64, u32)>,
    pub socket: u64,
}

fn field<const N: usize>(bytes: &[u8], offset: usize) -> nix::Result<[u8; N]> {
    bytes.get(offset..).and_then(<[u8]>::first_chunk).copied().ok_or(Errno::EBADMSG)
}

fn word(bytes: &[u8], offset: usize) -> nix::Result<u32> {
    field(bytes, offset).map(u32::from_ne_bytes)
}

/// Makes a request for every listening socket of a family, and returns the body of each answer.
fn dump(mut request: Vec<u8>, family: libc::c_int) -> nix::Result<Vec<Vec<u8>>> {
    request[0] = family as u8;
    request[4..8].copy_from_slice(&LISTENING.to_ne_bytes());
    let mut message = Vec::from(((HEADER + request.len()) as u32).to_ne_bytes());
    message.extend(SOCK_DIAG_BY_FAMILY.to_ne_bytes());
    message.extend(((libc::NLM_F_REQUEST | libc::NLM_F_DUMP) as u16).to_ne_bytes());
    message.resize(HEADER, 0);
    message.extend(request);
    let kernel = socket(AddressFamily::Netlink, SockType::Raw, SockFlag::SOCK_CLOEXEC, SockProtocol::NetlinkSockDiag)?;
    unistd::write(&kernel, &message)?;
    let mut bodies = Vec::new();
    let mut buffer = vec![0; 32 << 10];
    loop {
        let count = unistd::read(&kernel, &mut buffer)?;
        let mut rest = &buffer[..count];
        while !rest.is_empty() {
            let length = word(rest, 0)? as usize;
            if u16::from_ne_bytes(field(rest, 4)?) != SOCK_DIAG_BY_FAMILY {
                return Ok(bodies);
            }
            bodies.push(rest.get(HEADER..length).ok_or(Errno::EBADMSG)?.to_vec());
            rest = rest.get(length.next_multiple_of(4)..).unwrap_or_default();
        }
    }
}

pub fn tcp() -> nix::Result<Vec<TcpListening>> {
    let mut found = Vec::new();
    for family in [libc::AF_INET, libc::AF_INET6] {
        let mut request = vec![0; INET_REQUEST];
        request[1] = libc::IPPROTO_TCP as u8;
        for body in dump(request, family)? {
            let ip = match family {
                libc::AF_INET => IpAddr::from(Ipv4Addr::from(field::<4>(&body, 8)?)),
                _ => IpAddr::from(Ipv6Addr::from(field::<16>(&body, 8)?)),
            };
            let address = SocketAddr::new(ip, u16::from_be_bytes(field(&body, 4)?));
            found.push(TcpListening { address, socket: word(&body, 68)?.into() });
        }
    }
    Ok(found)
}

pub fn unix() -> nix::Result<Vec<UnixListening>> {
    let mut request = vec![0; UNIX_REQUEST];
    request[12..16].copy_from_slice(&SHOW_NAME_AND_FILE.to_ne_bytes());
    let mut found = Vec::new();
    for body in dump(request, libc::AF_UNIX)? {
        let mut listening = UnixListening { socket: word(&body, 4)?.into(), ..UnixListening::default() };
        let mut attributes = body.get(UNIX_ANSWER..).unwrap_or_default();
        while !attributes.is_empty() {
            let length = usize::from(u16::from_ne_bytes(field(attributes, 0)?));
            let value = attributes.get(4..length).ok_or(Errno::EBADMSG)?;
            match u16::from_ne_bytes(field(attributes, 2)?) {
                UNIX_DIAG_NAME => listening.name = value.to_vec(),
                UNIX_DIAG_VFS => {
                    // This is the kernel's own form of a device's number, with 20 bits for the minor part.
                    let device = word(value, 4)?;
                    listening.file = Some((libc::makedev(device >> 20, device & 0xF_FFFF), word(value, 0)?));
                }
                _ => {}
            }
            attributes = attributes.get(length.next_multiple_of(4)..).unwrap_or_default();
        }
        found.push(listening);
    }
    Ok(found)
}
